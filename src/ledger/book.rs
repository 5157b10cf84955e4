use std::{
    slice,
    sync::{Arc, atomic::AtomicBool},
};

use tokio::{
    sync::{Mutex, watch},
    time::Instant,
};

use super::{Fault, Ledger, pool::Session, sale_row, sql::sql};
use crate::domain::{Sale, SaleName, Time};

/// One sale's part of the ledger. What can be done with it is in the files beside this one.
pub struct Book {
    pub(super) ledger: Arc<Ledger>,
    pub(super) name: SaleName,
    /// One locking transaction at a time, in order of arrival: a frozen replica can then hold
    /// the sale up only once, and purchases and settlements take turns.
    pub(super) turn: Mutex<()>,
    /// Whether the last batch had buyers who seemed new and were not.
    pub(super) expects_repeats: AtomicBool,
    /// Whether the last transaction found the row as this replica knew it.
    pub(super) knew_row: AtomicBool,
    latest: watch::Sender<Arc<Sale>>,
}

impl Book {
    pub fn new(ledger: Arc<Ledger>, name: SaleName, sale: Sale) -> Arc<Self> {
        let latest = watch::Sender::new(Arc::new(sale));
        Arc::new(Self {
            ledger,
            name,
            turn: Mutex::default(),
            expects_repeats: false.into(),
            knew_row: false.into(),
            latest,
        })
    }

    pub fn name(&self) -> &SaleName {
        &self.name
    }

    pub fn now(&self) -> Time {
        self.ledger.now()
    }

    pub fn time_at(&self, instant: Instant) -> Time {
        self.ledger.time_at(instant)
    }

    /// The sale as this replica last saw it.
    pub fn latest(&self) -> Arc<Sale> {
        self.latest.borrow().clone()
    }

    pub fn changes(&self) -> watch::Receiver<Arc<Sale>> {
        self.latest.subscribe()
    }

    /// Takes in a reading that began when the latest version was `known`. It may be an older
    /// version than that, after a failover, but it does not replace what was learnt meanwhile.
    pub fn observe(&self, sale: &Sale, known: i64) {
        self.latest.send_if_modified(|latest| {
            let is_news = sale.version > latest.version || (latest.version == known && **latest != *sale);
            if is_news {
                *latest = Arc::new(sale.clone());
            }
            is_news
        });
    }

    /// Reads the sale and the clock with no lock, on a connection that traffic does not use.
    pub async fn watch(&self, deadline: Instant) -> Result<(Sale, Time), Fault> {
        self.read(&mut self.ledger.session(&self.ledger.polling, deadline).await?).await
    }

    pub(super) async fn read(&self, session: &mut Session<'_>) -> Result<(Sale, Time), Fault> {
        self.read_between("", "", session).await
    }

    pub(super) async fn read_between(
        &self,
        before: &'static str,
        after: &'static str,
        session: &mut Session<'_>,
    ) -> Result<(Sale, Time), Fault> {
        let known = self.latest.borrow().version;
        // The clock has a statement of its own, as one that waits for a lock keeps the time at which it began.
        let query = sql!(
            before,
            sale_row::select(slice::from_ref(&self.name)),
            after,
            "; SELECT ",
            self.ledger.dialect().clock
        );
        let mut rows = session.run(&query).await?;
        let now = self.ledger.read_clock(&mut rows)?;
        let sale = sale_row::parse_one(&self.name, rows)?;
        self.observe(&sale, known);
        Ok((sale, now))
    }
}
