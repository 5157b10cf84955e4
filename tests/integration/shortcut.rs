//! A replica that decides from the row that it knows must find out when that row is stale.

use mysql_async::prelude::Queryable;

use crate::{
    on_each_ledger,
    support::{
        database::Database,
        proxy::{Proxy, Trap},
        replica::buyers,
        *,
    },
};

on_each_ledger!(a_row_that_has_just_changed_is_never_sold_from);

async fn a_row_that_has_just_changed_is_never_sold_from(stores: Stores) {
    let shop = Shop::open(stores, "[sales.a]\nstock = 100\nstrategy = 'group_commit'").await;
    let [ours, other] = shop.replicas().await;
    let mut strangers = buyers("a", 0..100);
    for _ in 0..5 {
        ours.buy(strangers.next().unwrap()).await.created();
        ours.buy(strangers.next().unwrap()).await.created();
        other.buy(strangers.next().unwrap()).await.created();
    }
    ours.buy(strangers.next().unwrap()).await.created();
    ours.buy(Buy::new("a", "ann")).await.created();
    ours.buy(Buy::new("a", "ann")).await.is(409, "limit_reached");
    ours.buy(strangers.next().unwrap()).await.created();
    other.admin("POST", "a", "pause").await.ok();
    ours.buy(strangers.next().unwrap()).await.is(409, "paused");
    assert_eq!(shop.sold("a").await, 18);
    shop.verify().await;
}

#[tokio::test]
async fn the_same_version_with_other_contents_is_not_the_same_row() {
    let shop = Shop::open(Stores::Database, "[sales.a]\nstock = 9").await;
    let proxy = Proxy::to(shop.database().process.port).await;
    let url = Database::url_through(proxy.port);
    let replica = shop.replica_with(|serve| serve.env("FLASHGATE_DATABASE__URL", url)).await;
    replica.buy(Buy::new("a", "ann")).await.created();
    // This shows that the second purchase takes the shortcut, and that its lost reply is made good.
    proxy.arm("ROW_COUNT()", Trap::CutReply);
    replica.buy(Buy::new("a", "bob")).await.created();
    assert_eq!(replica.metric("ledger_faults_total").await, 1.0);
    replica.buy(Buy::new("a", "cat")).await.created();

    shop.query("UPDATE flashgate_sales SET state = REPLACE(state, '\"paused\":false', '\"paused\":true')").await;
    replica.buy(Buy::new("a", "dan")).await.is(409, "paused");
    assert_eq!(shop.sold("a").await, 3);
    shop.verify().await;
}

#[tokio::test]
async fn a_purchase_that_wins_the_lock_after_the_end_is_refused() {
    let end = now_ms() + 8000;
    let shop = Shop::open(Stores::Database, &format!("[sales.a]\nstock = 9\nends_at = {}", in_ms(8000))).await;
    let replica = shop.replica().await;
    replica.buy(Buy::new("a", "ann")).await.created();
    let mut rival = shop.database().lock_sales().await;
    eventually("the end is near", async || now_ms() > end - 700).await;
    let release = async {
        eventually("the end has passed", async || now_ms() > end + 100).await;
        rival.query_drop("ROLLBACK").await.unwrap();
    };
    tokio::join!(replica.buy(Buy::new("a", "bob")), release).0.is(409, "ended");
    shop.verify().await;
}
