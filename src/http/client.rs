//! One keep-alive connection to a flashgate, for `bench` and `health`.

use std::net::SocketAddr;

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::{
    Response,
    client::conn::http1::{self, SendRequest},
    header::HOST,
    http::request::Builder,
};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

pub struct Client(SendRequest<Empty<Bytes>>);

impl Client {
    pub async fn connect(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    /// Sends a request with no body, and reads the whole reply.
    pub async fn send(&mut self, request: Builder) -> Result<Response<Bytes>> {
        self.0.ready().await?;
        let (head, body) =
            self.0.send_request(request.header(HOST, "flashgate").body(Empty::new())?).await?.into_parts();
        Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
    }
}
