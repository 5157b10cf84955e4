//! What operators do to a sale: set its rules, pause it, purge it.

use std::{slice, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    Book, Fault, Ledger, chore_deadline,
    driver::FaultKind,
    pool::Session,
    retry::retry,
    row::unreadable,
    sale_row,
    sql::{Json, Sql, sql},
};
use crate::domain::{Phase, Rules, RulesChange, Sale, SaleName, Token};

/// The tables whose primary key is (run, seq).
pub const RUN_TABLES: [&str; 5] =
    ["flashgate_order_rows", "flashgate_events", "flashgate_holds", "flashgate_refusals", "flashgate_rules"];
const ROWS_DELETED_AT_A_TIME: i64 = 10_000;

impl Ledger {
    pub async fn book(self: &Arc<Self>, name: &SaleName) -> Result<Option<Arc<Book>>, Fault> {
        let sale = self.sales(slice::from_ref(name), chore_deadline()).await?.pop();
        Ok(sale.map(|(name, sale)| Book::new(self.clone(), name, sale)))
    }

    /// Opens the sale's book, starting one with these rules if there is none.
    pub async fn book_or_start(self: &Arc<Self>, name: &SaleName, rules: &Rules) -> Result<Arc<Book>, Fault> {
        let deadline = chore_deadline();
        let sale = retry(deadline, || async {
            let mut session = self.session(&self.deciding, deadline).await?;
            let select = sale_row::select(slice::from_ref(name));
            if let Some(row) = session.run(&select).await?.pop() {
                return Ok(sale_row::parse(row)?.1);
            }
            session.in_transaction = true;
            let (run, token) = new_run(&mut session, self.dialect().begin, name).await?;
            let sale = Sale { run, token, ..Sale::new(rules.clone()) };
            match session.transact(&sql!(sale_row::insert(name, &sale), self.dialect().commit)).await {
                // Another replica was first.
                Err(fault) if fault.kind == FaultKind::Conflict => {
                    sale_row::parse_one(name, session.run(&select).await?)
                }
                result => result.map(|()| sale),
            }
        })
        .await?;
        Ok(Book::new(self.clone(), name.clone(), sale))
    }
}

async fn new_run(session: &mut Session<'_>, begin: &'static str, name: &SaleName) -> Result<(i64, Token), Fault> {
    let token = Token::random();
    let insert = sql!(
        begin,
        "INSERT INTO flashgate_runs (sale, token) VALUES (",
        name,
        ",",
        token.0,
        ");",
        "SELECT run FROM flashgate_runs WHERE token = ",
        token.0
    );
    let mut row = session.run(&insert).await?.pop().ok_or_else(|| unreadable("a new run is missing"))?;
    Ok((row.int()?, token))
}

impl Book {
    /// Makes `rules` the ledger's, unless that would go back to earlier ones from present ones
    /// that `may_replace` does not allow.
    pub async fn apply_rules(&self, rules: &Rules, may_replace: impl Fn(&Rules) -> bool) -> Result<RulesChange, Fault> {
        let deadline = chore_deadline();
        retry(deadline, || async {
            let mut transaction = self.lock(deadline).await?;
            let Sale { run, version, rules: present, .. } = transaction.sale.clone();
            let mut writes = Sql::default();
            let change = if present == *rules {
                RulesChange::Same
            } else if !may_replace(&present) && past_rules(&mut transaction.session, run).await?.contains(rules) {
                RulesChange::Outdated(rules.difference(&present))
            } else {
                sql!(writes => "INSERT INTO flashgate_rules (run, seq, rules) VALUES (", run, ",", version, ",", Json(&present), ");");
                transaction.sale.set_rules(rules.clone(), transaction.now);
                RulesChange::Applied
            };
            transaction.commit(writes).await.map(|()| change)
        })
        .await
    }

    pub async fn set_paused(&self, paused: bool, deadline: Instant) -> Result<(), Fault> {
        retry(deadline, || async {
            let mut transaction = self.lock(deadline).await?;
            transaction.sale.set_paused(paused, transaction.now);
            transaction.commit(Sql::default()).await
        })
        .await
    }

    /// Starts a new run with no orders. Returns the sale as it was, or `None` if it is open.
    pub async fn start_over(&self) -> Result<Option<Sale>, Fault> {
        let mut transaction = self.lock(chore_deadline()).await?;
        let old = transaction.sale.clone();
        if old.phase(transaction.now) == Phase::Open {
            return Ok(None);
        }
        let (run, token) = new_run(&mut transaction.session, "", &self.name).await?;
        transaction.sale.start_run(run, token);
        transaction.commit(Sql::default()).await?;
        Ok(Some(old))
    }

    /// Deletes the rows of every run before the present one, also after an interrupted purge.
    pub async fn delete_old_runs(&self) -> Result<(), Fault> {
        self.delete_runs_before(self.latest().run).await
    }

    /// Deletes the sale itself, and all its rows.
    pub async fn delete(&self) -> Result<(), Fault> {
        self.ledger.chore_session().await?.run(&sql!("DELETE FROM flashgate_sales WHERE name = ", self.name)).await?;
        self.delete_runs_before(i64::MAX).await
    }

    async fn delete_runs_before(&self, present: i64) -> Result<(), Fault> {
        let mut session = self.ledger.chore_session().await?.patient(Duration::from_secs(86_400));
        let old_runs = sql!("SELECT run FROM flashgate_runs WHERE sale = ", self.name, " AND run < ", present);
        for mut row in session.run(&old_runs).await? {
            let run: i64 = row.int()?;
            for table in RUN_TABLES {
                // Each page starts where the last one ended, rather than walking its dead rows.
                let mut next = Some(0);
                while let Some(first) = next {
                    let rest = sql!(" FROM ", table, " WHERE run = ", run, " AND seq >= ", first);
                    let mut boundary = session
                        .run(&sql!("SELECT seq", rest, " ORDER BY seq LIMIT 1 OFFSET ", ROWS_DELETED_AT_A_TIME))
                        .await?;
                    next = boundary.pop().map(|mut row| row.int()).transpose()?;
                    session.run(&sql!("DELETE", rest, " AND seq < ", next.unwrap_or(i64::MAX))).await?;
                }
            }
            session.run(&sql!("DELETE FROM flashgate_runs WHERE run = ", run)).await?;
        }
        Ok(())
    }
}

async fn past_rules(session: &mut Session<'_>, run: i64) -> Result<Vec<Rules>, Fault> {
    let rows = session.run(&sql!("SELECT rules FROM flashgate_rules WHERE run = ", run)).await?;
    rows.into_iter().map(|mut row| row.json()).collect()
}
