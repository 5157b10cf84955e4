//! `dedup`: spots buyers who have asked before. They skip `reserve`, and `commit` reads their
//! orders before it takes the lock for them.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{Batch, Stage};
use crate::gate::Gate;

pub struct Dedup {
    pub gate: Arc<Gate>,
    pub stock: u64,
    pub ttl: Duration,
}

#[async_trait]
impl Stage for Dedup {
    async fn run(&self, batch: &mut Batch) {
        let keys = batch.keys;
        let buyers: Vec<_> = batch.open().map(|entry| &entry.purchase.buyer).collect();
        if !buyers.is_empty()
            && let Ok(seen) = self.gate.mark_seen(keys, &buyers, self.stock, self.ttl).await
        {
            batch.open().zip(seen).for_each(|(entry, seen)| entry.seen = seen);
        }
    }
}
