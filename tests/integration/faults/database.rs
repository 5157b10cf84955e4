use mysql_async::{Conn, Opts, OptsBuilder, prelude::Queryable};

use super::Scene;
use crate::support::{
    database::Database,
    proxy::{Flow, Proxy, Trap},
    *,
};

const ORDERS: &str = "INSERT INTO flashgate_order_rows";

/// A purchase must get its 503, and not hang or be told no.
async fn is_unavailable(replica: &Replica) {
    let buy = async || replica.buy(Buy::new("row_lock", "during the outage").item("plenty")).await;
    let mut reply = buy().await;
    // The commit that runs into the outage may have been sent. No later one is.
    if reply.outcome() == "outcome_unknown" {
        reply = buy().await;
    }
    assert_eq!(reply.is(503, "unavailable").header("retry-after"), "1");
}

#[tokio::test]
async fn the_database_is_killed_and_restarted() {
    let mut scene = Scene::start().await;
    scene.shop.database.as_mut().unwrap().process.kill();
    is_unavailable(&scene.replicas[1]).await;
    assert_eq!(
        (scene.replicas[1].get("/readyz").await.status, scene.replicas[1].get("/healthz").await.status),
        (503, 200)
    );
    scene.shop.database.as_mut().unwrap().process.restart().await;
    scene.replicas[1].ready().await;
    scene.finish().await;
}

#[tokio::test]
async fn replies_to_commits_are_dropped() {
    let scene = Scene::start().await;
    for pattern in [ORDERS, "INSERT INTO flashgate_events"] {
        for trap in [Trap::CutReply; 8].into_iter().chain([Trap::SwallowReply]) {
            scene.to_database.spring(pattern, trap).await;
        }
    }
    scene.to_database.spring(ORDERS, Trap::CutEverything).await;
    let is_unknown =
        async || scene.shop.history.lock().purchases.iter().any(|e| e.reply.outcome() == "outcome_unknown");
    tokio::select! { () = eventually("an outcome is unknown", is_unknown) => {}, () = pause(6000) => {} }
    scene.to_database.set(Flow::Open);
    scene.finish().await;
}

#[tokio::test]
async fn a_commit_in_doubt_is_settled_or_else_hands_out_its_key() {
    let shop = Shop::open(Stores::Database, "server.request_timeout = '2s'\n[sales.a]\nstock = 2").await;
    let proxy = Proxy::to(shop.database().process.port).await;
    let replica =
        shop.replica_with(|serve| serve.env("FLASHGATE_DATABASE__URL", Database::url_through(proxy.port))).await;
    proxy.arm(ORDERS, Trap::CutReply);
    replica.buy(Buy::new("a", "ann")).await.created();
    assert_eq!(replica.metric("ledger_faults_total").await, 1.0);

    proxy.arm(ORDERS, Trap::CutEverything);
    let unknown = replica.buy(Buy::new("a", "bob")).await.is(503, "outcome_unknown");
    replica.buy(Buy::new("a", "cat")).await.is(503, "unavailable");
    proxy.set(Flow::Open);
    replica.buy(Buy::new("a", "bob").key(unknown.json["idempotency_key"].as_str().unwrap())).await.ok();
    assert_eq!(shop.sold("a").await, 2);
    shop.verify().await;
}

#[tokio::test]
async fn one_replicas_route_to_the_database_stalls() {
    let scene = Scene::start().await;
    scene.to_database.set(Flow::Stalled);
    is_unavailable(&scene.replicas[0]).await;
    scene.to_database.set(Flow::Open);
    scene.finish().await;
}

#[tokio::test]
async fn transactions_deadlock_and_wait_too_long_for_locks() {
    let scene = Scene::start().await;
    let mut rival = scene.shop.database().connect().await;
    // The server ends the transaction that has written less.
    let ballast = vec!["(1)"; 5000].join(",");
    rival
        .query_drop("CREATE TABLE ballast (n INT); SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        .await
        .unwrap();
    rival
        .query_drop(format!(
            "BEGIN; INSERT INTO ballast VALUES {ballast}; SELECT 1 FROM flashgate_order_rows FOR UPDATE"
        ))
        .await
        .unwrap();
    pause(500).await;
    rival.query_drop("SELECT 1 FROM flashgate_sales FOR UPDATE").await.unwrap();
    assert_contains(&scene.shop.query("SHOW ENGINE INNODB STATUS").await[0][2], "LATEST DETECTED DEADLOCK");
    is_unavailable(&scene.replicas[1]).await;
    rival.query_drop("ROLLBACK").await.unwrap();
    scene.finish().await;
}

#[tokio::test]
async fn the_database_turns_read_only() {
    let scene = Scene::start().await;
    scene.shop.query("SET GLOBAL read_only = ON").await;
    is_unavailable(&scene.replicas[1]).await;
    scene.shop.query("SET GLOBAL read_only = OFF").await;
    scene.finish().await;
}

#[tokio::test]
async fn the_database_runs_out_of_connections() {
    let scene = Scene::start().await;
    let (database, mut hogs) = (scene.shop.database(), vec![]);
    let mut root = database.connect().await;
    let as_root = Opts::from(OptsBuilder::from_opts(root.opts().clone()));
    for _ in 0..10 {
        hogs.push(Conn::new(as_root.clone()).await.unwrap());
    }
    root.query_drop("SET GLOBAL max_connections = 10").await.unwrap();
    database.disconnect_replicas(&mut root).await;
    is_unavailable(&scene.replicas[1]).await;
    root.query_drop("SET GLOBAL max_connections = 151").await.unwrap();
    scene.finish().await;
}
