//! Sentinel, Cluster, TLS and passwords.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::support::{
    database::Database,
    process::{Output, free_port},
    redis::Redis,
    replica::buyers,
    workload::Workload,
    *,
};

async fn start_selling(shop: &Shop, settings: &[(&str, &str)]) -> (Vec<Replica>, Workload) {
    let mut replicas = vec![];
    for _ in 0..3 {
        replicas.push(shop.replica_with(|serve| serve.envs(settings.iter().copied())).await);
    }
    let workload = Workload::start(replicas.iter().map(|replica| replica.endpoint.clone()).collect(), false);
    workload.sells(80).await;
    (replicas, workload)
}

/// Waits until every replica is running scripts on `server`.
async fn is_in_use(server: &Redis, replicas: &[Replica]) {
    server.run("CONFIG RESETSTAT").await;
    server.says("INFO commandstats", "cmdstat_evalsha").await;
    for replica in replicas {
        replica.metric_becomes("redis_breaker_open", 0.0).await;
    }
}

#[tokio::test]
async fn sentinel_fails_over() {
    let login = "requirepass p@ss\nmasterauth p@ss\nrepl-diskless-sync-delay 0";
    let mut primary = Redis::with(login, &[]).await;
    let mut standby = Redis::with(&format!("{login}\nreplicaof 127.0.0.1 {}", primary.port()), &[]).await;
    (primary.password, standby.password) = (Some("p%40ss"), Some("p%40ss"));
    standby.says("INFO replication", "master_link_status:up").await;
    let watch = format!(
        "requirepass guard\nsentinel monitor shop 127.0.0.1 {} 1\nsentinel auth-pass shop p@ss\n\
         sentinel down-after-milliseconds shop 1000\nsentinel failover-timeout shop 2000",
        primary.port()
    );
    let mut sentinel = Redis::with(&watch, &["--sentinel"]).await;
    sentinel.password = Some("guard");
    sentinel.says("SENTINEL replicas shop", "\"ok\"").await;

    let shop = Shop::open(Stores::Database, &workload::file()).await;
    // The first sentinel is not there.
    let url = format!("redis+sentinel://:p%40ss@127.0.0.1:{},127.0.0.1:{}/shop", free_port(), sentinel.port());
    let (replicas, workload) =
        start_selling(&shop, &[("FLASHGATE_REDIS__URL", &url), ("FLASHGATE_REDIS__SENTINEL_PASSWORD", "guard")]).await;
    is_in_use(&primary, &replicas).await;
    primary.process.kill();
    standby.says("ROLE", "master").await;
    is_in_use(&standby, &replicas).await;
    workload.finish(&shop).await;
}

#[tokio::test]
async fn a_cluster_is_resharded() {
    let mut nodes = vec![];
    for slots in ["0 5999", "6000 11999", "12000 16383"] {
        let bus = free_port();
        let node = Redis::with(&format!("cluster-enabled yes\ncluster-port {bus}"), &[]).await;
        node.run(&format!("CLUSTER ADDSLOTSRANGE {slots}")).await;
        node.run(&format!("CLUSTER SET-CONFIG-EPOCH {}", nodes.len() + 1)).await;
        for other in &nodes {
            Redis::run(other, &format!("CLUSTER MEET 127.0.0.1 {} {bus}", node.port())).await;
        }
        nodes.push(node);
    }
    let mut ids = vec![];
    for node in &nodes {
        node.says("CLUSTER INFO", "cluster_state:ok").await;
        ids.push(node.get::<String>("CLUSTER MYID").await);
    }
    let shop = Shop::open(Stores::Database, &workload::file()).await;
    let url = format!("redis+cluster://127.0.0.1:{},127.0.0.1:{}", nodes[0].port(), nodes[1].port());
    // A busy machine can hold up an answer for longer than the default, and that counts as a fault.
    let settings = [("FLASHGATE_REDIS__URL", &*url), ("FLASHGATE_REDIS__TIMEOUT", "2s")];
    let (replicas, workload) = start_selling(&shop, &settings).await;
    for replica in &replicas {
        assert_eq!(replica.metric("redis_faults_total").await, 0.0, "{}", replica.process.log());
    }

    // Every slot that a sale uses moves to the last node, a key at a time.
    let (target, target_id) = (&nodes[2], &ids[2]);
    for (source, source_id) in nodes.iter().zip(&ids).take(2) {
        while let Some(key) = source.keys("*").await.pop() {
            let slot: u16 = source.get(&format!("CLUSTER KEYSLOT {key}")).await;
            target.run(&format!("CLUSTER SETSLOT {slot} IMPORTING {source_id}")).await;
            source.run(&format!("CLUSTER SETSLOT {slot} MIGRATING {target_id}")).await;
            while let Some(key) = source.get::<Vec<String>>(&format!("CLUSTER GETKEYSINSLOT {slot} 1")).await.pop() {
                source.run(&format!("MIGRATE 127.0.0.1 {} {key} 0 5000 REPLACE", target.port())).await;
                pause(25).await;
            }
            for node in nodes.iter().rev() {
                node.run(&format!("CLUSTER SETSLOT {slot} NODE {target_id}")).await;
            }
        }
    }
    workload.sells(80).await;
    is_in_use(target, &replicas).await;
    workload.finish(&shop).await;
}

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, name);
    CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap()
}

