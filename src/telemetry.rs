//! Logs, and the name and meaning of every metric.

use std::{
    io::IsTerminal,
    sync::OnceLock,
    time::{Duration, Instant},
};

use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use parking_lot::Mutex;
use tracing_subscriber::EnvFilter;

macro_rules! metrics {
    ($($describe:ident $constant:ident = $name:literal, $help:literal;)+) => {
        $( #[doc = $help] pub const $constant: &str = concat!("flashgate_", $name); )+

        fn describe() {
            $( metrics::$describe!($constant, $help); )+
        }
    };
}

metrics! {
    describe_gauge SALE_STOCK = "sale_stock", "The allotment, by the ledger.";
    describe_gauge SALE_SOLD = "sale_sold", "Held and confirmed units, by the ledger.";
    describe_gauge SALE_HELD = "sale_held", "Units that wait to be confirmed, by the ledger.";
    describe_gauge SALE_SELLING = "sale_selling_seconds", "Time from the sale's first order to its latest.";
    describe_gauge SALE_OUTDATED = "sale_rules_outdated", "1 while this replica's file and the ledger differ on the sale's rules.";
    describe_gauge GATE_UNITS = "gate_units", "Units in Redis when this replica last dealt with it.";
    describe_gauge QUEUE_DEPTH = "queue_depth", "Purchases that wait for a batch on this replica.";
    describe_gauge CONNECTIONS = "connections", "Open connections.";
    describe_gauge LEDGER_UP = "ledger_up", "1 while the ledger answers.";
    describe_gauge LEDGER_DURABLE = "ledger_durable", "0 while the database is set not to flush at every commit.";
    describe_gauge REDIS_BREAKER_OPEN = "redis_breaker_open", "1 while this Redis connection is skipped.";
    describe_counter PURCHASES = "purchases_total", "Purchase requests, by outcome.";
    describe_counter COMPENSATIONS = "compensations_total", "Reserved units that were given back to Redis.";
    describe_counter CONFIG_RELOADS = "config_reloads_total", "Edits of the file, by whether they were applied.";
    describe_counter CONNECTIONS_REFUSED = "connections_refused_total", "Connections closed for being past the limit.";
    describe_counter LEDGER_FAULTS = "ledger_faults_total", "Failed tries at the ledger. Most are retried unseen.";
    describe_counter REDIS_FAULTS = "redis_faults_total", "Redis calls that failed or timed out.";
    describe_counter WATCH_CONFLICTS = "watch_conflicts_total", "WATCH transactions that lost a race.";
    describe_counter LOCK_TIMEOUTS = "lock_timeouts_total", "Batches that gave up waiting for the Redis lock.";
    describe_counter LOCK_LEASES_EXPIRED = "lock_leases_expired_total", "Redis locks that ran out before their commit ended.";
    describe_histogram PURCHASE_DURATION = "purchase_duration_seconds", "Time from a purchase's arrival to its reply.";
    describe_histogram STAGE_DURATION = "stage_duration_seconds", "Time that a stage takes over a batch.";
    describe_histogram BATCH_SIZE = "batch_size", "Purchases in a batch.";
}

const SECONDS: [f64; 15] = [1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0];
const SIZES: [f64; 10] = [1.0, 2.0, 5.0, 10.0, 25.0, 50.0, 100.0, 250.0, 500.0, 1000.0];

/// Logs to standard error, at `level` unless `RUST_LOG` says otherwise.
pub fn start_logs(level: &str) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(format!("flashgate={level}")));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    logs.with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal()).init();
}

/// The process's recorder, installed by the first call. Handles made before that do nothing.
pub fn recorder() -> &'static PrometheusHandle {
    static RECORDER: OnceLock<PrometheusHandle> = OnceLock::new();
    RECORDER.get_or_init(|| {
        let recorder = PrometheusBuilder::new()
            .set_buckets(&SECONDS)
            .and_then(|builder| builder.set_buckets_for_metric(Matcher::Full(BATCH_SIZE.into()), &SIZES))
            .and_then(PrometheusBuilder::install_recorder)
            .expect("the buckets are not empty, and there is no other recorder");
        describe();
        // A series that appears only with its first event hides that event from rate().
        for name in [LEDGER_FAULTS, REDIS_FAULTS, WATCH_CONFLICTS, LOCK_TIMEOUTS, LOCK_LEASES_EXPIRED] {
            metrics::counter!(name).increment(0);
        }
        for result in ["ok", "error"] {
            metrics::counter!(CONFIG_RELOADS, "result" => result).increment(0);
        }
        metrics::gauge!(REDIS_BREAKER_OPEN, "link" => "main").set(0);
        recorder
    })
}

/// Lets a log line through once in a while, where a fault could otherwise flood the log.
pub struct Sparse(Mutex<Option<Instant>>);

impl Sparse {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub fn is_due(&self) -> bool {
        let mut last = self.0.lock();
        let is_due = last.is_none_or(|last| last.elapsed() > Duration::from_secs(5));
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }
}
