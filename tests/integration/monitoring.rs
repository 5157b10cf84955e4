//! The metrics, the dashboard's queries and the alerts, with a real Prometheus.

use std::{collections::BTreeSet, fs};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::support::{
    process::{Process, free_port, program, run},
    replica::{buyers, crowd},
    *,
};

const SALES: &str = "[sales.console]\nstock = 30\n[sales.\"球鞋\"]\nstock = { 41 = 50, 42 = 5 }\nhold_ttl = '10m'";

struct Prometheus(Process);

impl Prometheus {
    /// With the shipped configuration and rules.
    async fn scraping(shop: &Shop, replicas: &[Replica]) -> Self {
        let targets: Vec<_> = replicas.iter().map(|replica| format!("127.0.0.1:{}", replica.admin_port)).collect();
        shop.save("replicas.yml", &json!([{"targets": targets}]).to_string());
        shop.save("alerts.yml", &read_project_file("grafana/alerts.yml"));
        shop.save("prometheus.yml", &read_project_file("deploy/prometheus/prometheus.yml"));
        let (mut server, port) = (program("prometheus"), free_port());
        server.current_dir(shop.folder()).args(["--config.file=prometheus.yml", "--storage.tsdb.path=metrics"]);
        server.arg(format!("--web.listen-address=127.0.0.1:{port}"));
        Self(Process::start(server, port, shop.folder()).await)
    }

    /// The numbers that a panel's query gives, with the variables filled in as Grafana would.
    async fn query(&self, query: &str) -> Vec<f64> {
        let query = query.replace("$sale", ".+").replace("$__rate_interval", "1m");
        let path = format!("/api/v1/query?query={}", utf8_percent_encode(&query, NON_ALPHANUMERIC));
        let reply = Request::get(&path).send(self.0.port).await;
        assert_ne!(reply.json["status"], "error", "{query}: {}", reply.text);
        let series = reply.json["data"]["result"].as_array().into_iter().flatten();
        series
            .map(|series| series["value"][1].as_str().unwrap().parse().unwrap())
            .filter(|n: &f64| !n.is_nan())
            .collect()
    }

    async fn sums_to(&self, query: &str, total: f64) {
        let does = async || self.query(query).await.into_iter().reduce(|sum, value| sum + value) == Some(total);
        eventually(&format!("{query} adds up to {total}"), does).await;
    }
}

#[tokio::test]
async fn every_panel_has_data_and_sold_is_what_the_database_holds() {
    let shop = Shop::open(Stores::DatabaseAndRedis, SALES).await;
    let replicas = shop.replicas::<3>().await;
    let prometheus = Prometheus::scraping(&shop, &replicas).await;
    prometheus.sums_to("up", 3.0).await;
    let buys = buyers("console", 0..100).chain(buyers("球鞋", 0..20).map(|buy| buy.item("41")));
    crowd(&replicas.each_ref().map(|replica| &replica.endpoint), buys).await;

    let dashboard: Value = serde_json::from_str(&read_project_file("grafana/dashboards/flashgate.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    for target in panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap()) {
        let query = target["expr"].as_str().unwrap();
        eventually(&format!("{query} has data"), async || !prometheus.query(query).await.is_empty()).await;
    }
    let sold = (shop.sold("console").await + shop.sold("球鞋").await) as f64;
    assert_eq!((sold, &panels[0]["title"]), (50.0, &json!("Sold against stock")));
    for (title, target, total) in [
        ("Sold against stock", 0, sold),
        ("Sold against stock", 1, 85.0),
        ("Remaining", 0, 35.0),
        ("Held", 0, 20.0),
        ("Oversold", 0, 0.0),
        ("Replicas that disagree on the rules", 0, 0.0),
        ("Replicas that reach the ledger", 0, 3.0),
    ] {
        let panel = panels.iter().find(|panel| panel["title"] == title).unwrap();
        prometheus.sums_to(panel["targets"][target]["expr"].as_str().unwrap(), total).await;
    }
    prometheus.sums_to("flashgate_purchases_total{outcome='created'}", sold).await;
    assert_contains(&Request::get("/api/v1/rules").send(prometheus.0.port).await.text, "FlashgateOversold");
    assert!(prometheus.query("ALERTS{alertstate='firing'}").await.is_empty());
    shop.verify().await;
}

#[test]
fn panels_have_their_own_ids_and_places() {
    let dashboard: Value = serde_json::from_str(&read_project_file("grafana/dashboards/flashgate.json")).unwrap();
    let (mut ids, mut cells) = (BTreeSet::new(), BTreeSet::new());
    for panel in dashboard["panels"].as_array().unwrap() {
        assert!(ids.insert(panel["id"].as_u64().unwrap()));
        assert_eq!(panel["datasource"]["uid"], "${datasource}");
        let [x, y, w, h] = ["x", "y", "w", "h"].map(|side| panel["gridPos"][side].as_u64().unwrap());
        let mut own = (x..x + w).flat_map(|x| (y..y + h).map(move |y| (x, y)));
        assert!(x + w <= 24 && own.all(|cell| cells.insert(cell)), "{} overlaps", panel["title"]);
    }
}

#[tokio::test]
async fn every_metric_is_there_from_the_start_with_help_and_in_the_docs() {
    let shop = Shop::open(Stores::DatabaseAndRedis, SALES).await;
    let replica = shop.replica().await;
    let series = |text: &str| -> BTreeSet<String> {
        let samples = text.lines().filter(|line| line.starts_with("flashgate_"));
        samples.map(|line| line.rsplit_once(' ').unwrap().0.into()).collect()
    };
    let at_start = replica.get("/metrics").await.text;
    replica.crowd(buyers("console", 0..50).chain(buyers("console", 0..50)).chain(buyers("球鞋", 0..5))).await;
    assert_eq!(series(&replica.get("/metrics").await.text), series(&at_start));

    let named = |comment| -> BTreeSet<_> {
        at_start.lines().filter_map(|line| line.strip_prefix(comment)?.split(' ').next()).collect()
    };
    assert_eq!(named("# HELP "), named("# TYPE "));
    let docs = read_project_file("docs/monitoring.md");
    let documented = docs.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    assert_eq!(BTreeSet::from_iter(documented.filter(|name| name.starts_with("flashgate_"))), named("# TYPE "));

    let lint = program("promtool")
        .args(["check", "metrics"])
        .stdin(fs::File::open(shop.save("scrape", &at_start)).unwrap())
        .output()
        .unwrap();
    assert!(lint.status.success(), "{}", String::from_utf8_lossy(&lint.stderr));
    shop.verify().await;
}

#[tokio::test]
async fn every_alert_fires_in_its_case() {
    let cases = project_file("grafana/alerts.test.yml");
    run("promtool", &["test", "rules", cases.to_str().unwrap()]).await.success();
    let (rules, cases) = (read_project_file("grafana/alerts.yml"), fs::read_to_string(cases).unwrap());
    for alert in rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert_contains(&cases, &format!("- alertname: {alert}\n"));
    }
}
