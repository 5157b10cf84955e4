//! Editing the file while replicas run.

use std::{fs, os::unix::fs::symlink};

use rustix::process::Signal;

use crate::{
    on_each_ledger,
    support::{replica::buyers, *},
};

on_each_ledger!(
    stock_can_be_raised_and_lowered,
    an_outdated_file_never_undoes_an_edit,
    a_sale_that_leaves_the_file_can_still_be_settled
);

fn stock(units: u64) -> String {
    format!("[sales.a]\nstock = {units}\n")
}

#[tokio::test]
async fn edits_apply_however_the_file_is_saved() {
    let shop = Shop::open(Stores::Embedded, &stock(1)).await;
    let (replica, folder) = (shop.replica().await, shop.folder());
    let file = folder.join("strategies.toml");
    shop.edit(&stock(2));
    replica.shows("a", "stock", 2).await;
    fs::write(&file, format!("\u{feff}{}", stock(3).replace('\n', "\r\n"))).unwrap();
    replica.shows("a", "stock", 3).await;
    // As Kubernetes does it: the file is a link through a link that is swapped.
    fs::remove_file(&file).unwrap();
    symlink("..data/strategies.toml", &file).unwrap();
    for units in [4, 5] {
        fs::create_dir(folder.join(format!("..{units}"))).unwrap();
        shop.save(&format!("..{units}/strategies.toml"), &stock(units));
        symlink(format!("..{units}"), folder.join("..next")).unwrap();
        fs::rename(folder.join("..next"), folder.join("..data")).unwrap();
        replica.shows("a", "stock", units).await;
    }
    replica.metric_becomes("config_reloads_total{result=\"ok\"}", 4.0).await;
    replica.process.signal(Signal::HUP);
    replica.metric_becomes("config_reloads_total{result=\"ok\"}", 5.0).await;
    assert_eq!(tally(&replica.crowd(buyers("a", 0..6)).await), "5 created, 1 sold_out");
    shop.verify().await;
}

#[tokio::test]
async fn a_half_written_or_invalid_file_changes_nothing() {
    let shop = Shop::open(Stores::Embedded, &stock(100)).await;
    let replica = shop.replica().await;
    let (file, whole) = (shop.folder().join("strategies.toml"), stock(1_000_000));
    // The last few of these are valid files, with too little stock.
    for length in 0..=whole.len() {
        fs::write(&file, &whole[..length]).unwrap();
        pause(60).await;
    }
    replica.shows("a", "stock", 1_000_000).await;
    assert_eq!(shop.query("SELECT COUNT(*) FROM flashgate_rules").await, [["1"]]);
    for (errors, (text, cause)) in
        (1..).zip([("", "is empty"), ("[sales.a]\nstock = 5\n[sales.b]\nstok = 1", "sales.b.stok")])
    {
        fs::write(&file, text).unwrap();
        replica.process.logs(cause).await;
        replica.metric_becomes("config_reloads_total{result=\"error\"}", errors.into()).await;
    }
    assert_eq!(replica.state("a").await["stock"], 1_000_000);
    replica.buy(Buy::new("a", "ann")).await.created();
    shop.verify().await;
}

#[tokio::test]
async fn an_edit_applies_once_the_file_that_it_names_arrives() {
    let shop = Shop::open(Stores::Embedded, &stock(1)).await;
    let replica = shop.replica().await;
    shop.edit(&format!("auth.gateway_secret.file = 'late'\n{}", stock(2)));
    replica.process.logs("auth.gateway_secret: cannot read").await;
    pause(1500).await;
    shop.save("late", "a-secret-that-came-late");
    replica.shows("a", "stock", 2).await;
    assert_eq!(replica.metric("config_reloads_total{result=\"error\"}").await, 1.0);
    replica.buy(Buy::new("a", "ann")).await.is(401, "unauthenticated");
    shop.verify().await;
}

#[tokio::test]
async fn a_change_that_needs_a_restart_says_so_and_the_rest_applies() {
    let shop = Shop::open(Stores::Embedded, &stock(1)).await;
    let replica = shop.replica().await;
    shop.edit(&format!("database.path = 'other.db'\n{}", stock(2)));
    replica.process.logs("the change to database needs a restart").await;
    assert_eq!(tally(&replica.crowd(buyers("a", 0..3)).await), "2 created, 1 sold_out");
    shop.verify().await;
}

async fn stock_can_be_raised_and_lowered(stores: Stores) {
    let shop = Shop::open(stores, &stock(2)).await;
    let replica = shop.replica().await;
    assert_eq!(tally(&replica.crowd(buyers("a", 0..5)).await), "2 created, 3 sold_out");
    shop.edit(&stock(3));
    replica.shows("a", "available", 1).await;
    replica.buy(Buy::new("a", "third")).await.created();
    shop.edit(&stock(1));
    replica.shows("a", "stock", 1).await;
    shop.verify().await;
    // Nothing is available until returns cover the deficit.
    for order in shop.orders().await {
        replica.buy(Buy::new("a", "waiting")).await.is(409, "sold_out");
        replica
            .settle(&Reply { json: serde_json::json!({"sale": "a", "id": order.id}), ..Reply::default() }, "cancel")
            .await
            .ok();
    }
    assert_eq!(tally(&replica.crowd(buyers("a", 10..13)).await), "1 created, 2 sold_out");
    shop.verify().await;
}

async fn an_outdated_file_never_undoes_an_edit(stores: Stores) {
    let shop = Shop::open(stores, &stock(1)).await;
    shop.save("stale.toml", &stock(1));
    let (fresh, stale) =
        (shop.replica().await, shop.replica_with(|serve| serve.args(["--config", "stale.toml"])).await);
    for units in [2, 3] {
        shop.edit(&stock(units));
        stale.shows("a", "stock", units).await;
    }
    assert_eq!((fresh.metric("sale_rules_outdated").await, stale.metric("sale_rules_outdated").await), (0.0, 1.0));

    // A running replica that is a step behind reports it and carries on.
    shop.save("stale.toml", &stock(2));
    stale.process.logs("stock is 2 in the file but 3 in the ledger").await;
    stale.buy(Buy::new("a", "ann")).await.created();
    assert_eq!(stale.state("a").await["stock"], 3);

    let refusal = shop.run(&["serve", "--config", "stale.toml"]).await.failure();
    assert_contains(&refusal, "stock is 2 in the file but 3 in the ledger");
    assert_contains(&refusal, "flashgate apply");

    // Going back is allowed to one that saw the file change from the present rules, and to `apply`.
    shop.edit(&stock(1));
    stale.shows("a", "stock", 1).await;
    shop.run(&["apply", "--config", "stale.toml"]).await.success();
    fresh.shows("a", "stock", 2).await;
    shop.verify().await;
}

async fn a_sale_that_leaves_the_file_can_still_be_settled(stores: Stores) {
    let shop = Shop::open(stores, "[sales.a]\nstock = 5\nhold_ttl = '1h'").await;
    let mut replica = shop.replica().await;
    let order = replica.buy(Buy::new("a", "ann")).await.created();
    shop.edit("[sales.b]\nstock = 1");
    replica.shows("a", "code", "not_found").await;
    replica.process.restart().await;
    replica.buy(Buy::new("a", "bob")).await.is(404, "not_found");
    assert_eq!(Request::get("/v1/sales/a/orders").by("ann").send(replica.port).await.json["orders"][0], order.json);
    replica.settle(&order, "confirm").await.ok();
    assert_eq!(replica.events("a").await.len(), 2);
    shop.verify().await;
}
