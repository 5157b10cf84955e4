//! Wires a replica together, starts it, and stops it in order.

mod reload;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use tokio::{task::JoinHandle, time::timeout};
use tokio_util::sync::CancellationToken;

pub use self::reload::Reloader;
use crate::{
    config::Config,
    gate::Gate,
    http::{Api, Audience, Listener, Policy},
    ledger::Ledger,
    sales::{Sales, Scope},
    telemetry,
};

/// Set in the container image.
const IN_CONTAINER: &str = "FLASHGATE_CONTAINER";
/// Past a request's own deadline, for its reply to be written.
const STOP_MARGIN: Duration = Duration::from_secs(2);

pub struct App {
    pub sales: Arc<Sales>,
    pub api: Arc<Api>,
    pub server: Serving,
    pub admin: Serving,
}

pub struct Serving {
    pub address: SocketAddr,
    closing: CancellationToken,
    task: JoinHandle<()>,
}

/// The checks that loading the file leaves to the parts that use it. They touch no store.
pub fn validate(config: &Config) -> Result<()> {
    validate_stores(config)?;
    Policy::new(config).map(drop)
}

pub fn validate_stores(config: &Config) -> Result<()> {
    ensure!(
        config.database.url.is_some() || std::env::var_os(IN_CONTAINER).is_none(),
        "database.url: a container cannot use the embedded ledger, as each replica would sell its own copy of \
         the stock; set FLASHGATE_DATABASE__URL to mysql://user:password@host/database"
    );
    Ledger::new(&config.database)?;
    Gate::new(&config.redis).map(drop)
}

impl App {
    /// Listens only once the sales are in force, so that an open port means a working replica.
    pub async fn start(config: &Config, scope: Scope) -> Result<Self> {
        telemetry::recorder();
        let policy = Policy::new(config)?;
        let ledger = Ledger::open(&config.database).await?;
        let gate = Gate::open(&config.redis).await?;
        let sales = Sales::new(ledger, gate, scope);
        let outdated = sales.apply(&config.sales).await.context("cannot put the sales in the ledger")?;
        if !outdated.is_empty() {
            bail!(outdated.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"));
        }
        sales.start_upkeep().await;
        let api = Api::new(sales.clone(), policy);
        let serve = |key: &str, address, audience| {
            let listener = Listener::bind(address, audience, &config.server)
                .with_context(|| format!("cannot listen on {address}; free it, or change {key}"))?;
            let closing = CancellationToken::new();
            anyhow::Ok(Serving {
                address: listener.address()?,
                task: listener.spawn(api.clone(), closing.clone()),
                closing,
            })
        };
        let admin = serve("admin.listen", config.admin.listen, Audience::Shop)?;
        let server = serve("server.listen", config.server.listen, Audience::Buyers)?;
        Ok(Self { sales, api, server, admin })
    }

    /// Fails readiness and serves on until `noticed`, by when the load balancer should have moved
    /// away. Then finishes the requests that have begun, and last the batches that they left.
    pub async fn stop(self, noticed: impl Future<Output = ()>, request_timeout: Duration) {
        self.api.begin_draining();
        noticed.await;
        let drained = async {
            tokio::join!(self.server.close(), self.admin.close());
            self.sales.stop().await;
        };
        if timeout(request_timeout + STOP_MARGIN, drained).await.is_err() {
            tracing::warn!("stopping with work unfinished; clients that retry with their keys lose nothing");
        }
    }
}

impl Serving {
    async fn close(self) {
        self.closing.cancel();
        drop(self.task.await);
    }
}
