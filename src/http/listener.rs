//! Accepts connections, and bounds their number, their size and their idle time.

use std::{
    convert::Infallible,
    io,
    net::{IpAddr, SocketAddr},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use hyper::{
    header::{CONNECTION, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    time::{Instant, sleep},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Api, admin, buyers};
use crate::{config::Server, telemetry};

/// The kernel caps it at `somaxconn`.
const BACKLOG: u32 = 65_535;
const MAX_HEAD_BYTES: usize = 32 * 1024;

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
    pub async fn serve(self, api: Arc<Api>, closing: CancellationToken) {
        static WARNINGS: telemetry::Sparse = telemetry::Sparse::new();
        let Self { socket, audience, max_connections, idle_timeout } = self;
        let label = [("listener", if matches!(audience, Audience::Buyers) { "server" } else { "admin" })];
        let open = metrics::gauge!(telemetry::CONNECTIONS, &label);
        let refused = metrics::counter!(telemetry::CONNECTIONS_REFUSED, &label);
        let connections = TaskTracker::new();
        while let Some(accepted) = closing.run_until_cancelled(socket.accept()).await {
            match accepted {
                Ok(_) if connections.len() >= max_connections => refused.increment(1),
                Ok((stream, peer)) => {
                    let (api, peer, open) = (api.clone(), peer.ip().to_canonical(), open.clone());
                    let connection =
                        Connection { api, audience, peer, idle_timeout, idle_since: Some(Instant::now()).into() };
                    let closing = closing.child_token();
                    connections.spawn(async move {
                        open.increment(1);
                        connection.serve(stream, closing).await;
                        open.decrement(1);
                    });
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if WARNINGS.is_due() {
                        tracing::warn!("cannot accept a connection: {error}");
                    }
                    sleep(Duration::from_millis(20)).await;
                }
            }
        }
        drop(socket);
        connections.close();
        connections.wait().await;
    }
}

struct Connection {
    api: Arc<Api>,
    audience: Audience,
    peer: IpAddr,
    idle_timeout: Duration,
    /// `None` while a request is being answered, which has a deadline of its own.
    idle_since: Mutex<Option<Instant>>,
}

impl Connection {
    async fn serve(&self, stream: TcpStream, closing: CancellationToken) {
        let draining = self.api.draining.child_token();
        let service = service_fn(|request| async {
            *self.idle_since.lock() = None;
            let mut reply = match self.audience {
                Audience::Buyers => buyers::answer(&self.api, self.peer, request).await,
                Audience::Shop => Box::pin(admin::answer(&self.api, request)).await,
            };
            if draining.is_cancelled() {
                // Told in a reply, a client cannot send its next request into a closing socket.
                reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            *self.idle_since.lock() = Some(Instant::now());
            Ok::<_, Infallible>(reply)
        });
        let mut settings = http1::Builder::new();
        // With half_close, a request runs to its end and is counted even if the client has gone.
        settings.half_close(true).writev(false).max_buf_size(MAX_HEAD_BYTES).header_read_timeout(None);
        let mut connection = pin!(settings.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            biased;
            _ = connection.as_mut() => {}
            () = self.idle() => {}
            () = closing.cancelled() => {
                connection.as_mut().graceful_shutdown();
                drop(connection.await);
            }
        }
    }

    /// One timer for the connection's life, which covers clients that are silent, that trickle
    /// their headers, and that do not read their replies.
    async fn idle(&self) {
        loop {
            let idle_for = self.idle_since.lock().map_or(Duration::ZERO, |since| since.elapsed());
            match self.idle_timeout.checked_sub(idle_for) {
                Some(rest) => sleep(rest).await,
                None => return,
            }
        }
    }
}
