//! A TCP proxy that can stall, reset, or forward a request and drop its reply.

use std::{io, sync::Arc};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};
use tokio_util::task::AbortOnDropHandle;

use super::{eventually, process::free_port};

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Open,
    /// Connections stay up and nothing moves. What was sent arrives once the flow opens.
    Stalled,
    /// Every connection is closed, also new ones.
    Cut,
}

/// What happens to the next request that has certain bytes in it.
#[derive(Clone, Copy)]
pub enum Trap {
    /// It is forwarded, and the client's connection is closed in place of the reply.
    CutReply,
    /// It is forwarded, and no reply ever comes.
    SwallowReply,
    /// As `CutReply`, and every other connection is cut too.
    CutEverything,
    /// This process gets SIGSTOP before the request is forwarded.
    Freeze(Pid),
}

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    flow: watch::Sender<Flow>,
    trap: Mutex<Option<(&'static str, Trap)>>,
}

impl Proxy {
    pub async fn to(target: u16) -> Self {
        let (port, shared) =
            (free_port(), Arc::new(Shared { flow: watch::Sender::new(Flow::Open), trap: Mutex::default() }));
        let (listener, accepting) = (TcpListener::bind(("127.0.0.1", port)).await.unwrap(), shared.clone());
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(accepting.clone().relay(client, target));
            }
        });
        Self { port, shared, _task: AbortOnDropHandle::new(task) }
    }

    pub fn set(&self, flow: Flow) {
        self.shared.flow.send_replace(flow);
    }

    pub fn arm(&self, pattern: &'static str, trap: Trap) {
        *self.shared.trap.lock() = Some((pattern, trap));
    }

    /// Arms the trap, and waits until it has sprung.
    pub async fn spring(&self, pattern: &'static str, trap: Trap) {
        self.arm(pattern, trap);
        eventually(&format!("a request has {pattern:?}"), async || self.has_sprung()).await;
    }

    pub fn has_sprung(&self) -> bool {
        self.shared.trap.lock().is_none()
    }
}

impl Shared {
    async fn relay(self: Arc<Self>, mut client: TcpStream, target: u16) -> io::Result<()> {
        let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let (mut up, mut down, mut sprung) = (vec![0; 1 << 16], vec![0; 1 << 16], None);
        let mut flow = self.flow.subscribe();
        loop {
            let (is_request, length) = tokio::select! {
                length = client.read(&mut up) => (true, length?),
                length = server.read(&mut down) => (false, length?),
                _ = flow.wait_for(|flow| *flow == Flow::Cut) => return Ok(()),
            };
            if flow.wait_for(|flow| *flow != Flow::Stalled).await.is_ok_and(|flow| *flow == Flow::Cut) || length == 0 {
                return Ok(());
            }
            if is_request {
                sprung = sprung.or_else(|| self.spring(&up[..length]));
                server.write_all(&up[..length]).await?;
                continue;
            }
            match sprung {
                None | Some(Trap::Freeze(_)) => client.write_all(&down[..length]).await?,
                Some(Trap::SwallowReply) => {}
                Some(Trap::CutReply) => return linger(client, server).await,
                Some(Trap::CutEverything) => {
                    self.flow.send_replace(Flow::Cut);
                    return linger(client, server).await;
                }
            }
        }
    }

    fn spring(&self, request: &[u8]) -> Option<Trap> {
        let is_in_request = |(pattern, _): &mut (&str, Trap)| String::from_utf8_lossy(request).contains(*pattern);
        let (_, trap) = self.trap.lock().take_if(is_in_request)?;
        if let Trap::Freeze(process) = trap {
            kill_process(process, Signal::STOP).unwrap();
        }
        Some(trap)
    }
}

/// Closes the client's side at once, and lets the server finish what it was sent.
async fn linger(client: TcpStream, _server: TcpStream) -> io::Result<()> {
    drop(client);
    super::pause(1000).await;
    Ok(())
}
