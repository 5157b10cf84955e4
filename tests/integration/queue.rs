//! `redis_queue`: tickets, the line, and its workers.

use serde_json::json;

use crate::support::{replica::buyers, *};

async fn open(stock: u64, settings: &str) -> Shop {
    let file = format!("[sales.a]\nstock = {stock}\nstrategy = 'redis_queue'\n[strategies.redis_queue]\n{settings}");
    Shop::open(Stores::DatabaseAndRedis, &file).await
}

async fn join(replica: &Replica, buy: &Buy) -> Reply {
    replica.buy(buy.clone().queued()).await.is(202, "queued")
}

async fn claimed(shop: &Shop) {
    let pending = format!("XPENDING {} workers - + 1", shop.redis().key("line").await);
    shop.redis().says(&pending, "-").await;
}

#[tokio::test]
async fn a_ticket_ends_in_the_order_or_the_refusal_at_any_replica() {
    let shop = open(9, "").await;
    let [a, b] = shop.replicas().await;
    let buy = Buy::new("a", "ann").key("k");
    let blocker = shop.database().lock_sales().await;
    let ticket = join(&a, &buy).await;
    assert_eq!(b.ask_ticket(&buy, ticket.header("location")).await.is(202, "queued").json, ticket.json);
    drop(blocker);
    let order = b.follow(&buy, ticket.clone()).await.ok();
    Request::get(ticket.header("location")).by("bob").send(b.port).await.is(202, "queued");
    assert_eq!(b.follow(&buy, join(&a, &buy).await).await.ok().json, order.json);
    let again = Buy::new("a", "ann");
    assert_eq!(
        b.follow(&again, join(&a, &again).await).await.is(409, "limit_reached").json["orders"],
        json!([order.json])
    );
    let other = buy.quantity(2);
    b.follow(&other, join(&a, &other).await).await.is(422, "key_reused");
    a.buy(Buy::new("a", "asks for no ticket")).await.created();
    eventually("the stream is trimmed away", async || shop.redis().keys("line").await.is_empty()).await;
    shop.verify().await;
}

#[tokio::test]
async fn nobody_jumps_the_line() {
    let shop = open(3, "batch_size = 1").await;
    let replica = shop.replica().await;
    let blocker = shop.database().lock_sales().await;
    for buy in buyers("a", 0..3) {
        join(&replica, &buy).await;
    }
    let (late, ()) = tokio::join!(replica.buy(Buy::new("a", "late")), async {
        pause(200).await;
        drop(blocker);
    });
    late.is(409, "sold_out");
    assert_eq!(
        shop.query("SELECT buyer FROM flashgate_orders ORDER BY seq").await,
        [["buyer-0"], ["buyer-1"], ["buyer-2"]]
    );
    shop.verify().await;
}

#[tokio::test]
async fn a_dead_workers_entries_are_taken_over() {
    let shop = open(1, "takeover_after = '300ms'").await;
    let mut dying = shop.replica().await;
    let (blocker, buy) = (shop.database().lock_sales().await, Buy::new("a", "ann"));
    let ticket = join(&dying, &buy).await;
    claimed(&shop).await;
    dying.process.kill();
    drop(blocker);
    shop.replica().await.follow(&buy, ticket).await.ok();
    shop.verify().await;
}

#[tokio::test]
async fn a_refused_ticket_stays_refused_when_it_is_delivered_again() {
    let shop = open(5, "").await;
    let replica = shop.replica().await;
    let first = replica.buy(Buy::new("a", "ann")).await.created();
    let (blocker, buy) = (shop.database().lock_sales().await, Buy::new("a", "ann").key("k"));
    let ticket = join(&replica, &buy).await;
    let key = shop.redis().key("line").await;
    let mut redis = ::redis::Client::open(shop.redis().url()).unwrap().get_connection().unwrap();
    let snapshot: Vec<u8> = ::redis::cmd("DUMP").arg(&key).query(&mut redis).unwrap();
    drop(blocker);
    replica.follow(&buy, ticket.clone()).await.is(409, "limit_reached");
    replica.settle(&first, "cancel").await.ok();
    ::redis::cmd("RESTORE").arg(&key).arg(60_000).arg(snapshot).arg("REPLACE").exec(&mut redis).unwrap();
    eventually("the entry is delivered again", async || shop.redis().keys("line").await.is_empty()).await;
    replica.follow(&buy, ticket).await.is(409, "limit_reached");
    assert_eq!(shop.sold("a").await, 0);
    replica.buy(buy).await.created();
    shop.verify().await;
}

#[tokio::test]
async fn a_full_line_refuses_and_a_lost_ticket_ends_as_unavailable() {
    let shop = open(5, "ticket_ttl = '3s'\nline_length = 2").await;
    let replica = shop.replica().await;
    let blocker = shop.database().lock_sales().await;
    join(&replica, &Buy::new("a", "first")).await;
    claimed(&shop).await;
    let lost = Buy::new("a", "lost").key("k");
    let ticket = join(&replica, &lost).await;
    replica.buy(Buy::new("a", "third").queued()).await.is(503, "unavailable");
    shop.redis().run("FLUSHALL").await;
    drop(blocker);
    replica.follow(&lost, ticket.clone()).await.is(503, "unavailable");
    assert!(now_ms() >= parse_ms(&ticket.json["deadline"]));
    replica.buy(lost).await.created();
    shop.verify().await;
}
