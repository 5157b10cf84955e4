//! Scenarios against the real binary, with real servers that each test starts for itself.

mod advice;
mod bad_input;
mod bench;
mod bulk;
mod commands;
mod deployment;
mod docs;
mod faults;
mod feed;
mod holds;
mod identity;
mod limits;
mod monitoring;
mod promises;
mod queue;
mod reload;
mod selling;
mod shortcut;
mod strategies;
mod support;
mod tooling;
mod topologies;

/// Runs each named scenario on the embedded ledger, and again on the database with Redis.
#[macro_export]
macro_rules! on_each_ledger {
    ($($scenario:ident),+ $(,)?) => {
        mod embedded {
            $( #[tokio::test] async fn $scenario() { super::$scenario($crate::support::Stores::Embedded).await } )+
        }
        mod database {
            $( #[tokio::test] async fn $scenario() { super::$scenario($crate::support::Stores::DatabaseAndRedis).await } )+
        }
    };
}
