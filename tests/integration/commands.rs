//! The command line, as an operator uses it.

use std::fs;

use crate::{
    on_each_ledger,
    support::{
        database::{Database, PASSWORD},
        process::{Output, free_port, run},
        replica::buyers,
        *,
    },
};

on_each_ledger!(
    audit_catches_a_corrupted_ledger,
    a_pause_outlasts_reloads_and_restarts,
    purge_deletes_a_rehearsal_and_nothing_else,
    replicas_can_start_together_on_an_empty_ledger,
    a_newer_schema_is_refused,
);

#[tokio::test]
async fn the_starter_file_serves_and_its_curl_line_buys() {
    let shop = Shop::open(Stores::Embedded, "[sales.console]\nstock = 150").await;
    assert_contains(&shop.run(&["init"]).await.failure(), "File exists");
    fs::remove_file(shop.folder().join("strategies.toml")).unwrap();
    assert_contains(&shop.run(&[]).await.failure(), "flashgate init");
    shop.run(&["init"]).await.success();
    assert_contains(&shop.run(&["check"]).await.success(), "console: opens at once");
    assert!(!shop.folder().join("flashgate.db").exists(), "check touches no store");
    let replica = shop.replica().await;
    replica.process.logs("/orders").await;
    let log = replica.process.log();
    let order = run("sh", &["-c", log.lines().find(|line| line.contains("curl")).unwrap()]).await.success();
    assert!(shop.orders().await[0].is(&serde_json::from_str(&order).unwrap()));
    assert_eq!(replica.process.log(), log, "a request logs nothing");
}

#[tokio::test]
async fn check_prints_resolved_values_and_names_what_is_wrong() {
    let stores = "database.url = 'mysql://127.0.0.1:1/x'\nredis.url = 'redis://127.0.0.1:1'\n";
    let shop = Shop::open(
        Stores::Embedded,
        &format!("{stores}defaults.hold_ttl = '10m'\n[sales.a]\nstock = 5\nstarts_at = 2100-01-01T08:00:00+08:00"),
    )
    .await;
    let report = shop.run(&["check"]).await.success();
    for expected in ["a: opens in", "rate → dedup → reserve → commit → compensate", "2100-01-01T00:00:00.000Z", "10m"]
    {
        assert_contains(&report, expected);
    }
    shop.edit("[sales.a]\nstock = 5\nhold = '1m'");
    assert_contains(
        &shop.run(&["check"]).await.failure(),
        "strategies.toml: sales.a.hold: unknown key; did you mean `hold_ttl`?",
    );
}

#[tokio::test]
async fn start_up_errors_say_what_to_do_and_show_no_secret() {
    let shop = Shop::open(Stores::Database, "[sales.a]\nstock = 1").await;
    let url = shop.database().url();
    let cases = [
        ("FLASHGATE_DATABASE__URL", Database::url_through(free_port()), "check database.url"),
        ("FLASHGATE_DATABASE__URL", url.replace(PASSWORD, &PASSWORD.repeat(2)), "Access denied"),
        ("FLASHGATE_DATABASE__URL", url.replace("mysql:", "postgres:"), "expected mysql://"),
        ("FLASHGATE_DATABASE__URL", url.replace(PASSWORD, &format!("x/{PASSWORD}")), "percent-encoded"),
        ("FLASHGATE_DATABASE__URL", url.replace(PASSWORD, &format!("1/{PASSWORD}")), "percent-encoded"),
        ("FLASHGATE_DATABASE__URL", format!("{url}?{PASSWORD}=1"), "a parameter"),
        ("FLASHGATE_REDIS__URL", format!("http://:{PASSWORD}@127.0.0.1"), "redis.url: expected redis://"),
        ("FLASHGATE_SERVER__LISTEN", "0.0.0.0:0".into(), "auth.gateway_secret"),
        ("FLASHGATE_SERVER__LISTEN", format!("127.0.0.1:{}", shop.database().process.port), "change server.listen"),
    ];
    for (variable, value, advice) in cases {
        let mut serve = shop.command(&["serve"]);
        serve.env("FLASHGATE_ADMIN__LISTEN", "127.0.0.1:0").env(variable, value);
        let message = Output::of(serve).await.failure();
        assert_contains(&message, advice);
        assert!(!message.contains(PASSWORD) && message.lines().count() == 1, "{message}");
    }
}

