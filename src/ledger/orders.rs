//! Reads and writes `flashgate_order_rows`.

use std::{collections::BTreeMap, iter::once};

use tokio::time::Instant;

use super::{
    Book, Fault,
    insert::Insert,
    pool::Session,
    retry::retry,
    row::{Cell, Row, unreadable},
    sql::{LIST_LIMIT, Sql, sql},
};
use crate::domain::{Buyer, Event, Histories, Key, Order, OrderId, Sale, Status, Time};

pub const COLUMNS: &str =
    "o.seq, o.buyer, o.slot, o.retry_key, o.item, o.quantity, o.status, o.created_at, o.expires_at";
pub const IS_LIVE: &str = "o.status IN (0, 1)";
const FIRST_SLOT: Cell = Cell::Bytes(Vec::new());

/// The slot of any order but a buyer's first.
fn slot(key: Key) -> Cell {
    Cell::Bytes(key.0.to_be_bytes().into())
}

/// The two places where a buyer's order with this key can be.
fn is_first_or_has(key: Key) -> Sql {
    sql!("o.slot IN ", Sql::list([FIRST_SLOT, slot(key)]))
}

/// A query for the sale's orders, to be ended with a condition.
pub fn select(sale: &Sale, index: &'static str) -> Sql {
    sql!("SELECT ", COLUMNS, " FROM flashgate_order_rows o ", index, " WHERE o.run = ", sale.run, " AND ")
}

pub fn parse(sale: &Sale, row: &mut Row) -> Result<Order, Fault> {
    Ok(Order {
        id: OrderId { token: sale.token, seq: row.int()? },
        buyer: row.text()?,
        is_first: row.bytes()?.is_empty(),
        key: Key(row.int()?),
        item: row.text()?,
        quantity: row.int()?,
        status: parse_status(row)?,
        created_at: Time(row.int()?),
        expires_at: row.nullable_int()?.map(Time),
    })
}

pub fn parse_status(row: &mut Row) -> Result<Status, Fault> {
    Status::ALL.get(row.int::<usize>()?).copied().ok_or_else(|| unreadable("a status is unknown"))
}

pub async fn fetch(session: &mut Session<'_>, sale: &Sale, query: &Sql) -> Result<Vec<Order>, Fault> {
    if query.is_empty() {
        return Ok(vec![]);
    }
    session.run(query).await?.iter_mut().map(|row| parse(sale, row)).collect()
}

pub async fn by_seq(session: &mut Session<'_>, sale: &Sale, seqs: &[i64]) -> Result<BTreeMap<i64, Order>, Fault> {
    let mut query = Sql::default();
    query.join(";", seqs.chunks(LIST_LIMIT), |query, seqs| {
        sql!(query => select(sale, ""), "o.seq IN ", Sql::list(seqs.iter().copied()));
    });
    Ok(fetch(session, sale, &query).await?.into_iter().map(|order| (order.id.seq, order)).collect())
}

