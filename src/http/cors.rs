use hyper::{
    HeaderMap, Method, StatusCode,
    header::{self, HeaderValue},
    http::request::Parts,
};

use super::reply::{Reply, WithHeader};

pub struct Cors {
    origins: Vec<String>,
}

/// What to add to the reply to one request.
pub enum Grant {
    NotInUse,
    Refused,
    To(HeaderValue),
}

impl Cors {
    pub fn new(origins: &[String]) -> Self {
        Self { origins: origins.to_vec() }
    }

    pub fn grant(&self, headers: &HeaderMap) -> Grant {
        if self.origins.is_empty() {
            return Grant::NotInUse;
        }
        let is_listed = |origin: &&HeaderValue| {
            self.origins.iter().any(|listed| listed == "*" || listed.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
        };
        headers.get(header::ORIGIN).filter(is_listed).cloned().map_or(Grant::Refused, Grant::To)
    }
}

impl Grant {
    /// The reply to a preflight from a listed origin.
    pub fn preflight(&self, head: &Parts) -> Option<Reply> {
        if head.method != Method::OPTIONS || !matches!(self, Self::To(_)) {
            return None;
        }
        let mut reply = Reply::default();
        *reply.status_mut() = StatusCode::NO_CONTENT;
        let headers = "authorization, buyer-id, content-type, idempotency-key, prefer";
        let reply = reply
            .with(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST"))
            .with(header::ACCESS_CONTROL_ALLOW_HEADERS, HeaderValue::from_static(headers))
            .with(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("7200"));
        Some(reply)
    }

    pub fn apply(self, reply: Reply) -> Reply {
        // Refused origins get Vary too, or a cache would serve their reply to the listed ones.
        let varying = |reply: Reply| reply.with(header::VARY, HeaderValue::from_static("origin"));
        match self {
            Self::NotInUse => reply,
            Self::Refused => varying(reply),
            Self::To(origin) => varying(reply)
                .with(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin)
                .with(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("location, retry-after")),
        }
    }
}
