//! Reads a Redis URL, and dials what it names.

use std::{fmt, fs, time::Duration};

use anyhow::{Context, Result, anyhow};
use futures_util::future::select_ok;
use percent_encoding::percent_decode_str;
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisResult, TlsCertificates,
    cluster::ClusterClient, io::tcp::TcpSettings,
};

use super::connection::Connection;
use crate::config::{self, Secret};

const FORMS: &str = "expected redis://[user:password@]host[:port][/db], redis+sentinel://host,host/primary[/db] \
    or redis+cluster://host,host (rediss for TLS), with characters such as @ / ? # in the password percent-encoded";

pub struct Address {
    /// The server, the sentinels or the cluster's seeds, with the data servers' credentials.
    nodes: Vec<ConnectionInfo>,
    topology: Topology,
    authorities: Option<TlsCertificates>,
}

enum Topology {
    Single,
    Sentinel { primary: String, password: Option<Secret> },
    Cluster,
}

impl Address {
    pub fn parse(url: &Secret, config: &config::Redis) -> Result<Self> {
        let (nodes, topology) = url.expose_url().and_then(|url| split(url, config)).ok_or_else(|| anyhow!(FORMS))?;
        let read = |path| fs::read(path).with_context(|| format!("redis.ca_file: cannot read {path:?}"));
        let pem = config.ca_file.as_ref().map(read).transpose()?;
        let authorities = pem.map(|pem| TlsCertificates { client_tls: None, root_cert: Some(pem) });
        let address = Self { nodes, topology, authorities };
        address.client(address.nodes[0].clone()).context("with redis.ca_file, the URL starts with rediss")?;
        Ok(address)
    }

    pub async fn dial(&self) -> RedisResult<Connection> {
        let node = match &self.topology {
            Topology::Single => self.nodes[0].clone(),
            Topology::Sentinel { primary, password } => {
                let asked = self.nodes.iter().map(|node| Box::pin(self.ask_sentinel(node, primary, password.as_ref())));
                select_ok(asked).await?.0
            }
            Topology::Cluster => return self.dial_cluster().await,
        };
        Ok(Connection::Single(self.dial_node(node).await?))
    }

    /// An outdated answer names a replica, which fails the link's probe, so it is asked again.
    async fn ask_sentinel(
        &self,
        node: &ConnectionInfo,
        primary: &str,
        password: Option<&Secret>,
    ) -> RedisResult<ConnectionInfo> {
        let mut login = redis::RedisConnectionInfo::default();
        if let Some(password) = password {
            login = login.set_password(password.expose());
        }
        let mut sentinel = self.dial_node(node.clone().set_redis_settings(login)).await?;
        let mut question = redis::cmd("SENTINEL");
        let (host, port) = question.arg("GET-MASTER-ADDR-BY-NAME").arg(primary).query_async(&mut sentinel).await?;
        Ok(node.clone().set_addr(match node.addr().clone() {
            ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
                ConnectionAddr::TcpTls { host, port, insecure, tls_params }
            }
            _ => ConnectionAddr::Tcp(host, port),
        }))
    }

    /// The link sets the deadlines.
    async fn dial_node(&self, node: ConnectionInfo) -> RedisResult<redis::aio::MultiplexedConnection> {
        let config = AsyncConnectionConfig::new().set_response_timeout(None).set_connection_timeout(None);
        self.client(node)?.get_multiplexed_async_connection_with_config(&config).await
    }

    async fn dial_cluster(&self) -> RedisResult<Connection> {
        // Enough retries to follow a slot that is moving. More would only repeat scripts.
        let mut builder = ClusterClient::builder(self.nodes.clone())
            .tcp_settings(no_delay())
            .connection_timeout(Duration::from_millis(500))
            .retries(3);
        if let Some(authorities) = &self.authorities {
            builder = builder.certs(authorities.clone());
        }
        Ok(Connection::Cluster(builder.build()?.get_async_connection().await?))
    }

    fn client(&self, node: ConnectionInfo) -> RedisResult<Client> {
        match &self.authorities {
            Some(authorities) => Client::build_with_tls(node, authorities.clone()),
            None => Client::open(node),
        }
    }
}

fn no_delay() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

/// Makes one plain URL of each host, for the redis crate to read.
fn split(url: &str, config: &config::Redis) -> Option<(Vec<ConnectionInfo>, Topology)> {
    let node = |url: &str| Some(url.into_connection_info().ok()?.set_tcp_settings(no_delay()));
    let (scheme, rest) = url.split_once("://")?;
    let Some((scheme, kind @ ("sentinel" | "cluster"))) = scheme.split_once('+') else {
        return Some((vec![node(url)?], Topology::Single));
    };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let (topology, port, database) = if kind == "sentinel" {
        let (primary, database) = path.split_once('/').unwrap_or((path, ""));
        let primary = percent_decode_str(primary).decode_utf8().ok().filter(|name| !name.is_empty())?.into();
        (Topology::Sentinel { primary, password: config.sentinel_password.clone() }, ":26379", database)
    } else {
        (Topology::Cluster, ":6379", path)
    };
    let nodes = hosts.split(',').map(|host| {
        let port = if host.contains(':') && !host.ends_with(']') { "" } else { port };
        node(&format!("{scheme}://{login}{host}{port}/{database}"))
    });
    Some((nodes.collect::<Option<_>>()?, topology))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes = self.nodes.iter().map(|node| node.addr().to_string()).collect::<Vec<_>>().join(", ");
        match &self.topology {
            Topology::Single => write!(f, "Redis at {nodes}"),
            Topology::Sentinel { primary, .. } => write!(f, "Redis {primary} by the sentinels at {nodes}"),
            Topology::Cluster => write!(f, "Redis Cluster at {nodes}"),
        }
    }
}
