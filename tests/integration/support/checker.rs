//! Holds what clients were told against the rows of `flashgate_orders`. It shares no code with
//! the product. Times are milliseconds on this machine, which the database runs on too.

use std::collections::{BTreeMap, BTreeSet};

use figment::providers::{Format, Toml};
use serde_json::{Value, json};

use super::{Buy, Reply};

/// How long a returned unit may take to be on sale again.
pub const RETURN_MS: i64 = 1000;

#[derive(Default)]
pub struct History {
    pub purchases: Vec<Exchange>,
    /// Each confirm and cancel that got a 200: the order's id, its new status, and when.
    pub settled: Vec<(String, String, i64)>,
    /// The least and the most stock that any file gave each (sale, item).
    stock: BTreeMap<(String, String), (u64, u64)>,
    /// The highest limit that any file gave each sale.
    limits: BTreeMap<String, u64>,
}

pub struct Exchange {
    pub buy: Buy,
    /// Set where this asked after a ticket, rather than bought.
    pub ticket: Option<String>,
    pub sent: i64,
    pub received: i64,
    pub reply: Reply,
}

#[derive(Debug)]
pub struct Stored {
    pub id: String,
    pub sale: String,
    pub item: String,
    pub buyer: String,
    pub quantity: u64,
    pub status: String,
    pub created_at: i64,
    pub expires_at: Option<i64>,
}

impl From<Vec<String>> for Stored {
    fn from(row: Vec<String>) -> Self {
        let [id, sale, item, buyer, quantity, status, created_at, expires_at] = row.try_into().unwrap();
        let time = |text: String| Some(format!("{text}Z").parse::<jiff::Timestamp>().ok()?.as_millisecond());
        let (created_at, expires_at) = (time(created_at).unwrap(), time(expires_at));
        Self { id, sale, item, buyer, quantity: quantity.parse().unwrap(), status, created_at, expires_at }
    }
}

impl Stored {
    pub fn is_live(&self) -> bool {
        self.status == "held" || self.status == "confirmed"
    }

    /// Whether this row is the order that the API showed, in whatever status.
    pub fn is(&self, order: &Value) -> bool {
        let item = Some(&self.item).filter(|item| !item.is_empty());
        let fields = ["id", "sale", "item", "buyer", "quantity"].map(|field| &order[field]);
        json!(fields) == json!([self.id, self.sale, item, self.buyer, self.quantity])
            && super::parse_ms(&order["created_at"]) == self.created_at
    }
}

impl History {
    /// Learns the stock and the limits from a file, if it is one that has any.
    pub fn note_terms(&mut self, file: &str) {
        let file: Value = Toml::from_str(file).unwrap_or_default();
        for (sale, keys) in file["sales"].as_object().into_iter().flatten() {
            let key = |name| keys.get(name).or(file["defaults"].get(name)).cloned().unwrap_or_default();
            let limit = if key("limit_per_buyer") == "unlimited" {
                u64::MAX
            } else {
                key("limit_per_buyer").as_u64().unwrap_or(1)
            };
            self.limits.entry(sale.clone()).and_modify(|most| *most = limit.max(*most)).or_insert(limit);
            let stock = key("stock");
            let items = stock.as_object().cloned().unwrap_or_else(|| [(String::new(), stock)].into_iter().collect());
            for (item, units) in items.into_iter().filter_map(|(item, units)| Some((item, units.as_u64()?))) {
                let (least, most) = self.stock.entry((sale.clone(), item)).or_insert((units, units));
                (*least, *most) = (units.min(*least), units.max(*most));
            }
        }
    }
}

/// Every way in which a promise was broken.
pub fn check(history: &History, orders: &[Stored]) -> Vec<String> {
    let by_id = orders.iter().map(|order| (order.id.as_str(), order)).collect();
    let mut checker = Checker { history, orders, by_id, broken: vec![] };
    checker.never_more();
    checker.never_less();
    checker.yes_means_committed();
    let mut by_buyer = BTreeMap::<_, Vec<_>>::new();
    for exchange in &history.purchases {
        by_buyer.entry((&exchange.buy.sale, &exchange.buy.buyer)).or_default().push(exchange);
    }
    checker.no_false_no(&by_buyer);
    by_buyer.values().for_each(|exchanges| checker.retrying_is_safe(exchanges));
    checker.broken
}

struct Checker<'a> {
    history: &'a History,
    orders: &'a [Stored],
    by_id: BTreeMap<&'a str, &'a Stored>,
    broken: Vec<String>,
}

impl Exchange {
    /// Whether the client was left not knowing if this request bought anything.
    fn is_in_doubt(&self, all: &[&Self]) -> bool {
        let is_final =
            |poll: &&Self| poll.ticket.as_deref() == Some(self.reply.header("location")) && poll.is_definite();
        self.ticket.is_none() && !self.is_definite() && !(self.reply.status == 202 && all.iter().any(is_final))
    }

    fn is_definite(&self) -> bool {
        !matches!(self.reply.outcome(), "no_reply" | "outcome_unknown" | "queued")
    }
}

