//! `dedup`: spots buyers who have asked before. In a crowd they get none of the reserved units, and
//! `commit` reads their orders before it takes the lock for them.

use std::{sync::Arc, time::Duration};

use futures_util::future::{BoxFuture, FutureExt};

use super::{Batch, Finding, Stage};
use crate::{
    domain::Buyer,
    gate::{Gate, Keys},
};

pub struct Dedup {
    pub gate: Arc<Gate>,
    pub stock: u64,
    pub ttl: Duration,
}

impl Stage for Dedup {
    fn ask(&self, batch: &Batch) -> Option<BoxFuture<'_, Option<Finding>>> {
        let buyers: Vec<_> = batch.purchases().map(|purchase| purchase.buyer.clone()).collect();
        (!buyers.is_empty()).then(|| self.mark(batch.keys, buyers).boxed())
    }
}

impl Dedup {
    async fn mark(&self, keys: Keys, buyers: Vec<Buyer>) -> Option<Finding> {
        let seen = self.gate.mark_seen(keys, &buyers, self.stock, self.ttl).await.ok()?;
        Some(Box::new(|batch| batch.open().zip(seen).for_each(|(entry, seen)| entry.seen = seen)))
    }
}
