//! Sells to a batch of strangers with no read, where this replica already knows the sale's row.
//!
//! The batch is decided first. The transaction then locks the row, and goes on only if the row and
//! the clock are what the decision took them to be. Otherwise it is rolled back.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use super::{Book, Fault, Request, holds, in_doubt::InDoubt, orders, pool::Session, sale_row, sql::sql};
use crate::domain::{Histories, Sale, Verdict, decide};

/// How much later than the decision's time the lock may be won.
const SLACK: Duration = Duration::from_millis(100);

impl Book {
    /// To be called in this replica's turn. `None` if the batch must take the long way.
    pub(super) async fn buy_unread(
        &self,
        session: &mut Session<'_>,
        requests: &[Request<'_>],
        in_doubt: &InDoubt,
    ) -> Result<Option<Vec<Verdict>>, Fault> {
        let needs_reading = |request: &Request<'_>| request.seen || request.purchase.ticket.is_some();
        if !self.knew_row.load(Relaxed) || requests.iter().any(needs_reading) {
            return Ok(None);
        }
        let (known, now) = (self.latest(), self.now());
        let mut sale = Sale { version: known.version + 1, ..Sale::clone(&known) };
        let verdicts = decide(&mut sale, Histories::default(), requests.iter().map(|request| request.purchase), now);
        // A refusal needs the buyer's orders. An order is checked against them by the unique key.
        let created: Vec<_> = verdicts.iter().filter_map(Verdict::created).collect();
        if created.len() < verdicts.len() || known.needs_upkeep(now + SLACK) {
            return Ok(None);
        }
        let dialect = self.ledger.dialect();
        let lock = sql!(dialect.begin, sale_row::update_if_unchanged(&self.name, &known, &sale));
        let is_as_decided =
            sql!(dialect.changed_rows, " = 1 AND ", dialect.clock, " BETWEEN ", now, " AND ", now + SLACK);
        let insert = orders::insert(&known, &created);
        let commit = sql!(holds::record(&known, &created), dialect.commit);
        self.knew_row.store(false, Relaxed);
        let last_trip = if session.prefers_bulk(created.len()) {
            if !session.begin_if(&lock, &is_as_decided).await? {
                return Ok(None);
            }
            session.bulk_insert(insert).await?;
            commit
        } else {
            sql!(lock, insert.to_sql(Some(is_as_decided)), commit)
        };
        session.transact(&last_trip).await.map_err(|fault| in_doubt.note(fault.of_commit(), &created))?;
        self.knew_row.store(true, Relaxed);
        self.observe(&sale, known.version);
        Ok(Some(verdicts))
    }
}
