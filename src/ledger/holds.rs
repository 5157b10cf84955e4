//! Keeps track of holds, and expires them. Any replica may, as it happens under the sale's lock.

use super::{
    Book, Fault, chore_deadline, orders,
    retry::retry,
    sql::{LIST_LIMIT, Sql, sql},
    transaction::Transaction,
};
use crate::domain::{Order, Sale, Status, Time, expire};

/// About the most orders that one transaction looks at, so that purchases get their turns.
const ORDERS_AT_A_TIME: i64 = 2000;

/// Notes when to look again at the orders of one decision, if they are holds.
pub fn record(sale: &Sale, created: &[&Order]) -> Sql {
    let span =
        created.first().zip(created.last()).and_then(|(first, last)| Some((first.id, last.id, first.expires_at?)));
    Sql::insert("flashgate_holds (run, seq, last_seq, expires_at)", span, |row, (first, last, deadline)| {
        sql!(row => sale.run, ",", first.seq, ",", last.seq, ",", deadline);
    })
}

impl Book {
    /// Does one transaction's worth of what time has made due.
    pub async fn keep_up(&self) -> Result<(), Fault> {
        let deadline = chore_deadline();
        retry(deadline, || async {
            let mut transaction = self.lock(deadline).await?;
            transaction.expire_overdue_holds().await?;
            transaction.commit(Sql::default()).await
        })
        .await
    }
}

impl Transaction<'_> {
    pub async fn expire_overdue_holds(&mut self) -> Result<(), Fault> {
        let Self { session, sale, now, .. } = self;
        if !sale.has_overdue_holds(*now) {
            return Ok(());
        }
        let earliest = sql!(
            "SELECT seq, last_seq, expires_at FROM flashgate_holds WHERE run = ",
            sale.run,
            " ORDER BY expires_at LIMIT ",
            LIST_LIMIT as i64 + 1
        );
        let (mut due, mut covered) = (Vec::new(), 0);
        sale.state.next_expiry = None;
        for mut row in session.run(&earliest).await? {
            let (first, last, deadline): (i64, i64, _) = (row.int()?, row.int()?, Time(row.int()?));
            if deadline > *now || covered >= ORDERS_AT_A_TIME || due.len() == LIST_LIMIT {
                sale.state.next_expiry = Some(deadline);
                break;
            }
            covered += last - first + 1;
            due.push((first, last));
        }
        if due.is_empty() {
            return Ok(());
        }
        let mut query = Sql::default();
        query.join(";", &due, |query, (first, last)| {
            sql!(query => orders::select(sale, ""), "o.seq BETWEEN ", *first, " AND ", *last, " AND o.status = ", Status::Held as i64);
        });
        let held = orders::fetch(session, sale, &query).await?;
        let events = expire(sale, held, *now);
        let spans = Sql::list(due.iter().map(|(first, _)| *first));
        let writes = sql!(
            orders::update(sale, &events),
            "DELETE FROM flashgate_holds WHERE run = ",
            sale.run,
            " AND seq IN ",
            spans
        );
        session.run(&writes).await.map(drop)
    }
}
