//! The sales that this replica serves, and the background work that keeps them current.

mod apply;
mod closed;
mod gauges;
mod lane;
mod line;
mod offer;
mod outcomes;
mod replies;
mod running;
mod upkeep;
mod workers;

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use futures_util::FutureExt;
use parking_lot::{Mutex, RwLock};
use tokio::{runtime::Handle, time::Instant};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::{
    offer::Offer,
    outcomes::Outcome,
    running::{Attempt, RunningSale},
};
use crate::{
    chain::Limiter,
    domain::SaleName,
    gate::Gate,
    ledger::{Book, Ledger},
};

/// A ledger that has been silent for this long counts as down.
const SILENCE: Duration = Duration::from_secs(2);

/// Which of the ledger's sales a replica looks after.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Also those that have left the file, whose orders can still be read, settled and expired.
    WholeLedger,
    OwnSales,
}

pub struct Sales {
    shared: Arc<Shared>,
    scope: Scope,
    by_name: RwLock<HashMap<SaleName, Arc<RunningSale>>>,
    ledger_answered: Mutex<Instant>,
}

/// What all sales have in common.
struct Shared {
    ledger: Arc<Ledger>,
    gate: Option<Arc<Gate>>,
    limiter: Arc<Limiter>,
    tasks: TaskTracker,
    /// Where the sales' work runs, also when a request sets it off.
    runtime: Handle,
    stopping: CancellationToken,
}

impl Sales {
    pub fn new(ledger: Arc<Ledger>, gate: Option<Arc<Gate>>, scope: Scope) -> Arc<Self> {
        let shared = Shared {
            ledger,
            gate,
            limiter: Arc::default(),
            tasks: TaskTracker::new(),
            runtime: Handle::current(),
            stopping: CancellationToken::new(),
        };
        Arc::new(Self {
            shared: Arc::new(shared),
            scope,
            by_name: RwLock::default(),
            ledger_answered: Instant::now().into(),
        })
    }

    /// Costs no query, whatever the name.
    pub fn get(&self, name: &str) -> Option<Arc<RunningSale>> {
        self.by_name.read().get(name).cloned()
    }

    /// The sales in the file, by name.
    pub fn on_offer(&self) -> Vec<(Arc<RunningSale>, Arc<Offer>)> {
        let mut offers: Vec<_> =
            self.by_name.read().values().filter_map(|sale| Some((sale.clone(), sale.offer()?))).collect();
        offers.sort_unstable_by(|(a, _), (b, _)| a.book.name().cmp(b.book.name()));
        offers
    }

    pub fn ledger(&self) -> &Ledger {
        &self.shared.ledger
    }

    pub fn gate(&self) -> Option<&Gate> {
        self.shared.gate.as_deref()
    }

    pub fn is_ledger_up(&self) -> bool {
        self.ledger_answered.lock().elapsed() < SILENCE
    }

    /// Ends the background work, and waits for every queued batch.
    pub async fn stop(&self) {
        self.shared.stopping.cancel();
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
    }

    fn all(&self) -> Vec<Arc<RunningSale>> {
        self.by_name.read().values().cloned().collect()
    }

    fn adopt(&self, book: Arc<Book>) -> Arc<RunningSale> {
        let mut by_name = self.by_name.write();
        by_name.entry(book.name().clone()).or_insert_with(|| RunningSale::new(book, &self.shared)).clone()
    }
}

impl Shared {
    /// Runs work that a stopping replica waits for.
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn_on(work, &self.runtime);
    }

    /// Runs work that may be dropped at any point, until the replica stops.
    fn spawn_chore(&self, chore: impl Future<Output = ()> + Send + 'static) {
        self.spawn(self.stopping.clone().run_until_cancelled_owned(chore).map(drop));
    }
}
