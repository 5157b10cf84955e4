//! `queue`: puts purchases in line, for a worker to take through the rest of the chain.
//!
//! Buyers who will take a ticket join it. Others wait until all who were in line before them are
//! through, and then go straight on.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::sync::Notify;

use super::{Batch, Entry, Stage};
use crate::{
    config::Strategy,
    domain::{Failure, Purchase, Ticket, Verdict},
    gate::{Gate, Joined, Keys},
    ledger::Book,
};

const LINE_POLL: Duration = Duration::from_millis(20);

pub struct Queue {
    pub book: Arc<Book>,
    pub gate: Arc<Gate>,
    pub strategy: Strategy,
    pub bell: Arc<Notify>,
}

#[async_trait]
impl Stage for Queue {
    async fn run(&self, batch: &mut Batch) {
        let keys = batch.keys;
        let (with_tickets, without): (Vec<_>, Vec<_>) = batch.open().partition(|entry| entry.takes_ticket);
        if !without.is_empty() {
            self.hold_back(keys, without).await;
        }
        if !with_tickets.is_empty() {
            self.join(keys, with_tickets).await;
        }
    }
}

impl Queue {
    async fn hold_back(&self, keys: Keys, entries: Vec<&mut Entry>) {
        let Ok(Some((first, last))) = self.gate.line_ends(keys).await else { return };
        for entry in entries {
            if first <= *entry.behind.get_or_insert(last) {
                entry.answer = Some(Ok(Verdict::Wait(LINE_POLL)));
            }
        }
    }

    async fn join(&self, keys: Keys, entries: Vec<&mut Entry>) {
        let ticket_ttl = self.strategy.ticket_ttl.0;
        let deadline = self.book.now() + ticket_ttl;
        let with_ticket = |number, purchase: &Purchase| Purchase {
            ticket: Some(Ticket::new(number, purchase, deadline)),
            ..purchase.clone()
        };
        // Consecutive numbers let the ledger look a batch's tickets up as one range.
        let numbers = fastrand::i64(0..i64::MAX / 2)..;
        let joining: Vec<_> =
            numbers.zip(&entries).map(|(number, entry)| with_ticket(number, &entry.purchase)).collect();
        match self.gate.join_line(keys, &joining, self.strategy.line_length.get(), ticket_ttl).await {
            Joined::NotTried => {}
            Joined::Full => entries.into_iter().for_each(|entry| entry.answer = Some(Err(Failure::Unavailable))),
            // If they did not get in after all, their tickets lapse, having bought nothing.
            Joined::Yes | Joined::Unknown => {
                for (entry, purchase) in entries.into_iter().zip(joining) {
                    entry.answer = purchase.ticket.map(|ticket| Ok(Verdict::Queued(ticket)));
                }
                self.bell.notify_one();
            }
        }
    }
}
