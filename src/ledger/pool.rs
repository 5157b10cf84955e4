//! Connections, each of which goes back to its pool only when it is known to be clean.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout_at},
};

use super::{
    driver::{Connection, Driver, Fault, FaultKind},
    insert::{Insert, LEAST_IN_BULK},
    row::Row,
    sql::{Sql, sql},
};

/// Longer than a lock wait, and short enough to leave a request time for a second try.
const ROUND_TRIP_TIMEOUT: Duration = Duration::from_millis(2500);
/// Sooner than the server or a firewall is likely to forget a connection.
const MAX_IDLE: Duration = Duration::from_secs(120);

pub struct Pool {
    permits: Semaphore,
    idle: Mutex<Vec<(Box<dyn Connection>, Instant)>>,
}

impl Pool {
    pub fn new(size: usize) -> Self {
        Self { permits: Semaphore::new(size), idle: Mutex::default() }
    }

    pub async fn session(&self, driver: &dyn Driver, deadline: Instant) -> Result<Session<'_>, Fault> {
        let permit = within(deadline, async { self.permits.acquire().await.map_err(Fault::other) }).await?;
        let mut session = Session {
            pool: self,
            _permit: permit,
            connection: None,
            in_transaction: false,
            rollback: driver.dialect().rollback,
            deadline,
            round_trip_timeout: ROUND_TRIP_TIMEOUT,
        };
        session.connection = Some(match self.take_idle() {
            Some(connection) => connection,
            None => within(session.next_deadline(), driver.connect()).await?,
        });
        Ok(session)
    }

    fn take_idle(&self) -> Option<Box<dyn Connection>> {
        let mut idle = self.idle.lock();
        idle.retain(|(_, since)| since.elapsed() < MAX_IDLE);
        idle.pop().map(|(connection, _)| connection)
    }
}

pub struct Session<'a> {
    pool: &'a Pool,
    _permit: SemaphorePermit<'a>,
    /// Away while statements run, so that a cancelled or failed call closes it.
    connection: Option<Box<dyn Connection>>,
    /// While set, dropping the session closes the connection, which rolls back.
    pub in_transaction: bool,
    rollback: &'static str,
    deadline: Instant,
    round_trip_timeout: Duration,
}

impl Session<'_> {
    /// For commands, whose statements may take as long as the tables are large.
    pub fn patient(mut self, time: Duration) -> Self {
        (self.deadline, self.round_trip_timeout) = (Instant::now() + time, time);
        self
    }

    pub async fn run(&mut self, sql: &str) -> Result<Vec<Row>, Fault> {
        let mut connection = self.take_connection()?;
        let result = within(self.next_deadline(), connection.run(sql)).await;
        self.recover(connection, result).await
    }

    pub fn prefers_bulk(&self, rows: usize) -> bool {
        rows >= LEAST_IN_BULK && self.connection.as_ref().is_some_and(|connection| connection.has_bulk_insert())
    }

    pub async fn bulk_insert(&mut self, insert: Insert) -> Result<(), Fault> {
        let mut connection = self.take_connection()?;
        let result = within(self.next_deadline(), connection.bulk_insert(insert)).await;
        self.recover(connection, result).await
    }

    /// Runs statements that begin a transaction, and rolls it back unless `condition` then holds.
    pub async fn begin_if(&mut self, begin: &Sql, condition: &Sql) -> Result<bool, Fault> {
        self.in_transaction = true;
        let is_met = !self.run(&sql!(begin, "SELECT 1 WHERE ", condition)).await?.is_empty();
        if !is_met {
            self.transact(self.rollback).await?;
        }
        Ok(is_met)
    }

    /// Runs statements that end a transaction, and may also begin it.
    pub async fn transact(&mut self, sql: &str) -> Result<(), Fault> {
        self.in_transaction = true;
        self.run(sql).await?;
        self.in_transaction = false;
        Ok(())
    }

    fn take_connection(&mut self) -> Result<Box<dyn Connection>, Fault> {
        self.connection.take().ok_or_else(|| Fault::other("the connection has failed"))
    }

    /// A conflict is a wrong guess, so it costs the transaction and not the connection.
    async fn recover<T>(&mut self, mut connection: Box<dyn Connection>, result: Result<T, Fault>) -> Result<T, Fault> {
        match result.as_ref().map_err(|fault| fault.kind) {
            Ok(_) => self.connection = Some(connection),
            Err(FaultKind::Conflict) => {
                if within(self.next_deadline(), connection.run(self.rollback)).await.is_ok() {
                    (self.connection, self.in_transaction) = (Some(connection), false);
                }
            }
            // After a restart or a failover the idle connections are as useless as this one.
            Err(_) => self.pool.idle.lock().clear(),
        }
        result
    }

    fn next_deadline(&self) -> Instant {
        self.deadline.min(Instant::now() + self.round_trip_timeout)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take().filter(|_| !self.in_transaction) {
            self.pool.idle.lock().push((connection, Instant::now()));
        }
    }
}

pub async fn within<T>(deadline: Instant, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    timeout_at(deadline, work).await.unwrap_or_else(|_| Err(Fault::other("the database did not answer in time")))
}
