//! A large batch goes to the ledger as values, where the ledger takes them so, and not as text.

use std::ops::Range;

use futures_util::future::try_join_all;
use mysql_async::prelude::Queryable;

use crate::{
    on_each_ledger,
    support::{
        database::Database,
        proxy::{Proxy, Trap},
        replica::buyers,
        *,
    },
};

const FILE: &str = "server.request_timeout = '30s'
[sales.a]
stock = { x = 999, \"\u{978b} 'y'\" = 999 }
strategy = 'group_commit'
";

on_each_ledger!(every_column_is_stored_as_it_was_told, a_returning_buyer_in_a_crowd_of_strangers_is_found_out);

fn strangers(numbers: Range<usize>) -> impl Iterator<Item = Buy> {
    buyers("a", numbers).map(|buy| buy.item("x"))
}

/// Keeps the sale's lock from a purchase of its own, until all 100 `buys` wait behind it.
async fn in_one_batch(
    shop: &Shop,
    replica: &Replica,
    buys: Vec<Buy>,
    before_release: impl AsyncFnOnce(),
) -> Vec<Reply> {
    let rival: Box<dyn Send> = match &shop.database {
        Some(database) => Box::new(database.lock_sales().await),
        None => {
            let rival = rusqlite::Connection::open(shop.folder().join("flashgate.db")).unwrap();
            rival.execute_batch("BEGIN IMMEDIATE").unwrap();
            Box::new(rival)
        }
    };
    let batches = replica.metric("batch_size_count").await;
    assert_eq!(buys.len(), 100);
    // It asks for more than there is, and so writes nothing.
    let first = replica.buy(Buy::new("a", "first").item("x").quantity(1000));
    let rest = async {
        replica.metric_becomes("batch_size_count", batches + 1.0).await;
        let mut replies = vec![];
        for (depth, buy) in (1..).zip(buys) {
            let endpoint = replica.endpoint.clone();
            replies.push(tokio::spawn(async move { endpoint.buy(buy).await }));
            // Often enough to put the first, the middle and the last where they stand.
            if depth % 50 <= 1 || depth == 99 {
                replica.metric_becomes("queue_depth", depth.into()).await;
            }
        }
        before_release().await;
        drop(rival);
        try_join_all(replies).await.unwrap()
    };
    let replies = tokio::join!(first, rest).1;
    assert_eq!(replica.metric("batch_size_count").await, batches + 2.0);
    replies
}

async fn behind_proxy(shop: &Shop) -> (Proxy, Replica) {
    let proxy = Proxy::to(shop.database().process.port).await;
    let url = Database::url_through(proxy.port);
    (proxy, shop.replica_with(|serve| serve.env("FLASHGATE_DATABASE__URL", url)).await)
}

async fn every_column_is_stored_as_it_was_told(stores: Stores) {
    let shop = Shop::open(stores, &format!("{FILE}limit_per_buyer = 5\nhold_ttl = '5s'")).await;
    let replica = shop.replica().await;
    let buyer = |number| format!("\u{e9}'\\\"?{number}").repeat(12);
    let twice = |number| {
        [Buy::new("a", buyer(number)).item("x"), Buy::new("a", buyer(number)).item("\u{978b} 'y'").quantity(3)]
    };
    let buys: Vec<_> = (0..50).flat_map(twice).enumerate().map(|(key, buy)| buy.key(key)).collect();
    let replies = in_one_batch(&shop, &replica, buys.clone(), async || {}).await;
    assert!(replies.iter().all(|reply| reply.status == 201), "{}", tally(&replies));

    replica.shows("a", "held", 0).await;
    for (buy, created) in buys.into_iter().zip(replies) {
        let mut expected = created.json;
        expected["status"] = "expired".into();
        assert_eq!(replica.buy(buy).await.ok().json, expected);
    }
    shop.verify().await;
}

async fn a_returning_buyer_in_a_crowd_of_strangers_is_found_out(stores: Stores) {
    let shop = Shop::open(stores, FILE).await;
    let replica = shop.replica().await;
    let ann = Buy::new("a", "ann").item("x");
    replica.buy(ann.clone()).await.created();
    for (round, place) in [0, 50, 99].into_iter().enumerate() {
        let mut buys: Vec<_> = strangers(round * 99..(round + 1) * 99).collect();
        buys.insert(place, ann.clone());
        let mut replies = in_one_batch(&shop, &replica, buys, async || {}).await;
        replies.remove(place).is(409, "limit_reached");
        assert!(replies.iter().all(|reply| reply.status == 201), "{}", tally(&replies));
    }
    assert_eq!(shop.sold("a").await, 298);
    shop.verify().await;
}

#[tokio::test]
async fn the_rows_take_one_round_trip_and_a_lost_reply_is_made_good() {
    let shop = Shop::open(Stores::Database, FILE).await;
    let (proxy, replica) = behind_proxy(&shop).await;
    let inserts = async || shop.query("SHOW GLOBAL STATUS LIKE 'Com_insert'").await[0][1].parse::<u32>().unwrap();
    let before = inserts().await;
    in_one_batch(&shop, &replica, strangers(0..100).collect(), async || {}).await;
    assert_eq!(inserts().await, before + 1);

    // MySQL has no bulk command, so there the buyers go as hex in the statement with the commit.
    let is_mariadb = shop.query("SELECT VERSION()").await[0][0].contains("MariaDB");
    let rows = if is_mariadb { "buyer-150" } else { "62757965722d" };
    for (numbers, pattern) in [(100..200, rows), (200..300, "UPDATE flashgate_sales SET")] {
        let arm = async || proxy.arm(pattern, Trap::CutReply);
        let replies = in_one_batch(&shop, &replica, strangers(numbers).collect(), arm).await;
        assert!(replies.iter().all(|reply| reply.status == 201), "{}", tally(&replies));
        assert!(proxy.has_sprung());
    }
    assert_eq!(shop.sold("a").await, 300);
    shop.verify().await;
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_is_made_good() {
    let shop = Shop::open(Stores::Database, &format!("{FILE}hold_ttl = '1h'")).await;
    let (proxy, replica) = behind_proxy(&shop).await;
    // The holds' deadline goes with the commit.
    let arm = async || proxy.arm("INSERT INTO flashgate_holds", Trap::CutReply);
    let replies = in_one_batch(&shop, &replica, strangers(0..100).collect(), arm).await;
    assert!(replies.iter().all(|reply| reply.status == 201), "{}", tally(&replies));
    assert!(proxy.has_sprung());
    assert_eq!(shop.sold("a").await, 100);

    // With a refusal in it, a batch is decided under the lock.
    let buys = strangers(100..199).chain([Buy::new("a", "greedy").item("x").quantity(1000)]);
    let mut replies = in_one_batch(&shop, &replica, buys.collect(), arm).await;
    replies.remove(99).is(409, "limit_reached");
    assert!(replies.iter().all(|reply| reply.status == 201), "{}", tally(&replies));
    assert!(proxy.has_sprung());
    assert_eq!(shop.sold("a").await, 199);
    shop.verify().await;
}

#[tokio::test]
async fn strangers_are_sold_to_with_no_read_of_the_row() {
    let shop = Shop::open(Stores::Database, FILE).await;
    let (proxy, replica) = behind_proxy(&shop).await;
    // A batch that a busy machine holds up is right to read the row, so it has several tries.
    for first in (0..900).step_by(100) {
        let arm = async || proxy.arm("FOR UPDATE", Trap::CutReply);
        let replies = in_one_batch(&shop, &replica, strangers(first..first + 100).collect(), arm).await;
        assert!(replies.iter().all(|reply| reply.status == 201), "{}", tally(&replies));
        if !proxy.has_sprung() {
            return shop.verify().await;
        }
    }
    panic!("every batch read the row");
}

#[tokio::test]
async fn a_row_that_changes_just_before_the_batch_is_not_sold_from() {
    let shop = Shop::open(Stores::Database, FILE).await;
    let replica = shop.replica().await;
    let mut other = shop.database().connect().await;
    // It takes the lock after the first purchase has read the row. With the version unchanged, no
    // poll tells the replica of it.
    let pausing = r#"UPDATE flashgate_sales SET state = REPLACE(state, '"paused":false', '"paused":true')"#;
    let queue_for_lock = async || {
        tokio::spawn(async move { other.query_drop(pausing).await.unwrap() });
        let waiting = "SELECT 1 FROM information_schema.innodb_trx WHERE trx_state = 'LOCK WAIT'";
        let both_wait = async || {
            // The table is refreshed only once it has gone unread for 100 ms.
            pause(150).await;
            shop.query(waiting).await.len() == 2
        };
        eventually("both wait for the lock", both_wait).await;
    };
    for reply in in_one_batch(&shop, &replica, strangers(0..100).collect(), queue_for_lock).await {
        reply.is(409, "paused");
    }
    assert_eq!(shop.sold("a").await, 0);
    shop.verify().await;
}
