//! The answers that the buyers' API and the shop's both give.

use hyper::StatusCode;
use tokio::time::Instant;

use super::{
    bodies,
    problem::Problem,
    reply::{self, Reply},
    request::{no_order, order_id},
};
use crate::{
    domain::{Action, Settled, Settlement},
    sales::RunningSale,
};

pub fn sale_reply(RunningSale { book, .. }: &RunningSale) -> Reply {
    reply::json(StatusCode::OK, &bodies::Sale::new(book.name(), &book.latest(), book.now()))
}

pub async fn settle(sale: &RunningSale, id: &str, action: Action, deadline: Instant) -> Result<Reply, Problem> {
    match sale.settle(Settlement { order: order_id(id)?, action }, deadline).await? {
        Settled::Done(order) => Ok(reply::json(StatusCode::OK, &bodies::Order::new(sale.book.name(), &order))),
        Settled::WrongStatus(order) => Err(Problem::wrong_status(sale.book.name(), &order)),
        Settled::NotFound => Err(no_order()),
    }
}
