//! What a database must supply.

use async_trait::async_trait;

use super::{insert::Insert, row::Row};
use crate::domain::Failure;

#[async_trait]
pub trait Driver: Send + Sync {
    fn describe(&self) -> String;
    fn dialect(&self) -> &'static Dialect;
    async fn connect(&self) -> Result<Box<dyn Connection>, Fault>;
}

/// Dropping one closes it, which rolls its transaction back.
#[async_trait]
pub trait Connection: Send {
    /// Runs statements in one round trip, up to the first that fails, and returns all their rows.
    async fn run(&mut self, sql: &str) -> Result<Vec<Row>, Fault>;

    /// Inserts rows with no text to parse. Only for a connection that `has_bulk_insert`.
    async fn bulk_insert(&mut self, insert: Insert) -> Result<(), Fault>;

    fn has_bulk_insert(&self) -> bool;
}

pub struct Dialect {
    /// An expression for the time, in milliseconds since 1970.
    pub clock: &'static str,
    pub begin: &'static str,
    pub for_update: &'static str,
    pub commit: &'static str,
    pub rollback: &'static str,
    /// An expression for how many rows the statement before changed.
    pub changed_rows: &'static str,
    /// Begins a read-only transaction whose statements all see one moment.
    pub begin_snapshot: &'static str,
    /// Follows the orders table, to hold a query to the index on buyers.
    pub by_buyer: &'static str,
    pub migrations: &'static [&'static str],
    /// Shut other migrating processes out, and let them in again.
    pub begin_migration: &'static str,
    pub end_migration: &'static str,
    /// Gives a row if the table of applied migrations exists.
    pub is_installed: &'static str,
    /// Gives a row for each setting that makes commits less than durable.
    pub lax_settings: Option<&'static str>,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub(super) kind: FaultKind,
    pub(super) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FaultKind {
    /// A unique key or a NOT NULL column refused a statement. The session rolls back.
    Conflict,
    /// The server refused a statement, and ran none after it.
    Refused,
    /// There is no telling how far the statements got.
    Other,
    /// `Other`, where one of the statements was a commit.
    InDoubt,
}

impl Fault {
    pub(super) fn other(message: impl ToString) -> Self {
        Self { kind: FaultKind::Other, message: message.to_string() }
    }

    /// The fault as it stands where its statements had writes and a commit.
    pub(super) fn of_commit(self) -> Self {
        if self.kind == FaultKind::Other { Self { kind: FaultKind::InDoubt, ..self } } else { self }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        match fault.kind {
            FaultKind::InDoubt => Self::OutcomeUnknown,
            _ => Self::Unavailable,
        }
    }
}
