use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use hyper::Request;

use crate::http::Client;

const TIMEOUT: Duration = Duration::from_secs(2);

pub async fn run(mut admin: SocketAddr, only_liveness: bool) -> Result<()> {
    if admin.ip().is_unspecified() {
        admin.set_ip(if admin.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    let request = Request::get(if only_liveness { "/healthz" } else { "/readyz" });
    let ask =
        async { tokio::time::timeout(TIMEOUT, async { Client::connect(admin).await?.send(request).await }).await? };
    let reply = ask.await.with_context(|| format!("no replica answers at {admin}"))?;
    let text = String::from_utf8_lossy(reply.body().trim_ascii());
    ensure!(reply.status().is_success(), "{text}");
    say!("{text}");
    Ok(())
}
