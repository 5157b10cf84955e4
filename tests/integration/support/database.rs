//! A private MariaDB, or MySQL where `TEST_MYSQLD` names its binary.

use std::{env, fs, path::Path, process::Command};

use mysql_async::{Conn, Opts, OptsBuilder, Row, prelude::Queryable};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::{
    eventually,
    process::{Output, Process, free_port, program, run},
};

pub const PASSWORD: &str = "hunter2secret";

pub struct Database {
    pub process: Process,
    _folder: TempDir,
}

fn mysqld() -> Option<Command> {
    env::var_os("TEST_MYSQLD").map(Command::new)
}

fn with_data(mut command: Command, data: &Path) -> Command {
    command.args(["--no-defaults", "--innodb-buffer-pool-size=64M"]).arg(format!("--datadir={}", data.display()));
    command.arg(if mysqld().is_some() { "--innodb-redo-log-capacity=16M" } else { "--innodb-log-file-size=16M" });
    if rustix::process::geteuid().is_root() {
        command.arg("--user=root");
    }
    command
}

/// An empty data folder to copy, as that is several times quicker than making one.
async fn template() -> &'static str {
    static TEMPLATE: OnceCell<String> = OnceCell::const_new();
    let make = async || {
        let mut version = mysqld().unwrap_or_else(|| program("mariadbd"));
        version.arg("--version");
        let version: String = Output::of(version).await.success().chars().filter(char::is_ascii_digit).collect();
        let template = format!("{}/data-{version}", env!("CARGO_TARGET_TMPDIR"));
        if !Path::new(&template).exists() {
            let draft = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
            let data = draft.path().join("data");
            let mut install = with_data(mysqld().unwrap_or_else(|| program("mariadb-install-db")), &data);
            match mysqld() {
                Some(_) => install.arg("--initialize-insecure"),
                None => install.args(["--skip-test-db", "--auth-root-authentication-method=normal"]),
            };
            Output::of(install).await.success();
            // Another test process may have been first.
            assert!(fs::rename(data, &template).is_ok() || Path::new(&template).exists());
        }
        template
    };
    TEMPLATE.get_or_init(make).await
}

impl Database {
    pub async fn start(options: &[String]) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        let data = folder.path().join("data");
        run("cp", &["-R", template().await, data.to_str().unwrap()]).await.success();
        let mut server = with_data(mysqld().unwrap_or_else(|| program("mariadbd")), &data);
        server.args(["--bind-address=127.0.0.1", "--loose-mysqlx=OFF", "--performance-schema=OFF", "--socket=socket"]);
        // A zone that is not UTC, which nothing may depend on.
        server.args(["--default-time-zone=-07:00", &format!("--port={port}")]).args(options);
        let database = Self { process: Process::start(server, port, folder.path()).await, _folder: folder };
        eventually("the database takes logins", async || Conn::new(database.root(None)).await.is_ok()).await;
        let setup =
            format!("CREATE DATABASE shop; CREATE USER shop IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON shop.* TO shop");
        Conn::new(database.root(None)).await.unwrap().query_drop(setup).await.unwrap();
        database
    }

    /// For an account with no special rights, through `port`.
    pub fn url_through(port: u16) -> String {
        format!("mysql://shop:{PASSWORD}@127.0.0.1:{port}/shop")
    }

    pub fn url(&self) -> String {
        Self::url_through(self.process.port)
    }

    fn root(&self, database: Option<&str>) -> Opts {
        let options = OptsBuilder::default().tcp_port(self.process.port).user(Some("root")).prefer_socket(false);
        options.ip_or_hostname("127.0.0.1").db_name(database).into()
    }

    pub async fn connect(&self) -> Conn {
        let mut connection = None;
        eventually("the database answers", async || {
            connection = Conn::new(self.root(Some("shop"))).await.ok();
            connection.is_some()
        })
        .await;
        connection.unwrap()
    }

    /// Holds every sale's lock until it is dropped.
    pub async fn lock_sales(&self) -> Conn {
        let mut rival = self.connect().await;
        rival.query_drop("BEGIN; SELECT 1 FROM flashgate_sales FOR UPDATE").await.unwrap();
        rival
    }

    /// NULL comes as an empty string.
    pub async fn query(&self, sql: &str) -> Vec<Vec<String>> {
        let rows: Vec<Row> = self.connect().await.query(sql).await.unwrap();
        let text = |value| mysql_async::from_value::<Option<String>>(value).unwrap_or_default();
        rows.into_iter().map(|row| row.unwrap().into_iter().map(text).collect()).collect()
    }

    /// Ends every connection of the replicas.
    pub async fn disconnect_replicas(&self, root: &mut Conn) {
        let ids: Vec<u64> =
            root.query("SELECT id FROM information_schema.processlist WHERE user = 'shop'").await.unwrap();
        for id in ids {
            // It may have ended by itself.
            drop(root.query_drop(format!("KILL {id}")).await);
        }
    }
}

pub fn query_sqlite(file: &Path, sql: &str) -> Vec<Vec<String>> {
    use rusqlite::types::Value;
    let text = |value| match value {
        Value::Text(text) => text,
        Value::Integer(number) => number.to_string(),
        Value::Null => String::new(),
        other => panic!("{other:?} is not for a shop's eyes"),
    };
    let connection = rusqlite::Connection::open(file).unwrap();
    let mut statement = connection.prepare(sql).unwrap();
    let columns = statement.column_count();
    let rows = statement.query_map([], |row| (0..columns).map(|column| row.get(column).map(text)).collect());
    rows.unwrap().map(Result::unwrap).collect()
}
