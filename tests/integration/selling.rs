//! A crowd, a few units, and exactly the stock sold.

use crate::{
    on_each_ledger,
    support::{
        process::run,
        replica::{buyers, crowd},
        *,
    },
};

const CONSOLES: &str = "[sales.console]\nstock = 150\npreload = 1000";

on_each_ledger!(a_crowd_buys_exactly_the_stock, two_replicas_share_one_stock, http_1_0_clients_keep_their_connections);

async fn a_crowd_buys_exactly_the_stock(stores: Stores) {
    let shop = Shop::open(stores, CONSOLES).await;
    let replica = shop.replica().await;
    assert_eq!(tally(&replica.crowd(buyers("console", 0..1001)).await), "150 created, 851 sold_out");
    assert_eq!(shop.orders().await.len(), 150);
    assert_eq!(replica.metric("purchases_total{sale=\"console\",outcome=\"sold_out\"}").await, 851.0);
    assert_eq!(replica.metric("sale_sold{sale=\"console\"}").await, 150.0);
    shop.verify().await;
}

async fn two_replicas_share_one_stock(stores: Stores) {
    let shop = Shop::open(stores, CONSOLES).await;
    let [a, b] = shop.replicas().await;
    assert_eq!(tally(&crowd(&[&a, &b], buyers("console", 0..1001)).await), "150 created, 851 sold_out");
    assert_eq!(shop.orders().await.len(), 150);
    shop.verify().await;
}

async fn http_1_0_clients_keep_their_connections(stores: Stores) {
    let shop = Shop::open(stores, "[sales.a]\nstock = 40\nlimit_per_buyer = 'unlimited'").await;
    let replica = shop.replica().await;
    let url = format!("http://127.0.0.1:{}/v1/sales/a/orders", replica.port);
    let report = run("ab", &["-n", "300", "-c", "100", "-k", "-m", "POST", "-H", "Buyer-Id: ab", &url]).await.success();
    assert_contains(&report, "Keep-Alive requests:    300");
    assert_contains(&report, "Non-2xx responses:      260");
    assert_eq!(shop.orders().await.len(), 40);
    shop.run(&["audit"]).await.success();
}

#[tokio::test]
async fn a_wrong_counter_changes_nothing() {
    let shop = Shop::open(Stores::DatabaseAndRedis, CONSOLES).await;
    let replica = shop.replica().await;
    let key = shop.redis().key("counter:").await;
    assert_eq!(shop.redis().get::<u64>(&format!("GET {key}")).await, 150);
    let wrongs = ["SET {} 100000", "SET {} 0", "SET {} -5", "SET {} 3", "DEL {}"];
    for (round, wrong) in wrongs.iter().enumerate() {
        shop.redis().run(&wrong.replace("{}", &key)).await;
        assert_eq!(
            tally(&replica.crowd(buyers("console", round * 20..round * 20 + 20)).await),
            "20 created",
            "{wrong}"
        );
    }
    let meddle = async {
        for wrong in wrongs.iter().cycle() {
            shop.redis().run(&wrong.replace("{}", &key)).await;
        }
    };
    tokio::select! {
        replies = replica.crowd(buyers("console", 100..1001)) => assert_eq!(tally(&replies), "50 created, 851 sold_out"),
        () = meddle => {}
    }
    shop.verify().await;
}

#[tokio::test]
async fn losers_cost_no_io() {
    let file = format!(
        "[defaults]\nstock = 1\n[sales.gone]\n[sales.paused]\n[sales.early]\nstarts_at = {}\n[sales.late]\nends_at = {}",
        in_ms(600_000),
        in_ms(-1000)
    );
    let shop = Shop::open(Stores::DatabaseAndRedis, &file).await;
    let replica = shop.replica().await;
    replica.buy(Buy::new("gone", "winner")).await.created();
    replica.admin("POST", "paused", "pause").await.ok();
    // A purchase that reaches either store is part of a batch.
    let batches = async || replica.metric("batch_size_count").await;
    for (sale, code) in [("gone", "sold_out"), ("paused", "paused"), ("early", "not_started"), ("late", "ended")] {
        eventually("a crowd of losers makes no batch", async || {
            let before = batches().await;
            assert_eq!(tally(&replica.crowd(buyers(sale, 0..50)).await), format!("50 {code}"));
            batches().await == before
        })
        .await;
    }
    replica.buy(Buy::new("gone", "winner")).await.is(409, "limit_reached");
    shop.verify().await;
}

#[tokio::test]
async fn the_view_finds_a_sales_orders_by_name_in_any_script() {
    let shop = Shop::open(Stores::Database, "[sales.\"秒杀 / 1'\"]\nstock = { \"红'; --\" = 1 }").await;
    let replica = shop.replica().await;
    let order = replica.buy(Buy::new("秒杀 / 1'", "张三\\'").item("红'; --")).await.created();
    let rows =
        shop.query("SELECT id, status FROM flashgate_orders WHERE sale = '秒杀 / 1''' AND item = '红''; --'").await;
    assert_eq!(rows, [[order.id(), "confirmed"]]);
    assert!(shop.query("SHOW TABLES").await.iter().all(|table| table[0].starts_with("flashgate_")));
    shop.verify().await;
}
