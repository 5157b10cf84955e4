//! What buyers are promised, where no fault is needed to show it.

use serde_json::json;

use crate::{
    on_each_ledger,
    support::{
        replica::{buyers, crowd},
        *,
    },
};

on_each_ledger!(
    items_share_one_limit_and_have_their_own_stock,
    a_buyer_who_races_themself_stays_within_the_limit,
    a_key_gets_the_same_order_whatever_has_become_of_the_sale,
    a_refusal_does_not_use_up_a_key,
    a_winner_is_never_told_sold_out,
    the_window_goes_by_the_ledgers_clock,
    a_201_outlives_the_replica,
    buyers_see_only_their_own_orders,
    buyer_ids_are_compared_exactly,
);

async fn items_share_one_limit_and_have_their_own_stock(stores: Stores) {
    let shop = Shop::open(stores, "[sales.shoes]\nstock = { 41 = 3, 42 = 9 }\nlimit_per_buyer = 3").await;
    let replica = shop.replica().await;
    let buy = |buyer, item, quantity| replica.buy(Buy::new("shoes", buyer).item(item).quantity(quantity));
    let first = buy("ann", "41", 2).await.created();
    assert_eq!(
        (&first.json["status"], &first.json["expires_at"], first.header("cache-control")),
        (&json!("confirmed"), &json!(null), "no-store")
    );
    assert_eq!(buy("ann", "42", 2).await.is(409, "limit_reached").json["orders"], json!([first.json]));
    buy("ann", "42", 1).await.created();
    assert_eq!(buy("bob", "42", 4).await.is(409, "limit_reached").json["orders"], json!([]));
    buy("bob", "41", 2).await.is(409, "not_enough_stock");
    buy("bob", "41", 1).await.created();
    let refusal = buy("cat", "41", 1).await.is(409, "sold_out");
    assert_eq!((refusal.header("content-type"), &refusal.json["status"]), ("application/problem+json", &json!(409)));
    buy("cat", "42", 3).await.created();
    let state = Request::get("/v1/sales/shoes").send(replica.port).await.ok();
    assert_eq!(state.header("cache-control"), "public, max-age=1");
    assert_eq!(
        ["state", "stock", "available", "held"].map(|field| state.json[field].clone()),
        [json!("open"), json!(12), json!(5), json!(0)]
    );
    assert_eq!(
        state.json["items"]["41"],
        json!({"state": "sold_out", "stock": 3, "available": 0, "sold": 3, "held": 0})
    );
    shop.verify().await;
}

async fn a_buyer_who_races_themself_stays_within_the_limit(stores: Stores) {
    let shop = Shop::open(stores, "[sales.a]\nstock = 100\nlimit_per_buyer = 3").await;
    let [a, b] = shop.replicas().await;
    let clicks = crowd(&[&a, &b], (0..40).map(|_| Buy::new("a", "ann"))).await;
    assert_eq!(tally(&clicks), "3 created, 37 limit_reached");
    let retries = crowd(&[&a, &b], (0..40).map(|_| Buy::new("a", "bob").key("one"))).await;
    assert_eq!(tally(&retries), "1 created, 39 ok");
    shop.verify().await;
}

async fn a_key_gets_the_same_order_whatever_has_become_of_the_sale(stores: Stores) {
    let file = "[sales.other]\nstock = 1\n[sales.a]\nstock = { x = 3, y = 0 }\nlimit_per_buyer = 'unlimited'\n";
    let shop = Shop::open(stores, file).await;
    let [a, b] = shop.replicas().await;
    let buy = |key| Buy::new("a", "ann").item("x").key(key);
    let orders = [a.buy(buy("first")).await.created(), a.buy(buy("second")).await.created()];
    let replays = async |strangers_hear: &str| {
        for replica in [&a, &b] {
            // Enough strangers for the closed view to be in use.
            eventually(strangers_hear, async || {
                replica.buy(Buy::new("a", "stranger").item("x")).await.outcome() == strangers_hear
            })
            .await;
            pause(100).await;
            for (key, order) in ["first", "second"].into_iter().zip(&orders) {
                assert_eq!(replica.buy(buy(key)).await.ok().json, order.json);
            }
            replica.buy(buy("first").quantity(2)).await.is(422, "key_reused");
            replica.buy(buy("second").item("y")).await.is(422, "key_reused");
        }
    };
    // Keys are each buyer's own, and each sale's.
    b.buy(Buy::new("a", "bob").item("x").key("first")).await.created();
    assert_ne!(b.buy(Buy::new("other", "ann").key("first")).await.created().id(), orders[0].id());
    replays("sold_out").await;
    shop.run(&["pause", "a"]).await.success();
    replays("paused").await;
    shop.edit(&format!("{file}ends_at = {}", in_ms(0)));
    replays("ended").await;
    shop.edit("[sales.other]\nstock = 1");
    replays("not_found").await;
    shop.verify().await;
}

