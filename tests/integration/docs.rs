//! The docs' examples and links are true.

use std::{fs, path::PathBuf};

use crate::support::{
    database::PASSWORD,
    process::{Output, program},
    shop::flashgate,
    *,
};

fn pages() -> Vec<(PathBuf, String)> {
    let in_docs = fs::read_dir(project_file("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = in_docs.chain([project_file("README.md")]).filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn code_blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[tokio::test]
async fn every_toml_example_passes_check() {
    let shop = Shop::open(Stores::Embedded, "").await;
    let public_key = rcgen::KeyPair::generate().unwrap().public_key_pem();
    shop.save("login.pem", &public_key);
    for secret in ["admin.token", "gateway.secret", "next.secret"] {
        shop.save(secret, &format!("a secret that is long enough: {secret}").replace(' ', "-"));
    }
    let mut examples = 0;
    for (_, page) in pages() {
        for example in code_blocks(&page, "toml") {
            shop.edit(example);
            let mut check = flashgate(&["check"]);
            check.current_dir(shop.folder()).env("FLASHGATE_DATABASE__URL", "mysql://shop@127.0.0.1/shop");
            check.env("FLASHGATE_REDIS__URL", "redis://127.0.0.1");
            let Output { code, stderr, .. } = Output::of(check).await;
            assert_eq!(code, Some(0), "{stderr}\n{example}");
            examples += 1;
        }
    }
    assert!(examples >= 5);
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| heading.to_lowercase().replace(' ', "-").replace([',', '`', '\'', ':', '.'], "");
    for (path, page) in pages() {
        for link in page.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", path.display());
            if !heading.is_empty() {
                let text = fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                assert!(
                    headings.any(|line| anchor(line.trim_matches(['#', ' '])) == heading),
                    "{}: {link}",
                    path.display()
                );
            }
        }
    }
}

#[tokio::test]
async fn the_shipped_json_schema_is_current() {
    let schema = Output::of(flashgate(&["schema"])).await.success();
    assert!(schema == read_project_file("docs/strategies.schema.json"), "write it again with `flashgate schema`");
}

/// Stands where a shop has its own code: a card processor that prints what it is asked.
const SHOP_PHP: &str = r#"<?php
require 'checkout.php';
require 'feed.php';

class Card implements Payments {
    function __construct(private string $mood) {}
    function authorise(array $order): bool { echo 'authorise '; sleep($this->mood === 'slow' ? 4 : 0); return $this->mood !== 'broke'; }
    function capture(array $order): void { echo 'capture '; }
    function release(array $order): void { echo 'release '; }
}
foreach ([['ann', 'good'], ['ann', 'good'], ['bob', 'broke'], ['cat', 'slow'], ['cat', 'good']] as [$buyer, $mood]) {
    echo checkout(new Card($mood), 'console', $buyer, 'form 1'), "\n";
}
while (($outcome = checkout(new Card('good'), 'console', 'dan', 'form 1')) === 'sold_out') {
    usleep(100000);
}
echo $outcome, "\n", checkout(new Card('good'), 'console', 'eve', 'form 1'), "\n";
$db = new PDO($argv[1], 'shop', $argv[2]);
while (copyEvents($db, 'console', 0) > 0);
"#;

#[tokio::test]
async fn the_php_client_takes_a_shop_to_paid_orders_in_its_own_table() {
    let page = read_project_file("docs/integration.md");
    // The rate makes the second click meet a 429.
    let file = code_blocks(&page, "toml").next().unwrap().replace("150", "2").replace("10m", "3s");
    let shop = Shop::open(Stores::Database, &(file + "rate.per_buyer = '1/s'")).await;
    let secret = "the-shops-gateway-secret";
    shop.save("gateway.secret", secret);
    shop.save("admin.token", ADMIN_TOKEN);
    let replica = shop.replica().await;
    shop.query(code_blocks(&page, "sql").next().unwrap()).await;
    for source in code_blocks(&page, "php") {
        shop.save(source.lines().next().unwrap().strip_prefix("<?php // ").unwrap(), source);
    }
    let mut php = program("php");
    php.current_dir(shop.folder()).arg(shop.save("shop.php", SHOP_PHP));
    php.arg(format!("mysql:host=127.0.0.1;port={};dbname=shop", shop.database().process.port)).arg(PASSWORD);
    php.env("GATEWAY_SECRET", secret).env("BUYERS_URL", format!("http://127.0.0.1:{}", replica.port));
    php.env("ADMIN_TOKEN", ADMIN_TOKEN).env("ADMIN_URL", format!("http://127.0.0.1:{}", replica.admin_port));
    let expected = [
        "authorise capture paid",
        "authorise capture paid",
        "authorise declined",
        "authorise release expired",
        "release expired",
        "authorise capture paid",
        "sold_out",
    ];
    assert_eq!(Vec::from_iter(Output::of(php).await.success().lines()), expected);
    assert!(replica.metric("purchases_total{sale=\"console\",outcome=\"rate_limited\"}").await > 0.0);
    let rows =
        async |table: &str| shop.query(&format!("SELECT id, buyer, quantity, status FROM {table} ORDER BY id")).await;
    assert_eq!(rows("sale_orders").await, rows("flashgate_orders").await);
    assert_eq!((shop.orders().await.len(), shop.sold("console").await), (4, 2));
    shop.run(&["audit"]).await.success();
}
