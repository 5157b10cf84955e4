//! Real servers and real replicas for each test, and the checker that every scenario ends with.

pub mod checker;
pub mod client;
pub mod database;
pub mod process;
pub mod proxy;
pub mod redis;
pub mod replica;
pub mod shop;
pub mod workload;

use std::time::{Duration, Instant};

pub use self::{
    client::{Buy, Reply, Request, tally},
    replica::Replica,
    shop::{ADMIN_TOKEN, Shop, Stores},
};

pub const STRATEGIES: [&str; 8] =
    ["redis_counter", "redis_list", "redis_watch", "redis_queue", "redis_lock", "redlock", "row_lock", "group_commit"];

/// Waits for something that must come to pass. The bound only keeps a failure from hanging.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(40);
    while !holds().await {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        pause(25).await;
    }
}

pub async fn pause(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// A time for the file, this many milliseconds from now.
pub fn in_ms(millis: i64) -> String {
    jiff::Timestamp::from_millisecond(now_ms() + millis).unwrap().to_string()
}

pub fn parse_ms(time: &serde_json::Value) -> i64 {
    time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

pub fn project_file(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn read_project_file(path: &str) -> String {
    std::fs::read_to_string(project_file(path)).unwrap()
}

#[track_caller]
pub fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}
