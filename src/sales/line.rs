//! Takes queued purchases from the line through the rest of their chain.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    chain::{Chain, Entry},
    config::Strategy,
    domain::{Failure, Purchase, Verdict},
    gate::{Gate, Keys},
    ledger::{Book, chore_deadline},
};

/// How often an idle worker looks for what another replica has left behind.
const POLL: Duration = Duration::from_millis(500);

pub struct LineWorker {
    name: String,
    book: Arc<Book>,
    gate: Arc<Gate>,
    chain: Arc<Chain>,
    strategy: Strategy,
}

#[derive(PartialEq)]
enum Round {
    Worked,
    OthersAreWorking,
    NoLine,
}

impl LineWorker {
    pub fn new(book: Arc<Book>, gate: Arc<Gate>, chain: Arc<Chain>, strategy: Strategy) -> Self {
        Self { name: format!("{:016x}", fastrand::u64(..)), book, gate, chain, strategy }
    }

    /// Outlives a change of strategy until the `lane` that feeds the line is gone and the line is empty.
    pub async fn run<T>(self, bell: Arc<Notify>, lane: Weak<T>, stopping: CancellationToken) {
        loop {
            let is_last_round = stopping.is_cancelled();
            let is_retired = lane.strong_count() == 0;
            let round = self.run_once().await;
            if is_last_round || (is_retired && round == Round::NoLine) {
                return;
            }
            if round != Round::Worked {
                stopping.run_until_cancelled(timeout(POLL, bell.notified())).await;
            }
        }
    }

    async fn run_once(&self) -> Round {
        let keys = Keys(self.book.latest().token);
        let claim = match self.gate.claim_from_line(keys, &self.name, &self.strategy).await {
            Ok(claim) if !claim.entries.is_empty() => claim,
            Ok(claim) if !claim.is_line_empty => return Round::OthersAreWorking,
            _ => return Round::NoLine,
        };
        // Entries that are not seen to the end stay in line, and are taken over in due course.
        for purchases in claim.purchases.chunks(self.strategy.batch_size.get()) {
            if self.decide(purchases.to_vec()).await.is_err() {
                return Round::Worked;
            }
        }
        let _ = self.gate.leave_line(keys, &claim.entries).await;
        Round::Worked
    }

    /// Ends, as a purchase that waits too long meets its ticket's deadline.
    async fn decide(&self, mut purchases: Vec<Purchase>) -> Result<(), Failure> {
        loop {
            let entries = purchases.drain(..).map(|purchase| Entry::new(purchase, true)).collect();
            let mut answered = Vec::new();
            self.chain.resume(entries, chore_deadline(), |entries| answered = entries).await;
            let mut longest_wait = Duration::ZERO;
            for entry in answered {
                if let Some(Verdict::Wait(time)) = entry.answer.transpose()? {
                    longest_wait = longest_wait.max(time);
                    purchases.push(entry.purchase);
                }
            }
            if purchases.is_empty() {
                return Ok(());
            }
            sleep(longest_wait).await;
        }
    }
}
