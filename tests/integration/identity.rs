//! Who may buy, as whom, from where, and how often.

use aws_lc_rs::signature::Ed25519KeyPair;
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_ED25519, PKCS_RSA_SHA256};
use serde_json::{Value, json};

use crate::support::*;

const SALE: &str = "[sales.a]\nstock = 99\nlimit_per_buyer = 99\nhold_ttl = '1h'\n";
const OLD: &str = "the-old-gateway-secret";
const NEW: &str = "the-new-gateway-secret";
const HS256: &str = "0123456789abcdef0123456789abcdef";

fn ann(token: &str) -> Buy {
    Buy::new("a", "ann").bearer(token)
}

fn in_an_hour() -> i64 {
    now_ms() / 1000 + 3600
}

#[tokio::test]
async fn a_local_trial_refuses_what_a_proxy_forwards() {
    let shop = Shop::open(Stores::Embedded, SALE).await;
    let replica = shop.replica_with(|serve| serve.env_remove("FLASHGATE_ADMIN__TOKEN")).await;
    for header in ["x-forwarded-for", "forwarded", "x-real-ip", "via", "x-forwarded-proto"] {
        replica.buy(Buy::new("a", "ann").header(header, "192.0.2.1")).await.is(401, "unauthenticated");
    }
    assert_contains(
        &replica.admin("POST", "a", "pause").await.is(401, "unauthenticated").text,
        "off until admin.token",
    );
    shop.verify().await;
}

#[tokio::test]
async fn gateway_secrets_rotate_and_neither_credential_does_the_others_job() {
    let file = format!("auth.gateway_secret = [{{ file = 'old' }}, '{NEW}']\n{SALE}");
    let shop = Shop::open(Stores::Embedded, &file).await;
    shop.save("old", &format!("{OLD}\r\n"));
    let replica = shop.replica().await;
    let order = replica.buy(ann(OLD)).await.created();
    replica.buy(ann(NEW)).await.created();
    for wrong in [ADMIN_TOKEN, "", &NEW[1..], &NEW.to_uppercase()] {
        assert_eq!(replica.buy(ann(wrong)).await.is(401, "unauthenticated").header("www-authenticate"), "Bearer");
    }
    replica.buy(Buy::new("a", "ann")).await.is(401, "unauthenticated");
    Request::get("/v1/sales/a/orders").by("ann").send(replica.port).await.is(401, "unauthenticated");
    Request::get("/v1/sales/a").send(replica.port).await.ok();
    let confirm = || Request::post(&format!("/v1/sales/a/orders/{}/confirm", order.id()));
    confirm().bearer(NEW).send(replica.admin_port).await.is(401, "unauthenticated");
    confirm().bearer(ADMIN_TOKEN).send(replica.port).await.is(404, "not_found");

    shop.save("old", "a-third-gateway-secret");
    eventually("the old secret is out", async || {
        Request::get("/v1/sales/a/orders").by("ann").bearer(OLD).send(replica.port).await.status == 401
    })
    .await;
    replica.buy(ann("a-third-gateway-secret")).await.created();
    assert!(!replica.process.log().contains("gateway-secret"));
    shop.verify().await;
}

#[tokio::test]
async fn an_edit_cannot_drop_the_credentials_of_a_public_replica() {
    let shop =
        Shop::open(Stores::Embedded, &format!("server.listen = '0.0.0.0:0'\nauth.gateway_secret = '{NEW}'\n{SALE}"))
            .await;
    let replica = shop.spawn(|serve| serve.env_remove("FLASHGATE_SERVER__LISTEN"));
    replica.process.logs("buyers  http://0.0.0.0").await;
    shop.edit(&format!("server.listen = '127.0.0.1:0'\n{SALE}"));
    replica.process.logs("changes nothing: server.listen: 0.0.0.0:0 is not loopback").await;
}

