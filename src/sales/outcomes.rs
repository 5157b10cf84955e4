use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::domain::Code;

const SUCCESSES: [&str; 3] = ["created", "replayed", "queued"];

/// How a purchase request ended.
#[derive(Clone, Copy)]
pub enum Outcome {
    Created,
    Replayed,
    Queued,
    Refused(Code),
}

/// Counted here and not in the recorder, so that the status page can read them too.
#[derive(Default)]
pub struct Outcomes([AtomicU64; SUCCESSES.len() + Code::NAMES.len()]);

impl Outcomes {
    pub fn count(&self, outcome: Outcome) {
        let index = match outcome {
            Outcome::Created => 0,
            Outcome::Replayed => 1,
            Outcome::Queued => 2,
            Outcome::Refused(code) => SUCCESSES.len() + code as usize,
        };
        self.0[index].fetch_add(1, Relaxed);
    }

    pub fn totals(&self) -> impl Iterator<Item = (&'static str, u64)> {
        SUCCESSES.iter().chain(Code::NAMES).zip(&self.0).map(|(name, total)| (*name, total.load(Relaxed)))
    }
}
