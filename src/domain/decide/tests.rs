use std::{assert_matches, time::Duration};

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::domain::{Action, LEASE, Rules, Settled, Settlement, Ticket, settle};

const ITEMS: [&str; 2] = ["a", "b"];

fn purchase(buyer: u8, item: &str, quantity: u32, key: i64) -> Purchase {
    Purchase { buyer: buyer.to_string().into(), item: item.into(), quantity, key: Key(key), ticket: None }
}

fn sale(stock: [u64; 2], limit: Option<u64>) -> Sale {
    let stock = ITEMS.map(Into::into).into_iter().zip(stock).collect();
    Sale::new(Rules { stock, limit, ..Rules::default() })
}

fn histories(orders: &[Order]) -> Histories {
    let mut histories = Histories::default();
    for order in orders {
        histories.entry(order.buyer.clone()).or_default().0.push(order.clone());
    }
    histories
}

fn buy(sale: &mut Sale, orders: &[Order], purchase: &Purchase, now: i64) -> Verdict {
    sale.catch_up(Time(now));
    decide(sale, histories(orders), [purchase].into_iter(), Time(now)).remove(0)
}

/// The rules with no counters: it recounts a list of (purchase, is live) for every question.
struct Model {
    stock: [u64; 2],
    limit: Option<u64>,
    orders: Vec<(Purchase, bool)>,
}

impl Model {
    fn units(&self, of: impl Fn(&Purchase) -> bool) -> u64 {
        let counted = self.orders.iter().filter(|(order, live)| *live && of(order));
        counted.map(|(order, _)| u64::from(order.quantity)).sum()
    }

    fn buy(&mut self, new: &Purchase) -> &'static str {
        if let Some((old, _)) = self.orders.iter().find(|(old, _)| (&old.buyer, old.key) == (&new.buyer, new.key)) {
            return if (&old.item, old.quantity) == (&new.item, new.quantity) { "replayed" } else { "key_reused" };
        }
        let wanted = u64::from(new.quantity);
        let owned = self.units(|old| old.buyer == new.buyer);
        let left = self.stock[usize::from(new.item == "b")] - self.units(|old| old.item == new.item);
        if owned + wanted > self.limit.unwrap_or(u64::MAX) && (owned > 0 || left > 0) {
            "limit_reached"
        } else if left == 0 {
            "sold_out"
        } else if left < wanted {
            "not_enough_stock"
        } else {
            self.orders.push((new.clone(), true));
            "created"
        }
    }
}

fn name(verdict: &Verdict) -> &'static str {
    match verdict {
        Verdict::Created(_) => "created",
        Verdict::Replayed(_) => "replayed",
        Verdict::Refused(Refusal::KeyReused) => "key_reused",
        Verdict::Refused(Refusal::LimitReached(_)) => "limit_reached",
        Verdict::Refused(Refusal::SoldOut) => "sold_out",
        Verdict::Refused(Refusal::NotEnoughStock) => "not_enough_stock",
        other => panic!("the model has no {other:?}"),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn batches_and_cancels_agree_with_a_recounting_model(
        stock in [0..12u64, 0..12u64],
        limit in prop::option::of(1..5u64),
        rounds in prop::collection::vec(
            (prop::collection::vec((0..6u8, 0..2usize, 1..4u32, 1..5i64), 0..10), any::<prop::sample::Index>()),
            1..8,
        ),
    ) {
        let mut sale = sale(stock, limit);
        let mut model = Model { stock, limit, orders: vec![] };
        let mut orders = vec![];
        for (round, (batch, cancelled)) in rounds.into_iter().enumerate() {
            let now = Time(round as i64 * 10_000);
            let batch: Vec<_> = batch.into_iter().map(|(b, i, q, k)| purchase(b, ITEMS[i], q, k)).collect();
            let verdicts = decide(&mut sale, histories(&orders), batch.iter(), now);
            for (purchase, verdict) in batch.iter().zip(verdicts) {
                prop_assert_eq!(name(&verdict), model.buy(purchase));
                if let Verdict::Created(order) = verdict {
                    prop_assert_eq!(order.is_first, orders.iter().all(|old: &Order| old.buyer != order.buyer));
                    orders.push(order);
                }
            }
            if !orders.is_empty() {
                let index = cancelled.index(orders.len());
                let order = orders[index].clone();
                let twice = [(); 2].map(|()| Settlement { order: order.id, action: Action::Cancel });
                let (mut settled, events) = settle(&mut sale, [(order.id.seq, order)].into(), &twice, now);
                prop_assert_eq!(events.len(), usize::from(model.orders[index].1));
                let Settled::Done(order) = settled.remove(1) else { panic!("not cancelled") };
                (orders[index], model.orders[index].1) = (order, false);
            }
            sale.catch_up(now);
            for item in ITEMS {
                prop_assert_eq!(sale.counts(item).sold, model.units(|order| order.item == item));
            }
        }
    }
}

