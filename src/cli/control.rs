//! The commands that change the ledger. Running replicas follow it within a second.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::{existing_ledger, named_ledger, not_in_ledger};
use crate::{
    config::{Config, Database},
    domain::{Phase, RulesChange, SaleName},
    gate::{Gate, Keys},
    ledger::{Book, Ledger, chore_deadline},
};

pub async fn migrate(config: &Config) -> Result<()> {
    let ledger = Ledger::open(&Database { migrate: true, ..config.database.clone() }).await?;
    say!("{} is up to date.", ledger.describe());
    Ok(())
}

pub async fn apply(config: &Config) -> Result<()> {
    let ledger = named_ledger(&config.database).await?;
    for (name, plan) in &config.sales {
        let book = ledger.book_or_start(name, &plan.rules).await?;
        let difference = plan.rules.difference(&book.latest().rules);
        match book.apply_rules(&plan.rules, |_| true).await? {
            RulesChange::Applied => say!("{name}: applied, where {difference}"),
            _ => say!("{name}: the ledger has the file's rules"),
        }
    }
    Ok(())
}

pub async fn set_paused(config: &Config, name: &SaleName, paused: bool) -> Result<()> {
    let book = book(config, name).await?;
    book.set_paused(paused, chore_deadline()).await?;
    report_state(&book).await
}

pub async fn purge(config: &Config, name: &SaleName, is_sure: bool) -> Result<()> {
    let book = book(config, name).await?;
    ensure!(is_sure, "this deletes every order of {name} for good, and puts its whole stock back; add --yes to do it");
    let old =
        book.start_over().await?.with_context(|| format!("{name} is open; stop it first with `flashgate pause`"))?;
    book.delete_old_runs().await.context("some rows are left, out of sight; the next purge deletes them")?;
    if let Some(gate) = Gate::open(&config.redis).await?
        && gate.forget(Keys(old.token), old.state.items.keys()).await.is_err()
    {
        say!("Redis did not answer. The old keys are no longer used, and will expire.");
    }
    say!("Deleted the orders and history of {name}.");
    report_state(&book).await
}

async fn book(config: &Config, name: &SaleName) -> Result<Arc<Book>> {
    existing_ledger(config).await?.book(name).await?.ok_or_else(|| not_in_ledger(name))
}

/// Returns once every replica would give the same answer, so that a script can go straight on.
async fn report_state(book: &Book) -> Result<()> {
    book.keep_up().await?;
    tokio::time::sleep(crate::domain::LEASE).await;
    let state = match book.latest().phase(book.now()) {
        Phase::Scheduled => "is scheduled",
        Phase::Open => "is open",
        Phase::Paused => "is paused, until `flashgate resume`",
        Phase::SoldOut => "is sold out",
        Phase::Ended => "has ended",
    };
    say!("{} {state}.", book.name());
    Ok(())
}
