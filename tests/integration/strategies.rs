//! What every strategy must do, and what is particular to each.

use std::time::Duration;

use fastrand::Rng;

use crate::support::{
    checker,
    process::Output,
    redis::Redis,
    replica::{Endpoint, buyers, crowd},
    *,
};

/// More buyers than units, with mixed quantities, repeat clicks and retries. Then single units
/// until none are left.
async fn rush(endpoints: &[&Endpoint], sale: &str) {
    let (mut random, mut buys) = (Rng::with_seed(workload::seed()), vec![]);
    for buy in buyers(sale, 0..200) {
        let buy = buy.quantity(random.u64(1..=3)).key(random.u64(..));
        let buy = if random.bool() { buy.queued() } else { buy };
        match random.u8(..5) {
            0 => buys.push(buy.clone()),
            1 => buys.push(buy.clone().key("another click")),
            _ => {}
        }
        buys.push(buy);
    }
    let mut replies = crowd(endpoints, buys).await;
    replies.extend(crowd(endpoints, buyers(sale, 200..203)).await);
    assert!(replies.iter().all(|reply| matches!(reply.status, 200 | 201 | 409)), "{}", tally(&replies));
}

async fn sells_exactly_the_stock(strategy: &str) {
    let file = format!(
        "redis.timeout = '2s'\n[sales.a]\nstock = 101\nlimit_per_buyer = 3\npreload = 25\nstrategy = '{strategy}'\n\
         [strategies.own]\nchain = ['throttle', 'queue', 'lock', 'reserve', 'dedup', 'commit']\n\
         reserve = 'watch'\nthrottle = '9/s'\nbatch_size = 7"
    );
    let shop = Shop::open(Stores::DatabaseAndRedis, &file).await;
    let [a, b] = shop.replicas().await;
    rush(&[&a, &b], "a").await;
    assert_eq!(shop.sold("a").await, 101);
    for key in shop.redis().keys("*").await {
        assert_ne!(shop.redis().get::<i64>(&format!("PTTL {key}")).await, -1, "{key} lives for ever");
    }
    assert_eq!(
        a.metric("redis_faults_total").await + a.metric("ledger_faults_total").await,
        0.0,
        "{}",
        a.process.log()
    );
    shop.verify().await;
}

