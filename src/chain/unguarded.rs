//! The control that `bench` races the strategies against. It oversells.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Batch, Stage};
use crate::ledger::Book;

pub struct Unguarded {
    pub book: Arc<Book>,
}

#[async_trait]
impl Stage for Unguarded {
    async fn run(&self, batch: &mut Batch) {
        let deadline = batch.deadline;
        for entry in batch.open() {
            entry.answer = Some(self.book.buy_unguarded(&entry.purchase, deadline).await.map_err(Into::into));
        }
    }
}
