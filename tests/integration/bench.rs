//! `flashgate bench`. Its rates are for people; these tests look at its counts.

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{process::Process, *};

#[tokio::test]
async fn with_no_flags_it_touches_no_store_and_says_what_it_skipped() {
    let shop = Shop::open(Stores::DatabaseAndRedis, "[sales.a]\nstock = 1").await;
    let table = shop.run(&["bench", "--buyers", "200", "--stock", "50"]).await.success();
    for expected in [
        "oversold",
        "orders/s",
        "█",
        "group_commit",
        "unguarded",
        "Skipped redis_counter",
        "--redis-url and --database-url",
    ] {
        assert_contains(&table, expected);
    }
    assert!(shop.query("SHOW TABLES").await.is_empty());
    assert_eq!(std::fs::read_dir(shop.folder()).unwrap().count(), 1);
}

#[tokio::test]
async fn it_races_every_strategy_and_leaves_nothing() {
    let shop = Shop::open(Stores::DatabaseAndRedis, "[sales.a]\nstock = 1").await;
    let (database, redis) = (shop.database().url(), shop.redis().url());
    let report = shop.run(&["bench", "--json", "--database-url", &database, "--redis-url", &redis]).await.success();
    let report: Value = serde_json::from_str(&report).unwrap();
    let results = report["results"].as_array().unwrap();
    assert_eq!(results.len(), STRATEGIES.len() + 1);
    for row in results {
        assert!(row["unsold"] == 0 && row["failed"] == 0, "{row}");
        assert_eq!(row["sold"] == 150, row["strategy"] != "unguarded", "{row}");
    }
    assert!(shop.query("SHOW TABLES").await.is_empty());
    assert!(shop.redis().keys("*").await.is_empty());
}

#[tokio::test]
async fn interrupted_beside_a_real_sale_it_removes_only_its_own() {
    let shop = Shop::open(Stores::DatabaseAndRedis, "[sales.a]\nstock = 2").await;
    let replica = shop.replica().await;
    replica.buy(Buy::new("a", "ann")).await.created();
    let (database, redis) = (shop.database().url(), shop.redis().url());
    let crowd = ["--buyers", "100000000", "--stock", "100000000", "--connections", "20"];
    let command = shop.command(&[&["bench", "--database-url", &database, "--redis-url", &redis], &crowd[..]].concat());
    let mut bench = Process::spawn(command, 0, shop.folder());
    eventually("it is selling", async || shop.orders().await.len() > 1).await;
    bench.signal(Signal::INT);
    assert_eq!(bench.exit().await.code(), Some(1));
    for table in ["sales", "runs", "order_rows"] {
        assert_eq!(shop.query(&format!("SELECT COUNT(*) FROM flashgate_{table}")).await, [["1"]], "{table}");
    }
    assert_eq!(shop.redis().keys("*").await.len(), 2);
    replica.buy(Buy::new("a", "bob")).await.created();
    shop.verify().await;
}
