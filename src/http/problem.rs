//! The one place where refusals and failures become HTTP.

use std::{sync::LazyLock, time::Duration};

use bytes::Bytes;
use hyper::{
    StatusCode,
    header::{ALLOW, CACHE_CONTROL, HeaderName, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE},
};

use super::{
    bodies::{self, Extras},
    reply::{self, NO_STORE, Reply, WithHeader},
};
use crate::{
    domain::{Code, Failure, Order, Refusal},
    ledger::{Book, Fault},
};

const LISTED_ITEMS: usize = 20;

/// What a crowd of losers is told, made once.
static CLOSED: LazyLock<[(Code, &[u8]); 4]> = LazyLock::new(|| {
    let details = [
        (Code::SoldOut, "no units are left"),
        (Code::NotStarted, "the sale has not started"),
        (Code::Ended, "the sale has ended"),
        (Code::Paused, "the sale is paused"),
    ];
    details.map(|(code, detail)| (code, &*Problem::new(code, detail).body.to_vec().leak()))
});

pub struct Problem {
    pub code: Code,
    status: StatusCode,
    body: Bytes,
    header: Option<Box<(HeaderName, HeaderValue)>>,
}

impl Problem {
    pub fn new(code: Code, detail: impl AsRef<str>) -> Self {
        Self::build(code, status(code), detail.as_ref(), Extras::default())
    }

    pub fn invalid(detail: impl AsRef<str>) -> Self {
        Self::new(Code::InvalidRequest, detail)
    }

    pub fn unauthenticated(detail: impl AsRef<str>) -> Self {
        Self::new(Code::Unauthenticated, detail).with(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
    }

    pub fn wrong_method(allowed: &'static str) -> Self {
        let detail = format!("this path takes {allowed}");
        Self::build(Code::InvalidRequest, StatusCode::METHOD_NOT_ALLOWED, &detail, Extras::default())
            .with(ALLOW, HeaderValue::from_static(allowed))
    }

    pub fn wrong_status(sale: &str, order: &Order) -> Self {
        let extras = Extras { order: Some(bodies::Order::new(sale, order)), ..Extras::default() };
        Self::private(Code::WrongStatus, &format!("the order is already {:?}", order.status).to_lowercase(), extras)
    }

    pub fn refusal(book: &Book, refusal: Refusal) -> Self {
        match refusal {
            Refusal::SoldOut => Self::closed(Code::SoldOut),
            Refusal::NotStarted => Self::closed(Code::NotStarted),
            Refusal::Ended => Self::closed(Code::Ended),
            Refusal::Paused => Self::closed(Code::Paused),
            Refusal::NotEnoughStock => Self::new(Code::NotEnoughStock, "fewer units are left than were asked for"),
            Refusal::LimitReached(orders) => {
                let extras = Extras { orders: Some(bodies::Order::list(book.name(), &orders)), ..Extras::default() };
                Self::private(Code::LimitReached, "this would take the buyer past the sale's limit", extras)
            }
            Refusal::KeyReused => {
                Self::new(Code::KeyReused, "this Idempotency-Key was used for another item or quantity")
            }
            Refusal::RateLimited(wait) => Self::new(Code::RateLimited, "too many tries").retry_after(wait),
            Refusal::TicketLapsed => {
                Self::new(Code::Unavailable, "the ticket lapsed, and bought nothing").retry_after(Duration::ZERO)
            }
            Refusal::UnknownItem => {
                let sale = book.latest();
                let items: Vec<_> = sale.rules.stock.keys().take(LISTED_ITEMS).collect();
                match items[..] {
                    [only] if only.is_empty() => Self::invalid("this sale has no items, so leave `item` out"),
                    _ => Self::invalid(format!("`item` must be one of this sale's items, such as {items:?}")),
                }
            }
        }
    }

    /// `idempotency_key` is that of a purchase. Other requests are safe to repeat as they are.
    pub fn failure(failure: Failure, idempotency_key: Option<&str>) -> Self {
        let problem = match failure {
            Failure::Unavailable => Self::new(Code::Unavailable, "the ledger is busy or down, and nothing was changed"),
            Failure::OutcomeUnknown => {
                let detail = "this may or may not have been committed; retry to find out, a purchase with its key";
                Self::build(
                    Code::OutcomeUnknown,
                    status(Code::OutcomeUnknown),
                    detail,
                    Extras { idempotency_key, ..Extras::default() },
                )
            }
        };
        problem.retry_after(Duration::ZERO)
    }

    fn closed(code: Code) -> Self {
        let body = CLOSED.iter().find(|(closed, _)| *closed == code).map_or(&[][..], |(_, body)| body);
        Self { code, status: status(code), body: Bytes::from_static(body), header: None }
    }

    fn private(code: Code, detail: &str, extras: Extras<'_>) -> Self {
        Self::build(code, status(code), detail, extras).with(CACHE_CONTROL, NO_STORE)
    }

    fn build(code: Code, status: StatusCode, detail: &str, extras: Extras<'_>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        let body = bodies::Problem { r#type: "about:blank", title, status: status.as_u16(), code, detail, extras };
        Self { code, status, body: reply::to_json(&body).into(), header: None }
    }

    fn retry_after(self, wait: Duration) -> Self {
        self.with(RETRY_AFTER, (wait.as_secs_f64().ceil() as u64).max(1).into())
    }

    fn with(self, name: HeaderName, value: HeaderValue) -> Self {
        Self { header: Some(Box::new((name, value))), ..self }
    }

    pub fn into_reply(self) -> Reply {
        let reply = reply::with_type(self.status, "application/problem+json", self.body);
        match self.header.map(|header| *header) {
            Some((name, value)) => reply.with(name, value),
            // Caches may keep a 404 that does not say otherwise, and hide a sale that comes later.
            None if self.code == Code::NotFound => reply.with(CACHE_CONTROL, NO_STORE),
            None => reply,
        }
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        Self::failure(failure, None)
    }
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        Failure::from(fault).into()
    }
}

fn status(code: Code) -> StatusCode {
    use Code::*;
    match code {
        InvalidRequest => StatusCode::BAD_REQUEST,
        Unauthenticated => StatusCode::UNAUTHORIZED,
        NotFound => StatusCode::NOT_FOUND,
        TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        SoldOut | NotEnoughStock | LimitReached | NotStarted | Ended | Paused | WrongStatus => StatusCode::CONFLICT,
        KeyReused => StatusCode::UNPROCESSABLE_ENTITY,
        RateLimited => StatusCode::TOO_MANY_REQUESTS,
        Unavailable | OutcomeUnknown => StatusCode::SERVICE_UNAVAILABLE,
    }
}
