//! The command line.

/// Prints a line, and carries on if nobody is reading.
macro_rules! say {
    ($($text:tt)*) => {{
        use std::io::Write;
        let _ = writeln!(std::io::stdout(), $($text)*);
    }};
}

mod audit;
mod bench;
mod check;
mod control;
mod health;
mod init;
mod serve;
mod table;
mod token;

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};

use crate::{
    app,
    config::{Config, Database},
    domain::SaleName,
    ledger::Ledger,
    telemetry,
};

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    /// The configuration file
    #[arg(long, global = true, value_name = "FILE", default_value = "strategies.toml")]
    config: PathBuf,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Migrate, apply the file, preload and serve (the default)
    Serve,
    /// Validate the file and print each sale, touching no store
    Check,
    /// Recount the orders against the counters and limits; exit 1 on a violation
    Audit {
        /// Only this sale
        sale: Option<SaleName>,
    },
    /// Race a crowd through each strategy and compare them
    Bench(bench::Options),
    /// Stop a sale at every replica, until it is resumed
    Pause { sale: SaleName },
    /// Let a paused sale sell again
    Resume { sale: SaleName },
    /// Make the file's rules the ledger's, even where that goes back to earlier ones
    Apply,
    /// Delete a rehearsal: the sale's orders, history and Redis keys
    Purge {
        sale: SaleName,
        /// Really delete them
        #[arg(long)]
        yes: bool,
    },
    /// Write a starter file
    Init,
    /// Create or upgrade the ledger's tables, and exit
    Migrate,
    /// Print a JWT for a buyer, to try [auth.jwt] with
    Token(token::Options),
    /// Exit 0 if the replica on this machine is ready
    Health {
        /// Ask only whether the process lives
        #[arg(long)]
        live: bool,
    },
    /// Print the file's JSON Schema, for editors
    Schema,
}

pub fn main() -> ExitCode {
    let Arguments { config, command } = Arguments::parse();
    let command = command.unwrap_or(Command::Serve);
    telemetry::start_logs(if matches!(command, Command::Serve) { "info" } else { "warn" });
    // Each connection is a file, and the usual soft limit is 1,024. Failing leaves it at that.
    drop(rlimit::increase_nofile_limit(u64::MAX));
    let result = runtime().map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(run(command, config));
        runtime.shutdown_background();
        result
    });
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// For all but requests. Work here is done by the batch, so it needs few of the cores.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let cores = std::thread::available_parallelism()?.get();
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.div_ceil(4))
        .thread_name("stores")
        .enable_all()
        .build()
}

async fn run(command: Command, path: PathBuf) -> Result<()> {
    let config = || {
        let config = Config::load(&path)?;
        app::validate(&config).map(|()| config)
    };
    let stores = || {
        let config = Config::load_without_sales(&path)?;
        app::validate_stores(&config).map(|()| config)
    };
    match command {
        Command::Serve => serve::run(config).await,
        Command::Check => config().map(|config| check::run(&config)),
        Command::Audit { sale } => audit::run(&stores()?, sale).await,
        Command::Bench(options) => bench::run(options).await,
        Command::Pause { sale } => control::set_paused(&stores()?, &sale, true).await,
        Command::Resume { sale } => control::set_paused(&stores()?, &sale, false).await,
        Command::Apply => control::apply(&config()?).await,
        Command::Purge { sale, yes } => control::purge(&stores()?, &sale, yes).await,
        Command::Init => init::run(&path),
        Command::Migrate => control::migrate(&stores()?).await,
        Command::Token(options) => token::run(&config()?, &options),
        Command::Health { live } => health::run(Config::admin_address(&path), live).await,
        Command::Schema => {
            serde_json::to_string_pretty(&Config::schema()).map(|schema| say!("{schema}")).map_err(Into::into)
        }
    }
}

/// Opens a ledger that must be there already, and leaves its schema alone.
async fn existing_ledger(Config { database, .. }: &Config) -> Result<Arc<Ledger>> {
    let is_there = database.url.is_some() || database.path.exists();
    ensure!(
        is_there,
        "there is no ledger at {}; `flashgate serve` makes it, or set database.url",
        database.path.display()
    );
    named_ledger(&Database { migrate: false, ..database.clone() }).await
}

/// Says which ledger it opens: a shell that lacks the replicas' variables may reach another.
async fn named_ledger(database: &Database) -> Result<Arc<Ledger>> {
    Ledger::open(database).await.inspect(|ledger| eprintln!("Using {}.", ledger.describe()))
}

fn not_in_ledger(sale: &str) -> anyhow::Error {
    anyhow::anyhow!("the ledger has no sale named {sale:?}; `flashgate audit` lists those that it has")
}
