//! A strategy is only data: a chain of stages and their settings.

use std::{collections::BTreeMap, fmt, num::NonZeroUsize, time::Duration};

use figment::{
    Figment,
    providers::{Format, Toml},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Rate, values::Span};

pub(super) const BUILT_IN: &str = include_str!("built_in.toml");

/// Keeps a batch's statements well under the smallest `max_allowed_packet`.
const MAX_BATCH_SIZE: usize = 5000;

pub fn built_in_strategies() -> BTreeMap<String, Strategy> {
    Figment::from(Toml::string(BUILT_IN)).extract_inner("strategies").expect("built_in.toml is valid")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StageName {
    Rate,
    Throttle,
    Queue,
    Dedup,
    Reserve,
    Lock,
    Commit,
    Compensate,
    /// The control's stand-in for `commit`. No file can name it.
    #[serde(skip)]
    Unguarded,
}

impl StageName {
    fn needs_redis(self) -> bool {
        !matches!(self, Self::Rate | Self::Commit | Self::Unguarded)
    }

    /// Why this stage cannot run after `earlier`, if it cannot.
    fn objects_to_following(self, earlier: Self) -> Option<&'static str> {
        use StageName::*;
        match (self, earlier) {
            _ if self == earlier => Some("a stage runs once"),
            (Compensate, Commit) => None,
            (_, Commit) => Some("the purchase is decided by then"),
            (_, Compensate) => Some("`compensate` gives back what `commit` did not use, so it comes last"),
            (Throttle, Queue) => Some("a purchase is throttled before it joins the line, not at its turn"),
            (Queue, Dedup | Reserve | Lock) => Some("that stage must wait for the purchase's turn"),
            _ => None,
        }
    }
}

impl fmt::Display for StageName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mechanism {
    Counter,
    List,
    Watch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LockScope {
    Single,
    Majority,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Strategy {
    /// The stages that each purchase passes, in order.
    pub chain: Vec<StageName>,
    /// The most purchases in one batch.
    pub batch_size: NonZeroUsize,
    /// The most purchases that wait for a batch, per sale and replica. Past it comes a 503.
    pub queue_depth: NonZeroUsize,
    /// `throttle`: tries for one buyer over all replicas.
    pub throttle: Rate,
    /// `queue`: how long a ticket may wait for its turn.
    pub ticket_ttl: Span,
    /// `queue`: how long a worker may keep a batch before another takes it over.
    pub takeover_after: Span,
    /// `queue`: the most batches in line. Past it comes a 503.
    pub line_length: NonZeroUsize,
    /// `reserve`: how Redis keeps the units.
    pub reserve: Mechanism,
    /// `reserve = "watch"`: retries after a lost race, before the ledger is asked instead.
    pub watch_retries: u32,
    /// `reserve = "watch"`: the longest random pause before a retry.
    pub watch_backoff: Span,
    /// `lock`: on the one Redis, or on a majority of `redis.redlock_urls`.
    pub lock: LockScope,
    /// `lock`: when a lock ends if its owner does not release it.
    pub lock_ttl: Span,
    /// `lock`: how long to try for the lock, before committing without it.
    pub lock_timeout: Span,
    /// `lock`: the longest random pause between tries.
    pub lock_backoff: Span,
}

impl Default for Strategy {
    fn default() -> Self {
        let count = |count| NonZeroUsize::new(count).expect("not zero");
        let millis = |millis| Span(Duration::from_millis(millis));
        Self {
            chain: vec![],
            batch_size: count(1000),
            // Below `max_connections`, so that a jammed sale leaves connections for the others.
            queue_depth: count(10_000),
            throttle: Rate { tries: 1, period: Duration::from_secs(1) },
            ticket_ttl: millis(30_000),
            takeover_after: millis(3000),
            line_length: count(10_000),
            reserve: Mechanism::Counter,
            watch_retries: 5,
            watch_backoff: millis(2),
            lock: LockScope::Single,
            lock_ttl: millis(2000),
            lock_timeout: millis(1000),
            lock_backoff: millis(5),
        }
    }
}

impl Strategy {
    /// The control, which oversells.
    pub fn unguarded() -> Self {
        Self { chain: vec![StageName::Unguarded], batch_size: NonZeroUsize::MIN, ..Self::default() }
    }

    pub fn has(&self, stage: StageName) -> bool {
        self.chain.contains(&stage)
    }

    pub fn stage_needing_redis(&self) -> Option<StageName> {
        self.chain.iter().copied().find(|stage| stage.needs_redis())
    }

    /// The chain as `rate → commit`.
    pub fn chain_text(&self) -> String {
        self.chain.iter().map(StageName::to_string).collect::<Vec<_>>().join(" → ")
    }

    /// The first key that makes no sense, and why.
    pub(super) fn flaw(&self) -> Option<(&'static str, String)> {
        if !self.has(StageName::Commit) {
            return Some(("chain", "every chain needs `commit`, which writes the order".into()));
        }
        if self.has(StageName::Compensate) && !self.has(StageName::Reserve) {
            return Some(("chain", "`compensate` gives back what `reserve` took, and there is no `reserve`".into()));
        }
        for (place, stage) in self.chain.iter().enumerate() {
            for earlier in &self.chain[..place] {
                if let Some(reason) = stage.objects_to_following(*earlier) {
                    return Some(("chain", format!("`{stage}` cannot come after `{earlier}`: {reason}")));
                }
            }
        }
        if self.batch_size.get() > MAX_BATCH_SIZE {
            return Some(("batch_size", format!("the most is {MAX_BATCH_SIZE}")));
        }
        let ttls =
            [("ticket_ttl", self.ticket_ttl), ("takeover_after", self.takeover_after), ("lock_ttl", self.lock_ttl)];
        let zero = ttls.into_iter().find(|(_, ttl)| ttl.0.as_millis() == 0);
        zero.map(|(key, _)| (key, "the least is 1ms".into()))
    }
}
