//! One connection to Redis, behind a breaker.
//!
//! Any error or timeout drops the connection. Calls then fail at once, until a fresh connection
//! has taken a write. That one rule covers a dead, silent, full or demoted server.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use arc_swap::ArcSwapOption;
use metrics::{Counter, Gauge};
use redis::{FromRedisValue, RedisResult, ScriptInvocation};
use tokio::time::{sleep, timeout};

use super::{Address, connection::Connection, keys};
use crate::telemetry;

const REDIAL_PAUSE: Duration = Duration::from_millis(250);
const DIAL_TIMEOUT: Duration = Duration::from_secs(1);

/// Redis gave no answer. The call may or may not have run.
#[derive(Clone, Copy, Debug)]
pub struct Down;

pub struct Link {
    label: String,
    address: Address,
    timeout: Duration,
    connection: ArcSwapOption<Connection>,
    breaker_open: Gauge,
    faults: Counter,
}

impl Link {
    pub fn new(label: String, address: Address, timeout: Duration) -> Arc<Self> {
        let breaker_open = metrics::gauge!(telemetry::REDIS_BREAKER_OPEN, "link" => label.clone());
        let faults = metrics::counter!(telemetry::REDIS_FAULTS);
        Arc::new(Self { label, address, timeout, connection: ArcSwapOption::empty(), breaker_open, faults })
    }

    pub fn describe(&self) -> String {
        self.address.to_string()
    }

    pub fn is_up(&self) -> bool {
        self.connection.load().is_some()
    }

    pub async fn connect(self: &Arc<Self>) {
        if let Err(cause) = self.dial().await {
            self.open_breaker(&cause);
        }
    }

    pub async fn run<T: FromRedisValue>(self: &Arc<Self>, script: &ScriptInvocation<'_>) -> Result<T, Down> {
        self.call(|mut redis| async move { script.invoke_async(&mut redis).await }).await
    }

    pub async fn call<T, Call>(self: &Arc<Self>, call: impl FnOnce(Connection) -> Call) -> Result<T, Down>
    where
        Call: Future<Output = RedisResult<T>>,
    {
        let used = self.connection.load_full();
        let connection = used.as_deref().ok_or(Down)?.clone();
        within(self.timeout, call(connection)).await.map_err(|cause| {
            self.faults.increment(1);
            // Of the calls that fail together, only the first redials.
            let replaced = self.connection.compare_and_swap(&used, None);
            if replaced.as_ref().map(Arc::as_ptr) == used.as_ref().map(Arc::as_ptr) {
                self.open_breaker(&cause);
            }
            Down
        })
    }

    fn open_breaker(self: &Arc<Self>, cause: &str) {
        tracing::warn!(link = self.label, "going on without {}: {cause}", self.address);
        self.breaker_open.set(1);
        tokio::spawn(Self::redial(Arc::downgrade(self)));
    }

    async fn redial(link: Weak<Self>) {
        loop {
            sleep(REDIAL_PAUSE).await;
            let Some(link) = link.upgrade() else { return };
            if link.dial().await.is_ok() {
                return tracing::info!(link = link.label, "{} is back", link.address);
            }
        }
    }

    async fn dial(&self) -> Result<(), String> {
        let mut connection = within(DIAL_TIMEOUT.max(self.timeout), self.address.dial()).await?;
        let mut probe = redis::cmd("PSETEX");
        within(self.timeout, probe.arg(keys::PROBE).arg(1).arg("").exec_async(&mut connection)).await?;
        self.breaker_open.set(0);
        self.connection.store(Some(Arc::new(connection)));
        Ok(())
    }
}

async fn within<T>(time: Duration, work: impl Future<Output = RedisResult<T>>) -> Result<T, String> {
    match timeout(time, work).await {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(_) => Err(format!("no answer in {time:?}")),
    }
}
