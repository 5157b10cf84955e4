use std::{path::Path, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use mysql_async::{Conn, Error, Opts, OptsBuilder, UrlError, Value, prelude::Queryable};

use super::{
    driver::{Connection, Dialect, Driver, Fault, FaultKind},
    insert::Insert,
    row::{Cell, Row},
};
use crate::config::Secret;

/// The network timeouts here, and `wait_timeout` during a transaction, make the server end the
/// session of a replica that freezes while it holds a sale's lock.
const SESSION: &str = "SET SESSION autocommit = 1, completion_type = 'NO_CHAIN', \
    sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', sql_safe_updates = 0, \
    innodb_lock_wait_timeout = 2, lock_wait_timeout = 5, \
    net_read_timeout = 3, net_write_timeout = 3, wait_timeout = 600";

const NOT_FOR_BULK: u16 = 1295;

static DIALECT: Dialect = Dialect {
    clock: "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000",
    begin: "SET wait_timeout = 3; BEGIN;",
    for_update: " FOR UPDATE",
    commit: "COMMIT; SET wait_timeout = 600",
    rollback: "ROLLBACK; SET wait_timeout = 600",
    changed_rows: "ROW_COUNT()",
    begin_snapshot: "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; \
        START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
    by_buyer: "FORCE INDEX (flashgate_by_buyer)",
    migrations: &[include_str!("../../migrations/mysql/001_ledger.sql")],
    // The client's deadline passes long before this wait does.
    begin_migration: "DO GET_LOCK('flashgate_migrations', 86400)",
    end_migration: "DO RELEASE_LOCK('flashgate_migrations')",
    is_installed: "SELECT 1 FROM information_schema.tables \
        WHERE table_schema = DATABASE() AND table_name = 'flashgate_migrations'",
    lax_settings: Some(
        "SELECT CONCAT('innodb_flush_log_at_trx_commit = ', @@innodb_flush_log_at_trx_commit) \
            FROM DUAL WHERE @@innodb_flush_log_at_trx_commit IN (0, 2); \
         SELECT CONCAT('sync_binlog = ', @@sync_binlog) FROM DUAL WHERE @@log_bin AND @@sync_binlog <> 1",
    ),
};

pub struct MySql(Opts);

impl MySql {
    pub fn new(url: &Secret, ca_file: Option<&Path>) -> Result<Self> {
        let opts = url.expose_url().map_or(Err(UrlError::Invalid), Opts::from_url).map_err(|error| match error {
            UrlError::UnknownParameter { .. } | UrlError::InvalidParamValue { .. } => {
                anyhow!("database.url: a parameter after the ? is unknown or has a wrong value")
            }
            _ => anyhow!(
                "database.url: expected mysql://user:password@host:3306/database, \
                 with characters such as @ / ? # in the password percent-encoded"
            ),
        })?;
        ensure!(opts.db_name().is_some_and(|name| !name.is_empty()), "database.url: end it with /DATABASE");
        let mut tls = opts.ssl_opts().cloned();
        if let Some(path) = ca_file {
            let pem =
                std::fs::read(path).with_context(|| format!("database.ca_file: cannot read {}", path.display()))?;
            tls = Some(tls.unwrap_or_default().with_root_certs(vec![pem.into()]).with_disable_built_in_roots(true));
        }
        let builder = OptsBuilder::from_opts(opts)
            .ssl_opts(tls)
            // It would switch to whatever local socket has the path that the server names.
            .prefer_socket(false)
            // With no cache, as the URL could ask, prepared statements would pile up on the server.
            .stmt_cache_size(32)
            .tcp_keepalive(Some(Duration::from_secs(30)))
            .setup(vec![SESSION, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"]);
        Ok(Self(builder.into()))
    }
}

#[async_trait]
impl Driver for MySql {
    fn describe(&self) -> String {
        let Self(opts) = self;
        format!("MySQL at {}:{}/{}", opts.ip_or_hostname(), opts.tcp_port(), opts.db_name().unwrap_or_default())
    }

    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    async fn connect(&self) -> Result<Box<dyn Connection>, Fault> {
        let mut conn = Conn::new(self.0.clone()).await?;
        let has_bulk_insert = has_bulk_command(&mut conn).await?;
        Ok(Box::new(MySqlConnection { conn, has_bulk_insert }))
    }
}

/// Without MariaDB's bulk command, which a proxy may not offer, `exec_batch` takes a round trip for
/// each row. The library shows that it uses the command only by how a batch of DOs is refused.
async fn has_bulk_command(conn: &mut Conn) -> Result<bool, Error> {
    let statement = match conn.prep("DO ?").await {
        Err(Error::Server(_)) => return Ok(false),
        prepared => prepared?,
    };
    match conn.exec_batch(statement, [(0,)]).await {
        Err(Error::Server(error)) => Ok(error.code == NOT_FOR_BULK),
        result => result.map(|()| false),
    }
}

struct MySqlConnection {
    conn: Conn,
    has_bulk_insert: bool,
}

#[async_trait]
impl Connection for MySqlConnection {
    async fn run(&mut self, sql: &str) -> Result<Vec<Row>, Fault> {
        let mut rows = Vec::new();
        let mut results = self.conn.query_iter(sql).await?;
        while !results.is_empty() {
            results.for_each(|row| rows.push(row.unwrap().into_iter().map(cell).collect())).await?;
        }
        // A later statement's error also counts as empty, and comes out only here.
        results.drop_result().await?;
        Ok(rows)
    }

    async fn bulk_insert(&mut self, insert: Insert) -> Result<(), Fault> {
        let statement = insert.statement();
        let values = insert.rows.into_iter().map(|row| Vec::from_iter(row.into_iter().map(value)));
        Ok(self.conn.exec_batch(&*statement, values).await?)
    }

    fn has_bulk_insert(&self) -> bool {
        self.has_bulk_insert
    }
}

fn value(cell: Cell) -> Value {
    match cell {
        Cell::Null => Value::NULL,
        Cell::Int(number) => Value::Int(number),
        Cell::Bytes(bytes) => Value::Bytes(bytes),
    }
}

/// The text protocol has only these two kinds of value.
fn cell(value: Value) -> Cell {
    match value {
        Value::Bytes(bytes) => Cell::Bytes(bytes),
        _ => Cell::Null,
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let Error::Server(error) = error else {
            return Self::other(anyhow::Error::new(error).root_cause());
        };
        let (kind, message) = match error.code {
            // Its message quotes the buyer.
            1062 => (FaultKind::Conflict, "duplicate key".into()),
            1048 => (FaultKind::Conflict, error.to_string()),
            // Changed since read, table full, no right, lock wait, deadlock, and three of read-only.
            1020 | 1114 | 1142 | 1205 | 1213 | 1290 | 1792 | 1836 => (FaultKind::Refused, error.to_string()),
            _ => (FaultKind::Other, error.to_string()),
        };
        Self { kind, message }
    }
}