#[tokio::test]
async fn both_stores_are_reached_over_tls_and_only_with_the_right_authority() {
    let file = |database_ca, redis_ca| {
        format!("database.ca_file = '{database_ca}'\nredis.ca_file = '{redis_ca}'\n[sales.a]\nstock = 5")
    };
    let mut shop = Shop::open(Stores::Embedded, &file("ca.pem", "ca.pem")).await;
    let (ours, key) = (authority("ours"), KeyPair::generate().unwrap());
    let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &ours).unwrap();
    let [certificate, key, ca, _] = [
        ("server.pem", certificate.pem()),
        ("server.key", key.serialize_pem()),
        ("ca.pem", ours.pem()),
        ("other.pem", authority("other").pem()),
    ]
    .map(|(name, pem)| shop.save(name, &pem).display().to_string());
    shop.database = Some(
        Database::start(&[format!("--ssl-cert={certificate}"), format!("--ssl-key={key}"), format!("--ssl-ca={ca}")])
            .await,
    );
    let port = free_port();
    let settings = format!(
        "tls-port {port}\ntls-cert-file {certificate}\ntls-key-file {key}\ntls-auth-clients no\nrequirepass sesame"
    );
    let mut redis = Redis::with(&settings, &[]).await;
    redis.password = Some("sesame");
    shop.query("ALTER USER shop REQUIRE SSL").await;
    shop.save("redis.url", &format!("rediss://:sesame@127.0.0.1:{port}\n"));
    let start = || shop.replica_with(|serve| serve.env("FLASHGATE_REDIS__URL__FILE", "redis.url"));

    let replica = start().await;
    assert_eq!(tally(&replica.crowd(buyers("a", 0..6)).await), "5 created, 1 sold_out");
    redis.key("seen-log").await;

    shop.edit(&file("ca.pem", "other.pem"));
    let replica = start().await;
    assert_eq!(replica.metric("redis_breaker_open{link=\"main\"}").await, 1.0);
    assert_contains(&replica.process.log(), "certificate");
    assert!(!replica.process.log().contains("sesame"));

    shop.edit(&file("other.pem", "ca.pem"));
    assert_contains(&Output::of(shop.command(&["serve"])).await.failure(), "certificate");
    shop.query("ALTER USER shop REQUIRE NONE").await;
    shop.verify().await;
}

#[tokio::test]
async fn a_database_that_does_not_flush_is_reported() {
    let shop = Shop::open(Stores::Database, "[sales.a]\nstock = 1").await;
    let mut replica = shop.replica().await;
    assert_eq!(replica.metric("ledger_durable").await, 1.0);
    shop.query("SET GLOBAL innodb_flush_log_at_trx_commit = 2").await;
    replica.process.restart().await;
    assert_contains(&replica.process.log(), "innodb_flush_log_at_trx_commit = 2");
    assert_eq!(replica.metric("ledger_durable").await, 0.0);
}
