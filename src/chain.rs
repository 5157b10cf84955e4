//! The chain that a sale's purchases pass through, a batch at a time.

mod batch;
mod commit;
mod compensate;
mod dedup;
mod limiter;
mod lock;
mod queue;
mod rate;
mod reserve;
mod throttle;
mod unguarded;

use std::{net::IpAddr, sync::Arc};

use async_trait::async_trait;
use futures_util::future::{BoxFuture, join_all};
use metrics::Histogram;
use tokio::{sync::Notify, time::Instant};

use self::batch::Batch;
pub use self::{batch::Entry, limiter::Limiter, reserve::GateLevels};
use crate::{
    config::{Plan, StageName},
    domain::{Purchase, Refusal},
    gate::{Gate, Shelf},
    ledger::Book,
    telemetry,
};

/// Notes on the batch what Redis answered.
type Finding = Box<dyn FnOnce(&mut Batch) + Send>;

/// A stage implements whichever steps it needs. None of them can fail: a stage records the
/// failure on the purchases, so that the stages after it still run.
#[async_trait]
trait Stage: Send + Sync {
    /// A check of one purchase before it is queued. It must not wait.
    fn admit(&self, _purchase: &Purchase, _client: IpAddr, _now: Instant) -> Result<(), Refusal> {
        Ok(())
    }

    /// A question to Redis that needs nothing from another stage's answer. Those of stages that
    /// stand side by side share a round trip, and their findings are then noted in order.
    fn ask<'a>(&'a self, _batch: &'a Batch) -> Option<BoxFuture<'a, Option<Finding>>> {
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

/// What stages are made from.
pub struct Parts {
    pub book: Arc<Book>,
    pub gate: Option<Arc<Gate>>,
    pub limiter: Arc<Limiter>,
    pub gate_levels: Arc<GateLevels>,
    /// Rung when a batch joins the line.
    pub line_bell: Arc<Notify>,
}

pub struct Chain {
    book: Arc<Book>,
    stages: Vec<(Box<dyn Stage>, Histogram)>,
    /// Where purchases go on from when their turn in the line comes.
    after_queue: usize,
    batch_size: Histogram,
}

impl Chain {
    pub fn new(plan: &Plan, parts: &Parts) -> Self {
        let names = &plan.strategy.chain;
        let timed = |name: &StageName| {
            (stage(*name, plan, parts), metrics::histogram!(telemetry::STAGE_DURATION, "stage" => name.to_string()))
        };
        Self {
            book: parts.book.clone(),
            stages: names.iter().map(timed).collect(),
            after_queue: names.iter().position(|name| *name == StageName::Queue).map_or(0, |place| place + 1),
            batch_size: metrics::histogram!(telemetry::BATCH_SIZE),
        }
    }

    pub fn admit(&self, purchase: &Purchase, client: IpAddr, now: Instant) -> Result<(), Refusal> {
        self.stages.iter().try_for_each(|(stage, _)| stage.admit(purchase, client, now))
    }

    /// Runs a batch of new purchases. `reply` gets the entries once each has its answer.
    pub async fn run(&self, entries: Vec<Entry>, deadline: Instant, reply: impl FnOnce(Vec<Entry>)) {
        self.run_from(0, entries, deadline, reply).await;
    }

    /// Runs a batch whose turn in the line has come.
    pub async fn resume(&self, entries: Vec<Entry>, deadline: Instant, reply: impl FnOnce(Vec<Entry>)) {
        self.run_from(self.after_queue, entries, deadline, reply).await;
    }

    async fn run_from(&self, first: usize, entries: Vec<Entry>, deadline: Instant, reply: impl FnOnce(Vec<Entry>)) {
        self.batch_size.record(entries.len() as f64);
        let mut batch = Batch::new(&self.book, entries, deadline);
        let mut rest = &self.stages[first..];
        while !rest.is_empty() {
            let started = Instant::now();
            let findings = join_all(rest.iter().map_while(|(stage, _)| stage.ask(&batch))).await;
            let (together, later) = rest.split_at(findings.len().max(1));
            findings.into_iter().flatten().for_each(|note| note(&mut batch));
            for (stage, duration) in together {
                stage.run(&mut batch).await;
                duration.record(started.elapsed());
            }
            rest = later;
        }
        reply(std::mem::take(&mut batch.entries));
        for (stage, _) in &self.stages[first..] {
            stage.finish(&mut batch).await;
        }
    }

    pub async fn prepare(&self) -> bool {
        let mut is_ready = true;
        for (stage, _) in &self.stages {
            is_ready &= stage.prepare().await;
        }
        is_ready
    }
}

fn stage(name: StageName, plan: &Plan, parts: &Parts) -> Box<dyn Stage> {
    let book = parts.book.clone();
    let gate = || parts.gate.clone().expect("a chain that needs Redis is refused at load without it");
    let strategy = plan.strategy.clone();
    match name {
        StageName::Rate => Box::new(rate::RateCheck::new(parts.limiter.clone(), book.name(), plan)),
        StageName::Throttle => Box::new(throttle::Throttle { gate: gate(), rate: strategy.throttle }),
        StageName::Queue => Box::new(queue::Queue { book, gate: gate(), strategy, bell: parts.line_bell.clone() }),
        StageName::Dedup => Box::new(dedup::Dedup { gate: gate(), stock: plan.rules.total_stock(), ttl: plan.key_ttl }),
        StageName::Reserve => {
            let (shelf, levels) = (Shelf::new(gate(), plan), parts.gate_levels.clone());
            Box::new(reserve::Reserve { book, shelf, preload: plan.preload, levels })
        }
        StageName::Lock => Box::new(lock::LockStage { gate: gate(), strategy }),
        StageName::Commit => Box::new(commit::Commit { book }),
        StageName::Compensate => Box::new(compensate::Compensate::new(Shelf::new(gate(), plan), book.name())),
        StageName::Unguarded => Box::new(unguarded::Unguarded { book }),
    }
}
