//! A private Redis, or whichever server `TEST_REDIS_SERVER` names, such as Valkey.

use std::{env, fs, process::Command};

use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

use super::{
    eventually,
    process::{Process, free_port, program},
};

pub struct Redis {
    pub process: Process,
    pub password: Option<&'static str>,
    _folder: TempDir,
}

impl Redis {
    pub async fn start() -> Self {
        Self::with("", &[]).await
    }

    pub async fn with(settings: &str, flags: &[&str]) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        let file = folder.path().join("redis.conf");
        fs::write(&file, format!("bind 127.0.0.1\nport {port}\ndir {:?}\n{settings}\n", folder.path())).unwrap();
        let mut server = env::var_os("TEST_REDIS_SERVER").map_or_else(|| program("redis-server"), Command::new);
        server.arg(file).args(flags);
        Self { process: Process::start(server, port, folder.path()).await, password: None, _folder: folder }
    }

    pub fn port(&self) -> u16 {
        self.process.port
    }

    pub fn url(&self) -> String {
        let login = self.password.map(|password| format!(":{password}@")).unwrap_or_default();
        format!("redis://{login}127.0.0.1:{}", self.port())
    }

    /// The words of `command` are split at spaces.
    pub async fn try_run<T: FromRedisValue>(&self, command: &str) -> RedisResult<T> {
        let settings = redis::AsyncConnectionConfig::new().set_response_timeout(None).set_connection_timeout(None);
        let mut connection =
            redis::Client::open(self.url())?.get_multiplexed_async_connection_with_config(&settings).await?;
        redis::Cmd::new().arg(Vec::from_iter(command.split(' '))).query_async(&mut connection).await
    }

    pub async fn get<T: FromRedisValue>(&self, command: &str) -> T {
        self.try_run(command).await.unwrap_or_else(|error| panic!("{command}: {error}"))
    }

    pub async fn run(&self, command: &str) {
        self.get::<()>(command).await;
    }

    /// The keys of sales that end with `pattern`.
    pub async fn keys(&self, pattern: &str) -> Vec<String> {
        self.get(&format!("KEYS flashgate:{{*}}:{pattern}")).await
    }

    /// Waits for the one key that ends with `pattern`.
    pub async fn key(&self, pattern: &str) -> String {
        let mut keys = vec![];
        eventually(&format!("Redis has {pattern}"), async || {
            keys = self.keys(pattern).await;
            keys.len() == 1
        })
        .await;
        keys.remove(0)
    }

    pub async fn says(&self, command: &str, text: &str) {
        let has_it =
            async || self.try_run::<redis::Value>(command).await.is_ok_and(|said| format!("{said:?}").contains(text));
        eventually(&format!("{command} says {text}"), has_it).await;
    }
}
