//! The buyers' API.

use std::net::IpAddr;

use bytes::Bytes;
use hyper::{
    Method, Request, StatusCode,
    body::{Body, Incoming},
    header::{CACHE_CONTROL, HeaderValue},
    http::request::Parts,
};
use tokio::time::Instant;

use super::{
    Api, Audience, bodies,
    common::{sale_reply, settle},
    openapi,
    problem::Problem,
    purchase,
    reply::{self, Answer, Reply, WithHeader, later, now},
    request::{Received, SalePath, allow, no_order, no_route, no_sale, order_id, parameter, read_body},
};
use crate::{
    domain::{Action, Buyer, Code, Failure},
    sales::RunningSale,
};

pub const ORDERS_IN_PAGE: i64 = 1000;

pub fn answer(api: &Api, peer: IpAddr, request: Request<Incoming>) -> Answer<'_> {
    let (head, body) = request.into_parts();
    if body.is_end_stream() {
        return answer_read(api, Received { head, body: Ok(Bytes::new()), peer });
    }
    later(async move {
        let deadline = Instant::now() + api.policy.load().request_timeout;
        let body = read_body(body, deadline).await;
        answer_read(api, Received { head, body, peer }).await
    })
}

fn answer_read(api: &Api, request: Received) -> Answer<'_> {
    let policy = api.policy.load();
    let grant = policy.cors.grant(&request.head.headers);
    if request.head.method == Method::POST
        && let Ok(path) = SalePath::parse(request.head.uri.path())
        && path.rest() == ["orders"]
    {
        return match path.sale(api) {
            Ok(sale) => purchase::answer(api, &policy, sale, request, grant),
            Err(problem) => now(grant.apply(problem.into_reply())),
        };
    }
    let deadline = Instant::now() + policy.request_timeout;
    later(async move {
        let result = match (grant.preflight(&request.head), request.body) {
            (Some(reply), _) => Ok(reply),
            (None, Err(problem)) => Err(problem),
            (None, Ok(_)) => route(api, &request.head, deadline).await,
        };
        grant.apply(result.unwrap_or_else(Problem::into_reply))
    })
}

/// All but the purchase.
async fn route(api: &Api, head: &Parts, deadline: Instant) -> Result<Reply, Problem> {
    if head.uri.path() == "/openapi.json" {
        return allow(head, "GET").map(|()| openapi::reply(Audience::Buyers));
    }
    let path = SalePath::parse(head.uri.path())?;
    let caller = |methods| {
        allow(head, methods)?;
        Ok::<_, Problem>((path.sale(api)?, api.policy.load().identity.buyer(&head.headers)?))
    };
    match *path.rest() {
        [] => allow(head, "GET").and_then(|()| state(api, &*path.sale(api)?)),
        ["orders"] => {
            let (sale, buyer) = caller("GET, POST")?;
            orders(&sale, &buyer, head, deadline).await
        }
        ["orders", id] => {
            let (sale, buyer) = caller("GET")?;
            let order = sale.book.order(order_id(id)?, deadline).await?.filter(|order| order.buyer == buyer);
            Ok(reply::json(StatusCode::OK, &bodies::Order::new(sale.book.name(), &order.ok_or_else(no_order)?)))
        }
        ["orders", id, "cancel"] => {
            let (sale, buyer) = caller("POST")?;
            settle(&sale, id, Action::GiveUp(buyer), deadline).await
        }
        ["tickets", ticket] => {
            let (sale, buyer) = caller("GET")?;
            let ticket = ticket.parse().map_err(|()| Problem::new(Code::NotFound, "no such ticket"))?;
            purchase::answer_ticket(&sale, buyer, ticket, deadline).await
        }
        _ => Err(no_route()),
    }
}

fn state(api: &Api, sale: &RunningSale) -> Result<Reply, Problem> {
    sale.offer().ok_or_else(no_sale)?;
    if !api.sales.is_ledger_up() {
        return Err(Failure::Unavailable.into());
    }
    let reply = sale_reply(sale);
    Ok(reply.with(CACHE_CONTROL, HeaderValue::from_static("public, max-age=1")))
}

async fn orders(sale: &RunningSale, buyer: &Buyer, head: &Parts, deadline: Instant) -> Result<Reply, Problem> {
    let after = parameter(head, "after").map(|id| order_id(&id)).transpose()?.map_or(0, |id| id.seq);
    let orders = sale.book.orders_of(buyer, after, ORDERS_IN_PAGE, deadline).await?;
    Ok(reply::json(StatusCode::OK, &bodies::Orders { orders: bodies::Order::list(sale.book.name(), &orders) }))
}
