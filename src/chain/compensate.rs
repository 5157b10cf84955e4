//! `compensate`: gives the gate back the units that were reserved and not sold.

use async_trait::async_trait;
use metrics::Counter;

use super::{Batch, Stage};
use crate::{domain::Verdict, gate::Shelf, telemetry};

pub struct Compensate {
    shelf: Shelf,
    compensations: Counter,
}

impl Compensate {
    pub fn new(shelf: Shelf, sale: &str) -> Self {
        Self { shelf, compensations: metrics::counter!(telemetry::COMPENSATIONS, "sale" => sale.to_owned()) }
    }
}

#[async_trait]
impl Stage for Compensate {
    async fn run(&self, batch: &mut Batch) {
        let mut unsold = batch.granted();
        for entry in &batch.entries {
            if let Some(Ok(Verdict::Created(order))) = &entry.answer
                && let Some(units) = unsold.get_mut(&order.item)
            {
                *units = units.saturating_sub(order.quantity.into());
            }
        }
        let unsold: Vec<_> = unsold.into_iter().filter(|(_, units)| *units > 0).collect();
        if unsold.is_empty() || self.shelf.give_back(batch.keys, &unsold).await.is_err() {
            return;
        }
        for (item, units) in unsold {
            self.compensations.increment(units);
            batch.reservations.entry(item).and_modify(|reservation| reservation.left += units);
        }
    }
}