#[test]
fn the_window_includes_its_start_and_not_its_end() {
    let mut sale = sale([5, 5], None);
    (sale.rules.starts_at, sale.rules.ends_at) = (Some(Time(10)), Some(Time(20)));
    let purchase = purchase(1, "a", 1, 1);
    assert_eq!(buy(&mut sale, &[], &purchase, 9), Verdict::Refused(Refusal::NotStarted));
    assert_eq!(name(&buy(&mut sale, &[], &purchase, 10)), "created");
    assert_eq!(buy(&mut sale, &[], &purchase, 20), Verdict::Refused(Refusal::Ended));
    // The seal holds even if the ledger's clock steps back.
    assert_eq!(buy(&mut sale, &[], &purchase, 19), Verdict::Refused(Refusal::Ended));
}

#[test]
fn a_reopened_item_waits_a_lease_from_the_transaction_after_the_one_that_reopened_it() {
    let mut sale = sale([0, 5], None);
    let mut rules = sale.rules.clone();
    rules.stock.insert("a".into(), 1);
    sale.set_rules(rules, Time(0));
    let reopened = purchase(1, "a", 1, 1);
    assert_matches!(buy(&mut sale, &[], &reopened, 5_000), Verdict::Wait(wait) if wait >= LEASE);
    assert_eq!(name(&buy(&mut sale, &[], &purchase(1, "b", 1, 2), 5_001)), "created");
    assert_matches!(buy(&mut sale, &[], &reopened, 5_300), Verdict::Wait(_));
    assert_eq!(name(&buy(&mut sale, &[], &reopened, 5_305)), "created");
}

#[test]
fn a_new_item_waits_as_a_reopened_one_does() {
    let mut sale = sale([5, 5], None);
    let mut rules = sale.rules.clone();
    rules.stock.insert("new".into(), 1);
    sale.set_rules(rules, Time(0));
    assert_matches!(buy(&mut sale, &[], &purchase(1, "new", 1, 1), 0), Verdict::Wait(wait) if wait >= LEASE);
    assert_eq!(name(&buy(&mut sale, &[], &purchase(1, "new", 1, 1), 305)), "created");
}

#[test]
fn a_lapsed_ticket_buys_nothing() {
    let mut purchase = purchase(1, "a", 1, 1);
    purchase.ticket = Some(Ticket::new(1, &purchase, Time(10)));
    assert_eq!(buy(&mut sale([1, 1], None), &[], &purchase, 10), Verdict::Refused(Refusal::TicketLapsed));
}

#[test]
fn a_hold_cannot_be_confirmed_at_its_deadline() {
    let mut sale = sale([1, 1], None);
    sale.rules.hold_ttl = Some(Duration::from_millis(100));
    let Verdict::Created(order) = buy(&mut sale, &[], &purchase(1, "a", 1, 1), 0) else { panic!() };
    let confirm = [Settlement { order: order.id, action: Action::Confirm }];
    let at = |now| settle(&mut sale.clone(), [(order.id.seq, order.clone())].into(), &confirm, Time(now)).0;
    assert_eq!(at(99), [Settled::Done(Order { status: Status::Confirmed, ..order.clone() })]);
    assert_eq!(at(100), [Settled::WrongStatus(Order { status: Status::Expired, ..order.clone() })]);
}
