use std::{collections::BTreeSet, time::Duration};

use serde_json::Value;

use super::*;
use crate::domain::Time;

const SALE: &str = "[sales.a]\nstock = 1\n";
const STORES: &str = "database.url = 'mysql://h/d'\nredis.url = 'redis://h'\n";

fn load(text: &str, variables: &[(&str, &str)]) -> Result<Config, String> {
    let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    let source = Source::new(text, Path::new("s.toml"), variables);
    source.and_then(|source| Config::from_source(&source, None)).map_err(|error| error.to_string())
}

#[test]
fn errors_name_the_key_and_the_cause() {
    let chain = |chain: &str| format!("{STORES}[strategies.x]\nchain = [{chain}]");
    let cases = [
        ("[sales.a]\nstok = 1".into(), "s.toml: sales.a.stok: unknown key; did you mean `stock`?"),
        ("[sales.a]".into(), "sales.a.stock: this key is required"),
        ("[sales.a]\nstock = -1".into(), "sales.a.stock: -1 is not a whole number"),
        ("[sales.a]\nstock = { 42.5 = 1 }".into(), "needs quotes"),
        ("[sales.a]\nstock = ".into(), "s.toml: line 2"),
        ("# nothing".into(), "the file is empty"),
        (
            format!("{SALE}starts_at = 2027-03-01T10:00:00"),
            "sales.a.starts_at: \"2027-03-01T10:00:00\" is not a date and time with an offset",
        ),
        (format!("{SALE}starts_at = 2027-03-01T10:00:00Z\nends_at = 2027-03-01T10:00:00Z"), "sales.a.ends_at"),
        (format!("{SALE}hold_ttl = 600"), "sales.a.hold_ttl: 600 is not a length of time"),
        (format!("{SALE}limit_per_buyer = 0"), "or write \"unlimited\""),
        (format!("{SALE}rate.per_ip = '0/s'"), "sales.a.rate.per_ip: \"0/s\" is not a rate"),
        (format!("{SALE}preload = 0"), "sales.a.preload: expected a whole number, 1 or more"),
        (format!("{SALE}strategy = 'redis_lists'"), "did you mean `redis_list`?"),
        (format!("{SALE}strategy = 'redis_list'"), "needs Redis"),
        (format!("{SALE}strategy = 'unguarded'"), "only `flashgate bench`"),
        (format!("defaults.strategy = 'x'\n{SALE}"), "defaults.strategy: unknown strategy"),
        (format!("redis.url = 'redis://h'\n{SALE}"), "Redis needs database.url"),
        (format!("auth.gateway_secret = 'short'\n{SALE}"), "auth.gateway_secret: too weak"),
        (format!("auth.jwt.secret = '{:031}'\n{SALE}", 1), "auth.jwt.secret: too weak"),
        (format!("auth.jwt.secret = '{:032}'\n{SALE}", 1), "sales.a.hold_ttl: required with [auth.jwt]"),
        (format!("auth.gateway_secret = '{0:016}'\nadmin.token = '{0:016}'", 1), "admin.token: it must differ"),
        ("server.cors_origins = ['https://shop.example/']".into(), "is not an origin"),
        (chain("'rate'"), "strategies.x.chain: every chain needs `commit`"),
        (chain("'commit', 'reserve'"), "`reserve` cannot come after `commit`"),
        (chain("'commit', 'commit'"), "a stage runs once"),
        (chain("'commit', 'compensate'"), "there is no `reserve`"),
        (chain("'reserve', 'compensate', 'commit'"), "comes last"),
        (chain("'reserve', 'queue', 'commit'"), "`queue` cannot come after `reserve`"),
        (chain("'dedupe', 'commit'"), "did you mean `dedup`?"),
        (chain("'unguarded'"), "unknown name \"unguarded\""),
    ];
    for (text, expected) in cases {
        let error = load(&text, &[]).expect_err(&text);
        assert!(error.contains(expected), "{text}\ngave: {error}");
    }
}

#[test]
fn errors_never_quote_a_secret() {
    for text in [
        "database = 'mysql://u:98765@h/d'",
        "[database]\nurl = 'mysql://u:98765@h/d",
        "[database]\nurl = mysql://u:98765@h/d",
        "[database]\nuri = 'mysql://u:98765@h/d'",
        "[auth]\ngateway_secret = 98765",
        "[auth]\njwt = '98765'",
        "[redis]\nredlock_urls = 'redis://:98765@h'",
    ] {
        let error = load(text, &[]).expect_err(text);
        assert!(!error.contains("98765"), "{error}");
    }
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let start = ["2027-03-01T10:00:00+08:00", "2027-03-01 10:00:00+08:00", "2027-03-01t02:00:00z"];
    for start in start.iter().flat_map(|start| [start.to_string(), format!("\"{start}\"")]) {
        let text = format!("\u{feff}[sales.\"秒杀\"]\r\nstock = {{ \"红\" = 1_000 }}\r\nstarts_at = {start}\r\n");
        let rules = &load(&text, &[]).unwrap().sales["秒杀"].rules;
        assert_eq!((rules.stock["红"], rules.starts_at), (1000, Some(Time(1_803_866_400_000))), "{start}");
    }
}

