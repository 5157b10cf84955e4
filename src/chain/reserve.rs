//! `reserve`: takes units from the gate, and keeps the gate filled from the ledger.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::{BoxFuture, FutureExt};
use parking_lot::Mutex;

use super::{Batch, Finding, Stage};
use crate::{
    domain::{Item, Sale},
    gate::{Keys, Shelf, Taken},
    ledger::Book,
};

/// The units in the gate when this replica last dealt with it.
pub type GateLevels = Mutex<BTreeMap<Item, u64>>;

pub struct Reserve {
    pub book: Arc<Book>,
    pub shelf: Shelf,
    pub preload: u64,
    pub levels: Arc<GateLevels>,
}

#[async_trait]
impl Stage for Reserve {
    fn ask(&self, batch: &mut Batch) -> Option<BoxFuture<'_, Option<Finding>>> {
        let wanted: Vec<_> = batch.wanted().into_iter().map(|(item, units)| (item.clone(), units)).collect();
        (!wanted.is_empty()).then(|| self.take(batch.keys, wanted).boxed())
    }

    /// Resets each item that has fallen below half, or that has more than the ledger allows.
    async fn finish(&self, batch: &mut Batch) {
        let sale = self.book.latest();
        let levels = batch.reservations.iter().map(|(item, reservation)| (item.clone(), reservation.left));
        self.levels.lock().extend(levels);
        let is_off = |(item, Taken { left, .. }): &(&Item, &Taken)| {
            let full = self.full(&sale, item);
            *left > full || *left * 2 < full
        };
        let off: Vec<_> = batch.reservations.iter().filter(is_off).map(|(item, _)| item).collect();
        if !off.is_empty() {
            self.fill(&sale, off, Duration::ZERO).await;
        }
    }

    async fn prepare(&self) -> bool {
        let sale = self.book.latest();
        let until_start = sale.rules.starts_at.map_or(Duration::ZERO, |start| self.book.now().until(start));
        self.fill(&sale, sale.rules.stock.keys().collect(), until_start).await
    }
}

impl Reserve {
    async fn take(&self, keys: Keys, wanted: Vec<(Item, u64)>) -> Option<Finding> {
        let taken = self.shelf.take(keys, &wanted).await.ok()?;
        Some(Box::new(|batch| {
            batch.reservations = wanted.into_iter().map(|(item, _)| item).zip(taken).collect();
            share_out(batch);
        }))
    }

    fn full(&self, sale: &Sale, item: &str) -> u64 {
        sale.available(item).min(self.preload)
    }

    async fn fill(&self, sale: &Sale, items: Vec<&Item>, unused_for: Duration) -> bool {
        let units: Vec<_> = items.into_iter().map(|item| (item.clone(), self.full(sale, item))).collect();
        let is_filled = self.shelf.fill(Keys(sale.token), &units, unused_for).await.is_ok();
        if is_filled {
            self.levels.lock().extend(units);
        }
        is_filled
    }
}

/// Turns away the new buyers for whom the batch's units do not last.
fn share_out(batch: &mut Batch) {
    let mut to_share = batch.granted();
    for entry in batch.open().filter(|entry| !entry.seen) {
        match to_share.get_mut(&entry.purchase.item).filter(|units| **units >= entry.purchase.quantity.into()) {
            Some(units) => *units -= u64::from(entry.purchase.quantity),
            None => entry.turned_away = true,
        }
    }
}
