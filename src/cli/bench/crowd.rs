//! Sends every buyer at one sale.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::Result;
use hyper::{Request, StatusCode, header::LOCATION};
use indicatif::ProgressBar;
use tokio::task::JoinSet;

use super::Options;
use crate::{
    http::{Client, orders_path},
    ledger::Book,
};

const TICKET_POLL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Lap {
    /// From the first request to the commit of the last order.
    pub selling: Duration,
    /// From each request to its first reply, which may be a ticket.
    pub latencies: Vec<Duration>,
    /// Final replies that were neither an order nor a 409.
    pub failed: usize,
}

struct Crowd {
    path: String,
    buyers: usize,
    next: AtomicUsize,
    progress: ProgressBar,
}

/// One connection, which takes the next buyer whenever it is free.
struct Runner {
    client: Client,
    latencies: Vec<Duration>,
    tickets: Vec<(String, String)>,
    failed: usize,
}

pub async fn race(server: SocketAddr, book: &Book, options: &Options, progress: &ProgressBar) -> Result<Lap> {
    let buyers = options.buyers.get();
    let crowd = Arc::new(Crowd { path: orders_path(book.name()), buyers, next: 0.into(), progress: progress.clone() });
    let mut runners = Vec::new();
    for _ in 0..buyers.min(options.connections.get()) {
        runners.push(Runner { client: Client::connect(server).await?, latencies: vec![], tickets: vec![], failed: 0 });
    }
    let (mut changes, mut lap, started) = (book.changes(), Lap::default(), Instant::now());
    let running = async {
        // Tickets are followed up once all have asked, as by buyers who keep to Retry-After.
        let runners = all(runners.into_iter().map(|runner| runner.buy(crowd.clone()))).await?;
        all(runners.into_iter().map(Runner::follow_tickets)).await
    };
    let timing = async {
        while changes.changed().await.is_ok() {
            lap.selling = started.elapsed();
        }
        std::future::pending().await
    };
    let runners = tokio::select! { biased; never = timing => never, runners = running => runners? };
    for runner in runners {
        lap.latencies.extend(runner.latencies);
        lap.failed += runner.failed;
    }
    Ok(lap)
}

async fn all(work: impl Iterator<Item = impl Future<Output = Result<Runner>> + Send + 'static>) -> Result<Vec<Runner>> {
    work.collect::<JoinSet<_>>().join_all().await.into_iter().collect()
}

impl Runner {
    async fn buy(mut self, crowd: Arc<Crowd>) -> Result<Self> {
        while crowd.next.fetch_add(1, Relaxed) < crowd.buyers {
            let buyer = format!("{:016x}", fastrand::u64(..));
            let request = Request::post(&crowd.path).header("buyer-id", &buyer).header("prefer", "respond-async");
            let sent = Instant::now();
            let reply = self.client.send(request).await?;
            self.latencies.push(sent.elapsed());
            match reply.headers().get(LOCATION) {
                Some(location) => self.tickets.push((buyer, location.to_str()?.into())),
                None => self.count(reply.status()),
            }
            crowd.progress.inc(1);
        }
        Ok(self)
    }

    async fn follow_tickets(mut self) -> Result<Self> {
        // The last ticket comes first, so that the line is left in peace until it is through.
        while let Some((buyer, location)) = self.tickets.last() {
            match self.client.send(Request::get(location).header("buyer-id", buyer)).await?.status() {
                StatusCode::ACCEPTED => tokio::time::sleep(TICKET_POLL).await,
                status => {
                    self.tickets.pop();
                    self.count(status);
                }
            }
        }
        Ok(self)
    }

    fn count(&mut self, status: StatusCode) {
        self.failed += usize::from(!status.is_success() && status != StatusCode::CONFLICT);
    }
}