impl Checker<'_> {
    fn never_more(&mut self) {
        let (mut by_item, mut by_buyer) = (BTreeMap::<_, u64>::new(), BTreeMap::<_, u64>::new());
        for order in self.orders.iter().filter(|order| order.is_live()) {
            *by_item.entry((order.sale.clone(), order.item.clone())).or_default() += order.quantity;
            *by_buyer.entry((&order.sale, &order.buyer)).or_default() += order.quantity;
        }
        for (item, sold) in by_item {
            let (_, stock) = self.history.stock[&item];
            if sold > stock {
                self.broken.push(format!("oversold: {sold} of {stock} in {item:?}"));
            }
        }
        for ((sale, buyer), units) in
            by_buyer.into_iter().filter(|((sale, _), units)| *units > self.history.limits[*sale])
        {
            self.broken.push(format!("past the limit: {buyer} has {units} in {sale}"));
        }
    }

    /// At a `sold_out`, the orders that can have been live must add up to the stock.
    fn never_less(&mut self) {
        let mut cancelled_at = BTreeMap::new();
        for (id, _, time) in self.history.settled.iter().filter(|(_, status, _)| status == "cancelled") {
            cancelled_at.entry(id).or_insert(*time);
        }
        let mut lifetimes = BTreeMap::<_, Vec<_>>::new();
        for order in self.orders {
            let returned =
                order.expires_at.filter(|_| order.status == "expired").or(cancelled_at.get(&order.id).copied());
            let lifetime = (order.created_at, returned.unwrap_or(i64::MAX), order.quantity);
            lifetimes.entry((order.sale.clone(), order.item.clone())).or_default().push(lifetime);
        }
        // A ticket's refusal is as old as the request that got the ticket, at most.
        let tickets =
            self.history.purchases.iter().filter(|exchange| exchange.ticket.is_none() && exchange.reply.status == 202);
        let joined: BTreeMap<_, _> =
            tickets.map(|exchange| (exchange.reply.header("location"), exchange.sent)).collect();
        for Exchange { buy, ticket, sent, received, .. } in
            self.history.purchases.iter().filter(|e| e.reply.outcome() == "sold_out")
        {
            let sent = ticket.as_ref().map_or(*sent, |ticket| joined[ticket.as_str()]);
            let item = (buy.sale.clone(), buy.item.clone().unwrap_or_default());
            let live = lifetimes
                .get(&item)
                .into_iter()
                .flatten()
                .filter(|(from, to, _)| from <= received && *to >= sent - RETURN_MS);
            let (live, (stock, _)) = (live.map(|(_, _, units)| units).sum::<u64>(), self.history.stock[&item]);
            if live < stock {
                self.broken.push(format!("told sold_out with at most {live} of {stock} sold: {buy:?}"));
            }
        }
    }

    fn yes_means_committed(&mut self) {
        for Exchange { buy, reply, .. } in self.history.purchases.iter().filter(|exchange| exchange.reply.has_order()) {
            let as_asked =
                |order: &Stored| order.quantity == buy.quantity && order.item == buy.item.clone().unwrap_or_default();
            if !self
                .by_id
                .get(reply.id())
                .is_some_and(|order| order.is(&reply.json) && order.buyer == buy.buyer && as_asked(order))
            {
                self.broken.push(format!("told yes, but this order is not stored: {}", reply.text));
            }
        }
        for (id, status, _) in &self.history.settled {
            // The shop may cancel what it has confirmed.
            if !self.by_id.get(id.as_str()).is_some_and(|order| order.status == *status || order.status == "cancelled")
            {
                self.broken.push(format!("told that {id} is {status}, but it is not"));
            }
        }
    }

    /// Each order must come from a request that said so, or that left its client in doubt.
    fn no_false_no(&mut self, by_buyer: &BTreeMap<(&String, &String), Vec<&Exchange>>) {
        let mut stored = BTreeMap::<_, usize>::new();
        self.orders.iter().for_each(|order| *stored.entry((&order.sale, &order.buyer)).or_default() += 1);
        for (buyer, stored) in stored {
            let exchanges = by_buyer.get(&buyer).map_or(&[][..], Vec::as_slice);
            let is_first_news = |e: &Exchange| e.reply.status == 201 || (e.reply.status == 200 && e.ticket.is_some());
            let told: BTreeSet<_> = exchanges.iter().filter(|e| is_first_news(e)).map(|e| e.reply.id()).collect();
            let in_doubt = exchanges.iter().filter(|exchange| exchange.is_in_doubt(exchanges)).count();
            if stored > told.len() + in_doubt {
                self.broken.push(format!(
                    "a refused request bought: {buyer:?} has {stored} orders and was told of {}",
                    told.len()
                ));
            }
        }
    }

    fn retrying_is_safe(&mut self, exchanges: &[&Exchange]) {
        for won in exchanges.iter().filter(|exchange| exchange.reply.has_order()) {
            let order = self.by_id.get(won.reply.id());
            let limit = self.history.limits[&won.buy.sale];
            let is_at_limit = order.is_some_and(|order| order.is_live() && order.quantity >= limit);
            for other in exchanges.iter().filter(|other| !std::ptr::eq(**other, *won)) {
                let is_same = won.buy.key.is_some()
                    && (&other.buy.key, &other.buy.item, other.buy.quantity)
                        == (&won.buy.key, &won.buy.item, won.buy.quantity);
                let is_later = other.ticket.is_none() && other.sent > won.received;
                let fault = match other.reply.status {
                    200 | 201 if is_same && other.reply.id() != won.reply.id() => "one key got two orders",
                    201 if is_same && won.reply.status == 201 => "one key got 201 twice",
                    400..429 if is_same && is_later && other.reply.status != 401 => {
                        "a key that had an order was refused"
                    }
                    409 if is_at_limit
                        && is_later
                        && other.buy.item == won.buy.item
                        && other.reply.outcome() != "limit_reached" =>
                    {
                        "a winner was not told of their order"
                    }
                    _ => continue,
                };
                self.broken.push(format!("{fault}: {:?} got {}", other.buy, other.reply.text));
            }
        }
    }
}
