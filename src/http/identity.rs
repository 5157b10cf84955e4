//! Who is calling.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use hyper::{
    HeaderMap,
    header::{AUTHORIZATION, FORWARDED, HeaderName, VIA},
};

use super::{
    Policy,
    jwt::Verifier,
    problem::Problem,
    request::{SingleHeader, single_header},
};
use crate::{
    config::{Config, Secret},
    domain::Buyer,
};

pub const MAX_BUYER_BYTES: usize = 128;
static BUYER_ID: SingleHeader =
    SingleHeader { name: HeaderName::from_static("buyer-id"), title: "Buyer-Id", most: MAX_BUYER_BYTES };
const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

pub struct Identity {
    gateway_secrets: Vec<Secret>,
    jwt: Option<Verifier>,
    admin_tokens: Vec<Secret>,
}

impl Identity {
    pub fn new(Config { auth, admin, server, .. }: &Config) -> Result<Self> {
        ensure!(
            !auth.is_local_trial() || server.listen.ip().to_canonical().is_loopback(),
            "server.listen: {} is not loopback, and with no credentials anyone could buy as anyone; \
             set auth.gateway_secret (FLASHGATE_AUTH__GATEWAY_SECRET) or [auth.jwt]",
            server.listen
        );
        Ok(Self {
            gateway_secrets: auth.gateway_secret.0.clone(),
            jwt: auth.jwt.as_ref().map(Verifier::new).transpose().context("auth.jwt.key_file")?,
            admin_tokens: admin.token.0.clone(),
        })
    }

    pub fn buyer(&self, headers: &HeaderMap) -> Result<Buyer, Problem> {
        if self.gateway_secrets.is_empty() && self.jwt.is_none() {
            if headers.keys().any(is_added_by_proxies) {
                return Err(Problem::unauthenticated(
                    "this request came through a proxy, which a local trial does not serve; set up [auth]",
                ));
            }
            return named_buyer(headers);
        }
        match (bearer(headers)?, &self.jwt) {
            (bearer, _) if is_among(bearer, &self.gateway_secrets) => named_buyer(headers),
            (token, Some(jwt)) => jwt.subject(token).map_err(Problem::unauthenticated),
            (_, None) => Err(Problem::unauthenticated("the bearer token is not the gateway secret")),
        }
    }

    pub fn require_admin(&self, headers: &HeaderMap) -> Result<(), Problem> {
        if self.admin_tokens.is_empty() {
            Err(Problem::unauthenticated("the shop's API is off until admin.token is set"))
        } else if is_among(bearer(headers)?, &self.admin_tokens) {
            Ok(())
        } else {
            Err(Problem::unauthenticated("the bearer token is not the admin token"))
        }
    }
}

fn is_added_by_proxies(name: &HeaderName) -> bool {
    name == FORWARDED || name == VIA || name == "x-real-ip" || name.as_str().starts_with("x-forwarded-")
}

fn named_buyer(headers: &HeaderMap) -> Result<Buyer, Problem> {
    single_header(headers, &BUYER_ID)?.map(Buyer::new).ok_or_else(|| Problem::invalid("the Buyer-Id header is missing"))
}

fn bearer(headers: &HeaderMap) -> Result<&[u8], Problem> {
    let value = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked("Bearer ".len()));
    let token =
        value.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer ")).map(|(_, token)| token.trim_ascii());
    token.ok_or_else(|| Problem::unauthenticated("send Authorization: Bearer <your secret or token>"))
}

/// In constant time for secrets of a given length.
fn is_among(bearer: &[u8], secrets: &[Secret]) -> bool {
    secrets
        .iter()
        .fold(false, |found, secret| found | verify_slices_are_equal(bearer, secret.expose().as_bytes()).is_ok())
}

impl Policy {
    /// Reads X-Forwarded-For from the right, for as long as each hop is a trusted proxy. What
    /// stands further left is whatever the client chose to send.
    pub(super) fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        if !self.trusts(peer) {
            return peer;
        }
        let lines = headers.get_all(X_FORWARDED_FOR).into_iter().rev();
        let mut hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b',')).map(address);
        let mut client = peer;
        while let Some(hop) = hops.next().flatten().filter(|_| self.trusts(client)) {
            client = hop;
        }
        client
    }
}

/// Some proxies add the port.
fn address(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    let address = hop.parse().or_else(|_| hop.parse().map(|socket: std::net::SocketAddr| socket.ip()));
    address.ok().map(|address| address.to_canonical())
}
