use std::collections::BTreeMap;

use tokio::time::Instant;

use crate::{
    domain::{Failure, Item, Purchase, Verdict},
    gate::{Keys, Lock, Place, Taken},
    ledger::Book,
};

/// A purchase on its way down the chain, with what the stages have learnt of it.
pub struct Entry {
    pub purchase: Purchase,
    /// The buyer will take a ticket in place of an answer.
    pub takes_ticket: bool,
    /// It was told to wait, and has come back.
    pub(super) is_back: bool,
    /// The end of the line when it first came, for a purchase that takes no ticket.
    pub(super) behind: Option<Place>,
    /// The gate has seen this buyer before.
    pub(super) seen: bool,
    /// The gate had no units for it.
    pub(super) turned_away: bool,
    pub answer: Option<Result<Verdict, Failure>>,
}

impl Entry {
    pub fn new(purchase: Purchase, takes_ticket: bool) -> Self {
        Self { purchase, takes_ticket, is_back: false, behind: None, seen: false, turned_away: false, answer: None }
    }

    /// The entry for its next pass, after a wait.
    pub fn again(self) -> Self {
        Self { is_back: true, behind: self.behind, ..Self::new(self.purchase, self.takes_ticket) }
    }
}

/// Notes on the batch what Redis answered.
pub type Finding = Box<dyn FnOnce(&mut Batch) + Send>;

pub struct Batch {
    pub entries: Vec<Entry>,
    pub(super) deadline: Instant,
    pub(super) keys: Keys,
    pub(super) reservations: BTreeMap<Item, Taken>,
    pub(super) lock: Option<Lock>,
}

impl Batch {
    pub(super) fn new(book: &Book, entries: Vec<Entry>, deadline: Instant) -> Self {
        Self { entries, deadline, keys: Keys(book.latest().token), reservations: BTreeMap::new(), lock: None }
    }

    pub(super) fn note(&mut self, findings: Vec<Option<Finding>>) {
        findings.into_iter().flatten().for_each(|finding| finding(self));
    }

    /// The units of each item that the gate gave the batch.
    pub(super) fn granted(&self) -> BTreeMap<Item, u64> {
        self.reservations.iter().map(|(item, taken)| (item.clone(), taken.granted)).collect()
    }

    /// The purchases that have no answer yet.
    pub(super) fn purchases(&self) -> impl Iterator<Item = &Purchase> {
        self.entries.iter().filter(|entry| entry.answer.is_none()).map(|entry| &entry.purchase)
    }

    /// The units of each item that they ask for.
    pub(super) fn wanted(&self) -> BTreeMap<&Item, u64> {
        let mut wanted = BTreeMap::new();
        for purchase in self.purchases() {
            *wanted.entry(&purchase.item).or_default() += u64::from(purchase.quantity);
        }
        wanted
    }

    /// The entries of those purchases.
    pub(super) fn open(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.entries.iter_mut().filter(|entry| entry.answer.is_none())
    }
}
