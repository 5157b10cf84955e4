//! `commit`: the ledger decides. This is the only stage that can say yes, or that stock is gone.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Batch, Entry, Stage};
use crate::{
    domain::Failure,
    ledger::{Book, Request},
};

pub struct Commit {
    pub book: Arc<Book>,
}

#[async_trait]
impl Stage for Commit {
    async fn run(&self, batch: &mut Batch) {
        let deadline = batch.deadline;
        // Likely losers are answered without the lock. A ticket's refusal must be recorded under it.
        let is_likely_loser = |entry: &&mut Entry| (entry.seen || entry.turned_away) && entry.purchase.ticket.is_none();
        let likely_losers: Vec<_> = batch.open().filter(is_likely_loser).collect();
        if !likely_losers.is_empty()
            && let Ok(verdicts) = self.book.screen(&requests(&likely_losers), deadline).await
        {
            likely_losers.into_iter().zip(verdicts).for_each(|(entry, verdict)| entry.answer = verdict.map(Ok));
        }
        let rest: Vec<_> = batch.open().collect();
        if rest.is_empty() {
            return;
        }
        match self.book.buy(&requests(&rest), deadline).await.map_err(Failure::from) {
            Ok(verdicts) => {
                rest.into_iter().zip(verdicts).for_each(|(entry, verdict)| entry.answer = Some(Ok(verdict)))
            }
            Err(failure) => rest.into_iter().for_each(|entry| entry.answer = Some(Err(failure))),
        }
    }
}

fn requests<'a>(entries: &'a [&mut Entry]) -> Vec<Request<'a>> {
    entries.iter().map(|entry| Request { purchase: &entry.purchase, seen: entry.seen }).collect()
}
