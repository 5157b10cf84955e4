//! The file's schema. Comments on keys become the JSON Schema's descriptions.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    num::{NonZeroU64, NonZeroUsize},
    path::PathBuf,
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Secret, Strategy,
    secret::Secrets,
    values::{Limit, Moment, Network, RateOrOff, Span, SpanOrOff, Stock},
};

/// The configuration of flashgate.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "strategies.toml")]
pub struct File {
    pub server: Server,
    pub admin: Admin,
    pub database: Database,
    pub redis: Redis,
    pub auth: Auth,
    /// Any sale key, for all sales that do not set it.
    pub defaults: SaleKeys,
    /// The sales, by the name that their URLs have.
    pub sales: BTreeMap<String, SaleKeys>,
    /// Your own chains, and changes to the settings of built-in ones.
    pub strategies: BTreeMap<String, Strategy>,
}

/// The buyers' listener.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// The address and port for buyers.
    pub listen: SocketAddr,
    /// Addresses and CIDRs whose X-Forwarded-For is believed.
    pub trusted_proxies: Vec<Network>,
    /// Origins whose pages may call the buyers' API, or "*" for any.
    pub cors_origins: Vec<String>,
    /// Connections past this many are closed at once.
    pub max_connections: NonZeroUsize,
    /// The longest that a request waits for the stores before its 503.
    pub request_timeout: Span,
    /// A connection that completes no request for this long is closed.
    pub idle_timeout: Span,
    /// After SIGTERM, how long to go on serving while the load balancer notices.
    pub drain_delay: Span,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 8080).into(),
            trusted_proxies: vec![],
            cors_origins: vec![],
            max_connections: NonZeroUsize::new(12_000).expect("not zero"),
            request_timeout: Span(Duration::from_secs(5)),
            idle_timeout: Span(Duration::from_secs(75)),
            drain_delay: Span(Duration::from_secs(3)),
        }
    }
}

/// The shop's listener: health, metrics, the status page, settlement and events.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    /// The address and port for the shop. Keep it off the internet.
    pub listen: SocketAddr,
    /// The bearer token of the shop's API, or two during a rotation. With none, that API is off.
    pub token: Secrets,
}

impl Default for Admin {
    fn default() -> Self {
        Self { listen: ([127, 0, 0, 1], 9090).into(), token: Secrets::default() }
    }
}

/// The ledger.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Database {
    /// mysql://user:password@host/database. With none, the ledger is a SQLite file.
    pub url: Option<Secret>,
    /// A PEM file of authorities to trust. Setting it turns TLS on.
    pub ca_file: Option<PathBuf>,
    /// The SQLite file, used when there is no URL.
    pub path: PathBuf,
    /// Whether to create and upgrade the tables at start.
    pub migrate: bool,
    /// How many sales one replica can commit to at the same moment.
    pub connections: NonZeroUsize,
}

impl Default for Database {
    fn default() -> Self {
        let connections = NonZeroUsize::new(8).expect("not zero");
        Self { url: None, ca_file: None, path: "flashgate.db".into(), migrate: true, connections }
    }
}

/// The gate.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Redis {
    /// redis://host, redis+sentinel://a,b/primary or redis+cluster://a,b. Start with rediss for TLS.
    pub url: Option<Secret>,
    /// A PEM file of authorities to trust in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// The sentinels' own password, where they have one.
    pub sentinel_password: Option<Secret>,
    /// Independent servers for the redlock strategy.
    pub redlock_urls: Vec<Secret>,
    /// A Redis that takes longer than this is skipped until it answers again.
    pub timeout: Span,
}

impl Default for Redis {
    fn default() -> Self {
        let timeout = Span(Duration::from_millis(250));
        Self { url: None, ca_file: None, sentinel_password: None, redlock_urls: vec![], timeout }
    }
}

/// How buyers are identified. With nothing here, the server is a local trial.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    /// What the shop's backend sends as its bearer token, or two during a rotation.
    pub gateway_secret: Secrets,
    pub jwt: Option<Jwt>,
}

impl Auth {
    pub fn is_local_trial(&self) -> bool {
        self.gateway_secret.0.is_empty() && self.jwt.is_none()
    }
}

/// Buyers call directly, each with a token of their own.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Jwt {
    /// The only algorithm that tokens may have. With a secret it defaults to HS256.
    pub algorithm: Option<Algorithm>,
    /// The key for HS256.
    pub secret: Option<Secret>,
    /// A PEM public key or a JWKS, for the other algorithms.
    pub key_file: Option<PathBuf>,
    /// What `key_file` holds.
    #[serde(skip)]
    pub public_keys: String,
    /// What `iss` must be.
    pub issuer: Option<String>,
    /// What `aud` must include.
    pub audience: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub enum Algorithm {
    #[default]
    HS256,
    RS256,
    ES256,
    EdDSA,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SaleKeys {
    /// The whole allotment, not what is left: a number, or a table of items.
    pub stock: Option<Stock>,
    /// The most live units that one buyer may have over all items, or "unlimited".
    pub limit_per_buyer: Option<Limit>,
    /// When selling starts. With none, the sale opens at once.
    pub starts_at: Option<Moment>,
    /// When selling ends.
    pub ends_at: Option<Moment>,
    /// How long an order waits to be confirmed, or "off" to confirm orders at once.
    pub hold_ttl: Option<SpanOrOff>,
    /// A built-in strategy, or a name under [strategies].
    pub strategy: Option<String>,
    /// The most units of an item in Redis at a time. They are refilled as they go.
    pub preload: Option<NonZeroU64>,
    /// How long before the start the units go into Redis.
    pub preload_ahead: Option<Span>,
    /// How long Redis keys outlive their last use.
    pub key_ttl: Option<Span>,
    pub rate: RateKeys,
}

/// Purchases that each replica lets through.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RateKeys {
    /// For one buyer, or "off".
    pub per_buyer: Option<RateOrOff>,
    /// For one IPv4 address or IPv6 /64, or "off".
    pub per_ip: Option<RateOrOff>,
}
