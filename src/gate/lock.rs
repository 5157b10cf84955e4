//! A lock on a majority of servers. A lock on one server is the same thing with a list of one.

use std::{slice, sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::time::Instant;

use super::{Gate, Keys, Link, millis, script};
use crate::config::LockScope;

pub enum Locking {
    Won(Lock),
    /// Someone else has it.
    Busy,
    /// Too few servers answer for anyone to have it.
    Down,
}

pub struct Lock {
    servers: Vec<Arc<Link>>,
    key: String,
    owner: String,
    ends: Instant,
}

impl Gate {
    pub async fn try_lock(&self, keys: Keys, scope: LockScope, ttl: Duration) -> Locking {
        let is_redlock = scope == LockScope::Majority && !self.redlock.is_empty();
        let servers = if is_redlock { &self.redlock } else { slice::from_ref(&self.main) };
        // Counted from before the first request, so that it ends here no later than on any server.
        let ends = Instant::now() + ttl;
        let (key, owner) = (keys.lock(), format!("{:032x}", fastrand::u128(..)));
        let mut set = redis::cmd("SET");
        let set = &*set.arg(&key).arg(&owner).arg("NX").arg("PX").arg(millis(ttl));
        let asked = servers
            .iter()
            .map(|server| server.call(|mut redis| async move { set.query_async::<bool>(&mut redis).await }));
        let answers = join_all(asked).await;
        let majority = servers.len() / 2 + 1;
        // A server that gave no answer may have set it all the same.
        let maybe_set = servers.iter().zip(&answers).filter(|(_, answer)| !matches!(answer, Ok(false)));
        let lock = Lock { servers: maybe_set.map(|(server, _)| server.clone()).collect(), key, owner, ends };
        if answers.iter().flatten().filter(|won| **won).count() >= majority {
            return Locking::Won(lock);
        }
        lock.release().await;
        if answers.iter().flatten().count() >= majority { Locking::Busy } else { Locking::Down }
    }
}

impl Lock {
    pub fn has_run_out(&self) -> bool {
        self.ends <= Instant::now()
    }

    /// Where this fails, the TTL ends the lock.
    pub async fn release(self) {
        let mut script = script!("unlock");
        script.key(&self.key).arg(&self.owner);
        join_all(self.servers.iter().map(|server| server.run::<()>(&script))).await;
    }
}
