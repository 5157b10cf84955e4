//! The two listeners: one for buyers, one for the shop.

mod admin;
mod bodies;
mod buyers;
mod client;
mod common;
mod connections;
mod cors;
mod crowding;
mod identity;
mod jwt;
mod listener;
mod openapi;
mod problem;
mod purchase;
mod reply;
mod request;
mod status;
mod threads;

use std::{net::IpAddr, sync::Arc, time::Duration};

use anyhow::Result;
use arc_swap::ArcSwap;
use metrics::Histogram;
use tokio::sync::SetOnce;

pub use self::{
    client::Client,
    jwt::mint,
    listener::{Audience, Listener},
    purchase::orders_path,
};
use self::{cors::Cors, identity::Identity};
use crate::{config::Config, sales::Sales, telemetry};

/// What requests are answered from.
pub struct Api {
    sales: Arc<Sales>,
    policy: ArcSwap<Policy>,
    /// Set when the replica begins to stop.
    draining: SetOnce<()>,
    purchase_duration: Histogram,
}

impl Api {
    pub fn new(sales: Arc<Sales>, policy: Policy) -> Arc<Self> {
        let purchase_duration = metrics::histogram!(telemetry::PURCHASE_DURATION);
        Arc::new(Self { sales, policy: ArcSwap::from_pointee(policy), draining: SetOnce::new(), purchase_duration })
    }

    /// Fails readiness, ends long polls, and has each reply close its connection.
    pub fn begin_draining(&self) {
        let _ = self.draining.set(());
    }

    fn is_draining(&self) -> bool {
        self.draining.initialized()
    }

    pub fn set_policy(&self, policy: Policy) {
        self.policy.store(Arc::new(policy));
    }
}

/// The settings for requests, all of which an edit can change.
pub struct Policy {
    identity: Identity,
    cors: Cors,
    trusted_proxies: Vec<ipnet::IpNet>,
    request_timeout: Duration,
}

impl Policy {
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self {
            identity: Identity::new(config)?,
            cors: Cors::new(&config.server.cors_origins),
            trusted_proxies: config.server.trusted_proxies.iter().map(|network| network.0).collect(),
            request_timeout: config.server.request_timeout.0,
        })
    }

    fn trusts(&self, address: IpAddr) -> bool {
        self.trusted_proxies.iter().any(|network| network.contains(&address))
    }
}
