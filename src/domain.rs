//! What a sale is, and every decision about one. Nothing here does I/O.

mod code;
mod decide;
mod ids;
mod order;
mod purchase;
mod rules;
mod sale;
mod settle;
mod time;

pub use code::Code;
pub use decide::{Histories, decide, judge};
pub use ids::{Buyer, Item, Key, OrderId, SaleName, Token};
pub use order::{Event, Order, Status};
pub use purchase::{Failure, Purchase, Refusal, Ticket, Verdict};
pub use rules::{Rules, RulesChange};
pub use sale::{LEASE, Phase, Sale};
pub use settle::{Action, Settled, Settlement, expire, settle};
pub use time::Time;
