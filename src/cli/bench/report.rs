use anyhow::Result;
use serde::Serialize;

use super::{CONTROL, Options, crowd::Lap};
use crate::cli::table;

const BAR_WIDTH: f64 = 24.0;

#[derive(Serialize)]
pub struct Report {
    pub buyers: usize,
    pub stock: u32,
    pub ledger: &'static str,
    pub results: Vec<Row>,
    pub skipped: Vec<Skipped>,
}

#[derive(Serialize)]
pub struct Row {
    strategy: String,
    /// Recounted from the stored orders.
    sold: u64,
    oversold: u64,
    unsold: u64,
    failed: usize,
    orders_per_second: f64,
    p50_ms: f64,
    p99_ms: f64,
}

#[derive(Serialize)]
pub struct Skipped {
    pub strategy: String,
    pub needs: &'static str,
}

impl Row {
    pub fn new(strategy: String, sold: u64, options: &Options, mut lap: Lap) -> Self {
        lap.latencies.sort_unstable();
        let percentile =
            |percent: usize| lap.latencies[(lap.latencies.len() - 1) * percent / 100].as_micros() as f64 / 1e3;
        let stock = u64::from(options.stock);
        Self {
            strategy,
            sold,
            oversold: sold.saturating_sub(stock),
            unsold: stock.saturating_sub(sold),
            failed: lap.failed,
            orders_per_second: (sold as f64 / lap.selling.as_secs_f64().max(1e-6)).round(),
            p50_ms: percentile(50),
            p99_ms: percentile(99),
        }
    }
}

impl Report {
    pub fn print(&self, as_json: bool) -> Result<()> {
        if as_json {
            say!("{}", serde_json::to_string_pretty(self)?);
            return Ok(());
        }
        say!("{} buyers, {} units, ledger on {}\n", self.buyers, self.stock, self.ledger);
        let best = self.results.iter().map(|row| row.orders_per_second).fold(1.0, f64::max);
        let rows = self.results.iter().map(|row| {
            let [sold, oversold, unsold, failed] =
                [row.sold, row.oversold, row.unsold, row.failed as u64].map(|n| n.to_string());
            let bar = "█".repeat((row.orders_per_second / best * BAR_WIDTH).ceil() as usize);
            let [p50, p99] = [row.p50_ms, row.p99_ms].map(|millis| format!("{millis:.1} ms"));
            [row.strategy.clone(), sold, oversold, unsold, failed, row.orders_per_second.to_string(), bar, p50, p99]
        });
        table::print(["strategy", "sold", "oversold", "unsold", "failed", "orders/s", "", "p50", "p99"], &[0, 6], rows);
        if self.results.iter().any(|row| row.strategy == CONTROL) {
            say!("\n{CONTROL} is the control: it checks the stock with no lock, and `serve` refuses it.");
        }
        if let Some(first) = self.skipped.first() {
            let names: Vec<_> = self.skipped.iter().map(|skipped| skipped.strategy.as_str()).collect();
            say!("Skipped {}: add {} to run them.", names.join(", "), first.needs);
        }
        Ok(())
    }
}
