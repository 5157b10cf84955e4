use std::{
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use arc_swap::ArcSwapOption;
use tokio::time::{Instant, sleep};

use super::{
    Offer, Shared,
    closed::ClosedView,
    lane::{Lane, Limits},
    outcomes::Outcomes,
    replies::Pending,
    workers::{Pass, Settler, TicketReader},
};
use crate::{
    chain::{Entry, GateLevels},
    config::Plan,
    domain::{Buyer, Failure, Purchase, Refusal, Settled, Settlement, Ticket, Verdict},
    ledger::Book,
};

const SIDE_LANE: Limits = Limits { batch_size: 1000, depth: 10_000, batches_at_once: 1 };

/// One request to buy.
pub struct Attempt {
    pub purchase: Purchase,
    pub client: IpAddr,
    pub takes_ticket: bool,
    pub arrived: Instant,
    pub deadline: Instant,
}

/// A purchase that is in its chain's queue.
pub struct Begun {
    pending: Pending<Pass>,
    offer: Arc<Offer>,
    deadline: Instant,
}

/// All that this replica keeps for one of the ledger's sales. It lasts across edits.
pub struct RunningSale {
    pub book: Arc<Book>,
    pub outcomes: Outcomes,
    pub(super) shared: Arc<Shared>,
    pub(super) gate_levels: Arc<GateLevels>,
    pub(super) is_keeping_up: AtomicBool,
    /// `None` while the file does not have the sale.
    offer: ArcSwapOption<Offer>,
    was_ever_offered: AtomicBool,
    closed: Arc<ClosedView>,
    settlements: Arc<Lane<Settler>>,
    tickets: Arc<Lane<TicketReader>>,
}

impl RunningSale {
    pub(super) fn new(book: Arc<Book>, shared: &Arc<Shared>) -> Arc<Self> {
        Arc::new(Self {
            outcomes: Outcomes::default(),
            shared: shared.clone(),
            gate_levels: Arc::default(),
            is_keeping_up: false.into(),
            offer: ArcSwapOption::empty(),
            was_ever_offered: false.into(),
            closed: ClosedView::new(book.clone(), shared.clone()),
            settlements: Lane::new(Settler(book.clone()), SIDE_LANE, shared.clone()),
            tickets: Lane::new(TicketReader(book.clone()), SIDE_LANE, shared.clone()),
            book,
        })
    }

    pub fn offer(&self) -> Option<Arc<Offer>> {
        self.offer.load_full()
    }

    pub(super) fn was_ever_offered(&self) -> bool {
        self.was_ever_offered.load(Relaxed)
    }

    pub(super) fn set_plan(&self, plan: Option<&Plan>) {
        self.was_ever_offered.fetch_or(plan.is_some(), Relaxed);
        if self.offer().as_ref().map(|offer| &offer.plan) != plan {
            self.offer.store(plan.map(|plan| Offer::new(plan.clone(), self)));
        }
    }

    /// Refuses on the spot what can be refused with no I/O, and queues the rest.
    pub fn begin(&self, offer: Arc<Offer>, attempt: Attempt) -> Result<Begun, Refusal> {
        let Attempt { purchase, client, takes_ticket, arrived, deadline } = attempt;
        let sale = self.book.latest();
        // An item that the sale once had goes on, as its orders can still be asked for again.
        if !sale.state.items.contains_key(&purchase.item) {
            return Err(Refusal::UnknownItem);
        }
        self.closed.check(&sale, &purchase, arrived)?;
        offer.chain.admit(&purchase, client, arrived)?;
        Ok(Begun { pending: offer.lane.submit(Entry::new(purchase, takes_ticket), deadline), offer, deadline })
    }

    /// The verdict is never `Wait`.
    pub async fn finish(&self, mut begun: Begun) -> Result<Verdict, Failure> {
        loop {
            let (time, entry) = match begun.pending.await? {
                Pass::Again(time, entry) => (time, entry),
                Pass::Decided(verdict) => {
                    if let Some(order) = verdict.created() {
                        self.closed.add_winner(&order.buyer);
                    }
                    return Ok(verdict);
                }
            };
            // Boxed, to keep the timer out of every purchase's future.
            Box::pin(sleep(time)).await;
            begun.pending = begun.offer.lane.submit(*entry, begun.deadline);
        }
    }

    pub async fn ticket(&self, buyer: Buyer, ticket: Ticket, deadline: Instant) -> Result<Verdict, Failure> {
        self.tickets.submit((buyer, ticket), deadline).await
    }

    /// On the lanes' runtime: a connection that this opens goes on to serve them.
    pub async fn set_paused(&self, paused: bool, deadline: Instant) -> Result<(), Failure> {
        let book = self.book.clone();
        let write = async move { book.set_paused(paused, deadline).await.map_err(Failure::from) };
        self.shared.tasks.spawn_on(write, &self.shared.runtime).await.unwrap_or(Err(Failure::OutcomeUnknown))
    }

    pub async fn settle(&self, settlement: Settlement, deadline: Instant) -> Result<Settled, Failure> {
        self.settlements.submit(settlement, deadline).await
    }
}
