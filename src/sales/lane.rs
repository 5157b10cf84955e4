//! A bounded queue whose jobs are done in batches.
//!
//! There is no timer: a lone job goes at once, and a batch is whatever arrived during the last
//! one. The lane's task owns the jobs, so a client that hangs up cancels nothing. It exists only
//! while there is work, so an idle sale costs nothing.

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::oneshot, time::Instant};

use super::Shared;
use crate::domain::Failure;

/// A job with less time left than this is refused, as it would rush its whole batch.
const LEAST_TIME: Duration = Duration::from_millis(300);

pub trait Worker: Send + Sync + 'static {
    type Job: Send + 'static;
    type Answer: Send + 'static;

    /// Must send the replies by the deadline.
    fn work(
        &self,
        jobs: Vec<Self::Job>,
        deadline: Instant,
        replies: Replies<Self::Answer>,
    ) -> impl Future<Output = ()> + Send;
}

pub struct Pending<A>(oneshot::Receiver<Result<A, Failure>>);

impl<A> Future for Pending<A> {
    type Output = Result<A, Failure>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context).map(|answer| answer.unwrap_or(Err(Failure::OutcomeUnknown)))
    }
}

pub struct Replies<A>(Vec<oneshot::Sender<Result<A, Failure>>>);

impl<A> Replies<A> {
    /// One answer for each job, in order.
    pub fn send(self, answers: impl IntoIterator<Item = Result<A, Failure>>) {
        for (reply, answer) in self.0.into_iter().zip(answers) {
            // The client may have gone.
            drop(reply.send(answer));
        }
    }

    pub fn send_all(self, answers: Result<Vec<A>, impl Into<Failure>>) {
        match answers.map_err(Into::into) {
            Ok(answers) => self.send(answers.into_iter().map(Ok)),
            Err(failure) => self.send(std::iter::repeat_with(|| Err(failure))),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub batch_size: usize,
    pub depth: usize,
    pub batches_at_once: usize,
}

pub struct Lane<W: Worker> {
    worker: W,
    limits: Limits,
    shared: Arc<Shared>,
    queue: Mutex<Queue<W>>,
}

struct Queue<W: Worker> {
    waiting: VecDeque<Waiting<W>>,
    running: usize,
}

struct Waiting<W: Worker> {
    job: W::Job,
    deadline: Instant,
    reply: oneshot::Sender<Result<W::Answer, Failure>>,
}

impl<W: Worker> Lane<W> {
    pub(super) fn new(worker: W, limits: Limits, shared: Arc<Shared>) -> Arc<Self> {
        Arc::new(Self { worker, limits, shared, queue: Mutex::new(Queue { waiting: VecDeque::new(), running: 0 }) })
    }

    pub fn depth(&self) -> usize {
        self.queue.lock().waiting.len()
    }

    /// Queues the job at once, so that the future which waits for the answer is small.
    pub fn submit(self: &Arc<Self>, job: W::Job, deadline: Instant) -> Pending<W::Answer> {
        let (reply, answer) = oneshot::channel();
        let mut queue = self.queue.lock();
        if queue.waiting.len() >= self.limits.depth {
            drop(reply.send(Err(Failure::Unavailable)));
            return Pending(answer);
        }
        queue.waiting.push_back(Waiting { job, deadline, reply });
        if queue.running < self.limits.batches_at_once {
            queue.running += 1;
            drop(queue);
            self.shared.spawn(self.clone().run());
        }
        Pending(answer)
    }

    async fn run(self: Arc<Self>) {
        while let Some(batch) = self.next_batch() {
            let too_late = Instant::now() + LEAST_TIME;
            let (mut jobs, mut replies) = (Vec::with_capacity(batch.len()), Vec::with_capacity(batch.len()));
            let mut earliest: Option<Instant> = None;
            for Waiting { job, deadline, reply } in batch {
                if deadline < too_late {
                    drop(reply.send(Err(Failure::Unavailable)));
                    continue;
                }
                earliest = Some(earliest.map_or(deadline, |earliest| earliest.min(deadline)));
                jobs.push(job);
                replies.push(reply);
            }
            if let Some(deadline) = earliest {
                self.worker.work(jobs, deadline, Replies(replies)).await;
            }
        }
    }

    fn next_batch(&self) -> Option<Vec<Waiting<W>>> {
        let mut queue = self.queue.lock();
        if queue.waiting.is_empty() {
            queue.running -= 1;
            queue.waiting = VecDeque::new();
            return None;
        }
        let size = queue.waiting.len().min(self.limits.batch_size);
        Some(queue.waiting.drain(..size).collect())
    }
}
