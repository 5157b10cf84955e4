//! The JSON that the API reads and writes. Comments here become the OpenAPI descriptions.

use std::{borrow::Cow, collections::BTreeMap, fmt::Display};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::Value;

use crate::domain::{self, Code, Item, OrderId, Phase, Status, Time};

const MAX_QUANTITY: u32 = 1_000_000;

/// What to buy. A sale with no items needs no body.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Purchase {
    /// Required where the sale has items.
    #[serde(deserialize_with = "item")]
    #[schemars(with = "Option<String>", length(min = 1))]
    pub item: Option<Item>,
    #[serde(deserialize_with = "quantity")]
    #[schemars(range(min = 1, max = MAX_QUANTITY))]
    pub quantity: u32,
}

impl Default for Purchase {
    fn default() -> Self {
        Self { item: None, quantity: 1 }
    }
}

fn item<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Item>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(None),
        Value::String(name) if !name.is_empty() => Ok(Some(name.into())),
        _ => Err(Error::custom("`item` must be an item's name, as a string")),
    }
}

fn quantity<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    let number = Value::deserialize(deserializer).ok().and_then(|value| value.as_f64());
    let whole = number.filter(|number| number.fract() == 0.0 && (1.0..=MAX_QUANTITY.into()).contains(number));
    let cause = || Error::custom(format!("`quantity` must be a whole number from 1 to {MAX_QUANTITY}"));
    whole.map(|number| number as u32).ok_or_else(cause)
}

#[derive(Serialize, JsonSchema)]
pub struct Order<'a> {
    /// Opaque, unique across sales, and never reused.
    #[schemars(with = "String")]
    id: Text<OrderId>,
    sale: &'a str,
    /// Null in a sale with no items.
    item: Option<&'a str>,
    buyer: &'a str,
    quantity: u32,
    status: Status,
    created_at: Text<Time>,
    /// The deadline of a held or expired order.
    expires_at: Option<Text<Time>>,
}

impl<'a> Order<'a> {
    pub fn new(sale: &'a str, order: &'a domain::Order) -> Self {
        Self {
            id: Text(order.id),
            sale,
            item: Some(order.item.as_str()).filter(|item| !item.is_empty()),
            buyer: &order.buyer,
            quantity: order.quantity,
            status: order.status,
            created_at: Text(order.created_at),
            expires_at: order.expires_at.filter(|_| matches!(order.status, Status::Held | Status::Expired)).map(Text),
        }
    }

    pub fn list(sale: &'a str, orders: &'a [domain::Order]) -> Vec<Self> {
        orders.iter().map(|order| Self::new(sale, order)).collect()
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Orders<'a> {
    /// Oldest first.
    pub orders: Vec<Order<'a>>,
}

#[derive(Serialize, JsonSchema)]
pub struct Events<'a> {
    /// In commit order.
    pub events: Vec<Event<'a>>,
}

#[derive(Serialize, JsonSchema)]
pub struct Event<'a> {
    /// Pass the last one back as `after`.
    seq: i64,
    r#type: EventType,
    /// The order as it was just after the event.
    order: Order<'a>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum EventType {
    Created,
    Confirmed,
    Cancelled,
    Expired,
}

impl<'a> Event<'a> {
    pub fn new(sale: &'a str, event: &'a domain::Event) -> Self {
        let r#type = match event.order.status {
            Status::Held => EventType::Created,
            Status::Confirmed if event.is_creation() => EventType::Created,
            Status::Confirmed => EventType::Confirmed,
            Status::Cancelled => EventType::Cancelled,
            Status::Expired => EventType::Expired,
        };
        Self { seq: event.seq, r#type, order: Order::new(sale, &event.order) }
    }
}

/// A place in line.
#[derive(Serialize, JsonSchema)]
pub struct Ticket<'a> {
    /// Where to ask for the outcome.
    pub location: &'a str,
    /// The outcome is final by then.
    pub deadline: Text<Time>,
}

#[derive(Serialize, JsonSchema)]
pub struct Sale<'a> {
    sale: &'a str,
    state: Phase,
    #[serde(flatten)]
    units: Units,
    /// Empty in a sale with no items.
    items: BTreeMap<&'a str, ItemState>,
    /// Null for no limit.
    limit_per_buyer: Option<u64>,
    starts_at: Option<Text<Time>>,
    ends_at: Option<Text<Time>>,
    /// The ledger's clock, by which the window goes.
    server_time: Text<Time>,
}

#[derive(Serialize, JsonSchema)]
struct ItemState {
    state: Phase,
    #[serde(flatten)]
    units: Units,
}

#[derive(Default, Serialize, JsonSchema)]
struct Units {
    stock: u64,
    available: u64,
    /// Held and confirmed.
    sold: u64,
    held: u64,
}

impl Units {
    fn of<'a>(sale: &domain::Sale, items: impl IntoIterator<Item = &'a Item>) -> Self {
        items.into_iter().fold(Self::default(), |sum, item| Self {
            stock: sum.stock + sale.stock(item),
            available: sum.available + sale.available(item),
            sold: sum.sold + sale.counts(item).sold,
            held: sum.held + sale.counts(item).held,
        })
    }
}

impl<'a> Sale<'a> {
    pub fn new(name: &'a str, sale: &'a domain::Sale, now: Time) -> Self {
        let item = |item: &'a Item| {
            (item.as_str(), ItemState { state: sale.phase_of([item.as_str()], now), units: Units::of(sale, [item]) })
        };
        Self {
            sale: name,
            state: sale.phase(now),
            units: Units::of(sale, sale.state.items.keys()),
            items: sale.rules.stock.keys().filter(|item| !item.is_empty()).map(item).collect(),
            limit_per_buyer: sale.rules.limit,
            starts_at: sale.rules.starts_at.map(Text),
            ends_at: sale.rules.ends_at.map(Text),
            server_time: Text(now),
        }
    }
}

/// A refusal, as RFC 9457 describes.
#[derive(Serialize, JsonSchema)]
pub struct Problem<'a> {
    pub r#type: &'a str,
    pub title: &'a str,
    pub status: u16,
    pub code: Code,
    pub detail: &'a str,
    #[serde(flatten)]
    pub extras: Extras<'a>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Extras<'a> {
    /// With `limit_reached`: the buyer's live orders.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub orders: Option<Vec<Order<'a>>>,
    /// With `wrong_status`: the order as it stands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<Order<'a>>,
    /// With `outcome_unknown` for a purchase: the key to retry with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<&'a str>,
}

/// A value that is written as its text.
pub struct Text<T>(pub T);

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl JsonSchema for Text<Time> {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}
