//! `lock`: a Redis lock around the commit, so that replicas wait in Redis and not in the database.
//!
//! The ledger still takes its own lock. So a lease that runs out oversells nothing, and a batch
//! that cannot have the lock commits without it.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::time::{Instant, sleep};

use super::{Batch, Stage};
use crate::{
    config::Strategy,
    gate::{Gate, Locking},
    telemetry,
};

pub struct LockStage {
    pub gate: Arc<Gate>,
    pub strategy: Strategy,
}

#[async_trait]
impl Stage for LockStage {
    async fn run(&self, batch: &mut Batch) {
        let Strategy { lock: scope, lock_ttl, lock_timeout, lock_backoff, .. } = self.strategy;
        // At least half of the batch's time is kept for the commit.
        let now = Instant::now();
        let give_up = now + lock_timeout.0.min(batch.deadline.duration_since(now) / 2);
        while batch.lock.is_none() && batch.open().next().is_some() {
            match self.gate.try_lock(batch.keys, scope, lock_ttl.0).await {
                Locking::Won(lock) => batch.lock = Some(lock),
                Locking::Down => return,
                Locking::Busy if Instant::now() >= give_up => {
                    return metrics::counter!(telemetry::LOCK_TIMEOUTS).increment(1);
                }
                Locking::Busy => sleep(lock_backoff.0.mul_f32(fastrand::f32()).min(give_up - Instant::now())).await,
            }
        }
    }

    async fn finish(&self, batch: &mut Batch) {
        let Some(lock) = batch.lock.take() else { return };
        if lock.has_run_out() {
            metrics::counter!(telemetry::LOCK_LEASES_EXPIRED).increment(1);
        }
        lock.release().await;
    }
}
