//! Accepts connections, and bounds their number and their idle time.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    net::{TcpListener, TcpSocket},
    task::JoinHandle,
    time::{interval, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{Api, connections::Connections, threads::THREADS};
use crate::{config::Server, telemetry};

/// The kernel caps it at `somaxconn`.
const BACKLOG: u32 = 65_535;
const SWEEP: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Audience {
    Buyers,
    Shop,
}

pub struct Listener {
    socket: TcpListener,
    audience: Audience,
    max_connections: usize,
    idle_timeout: Duration,
}

impl Listener {
    pub fn bind(address: SocketAddr, audience: Audience, limits: &Server) -> io::Result<Self> {
        let _on_its_thread = THREADS.listeners.enter();
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        // Accepted sockets inherit it.
        socket.set_nodelay(true)?;
        socket.bind(address)?;
        let (max_connections, idle_timeout) = (limits.max_connections.get(), limits.idle_timeout.0);
        Ok(Self { socket: socket.listen(BACKLOG)?, audience, max_connections, idle_timeout })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Serves until `closing`, and then until each request that has begun has its reply.
    pub fn spawn(self, api: Arc<Api>, closing: CancellationToken) -> JoinHandle<()> {
        THREADS.listeners.spawn(self.serve(api, closing))
    }

    async fn serve(self, api: Arc<Api>, closing: CancellationToken) {
        static WARNINGS: telemetry::Sparse = telemetry::Sparse::new();
        let Self { socket, audience, max_connections, idle_timeout } = self;
        let label = [("listener", if matches!(audience, Audience::Buyers) { "server" } else { "admin" })];
        let open = metrics::gauge!(telemetry::CONNECTIONS, &label);
        let refused = metrics::counter!(telemetry::CONNECTIONS_REFUSED, &label);
        let (mut connections, mut sweeps) = (Connections::new(), interval(SWEEP));
        loop {
            let accepted = tokio::select! {
                accepted = socket.accept() => Some(accepted),
                _ = sweeps.tick() => None,
                () = closing.cancelled() => break,
            };
            connections.reap();
            match accepted {
                None => connections.close_idle(idle_timeout),
                Some(Ok(_)) if connections.count() >= max_connections => refused.increment(1),
                Some(Ok((stream, peer))) => connections.serve(stream, api.clone(), audience, peer.ip().to_canonical()),
                Some(Err(error)) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Some(Err(error)) => {
                    if WARNINGS.is_due() {
                        tracing::warn!("cannot accept a connection: {error}");
                    }
                    sleep(Duration::from_millis(20)).await;
                }
            }
            open.set(connections.count() as f64);
        }
        drop(socket);
        connections.drain().await;
    }
}
