use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{HeaderMap, client::conn::http1, http::request::Builder};
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio::{net::TcpStream, time::timeout};

pub fn sale_path(sale: &str) -> String {
    format!("/v1/sales/{}", utf8_percent_encode(sale, NON_ALPHANUMERIC))
}

pub struct Request {
    head: Builder,
    body: Bytes,
    patience: Duration,
}

impl Request {
    pub fn new(method: &str, path: &str) -> Self {
        let head = hyper::Request::builder().method(method).uri(path).header("host", "shop");
        Self { head, body: Bytes::new(), patience: Duration::from_secs(20) }
    }

    pub fn get(path: &str) -> Self {
        Self::new("GET", path)
    }

    pub fn post(path: &str) -> Self {
        Self::new("POST", path)
    }

    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.head = self.head.header(name, value.as_ref());
        self
    }

    pub fn by(self, buyer: &str) -> Self {
        self.header("buyer-id", buyer)
    }

    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", format!("Bearer {token}"))
    }

    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Hangs up after this long.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// On a connection of its own. With no reply, the status is 0.
    pub async fn send(self, port: u16) -> Reply {
        match Link::open(port).await {
            Ok(mut link) => self.send_over(&mut link).await,
            Err(_) => Reply::default(),
        }
    }

    pub async fn send_over(self, Link(sender): &mut Link) -> Reply {
        let exchange = async {
            sender.ready().await?;
            let (head, body) = sender.send_request(self.head.body(Full::new(self.body)).unwrap()).await?.into_parts();
            let text = String::from_utf8(body.collect().await?.to_bytes().into())?;
            anyhow::Ok(Reply {
                status: head.status.as_u16(),
                headers: head.headers,
                json: serde_json::from_str(&text).unwrap_or_default(),
                text,
            })
        };
        timeout(self.patience, exchange).await.ok().and_then(Result::ok).unwrap_or_default()
    }
}

/// A keep-alive connection.
pub struct Link(http1::SendRequest<Full<Bytes>>);

impl Link {
    pub async fn open(port: u16) -> anyhow::Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port)).await?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub json: Value,
}

impl Reply {
    /// A refusal's code, or a word for any other reply.
    pub fn outcome(&self) -> &str {
        match self.status {
            0 => "no_reply",
            200 => "ok",
            201 => "created",
            202 => "queued",
            _ => self.json["code"].as_str().unwrap_or("not_a_problem"),
        }
    }

    #[track_caller]
    pub fn is(self, status: u16, outcome: &str) -> Self {
        assert_eq!((self.status, self.outcome()), (status, outcome), "{}", self.text);
        self
    }

    #[track_caller]
    pub fn created(self) -> Self {
        self.is(201, "created")
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.is(200, "ok")
    }

    pub fn has_order(&self) -> bool {
        matches!(self.status, 200 | 201)
    }

    pub fn id(&self) -> &str {
        self.json["id"].as_str().unwrap_or_else(|| panic!("not an order: {}", self.text))
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

/// The replies as `150 created, 851 sold_out`.
pub fn tally<'a>(replies: impl IntoIterator<Item = &'a Reply>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    replies.into_iter().for_each(|reply| *counts.entry(reply.outcome()).or_default() += 1);
    counts.iter().map(|(outcome, count)| format!("{count} {outcome}")).collect::<Vec<_>>().join(", ")
}

#[derive(Clone, Debug)]
pub struct Buy {
    pub sale: String,
    pub buyer: String,
    pub item: Option<String>,
    pub quantity: u64,
    pub key: Option<String>,
    headers: Vec<(&'static str, String)>,
}

impl Buy {
    pub fn new(sale: &str, buyer: impl ToString) -> Self {
        Self { sale: sale.into(), buyer: buyer.to_string(), item: None, quantity: 1, key: None, headers: vec![] }
    }

    pub fn item(self, item: &str) -> Self {
        Self { item: Some(item.into()), ..self }
    }

    pub fn quantity(self, quantity: u64) -> Self {
        Self { quantity, ..self }
    }

    pub fn key(self, key: impl ToString) -> Self {
        Self { key: Some(key.to_string()), ..self }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    pub fn queued(self) -> Self {
        self.header("prefer", "respond-async")
    }

    pub fn request(&self) -> Request {
        let mut request = Request::post(&format!("{}/orders", sale_path(&self.sale))).by(&self.buyer);
        for (name, value) in self
            .headers
            .iter()
            .map(|(name, value)| (*name, value))
            .chain(self.key.iter().map(|key| ("idempotency-key", key)))
        {
            request = request.header(name, value);
        }
        match (&self.item, self.quantity) {
            (None, 1) => request,
            (item, quantity) => request.body(json!({"item": item, "quantity": quantity}).to_string()),
        }
    }
}
