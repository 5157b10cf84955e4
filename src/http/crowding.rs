//! Lets a crowded thread read its requests several at a time.
//!
//! While a crowd waits for a commit, a new purchase can only join the batch after it. Waking the
//! thread for each one costs more than reading it, so the thread naps before it goes to sleep.

use std::{cell::Cell, thread, time::Duration};

/// With this many unanswered, the nap is small beside their wait. With fewer it loses throughput.
const CROWD: usize = 128;
const NAP: Duration = Duration::from_micros(50);

thread_local! {
    static UNANSWERED: Cell<usize> = const { Cell::new(0) };
}

/// Counts a request towards its thread's crowd, until it is dropped on that same thread.
pub struct Unanswered(());

impl Unanswered {
    pub fn count() -> Self {
        UNANSWERED.set(UNANSWERED.get() + 1);
        Self(())
    }
}

impl Drop for Unanswered {
    fn drop(&mut self) {
        UNANSWERED.set(UNANSWERED.get() - 1);
    }
}

/// For a thread that has nothing left to do.
pub fn let_requests_gather() {
    if UNANSWERED.get() >= CROWD {
        thread::sleep(NAP);
    }
}
