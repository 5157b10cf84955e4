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
mod stage;
mod throttle;
mod unguarded;

use std::{net::IpAddr, sync::Arc};

use futures_util::future::{join, join_all};
use metrics::Histogram;
use tokio::{sync::Notify, time::Instant};

pub use self::{batch::Entry, limiter::Limiter, reserve::GateLevels};
use self::{
    batch::{Batch, Finding},
    stage::{Stage, Timed},
};
use crate::{
    config::{Plan, StageName},
    domain::{Item, Purchase, Refusal},
    gate::{Gate, Seen, Shelf},
    ledger::Book,
    telemetry,
};

/// Room for other replicas, each with a batch like this one, of which this replica knows nothing yet.
const RIVAL_BATCHES: u64 = 16;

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
    stages: Vec<Timed>,
    /// Where purchases go on from when their turn in the line comes.
    after_queue: usize,
    /// False where every batch is of one, however many wait.
    gathers_crowds: bool,
    batch_size: Histogram,
}

impl Chain {
    pub fn new(plan: &Plan, parts: &Parts) -> Self {
        let names = &plan.strategy.chain;
        Self {
            book: parts.book.clone(),
            stages: names.iter().map(|name| Timed::new(*name, stage(*name, plan, parts))).collect(),
            after_queue: names.iter().position(|name| *name == StageName::Queue).map_or(0, |place| place + 1),
            gathers_crowds: plan.strategy.batch_size.get() > 1,
            batch_size: metrics::histogram!(telemetry::BATCH_SIZE),
        }
    }

    pub fn admit(&self, purchase: &Purchase, client: IpAddr, now: Instant) -> Result<(), Refusal> {
        self.stages.iter().try_for_each(|Timed { stage, .. }| stage.admit(purchase, client, now))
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
            rest = self.step(rest, &mut batch).await;
        }
        reply(std::mem::take(&mut batch.entries));
        for Timed { stage, .. } in &self.stages[first..] {
            stage.finish(&mut batch).await;
        }
    }

    /// Asks the leading stages' questions and runs the stage after them, once they are answered
    /// or else meanwhile. Returns the stages still to come.
    async fn step<'a>(&self, stages: &'a [Timed], batch: &mut Batch) -> &'a [Timed] {
        let questions: Vec<_> = stages.iter().map_while(|stage| stage.ask(batch)).collect();
        let (next, rest) = stages[questions.len()..].split_first().expect("`commit` follows every stage that asks");
        let overlaps = !questions.is_empty() && self.needs_no_advice(batch);
        let advice = join_all(questions);
        if overlaps {
            let (findings, ()) = join(advice, next.run(batch)).await;
            batch.note(findings);
        } else {
            batch.note(advice.await);
            next.run(batch).await;
        }
        rest
    }

    /// Advice keeps losers from the lock. While units are plenty, the only ones that it would add
    /// are buyers who have only just asked at another replica.
    fn needs_no_advice(&self, batch: &Batch) -> bool {
        let (sale, now) = (self.book.latest(), self.book.now());
        let rivals = (batch.entries.len() as u64 - 1) * RIVAL_BATCHES;
        let is_plenty = |item: &&Item| sale.closure(item, now).is_none() && sale.available(item) > rivals;
        self.gathers_crowds && batch.wanted().keys().all(is_plenty)
    }

    pub async fn prepare(&self) -> bool {
        let mut is_ready = true;
        for Timed { stage, .. } in &self.stages {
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
        StageName::Dedup => Box::new(dedup::Dedup(Seen::new(gate(), plan.key_ttl))),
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
