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
    workers::{Settler, TicketReader},
};
use crate::{
    chain::{Entry, GateLevels},
    config::Plan,
    domain::{Buyer, Failure, Purchase, Refusal, Settled, Settlement, Ticket, Verdict},
    ledger::Book,
};

const SIDE_LANE: Limits = Limits { batch_size: 1000, depth: 20_000, batches_at_once: 1 };

/// One request to buy.
pub struct Attempt {
    pub purchase: Purchase,
    pub client: IpAddr,
    pub takes_ticket: bool,
    pub arrived: Instant,
    pub deadline: Instant,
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
            settlements: Lane::new(Settler(book.clone()), SIDE_LANE, shared.tasks.clone()),
            tickets: Lane::new(TicketReader(book.clone()), SIDE_LANE, shared.tasks.clone()),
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

    /// The refusal that can be given on the spot, with no I/O.
    pub fn refuse_at_once(&self, offer: &Offer, attempt: &Attempt) -> Option<Refusal> {
        let Attempt { purchase, client, arrived, .. } = attempt;
        self.closed.refusal(purchase).or_else(|| offer.chain.admit(purchase, *client, *arrived).err())
    }

    /// Takes the purchase through the chain. The verdict is never `Wait`.
    pub async fn buy(&self, offer: &Offer, attempt: &Attempt) -> Result<Verdict, Failure> {
        let mut entry = Entry::new(attempt.purchase.clone(), attempt.takes_ticket);
        loop {
            entry = offer.lane.submit(entry, attempt.deadline).await?;
            match entry.answer.take().unwrap_or(Err(Failure::OutcomeUnknown))? {
                Verdict::Wait(time) => sleep(time).await,
                verdict => {
                    if matches!(verdict, Verdict::Created(_)) {
                        self.closed.add_winner(&entry.purchase.buyer);
                    }
                    return Ok(verdict);
                }
            }
            entry = entry.again();
        }
    }

    pub async fn ticket(&self, buyer: Buyer, ticket: Ticket, deadline: Instant) -> Result<Verdict, Failure> {
        self.tickets.submit((buyer, ticket), deadline).await
    }

    pub async fn settle(&self, settlement: Settlement, deadline: Instant) -> Result<Settled, Failure> {
        self.settlements.submit(settlement, deadline).await
    }
}
