//! Checks by outside tools, which `tests/run --tools` installs and runs.

use std::{fs, process::Command};

use serde_json::Value;

use crate::support::{
    process::{Output, program},
    replica::buyers,
    *,
};

fn tool(path: &str) -> Command {
    Command::new(project_file("target/tools").join(path))
}

#[tokio::test]
#[ignore = "tests/run --tools"]
async fn the_binary_keeps_to_its_openapi_documents() {
    const SECRET: &str = "the-shops-gateway-secret";
    let file = format!(
        "auth.gateway_secret = '{SECRET}'\n[sales.a]\nstock = {{ red = 40 }}\nhold_ttl = '10m'\nstrategy = 'redis_queue'"
    );
    let shop = Shop::open(Stores::DatabaseAndRedis, &file).await;
    let replica = shop.replica().await;
    let order = replica.buy(Buy::new("a", "ann").item("red").bearer(SECRET)).await.created();
    // Once with made-up names, and once with real ones so that requests get past the 404.
    let real =
        format!("[parameters]\n'path.sale' = 'a'\n'path.id' = '{}'\n'query.wait' = 0\nBuyer-Id = 'ann'", order.id());
    for settings in ["", &real] {
        shop.save("schemathesis.toml", settings);
        for (port, token) in [(replica.port, SECRET), (replica.admin_port, ADMIN_TOKEN)] {
            let mut check = tool("python/bin/schemathesis");
            check.current_dir(shop.folder()).arg("run").arg(format!("http://127.0.0.1:{port}/openapi.json"));
            check.args(["--header", &format!("Authorization: Bearer {token}"), "--checks", "all"]);
            // Which items exist, and whether Buyer-Id is needed, depend on the file and not on the document.
            check.args(["--exclude-checks", "positive_data_acceptance", "--max-examples", "50", "--seed", "1"]);
            Output::of(check).await.success();
        }
    }
    shop.run(&["audit"]).await.success();
}

#[tokio::test]
#[ignore = "tests/run --tools"]
async fn the_status_page_follows_a_sale_in_a_browser() {
    let file = format!(
        "[sales.console]\nstock = 10\n[sales.\"<b>球鞋\"]\nstock = {{ 41 = 5, 42 = 5 }}\nstarts_at = {}",
        in_ms(3_600_000)
    );
    let shop = Shop::open(Stores::Embedded, &file).await;
    let replica = shop.replica().await;
    replica.crowd(buyers("console", 0..4)).await;
    let mut browse = program("node");
    browse.arg(project_file("tests/browser.mjs")).env("NODE_PATH", project_file("target/tools/node_modules"));
    browse.arg(program("chromium").get_program()).arg(format!("http://127.0.0.1:{}/", replica.admin_port));
    let sell_out = async {
        eventually("the page has shown the sale", async || shop.folder().join("seen").exists()).await;
        replica.crowd(buyers("console", 4..20)).await;
    };
    browse.current_dir(shop.folder());
    tokio::select! {
        output = Output::of(browse) => drop(output.success()),
        () = async { sell_out.await; std::future::pending().await } => {}
    }
    assert!(!replica.get("/status.json").await.text.contains("buyer-"));
    shop.verify().await;
}

/// Grafana Labs publishes its schema as TypeScript types, so the compiler is the validator.
#[tokio::test]
#[ignore = "tests/run --tools"]
async fn the_dashboard_fits_grafanas_schema() {
    let check = async |dashboard: &str| {
        let folder = tempfile::tempdir_in(project_file("target/tools")).unwrap();
        let source = read_project_file("tests/dashboard.ts") + &format!("export const checked: Shipped = {dashboard};");
        fs::write(folder.path().join("check.ts"), source).unwrap();
        let mut compile = tool("node_modules/.bin/tsc");
        compile.current_dir(&folder).args([
            "--noEmit",
            "--strict",
            "--skipLibCheck",
            "--module",
            "preserve",
            "check.ts",
        ]);
        Output::of(compile).await
    };
    let dashboard = read_project_file("grafana/dashboards/flashgate.json");
    check(&dashboard).await.success();
    for (right, wrong) in
        [("\"gridPos\"", "\"gridPosition\""), ("\"bottom\"", "\"below\""), ("\"lineWidth\"", "\"width\"")]
    {
        assert_ne!(check(&dashboard.replacen(right, wrong, 1)).await.code, Some(0), "{wrong} passes");
    }
}

#[tokio::test]
#[ignore = "tests/run --tools"]
async fn the_compose_file_is_valid_and_publishes_only_on_loopback() {
    let resolve = async |secrets: &[&str]| {
        let mut compose = tool("conda/bin/docker-compose");
        compose.current_dir(project_file("")).args(["--env-file", "/dev/null", "config", "--format", "json"]);
        compose.envs(secrets.iter().map(|name| (name, "0123456789abcdef")));
        Output::of(compose).await
    };
    assert_contains(&resolve(&[]).await.stderr, "set it in .env");
    let resolved = resolve(&["DATABASE_PASSWORD", "GATEWAY_SECRET", "ADMIN_TOKEN", "GRAFANA_PASSWORD"]).await.success();
    let mut published = vec![];
    for (name, service) in serde_json::from_str::<Value>(&resolved).unwrap()["services"].as_object().unwrap() {
        let list = |key| service[key].as_array().into_iter().flatten();
        published.extend(
            list("ports").map(|port| format!("{name} {}:{}", port["host_ip"].as_str().unwrap(), port["target"])),
        );
        for mount in list("volumes").filter(|volume| volume["type"] == "bind") {
            assert!(fs::exists(mount["source"].as_str().unwrap()).unwrap(), "{mount}");
        }
    }
    assert_eq!(published, ["balancer 127.0.0.1:8080", "balancer 127.0.0.1:9090", "grafana 127.0.0.1:3000"]);
}

#[tokio::test]
#[ignore = "tests/run --tools"]
async fn the_kubernetes_example_fits_its_schema() {
    let mut validate = tool("python/bin/kubernetes-validate");
    validate.arg("--strict").arg(project_file("deploy/kubernetes.yaml"));
    assert_eq!(Output::of(validate).await.success().matches("passed for resource").count(), 3);
}
