use std::{ops::Deref, sync::Arc};

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    ADMIN_TOKEN, Buy, Reply, Request,
    checker::{Exchange, History},
    client::sale_path,
    eventually, now_ms, pause,
    process::Process,
};

pub struct Replica {
    pub process: Process,
    pub endpoint: Endpoint,
}

impl Deref for Replica {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.endpoint
    }
}

/// A client of one replica, or of a load balancer. It keeps every purchase for the checker.
#[derive(Clone)]
pub struct Endpoint {
    pub port: u16,
    pub admin_port: u16,
    pub history: Arc<Mutex<History>>,
}

impl Endpoint {
    pub async fn buy(&self, buy: Buy) -> Reply {
        self.record(&buy, None, buy.request().send(self.port)).await
    }

    /// Runs a request that makes `buy`, or that asks after the `ticket` which `buy` got.
    pub async fn record(&self, buy: &Buy, ticket: Option<&str>, request: impl Future<Output = Reply>) -> Reply {
        let place = {
            let purchases = &mut self.history.lock().purchases;
            let ticket = ticket.map(String::from);
            purchases.push(Exchange {
                buy: buy.clone(),
                ticket,
                sent: now_ms(),
                received: i64::MAX,
                reply: Reply::default(),
            });
            purchases.len() - 1
        };
        let reply = request.await;
        let exchange = &mut self.history.lock().purchases[place];
        (exchange.received, exchange.reply) = (now_ms(), reply.clone());
        reply
    }

    pub async fn ask_ticket(&self, buy: &Buy, location: &str) -> Reply {
        self.record(buy, Some(location), Request::get(location).by(&buy.buyer).send(self.port)).await
    }

    /// The final reply, if `reply` was a ticket.
    pub async fn follow(&self, buy: &Buy, mut reply: Reply) -> Reply {
        while reply.status == 202 {
            pause(25).await;
            reply = self.ask_ticket(buy, reply.header("location")).await;
        }
        reply
    }

    /// All at once.
    pub async fn crowd(&self, buys: impl IntoIterator<Item = Buy>) -> Vec<Reply> {
        crowd(&[self], buys).await
    }

    pub async fn state(&self, sale: &str) -> Value {
        Request::get(&sale_path(sale)).send(self.port).await.json
    }

    pub async fn shows(&self, sale: &str, field: &str, value: impl Into<Value>) {
        let value = value.into();
        eventually(&format!("{sale} has {field} = {value}"), async || self.state(sale).await[field] == value).await;
    }

    /// A request to the shop's API, at a path under the sale.
    pub async fn admin(&self, method: &str, sale: &str, path: &str) -> Reply {
        Request::new(method, &format!("{}/{path}", sale_path(sale))).bearer(ADMIN_TOKEN).send(self.admin_port).await
    }

    /// `action` is `confirm` or `cancel` by the shop, or `give_up` by the buyer.
    pub async fn settle(&self, order: &Reply, action: &str) -> Reply {
        let (sale, id) = (order.json["sale"].as_str().unwrap(), order.id());
        let reply = match action {
            "give_up" => {
                let request = Request::post(&format!("{}/orders/{id}/cancel", sale_path(sale)));
                request.by(order.json["buyer"].as_str().unwrap()).send(self.port).await
            }
            _ => self.admin("POST", sale, &format!("orders/{id}/{action}")).await,
        };
        if reply.status == 200 {
            self.history.lock().settled.push((id.into(), reply.json["status"].as_str().unwrap().into(), now_ms()));
        }
        reply
    }

    pub async fn events(&self, sale: &str) -> Vec<Value> {
        let mut events: Vec<Value> = vec![];
        loop {
            let after = events.last().map_or(0, |event| event["seq"].as_i64().unwrap());
            let page = self.admin("GET", sale, &format!("events?after={after}")).await.ok();
            match page.json["events"].as_array().unwrap() {
                page if page.is_empty() => return events,
                page => events.extend_from_slice(page),
            }
        }
    }

    pub async fn get(&self, admin_path: &str) -> Reply {
        Request::get(admin_path).send(self.admin_port).await
    }

    /// The sum of the series that start with `flashgate_` and then `series`.
    pub async fn metric(&self, series: &str) -> f64 {
        let (text, prefix) = (self.get("/metrics").await.text, format!("flashgate_{series}"));
        let values = text
            .lines()
            .filter(|line| line.starts_with(&prefix))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
        values.reduce(|sum, value| sum + value).unwrap_or_else(|| panic!("no {series} in:\n{text}"))
    }

    pub async fn metric_becomes(&self, series: &str, value: f64) {
        eventually(&format!("{series} is {value}"), async || self.metric(series).await == value).await;
    }

    pub async fn ready(&self) {
        eventually("a replica is ready", async || self.get("/readyz").await.status == 200).await;
    }
}

/// All at once, in turns over the endpoints. Tickets are followed to their end.
pub async fn crowd(endpoints: &[&Endpoint], buys: impl IntoIterator<Item = Buy>) -> Vec<Reply> {
    let each = buys.into_iter().zip(endpoints.iter().cycle());
    join_all(each.map(async |(buy, endpoint)| endpoint.follow(&buy, endpoint.buy(buy.clone()).await).await)).await
}

/// One purchase each by the buyers with these numbers.
pub fn buyers(sale: &str, numbers: std::ops::Range<usize>) -> impl Iterator<Item = Buy> {
    numbers.map(move |number| Buy::new(sale, format!("buyer-{number}")))
}
