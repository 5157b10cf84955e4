//! Races a crowd through each strategy, on sales of its own, over real HTTP.

mod crowd;
mod report;

use std::{num::NonZeroUsize, path::Path, slice};

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::signal::unix::{SignalKind, signal};

use self::report::{Report, Row, Skipped};
use crate::{
    app::App,
    config::{CONTROL, Config, Plan, Strategy, built_in_strategies},
    domain::Token,
    gate::{Gate, Keys},
    ledger::Ledger,
    sales::Scope,
};

#[derive(clap::Args)]
pub struct Options {
    /// A MySQL or MariaDB database to use in place of a temporary SQLite file
    #[arg(long, value_name = "URL")]
    database_url: Option<String>,
    /// A Redis for the strategies that need one
    #[arg(long, value_name = "URL", requires = "database_url")]
    redis_url: Option<String>,
    /// An independent Redis for redlock; repeat it for each
    #[arg(long, value_name = "URL", requires = "redis_url")]
    redlock_url: Vec<String>,
    /// How many buyers each try for one unit
    #[arg(long, default_value = "1000")]
    buyers: NonZeroUsize,
    /// How many units there are
    #[arg(long, visible_alias = "units", default_value_t = 150, value_parser = clap::value_parser!(u32).range(1..))]
    stock: u32,
    /// The most buyers who ask at the same moment
    #[arg(long, default_value = "1000")]
    connections: NonZeroUsize,
    /// Only this strategy; may be repeated
    #[arg(long, value_name = "NAME")]
    strategy: Vec<String>,
    /// Print JSON in place of the table
    #[arg(long)]
    json: bool,
}

pub async fn run(options: Options) -> Result<()> {
    let (mut interrupts, mut terminations) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let folder = tempfile::tempdir()?;
    let (config, skipped) = configure(&options, folder.path())?;
    let was_installed = Ledger::new(&config.database)?.is_installed().await.context("cannot reach --database-url")?;
    let raced = match App::start(&config, Scope::OwnSales).await {
        Ok(app) => {
            let raced = tokio::select! {
                rows = race_all(&app, &options) => rows,
                _ = interrupts.recv() => Err(anyhow::anyhow!("interrupted")),
                _ = terminations.recv() => Err(anyhow::anyhow!("interrupted")),
            };
            app.stop(async {}, config.server.request_timeout.0).await;
            raced
        }
        Err(error) => Err(error),
    };
    let cleaned = clean_up(&config, was_installed).await.context("cannot remove the bench-* sales");
    let (buyers, stock) = (options.buyers.get(), options.stock);
    let ledger = if options.database_url.is_some() { "mysql" } else { "sqlite" };
    Report { buyers, stock, ledger, results: raced?, skipped }.print(options.json)?;
    cleaned
}

/// One sale for each strategy that can run, with no setting from the file or the environment.
fn configure(options: &Options, folder: &Path) -> Result<(Config, Vec<Skipped>)> {
    // A slow strategy should show as slow, and not as failing.
    let text = format!(
        "server = {{ listen = '127.0.0.1:0', request_timeout = '60s', max_connections = 1_000_000 }}\n\
         admin.listen = '127.0.0.1:0'\nsales.model.stock = {}",
        options.stock
    );
    let mut config = Config::parse(&text, &folder.join("strategies.toml"))?;
    config.database.url = options.database_url.as_deref().map(Into::into);
    config.redis.url = options.redis_url.as_deref().map(Into::into);
    config.redis.redlock_urls = options.redlock_url.iter().map(|url| url.as_str().into()).collect();
    let (_, model) = config.sales.pop_first().context("the model sale is missing")?;
    let mut strategies = built_in_strategies();
    strategies.insert(CONTROL.into(), Strategy::unguarded());
    if let Some(unknown) = options.strategy.iter().find(|name| !strategies.contains_key(*name)) {
        bail!("unknown strategy {unknown:?}; the choices are {}", Vec::from_iter(strategies.into_keys()).join(", "));
    }
    strategies.retain(|name, _| options.strategy.is_empty() || options.strategy.contains(name));
    let (run, mut skipped) = (Token::random(), vec![]);
    for (strategy_name, strategy) in strategies {
        if strategy.stage_needing_redis().is_some() && options.redis_url.is_none() {
            let needs = if options.database_url.is_some() { "--redis-url" } else { "--redis-url and --database-url" };
            skipped.push(Skipped { strategy: strategy_name, needs });
        } else {
            let strategy = Strategy { queue_depth: options.connections, ..strategy };
            let name = format!("bench-{run}-{strategy_name}").into();
            config.sales.insert(name, Plan { strategy_name, strategy, ..model.clone() });
        }
    }
    Ok((config, skipped))
}

async fn race_all(app: &App, options: &Options) -> Result<Vec<Row>> {
    // Without it, every strategy would quietly run as `group_commit`.
    ensure!(app.sales.gate().is_none_or(Gate::is_up), "cannot reach --redis-url");
    let style = ProgressStyle::with_template("{msg:14} {wide_bar} {pos}/{len} buyers")?;
    let mut rows = Vec::new();
    for (sale, offer) in app.sales.on_offer() {
        let strategy = offer.plan.strategy_name.clone();
        let progress =
            ProgressBar::new(options.buyers.get() as u64).with_style(style.clone()).with_message(strategy.clone());
        if progress.is_hidden() {
            eprintln!("racing {strategy}");
        }
        let lap = crowd::race(app.server.address, &sale.book, options, &progress).await?;
        progress.finish_and_clear();
        let audits = app.sales.ledger().audit(slice::from_ref(sale.book.name())).await?;
        let sold = audits.iter().flat_map(|audit| audit.items.values()).map(|item| item.sold).sum();
        rows.push(Row::new(strategy, sold, options, lap));
    }
    Ok(rows)
}

async fn clean_up(config: &Config, was_installed: bool) -> Result<()> {
    let ledger = Ledger::open(&config.database).await?;
    let gate = Gate::open(&config.redis).await?;
    for name in config.sales.keys() {
        let Some(book) = ledger.book(name).await? else { continue };
        let sale = book.latest();
        book.delete().await?;
        if let Some(gate) = &gate {
            // Keys that cannot be deleted expire.
            let _ = gate.forget(Keys(sale.token), sale.state.items.keys()).await;
        }
    }
    if !was_installed {
        ledger.uninstall_if_unused().await?;
    }
    Ok(())
}
