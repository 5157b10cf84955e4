//! The frame of every write: lock the sale's row, change a copy of it, commit.

use std::sync::atomic::Ordering::Relaxed;

use tokio::{sync::MutexGuard, time::Instant};

use super::{
    Book, Fault, holds, orders,
    pool::{Session, within},
    sale_row,
    sql::{Sql, sql},
};
use crate::domain::{Order, Sale, Time};

pub struct Transaction<'a> {
    book: &'a Book,
    pub session: Session<'a>,
    _turn: MutexGuard<'a, ()>,
    stored: Sale,
    /// The sale as it will be committed.
    pub sale: Sale,
    /// The ledger's time once the lock was won.
    pub now: Time,
}

impl Book {
    pub(super) async fn take_turn(&self, deadline: Instant) -> Result<(MutexGuard<'_, ()>, Session<'_>), Fault> {
        let turn = within(deadline, async { Ok(self.turn.lock().await) }).await?;
        Ok((turn, self.ledger.session(&self.ledger.deciding, deadline).await?))
    }

    pub(super) async fn lock(&self, deadline: Instant) -> Result<Transaction<'_>, Fault> {
        let (turn, session) = self.take_turn(deadline).await?;
        self.lock_in(turn, session).await
    }

    pub(super) async fn lock_in<'a>(
        &'a self,
        turn: MutexGuard<'a, ()>,
        mut session: Session<'a>,
    ) -> Result<Transaction<'a>, Fault> {
        session.in_transaction = true;
        let (dialect, known) = (self.ledger.dialect(), self.latest().version);
        let (stored, now) = self.read_between(dialect.begin, dialect.for_update, &mut session).await?;
        self.knew_row.store(stored.version == known, Relaxed);
        let mut sale = stored.clone();
        sale.catch_up(now);
        Ok(Transaction { book: self, session, _turn: turn, stored, sale, now })
    }
}

impl Transaction<'_> {
    /// Inserts the new orders, and commits with `writes`.
    pub async fn commit_orders(&mut self, created: &[&Order], writes: Sql) -> Result<(), Fault> {
        let (insert, writes) = (orders::insert(&self.sale, created), sql!(holds::record(&self.sale, created), writes));
        if !self.session.prefers_bulk(created.len()) {
            return self.commit(sql!(insert.to_sql(None), writes)).await;
        }
        self.session.bulk_insert(insert).await?;
        self.commit(writes).await
    }

    /// Runs `writes`, stores the sale and commits, in one round trip.
    pub async fn commit(&mut self, mut writes: Sql) -> Result<(), Fault> {
        let book = self.book;
        if self.sale != self.stored {
            self.sale.version = self.stored.version + 1;
            writes.push(&sale_row::update(&book.name, &self.stored, &self.sale));
        }
        let is_empty = writes.is_empty();
        sql!(writes => book.ledger.dialect().commit);
        self.session.transact(&writes).await.map_err(|fault| if is_empty { fault } else { fault.of_commit() })?;
        book.observe(&self.sale, self.stored.version);
        Ok(())
    }
}