/// New orders as rows. Each value costs the server time, so a column is left to its default
/// where no order needs it.
pub fn insert(sale: &Sale, orders: &[&Order]) -> Insert {
    type Column = (&'static str, fn(&Order) -> bool, fn(&Order) -> Cell);
    const WRITTEN: [Column; 9] = [
        ("seq", |_| true, |order| Cell::Int(order.id.seq)),
        ("buyer", |_| true, |order| Cell::Bytes(order.buyer.as_bytes().into())),
        ("slot", |order| !order.is_first, |order| if order.is_first { FIRST_SLOT } else { slot(order.key) }),
        ("retry_key", |_| true, |order| Cell::Int(order.key.0)),
        ("item", |order| !order.item.is_empty(), |order| Cell::Bytes(order.item.as_bytes().into())),
        ("quantity", |order| order.quantity != 1, |order| Cell::Int(order.quantity.into())),
        ("status", |order| order.status != Status::Confirmed, |order| Cell::Int(order.status as i64)),
        ("created_at", |_| true, |order| Cell::Int(order.created_at.0)),
        (
            "expires_at",
            |order| order.expires_at.is_some(),
            |order| order.expires_at.map_or(Cell::Null, |at| Cell::Int(at.0)),
        ),
    ];
    let needed: Vec<_> = WRITTEN.iter().filter(|(_, needs, _)| orders.iter().any(|order| needs(order))).collect();
    let names = once("run").chain(needed.iter().map(|(name, ..)| *name));
    let row = |order: &&Order| once(Cell::Int(sale.run)).chain(needed.iter().map(|(.., value)| value(order))).collect();
    Insert { into: sql!("flashgate_order_rows ", Sql::list(names)), rows: orders.iter().map(row).collect() }
}

/// Writes changes of status, and their events.
pub fn update(sale: &Sale, events: &[Event]) -> Sql {
    let mut update = Sql::default();
    // An order can be confirmed and then cancelled in one batch, which is also the order of `ALL`.
    for status in Status::ALL {
        let changed = events.iter().filter(|event| event.order.status == status);
        for seqs in changed.map(|event| event.order.id.seq).collect::<Vec<_>>().chunks(LIST_LIMIT) {
            sql!(update =>
                "UPDATE flashgate_order_rows SET status = ", status as i64,
                " WHERE run = ", sale.run, " AND seq IN ", Sql::list(seqs.iter().copied()), ";"
            );
        }
    }
    let history = Sql::insert("flashgate_events (run, seq, order_seq, status)", events, |row, Event { seq, order }| {
        sql!(row => sale.run, ",", *seq, ",", order.id.seq, ",", order.status as i64);
    });
    update.push(&history);
    update
}

impl Book {
    /// The history of each buyer who has one. Its size is bounded by the limit and the keys asked
    /// about, however many orders the buyer has made.
    pub(super) async fn histories<'a>(
        &self,
        session: &mut Session<'_>,
        sale: &Sale,
        asked: impl IntoIterator<Item = (&'a Buyer, Key)>,
    ) -> Result<Histories, Fault> {
        let mut query = Sql::default();
        query.join(";", Vec::from_iter(asked).chunks(LIST_LIMIT), |query, asked| {
            query.push(&select(sale, self.ledger.dialect().by_buyer));
            if sale.rules.limit.is_some() {
                let keys = Sql::list(asked.iter().map(|(_, key)| key.0));
                let buyers = Sql::list(asked.iter().map(|(buyer, _)| *buyer));
                sql!(query => "o.buyer IN ", buyers, " AND (", IS_LIVE, " OR LENGTH(o.slot) = 0 OR o.retry_key IN ", keys, ")");
            } else {
                query.push(&"(");
                query.join(" OR ", asked, |query, (buyer, key)| {
                    sql!(query => "o.run = ", sale.run, " AND o.buyer = ", *buyer, " AND ", is_first_or_has(*key));
                });
                query.push(&")");
            }
        });
        let mut orders = fetch(session, sale, &query).await?;
        orders.sort_unstable_by_key(|order| order.id.seq);
        orders.dedup_by_key(|order| order.id.seq);
        let mut histories = Histories::default();
        for order in orders {
            histories.entry(order.buyer.clone()).or_default().0.push(order);
        }
        Ok(histories)
    }

    pub async fn order(&self, id: OrderId, deadline: Instant) -> Result<Option<Order>, Fault> {
        let mut orders = self.look_up(deadline, |sale| sql!(select(sale, ""), "o.seq = ", id.seq)).await?;
        Ok(orders.pop().filter(|order| order.id == id))
    }

    pub async fn order_with_key(&self, buyer: &Buyer, key: Key, deadline: Instant) -> Result<Option<Order>, Fault> {
        let query = |sale: &Sale| {
            sql!(self.select_own(sale, buyer), " AND ", is_first_or_has(key), " AND o.retry_key = ", key.0)
        };
        Ok(self.look_up(deadline, query).await?.pop())
    }

    /// A page of the buyer's orders, oldest first.
    pub async fn orders_of(
        &self,
        buyer: &Buyer,
        after_seq: i64,
        most: i64,
        deadline: Instant,
    ) -> Result<Vec<Order>, Fault> {
        let query = |sale: &Sale| {
            sql!(self.select_own(sale, buyer), " AND o.seq > ", after_seq, " ORDER BY o.seq LIMIT ", most)
        };
        self.look_up(deadline, query).await
    }

    fn select_own(&self, sale: &Sale, buyer: &Buyer) -> Sql {
        sql!(select(sale, self.ledger.dialect().by_buyer), "o.buyer = ", buyer)
    }

    async fn look_up(&self, deadline: Instant, query: impl Fn(&Sale) -> Sql) -> Result<Vec<Order>, Fault> {
        retry(deadline, || async {
            let mut session = self.ledger.session(&self.ledger.lookups, deadline).await?;
            let (sale, _) = self.read(&mut session).await?;
            fetch(&mut session, &sale, &query(&sale)).await
        })
        .await
    }
}
