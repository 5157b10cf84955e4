//! `reserve`: takes units from the gate, and keeps the gate filled from the ledger.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{Batch, Stage, batch::Reservation};
use crate::{
    domain::{Item, Sale},
    gate::{Keys, Shelf},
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
    async fn run(&self, batch: &mut Batch) {
        let mut wanted = BTreeMap::<Item, u64>::new();
        for entry in batch.open().filter(|entry| !entry.seen) {
            *wanted.entry(entry.purchase.item.clone()).or_default() += u64::from(entry.purchase.quantity);
        }
        if wanted.is_empty() {
            return;
        }
        let wanted = Vec::from_iter(wanted);
        let Ok(taken) = self.shelf.take(batch.keys, &wanted).await else { return };
        let mut to_share = BTreeMap::new();
        for ((item, _), taken) in wanted.into_iter().zip(taken) {
            to_share.insert(item.clone(), taken.granted);
            batch.reservations.insert(item, Reservation { taken: taken.granted, left: taken.left });
        }
        for entry in batch.open().filter(|entry| !entry.seen) {
            let units = to_share.entry(entry.purchase.item.clone()).or_default();
            match units.checked_sub(entry.purchase.quantity.into()) {
                Some(rest) => *units = rest,
                None => entry.turned_away = true,
            }
        }
    }

    /// Resets each item that has fallen below half, or that has more than the ledger allows.
    async fn finish(&self, batch: &mut Batch) {
        let sale = self.book.latest();
        let levels = batch.reservations.iter().map(|(item, reservation)| (item.clone(), reservation.left));
        self.levels.lock().extend(levels);
        let is_off = |(item, Reservation { left, .. }): &(&Item, &Reservation)| {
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
