//! The threads that answer requests: one for each core, and each with connections of its own.
//!
//! They are apart from the lanes, where each reply from a store would queue behind the last
//! batch's replies to buyers. They are not pinned to cores: that gains a few percent on a full
//! machine, but loses a quarter beside one busy neighbour.

use std::{future::pending, sync::LazyLock, thread};

use tokio::runtime::{Builder, Handle};

use super::crowding::let_requests_gather;

/// Started with the first listener, and never stopped.
pub static THREADS: LazyLock<Threads> = LazyLock::new(|| {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    Threads { listeners: start("listeners"), requests: (0..cores).map(|_| start("requests")).collect() }
});

pub struct Threads {
    /// Accepts for the others. Among the requests, a crowd would be let in only a few at a time.
    pub listeners: Handle,
    pub requests: Vec<Handle>,
}

fn start(name: &str) -> Handle {
    let runtime = Builder::new_current_thread()
        // A batch's answers and new connections come from other threads. By default those get one turn
        // in 31, and a flood of losers would hold them up.
        .global_queue_interval(1)
        // Requests that arrive would only queue behind a batch's answers, so there is no hurry to look.
        .event_interval(400)
        .on_thread_park(let_requests_gather)
        .enable_all()
        .build()
        .expect("a runtime can be made");
    let handle = runtime.handle().clone();
    let thread = thread::Builder::new().name(name.into()).spawn(move || runtime.block_on(pending::<()>()));
    thread.expect("a thread can be started");
    handle
}
