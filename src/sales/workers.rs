//! What each of a sale's lanes does with a batch.

use std::sync::Arc;

use tokio::time::Instant;

use super::lane::{Replies, Worker};
use crate::{
    chain::{Chain, Entry},
    domain::{Buyer, Settled, Settlement, Ticket, Verdict},
    ledger::Book,
};

impl Worker for Arc<Chain> {
    type Job = Entry;
    /// The entry comes back with its answer, and can be sent round again.
    type Answer = Entry;

    async fn work(&self, entries: Vec<Entry>, deadline: Instant, replies: Replies<Entry>) {
        self.run(entries, deadline, |entries| replies.send(entries.into_iter().map(Ok))).await;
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