#[tokio::test]
async fn only_a_good_token_buys_and_only_as_its_subject() {
    let file = format!("[auth.jwt]\nsecret = '{HS256}'\nissuer = 'shop'\naudience = 'sale'\n{SALE}");
    let shop = Shop::open(Stores::Embedded, &file).await;
    let replica = shop.replica().await;
    let sign = |algorithm, secret: &str, changes: Value| {
        let mut claims =
            json!({"sub": "ann", "exp": in_an_hour(), "iss": "shop", "aud": "sale"}).as_object().unwrap().clone();
        claims.extend(changes.as_object().unwrap().clone());
        claims.retain(|_, value| !value.is_null());
        jsonwebtoken::encode(&Header::new(algorithm), &claims, &EncodingKey::from_secret(secret.as_bytes()).unwrap())
            .unwrap()
    };
    let with = |changes| sign(Algorithm::HS256, HS256, changes);
    let good = with(json!({}));
    let claims = good.split('.').nth(1).unwrap();
    let bad = [
        with(json!({"exp": now_ms() / 1000 - 2})),
        with(json!({"exp": null})),
        with(json!({"exp": "never"})),
        with(json!({"exp": 0})),
        with(json!({"nbf": in_an_hour() - 60})),
        with(json!({"aud": "other"})),
        with(json!({"aud": null})),
        with(json!({"iss": "other"})),
        with(json!({"iss": null})),
        with(json!({"sub": null})),
        with(json!({"sub": 1.5})),
        with(json!({"sub": "x".repeat(129)})),
        sign(Algorithm::HS512, &HS256.repeat(2), json!({})),
        sign(Algorithm::HS256, &HS256.to_uppercase(), json!({})),
        // {"alg":"none"}
        format!("eyJhbGciOiJub25lIn0.{claims}."),
        format!("{}.", good.rsplit_once('.').unwrap().0),
        ADMIN_TOKEN.into(),
    ];
    for (number, token) in bad.iter().enumerate() {
        assert_eq!(replica.buy(ann(token)).await.status, 401, "token {number}");
    }
    let order = replica.buy(ann(&good)).await.created();
    replica.buy(ann(shop.run(&["token", "ann"]).await.success().trim())).await.created();
    let numbered = Buy::new("a", 42).bearer(&with(json!({"sub": 42, "aud": ["x", "sale"]})));
    assert_eq!(replica.buy(numbered).await.created().json["buyer"], "42");
    // Buyer-Id is ignored.
    let (bob, path) = (with(json!({"sub": "bob"})), format!("/v1/sales/a/orders/{}", order.id()));
    Request::get(&path).by("ann").bearer(&bob).send(replica.port).await.is(404, "not_found");
    Request::post(&format!("{path}/cancel")).by("ann").bearer(&bob).send(replica.port).await.is(404, "not_found");
    Request::post(&format!("{path}/cancel")).bearer(&good).send(replica.port).await.ok();
    shop.verify().await;
}

#[tokio::test]
async fn public_keys_come_from_pem_or_jwks_and_are_read_again() {
    for (algorithm, kind) in [
        (Algorithm::RS256, &PKCS_RSA_SHA256),
        (Algorithm::ES256, &PKCS_ECDSA_P256_SHA256),
        (Algorithm::EdDSA, &PKCS_ED25519),
    ] {
        let shop = Shop::open(
            Stores::Embedded,
            &format!("[auth.jwt]\nalgorithm = '{algorithm:?}'\nkey_file = 'keys'\n{SALE}"),
        )
        .await;
        let pairs = [(); 3].map(|()| match algorithm {
            // In the form that OpenSSL writes, which is the one that a JWK can be made from.
            Algorithm::EdDSA => Ed25519KeyPair::generate().unwrap().to_pkcs8v1().unwrap().as_ref().try_into().unwrap(),
            _ => KeyPair::generate_for(kind).unwrap(),
        });
        let private = |pair: &KeyPair| match (algorithm, pair.serialize_pem()) {
            (Algorithm::RS256, pem) => EncodingKey::from_rsa_pem(pem.as_bytes()).unwrap(),
            (Algorithm::ES256, pem) => EncodingKey::from_ec_pem(pem.as_bytes()).unwrap(),
            (_, pem) => EncodingKey::from_ed_pem(pem.as_bytes()).unwrap(),
        };
        let claims = json!({"sub": "ann", "exp": in_an_hour()});
        let sign = |pair, id: Option<&str>| {
            jsonwebtoken::encode(&Header { kid: id.map(Into::into), ..Header::new(algorithm) }, &claims, &private(pair))
                .unwrap()
        };
        shop.save("keys", &pairs[0].serialize_pem());
        assert_contains(&shop.run(&["check"]).await.failure(), "private key");
        shop.save("keys", &pairs[0].public_key_pem().replace('\n', "\r\n"));
        shop.save("private", &pairs[0].serialize_pem());
        let replica = shop.replica().await;
        replica
            .buy(ann(shop.run(&["token", "ann", "--private-key", "private"]).await.success().trim()))
            .await
            .created();
        replica.buy(ann(&sign(&pairs[1], None))).await.is(401, "unauthenticated");
        let public_as_secret = EncodingKey::from_secret(pairs[0].public_key_pem().as_bytes()).unwrap();
        let forged = jsonwebtoken::encode(&Header::default(), &claims, &public_as_secret).unwrap();
        replica.buy(ann(&forged)).await.is(401, "unauthenticated");

        let jwk = |number: usize| {
            let mut jwk = Jwk::from_encoding_key(&private(&pairs[number]), algorithm).unwrap();
            jwk.common.key_id = Some(number.to_string());
            jwk
        };
        shop.save("keys", &json!({"keys": [{"kty": "unheard-of"}, jwk(1), jwk(2)]}).to_string());
        eventually("the new keys are in", async || replica.buy(ann(&sign(&pairs[2], Some("2")))).await.status == 201)
            .await;
        replica.buy(ann(&sign(&pairs[2], None))).await.created();
        replica.buy(ann(&sign(&pairs[0], None))).await.is(401, "unauthenticated");
        shop.verify().await;
    }
}

