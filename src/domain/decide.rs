//! Who gets the units.

use foldhash::{HashMap, HashSet, HashSetExt};

use super::{Buyer, Key, Order, OrderId, Purchase, Refusal, Sale, Status, Time, Verdict};

/// The most orders that a `limit_reached` refusal lists.
const LISTED_ORDERS: usize = 100;

/// Those of one buyer's orders that bear on a decision: the first, those with the keys being
/// asked about and, in a sale with a limit, the live ones. Oldest first.
#[derive(Clone, Debug, Default)]
pub struct History(pub Vec<Order>);

pub type Histories = HashMap<Buyer, History>;

impl History {
    pub fn with_key(&self, key: Key) -> Option<&Order> {
        self.0.iter().find(|order| order.key == key)
    }

    pub fn limit_reached(&self) -> Refusal {
        Refusal::LimitReached(self.live().take(LISTED_ORDERS).cloned().collect())
    }

    fn live(&self) -> impl Iterator<Item = &Order> {
        self.0.iter().filter(|order| order.status.is_live())
    }
}

/// The verdict on a purchase that makes no new order, or `None` if it may have one.
pub fn judge(sale: &Sale, histories: &Histories, purchase: &Purchase, now: Time) -> Option<Verdict> {
    let stranger = History::default();
    let history = histories.get(&purchase.buyer).unwrap_or(&stranger);
    if let Some(order) = history.with_key(purchase.key) {
        return Some(purchase.repeat_of(order));
    }
    match refusal(sale, history, purchase, now) {
        Some(refusal) => Some(Verdict::Refused(refusal)),
        None => sale.reopens_in(&purchase.item, now).map(Verdict::Wait),
    }
}

fn refusal(sale: &Sale, history: &History, purchase: &Purchase, now: Time) -> Option<Refusal> {
    let wanted = u64::from(purchase.quantity);
    let owned: u64 = history.live().map(|order| u64::from(order.quantity)).sum();
    let over_limit = sale.rules.limit.is_some_and(|limit| owned + wanted > limit);
    match sale.closure(&purchase.item, now) {
        _ if purchase.ticket.is_some_and(|ticket| ticket.deadline <= now) => Some(Refusal::TicketLapsed),
        // A winner hears of their orders, whatever has become of the sale since.
        Some(closed) if closed == Refusal::UnknownItem || !(over_limit && owned > 0) => Some(closed),
        _ if over_limit => Some(history.limit_reached()),
        _ if wanted > sale.available(&purchase.item) => Some(Refusal::NotEnoughStock),
        _ => None,
    }
}

/// Decides a batch in order of arrival, and counts the new orders into `sale`.
pub fn decide<'a>(
    sale: &mut Sale,
    mut histories: Histories,
    purchases: impl ExactSizeIterator<Item = &'a Purchase> + Clone,
    now: Time,
) -> Vec<Verdict> {
    // Nearly every buyer asks just once in a batch, and their new order bears on nothing else in it.
    let mut buyers = HashSet::with_capacity(purchases.len());
    let repeaters: HashSet<_> =
        purchases.clone().map(|purchase| &purchase.buyer).filter(|buyer| !buyers.insert(*buyer)).collect();
    let verdict = |purchase: &Purchase| {
        judge(sale, &histories, purchase, now).unwrap_or_else(|| {
            let is_first = histories.get(&purchase.buyer).is_none_or(|history| history.0.is_empty());
            let order = sell(sale, purchase, is_first, now);
            if repeaters.contains(&purchase.buyer) {
                histories.entry(purchase.buyer.clone()).or_default().0.push(order.clone());
            }
            Verdict::Created(order)
        })
    };
    purchases.map(verdict).collect()
}

impl Sale {
    /// Makes an order with no check at all, which is how the unguarded control oversells.
    pub fn sell_unchecked(&mut self, purchase: &Purchase, now: Time) -> Order {
        sell(self, purchase, false, now)
    }
}

fn sell(sale: &mut Sale, purchase: &Purchase, is_first: bool, now: Time) -> Order {
    let expires_at = sale.rules.hold_ttl.map(|ttl| now + ttl);
    let units = u64::from(purchase.quantity);
    let counts = sale.counts_mut(&purchase.item);
    counts.sold += units;
    if let Some(deadline) = expires_at {
        counts.held += units;
        let next = &mut sale.state.next_expiry;
        *next = Some(next.map_or(deadline, |next| next.min(deadline)));
    }
    sale.state.selling = Some((sale.state.selling.map_or(now, |(first, _)| first), now));
    Order {
        id: OrderId { token: sale.token, seq: sale.next_seq() },
        buyer: purchase.buyer.clone(),
        item: purchase.item.clone(),
        quantity: purchase.quantity,
        status: Status::at_creation(expires_at),
        key: purchase.key,
        is_first,
        created_at: now,
        expires_at,
    }
}

#[cfg(test)]
mod tests;
