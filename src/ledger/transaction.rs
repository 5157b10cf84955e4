//! The frame of every write: lock the sale's row, change a copy of it, commit.

use std::sync::atomic::Ordering::Relaxed;

use tokio::{sync::MutexGuard, time::Instant};

use super::{
    Book, Fault,
    pool::{Session, within},
    sale_row,
    sql::{Sql, sql},
};
use crate::domain::{Sale, Time};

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
        let (turn, mut session) = self.take_turn(deadline).await?;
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
    /// Runs `writes`, stores the sale and commits, in one round trip. After a duplicate key in
    /// the first of the writes, nothing has changed and the lock is still held.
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
