//! Reads a sale's history by sequence number, with no lock.
//!
//! Each read stops at the `last_seq` of a sale row that was read before it. All rows up to that
//! were committed with it or earlier, so none can turn up later and be skipped.

use tokio::time::Instant;

use super::{Book, Fault, orders, retry::retry, sql::sql};
use crate::domain::{Buyer, Event, Sale, Status};

impl Book {
    pub async fn events(&self, after: i64, most: i64, deadline: Instant) -> Result<Vec<Event>, Fault> {
        retry(deadline, || async {
            let mut session = self.ledger.session(&self.ledger.lookups, deadline).await?;
            let (sale, _) = self.read(&mut session).await?;
            let after = after.max(sale.state.base_seq);
            let last = sale.state.last_seq.min(after.saturating_add(most));
            if last <= after {
                return Ok(vec![]);
            }
            let range = sql!(" BETWEEN ", after + 1, " AND ", last);
            let query = sql!(
                "SELECT ",
                orders::COLUMNS,
                ", NULL FROM flashgate_order_rows o WHERE o.run = ",
                sale.run,
                " AND o.seq",
                range,
                "; SELECT ",
                orders::COLUMNS,
                ", e.seq, e.status FROM flashgate_events e",
                " JOIN flashgate_order_rows o ON o.run = e.run AND o.seq = e.order_seq",
                " WHERE e.run = ",
                sale.run,
                " AND e.seq",
                range
            );
            let mut events = Vec::new();
            for mut row in session.run(&query).await? {
                let mut order = orders::parse(&sale, &mut row)?;
                let change = row.nullable_int()?;
                order.status = match change {
                    Some(_) => orders::parse_status(&mut row)?,
                    None => Status::at_creation(order.expires_at),
                };
                events.push(Event { seq: change.unwrap_or(order.id.seq), order });
            }
            events.sort_by_key(|event| event.seq);
            Ok(events)
        })
        .await
    }

    /// The buyers of the orders after `after`, up to and including `last`.
    pub async fn buyers(&self, sale: &Sale, after: i64, last: i64, deadline: Instant) -> Result<Vec<Buyer>, Fault> {
        let query = sql!(
            "SELECT buyer FROM flashgate_order_rows WHERE run = ",
            sale.run,
            " AND seq BETWEEN ",
            after + 1,
            " AND ",
            last
        );
        let rows = self.ledger.session(&self.ledger.polling, deadline).await?.run(&query).await?;
        rows.into_iter().map(|mut row| row.text()).collect()
    }
}
