use bytes::Bytes;
use futures_util::future::{BoxFuture, Either, Ready, ready};
use http_body_util::Full;
use hyper::{
    StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName, HeaderValue},
};
use serde::Serialize;

pub type Reply = hyper::Response<Full<Bytes>>;

/// A reply, now or later. A connection has room for its answer, and each request writes all of
/// that room, so it is kept small: what needs no waiting is done before the future is made.
pub type Answer<'a> = Either<Ready<Reply>, BoxFuture<'a, Reply>>;

pub fn now<'a>(reply: Reply) -> Answer<'a> {
    Either::Left(ready(reply))
}

pub fn later<'a>(reply: impl Future<Output = Reply> + Send + 'a) -> Answer<'a> {
    Either::Right(Box::pin(reply))
}

pub fn with_type(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Reply::new(Full::new(body.into()));
    *reply.status_mut() = status;
    reply.with(CONTENT_TYPE, HeaderValue::from_static(content_type))
}

/// JSON that no cache may keep.
pub fn json(status: StatusCode, value: &impl Serialize) -> Reply {
    with_type(status, "application/json", to_json(value)).with(CACHE_CONTROL, NO_STORE)
}

pub const NO_STORE: HeaderValue = HeaderValue::from_static("no-store");

pub fn to_json(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    serde_json::to_writer(&mut bytes, value).expect("replies have text keys");
    bytes
}

pub trait WithHeader {
    fn with(self, name: HeaderName, value: HeaderValue) -> Self;
}

impl WithHeader for Reply {
    fn with(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers_mut().insert(name, value);
        self
    }
}
