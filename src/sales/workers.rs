//! What each of a sale's lanes does with a batch.

use std::sync::Arc;

use tokio::time::Instant;

use super::lane::{Replies, Worker};
use crate::{
    chain::{Chain, Entry},
    domain::{Buyer, Failure, Settled, Settlement, Ticket, Verdict},
    ledger::Book,
};

impl Worker for Arc<Chain> {
    type Job = Entry;
    type Answer = Verdict;

    async fn work(&self, entries: Vec<Entry>, deadline: Instant, replies: Replies<Verdict>) {
        let answer = |entry: &mut Entry| entry.answer.take().unwrap_or(Err(Failure::OutcomeUnknown));
        self.run(entries, deadline, |batch| replies.send(batch.entries.iter_mut().map(answer))).await;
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