#[tokio::test]
async fn rates_hold_per_buyer_and_per_address_as_trusted_proxies_report_it() {
    let file = |proxies| {
        format!(
            "server.trusted_proxies = [{proxies}]\nauth.gateway_secret = '{NEW}'\n[defaults]\nstock = 99\nlimit_per_buyer = 99\n\
             [sales.a]\nrate.per_buyer = '2/h'\n[sales.by_ip]\nrate.per_ip = '1/h'"
        )
    };
    let shop = Shop::open(Stores::Embedded, &file("'127.0.0.1', '10.0.0.0/8'")).await;
    let mut replica = shop.replica().await;
    let tries = replica.crowd([ann(NEW), ann(NEW), ann(NEW), Buy::new("a", "bob").bearer(NEW)]).await;
    assert_eq!(tally(&tries), "3 created, 1 rate_limited");
    let wait: u64 = replica.buy(ann(NEW)).await.header("retry-after").parse().unwrap();
    assert!((1700..=1800).contains(&wait));

    let from = |hops| Buy::new("by_ip", "ann").bearer(NEW).header("x-forwarded-for", hops);
    let steps = [
        (from("192.0.2.1"), 201),
        (from("203.0.113.9, 192.0.2.1"), 429),
        (from("203.0.113.9, 192.0.2.1:555, 10.1.1.1"), 429),
        (from("203.0.113.9").header("x-forwarded-for", "::ffff:192.0.2.1"), 429),
        (from("192.0.2.1, 192.0.2.2"), 201),
        (from("2001:db8:0:1::1"), 201),
        (from("2001:db8:0:1:ffff::2"), 429),
        (from("2001:db8:0:2::1"), 201),
    ];
    for (buy, status) in steps {
        assert_eq!(replica.buy(buy.clone()).await.status, status, "{buy:?}");
    }
    shop.edit(&file(""));
    replica.process.restart().await;
    replica.buy(from("192.0.2.1")).await.created();
    replica.buy(from("192.0.2.2")).await.is(429, "rate_limited");
    shop.verify().await;
}

#[tokio::test]
async fn cors_is_for_the_listed_origins_only() {
    let shop = Shop::open(Stores::Embedded, &format!("server.cors_origins = ['https://shop.example']\n{SALE}")).await;
    let replica = shop.replica().await;
    let preflight = |origin| Request::new("OPTIONS", "/v1/sales/a/orders").header("origin", origin).send(replica.port);
    let granted = preflight("https://shop.example").await;
    assert_eq!((granted.status, granted.header("access-control-allow-origin")), (204, "https://shop.example"));
    assert_contains(granted.header("access-control-allow-headers"), "idempotency-key");
    let refused = preflight("https://shop.example.evil.example").await;
    assert_eq!((refused.header("access-control-allow-origin"), refused.header("vary")), ("", "origin"));
    for quantity in [1, 100] {
        let reply = replica.buy(Buy::new("a", "ann").quantity(quantity).header("origin", "https://shop.example")).await;
        assert_eq!(reply.header("access-control-allow-origin"), "https://shop.example");
        assert_contains(reply.header("access-control-expose-headers"), "retry-after");
    }
    shop.verify().await;
}
