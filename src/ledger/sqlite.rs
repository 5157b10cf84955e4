use std::{
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use rusqlite::{
    Batch, ErrorCode,
    fallible_iterator::FallibleIterator,
    ffi, params_from_iter,
    types::{Value, ValueRef},
};
use tokio::task::spawn_blocking;

use super::{
    driver::{Connection, Dialect, Driver, Fault, FaultKind},
    insert::Insert,
    row::{Cell, Row},
};

/// `fullfsync` is what makes macOS flush to the disk itself.
const SESSION: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON";

static DIALECT: Dialect = Dialect {
    clock: "CAST(round(unixepoch('subsec') * 1000) AS INTEGER)",
    // This takes the file's one write lock, which stands in for the row's.
    begin: "BEGIN IMMEDIATE;",
    for_update: "",
    commit: "COMMIT",
    rollback: "ROLLBACK",
    changed_rows: "changes()",
    begin_snapshot: "BEGIN",
    by_buyer: "INDEXED BY flashgate_by_buyer",
    migrations: &[include_str!("../../migrations/sqlite/001_ledger.sql")],
    begin_migration: "BEGIN IMMEDIATE",
    end_migration: "COMMIT",
    is_installed: "SELECT 1 FROM sqlite_schema WHERE name = 'flashgate_migrations'",
    lax_settings: None,
};

pub struct Sqlite(PathBuf);

impl Sqlite {
    pub fn new(path: &Path) -> Self {
        // Given a bare ":memory:", "file:…" or "", SQLite would keep nothing.
        Self(std::path::absolute(path).unwrap_or_else(|_| Path::new(".").join(path)))
    }
}

#[async_trait]
impl Driver for Sqlite {
    fn describe(&self) -> String {
        format!("SQLite at {}", self.0.display())
    }

    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    async fn connect(&self) -> Result<Box<dyn Connection>, Fault> {
        let path = self.0.clone();
        let connection = spawn_blocking(move || open(&path)).await.map_err(Fault::other)??;
        Ok(Box::new(Arc::new(Mutex::new(connection))))
    }
}

fn open(path: &Path) -> rusqlite::Result<rusqlite::Connection> {
    let connection = rusqlite::Connection::open(path)?;
    // Switching a new file to WAL does not wait for another process that is doing the same.
    for _ in 0..100 {
        match connection.execute_batch(SESSION) {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                thread::sleep(Duration::from_millis(10));
            }
            result => return result.map(|()| connection),
        }
    }
    connection.execute_batch(SESSION).map(|()| connection)
}

#[async_trait]
impl Connection for Arc<Mutex<rusqlite::Connection>> {
    async fn run(&mut self, sql: &str) -> Result<Vec<Row>, Fault> {
        let (connection, sql) = (self.clone(), sql.to_owned());
        Ok(spawn_blocking(move || run(&connection.lock(), &sql)).await.map_err(Fault::other)??)
    }

    async fn bulk_insert(&mut self, insert: Insert) -> Result<(), Fault> {
        let connection = self.clone();
        Ok(spawn_blocking(move || run_insert(&connection.lock(), insert)).await.map_err(Fault::other)??)
    }

    fn has_bulk_insert(&self) -> bool {
        true
    }
}

fn run_insert(connection: &rusqlite::Connection, insert: Insert) -> rusqlite::Result<()> {
    let mut statement = connection.prepare(&insert.statement())?;
    insert
        .rows
        .into_iter()
        .try_for_each(|row| statement.execute(params_from_iter(row.into_iter().map(value))).map(drop))
}

fn value(cell: Cell) -> Value {
    match cell {
        Cell::Null => Value::Null,
        Cell::Int(number) => Value::Integer(number),
        Cell::Bytes(bytes) => Value::Blob(bytes),
    }
}

fn run(connection: &rusqlite::Connection, sql: &str) -> rusqlite::Result<Vec<Row>> {
    let mut all = Vec::new();
    let mut statements = Batch::new(connection, sql);
    while let Some(mut statement) = statements.next()? {
        let columns = statement.column_count();
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            all.push((0..columns).map(|column| cell(row.get_ref_unwrap(column))).collect());
        }
    }
    Ok(all)
}

fn cell(value: ValueRef<'_>) -> Cell {
    match value {
        ValueRef::Integer(number) => Cell::Int(number),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Cell::Bytes(bytes.to_vec()),
        ValueRef::Null | ValueRef::Real(_) => Cell::Null,
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        let kind = match error.sqlite_error().map(|error| error.extended_code.get()) {
            Some(
                ffi::SQLITE_CONSTRAINT_UNIQUE | ffi::SQLITE_CONSTRAINT_PRIMARYKEY | ffi::SQLITE_CONSTRAINT_NOTNULL,
            ) => FaultKind::Conflict,
            _ => FaultKind::Other,
        };
        Self { kind, message: error.to_string() }
    }
}