#[test]
fn variables_override_keys_and_are_blamed_for_them() {
    let variables = [
        ("FLASHGATE_SALES__BLACK_FRIDAY__STOCK", "7"),
        ("FLASHGATE_AUTH__GATEWAY_SECRET", "0070070070070070"),
        ("FLASHGATE_ADMIN__TOKEN", r#"["the-old-admin-token","the-new-admin-token"]"#),
        ("FLASHGATE_SERVER__TRUSTED_PROXIES", "[\"10.0.0.0/8\", \"::1\"]"),
        ("FLASHGATE_DEFAULTS__HOLD_TTL", "10m"),
        ("FLASHGATE_DEFAULTS__STARTS_AT", "2027-03-01T10:00:00+08:00"),
        ("FLASHGATE_PORT", "tcp://ignored"),
    ];
    let config = load("[sales.Black-Friday]\nstock = 1", &variables).unwrap();
    assert_eq!(config.sales.len(), 1);
    assert_eq!(config.sales["Black-Friday"].rules.stock[""], 7);
    assert_eq!(config.sales["Black-Friday"].rules.hold_ttl, Some(Duration::from_secs(600)));
    assert_eq!(config.auth.gateway_secret.0[0].expose(), "0070070070070070");
    assert_eq!(config.admin.token.0, ["the-old-admin-token", "the-new-admin-token"].map(Secret::from));
    assert_eq!(config.server.trusted_proxies.len(), 2);
    let error = load(SALE, &[("FLASHGATE_SERVER__LISEN", "x")]).unwrap_err();
    assert_eq!(error, "FLASHGATE_SERVER__LISEN: server.lisen: unknown key; did you mean `listen`?");
}

#[test]
fn a_built_in_strategy_keeps_its_chain_when_a_setting_is_changed() {
    let text = format!("{STORES}strategies.redlock.lock_ttl = '9s'\n{SALE}strategy = 'redlock'");
    let strategy = &load(&text, &[]).unwrap().sales["a"].strategy;
    assert_eq!(strategy.chain_text(), "rate → dedup → lock → commit");
    assert_eq!((strategy.lock, strategy.lock_ttl.0.as_secs()), (LockScope::Majority, 9));
}

/// The dotted name of every key under `node`, with `NAME` for the entries of a table.
fn schema_keys(root: &Value, node: &Value, path: &str) -> BTreeSet<String> {
    let reference = [node, &node["allOf"][0], &node["anyOf"][0]].into_iter().find_map(|node| node["$ref"].as_str());
    let node = reference.map_or(node, |reference| root.pointer(&reference[1..]).unwrap());
    let under = |name: &str, node| schema_keys(root, node, format!("{path}.{name}").trim_start_matches('.'));
    match node["properties"].as_object().filter(|_| node["type"] == "object") {
        Some(keys) => keys.iter().flat_map(|(name, node)| under(name, node)).collect(),
        None if node["type"] == "object" => under("NAME", &node["additionalProperties"]),
        None => [path.into()].into(),
    }
}

#[test]
fn the_reference_has_every_key_and_its_true_default() {
    let rows = include_str!("../../docs/configuration.md").lines().filter_map(|line| {
        let (key, rest) = line.strip_prefix("| `")?.split_once("` | ")?;
        key.contains('.').then_some((key, rest.split(" | ").next()?))
    });
    let documented: BTreeMap<_, _> = rows.collect();
    let schema = Config::schema().to_value();
    let keys = schema_keys(&schema, &schema, "").into_iter().filter(|key| !key.starts_with("sales."));
    assert_eq!(Vec::from_iter(keys), Vec::from_iter(documented.keys().copied()));

    let resolved = |line: &str| {
        let file = format!("{line}\nstrategies.NAME.chain = ['commit']\n{SALE}strategy = 'NAME'");
        let Config { server, admin, database, redis, sales, .. } = load(&file, &[]).unwrap();
        format!("{:?}", (server, admin, database, redis, sales))
    };
    for (key, default) in documented.into_iter().filter(|(_, default)| default.starts_with('`')) {
        assert_eq!(resolved(&format!("{key} = {}", default.trim_matches('`'))), resolved(""), "{key}");
    }
}
