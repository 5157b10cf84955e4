//! The ledger holds each sale's rules, counters and orders, and has the last word on every
//! purchase. MySQL and SQLite run the same statements; a driver supplies only the connection and
//! a few words of dialect.

mod audit;
mod book;
mod control;
mod driver;
mod feed;
mod holds;
mod in_doubt;
mod insert;
mod migrate;
mod mysql;
mod orders;
mod pool;
mod purchases;
mod retry;
mod row;
mod sale_row;
mod settlements;
mod shortcut;
mod sql;
mod sqlite;
mod tickets;
mod transaction;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::{book::Book, driver::Fault, purchases::Request};
use self::{
    driver::{Dialect, Driver},
    pool::{Pool, Session},
};
use crate::{
    config::Database,
    domain::{Sale, SaleName, Time},
};

/// The deadline of work that no request is waiting for.
const CHORE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Ledger {
    driver: Box<dyn Driver>,
    /// Separate pools, so that no kind of traffic can crowd out another: one for deciding, one
    /// for what users look up, and one for the reads that keep leases and readiness alive.
    deciding: Pool,
    lookups: Pool,
    polling: Pool,
    /// The last reading of the ledger's clock, and when it was taken.
    clock: Mutex<(Time, Instant)>,
}

impl Ledger {
    /// Checks the settings. No connection is made yet.
    pub fn new(config: &Database) -> Result<Arc<Self>> {
        let (driver, writers): (Box<dyn Driver>, _) = match &config.url {
            Some(url) => (Box::new(mysql::MySql::new(url, config.ca_file.as_deref())?), config.connections.get()),
            None => (Box::new(sqlite::Sqlite::new(&config.path)), 1),
        };
        Ok(Arc::new(Self {
            driver,
            deciding: Pool::new(writers),
            lookups: Pool::new(4),
            polling: Pool::new(2),
            clock: Mutex::new((Time::system(), Instant::now())),
        }))
    }

    /// Connects, and brings the schema up to date or checks that it is.
    pub async fn open(config: &Database) -> Result<Arc<Self>> {
        let ledger = Self::new(config)?;
        let advice = match config.url {
            Some(_) => "check database.url, and that the server is up and has that database",
            None => "check that database.path is in a folder that can be written to",
        };
        let session = ledger.chore_session().await;
        drop(session.with_context(|| format!("cannot open the ledger, {} ({advice})", ledger.describe()))?);
        ledger.migrate(config.migrate).await?;
        Ok(ledger)
    }

    /// Where the ledger is, without credentials.
    pub fn describe(&self) -> String {
        self.driver.describe()
    }

    /// The ledger's clock, run forward from its last reading.
    pub fn now(&self) -> Time {
        self.time_at(Instant::now())
    }

    fn time_at(&self, instant: Instant) -> Time {
        let (reading, taken) = *self.clock.lock();
        reading + instant.duration_since(taken)
    }

    /// The server settings by which a crash of its machine could lose committed orders.
    pub async fn lax_settings(&self) -> Result<Vec<String>, Fault> {
        let Some(query) = self.dialect().lax_settings else { return Ok(vec![]) };
        let rows = self.chore_session().await?.run(query).await?;
        rows.into_iter().map(|mut row| Ok(row.text()?.into())).collect()
    }

    /// Every sale's name and version, which is enough to tell which have changed.
    pub async fn versions(&self, deadline: Instant) -> Result<Vec<(SaleName, i64)>, Fault> {
        let query = format!("SELECT name, version FROM flashgate_sales; SELECT {}", self.dialect().clock);
        let mut rows = self.session(&self.polling, deadline).await?.run(&query).await?;
        self.read_clock(&mut rows)?;
        rows.into_iter().map(|mut row| Ok((row.text()?, row.int()?))).collect()
    }

    /// The named sales, as far as they exist.
    pub async fn sales(&self, names: &[SaleName], deadline: Instant) -> Result<Vec<(SaleName, Sale)>, Fault> {
        let mut session = self.session(&self.polling, deadline).await?;
        let mut sales = Vec::new();
        for names in names.chunks(sql::LIST_LIMIT) {
            for row in session.run(&sale_row::select(names)).await? {
                sales.push(sale_row::parse(row)?);
            }
        }
        Ok(sales)
    }

    fn dialect(&self) -> &'static Dialect {
        self.driver.dialect()
    }

    async fn session<'a>(&'a self, pool: &'a Pool, deadline: Instant) -> Result<Session<'a>, Fault> {
        pool.session(&*self.driver, deadline).await
    }

    async fn chore_session(&self) -> Result<Session<'_>, Fault> {
        self.session(&self.lookups, chore_deadline()).await
    }

    /// Takes the clock's reading off the end of `rows`.
    fn read_clock(&self, rows: &mut Vec<row::Row>) -> Result<Time, Fault> {
        let now = Time(rows.pop().ok_or_else(|| Fault::other("the clock gave no reading"))?.int()?);
        *self.clock.lock() = (now, Instant::now());
        Ok(now)
    }
}

pub fn chore_deadline() -> Instant {
    Instant::now() + CHORE_TIMEOUT
}
