//! A listener's open connections.
//!
//! They are timed by a sweep from outside, as a timer and a stop signal in each would be polled
//! on every request.

use std::{
    net::{self, IpAddr},
    sync::Arc,
    time::Duration,
};

use foldhash::HashMap;
use futures_util::FutureExt;
use hyper::{
    header::{CONNECTION, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    net::TcpStream,
    task::{AbortHandle, Id, JoinSet},
    time::{Instant, timeout},
};

use super::{
    Api, Audience, admin, buyers,
    crowding::Unanswered,
    reply::{Reply, later},
    threads::THREADS,
};

/// As much as HAProxy lets through. Every connection may hold this much at once.
const MAX_HEAD_BYTES: usize = 16 * 1024;
/// While stopping, time enough for a request on its way to arrive, or a reply to leave.
const LAST_CALL: Duration = Duration::from_millis(250);

/// `None` while a request is being answered, which has a deadline of its own. It is aligned so as
/// not to share a cache line with that of another thread's connection.
#[repr(align(128))]
struct IdleSince(Mutex<Option<Instant>>);

pub struct Connections {
    tasks: JoinSet<()>,
    open: HashMap<Id, Open>,
    /// How many each request thread has.
    loads: Vec<usize>,
}

struct Open {
    task: AbortHandle,
    thread: usize,
    idle_since: Arc<IdleSince>,
}

impl Connections {
    pub fn new() -> Self {
        Self { tasks: JoinSet::new(), open: HashMap::default(), loads: vec![0; THREADS.requests.len()] }
    }

    pub fn count(&self) -> usize {
        self.tasks.len()
    }

    pub fn serve(&mut self, stream: TcpStream, api: Arc<Api>, audience: Audience, peer: IpAddr) {
        // Its own thread will watch it, in place of the listener's.
        let Ok(stream) = stream.into_std() else { return };
        let thread = (0..self.loads.len()).min_by_key(|thread| self.loads[*thread]).expect("there is a thread");
        let idle_since = Arc::new(IdleSince(Mutex::new(Some(Instant::now()))));
        let serving = serve(stream, api, audience, peer, idle_since.clone());
        let task = self.tasks.spawn_on(serving, &THREADS.requests[thread]);
        self.loads[thread] += 1;
        self.open.insert(task.id(), Open { task, thread, idle_since });
    }

    /// Forgets those that have ended. Waiting for each would cost it a wake-up of this thread.
    pub fn reap(&mut self) {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            if let Some(closed) = self.open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id)) {
                self.loads[closed.thread] -= 1;
            }
        }
    }

    /// This covers clients that are silent, that trickle their headers, and that do not read.
    pub fn close_idle(&self, limit: Duration) {
        let now = Instant::now();
        for Open { task, idle_since, .. } in self.open.values() {
            if idle_since.0.lock().is_some_and(|since| since + limit < now) {
                task.abort();
            }
        }
    }

    /// Busy connections close by themselves after their replies.
    pub async fn drain(mut self) {
        while self.count() > 0 {
            self.close_idle(LAST_CALL);
            let all_ended = async { while self.tasks.join_next().await.is_some() {} };
            drop(timeout(LAST_CALL / 4, all_ended).await);
        }
    }
}

async fn serve(stream: net::TcpStream, api: Arc<Api>, audience: Audience, peer: IpAddr, idle_since: Arc<IdleSince>) {
    let Ok(stream) = TcpStream::from_std(stream) else { return };
    let finish = |mut reply: Reply, _: Unanswered| {
        if api.is_draining() {
            // Told in a reply, a client cannot send its next request into a closing socket.
            reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        *idle_since.0.lock() = Some(Instant::now());
        Ok::<_, !>(reply)
    };
    let service = service_fn(|request| {
        *idle_since.0.lock() = None;
        let answer = match audience {
            Audience::Buyers => buyers::answer(&api, peer, request),
            Audience::Shop => later(admin::answer(&api, request)),
        };
        let unanswered = Unanswered::count();
        answer.map(move |reply| finish(reply, unanswered))
    });
    let mut settings = http1::Builder::new();
    // With half_close, a request runs to its end and is counted even if the client has gone.
    settings.half_close(true).writev(false).max_buf_size(MAX_HEAD_BYTES).header_read_timeout(None);
    // Boxed here, so that it lies among this thread's memory and not the listener's.
    let connection = Box::pin(settings.serve_connection(TokioIo::new(stream), service));
    // A client's errors are its own.
    drop(connection.await);
}