macro_rules! for_each_strategy {
    ($($strategy:ident),+) => {
        mod sells_exactly_the_stock {
            $( #[tokio::test] async fn $strategy() { super::sells_exactly_the_stock(stringify!($strategy)).await } )+
        }
    };
}
for_each_strategy!(
    redis_counter,
    redis_list,
    redis_watch,
    redis_queue,
    redis_lock,
    redlock,
    row_lock,
    group_commit,
    own
);

/// Only `bench` runs the control, and it deletes its orders, so a trigger keeps copies.
#[tokio::test]
async fn the_checker_reports_the_oversell_of_the_control() {
    let shop = Shop::open(Stores::Database, "[sales.control]\nstock = 150").await;
    shop.run(&["migrate"]).await.success();
    shop.query(
        "CREATE TABLE copies AS SELECT * FROM flashgate_orders;
         CREATE TRIGGER copy BEFORE DELETE ON flashgate_sales FOR EACH ROW INSERT INTO copies SELECT * FROM flashgate_orders",
    )
    .await;
    let url = shop.database().url();
    Output::of(shop.command(&["bench", "--strategy", "unguarded", "--database-url", &url])).await.success();
    let rows =
        shop.query("SELECT id, 'control', item, buyer, quantity, status, created_at, expires_at FROM copies").await;
    let orders: Vec<_> = rows.into_iter().map(Into::into).collect();
    assert_contains(&checker::check(&shop.history.lock(), &orders)[0], &format!("oversold: {} of 150", orders.len()));
}

#[tokio::test]
async fn switching_and_restocking_under_load_fails_no_request() {
    let file = |round: usize, strategy: &str| {
        format!("[sales.a]\nstock = {}\npreload = 20\nstrategy = '{strategy}'", 100 + round * 100)
    };
    let shop = Shop::open(Stores::DatabaseAndRedis, &file(0, "group_commit")).await;
    shop.save("b.toml", &file(0, "group_commit"));
    let (a, b) = (shop.replica().await, shop.replica_with(|serve| serve.args(["--config", "b.toml"])).await);
    let load = async {
        for wave in 0.. {
            let buys = buyers("a", wave * 8..wave * 8 + 8).map(|buy| if wave % 2 == 0 { buy.queued() } else { buy });
            let replies = crowd(&[&a, &b], buys).await;
            assert!(
                replies.iter().all(|reply| reply.has_order() || reply.outcome() == "sold_out"),
                "{}",
                tally(&replies)
            );
            pause(15).await;
        }
    };
    let edits = async {
        for (round, strategy) in (1..).zip(STRATEGIES) {
            // Each has its own file, so they disagree in between.
            for (replica, name) in [(&a, "strategies.toml"), (&b, "b.toml")] {
                shop.save(name, &file(round, strategy));
                replica.process.signal(rustix::process::Signal::HUP);
                eventually("the strategy is in use", async || {
                    replica.get("/status.json").await.json["sales"][0]["strategy"] == strategy
                })
                .await;
                pause(250).await;
            }
        }
        a.shows("a", "sold", 900).await;
    };
    tokio::select! { () = load => {}, () = edits => {} }
    assert_eq!(shop.sold("a").await, 900);
    shop.verify().await;
}

#[tokio::test]
async fn a_list_never_holds_more_than_its_preload() {
    let shop = Shop::open(
        Stores::DatabaseAndRedis,
        "[sales.a]\nstock = 1_000_000\npreload = 2500\nstrategy = 'redis_list'\nlimit_per_buyer = 2000",
    )
    .await;
    let replica = shop.replica().await;
    let length = async || shop.redis().get::<u64>(&format!("LLEN {}", shop.redis().key("list:").await)).await;
    assert_eq!((length().await, replica.metric("gate_units").await), (2500, 2500.0));
    for buyer in 0..5 {
        replica.buy(Buy::new("a", buyer).quantity(2000)).await.created();
        assert!(length().await <= 2500);
    }
    eventually("the list is refilled", async || length().await == 2500).await;
    shop.verify().await;
}

#[tokio::test]
async fn units_that_the_ledger_refuses_go_back_to_the_gate() {
    let shop = Shop::open(Stores::DatabaseAndRedis, "[sales.a]\nstock = 10").await;
    let replica = shop.replica().await;
    replica.buy(Buy::new("a", "ann").quantity(3)).await.is(409, "limit_reached");
    assert_eq!(replica.metric("compensations_total{sale=\"a\"}").await, 3.0);
    assert_eq!(shop.redis().get::<u64>(&format!("GET {}", shop.redis().key("counter:").await)).await, 10);
    shop.verify().await;
}

#[tokio::test]
async fn preloading_waits_for_its_time_and_expired_keys_are_not_sold_out() {
    let file = format!(
        "[defaults]\nstock = 2\npreload_ahead = '1m'\n[sales.far]\nstarts_at = {}\n[sales.brief]\nstock = {{ brief = 2 }}\nkey_ttl = '200ms'\n",
        in_ms(3_600_000)
    );
    let shop = Shop::open(Stores::DatabaseAndRedis, &file).await;
    let replica = shop.replica().await;
    eventually("the keys expire", async || shop.redis().keys("*").await.is_empty()).await;
    assert_eq!(
        tally(&replica.crowd(buyers("brief", 0..3).map(|buy| buy.item("brief"))).await),
        "2 created, 1 sold_out"
    );

    let start = now_ms() + 64_000;
    shop.edit(&format!("{file}[sales.near]\nstock = {{ near = 2 }}\nkey_ttl = '1s'\nstarts_at = {}", in_ms(64_000)));
    let key = shop.redis().key("counter:near").await;
    assert!(now_ms() >= start - 60_000 - 50);
    assert!(
        now_ms() + shop.redis().get::<i64>(&format!("PTTL {key}")).await > start - 1000,
        "the key lasts until the start"
    );
    assert!(shop.redis().keys("counter:").await.is_empty());
    shop.verify().await;
}

#[tokio::test]
async fn the_throttle_is_shared_by_all_replicas() {
    let file = "[sales.a]\nstock = 9\nlimit_per_buyer = 9\nstrategy = 'slow'\n[strategies.slow]\nchain = ['throttle', 'commit']\nthrottle = '2/h'";
    let shop = Shop::open(Stores::DatabaseAndRedis, file).await;
    let [a, b] = shop.replicas().await;
    a.buy(Buy::new("a", "ann")).await.created();
    b.buy(Buy::new("a", "ann")).await.created();
    let wait: u64 = a.buy(Buy::new("a", "ann")).await.is(429, "rate_limited").header("retry-after").parse().unwrap();
    assert!((3500..=3600).contains(&wait));
    b.buy(Buy::new("a", "bob")).await.created();
    assert!(shop.redis().get::<i64>(&format!("PTTL {}", shop.redis().key("throttle:ann").await)).await > 0);
    shop.verify().await;
}

#[tokio::test]
async fn losing_every_watch_race_is_not_sold_out() {
    let file = "strategies.redis_watch.watch_retries = 1\n[sales.a]\nstock = 100_000\nstrategy = 'redis_watch'";
    let shop = Shop::open(Stores::DatabaseAndRedis, file).await;
    let replica = shop.replica().await;
    let key = shop.redis().key("counter:").await;
    let mut rival =
        ::redis::Client::open(shop.redis().url()).unwrap().get_multiplexed_async_connection().await.unwrap();
    let meddle = async {
        loop {
            drop(::redis::cmd("INCRBY").arg(&key).arg(0).exec_async(&mut rival).await);
        }
    };
    let mut buyer = 0;
    let buy = eventually("races are lost", async || {
        buyer += 10;
        assert_eq!(tally(&replica.crowd(buyers("a", buyer..buyer + 10)).await), "10 created");
        replica.metric("watch_conflicts_total").await >= 4.0
    });
    tokio::select! { () = buy => {}, () = meddle => {} }
    shop.verify().await;
}

#[tokio::test]
async fn a_lease_that_runs_out_is_counted_and_its_successors_lock_is_left_alone() {
    let file = "[strategies.redis_lock]\nlock_ttl = '300ms'\nlock_timeout = '100ms'\n[sales.a]\nstock = 2\nstrategy = 'redis_lock'";
    let shop = Shop::open(Stores::DatabaseAndRedis, file).await;
    let replica = shop.replica().await;
    let blocker = shop.database().lock_sales().await;
    let usurp = async {
        let key = shop.redis().key("lock").await;
        eventually("the lease runs out", async || {
            shop.redis().get::<bool>(&format!("SET {key} another NX PX 60000")).await
        })
        .await;
        drop(blocker);
        key
    };
    let (reply, key) = tokio::join!(replica.buy(Buy::new("a", "ann")), usurp);
    reply.created();
    replica.metric_becomes("lock_leases_expired_total", 1.0).await;
    // The lock is another's now, so these give up on it, and the ledger keeps them honest.
    assert_eq!(tally(&replica.crowd(buyers("a", 0..3)).await), "1 created, 2 sold_out");
    assert!(replica.metric("lock_timeouts_total").await >= 1.0);
    assert_eq!(shop.redis().get::<String>(&format!("GET {key}")).await, "another");
    shop.verify().await;
}

#[tokio::test]
async fn redlock_needs_a_majority_and_no_more() {
    let mut servers = [Redis::start().await, Redis::start().await, Redis::start().await];
    let urls = servers.each_ref().map(Redis::url);
    let file = format!(
        "redis.redlock_urls = {urls:?}\nstrategies.redlock.lock_timeout = '100ms'\n[sales.a]\nstock = 50\nstrategy = 'redlock'"
    );
    let shop = Shop::open(Stores::DatabaseAndRedis, &file).await;
    let replica = shop.replica().await;
    let token = replica.buy(Buy::new("a", "first")).await.created().id().split('-').next().unwrap().to_owned();
    let timeouts_after_buying = async |buyer| {
        replica.buy(Buy::new("a", buyer)).await.created();
        tokio::time::sleep(Duration::from_millis(50)).await;
        replica.metric("lock_timeouts_total").await
    };
    let take = format!("SET flashgate:{{{token}}}:lock another PX 60000");
    servers[0].run(&take).await;
    assert_eq!(timeouts_after_buying("one is taken").await, 0.0);
    servers[1].run(&take).await;
    assert_eq!(timeouts_after_buying("two are taken").await, 1.0);
    assert!(servers[2].keys("lock").await.is_empty(), "a minority is given back");
    servers[0].process.kill();
    servers[1].process.kill();
    assert_eq!(timeouts_after_buying("two are down").await, 1.0);
    shop.verify().await;
}
