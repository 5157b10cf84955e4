//! Applies edits of the file while the replica runs.
//!
//! It polls contents rather than watching inodes, which works the same through a rename, a
//! swapped symlink and a network mount.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{
    signal::unix::Signal,
    time::{Instant, sleep, timeout},
};

use super::App;
use crate::{
    config::Config,
    http::{Api, Policy},
    sales::Sales,
    telemetry,
};

const POLL: Duration = Duration::from_millis(200);
/// How long the files must stay the same, so that one which is still being written is not read.
const SETTLING: Duration = Duration::from_millis(900);

pub struct Reloader {
    /// The last valid configuration.
    pub config: Config,
    /// Why the last edit was refused. It is tried again, as it may name a file that is yet to come.
    complaint: Option<String>,
    sales: Arc<Sales>,
    api: Arc<Api>,
}

impl Reloader {
    pub fn new(config: Config, app: &App) -> Self {
        Self { config, complaint: None, sales: app.sales.clone(), api: app.api.clone() }
    }

    /// Never ends. SIGHUP reloads at once, changed or not.
    pub async fn run(&mut self, mut hangups: Signal) {
        let mut handled = self.config.files.contents.clone();
        let (mut seen, mut seen_since) = (handled.clone(), Instant::now());
        loop {
            let was_signalled = timeout(POLL, hangups.recv()).await.is_ok();
            let contents = self.config.files.read_again().await;
            if contents != seen {
                (seen, seen_since) = (contents, Instant::now());
            }
            let is_settled = seen_since.elapsed() >= SETTLING;
            let is_news = was_signalled || (seen != handled && is_settled);
            if is_news || (self.complaint.is_some() && is_settled) {
                match self.reload(is_news).await {
                    Reload::Done => handled = self.config.files.contents.clone(),
                    Reload::Invalid => (handled, seen_since) = (seen.clone(), Instant::now()),
                    Reload::LedgerDown => {
                        handled.clear();
                        sleep(Duration::from_secs(1)).await;
                    }
                }
            }
        }
    }

    async fn reload(&mut self, is_news: bool) -> Reload {
        let count = |result| metrics::counter!(telemetry::CONFIG_RELOADS, "result" => result).increment(1);
        let earlier = self.complaint.take();
        self.complaint = self.load().err().map(|error| format!("{error:#}"));
        if let Some(complaint) = &self.complaint {
            if is_news || self.complaint != earlier {
                tracing::error!("the edit is not valid, and changes nothing: {complaint}");
                count("error");
            }
            return Reload::Invalid;
        }
        let outdated = match self.sales.apply(&self.config.sales).await {
            Ok(outdated) => outdated,
            Err(fault) => {
                tracing::warn!("the edit waits for the ledger: {fault}");
                return Reload::LedgerDown;
            }
        };
        for key in &self.config.awaiting_restart {
            tracing::warn!("the change to {key} needs a restart; until then the old value holds");
        }
        outdated.iter().for_each(|outdated| tracing::error!("{outdated}"));
        tracing::info!("reloaded {}", self.config.files.main().display());
        count(if outdated.is_empty() { "ok" } else { "error" });
        Reload::Done
    }

    /// Credentials change here, so that revoking one does not wait for the ledger.
    fn load(&mut self) -> Result<()> {
        let config = self.config.reload()?;
        self.api.set_policy(Policy::new(&config)?);
        self.config = config;
        Ok(())
    }
}

enum Reload {
    Done,
    Invalid,
    LedgerDown,
}
