//! `dedup`: spots buyers who have asked before. They get none of the reserved units, and `commit`
//! reads their orders before it takes the lock for them.

use std::cell::LazyCell;

use foldhash::HashSet;
use futures_util::future::{BoxFuture, FutureExt};

use super::{Batch, Finding, Stage};
use crate::gate::{Digest, Keys, Seen};

pub struct Dedup(pub Seen);

impl Stage for Dedup {
    fn ask(&self, batch: &mut Batch) -> Option<BoxFuture<'_, Option<Finding>>> {
        let buyers: Vec<_> = batch.purchases().map(|purchase| batch.keys.digest(&purchase.buyer)).collect();
        batch.open().zip(self.0.mark(&buyers)).for_each(|(entry, seen)| entry.seen = seen);
        (!buyers.is_empty()).then(|| self.exchange(batch.keys, buyers).boxed())
    }
}

impl Dedup {
    async fn exchange(&self, keys: Keys, buyers: Vec<Digest>) -> Option<Finding> {
        let elsewhere = self.0.exchange(keys, &buyers).await.ok()?;
        Some(Box::new(move |batch| {
            // Where the commit did not wait, no entry is open and the set is not needed.
            let elsewhere = LazyCell::new(|| HashSet::from_iter(elsewhere));
            batch.open().for_each(|entry| entry.seen |= elsewhere.contains(&keys.digest(&entry.purchase.buyer)));
        }))
    }
}