#[tokio::test]
async fn a_container_refuses_the_embedded_ledger() {
    let shop = Shop::open(Stores::Embedded, "[sales.a]\nstock = 1").await;
    let mut serve = shop.command(&[]);
    serve.env("FLASHGATE_CONTAINER", "1");
    assert_contains(&Output::of(serve).await.failure(), "set FLASHGATE_DATABASE__URL");
}

async fn audit_catches_a_corrupted_ledger(stores: Stores) {
    let shop = Shop::open(stores, "[sales.a]\nstock = 3\n[sales.b]\nstock = 1").await;
    let replica = shop.replica().await;
    for buy in buyers("a", 0..3) {
        replica.buy(buy).await.created();
    }
    shop.verify().await;
    let set = |change: &str| format!("UPDATE flashgate_order_rows SET {change} WHERE seq = 3");
    let buyer = |last: char| format!("x'{}'", const_hex::encode(format!("buyer-{last}")));
    let corruptions = [
        (set("status = 2"), "add up to 2 sold, but the counter says 3", set("status = 1")),
        (set("status = 0"), "add up to 1 held", set("status = 1")),
        (set("quantity = 2"), "oversold: 4 units from a stock of 3", set("quantity = 1")),
        (
            set(&format!("slot = x'01', buyer = {}", buyer('0'))),
            "\"buyer-0\" has 2 units",
            set(&format!("buyer = {}", buyer('2'))),
        ),
        (
            "DELETE FROM flashgate_order_rows WHERE seq = 3".into(),
            "2 orders and events are stored, but 3",
            "SELECT 1".into(),
        ),
    ];
    for (corruption, finding, repair) in corruptions {
        shop.run(&["audit", "a"]).await.success();
        shop.query(&corruption).await;
        assert_contains(&shop.run(&["audit"]).await.failure(), finding);
        shop.run(&["audit", "b"]).await.success();
        shop.query(&repair).await;
    }
    assert_contains(&shop.run(&["audit", "c"]).await.failure(), "no sale named \"c\"");
}

async fn a_pause_outlasts_reloads_and_restarts(stores: Stores) {
    let shop = Shop::open(stores, "[sales.a]\nstock = 5").await;
    let mut replica = shop.replica().await;
    // A mistake in the file does not disable the emergency stop.
    shop.edit("[sales.a]\nstok = 6");
    let pause = shop.run(&["pause", "a"]).await;
    assert_contains(&pause.stderr, if stores == Stores::Embedded { "Using SQLite at" } else { "Using MySQL at" });
    assert_contains(&pause.success(), "a is paused");
    replica.buy(Buy::new("a", "ann")).await.is(409, "paused");
    shop.edit("[sales.a]\nstock = 6");
    replica.shows("a", "stock", 6).await;
    replica.process.restart().await;
    replica.buy(Buy::new("a", "ann")).await.is(409, "paused");
    shop.run(&["resume", "a"]).await.success();
    replica.buy(Buy::new("a", "ann")).await.created();
    assert_eq!(replica.admin("POST", "a", "pause").await.ok().json["state"], "paused");
    replica.buy(Buy::new("a", "bob")).await.is(409, "paused");
    assert_eq!(replica.admin("POST", "a", "resume").await.ok().json["state"], "open");
    replica.buy(Buy::new("a", "bob")).await.created();
    shop.verify().await;
}

