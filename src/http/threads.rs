//! The threads that answer requests: one for each core, and each with connections of its own.
//!
//! They are apart from the lanes, where each reply from a store would queue behind the last
//! batch's replies to buyers.

#[cfg(target_os = "linux")]
mod placement;

#[cfg(not(target_os = "linux"))]
mod placement {
    pub fn settle(_number: usize, _threads: usize) {}
    pub fn roam() {}
}

use std::{
    cell::Cell,
    future::pending,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
};

use tokio::runtime::{Builder, Handle};

/// With this many connections a thread keeps to one core, whose cache then has them. With few,
/// it answers sooner from whichever core is free.
const CROWDED: usize = 64;
const QUIET: usize = 16;

/// Started by the first use, and never stopped.
pub static REQUEST_THREADS: LazyLock<Vec<Handle>> = LazyLock::new(|| {
    let count = thread::available_parallelism().map_or(1, usize::from);
    (0..count).map(|_| start("requests")).collect()
});

/// Accepts for them all. Among the requests, a crowd would be let in only a few at a time.
pub static LISTENING_THREAD: LazyLock<Handle> = LazyLock::new(|| {
    LazyLock::force(&REQUEST_THREADS);
    start("listeners")
});

thread_local! {
    static TENANTS: Cell<usize> = const { Cell::new(0) };
    static IS_SETTLED: Cell<bool> = const { Cell::new(false) };
}

fn start(name: &str) -> Handle {
    let runtime = Builder::new_current_thread()
        .enable_all()
        // Answers and new connections come from other threads. By default they get one turn in 31,
        // and a flood of losers would starve them.
        .global_queue_interval(2)
        // Threads of blocking work would inherit this one's core.
        .on_thread_start(placement::roam)
        .build();
    let runtime = runtime.expect("a runtime can be made");
    let handle = runtime.handle().clone();
    let thread = thread::Builder::new().name(name.into()).spawn(move || {
        // It changes nothing yet, but a sandbox that kills for it does so now and not mid-sale.
        placement::roam();
        runtime.block_on(pending::<()>());
    });
    thread.expect("a thread can be started");
    handle
}

/// A connection. It counts towards its thread's crowd from its second request on, as one that
/// is used only once gains nothing from a cache.
pub struct Tenant {
    thread: usize,
    requests: AtomicU64,
}

impl Tenant {
    /// To be used only on the thread that has this number.
    pub fn of(thread: usize) -> Self {
        Self { thread, requests: 0.into() }
    }

    pub fn note_request(&self) {
        if self.requests.fetch_add(1, Relaxed) == 1 {
            TENANTS.set(TENANTS.get() + 1);
            if TENANTS.get() >= CROWDED && !IS_SETTLED.replace(true) {
                placement::settle(self.thread, REQUEST_THREADS.len());
            }
        }
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        if *self.requests.get_mut() > 1 {
            TENANTS.set(TENANTS.get() - 1);
            if TENANTS.get() <= QUIET && IS_SETTLED.replace(false) {
                placement::roam();
            }
        }
    }
}
