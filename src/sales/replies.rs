//! Carries a batch's answers back to the threads that wait for them.
//!
//! Each thread gets its share in one piece, and wakes its own requests. Waking them from here
//! would drag every connection's memory from core to core.

use std::{
    iter::repeat_with,
    pin::Pin,
    task::{Context, Poll},
};

use tokio::{runtime::Handle, sync::oneshot};

use crate::domain::Failure;

/// One job's answer.
pub struct Pending<A>(oneshot::Receiver<Result<A, Failure>>);

impl<A> Pending<A> {
    pub fn failed(failure: Failure) -> Self {
        let (reply, answer) = oneshot::channel();
        drop(reply.send(Err(failure)));
        Self(answer)
    }
}

impl<A> Future for Pending<A> {
    type Output = Result<A, Failure>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context).map(|answer| answer.unwrap_or(Err(Failure::OutcomeUnknown)))
    }
}

/// The answers that a batch owes.
pub struct Replies<A> {
    /// Each with its place in `threads`.
    owed: Vec<(usize, oneshot::Sender<Result<A, Failure>>)>,
    threads: Vec<Handle>,
}

impl<A: Send + 'static> Replies<A> {
    pub fn new() -> Self {
        Self { owed: vec![], threads: vec![] }
    }

    /// Owes the calling thread one more.
    pub fn promise(&mut self) -> Pending<A> {
        let here = Handle::current();
        let thread = self.threads.iter().position(|thread| thread.id() == here.id()).unwrap_or_else(|| {
            self.threads.push(here);
            self.threads.len() - 1
        });
        let (reply, answer) = oneshot::channel();
        self.owed.push((thread, reply));
        Pending(answer)
    }

    /// Tells the chosen jobs that nothing was done for them.
    pub fn refuse(&mut self, mut chosen: impl Iterator<Item = bool>) {
        for (_, reply) in self.owed.extract_if(.., |_| chosen.next() == Some(true)) {
            drop(reply.send(Err(Failure::Unavailable)));
        }
    }

    /// One answer for each job, in order.
    pub fn send(self, answers: impl IntoIterator<Item = Result<A, Failure>>) {
        let room = self.owed.len().div_ceil(self.threads.len());
        let mut shares: Vec<_> = self.threads.iter().map(|_| Vec::with_capacity(room)).collect();
        for ((thread, reply), answer) in self.owed.into_iter().zip(answers) {
            shares[thread].push((reply, answer));
        }
        for (thread, share) in self.threads.iter().zip(shares) {
            // The client may have gone.
            thread.spawn(async { share.into_iter().for_each(|(reply, answer)| drop(reply.send(answer))) });
        }
    }

    pub fn send_all(self, answers: Result<Vec<A>, impl Into<Failure>>) {
        match answers.map_err(Into::into) {
            Ok(answers) => self.send(answers.into_iter().map(Ok)),
            Err(failure) => self.send(repeat_with(|| Err(failure))),
        }
    }
}
