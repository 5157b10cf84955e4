//! flashgate sells exactly the stock, and says yes only once the order is committed.
//!
//! Imports point down this list, and `gate` and `ledger` never import each other.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`cli`] | The commands |
//! | `app` | Wiring, start-up, reloading, and the order of a stop |
//! | `http` | Listeners, routes, identity, and replies |
//! | `sales` | The running sales: their queues, closed views and upkeep |
//! | `chain` | The stages that a batch of purchases passes |
//! | `gate` | Redis, which advises |
//! | `ledger` | MySQL or SQLite, which decides |
//! | `config` | `strategies.toml` |
//! | `domain` | Sales, orders and the pure decisions |
//! | `telemetry` | Logs and the list of metrics |

mod app;
mod chain;
pub mod cli;
mod config;
mod domain;
mod gate;
mod http;
mod ledger;
mod sales;
mod telemetry;
