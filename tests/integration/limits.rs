//! Past each limit comes a refusal or a close.

use mysql_async::prelude::Queryable;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::{replica::buyers, *};

async fn open(port: u16, bytes: &str) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    // The server may close before it has read everything.
    drop(stream.write_all(bytes.as_bytes()).await);
    stream
}

/// What the server says before it closes.
async fn last_words(mut stream: TcpStream) -> String {
    let mut words = vec![];
    let closed = tokio::time::timeout(std::time::Duration::from_secs(30), stream.read_to_end(&mut words)).await;
    drop(closed.expect("the connection stays open"));
    String::from_utf8_lossy(&words).into()
}

#[tokio::test]
async fn slow_and_oversized_requests_are_cut_off() {
    let shop =
        Shop::open(Stores::Embedded, "server = { idle_timeout = '1s', request_timeout = '1s' }\n[sales.a]\nstock = 1")
            .await;
    let replica = shop.replica().await;
    let head = "POST /v1/sales/a/orders HTTP/1.1\r\nBuyer-Id: ann\r\n";
    let cases = [
        (String::new(), ""),
        (head.into(), ""),
        (format!("{head}Content-Length: 9\r\n\r\n{{"), "did not arrive in time"),
        (format!("{head}Content-Length: 999999999\r\n\r\n"), "too_large"),
        (format!("{head}Transfer-Encoding: chunked\r\n\r\n2000\r\n{}\r\n", " ".repeat(0x2000)), "too_large"),
        (format!("{head}Cookie: {}", "x".repeat(17_000)), "431"),
    ];
    let each =
        cases.iter().map(async |(sent, said)| assert_contains(&last_words(open(replica.port, sent).await).await, said));
    futures_util::future::join_all(each).await;

    let mut trickle = open(replica.port, head).await;
    eventually("a trickle is cut off", async || trickle.write_all(b"X").await.is_err()).await;
    // It sends and never reads.
    let mut deaf = open(replica.port, "").await;
    let requests = "GET /openapi.json HTTP/1.1\r\n\r\n".repeat(1000);
    eventually("a deaf client is cut off", async || deaf.write_all(requests.as_bytes()).await.is_err()).await;
    // A long poll is not idle.
    replica.admin("GET", "a", "events?wait=2").await.ok();
    assert!(shop.orders().await.is_empty());
}

#[tokio::test]
async fn connections_past_the_limit_are_closed_and_health_checks_still_pass() {
    let shop = Shop::open(Stores::Embedded, "server.max_connections = 10\n[sales.a]\nstock = 1").await;
    let replica = shop.replica().await;
    let mut held = vec![];
    eventually("the limit is reached", async || {
        held.push(open(replica.port, "").await);
        replica.metric("connections_refused_total{listener=\"server\"}").await > 0.0
    })
    .await;
    assert_eq!(replica.metric("connections{listener=\"server\"}").await, 10.0);
    replica.buy(Buy::new("a", "ann")).await.is(0, "no_reply");
    replica.get("/readyz").await.ok();
    drop(held);
    eventually("there is room again", async || replica.buy(Buy::new("a", "ann")).await.status == 201).await;
    shop.verify().await;
}

#[tokio::test]
async fn a_jammed_sale_sheds_its_flood_and_starves_no_other() {
    let file = "strategies.group_commit = { queue_depth = 20, batch_size = 5 }\n[defaults]\nstock = 999\n[sales.jammed]\n[sales.other]";
    let shop = Shop::open(Stores::Database, &format!("server.request_timeout = '15s'\n{file}")).await;
    let replica = shop.replica().await;
    let mut blocker = shop.database().connect().await;
    blocker.query_drop("BEGIN; SELECT 1 FROM flashgate_sales WHERE name = 'jammed' FOR UPDATE").await.unwrap();
    let meanwhile = async {
        let shed = async || replica.metric("purchases_total{sale=\"jammed\",outcome=\"unavailable\"}").await >= 275.0;
        eventually("the flood is shed", shed).await;
        assert_eq!(replica.metric("queue_depth{sale=\"jammed\"}").await, 20.0);
        replica.buy(Buy::new("other", "ann")).await.created();
        replica.get("/readyz").await.ok();
        drop(blocker);
    };
    let (replies, ()) = tokio::join!(replica.crowd(buyers("jammed", 0..300)), meanwhile);
    assert!((21..=25).contains(&shop.sold("jammed").await), "{}", tally(&replies));
    shop.verify().await;
}

#[tokio::test]
async fn made_up_sales_and_items_cost_no_query_and_no_label() {
    let shop = Shop::open(Stores::Database, "[sales.a]\nstock = { x = 1 }").await;
    let replica = shop.replica().await;
    let series = async || replica.get("/metrics").await.text.lines().count();
    let before = series().await;
    shop.query("SET GLOBAL log_output = 'TABLE', general_log = ON").await;
    for number in 0..50 {
        let sale = format!("made-up-{number}");
        replica.buy(Buy::new(&sale, "ann").key(1)).await.is(404, "not_found");
        replica.buy(Buy::new("a", "ann").item(&sale)).await.is(400, "invalid_request");
        replica.admin("GET", &sale, "events").await.is(404, "not_found");
        assert_eq!(replica.state(&sale).await["code"], "not_found");
    }
    // Only the replica's own poll, which names no sale.
    let queries = shop
        .query("SELECT argument FROM mysql.general_log WHERE user_host LIKE 'shop%' AND argument LIKE '%WHERE%'")
        .await;
    assert_eq!((queries.len(), series().await), (0, before));
    shop.verify().await;
}
