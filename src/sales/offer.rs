use std::sync::{
    Arc,
    atomic::{AtomicI64, AtomicU32, Ordering::Relaxed},
};

use tokio::sync::Notify;

use super::{
    RunningSale,
    lane::{Lane, Limits},
    line::LineWorker,
};
use crate::{
    chain::{Chain, Parts},
    config::{Plan, StageName},
    domain::Sale,
    ledger::Book,
};

/// Enough requests at once for the control's race to show.
const UNGUARDED_AT_ONCE: usize = 32;

/// A sale as one version of the file has it. An edit makes a new offer, and purchases that are
/// under way finish on the old one.
pub struct Offer {
    pub plan: Plan,
    pub(super) chain: Arc<Chain>,
    pub(super) lane: Arc<Lane<Arc<Chain>>>,
    /// The sale's version when the gate was last filled for it.
    preloaded: AtomicI64,
    /// For how many seconds the ledger has had other rules.
    pub(super) outdated_for: AtomicU32,
}

impl Offer {
    pub(super) fn new(plan: Plan, sale: &RunningSale) -> Arc<Self> {
        let (shared, strategy) = (&sale.shared, &plan.strategy);
        let parts = Parts {
            book: sale.book.clone(),
            gate: shared.gate.clone(),
            limiter: shared.limiter.clone(),
            gate_levels: sale.gate_levels.clone(),
            line_bell: Arc::new(Notify::new()),
        };
        let chain = Arc::new(Chain::new(&plan, &parts));
        let limits = Limits {
            batch_size: strategy.batch_size.get(),
            depth: strategy.queue_depth.get(),
            batches_at_once: if strategy.has(StageName::Unguarded) { UNGUARDED_AT_ONCE } else { 1 },
        };
        let lane = Lane::new(chain.clone(), limits, shared.clone());
        if let Some(gate) = parts.gate.filter(|_| strategy.has(StageName::Queue)) {
            let worker = LineWorker::new(parts.book, gate, chain.clone(), strategy.clone());
            shared.spawn(worker.run(parts.line_bell, Arc::downgrade(&lane), shared.stopping.clone()));
        }
        Arc::new(Self { plan, chain, lane, preloaded: AtomicI64::new(-1), outdated_for: 0.into() })
    }

    pub fn queue_depth(&self) -> usize {
        self.lane.depth()
    }

    /// Whether the ledger has other rules than this replica's file.
    pub fn is_outdated(&self, in_ledger: &Sale) -> bool {
        self.plan.rules != in_ledger.rules
    }

    /// Fills the gate if the start is near and the sale has changed since it last was.
    pub(super) async fn preload(&self, book: &Book) {
        let (sale, now) = (book.latest(), book.now());
        let is_near = sale.rules.starts_at.is_none_or(|start| now.until(start) <= self.plan.preload_ahead);
        if is_near && !sale.has_ended(now) && self.preloaded.load(Relaxed) != sale.version && self.chain.prepare().await
        {
            self.preloaded.store(sale.version, Relaxed);
        }
    }
}
