use anyhow::{Result, ensure};

use super::{existing_ledger, not_in_ledger, table};
use crate::{config::Config, domain::SaleName, ledger::chore_deadline};

pub async fn run(config: &Config, only: Option<SaleName>) -> Result<()> {
    let ledger = existing_ledger(config).await?;
    let mut names: Vec<_> = ledger.versions(chore_deadline()).await?.into_iter().map(|(name, _)| name).collect();
    names.sort();
    if let Some(only) = only {
        ensure!(names.contains(&only), not_in_ledger(&only));
        names = vec![only];
    }
    let audits = ledger.audit(&names).await?;
    let rows = audits.iter().flat_map(|audit| {
        audit.items.iter().map(|(name, item)| {
            let result = if audit.violations.is_empty() { "ok" } else { "VIOLATION" };
            let name = if name.is_empty() { "-" } else { name };
            let [stock, sold, held, orders] =
                [item.stock, item.sold, item.held, item.orders].map(|figure| figure.to_string());
            [audit.sale.to_string(), name.into(), stock, sold, held, orders, result.into()]
        })
    });
    table::print(["sale", "item", "stock", "sold", "held", "orders", "result"], &[0, 1, 6], rows);
    let violations =
        audits.iter().flat_map(|audit| audit.violations.iter().map(|violation| format!("{}: {violation}", audit.sale)));
    let violations: Vec<_> = violations.collect();
    violations.iter().for_each(|violation| say!("{violation}"));
    ensure!(violations.is_empty(), "the audit found violations: {}", violations.len());
    Ok(())
}
