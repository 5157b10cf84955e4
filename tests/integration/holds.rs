//! Holding a unit while a payment takes its time.

use futures_util::future::join_all;
use serde_json::json;

use crate::{
    on_each_ledger,
    support::{replica::buyers, *},
};

on_each_ledger!(
    each_order_settles_once,
    confirm_cancel_and_expiry_race_to_one_outcome,
    a_late_payment_is_refused_after_expiry_and_resale,
    holds_expire_after_every_replica_was_down,
);

async fn each_order_settles_once(stores: Stores) {
    let shop = Shop::open(stores, "[sales.a]\nstock = 2\nhold_ttl = '10m'").await;
    let replica = shop.replica().await;
    let (paid, dropped) =
        (replica.buy(Buy::new("a", "ann").key("k")).await.created(), replica.buy(Buy::new("a", "bob")).await.created());
    assert_eq!(parse_ms(&paid.json["expires_at"]) - parse_ms(&paid.json["created_at"]), 600_000);
    assert_eq!((&paid.json["status"], &replica.state("a").await["held"]), (&json!("held"), &json!(2)));
    replica.admin("POST", "a", "pause").await.ok();
    let steps = [
        (&paid, "confirm", 200, "confirmed"),
        (&paid, "give_up", 409, "confirmed"),
        (&dropped, "give_up", 200, "cancelled"),
        (&dropped, "confirm", 409, "cancelled"),
        (&dropped, "cancel", 200, "cancelled"),
        (&paid, "cancel", 200, "cancelled"),
    ];
    for (order, action, status, becomes) in steps.into_iter().flat_map(|step| [step, step]) {
        let reply = replica.settle(order, action).await.is(status, if status == 200 { "ok" } else { "wrong_status" });
        assert_eq!(reply.json.get("order").unwrap_or(&reply.json)["status"], becomes, "{action}");
    }
    let kinds: Vec<_> = replica.events("a").await.iter().map(|event| event["type"].clone()).collect();
    assert_eq!(kinds, ["created", "created", "confirmed", "cancelled", "cancelled"]);
    replica.admin("POST", "a", "resume").await.ok();
    assert_eq!(replica.buy(Buy::new("a", "ann").key("k")).await.ok().json["status"], "cancelled");
    // The units and the buyers' limits are free again.
    assert_eq!(tally(&replica.crowd([Buy::new("a", "ann"), Buy::new("a", "bob")]).await), "2 created");
    shop.verify().await;
}

async fn confirm_cancel_and_expiry_race_to_one_outcome(stores: Stores) {
    let sales: Vec<_> = (0..30).map(|number| format!("s{number}")).collect();
    let file: String = sales.iter().map(|sale| format!("[sales.{sale}]\nstock = 1\nhold_ttl = '1s'\n")).collect();
    let shop = Shop::open(stores, &file).await;
    let [a, b, c] = shop.replicas().await;
    let race = async |(number, sale): (i64, &String)| {
        let order = a.buy(Buy::new(sale, "ann")).await.created();
        // From a little before the deadline to a little after.
        pause((parse_ms(&order.json["expires_at"]) - now_ms() - 100 + number * 4).max(0) as u64).await;
        let (confirm, give_up) = tokio::join!(b.settle(&order, "confirm"), c.settle(&order, "give_up"));
        let events = a.events(sale).await;
        assert_eq!(events.len(), 2, "{events:?}");
        let outcome = &events[1]["type"];
        assert_eq!([confirm.status == 200, give_up.status == 200], [outcome == "confirmed", outcome == "cancelled"]);
        let returned = u64::from(outcome != "confirmed");
        for replica in [&a, &b, &c] {
            replica.shows(sale, "available", returned).await;
        }
        let state = c.state(sale).await;
        assert_eq!((&state["sold"], &state["held"]), (&json!(1 - returned), &json!(0)));
    };
    join_all((0..).zip(&sales).map(race)).await;
    shop.verify().await;
}

async fn a_late_payment_is_refused_after_expiry_and_resale(stores: Stores) {
    let shop = Shop::open(stores, "[sales.a]\nstock = 1\nhold_ttl = '1500ms'").await;
    let [a, b] = shop.replicas().await;
    let late = a.buy(Buy::new("a", "ann")).await.created();
    let mut resold = Reply::default();
    eventually("the unit is on sale again", async || {
        resold = b.buy(Buy::new("a", "bob")).await;
        resold.status == 201
    })
    .await;
    b.settle(&resold, "confirm").await.ok();
    assert!(parse_ms(&resold.json["created_at"]) >= parse_ms(&late.json["expires_at"]));
    assert_eq!(a.settle(&late, "confirm").await.is(409, "wrong_status").json["order"]["status"], "expired");
    assert_eq!(shop.sold("a").await, 1);
    shop.verify().await;
}

async fn holds_expire_after_every_replica_was_down(stores: Stores) {
    let file = |ttl| format!("[sales.a]\nstock = 700\nhold_ttl = '{ttl}'\nstrategy = 'row_lock'");
    let shop = Shop::open(stores, &file("1h")).await;
    let mut replica = shop.replica().await;
    // An earlier hold with a later deadline must not stand in the way.
    replica.buy(Buy::new("a", "patient")).await.created();
    shop.edit(&file("4s"));
    replica.process.restart().await;
    for wave in 0..6 {
        assert_eq!(tally(&replica.crowd(buyers("a", wave * 100..wave * 100 + 100)).await), "100 created");
    }
    replica.process.kill();
    pause(4000).await;
    shop.edit("[sales.other]\nstock = 1");
    replica.process.restart().await;
    eventually("the holds expire", async || shop.sold("a").await == 1).await;
    shop.verify().await;
}
