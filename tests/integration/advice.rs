//! When a batch waits for Redis's advice, and whom that advice keeps from the sale's lock.

use crate::support::{
    proxy::{Flow, Proxy},
    replica::buyers,
    *,
};

/// A replica whose way to Redis can be stalled for longer than any test takes.
async fn behind_a_proxy(stock: u64) -> (Shop, Proxy, Replica) {
    let file = format!("server.request_timeout = '30s'\nredis.timeout = '20s'\n[sales.a]\nstock = {stock}");
    let shop = Shop::open(Stores::DatabaseAndRedis, &file).await;
    let proxy = Proxy::to(shop.redis().process.port).await;
    let url = format!("redis://127.0.0.1:{}", proxy.port);
    let replica = shop.replica_with(|serve| serve.env("FLASHGATE_REDIS__URL", url)).await;
    replica.metric_becomes("gate_units", stock as f64).await;
    (shop, proxy, replica)
}

#[tokio::test]
async fn a_lone_purchase_commits_while_redis_is_asked() {
    let (shop, proxy, replica) = behind_a_proxy(9).await;
    proxy.set(Flow::Stalled);
    let meanwhile = async {
        eventually("the order is committed", async || shop.sold("a").await == 1).await;
        proxy.set(Flow::Open);
    };
    tokio::join!(replica.buy(Buy::new("a", "ann")), meanwhile).0.created();
    assert_eq!(replica.metric("redis_faults_total").await, 0.0);
    replica.metric_becomes("gate_units", 8.0).await;
    // The same for a buyer who is back, whose reserved unit then goes back too.
    replica.buy(Buy::new("a", "ann")).await.is(409, "limit_reached");
    assert_eq!(replica.metric("compensations_total").await, 1.0);
    shop.verify().await;
}

#[tokio::test]
async fn a_crowd_waits_for_redis_only_where_units_are_scarce() {
    for (stock, sold_meanwhile) in [(1000, 11), (20, 1)] {
        let (shop, proxy, replica) = behind_a_proxy(stock).await;
        let rival = shop.database().lock_sales().await;
        let crowd = async {
            // Once Redis has answered for the first, a crowd gathers behind it.
            for stage in ["dedup", "reserve"] {
                replica.metric_becomes(&format!("stage_duration_seconds_count{{stage=\"{stage}\"}}"), 1.0).await;
            }
            replica.crowd(buyers("a", 0..10)).await
        };
        let meanwhile = async {
            replica.metric_becomes("queue_depth", 10.0).await;
            proxy.set(Flow::Stalled);
            drop(rival);
            replica.metric_becomes("batch_size_count", 2.0).await;
            eventually("the orders are committed", async || shop.sold("a").await >= sold_meanwhile).await;
            pause(300).await;
            assert_eq!(shop.sold("a").await, sold_meanwhile);
            proxy.set(Flow::Open);
        };
        let (first, crowd, ()) = tokio::join!(replica.buy(Buy::new("a", "first")), crowd, meanwhile);
        first.created();
        assert_eq!(tally(&crowd), "10 created");
        replica.metric_becomes("gate_units", (stock - 11) as f64).await;
        shop.verify().await;
    }
}

/// The lock is another's meanwhile, so only an answer that needs no lock can come.
async fn is_known_at(replica: &Replica, shop: &Shop, buyer: &str) {
    let _rival = shop.database().lock_sales().await;
    replica.buy(Buy::new("a", buyer)).await.is(409, "limit_reached");
}

#[tokio::test]
async fn a_buyer_who_is_back_is_answered_without_the_lock_by_each_replica_that_has_heard() {
    let mut shop = Shop::open(Stores::DatabaseAndRedis, "redis.timeout = '2s'\n[sales.a]\nstock = 99").await;
    let [a, b] = shop.replicas().await;
    a.buy(Buy::new("a", "ann")).await.created();
    is_known_at(&a, &shop, "ann").await;
    let calls: String = shop.redis().get("INFO commandstats").await;
    assert!(calls.contains("append") && !calls.contains("getrange"), "a replica reads back its own buyers: {calls}");
    // A replica hears of the others' buyers with each batch of its own.
    b.buy(Buy::new("a", "bob")).await.created();
    is_known_at(&b, &shop, "ann").await;
    // Until then, the ledger finds them out.
    a.buy(Buy::new("a", "bob")).await.is(409, "limit_reached");
    shop.redis.as_mut().unwrap().process.kill();
    b.buy(Buy::new("a", "cat")).await.created();
    is_known_at(&b, &shop, "cat").await;
    shop.verify().await;
}

#[tokio::test]
async fn a_full_log_of_buyers_starts_again_and_is_still_followed() {
    // With batches of one, every purchase waits for the news.
    let file = "redis.timeout = '2s'\nstrategies.redis_counter.batch_size = 1\n[sales.a]\nstock = 99";
    let shop = Shop::open(Stores::DatabaseAndRedis, file).await;
    let [a, b] = shop.replicas().await;
    a.buy(Buy::new("a", "ann")).await.created();
    let log = shop.redis().key("seen-log").await;
    shop.redis().get::<u64>(&format!("SETRANGE {log} {} x", (1 << 20) - 17)).await;
    a.buy(Buy::new("a", "late")).await.created();
    shop.redis().run("CONFIG RESETSTAT").await;
    is_known_at(&b, &shop, "late").await;
    let stats: ::redis::InfoDict = shop.redis().get("INFO stats").await;
    assert!(stats.get::<u64>("total_net_output_bytes").unwrap() < 140_000, "only the newest are read");
    a.buy(Buy::new("a", "bob")).await.created();
    assert_eq!(shop.redis().get::<u64>(&format!("STRLEN {log}")).await, 8);
    is_known_at(&b, &shop, "bob").await;
    shop.verify().await;
}
