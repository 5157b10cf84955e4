//! `POST /v1/sales/{sale}/orders`, and the tickets that it hands out.

use std::sync::Arc;

use hyper::{
    HeaderMap, StatusCode,
    header::{HeaderName, HeaderValue, LOCATION, RETRY_AFTER},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use smol_str::SmolStr;
use tokio::time::Instant;

use super::{
    Api, Policy, bodies,
    cors::Grant,
    problem::Problem,
    reply::{self, Answer, Reply, WithHeader, later, now},
    request::{Received, SingleHeader, no_sale, single_header},
};
use crate::{
    domain::{Buyer, Failure, Key, Purchase, Ticket, Verdict},
    ledger::Book,
    sales::{Attempt, Outcome, RunningSale},
};

pub static IDEMPOTENCY_KEY: SingleHeader =
    SingleHeader { name: HeaderName::from_static("idempotency-key"), title: "Idempotency-Key", most: 255 };
const PREFER: HeaderName = HeaderName::from_static("prefer");
const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Where a sale's purchases go.
pub fn orders_path(sale: &str) -> String {
    format!("/v1/sales/{}/orders", utf8_percent_encode(sale, IN_PATH))
}

pub fn answer<'a>(
    api: &'a Api,
    policy: &Policy,
    sale: Arc<RunningSale>,
    request: Received,
    grant: Grant,
) -> Answer<'a> {
    let arrived = Instant::now();
    let conclude = move |sale: &RunningSale, result: Result<Reply, Problem>| {
        sale.outcomes.count(match result.as_ref().map(Reply::status) {
            Ok(StatusCode::CREATED) => Outcome::Created,
            Ok(StatusCode::ACCEPTED) => Outcome::Queued,
            Ok(_) => Outcome::Replayed,
            Err(problem) => Outcome::Refused(problem.code),
        });
        api.purchase_duration.record(arrived.elapsed());
        grant.apply(result.unwrap_or_else(Problem::into_reply))
    };
    let (attempt, given_key) = match read(policy, request, arrived) {
        Ok(read) => read,
        Err(problem) => return now(conclude(&sale, Err(problem))),
    };
    let Some(offer) = sale.offer() else {
        return later(async move { conclude(&sale, replay_only(&sale.book, &attempt, given_key.is_some()).await) });
    };
    let key = attempt.purchase.key;
    match sale.begin(offer, attempt) {
        Err(refusal) => now(conclude(&sale, Err(Problem::refusal(&sale.book, refusal)))),
        Ok(begun) => later(async move {
            let retry_key = || given_key.unwrap_or_else(|| key.spelling().into());
            let verdict = sale.finish(begun).await.map_err(|failure| Problem::failure(failure, Some(&retry_key())));
            conclude(&sale, verdict.and_then(|verdict| to_reply(&sale.book, verdict)))
        }),
    }
}

/// Lets go of the request, so that hyper can reuse its buffer while the purchase waits.
fn read(
    policy: &Policy,
    Received { head, body, peer }: Received,
    arrived: Instant,
) -> Result<(Attempt, Option<SmolStr>), Problem> {
    let buyer = policy.identity.buyer(&head.headers)?;
    let bodies::Purchase { item, quantity } = parse(&body?)?;
    let given_key = single_header(&head.headers, &IDEMPOTENCY_KEY)?;
    let key = given_key.map_or_else(Key::mint, Key::of);
    let purchase = Purchase { buyer, item: item.unwrap_or_default(), quantity, key, ticket: None };
    let (client, takes_ticket) = (policy.client(peer, &head.headers), prefers_async(&head.headers));
    let deadline = arrived + policy.request_timeout;
    Ok((Attempt { purchase, client, takes_ticket, arrived, deadline }, given_key.map(SmolStr::new)))
}

fn parse(body: &[u8]) -> Result<bodies::Purchase, Problem> {
    match body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii() {
        [] => Ok(bodies::Purchase::default()),
        json @ [b'{', ..] => serde_json::from_slice(json).map_err(|error| match error.is_data() {
            true => Problem::invalid(error.to_string()),
            false => Problem::invalid(format!("the body is not valid JSON: {error}")),
        }),
        _ => Err(Problem::invalid("the body must be a JSON object in UTF-8, such as {\"quantity\": 1}")),
    }
}

fn prefers_async(headers: &HeaderMap) -> bool {
    let mut preferences =
        headers.get_all(PREFER).into_iter().flat_map(|line| line.as_bytes().split(|byte| b",;".contains(byte)));
    preferences.any(|preference| preference.trim_ascii().eq_ignore_ascii_case(b"respond-async"))
}

/// A sale that has left the file sells nothing, but a retry still finds its order.
async fn replay_only(
    book: &Book,
    Attempt { purchase, deadline, .. }: &Attempt,
    brought_key: bool,
) -> Result<Reply, Problem> {
    let order = if brought_key { book.order_with_key(&purchase.buyer, purchase.key, *deadline).await? } else { None };
    to_reply(book, purchase.repeat_of(&order.ok_or_else(no_sale)?))
}

pub async fn answer_ticket(
    sale: &RunningSale,
    buyer: Buyer,
    ticket: Ticket,
    deadline: Instant,
) -> Result<Reply, Problem> {
    match sale.ticket(buyer, ticket, deadline).await {
        Ok(verdict) => to_reply(&sale.book, verdict),
        // `unavailable` would say that the ticket bought nothing.
        Err(_) => Err(Failure::OutcomeUnknown.into()),
    }
}

fn to_reply(book: &Book, verdict: Verdict) -> Result<Reply, Problem> {
    match verdict {
        Verdict::Created(order) => Ok(reply::json(StatusCode::CREATED, &bodies::Order::new(book.name(), &order))),
        Verdict::Replayed(order) => Ok(reply::json(StatusCode::OK, &bodies::Order::new(book.name(), &order))),
        Verdict::Refused(refusal) => Err(Problem::refusal(book, refusal)),
        Verdict::Wait(_) => Err(Failure::Unavailable.into()),
        Verdict::Queued(ticket) => {
            let location = format!("/v1/sales/{}/tickets/{ticket}", utf8_percent_encode(book.name(), IN_PATH));
            let body = bodies::Ticket { location: &location, deadline: bodies::Text(ticket.deadline) };
            let reply = reply::json(StatusCode::ACCEPTED, &body).with(RETRY_AFTER, HeaderValue::from_static("1"));
            Ok(reply.with(LOCATION, location.try_into().expect("the name is percent-encoded")))
        }
    }
}