async fn purge_deletes_a_rehearsal_and_nothing_else(stores: Stores) {
    let shop = Shop::open(stores, "[defaults]\nstock = 5\nhold_ttl = '1h'\n[sales.a]\n[sales.kept]").await;
    let replica = shop.replica().await;
    let rehearsal = replica.buy(Buy::new("a", "ann").key("k")).await.created();
    replica.settle(&rehearsal, "confirm").await.ok();
    let cursor = replica.events("a").await.pop().unwrap()["seq"].clone();
    shop.history.lock().purchases.clear();
    shop.history.lock().settled.clear();
    replica.buy(Buy::new("kept", "ann")).await.created();
    assert_contains(&shop.run(&["purge", "a", "--yes"]).await.failure(), "a is open");
    shop.run(&["pause", "a"]).await.success();
    assert_contains(&shop.run(&["purge", "a"]).await.failure(), "--yes");
    assert_eq!(shop.orders().await.len(), 2);

    assert_contains(&shop.run(&["purge", "a", "--yes"]).await.success(), "a is paused");
    for (table, rows) in [("order_rows", "1"), ("events", "0"), ("holds", "1"), ("runs", "2")] {
        assert_eq!(shop.query(&format!("SELECT COUNT(*) FROM flashgate_{table}")).await, [[rows]], "{table}");
    }
    if let Some(redis) = &shop.redis {
        let token = rehearsal.id().split('-').next().unwrap();
        assert!(redis.keys("*").await.iter().all(|key| !key.contains(token)));
    }
    shop.run(&["resume", "a"]).await.success();
    let real = replica.buy(Buy::new("a", "ann").key("k")).await.created();
    assert_ne!(real.id(), rehearsal.id());
    // A feed reader that followed the rehearsal misses nothing of the real sale.
    assert_eq!(
        replica.admin("GET", "a", &format!("events?after={cursor}")).await.json["events"][0]["order"],
        real.json
    );
    shop.verify().await;
}

async fn replicas_can_start_together_on_an_empty_ledger(stores: Stores) {
    let shop = Shop::open(stores, "[defaults]\nstock = 3\n[sales.a]\n[sales.b]").await;
    let replicas: [Replica; 6] = shop.replicas().await;
    let endpoints = replicas.each_ref().map(|replica| &replica.endpoint);
    assert_eq!(tally(&replica::crowd(&endpoints, buyers("a", 0..6)).await), "3 created, 3 sold_out");
    shop.verify().await;
}

async fn a_newer_schema_is_refused(stores: Stores) {
    let shop = Shop::open(stores, "[sales.a]\nstock = 1").await;
    assert_contains(&shop.run(&["migrate"]).await.success(), "up to date");
    shop.query("INSERT INTO flashgate_migrations VALUES (999)").await;
    for command in ["serve", "migrate", "audit"] {
        assert_contains(&shop.run(&[command]).await.failure(), "version 999, newer than");
    }
}

#[tokio::test]
async fn an_account_with_no_ddl_rights_serves_once_another_has_migrated() {
    let shop = Shop::open(Stores::Database, "database.migrate = false\n[sales.a]\nstock = 1").await;
    assert_contains(&shop.run(&["serve"]).await.failure(), "run `flashgate migrate`");
    // As in the image, where serving would need credentials.
    let mut migrate = shop.command(&["migrate"]);
    migrate.env("FLASHGATE_SERVER__LISTEN", "0.0.0.0:0");
    Output::of(migrate).await.success();
    shop.query("REVOKE ALL ON shop.* FROM shop; GRANT SELECT, INSERT, UPDATE, DELETE ON shop.* TO shop").await;
    shop.replica().await.buy(Buy::new("a", "ann")).await.created();
    shop.verify().await;
    shop.run(&["purge", "a", "--yes"]).await.success();
}

#[tokio::test]
async fn health_follows_the_replica_and_not_the_file() {
    let shop = Shop::open(Stores::Embedded, "[sales.a]\nstock = 1").await;
    let mut replica = shop.replica().await;
    let address = format!("0.0.0.0:{}", replica.admin_port);
    let health = || {
        let mut health = shop.command(&["health"]);
        health.env("FLASHGATE_ADMIN__LISTEN", &address);
        Output::of(health)
    };
    shop.edit("[broken");
    assert_eq!(health().await.success(), "ready\n");
    replica.process.kill();
    assert_contains(&health().await.failure(), "no replica answers");
}