async fn a_refusal_does_not_use_up_a_key(stores: Stores) {
    let shop = Shop::open(stores, "[sales.a]\nstock = 1").await;
    let [a, b] = shop.replicas().await;
    let taken = a.buy(Buy::new("a", "ann")).await.created();
    b.buy(Buy::new("a", "bob").key("k")).await.is(409, "sold_out");
    a.settle(&taken, "cancel").await.ok();
    eventually("the unit is back", async || b.buy(Buy::new("a", "bob").key("k")).await.status == 201).await;
    shop.verify().await;
}

/// The unit changes hands again and again, while strangers keep both closed views alive.
async fn a_winner_is_never_told_sold_out(stores: Stores) {
    let shop = Shop::open(stores, "[sales.a]\nstock = 1").await;
    let [a, b] = shop.replicas().await;
    let mut order = a.buy(Buy::new("a", "first")).await.created();
    for round in 0..6 {
        let (here, there) = if round % 2 == 0 { (&a, &b) } else { (&b, &a) };
        for _ in 0..3 {
            assert_eq!(tally(&crowd(&[&a, &b], buyers("a", 0..4)).await), "4 sold_out");
            pause(60).await;
        }
        here.settle(&order, "cancel").await.ok();
        let buy = Buy::new("a", format!("winner-{round}"));
        order = here.buy(buy.clone().key("k")).await.created();
        assert_eq!(there.buy(buy.clone()).await.is(409, "limit_reached").json["orders"], json!([order.json]));
        there.buy(buy.key("k")).await.ok();
    }
    shop.verify().await;
}

async fn the_window_goes_by_the_ledgers_clock(stores: Stores) {
    let shop = Shop::open(stores, "[sales.a]\nstock = 100_000\nstarts_at = 2100-01-01T00:00:00Z").await;
    let replica = shop.replica().await;
    assert_eq!(replica.state("a").await["state"], "scheduled");
    let (start, end) = (now_ms() + 3000, now_ms() + 4500);
    shop.edit(&format!("[sales.a]\nstock = 100_000\nstarts_at = {}\nends_at = {}", in_ms(3000), in_ms(4500)));
    for buyer in 0.. {
        let (sent, reply) = (now_ms(), replica.buy(Buy::new("a", buyer)).await);
        match reply.outcome() {
            "not_started" => assert!(sent <= start + 1 || parse_ms(&replica.state("a").await["starts_at"]) > end),
            "created" => assert!((start..=end + 1).contains(&parse_ms(&reply.json["created_at"]))),
            "ended" if now_ms() >= end => break,
            other => panic!("{other}"),
        }
        pause(5).await;
    }
    assert_eq!(replica.state("a").await["state"], "ended");
    assert!(shop.sold("a").await > 0);
    shop.verify().await;
}

async fn a_201_outlives_the_replica(stores: Stores) {
    let shop = Shop::open(stores, "[sales.a]\nstock = 30").await;
    let mut replica = shop.replica().await;
    assert_eq!(tally(&replica.crowd(buyers("a", 0..20)).await), "20 created");
    replica.process.restart().await;
    assert_eq!(tally(&replica.crowd(buyers("a", 0..50)).await), "10 created, 20 limit_reached, 20 sold_out");
    shop.verify().await;
}

async fn buyers_see_only_their_own_orders(stores: Stores) {
    let shop =
        Shop::open(stores, "[defaults]\nstock = 9\nlimit_per_buyer = 2\nhold_ttl = '1h'\n[sales.a]\n[sales.b]").await;
    let replica = shop.replica().await;
    let [first, second] =
        [replica.buy(Buy::new("a", "ann")).await.created(), replica.buy(Buy::new("a", "ann")).await.created()];
    replica.buy(Buy::new("b", "ann")).await.created();
    let ask =
        |method, path: String, buyer| Request::new(method, &format!("/v1/sales/{path}")).by(buyer).send(replica.port);
    assert_eq!(ask("GET", "a/orders".into(), "ann").await.ok().json, json!({"orders": [first.json, second.json]}));
    assert_eq!(
        ask("GET", format!("a/orders?after={}", first.id()), "ann").await.ok().json,
        json!({"orders": [second.json]})
    );
    assert_eq!(ask("GET", "a/orders".into(), "bob").await.ok().json, json!({"orders": []}));
    ask("GET", format!("a/orders/{}", first.id()), "bob").await.is(404, "not_found");
    ask("GET", format!("b/orders/{}", first.id()), "ann").await.is(404, "not_found");
    ask("POST", format!("a/orders/{}/cancel", first.id()), "bob").await.is(404, "not_found");
    ask("POST", format!("b/orders/{}/cancel", first.id()), "ann").await.is(404, "not_found");
    assert_eq!(ask("GET", format!("a/orders/{}", first.id()), "ann").await.ok().json, first.json);
    shop.verify().await;
}

async fn buyer_ids_are_compared_exactly(stores: Stores) {
    let shop = Shop::open(stores, "[sales.a]\nstock = 99").await;
    let replica = shop.replica().await;
    let ids = ["ann", "Ann", "änn", "0", "00", "' OR ''='", "{x}", "😀", "😁", &"x".repeat(127), &"x".repeat(128)];
    for expected in ["11 created", "11 limit_reached"] {
        assert_eq!(tally(&replica.crowd(ids.map(|id| Buy::new("a", id))).await), expected);
    }
    shop.verify().await;
}
