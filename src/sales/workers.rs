//! What each of a sale's lanes does with a batch.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{lane::Worker, replies::Replies};
use crate::{
    chain::{Chain, Entry},
    domain::{Buyer, Failure, Settled, Settlement, Ticket, Verdict},
    ledger::Book,
};

/// What one pass down the chain comes to.
pub enum Pass {
    Decided(Verdict),
    /// To be sent round again after this long. Boxed, as few purchases wait and all would pay for the room.
    Again(Duration, Box<Entry>),
}

impl Worker for Arc<Chain> {
    type Job = Entry;
    type Answer = Pass;

    async fn work(&self, entries: Vec<Entry>, deadline: Instant, replies: Replies<Pass>) {
        let pass = |mut entry: Entry| match entry.answer.take().unwrap_or(Err(Failure::OutcomeUnknown))? {
            Verdict::Wait(time) => Ok(Pass::Again(time, Box::new(entry.again()))),
            verdict => Ok(Pass::Decided(verdict)),
        };
        self.run(entries, deadline, |entries| replies.send(entries.into_iter().map(pass))).await;
    }
}

pub struct Settler(pub Arc<Book>);

impl Worker for Settler {
    type Job = Settlement;
    type Answer = Settled;

    async fn work(&self, settlements: Vec<Settlement>, deadline: Instant, replies: Replies<Settled>) {
        replies.send_all(self.0.settle(&settlements, deadline).await);
    }
}

pub struct TicketReader(pub Arc<Book>);

impl Worker for TicketReader {
    type Job = (Buyer, Ticket);
    type Answer = Verdict;

    async fn work(&self, asked: Vec<(Buyer, Ticket)>, deadline: Instant, replies: Replies<Verdict>) {
        replies.send_all(self.0.tickets(&asked, deadline).await);
    }
}
