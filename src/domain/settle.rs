//! What becomes of an order after it is made.

use std::collections::BTreeMap;

use super::{Buyer, Event, Order, OrderId, Sale, Status, Time};

#[derive(Clone, Debug)]
pub struct Settlement {
    pub order: OrderId,
    pub action: Action,
}

#[derive(Clone, Debug)]
pub enum Action {
    Confirm,
    /// The shop cancels a held or confirmed order.
    Cancel,
    /// A buyer gives up a hold of their own.
    GiveUp(Buyer),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Settled {
    /// The order has the status that was asked for, now or from before.
    Done(Order),
    WrongStatus(Order),
    NotFound,
}

/// Settles a batch in order of arrival. `orders` holds the named orders, by sequence number.
pub fn settle(
    sale: &mut Sale,
    mut orders: BTreeMap<i64, Order>,
    settlements: &[Settlement],
    now: Time,
) -> (Vec<Settled>, Vec<Event>) {
    let mut events = Vec::new();
    let outcome = |settlement: &Settlement| {
        let order = orders.get_mut(&settlement.order.seq).filter(|order| order.id == settlement.order);
        let Some(order) = order else { return Settled::NotFound };
        let (target, undoes_confirmed) = match &settlement.action {
            Action::Confirm => (Status::Confirmed, false),
            Action::Cancel => (Status::Cancelled, true),
            Action::GiveUp(buyer) if *buyer == order.buyer => (Status::Cancelled, false),
            Action::GiveUp(_) => return Settled::NotFound,
        };
        if order.is_overdue(now) {
            events.push(change(sale, order, Status::Expired));
        } else if order.status == Status::Held || (order.status == Status::Confirmed && undoes_confirmed) {
            events.push(change(sale, order, target));
        }
        match order.status == target {
            true => Settled::Done(order.clone()),
            false => Settled::WrongStatus(order.clone()),
        }
    };
    (settlements.iter().map(outcome).collect(), events)
}

/// Expires those of `orders` that are overdue.
pub fn expire(sale: &mut Sale, orders: Vec<Order>, now: Time) -> Vec<Event> {
    let overdue = orders.into_iter().filter(|order| order.is_overdue(now));
    overdue.map(|mut order| change(sale, &mut order, Status::Expired)).collect()
}

/// Moves a live order to another status.
fn change(sale: &mut Sale, order: &mut Order, status: Status) -> Event {
    let units = u64::from(order.quantity);
    let was_sold_out = sale.available(&order.item) == 0;
    let counts = sale.counts_mut(&order.item);
    if order.status == Status::Held {
        counts.held = counts.held.saturating_sub(units);
    }
    if !status.is_live() {
        counts.sold = counts.sold.saturating_sub(units);
        counts.reopening |= was_sold_out;
    }
    order.status = status;
    Event { seq: sale.next_seq(), order: order.clone() }
}
