use rustix::process::Signal;

use super::Scene;
use crate::support::{proxy::Trap, *};

#[tokio::test]
async fn replicas_are_killed() {
    let mut scene = Scene::start().await;
    // The first dies with a commit under way.
    scene.to_database.spring("INSERT INTO flashgate_order_rows", Trap::SwallowReply).await;
    for victim in 0..3 {
        scene.replicas[victim].process.kill();
        scene.workload.sells(30).await;
        scene.replicas[victim].process.restart().await;
    }
    scene.finish().await;
}

/// Every sale must sell again while the frozen replica stays frozen.
async fn freeze(scene: Scene, in_redis: bool, pattern: &'static str) {
    let proxy = if in_redis { &scene.to_redis } else { &scene.to_database };
    proxy.spring(pattern, Trap::Freeze(scene.replicas[0].process.pid())).await;
    let probe = async |sale: String| {
        let buy = Buy::new(&sale, "during the freeze").item("plenty").key(1);
        eventually("the sale goes on", async || scene.replicas[1].buy(buy.clone()).await.has_order()).await;
    };
    futures_util::future::join_all(workload::sales().into_iter().map(probe)).await;
    scene.replicas[0].process.signal(Signal::CONT);
    scene.finish().await;
}

#[tokio::test]
async fn a_replica_freezes_with_the_row_lock() {
    freeze(Scene::start().await, false, "FOR UPDATE").await;
}

#[tokio::test]
async fn a_replica_freezes_with_a_redis_lock() {
    freeze(Scene::start().await, true, "\r\nNX\r\n").await;
}

#[tokio::test]
async fn clients_hang_up_mid_purchase() {
    let scene = Scene::with(Shop::open(Stores::DatabaseAndRedis, &workload::file()).await, true, |_, _| {}).await;
    scene.sells().await;
    assert!(scene.shop.history.lock().purchases.iter().any(|exchange| exchange.reply.status == 0));
    scene.finish().await;
}

/// The library that fakes the time is preloaded in Linux's way.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn replicas_disagree_on_the_time() {
    let library = process::run("faketime", &["-m", "-f", "+0", "printenv", "LD_PRELOAD"]).await.success();
    let window = format!("[defaults]\nstarts_at = {}\nends_at = {}\n", in_ms(-60_000), in_ms(600_000));
    let shop = Shop::open(Stores::DatabaseAndRedis, &workload::file().replace("[defaults]\n", &window)).await;
    let skew = |number: usize, serve: &mut std::process::Command| {
        serve.env("LD_PRELOAD", library.trim()).env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        serve.env("FAKETIME", ["+3h", "-2d", "+0"][number]).env("TZ", ["CST-8", "UTC", "PST8"][number]);
    };
    let scene = Scene::with(shop, false, skew).await;
    let reply = Request::get("/v1/sales/row_lock").send(scene.replicas[0].port).await;
    let own_clock = jiff::fmt::rfc2822::parse(reply.header("date")).unwrap().timestamp().as_millisecond();
    assert!(own_clock > now_ms() + 3_600_000, "the clock is not skewed");
    assert!((parse_ms(&reply.json["server_time"]) - now_ms()).abs() < 60_000);
    scene.finish().await;
}
