use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Item, Refusal, Rules, Time, Token};

/// How long a replica may go on believing that an item is closed, from the start of the read
/// that said so.
pub const LEASE: Duration = Duration::from_millis(300);

/// A little longer than the lease, for clocks that round to the millisecond.
const REOPENING: Duration = LEASE.saturating_add(Duration::from_millis(5));

/// A sale's row in the ledger.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sale {
    /// The number that this run's orders are filed under. A purge starts a new run.
    pub run: i64,
    pub token: Token,
    /// Rises with every write.
    pub version: i64,
    pub rules: Rules,
    pub state: State,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    /// Every item that the sale has ever had, as orders outlive the rules that they were made by.
    pub items: BTreeMap<Item, Counts>,
    /// Orders and events share one gapless sequence: this run's is `base_seq + 1 ..= last_seq`.
    pub base_seq: i64,
    pub last_seq: i64,
    /// `last_seq` when a stock or the limit was last lowered. Orders up to it may exceed them.
    pub tightened_seq: i64,
    pub paused: bool,
    /// Set under the lock once `ends_at` has passed, when no earlier purchase can be in flight.
    pub sealed: bool,
    /// No hold falls due before this.
    pub next_expiry: Option<Time>,
    /// When the first and the latest order were made.
    pub selling: Option<(Time, Time)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Held and confirmed units.
    pub sold: u64,
    pub held: u64,
    /// A write has reopened the item. Leases on its being closed can start until that write
    /// commits, so only the next transaction can say when the last of them ends.
    pub reopening: bool,
    /// When the last lease on its being closed ends.
    pub opens_after: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Scheduled,
    Open,
    Paused,
    SoldOut,
    Ended,
}

impl Sale {
    pub fn new(rules: Rules) -> Self {
        let items = rules.stock.keys().map(|item| (item.clone(), Counts::default())).collect();
        Self { rules, state: State { items, ..State::default() }, ..Self::default() }
    }

    pub fn stock(&self, item: &str) -> u64 {
        self.rules.stock.get(item).copied().unwrap_or(0)
    }

    pub fn counts(&self, item: &str) -> Counts {
        self.state.items.get(item).copied().unwrap_or_default()
    }

    pub fn available(&self, item: &str) -> u64 {
        self.stock(item).saturating_sub(self.counts(item).sold)
    }

    pub fn phase(&self, now: Time) -> Phase {
        self.phase_of(self.rules.stock.keys().map(Item::as_str), now)
    }

    /// Why nobody can buy the item now, if so.
    pub fn closure(&self, item: &str, now: Time) -> Option<Refusal> {
        if !self.rules.stock.contains_key(item) {
            return Some(Refusal::UnknownItem);
        }
        match self.phase_of([item], now) {
            Phase::Open => None,
            Phase::Scheduled => Some(Refusal::NotStarted),
            Phase::Paused => Some(Refusal::Paused),
            Phase::SoldOut => Some(Refusal::SoldOut),
            Phase::Ended => Some(Refusal::Ended),
        }
    }

    pub fn phase_of<'a>(&self, items: impl IntoIterator<Item = &'a str>, now: Time) -> Phase {
        if self.has_ended(now) {
            Phase::Ended
        } else if self.state.paused {
            Phase::Paused
        } else if self.rules.starts_at.is_some_and(|start| now < start) {
            Phase::Scheduled
        } else if items.into_iter().all(|item| self.available(item) == 0) {
            Phase::SoldOut
        } else {
            Phase::Open
        }
    }

    pub fn has_ended(&self, now: Time) -> bool {
        self.state.sealed || self.rules.ends_at.is_some_and(|end| end <= now)
    }

    /// Past its end, but a purchase that took the lock in time may still be committing.
    pub fn awaits_seal(&self, now: Time) -> bool {
        self.has_ended(now) && !self.state.sealed
    }

    pub fn has_overdue_holds(&self, now: Time) -> bool {
        self.state.next_expiry.is_some_and(|due| due <= now)
    }

    /// Whether a transaction would change the sale even with nothing asked of it.
    pub fn needs_upkeep(&self, now: Time) -> bool {
        self.awaits_seal(now) || self.has_overdue_holds(now) || self.state.items.values().any(|counts| counts.reopening)
    }

    /// The first step of every transaction: records what the passing of time has settled.
    pub fn catch_up(&mut self, now: Time) {
        self.state.sealed = self.has_ended(now);
        for counts in self.state.items.values_mut().filter(|counts| counts.reopening) {
            counts.reopening = false;
            counts.opens_after = now + REOPENING;
        }
    }

    /// How much longer purchases of a reopened item must wait, so that no order exists which a
    /// replica's closed view does not know of.
    pub fn reopens_in(&self, item: &str, now: Time) -> Option<Duration> {
        let counts = self.counts(item);
        let wait = if counts.reopening { REOPENING } else { now.until(counts.opens_after) };
        (!wait.is_zero()).then_some(wait.min(REOPENING))
    }

    pub fn set_rules(&mut self, rules: Rules, now: Time) {
        for item in rules.stock.keys() {
            self.state.items.entry(item.clone()).or_default();
        }
        // New items too: other replicas refuse them until they have seen this write.
        self.reopen_closed_items(now);
        if rules.is_tighter_than(&self.rules) {
            self.state.tightened_seq = self.state.last_seq;
        }
        self.rules = rules;
        self.state.sealed = false;
    }

    pub fn set_paused(&mut self, paused: bool, now: Time) {
        if self.state.paused && !paused {
            self.reopen_closed_items(now);
        }
        self.state.paused = paused;
    }

    /// Forgets all orders. The sequence goes on, so that a feed reader's cursor stays good.
    pub fn start_run(&mut self, run: i64, token: Token) {
        let fresh = Counts { reopening: true, ..Counts::default() };
        self.state = State {
            items: self.rules.stock.keys().map(|item| (item.clone(), fresh)).collect(),
            base_seq: self.state.last_seq,
            last_seq: self.state.last_seq,
            paused: self.state.paused,
            ..State::default()
        };
        (self.run, self.token) = (run, token);
    }

    pub(super) fn next_seq(&mut self) -> i64 {
        self.state.last_seq += 1;
        self.state.last_seq
    }

    pub(super) fn counts_mut(&mut self, item: &Item) -> &mut Counts {
        self.state.items.entry(item.clone()).or_default()
    }

    fn reopen_closed_items(&mut self, now: Time) {
        let items = self.state.items.keys();
        let closed: Vec<_> = items.filter(|item| self.closure(item, now).is_some()).cloned().collect();
        for item in &closed {
            self.counts_mut(item).reopening = true;
        }
    }
}
