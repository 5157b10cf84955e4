//! The gate is Redis. It keeps losers away from the ledger's lock, and it only advises: whatever
//! it says or forgets costs time, never an order.

mod address;
mod connection;
mod keys;
mod line;
mod link;
mod lock;
mod seen;
mod throttle;
mod units;
mod watch;

use std::sync::Arc;

use anyhow::{Context, Result};
use futures_util::future::join_all;
use tokio::sync::Mutex;

use self::{address::Address, link::Link, seen::Marks};
pub use self::{
    keys::Keys,
    line::{Joined, Place},
    link::Down,
    lock::{Lock, Locking},
    seen::{Digest, Seen},
    units::{Shelf, Taken},
};
use crate::{config, domain::Item};

/// A Lua script from `gate/lua`.
macro_rules! script {
    ($name:literal) => {{
        static SCRIPT: std::sync::LazyLock<redis::Script> =
            std::sync::LazyLock::new(|| redis::Script::new(include_str!(concat!("lua/", $name, ".lua"))));
        SCRIPT.prepare_invoke()
    }};
}
use script;

pub struct Gate {
    main: Arc<Link>,
    /// WATCH belongs to the connection, so it has one of its own, and one user at a time.
    watching: Arc<Link>,
    watch_turn: Mutex<()>,
    redlock: Vec<Arc<Link>>,
    marks: parking_lot::Mutex<Marks>,
}

impl Gate {
    /// Checks the settings. No connection is made yet.
    pub fn new(config: &config::Redis) -> Result<Option<Arc<Self>>> {
        let Some(url) = &config.url else { return Ok(None) };
        let link = |label: String, url| Ok(Link::new(label, Address::parse(url, config)?, config.timeout.0));
        let redlock = config.redlock_urls.iter().zip(1..).map(|(url, number)| link(format!("redlock_{number}"), url));
        Ok(Some(Arc::new(Self {
            main: link("main".into(), url).context("redis.url")?,
            watching: link("watch".into(), url)?,
            watch_turn: Mutex::default(),
            redlock: redlock.collect::<Result<_>>().context("redis.redlock_urls")?,
            marks: Default::default(),
        })))
    }

    /// Dials each server once, and goes on dialling in the background those that did not answer.
    pub async fn open(config: &config::Redis) -> Result<Option<Arc<Self>>> {
        let Some(gate) = Self::new(config)? else { return Ok(None) };
        join_all([&gate.main, &gate.watching].into_iter().chain(&gate.redlock).map(Link::connect)).await;
        Ok(Some(gate))
    }

    pub fn is_up(&self) -> bool {
        self.main.is_up()
    }

    /// Where Redis is, without credentials.
    pub fn describe(&self) -> String {
        self.main.describe()
    }

    /// Deletes a run's keys, other than locks and throttle counters, which end by themselves.
    pub async fn forget(&self, keys: Keys, items: impl Iterator<Item = &Item>) -> Result<(), Down> {
        let mut delete = redis::cmd("UNLINK");
        delete.arg(keys.seen()).arg(keys.line());
        for item in items {
            delete.arg(keys.counter(item)).arg(keys.list(item));
        }
        self.main.call(|mut redis| async move { delete.exec_async(&mut redis).await }).await
    }
}

/// A length of time as Redis takes it.
fn millis(span: std::time::Duration) -> u64 {
    span.as_millis() as u64
}
