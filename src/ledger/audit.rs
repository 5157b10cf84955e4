//! Recounts the orders, trusting none of the counters.

use std::{collections::BTreeMap, time::Duration};

use super::{Fault, Ledger, orders::IS_LIVE, pool::Session, sale_row, sql::sql};
use crate::domain::{Item, Sale, SaleName, Status};

const AUDIT_TIMEOUT: Duration = Duration::from_secs(3600);
const LISTED_BUYERS: i64 = 10;

pub struct Audit {
    pub sale: SaleName,
    pub items: BTreeMap<Item, ItemAudit>,
    pub violations: Vec<String>,
}

#[derive(Default)]
pub struct ItemAudit {
    pub stock: u64,
    pub orders: u64,
    /// Held and confirmed units.
    pub sold: u64,
    pub held: u64,
    last_live_seq: i64,
}

impl Ledger {
    /// Audits the named sales in one snapshot, taking no lock.
    pub async fn audit(&self, names: &[SaleName]) -> Result<Vec<Audit>, Fault> {
        let mut session = self.chore_session().await?.patient(AUDIT_TIMEOUT);
        session.in_transaction = true;
        session.run(self.dialect().begin_snapshot).await?;
        let mut audits = Vec::new();
        for name in names.chunks(1) {
            for row in session.run(&sale_row::select(name)).await? {
                let (name, sale) = sale_row::parse(row)?;
                let items = recount(&mut session, &sale).await?;
                let mut violations = check_items(&sale, &items);
                violations.extend(check_sequence(&mut session, &sale, &items).await?);
                violations.extend(self.check_limit(&mut session, &sale).await?);
                audits.push(Audit { sale: name, items, violations });
            }
        }
        Ok(audits)
    }

    /// A buyer may be past the limit only with orders from before it was lowered.
    async fn check_limit(&self, session: &mut Session<'_>, sale: &Sale) -> Result<Vec<String>, Fault> {
        let Some(limit) = sale.rules.limit else { return Ok(vec![]) };
        let query = sql!(
            "SELECT o.buyer, SUM(o.quantity) FROM flashgate_order_rows o ",
            self.dialect().by_buyer,
            " WHERE o.run = ",
            sale.run,
            " AND ",
            IS_LIVE,
            " GROUP BY o.buyer HAVING SUM(o.quantity) > ",
            limit as i64,
            " AND MAX(o.seq) > ",
            sale.state.tightened_seq,
            " LIMIT ",
            LISTED_BUYERS
        );
        let rows = session.run(&query).await?.into_iter();
        rows.map(|mut row| {
            Ok(format!("buyer {:?} has {} units, past the limit of {limit}", row.text()?, row.int::<i64>()?))
        })
        .collect()
    }
}

async fn recount(session: &mut Session<'_>, sale: &Sale) -> Result<BTreeMap<Item, ItemAudit>, Fault> {
    let empty = |item: &Item| (item.clone(), ItemAudit { stock: sale.stock(item), ..ItemAudit::default() });
    let mut items: BTreeMap<_, _> = sale.state.items.keys().map(empty).collect();
    let query = sql!(
        "SELECT item, status, COUNT(*), SUM(quantity), MAX(seq) FROM flashgate_order_rows WHERE run = ",
        sale.run,
        " GROUP BY item, status"
    );
    for mut row in session.run(&query).await? {
        let item = items.entry(row.text()?).or_default();
        let status = super::orders::parse_status(&mut row)?;
        item.orders += row.int::<u64>()?;
        let units: u64 = row.int()?;
        if status.is_live() {
            item.sold += units;
            item.held += if status == Status::Held { units } else { 0 };
            item.last_live_seq = item.last_live_seq.max(row.int()?);
        }
    }
    Ok(items)
}

fn check_items(sale: &Sale, items: &BTreeMap<Item, ItemAudit>) -> Vec<String> {
    let mut violations = Vec::new();
    for (name, item) in items {
        let of = if name.is_empty() { String::new() } else { format!(" of {name}") };
        let counts = sale.counts(name);
        for (what, counted, counter) in [("sold", item.sold, counts.sold), ("held", item.held, counts.held)] {
            if counted != counter {
                violations.push(format!("the orders add up to {counted} {what}{of}, but the counter says {counter}"));
            }
        }
        if item.sold > item.stock && item.last_live_seq > sale.state.tightened_seq {
            violations.push(format!("oversold: {} units{of} from a stock of {}", item.sold, item.stock));
        }
    }
    violations
}

async fn check_sequence(
    session: &mut Session<'_>,
    sale: &Sale,
    items: &BTreeMap<Item, ItemAudit>,
) -> Result<Option<String>, Fault> {
    let mut stored: u64 = items.values().map(|item| item.orders).sum();
    for mut row in session.run(&sql!("SELECT COUNT(*) FROM flashgate_events WHERE run = ", sale.run)).await? {
        stored += row.int::<u64>()?;
    }
    let issued = sale.state.last_seq.abs_diff(sale.state.base_seq);
    Ok((stored != issued).then(|| format!("{stored} orders and events are stored, but {issued} were written")))
}
