//! The event feed.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    on_each_ledger,
    support::{replica::buyers, *},
};

on_each_ledger!(a_reader_rebuilds_exactly_the_orders, events_show_the_order_as_it_was_then);

async fn a_reader_rebuilds_exactly_the_orders(stores: Stores) {
    let shop = Shop::open(stores, "[sales.a]\nstock = 150\nhold_ttl = '700ms'").await;
    let replicas: [Replica; 3] = shop.replicas().await;
    let shopper = async |number: usize| {
        let replica = &replicas[number % 3];
        for (visit, buy) in buyers("a", number * 100..number * 100 + 25).enumerate() {
            let order = replica.buy(buy).await;
            if let (201, Some(action)) = (order.status, ["confirm", "give_up", "cancel"].get(visit % 4)) {
                replicas[visit % 3].settle(&order, action).await;
            }
        }
    };
    let shoppers = async {
        futures_util::future::join_all((0..18).map(shopper)).await;
        eventually("no hold is left", async || shop.orders().await.iter().all(|order| order.status != "held")).await;
    };
    let (copy, cursor) = (parking_lot::Mutex::new(BTreeMap::<String, Value>::new()), std::cell::Cell::new(0));
    let read_page = async |wait: u8| {
        let path = format!("events?after={}&limit=7&wait={wait}", cursor.get());
        let page = replicas[cursor.get() as usize % 3].admin("GET", "a", &path).await.ok();
        for event in page.json["events"].as_array().unwrap() {
            assert_eq!(event["seq"], cursor.replace(cursor.get() + 1) + 1, "an event was skipped");
            let known = copy.lock().insert(event["order"]["id"].as_str().unwrap().into(), event["order"].clone());
            assert_eq!(known.is_none(), event["type"] == "created");
        }
        page.json["events"] != json!([])
    };
    tokio::select! {
        () = shoppers => {}
        () = async { loop { read_page(1).await; } } => {}
    }
    while read_page(0).await {}
    let orders = shop.orders().await;
    assert_eq!(copy.lock().len(), orders.len());
    for order in &orders {
        let copied = &copy.lock()[&order.id];
        assert!(order.is(copied) && copied["status"] == order.status, "{order:?} is not {copied}");
        assert_eq!(order.expires_at, copied["expires_at"].is_string().then(|| parse_ms(&copied["expires_at"])));
    }
    assert!(
        ["confirmed", "cancelled", "expired"].iter().all(|status| orders.iter().any(|order| order.status == *status))
    );
    shop.verify().await;
}

async fn events_show_the_order_as_it_was_then(stores: Stores) {
    let shop = Shop::open(stores, "[sales.a]\nstock = 1\nhold_ttl = '1h'").await;
    let [a, b] = shop.replicas().await;
    let buy = async {
        pause(200).await;
        a.buy(Buy::new("a", "ann")).await.created()
    };
    let (long_poll, order) = tokio::join!(b.admin("GET", "a", "events?wait=15"), buy);
    assert_eq!(long_poll.ok().json, json!({"events": [{"seq": 1, "type": "created", "order": order.json}]}));
    let states = [order.json.clone(), a.settle(&order, "confirm").await.json, a.settle(&order, "cancel").await.json];
    assert_eq!(Vec::from_iter(b.events("a").await.iter().map(|event| event["order"].clone())), states);
    for query in ["after=-1", "after=x", "limit=0", "wait=31"] {
        b.admin("GET", "a", &format!("events?{query}")).await.is(400, "invalid_request");
    }
    assert_eq!(
        b.admin("GET", "a", &format!("events?after={0}&limit={0}", i64::MAX)).await.ok().json["events"],
        json!([])
    );
    shop.verify().await;
}
