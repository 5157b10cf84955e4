//! The closed view, by which a loser costs no I/O.
//!
//! It is a short lease on the sale as the ledger showed it, with the hash of every buyer who had
//! an order by then. Whatever reopens an item makes purchases wait out such leases, so while one
//! holds, a buyer who is not in the set has no order for a closed item and can be refused at once.

use std::{
    hash::BuildHasher,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use foldhash::{HashSet, quality::RandomState};
use parking_lot::RwLock;
use tokio::time::{Instant, sleep_until};

use super::Shared;
use crate::{
    domain::{Buyer, LEASE, Purchase, Refusal, Sale, Time, Token},
    ledger::{Book, Fault, chore_deadline},
};

const RENEWAL: Duration = Duration::from_millis(100);
/// How long the set is kept with nobody asking.
const LINGER: Duration = Duration::from_secs(60);
const PAGE: i64 = 5000;
/// About 80 MB. A larger sale has no view, and its losers are answered in batches.
const MAX_BUYERS: usize = 14_000_000;

pub struct ClosedView {
    book: Arc<Book>,
    shared: Arc<Shared>,
    hasher: RandomState,
    known: RwLock<Known>,
    was_asked: AtomicBool,
    is_kept: AtomicBool,
}

#[derive(Default)]
struct Known {
    lease: Option<Lease>,
    /// A stranger who shares a winner's hash only takes the longer way.
    buyers: HashSet<u32>,
    token: Token,
    through_seq: i64,
}

struct Lease {
    sale: Sale,
    read_at: Time,
    ends: Instant,
}

impl ClosedView {
    pub(super) fn new(book: Arc<Book>, shared: Arc<Shared>) -> Arc<Self> {
        let (hasher, known) = Default::default();
        Arc::new(Self { book, shared, hasher, known, was_asked: false.into(), is_kept: false.into() })
    }

    /// Refuses a stranger whose item is closed, both by the lease and by the `latest` that this
    /// replica has learnt since.
    pub fn check(self: &Arc<Self>, latest: &Sale, purchase: &Purchase, arrived: Instant) -> Result<(), Refusal> {
        let Some(refusal) = latest.closure(&purchase.item, self.book.time_at(arrived)) else { return Ok(()) };
        self.note_demand();
        let known = self.known.read();
        let is_closed =
            |lease: &Lease| arrived < lease.ends && lease.sale.closure(&purchase.item, lease.read_at).is_some();
        let is_loser =
            known.lease.as_ref().is_some_and(is_closed) && !known.buyers.contains(&self.hash(&purchase.buyer));
        if is_loser { Err(refusal) } else { Ok(()) }
    }

    /// A buyer who has just won an open item hears of it at once if they try a closed one.
    pub fn add_winner(&self, buyer: &Buyer) {
        if self.is_kept.load(Relaxed) {
            let mut known = self.known.write();
            if known.buyers.len() < MAX_BUYERS {
                known.buyers.insert(self.hash(buyer));
            }
        }
    }

    fn hash(&self, buyer: &str) -> u32 {
        self.hasher.hash_one(buyer) as u32
    }

    /// Loads come before stores, to keep the cores from passing the cache line about.
    fn note_demand(self: &Arc<Self>) {
        if !self.was_asked.load(Relaxed) {
            self.was_asked.store(true, Relaxed);
        }
        if !self.is_kept.load(Relaxed) && !self.is_kept.swap(true, Relaxed) {
            self.shared.spawn_chore(self.clone().keep());
        }
    }

    async fn keep(self: Arc<Self>) {
        let mut last_asked = Instant::now();
        while last_asked.elapsed() < LINGER {
            let started = Instant::now();
            if self.was_asked.swap(false, Relaxed) {
                last_asked = started;
                if let Err(fault) = self.renew().await {
                    tracing::debug!(sale = %self.book.name(), "the closed view lapses: {fault}");
                }
            }
            sleep_until(started + RENEWAL).await;
        }
        *self.known.write() = Known::default();
        self.is_kept.store(false, Relaxed);
    }

    async fn renew(&self) -> Result<(), Fault> {
        let started = Instant::now();
        let (sale, now) = self.book.watch(chore_deadline()).await?;
        if !self.catch_up(&sale).await? || sale.awaits_seal(now) {
            return Ok(());
        }
        // The start and a hold's deadline come with no write to announce them.
        let upcoming = [sale.rules.starts_at.filter(|start| *start > now), sale.state.next_expiry];
        let until = |time| now.until(time).saturating_sub(Duration::from_millis(1));
        let ends = started + upcoming.into_iter().flatten().map(until).fold(LEASE, Duration::min);
        self.known.write().lease = Some(Lease { sale, read_at: now, ends });
        Ok(())
    }

    /// Extends the set to all of the sale's orders. False if they do not fit.
    async fn catch_up(&self, sale: &Sale) -> Result<bool, Fault> {
        let mut through_seq = {
            let mut known = self.known.write();
            if known.token != sale.token || known.through_seq > sale.state.last_seq {
                *known = Known { token: sale.token, through_seq: sale.state.base_seq, ..Known::default() };
            }
            known.through_seq
        };
        while through_seq < sale.state.last_seq {
            if self.known.read().buyers.len() >= MAX_BUYERS {
                return Ok(false);
            }
            let last = sale.state.last_seq.min(through_seq + PAGE);
            let buyers = self.book.buyers(sale, through_seq, last, chore_deadline()).await?;
            let mut known = self.known.write();
            known.buyers.extend(buyers.iter().map(|buyer| self.hash(buyer)));
            (known.through_seq, through_seq) = (last, last);
        }
        Ok(true)
    }
}
