use rustix::process::Signal;

use super::Scene;
use crate::support::{
    proxy::{Flow, Trap},
    *,
};

#[tokio::test]
async fn redis_is_killed_and_a_replica_starts_without_it() {
    let mut scene = Scene::start().await;
    scene.shop.redis.as_mut().unwrap().process.kill();
    scene.breakers_open(true).await;
    scene.replicas[1].process.restart().await;
    scene.replicas[1].ready().await;
    scene.sells().await;
    scene.shop.redis.as_mut().unwrap().process.restart().await;
    scene.finish().await;
}

#[tokio::test]
async fn redis_loses_its_keys_and_scripts() {
    let scene = Scene::start().await;
    let (redis, mut random) = (scene.shop.redis(), fastrand::Rng::with_seed(workload::seed()));
    for flush in ["FLUSHALL", "SCRIPT FLUSH", "FLUSHALL"] {
        redis.run(flush).await;
        for _ in 0..8 {
            scene.workload.sells(5).await;
            for key in redis.keys("*").await.iter().filter(|_| random.u8(..5) == 0) {
                redis.run(&format!("DEL {key}")).await;
            }
        }
    }
    scene.finish().await;
}

#[tokio::test]
async fn redis_runs_out_of_memory() {
    let scene = Scene::start().await;
    scene.shop.redis().run("CONFIG SET maxmemory 1").await;
    scene.breakers_open(true).await;
    scene.sells().await;
    scene.shop.redis().run("CONFIG SET maxmemory 0").await;
    scene.finish().await;
}

#[tokio::test]
async fn redis_comes_back_from_an_old_snapshot() {
    let mut scene = Scene::start().await;
    scene.shop.redis().run("SAVE").await;
    scene.sells().await;
    scene.shop.redis.as_mut().unwrap().process.restart().await;
    assert!(!scene.shop.redis().keys("seen-log").await.is_empty());
    scene.finish().await;
}

#[tokio::test]
async fn redis_is_a_black_hole() {
    let scene = Scene::start().await;
    scene.shop.redis().process.signal(Signal::STOP);
    scene.breakers_open(true).await;
    scene.sells().await;
    scene.shop.redis().process.signal(Signal::CONT);
    scene.finish().await;
}

#[tokio::test]
async fn one_replica_loses_replies_from_redis_and_then_its_route() {
    let scene = Scene::start().await;
    for (pattern, trap) in
        [(":counter:", Trap::CutReply), ("\"ticket\"", Trap::CutReply), ("\r\nNX\r\n", Trap::SwallowReply)]
    {
        scene.to_redis.spring(pattern, trap).await;
    }
    scene.to_redis.set(Flow::Stalled);
    scene.sells().await;
    scene.to_redis.set(Flow::Open);
    scene.finish().await;
}
