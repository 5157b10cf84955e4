use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Buyer, Item, Key, Order, Time, ids::digest};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Purchase {
    pub buyer: Buyer,
    pub item: Item,
    pub quantity: u32,
    pub key: Key,
    /// Set once the purchase has joined the line.
    pub ticket: Option<Ticket>,
}

impl Purchase {
    /// The verdict where `order` already has this purchase's key.
    pub fn repeat_of(&self, order: &Order) -> Verdict {
        match order.item == self.item && order.quantity == self.quantity {
            true => Verdict::Replayed(order.clone()),
            false => Verdict::Refused(Refusal::KeyReused),
        }
    }
}

/// A place in line. It holds all that is needed to look up the outcome, so it can be answered
/// even when Redis has lost it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub number: i64,
    pub key: Key,
    /// A digest of the item and the quantity, to tell this order from another with the same key.
    goods: i64,
    /// The ledger sells nothing on this ticket from then on.
    pub deadline: Time,
}

impl Ticket {
    pub fn new(number: i64, purchase: &Purchase, deadline: Time) -> Self {
        Self { number, key: purchase.key, goods: goods(&purchase.item, purchase.quantity), deadline }
    }

    pub fn is_for(&self, order: &Order) -> bool {
        self.goods == goods(&order.item, order.quantity)
    }
}

fn goods(item: &str, quantity: u32) -> i64 {
    (digest(&[item.as_bytes(), &quantity.to_be_bytes()].concat()) >> 32) as i64
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{:x}-{:x}-{:x}", self.number, self.key.0, self.goods, self.deadline.0)
    }
}

impl FromStr for Ticket {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let mut parts = text.splitn(4, '-');
        let mut next = || i64::from_str_radix(parts.next().ok_or(())?, 16).map_err(drop);
        Ok(Self { number: next()?, key: Key(next()?), goods: next()?, deadline: Time(next()?) })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Created(Order),
    /// The key was used before, for this order.
    Replayed(Order),
    Refused(Refusal),
    /// In line, and not yet decided.
    Queued(Ticket),
    /// Ask again after this long: the item has just reopened, or others are in line.
    Wait(Duration),
}

impl Verdict {
    pub fn created(&self) -> Option<&Order> {
        if let Self::Created(order) = self { Some(order) } else { None }
    }
}

/// A reason why a purchase bought nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    UnknownItem,
    KeyReused,
    /// With the buyer's live orders, which are read afresh rather than stored.
    LimitReached(#[serde(skip)] Vec<Order>),
    NotStarted,
    Ended,
    Paused,
    SoldOut,
    NotEnoughStock,
    /// The ticket's deadline passed before its turn came.
    TicketLapsed,
    /// With how long until the next try is allowed.
    RateLimited(Duration),
}

/// Why there is no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Nothing was written.
    Unavailable,
    /// A commit was sent, and whether it landed could not be learnt in time.
    OutcomeUnknown,
}
