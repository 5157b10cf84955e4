//! The status page, and the figures that it polls. Neither has anything about a buyer.

use std::collections::BTreeMap;

use hyper::{
    StatusCode,
    header::{CONTENT_SECURITY_POLICY, HeaderValue},
};
use serde::Serialize;
use serde_json::json;

use super::{
    Api, bodies,
    reply::{self, Reply, WithHeader},
};
use crate::gate::Gate;

const PAGE: &str = concat!(
    include_str!("status/page.html"),
    "<style>\n",
    include_str!("status/page.css"),
    "</style>\n<script type=\"module\">\n",
    include_str!("status/page.js"),
    "</script>\n",
);
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; connect-src 'self'; img-src data:";

pub fn page() -> Reply {
    reply::with_type(StatusCode::OK, "text/html; charset=utf-8", PAGE)
        .with(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY))
}

#[derive(Serialize)]
struct SaleReport<'a> {
    #[serde(flatten)]
    sale: bodies::Sale<'a>,
    strategy: &'a str,
    chain: String,
    is_outdated: bool,
    outcomes: BTreeMap<&'static str, u64>,
}

pub fn report(api: &Api) -> Reply {
    let sales = &api.sales;
    let now = sales.ledger().now();
    let offers: Vec<_> =
        sales.on_offer().into_iter().map(|(running, offer)| (running.book.latest(), running, offer)).collect();
    let reports = offers.iter().map(|(sale, running, offer)| SaleReport {
        sale: bodies::Sale::new(running.book.name(), sale, now),
        strategy: &offer.plan.strategy_name,
        chain: offer.plan.strategy.chain_text(),
        is_outdated: offer.is_outdated(sale),
        outcomes: running.outcomes.totals().filter(|(_, total)| *total > 0).collect(),
    });
    let report = json!({
        "ledger_up": sales.is_ledger_up(),
        "redis_up": sales.gate().map(Gate::is_up),
        "draining": api.is_draining(),
        "sales": Vec::from_iter(reports),
    });
    reply::json(StatusCode::OK, &report)
}
