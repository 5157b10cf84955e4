//! Reads the parts of a request that both listeners need.

use std::{borrow::Cow, net::IpAddr, sync::Arc};

use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::{
    HeaderMap, Method,
    body::{Body, Incoming},
    http::request::Parts,
};
use percent_encoding::percent_decode_str;
use tokio::time::{Instant, timeout_at};

use super::{Api, problem::Problem};
use crate::{
    domain::{Code, OrderId},
    sales::RunningSale,
};

const MAX_BODY_BYTES: usize = 4096;

/// A request whose body has been read.
pub struct Received {
    pub head: Parts,
    pub body: Result<Bytes, Problem>,
    pub peer: IpAddr,
}

/// Splits `/v1/sales/{sale}/a/b/c` into the sale and what follows it.
pub struct SalePath<'a> {
    sale: &'a str,
    rest: [&'a str; 3],
    length: usize,
}

impl<'a> SalePath<'a> {
    pub fn parse(path: &'a str) -> Result<Self, Problem> {
        let mut segments = path.strip_prefix("/v1/sales/").ok_or_else(no_route)?.split('/');
        let mut path = Self { sale: segments.next().unwrap_or_default(), rest: [""; 3], length: 0 };
        for segment in segments {
            *path.rest.get_mut(path.length).filter(|_| !segment.is_empty()).ok_or_else(no_route)? = segment;
            path.length += 1;
        }
        Ok(path)
    }

    pub fn rest(&self) -> &[&'a str] {
        &self.rest[..self.length]
    }

    pub fn sale(&self, api: &Api) -> Result<Arc<RunningSale>, Problem> {
        let name = percent_decode_str(self.sale).decode_utf8().ok();
        name.and_then(|name| api.sales.get(&name)).ok_or_else(no_sale)
    }
}

pub fn no_route() -> Problem {
    Problem::new(
        Code::NotFound,
        "nothing is at this path; /openapi.json lists what is. Buyers and the shop each have their own port",
    )
}

pub fn no_sale() -> Problem {
    Problem::new(Code::NotFound, "no sale has this name")
}

pub fn no_order() -> Problem {
    Problem::new(Code::NotFound, "no such order")
}

pub fn order_id(text: &str) -> Result<OrderId, Problem> {
    text.parse().map_err(|()| no_order())
}

/// Passes if the request's method is in `allowed`, which is written as the Allow header is.
pub fn allow(head: &Parts, allowed: &'static str) -> Result<(), Problem> {
    let method = if head.method == Method::HEAD { "GET" } else { head.method.as_str() };
    if allowed.split(", ").any(|allowed| allowed == method) { Ok(()) } else { Err(Problem::wrong_method(allowed)) }
}

/// A header that may come once, with from 1 to `most` bytes of UTF-8.
pub fn single_header<'a>(headers: &'a HeaderMap, name: &'static SingleHeader) -> Result<Option<&'a str>, Problem> {
    let SingleHeader { name, title, most } = name;
    let mut values = headers.get_all(name).iter();
    let Some(value) = values.next() else { return Ok(None) };
    match str::from_utf8(value.as_bytes()) {
        _ if values.next().is_some() => Err(Problem::invalid(format!("{title} was sent more than once"))),
        Ok(text) if (1..=*most).contains(&text.len()) => Ok(Some(text)),
        _ => Err(Problem::invalid(format!("{title} must be from 1 to {most} bytes of UTF-8"))),
    }
}

pub struct SingleHeader {
    pub name: hyper::header::HeaderName,
    pub title: &'static str,
    pub most: usize,
}

pub fn parameter<'a>(head: &'a Parts, name: &str) -> Option<Cow<'a, str>> {
    let mut pairs = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value)
}

/// Read even where it is not used, since hyper closes a connection whose body is left unread.
pub async fn read_body(body: Incoming, deadline: Instant) -> Result<Bytes, Problem> {
    let too_large = || Problem::new(Code::TooLarge, format!("the body is over {MAX_BODY_BYTES} bytes"));
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    match timeout_at(deadline, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(_)) => Err(Problem::invalid("the body was cut short")),
        Err(_) => Err(Problem::invalid("the body did not arrive in time")),
    }
}
