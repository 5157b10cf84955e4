//! `queue`: puts purchases in line, for a worker to take through the rest of the chain.
//!
//! Buyers who will take a ticket always join. Others go straight on while nobody is in line, and
//! otherwise join too, and their requests wait for their tickets.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::{sync::Notify, time::Instant};

use super::{Batch, Entry, Stage};
use crate::{
    config::Strategy,
    domain::{Failure, Purchase, Ticket, Verdict},
    gate::{Gate, Joined},
    ledger::Book,
};

pub struct Queue {
    pub book: Arc<Book>,
    pub gate: Arc<Gate>,
    pub strategy: Strategy,
    pub bell: Arc<Notify>,
}

#[async_trait]
impl Stage for Queue {
    async fn run(&self, batch: &mut Batch) {
        let (keys, now, ticket_ttl) = (batch.keys, self.book.now(), self.strategy.ticket_ttl.0);
        if !batch.open().any(|entry| entry.takes_ticket) && !self.gate.is_anyone_in_line(keys).await.unwrap_or(false) {
            return;
        }
        // A waiting request needs time to learn that its ticket has lapsed.
        let patience = ticket_ttl.min(batch.deadline.duration_since(Instant::now()).mul_f32(0.8));
        let with_ticket = |entry: &mut Entry| {
            let deadline = now + if entry.takes_ticket { ticket_ttl } else { patience };
            Purchase { ticket: Some(Ticket::new(&entry.purchase, deadline)), ..entry.purchase.clone() }
        };
        let joining: Vec<_> = batch.open().map(with_ticket).collect();
        if joining.is_empty() {
            return;
        }
        match self.gate.join_line(keys, &joining, self.strategy.line_length.get(), ticket_ttl).await {
            Joined::NotTried => {}
            Joined::Full => batch.open().for_each(|entry| entry.answer = Some(Err(Failure::Unavailable))),
            // If they did not get in after all, their tickets lapse, having bought nothing.
            Joined::Yes | Joined::Unknown => {
                for (entry, purchase) in batch.open().zip(joining) {
                    entry.answer = purchase.ticket.map(|ticket| Ok(Verdict::Queued(ticket)));
                }
                self.bell.notify_one();
            }
        }
    }
}
