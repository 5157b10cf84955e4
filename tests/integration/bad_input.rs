//! A wrong request gets a 4xx that names the cause, and changes nothing.

use crate::support::*;

const FILE: &str = "[sales.plain]\nstock = 9\nlimit_per_buyer = 9\n[sales.sized]\nstock = { S = 1, M = 1 }";

#[tokio::test]
async fn wrong_requests_name_the_cause_and_change_nothing() {
    let shop = Shop::open(Stores::DatabaseAndRedis, FILE).await;
    let replica = shop.replica().await;
    let post = |sale: &str| Request::post(&format!("/v1/sales/{sale}/orders"));
    let body = |sale, body: &'static str| post(sale).by("ann").body(body);
    let quantities = ["0", "-1", "1.5", "1000001", "99999999999999999999999", "1e999", "\"2\"", "null", "true"];
    let quantities = quantities
        .map(|quantity| (post("plain").by("ann").body(format!("{{\"quantity\": {quantity}}}")), 400, "`quantity`"));
    let others = [
        (body("plain", r#"{"qty": 2}"#), 400, "unknown field `qty`"),
        (body("plain", r#"{"quantity": 1, "quantity": 2}"#), 400, "duplicate field"),
        (body("plain", r#"{"item": "S"}"#), 400, "has no items"),
        (body("plain", r#"{"item": ""}"#), 400, "`item`"),
        (body("sized", ""), 400, r#"["M", "S"]"#),
        (body("sized", r#"{"item": "s"}"#), 400, r#"["M", "S"]"#),
        (body("sized", r#"{"item": 42}"#), 400, "as a string"),
        (body("plain", r#"{"quantity": 1"#), 400, "not valid JSON"),
        (body("plain", "{} {}"), 400, "not valid JSON"),
        (body("plain", "[null, 2]"), 400, "JSON object"),
        (body("plain", "quantity=2"), 400, "JSON object"),
        (post("plain").by("ann").body(" ".repeat(5000)), 413, "4096 bytes"),
        (post("plain"), 400, "Buyer-Id"),
        (post("plain").by(""), 400, "Buyer-Id"),
        (post("plain").by(&"x".repeat(129)), 400, "128 bytes"),
        (post("plain").header("buyer-id", b"\xff"), 400, "UTF-8"),
        (post("plain").by("ann").by("bob"), 400, "more than once"),
        (post("plain").by("ann").header("idempotency-key", ""), 400, "Idempotency-Key"),
        (post("plain").by("ann").header("idempotency-key", "k".repeat(256)), 400, "255 bytes"),
        (post("Plain").by("ann"), 404, "no sale"),
        (post("%FF").by("ann"), 404, "no sale"),
        (Request::post("/v1/sales/plain/orders/1/cancel").by("ann"), 404, "no such order"),
        (Request::get("/v1/sales/plain/tickets/x").by("ann"), 404, "no such ticket"),
        (Request::get("/v1/sales/plain/orders/a/b/c/d"), 404, "nothing is at this path"),
        (Request::new("DELETE", "/v1/sales/plain/orders").by("ann"), 405, "GET, POST"),
    ];
    for (request, status, cause) in quantities.into_iter().chain(others) {
        let reply = request.send(replica.port).await;
        assert_eq!(
            (reply.status, reply.header("content-type")),
            (status, "application/problem+json"),
            "{cause}: {}",
            reply.text
        );
        assert_contains(reply.json["detail"].as_str().unwrap(), cause);
    }
    assert_eq!(replica.metric("batch_size_count").await, 0.0);
    assert!(shop.redis().keys("seen-log").await.is_empty());
    assert!(shop.orders().await.is_empty());
    shop.verify().await;
}

#[tokio::test]
async fn a_body_reads_the_same_however_it_was_saved() {
    let shop = Shop::open(Stores::Embedded, FILE).await;
    let replica = shop.replica().await;
    let buy = Buy::new("plain", "ann").quantity(2);
    for body in ["\u{feff}{\"quantity\": 2}", "\r\n{\r\n\t\"quantity\": 2.0,\r\n\t\"item\": null\r\n}\r\n"] {
        replica.record(&buy, None, buy.request().body(body).send(replica.port)).await.created();
    }
    assert_eq!(shop.sold("plain").await, 4);
    shop.verify().await;
}
