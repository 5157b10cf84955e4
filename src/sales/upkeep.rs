//! Follows the ledger, and does what time makes due. Every replica does all of it, with no leader.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use foldhash::HashMap;
use tokio::time::{Instant, sleep};

use super::{RunningSale, Sales, Scope};
use crate::{
    ledger::{Book, Fault, chore_deadline},
    telemetry,
};

/// With the wait after a reopening, this puts an expired hold back on sale well within a second.
const POLL: Duration = Duration::from_millis(200);
const DURABILITY_CHECK: Duration = Duration::from_secs(60);
/// Long enough for this replica to have seen the same edit as the one that applied it.
const OUTDATED_GRACE_SECONDS: u32 = 3;

impl Sales {
    pub async fn start_upkeep(self: &Arc<Self>) {
        self.preload().await;
        let mut lax_settings = vec![];
        self.check_durability(&mut lax_settings).await;
        let (sales, shared) = (self.clone(), &self.shared);
        shared.spawn_chore(async move {
            let follow = async {
                loop {
                    sales.follow_ledger().await;
                    sleep(POLL).await;
                }
            };
            let tend = async {
                loop {
                    sleep(Duration::from_secs(1)).await;
                    sales.preload().await;
                    sales.report_outdated();
                    telemetry::recorder().run_upkeep();
                }
            };
            let check = async {
                loop {
                    sleep(DURABILITY_CHECK).await;
                    sales.check_durability(&mut lax_settings).await;
                }
            };
            tokio::join!(follow, tend, check);
        });
    }

    async fn follow_ledger(&self) {
        static WARNINGS: telemetry::Sparse = telemetry::Sparse::new();
        match self.refresh().await {
            Ok(()) => {
                let now = self.ledger().now();
                let is_due = |sale: &&Arc<RunningSale>| sale.book.latest().needs_upkeep(now);
                self.by_name.read().values().filter(is_due).for_each(RunningSale::keep_up);
            }
            Err(fault) if WARNINGS.is_due() => tracing::warn!("the ledger does not answer: {fault}"),
            Err(_) => {}
        }
    }

    /// Reads the sales that have changed.
    pub(super) async fn refresh(&self) -> Result<(), Fault> {
        let (ledger, deadline) = (&self.shared.ledger, chore_deadline());
        let version = |sale: &RunningSale| (sale.book.name().clone(), sale.book.latest().version);
        let known: HashMap<_, _> = self.by_name.read().values().map(|sale| version(sale)).collect();
        let mut versions = HashMap::from_iter(ledger.versions(deadline).await?);
        if self.scope == Scope::OwnSales {
            versions.retain(|name, _| known.contains_key(name));
        }
        let changed = versions.iter().filter(|(name, version)| known.get(*name) != Some(version));
        for (name, sale) in ledger.sales(&Vec::from_iter(changed.map(|(name, _)| name.clone())), deadline).await? {
            match self.get(&name).zip(known.get(&name)) {
                Some((running, version)) => running.book.observe(&sale, *version),
                None => drop(self.adopt(Book::new(ledger.clone(), name, sale))),
            }
        }
        // `flashgate bench` deletes its sales when it is done.
        for name in known.keys().filter(|name| !versions.contains_key(*name)) {
            if self.get(name).is_some_and(|sale| sale.offer().is_none()) {
                self.by_name.write().remove(name);
            }
        }
        *self.ledger_answered.lock() = Instant::now();
        Ok(())
    }

    /// One sale at a time, so that many of them do not run into Redis's timeout together.
    pub(super) async fn preload(&self) {
        for sale in self.all() {
            if let Some(offer) = sale.offer() {
                offer.preload(&sale.book).await;
            }
        }
    }

    fn report_outdated(&self) {
        for sale in self.all() {
            let (Some(offer), ledger) = (sale.offer(), sale.book.latest()) else { continue };
            if !offer.is_outdated(&ledger) {
                offer.outdated_for.store(0, Relaxed);
            } else if offer.outdated_for.fetch_add(1, Relaxed) == OUTDATED_GRACE_SECONDS {
                let difference = offer.plan.rules.difference(&ledger.rules);
                tracing::warn!(sale = %sale.book.name(), "this replica's file is outdated, and the ledger's rules hold: {difference}");
            }
        }
    }

    async fn check_durability(&self, reported: &mut Vec<String>) {
        let Ok(lax_settings) = self.ledger().lax_settings().await else { return };
        metrics::gauge!(telemetry::LEDGER_DURABLE).set(u8::from(lax_settings.is_empty()));
        for setting in lax_settings.iter().filter(|setting| !reported.contains(setting)) {
            tracing::warn!(
                "the database does not flush at every commit ({setting}), so a crash can lose orders that got a 201"
            );
        }
        *reported = lax_settings;
    }
}

impl RunningSale {
    /// On a task of its own, so that one sale's lock holds up no other.
    fn keep_up(self: &Arc<Self>) {
        if self.is_keeping_up.swap(true, Relaxed) {
            return;
        }
        let sale = self.clone();
        self.shared.spawn_chore(async move {
            while sale.book.keep_up().await.is_ok() && sale.book.latest().needs_upkeep(sale.book.now()) {}
            sale.is_keeping_up.store(false, Relaxed);
        });
    }
}
