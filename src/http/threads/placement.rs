//! Tells Linux where to run the calling thread. Where it refuses, a little speed is all that is lost.

use rustix::{
    process::getpid,
    thread::{CpuSet, sched_getaffinity, sched_setaffinity},
};

/// Keeps to the core with this number, and waits its turn there. Otherwise each request that
/// arrived would interrupt whatever else was running.
pub fn settle(number: usize, threads: usize) {
    let allowed = process_cores();
    let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core)).collect();
    // Under a CPU quota there are more cores than threads, and the kernel knows which are free.
    if cores.len() == threads {
        let mut own = CpuSet::new();
        own.set(cores[number]);
        place(&own, libc::SCHED_BATCH);
    }
}

pub fn roam() {
    place(&process_cores(), libc::SCHED_OTHER);
}

fn place(cores: &CpuSet, policy: libc::c_int) {
    let _ = sched_setaffinity(None, cores);
    // SAFETY: both calls take plain integers, for which zero is valid, and only read them.
    unsafe {
        // A policy that the operator chose stands.
        if libc::sched_getscheduler(libc::getpid()) == libc::SCHED_OTHER {
            libc::sched_setscheduler(0, policy, &std::mem::zeroed());
        }
    }
}

fn process_cores() -> CpuSet {
    sched_getaffinity(Some(getpid())).unwrap_or_default()
}
