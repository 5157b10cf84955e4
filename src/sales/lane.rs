//! A bounded queue whose jobs are done in batches.
//!
//! There is no timer: a lone job goes at once, and a batch is whatever arrived during the last
//! one. The lane's task owns the jobs, so a client that hangs up cancels nothing. It exists only
//! while there is work, so an idle sale costs nothing.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    Shared,
    replies::{Pending, Replies},
};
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
    /// All but the last are full.
    batches: VecDeque<Waiting<W>>,
    running: usize,
}

impl<W: Worker> Queue<W> {
    fn depth(&self, batch_size: usize) -> usize {
        self.batches.back().map_or(0, |last| (self.batches.len() - 1) * batch_size + last.jobs.len())
    }
}

/// Filled in place, so that the jobs reach the worker without being copied.
struct Waiting<W: Worker> {
    jobs: Vec<W::Job>,
    replies: Replies<W::Answer>,
    deadlines: Vec<Instant>,
}

impl<W: Worker> Lane<W> {
    pub(super) fn new(worker: W, limits: Limits, shared: Arc<Shared>) -> Arc<Self> {
        let queue = Mutex::new(Queue { batches: VecDeque::new(), running: 0 });
        Arc::new(Self { worker, limits, shared, queue })
    }

    pub fn depth(&self) -> usize {
        self.queue.lock().depth(self.limits.batch_size)
    }

    /// Queues the job at once, so that the future which waits for the answer is small.
    pub fn submit(self: &Arc<Self>, job: W::Job, deadline: Instant) -> Pending<W::Answer> {
        let mut queue = self.queue.lock();
        if queue.depth(self.limits.batch_size) >= self.limits.depth {
            return Pending::failed(Failure::Unavailable);
        }
        let batch = match queue.batches.back_mut() {
            Some(last) if last.jobs.len() < self.limits.batch_size => last,
            _ => queue.batches.push_back_mut(Waiting { jobs: vec![], replies: Replies::new(), deadlines: vec![] }),
        };
        batch.jobs.push(job);
        let answer = batch.replies.promise();
        batch.deadlines.push(deadline);
        if queue.running < self.limits.batches_at_once {
            queue.running += 1;
            drop(queue);
            self.shared.spawn(self.clone().run());
        }
        answer
    }

    async fn run(self: Arc<Self>) {
        while let Some(mut batch) = self.next_batch() {
            batch.refuse_due_before(Instant::now() + LEAST_TIME);
            if let Some(deadline) = batch.deadlines.into_iter().min() {
                self.worker.work(batch.jobs, deadline, batch.replies).await;
            }
        }
    }

    fn next_batch(&self) -> Option<Waiting<W>> {
        let mut queue = self.queue.lock();
        let batch = queue.batches.pop_front();
        if batch.is_none() {
            queue.running -= 1;
            queue.batches = VecDeque::new();
        }
        batch
    }
}

impl<W: Worker> Waiting<W> {
    fn refuse_due_before(&mut self, limit: Instant) {
        let late = || self.deadlines.iter().map(|deadline| *deadline < limit);
        let mut of_jobs = late();
        self.jobs.retain(|_| of_jobs.next() == Some(false));
        self.replies.refuse(late());
        self.deadlines.retain(|deadline| *deadline >= limit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Echo;

    impl Worker for Echo {
        type Job = u64;
        type Answer = u64;

        async fn work(&self, jobs: Vec<u64>, _: Instant, replies: Replies<u64>) {
            replies.send(jobs.into_iter().map(Ok));
        }
    }

    #[tokio::test]
    async fn late_jobs_are_refused_and_the_rest_keep_their_own_answers() {
        let (jobs, start) = (vec![1, 9, 2, 8, 7, 3], Instant::now());
        let after = |seconds| start + Duration::from_secs(seconds);
        let mut replies = Replies::new();
        let pending: Vec<_> = jobs.iter().map(|_| replies.promise()).collect();
        let deadlines = jobs.iter().copied().map(after).collect();
        let mut batch = Waiting::<Echo> { jobs, replies, deadlines };
        batch.refuse_due_before(after(5));
        assert_eq!(batch.deadlines, [9, 8, 7].map(after));
        Echo.work(batch.jobs, start, batch.replies).await;
        let late = Err(Failure::Unavailable);
        let answers = futures_util::future::join_all(pending).await;
        assert_eq!(answers, [late, Ok(9), late, Ok(8), Ok(7), late]);
    }
}
