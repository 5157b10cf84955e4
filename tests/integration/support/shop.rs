use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use parking_lot::Mutex;
use tempfile::TempDir;

use super::{
    Replica,
    checker::{self, History, Stored},
    database::{Database, query_sqlite},
    process::{Output, Process, free_port},
    redis::Redis,
    replica::Endpoint,
};

pub const ADMIN_TOKEN: &str = "the-shops-own-admin-token";

#[derive(Clone, Copy, PartialEq)]
pub enum Stores {
    Embedded,
    Database,
    DatabaseAndRedis,
}

/// A folder with a `strategies.toml`, and its stores.
pub struct Shop {
    pub database: Option<Database>,
    pub redis: Option<Redis>,
    pub history: Arc<Mutex<History>>,
    folder: TempDir,
}

pub fn flashgate(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_flashgate"));
    // The developer's own settings must not reach the tests' servers, nor the tests theirs.
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("FLASHGATE_") || name == "RUST_LOG") {
        command.env_remove(name);
    }
    command.args(arguments);
    command
}

impl Shop {
    pub async fn open(stores: Stores, file: &str) -> Self {
        rlimit::increase_nofile_limit(u64::MAX).unwrap();
        let mut shop =
            Self { database: None, redis: None, history: Arc::default(), folder: tempfile::tempdir().unwrap() };
        if stores != Stores::Embedded {
            shop.database = Some(Database::start(&[]).await);
        }
        if stores == Stores::DatabaseAndRedis {
            shop.redis = Some(Redis::with("save \"\"", &[]).await);
        }
        shop.edit(file);
        shop
    }

    pub fn database(&self) -> &Database {
        self.database.as_ref().unwrap()
    }

    pub fn redis(&self) -> &Redis {
        self.redis.as_ref().unwrap()
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn edit(&self, text: &str) {
        self.save("strategies.toml", text);
    }

    /// Saves by rename, as editors do.
    pub fn save(&self, name: &str, text: &str) -> PathBuf {
        self.history.lock().note_terms(text);
        let (draft, path) = (self.folder().join("draft"), self.folder().join(name));
        fs::write(&draft, text).unwrap();
        fs::rename(draft, &path).unwrap();
        path
    }

    /// The binary, in this folder and with these stores.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = flashgate(arguments);
        command.current_dir(self.folder()).env("FLASHGATE_ADMIN__TOKEN", ADMIN_TOKEN);
        command.envs(self.database.iter().map(|database| ("FLASHGATE_DATABASE__URL", database.url())));
        command.envs(self.redis.iter().map(|redis| ("FLASHGATE_REDIS__URL", redis.url())));
        command
    }

    pub async fn run(&self, arguments: &[&str]) -> Output {
        Output::of(self.command(arguments)).await
    }

    pub async fn replica(&self) -> Replica {
        self.replica_with(|command| command).await
    }

    pub async fn replicas<const N: usize>(&self) -> [Replica; N] {
        let mut replicas = [(); N].map(|()| self.spawn(|command| command));
        for replica in &mut replicas {
            replica.process.listening().await;
        }
        replicas
    }

    pub async fn replica_with(&self, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Replica {
        let mut replica = self.spawn(adjust);
        replica.process.listening().await;
        replica
    }

    /// Starts a replica, and does not wait for it.
    pub fn spawn(&self, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Replica {
        let (port, admin_port) = (free_port(), free_port());
        let mut command = self.command(&["serve"]);
        command.env("FLASHGATE_SERVER__LISTEN", format!("127.0.0.1:{port}"));
        command.env("FLASHGATE_ADMIN__LISTEN", format!("127.0.0.1:{admin_port}"));
        adjust(&mut command);
        let endpoint = Endpoint { port, admin_port, history: self.history.clone() };
        Replica { process: Process::spawn(command, port, self.folder()), endpoint }
    }

    pub async fn query(&self, sql: &str) -> Vec<Vec<String>> {
        match &self.database {
            Some(database) => database.query(sql).await,
            None => query_sqlite(&self.folder().join("flashgate.db"), sql),
        }
    }

    pub async fn orders(&self) -> Vec<Stored> {
        let rows = self.query("SELECT id, sale, item, buyer, quantity, status, created_at, expires_at FROM flashgate_orders ORDER BY seq").await;
        rows.into_iter().map(Stored::from).collect()
    }

    /// Held and confirmed units, by the database.
    pub async fn sold(&self, sale: &str) -> u64 {
        self.orders()
            .await
            .iter()
            .filter(|order| order.sale == sale && order.is_live())
            .map(|order| order.quantity)
            .sum()
    }

    /// Holds every reply so far against the database, and has `audit` agree.
    pub async fn verify(&self) {
        let orders = self.orders().await;
        let broken = checker::check(&self.history.lock(), &orders);
        assert!(broken.is_empty(), "{} broken promises:\n{}", broken.len(), broken[..broken.len().min(10)].join("\n"));
        self.save("audit.toml", "[sales]");
        self.run(&["audit", "--config", "audit.toml"]).await.success();
    }
}
