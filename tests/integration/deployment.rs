//! The files that shops deploy with, and stopping behind a load balancer.

use futures_util::future::join_all;
use mysql_async::prelude::Queryable;
use rustix::process::Signal;
use tokio_util::sync::CancellationToken;

use crate::support::{
    client::Link,
    process::{Output, Process, free_port, program},
    proxy::{Flow, Proxy},
    replica::Endpoint,
    *,
};

/// HAProxy with the shipped configuration.
async fn balancer(shop: &Shop, replicas: &[Replica; 3]) -> Replica {
    let (port, admin_port) = (free_port(), free_port());
    let local = |port: u16| format!("127.0.0.1:{port}");
    let mut haproxy = program("haproxy");
    haproxy.args(["-db", "-f"]).arg(project_file("deploy/haproxy.cfg"));
    haproxy.env("BUYERS_LISTEN", local(port)).env("SHOP_LISTEN", local(admin_port));
    for (replica, number) in replicas.iter().zip(1..) {
        haproxy.env(format!("SERVER_{number}"), local(replica.port));
        haproxy.env(format!("ADMIN_{number}"), local(replica.admin_port));
    }
    let endpoint = Endpoint { port, admin_port, history: shop.history.clone() };
    Replica { process: Process::start(haproxy, port, shop.folder()).await, endpoint }
}

#[tokio::test]
async fn a_rolling_restart_behind_haproxy_fails_no_request() {
    const SECRET: &str = "the-shops-gateway-secret";
    let file = format!(
        "auth.gateway_secret = '{SECRET}'\n[defaults]\nstock = 1_000_000\n\
         [sales.direct]\nhold_ttl = '10m'\n[sales.queued]\nstrategy = 'redis_queue'"
    );
    let shop = Shop::open(Stores::DatabaseAndRedis, &file).await;
    let mut replicas = shop.replicas::<3>().await;
    let balancer = balancer(&shop, &replicas).await;
    let done = CancellationToken::new();

    // None of them retries. Half keep their connections, which makes HAProxy reuse its own.
    let client = async |client: usize| {
        let (mut link, mut orders) = (Link::open(balancer.port).await.unwrap(), 0);
        while !done.is_cancelled() {
            let buyer = format!("{client}-{orders}");
            if client.is_multiple_of(2) {
                let buy = Buy::new("direct", buyer).bearer(SECRET);
                let order = balancer.record(&buy, None, buy.request().send_over(&mut link)).await.created();
                balancer.settle(&order, "confirm").await.ok();
            } else {
                let buy = Buy::new("queued", buyer).bearer(SECRET).queued();
                let mut reply = balancer.buy(buy.clone()).await.is(202, "queued");
                while reply.status == 202 {
                    let ask = Request::get(reply.header("location")).by(&buy.buyer).bearer(SECRET);
                    reply = balancer.record(&buy, Some(reply.header("location")), ask.send(balancer.port)).await;
                }
                reply.ok();
            }
            orders += 1;
            pause(20).await;
        }
        orders
    };
    let restarts = async {
        for replica in &mut replicas {
            let has_sold = async |replica: &Replica| replica.metric("purchases_total").await >= 20.0;
            eventually("the replica has traffic", async || has_sold(replica).await).await;
            replica.process.signal(Signal::TERM);
            assert!(replica.process.exit().await.success());
            replica.process.restart().await;
            eventually("the replica has traffic again", async || has_sold(replica).await).await;
        }
        done.cancel();
    };
    let (orders, ()) = tokio::join!(join_all((0..16).map(client)), restarts);
    assert_eq!(shop.orders().await.len(), orders.iter().sum::<usize>());
    shop.verify().await;
}

#[tokio::test]
async fn a_stopping_replica_fails_readiness_and_finishes_what_it_has_begun() {
    let file = "server = { drain_delay = '1m', request_timeout = '1m' }\n[defaults]\nstock = 5\n[sales.a]\n[sales.b]";
    let shop = Shop::open(Stores::Database, file).await;
    let mut replica = shop.replica().await;
    let mut rival = shop.database().connect().await;
    rival.query_drop("BEGIN; SELECT 1 FROM flashgate_sales WHERE name = 'a' FOR UPDATE").await.unwrap();

    let stop = async {
        replica.process.signal(Signal::TERM);
        eventually("readiness fails", async || replica.get("/readyz").await.text == "draining\n").await;
        assert_eq!(replica.buy(Buy::new("b", "bob")).await.created().header("connection"), "close");
        // This cuts the delay short.
        replica.process.signal(Signal::INT);
        eventually("the port closes", async || Link::open(replica.port).await.is_err()).await;
        rival.query_drop("ROLLBACK").await.unwrap();
    };
    let (begun, ()) = tokio::join!(replica.buy(Buy::new("a", "ann")), stop);
    begun.created();
    assert!(replica.process.exit().await.success());
    shop.verify().await;
}

#[tokio::test]
async fn a_replica_stops_even_while_its_database_is_silent() {
    let shop = Shop::open(Stores::Database, "server.request_timeout = '1s'\n[sales.a]\nstock = 5").await;
    let proxy = Proxy::to(shop.database().process.port).await;
    let url = database::Database::url_through(proxy.port);
    let mut replica = shop.replica_with(|serve| serve.env("FLASHGATE_DATABASE__URL", url)).await;
    proxy.set(Flow::Stalled);
    replica.process.signal(Signal::TERM);
    replica.buy(Buy::new("a", "ann")).await.is(503, "unavailable");
    assert!(replica.process.exit().await.success());
    shop.verify().await;
}

#[tokio::test]
async fn the_example_deployments_have_valid_files() {
    let shop = Shop::open(Stores::Embedded, &read_project_file("deploy/sales/strategies.toml")).await;
    assert_contains(&shop.run(&["check"]).await.success(), "console: opens at once");

    let manifest = read_project_file("deploy/kubernetes.yaml");
    let (_, rest) = manifest.split_once("strategies.toml: |").unwrap();
    shop.edit(&rest.split_once("---").unwrap().0.replace("/run/flashgate/", ""));
    shop.save("admin-token", ADMIN_TOKEN);
    shop.save("gateway-secret", "the-shops-gateway-secret");
    shop.save("database-url", "mysql://shop@127.0.0.1/shop");
    shop.save("redis-url", "redis://127.0.0.1");
    let mut check = shop.command(&["check"]);
    check.env_remove("FLASHGATE_ADMIN__TOKEN").env("FLASHGATE_CONTAINER", "1");
    assert_contains(&Output::of(check).await.success(), "redis_counter");
}
