//! The units on offer, as a counter or as a list of tokens for each item.

use std::{sync::Arc, time::Duration};

use redis::{FromRedisValue, ScriptInvocation};

use super::{Down, Gate, Keys, millis, script};
use crate::{
    config::{Mechanism, Plan},
    domain::Item,
};

/// How one sale's units are kept.
pub struct Shelf {
    pub(super) gate: Arc<Gate>,
    mechanism: Mechanism,
    pub(super) key_ttl: Duration,
    pub(super) watch_retries: u32,
    pub(super) watch_backoff: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct Taken {
    pub granted: u64,
    /// Units that are still in the gate.
    pub left: u64,
}

impl Shelf {
    pub fn new(gate: Arc<Gate>, Plan { strategy, key_ttl, .. }: &Plan) -> Self {
        let (watch_retries, watch_backoff) = (strategy.watch_retries, strategy.watch_backoff.0);
        Self { gate, mechanism: strategy.reserve, key_ttl: *key_ttl, watch_retries, watch_backoff }
    }

    /// Takes up to the wanted number of each item. A missing key has none, which like any other
    /// "none" only sends the question to the ledger.
    pub async fn take(&self, keys: Keys, wanted: &[(Item, u64)]) -> Result<Vec<Taken>, Down> {
        if self.mechanism == Mechanism::Watch {
            return self.take_watching(keys, wanted).await;
        }
        let taken: Vec<(u64, u64)> = self.run(script!("take"), "", keys, wanted, Duration::ZERO).await?;
        Ok(taken.into_iter().map(|(granted, left)| Taken { granted, left }).collect())
    }

    pub async fn give_back(&self, keys: Keys, units: &[(Item, u64)]) -> Result<(), Down> {
        self.run(script!("stock"), "add", keys, units, Duration::ZERO).await
    }

    /// Sets each item's units. `unused_for` is how long it will be until they are first needed.
    pub async fn fill(&self, keys: Keys, units: &[(Item, u64)], unused_for: Duration) -> Result<(), Down> {
        self.run(script!("stock"), "set", keys, units, unused_for).await
    }

    async fn run<T: FromRedisValue>(
        &self,
        mut script: ScriptInvocation<'static>,
        mode: &str,
        keys: Keys,
        units: &[(Item, u64)],
        extra_ttl: Duration,
    ) -> Result<T, Down> {
        let is_list = self.mechanism == Mechanism::List;
        for (item, units) in units {
            script.key(if is_list { keys.list(item) } else { keys.counter(item) }).arg(units);
        }
        script.arg(if is_list { "list" } else { "counter" }).arg(millis(self.key_ttl + extra_ttl)).arg(mode);
        self.gate.main.run(&script).await
    }
}
