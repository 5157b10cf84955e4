//! Hands the recorder the figures that are kept elsewhere, just before a scrape.

use std::sync::Arc;

use metrics::{Label, counter, gauge};

use super::{RunningSale, Sales};
use crate::{config::StageName, telemetry::*};

impl Sales {
    pub fn publish_metrics(&self) {
        gauge!(LEDGER_UP).set(u8::from(self.is_ledger_up()));
        self.all().iter().for_each(|sale| sale.publish_metrics());
    }
}

impl RunningSale {
    fn publish_metrics(&self) {
        // A sale that has left the file keeps its series current; one that was never in it has none.
        if !self.was_ever_offered() {
            return;
        }
        let (sale, offer) = (self.book.latest(), self.offer());
        let name = Label::new("sale", Arc::<str>::from(self.book.name().as_str()));
        let gate_levels = self.gate_levels.lock().clone();
        let uses_gate = offer.as_ref().is_some_and(|offer| offer.plan.strategy.has(StageName::Reserve));
        for (item, counts) in &sale.state.items {
            let mut labels = vec![name.clone()];
            labels.extend((!item.is_empty()).then(|| Label::new("item", item.to_string())));
            let in_gate = gate_levels.get(item).filter(|_| uses_gate).copied().unwrap_or(0);
            for (metric, units) in [
                (SALE_STOCK, sale.stock(item)),
                (SALE_SOLD, counts.sold),
                (SALE_HELD, counts.held),
                (GATE_UNITS, in_gate),
            ] {
                gauge!(metric, labels.clone()).set(units as f64);
            }
        }
        let labels = || vec![name.clone()];
        let selling = sale.state.selling.map(|(first, latest)| first.until(latest));
        gauge!(SALE_SELLING, labels()).set(selling.unwrap_or_default());
        gauge!(SALE_OUTDATED, labels()).set(u8::from(offer.as_ref().is_some_and(|offer| offer.is_outdated(&sale))));
        gauge!(QUEUE_DEPTH, labels()).set(offer.map_or(0, |offer| offer.queue_depth()) as f64);
        counter!(COMPENSATIONS, labels()).increment(0);
        for (outcome, total) in self.outcomes.totals() {
            counter!(PURCHASES, vec![name.clone(), Label::from_static_parts("outcome", outcome)]).absolute(total);
        }
    }
}
