use schemars::JsonSchema;
use serde::Serialize;

use super::{Buyer, Item, Key, OrderId, Time};

/// The numbers are stored in the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Held = 0,
    Confirmed = 1,
    Cancelled = 2,
    Expired = 3,
}

impl Status {
    pub const ALL: [Self; 4] = [Self::Held, Self::Confirmed, Self::Cancelled, Self::Expired];

    /// Live orders count against the stock and the buyer's limit.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Held | Self::Confirmed)
    }

    /// The status that an order with this deadline starts in.
    pub fn at_creation(expires_at: Option<Time>) -> Self {
        if expires_at.is_some() { Self::Held } else { Self::Confirmed }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    pub id: OrderId,
    pub buyer: Buyer,
    pub item: Item,
    pub quantity: u32,
    pub status: Status,
    pub key: Key,
    /// Whether this is the buyer's first order in the sale. The ledger admits only one.
    pub is_first: bool,
    pub created_at: Time,
    /// The deadline of the hold that the order began as, if it did.
    pub expires_at: Option<Time>,
}

impl Order {
    pub fn is_overdue(&self, now: Time) -> bool {
        self.status == Status::Held && self.expires_at.is_some_and(|deadline| deadline <= now)
    }
}

/// An order's creation or a change to it, with the order as it was just afterwards.
#[derive(Clone, Debug)]
pub struct Event {
    pub seq: i64,
    pub order: Order,
}

impl Event {
    pub fn is_creation(&self) -> bool {
        self.seq == self.order.id.seq
    }
}
