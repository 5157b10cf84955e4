//! The shop's API, and what its operators watch.

use std::{ops::RangeInclusive, time::Duration};

use hyper::{Request, StatusCode, body::Incoming, http::request::Parts};
use tokio::time::{Instant, timeout};

use super::{
    Api, Audience, bodies,
    common::{sale_reply, settle},
    openapi,
    problem::Problem,
    reply::{self, Reply},
    request::{SalePath, allow, no_route, parameter, read_body},
    status,
};
use crate::{domain::Action, sales::RunningSale, telemetry};

pub const DEFAULT_EVENTS: i64 = 1000;
pub const MOST_EVENTS: i64 = 10_000;
pub const LONGEST_WAIT_SECONDS: i64 = 30;

pub async fn answer(api: &Api, request: Request<Incoming>) -> Reply {
    let deadline = Instant::now() + api.policy.load().request_timeout;
    let (head, body) = request.into_parts();
    let routed = async {
        read_body(body, deadline).await?;
        match head.uri.path().starts_with("/v1/") {
            true => shop(api, &head, deadline).await,
            false => open(api, &head).await,
        }
    };
    routed.await.unwrap_or_else(Problem::into_reply)
}

async fn open(api: &Api, head: &Parts) -> Result<Reply, Problem> {
    let text = |status, text: &'static str| reply::with_type(status, "text/plain; charset=utf-8", text);
    allow(head, "GET")?;
    Ok(match head.uri.path() {
        "/" => status::page(),
        "/status.json" => status::report(api),
        "/openapi.json" => openapi::reply(Audience::Shop),
        "/healthz" => text(StatusCode::OK, "ok\n"),
        "/readyz" if api.is_draining() => text(StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
        "/readyz" if !api.sales.is_ledger_up() => text(StatusCode::SERVICE_UNAVAILABLE, "the ledger does not answer\n"),
        "/readyz" => text(StatusCode::OK, "ready\n"),
        "/metrics" => {
            let sales = api.sales.clone();
            // With many sales this takes long enough to hold up purchases.
            let rendered = tokio::task::spawn_blocking(move || {
                sales.publish_metrics();
                telemetry::recorder().render()
            });
            reply::with_type(
                StatusCode::OK,
                "text/plain; version=0.0.4; charset=utf-8",
                rendered.await.unwrap_or_default(),
            )
        }
        _ => return Err(no_route()),
    })
}

async fn shop(api: &Api, head: &Parts, deadline: Instant) -> Result<Reply, Problem> {
    let path = SalePath::parse(head.uri.path())?;
    let sale = |method| {
        allow(head, method)?;
        api.policy.load().identity.require_admin(&head.headers)?;
        path.sale(api)
    };
    match *path.rest() {
        ["orders", id, "confirm"] => settle(&*sale("POST")?, id, Action::Confirm, deadline).await,
        ["orders", id, "cancel"] => settle(&*sale("POST")?, id, Action::Cancel, deadline).await,
        ["events"] => events(api, &*sale("GET")?, head).await,
        [action @ ("pause" | "resume")] => {
            let sale = sale("POST")?;
            sale.set_paused(action == "pause", deadline).await?;
            Ok(sale_reply(&sale))
        }
        _ => Err(no_route()),
    }
}

async fn events(api: &Api, RunningSale { book, .. }: &RunningSale, head: &Parts) -> Result<Reply, Problem> {
    let after = number(head, "after", 0..=i64::MAX)?.unwrap_or(0);
    let limit = number(head, "limit", 1..=i64::MAX)?.unwrap_or(DEFAULT_EVENTS).min(MOST_EVENTS);
    let wait = number(head, "wait", 0..=LONGEST_WAIT_SECONDS)?.unwrap_or(0);
    let read = || book.events(after, limit, Instant::now() + api.policy.load().request_timeout);
    let mut events = read().await?;
    if events.is_empty() && wait > 0 {
        let mut changes = book.changes();
        let news =
            async { changes.wait_for(|sale| sale.state.last_seq > after.max(sale.state.base_seq)).await.is_ok() };
        tokio::select! {
            _ = timeout(Duration::from_secs(wait as u64), news) => {}
            () = api.draining.wait() => {}
        }
        events = read().await?;
    }
    let events = events.iter().map(|event| bodies::Event::new(book.name(), event)).collect();
    Ok(reply::json(StatusCode::OK, &bodies::Events { events }))
}

fn number(head: &Parts, name: &str, range: RangeInclusive<i64>) -> Result<Option<i64>, Problem> {
    let parse = |text: std::borrow::Cow<'_, str>| {
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| {
            Problem::invalid(format!("`{name}` must be a whole number from {} to {}", range.start(), range.end()))
        })
    };
    parameter(head, name).map(parse).transpose()
}
