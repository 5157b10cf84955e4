use std::net::IpAddr;

use async_trait::async_trait;
use futures_util::{FutureExt, future::BoxFuture};
use metrics::Histogram;
use tokio::time::Instant;

use super::{Batch, Finding};
use crate::{
    config::StageName,
    domain::{Purchase, Refusal},
    telemetry,
};

/// A stage implements whichever steps it needs. None of them can fail: a stage records the
/// failure on the purchases, so that the stages after it still run.
#[async_trait]
pub trait Stage: Send + Sync {
    /// A check of one purchase before it is queued. It must not wait.
    fn admit(&self, _purchase: &Purchase, _client: IpAddr, _now: Instant) -> Result<(), Refusal> {
        Ok(())
    }

    /// A question to Redis, in place of `run`, whose answer only saves the ledger work. Those of
    /// stages that stand side by side share a round trip, and their findings are noted in order.
    /// The next stage may not wait for them, so what is known already goes on the batch at once.
    fn ask(&self, _batch: &mut Batch) -> Option<BoxFuture<'_, Option<Finding>>> {
        None
    }

    async fn run(&self, _batch: &mut Batch) {}

    /// Work that the buyers need not wait for, after they have their replies.
    async fn finish(&self, _batch: &mut Batch) {}

    /// Prepares for a sale that is about to start, or that has changed. False to be called again.
    async fn prepare(&self) -> bool {
        true
    }
}

/// A stage, with the histogram of its time over each batch.
pub struct Timed {
    pub stage: Box<dyn Stage>,
    duration: Histogram,
}

impl Timed {
    pub fn new(name: StageName, stage: Box<dyn Stage>) -> Self {
        Self { stage, duration: metrics::histogram!(telemetry::STAGE_DURATION, "stage" => name.to_string()) }
    }

    pub fn ask<'a>(&'a self, batch: &mut Batch) -> Option<impl Future<Output = Option<Finding>> + use<'a>> {
        let started = Instant::now();
        Some(self.stage.ask(batch)?.inspect(move |_| self.duration.record(started.elapsed())))
    }

    pub async fn run(&self, batch: &mut Batch) {
        let started = Instant::now();
        self.stage.run(batch).await;
        self.duration.record(started.elapsed());
    }
}
