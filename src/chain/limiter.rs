//! Rate limits for any number of callers, in fixed memory.
//!
//! This is GCRA: for each caller it keeps the time by which their tries so far are paid off.
//! Callers share small buckets, and a newcomer displaces the one who owes least, so a flood of
//! strangers cannot make the table grow, nor forget a heavy user.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::config::Rate;

const SHARDS: usize = 64;
const BUCKETS_IN_SHARD: usize = 1024;
const BUCKET_SIZE: usize = 4;

/// A caller's hash, and when they are paid off, in nanoseconds from the limiter's start.
type Slot = [u64; 2];

pub struct Limiter {
    start: Instant,
    shards: [Mutex<Vec<Slot>>; SHARDS],
}

impl Default for Limiter {
    fn default() -> Self {
        let shard = || Mutex::new(vec![[0; 2]; BUCKETS_IN_SHARD * BUCKET_SIZE]);
        Self { start: Instant::now(), shards: std::array::from_fn(|_| shard()) }
    }
}

impl Limiter {
    /// Counts a try by the caller with this hash, or says how long until one is allowed.
    pub fn try_now(&self, caller: u64, rate: Rate, now: Instant) -> Result<(), Duration> {
        let now = now.duration_since(self.start).as_nanos() as u64;
        let period = rate.period.as_nanos() as u64;
        let mut shard = self.shards[caller as usize % SHARDS].lock();
        let bucket = &mut shard[caller as usize / SHARDS % BUCKETS_IN_SHARD * BUCKET_SIZE..][..BUCKET_SIZE];
        let slot = bucket.iter_mut().min_by_key(|[owner, paid_off]| (*owner != caller, *paid_off));
        let slot = slot.expect("a bucket is not empty");
        let owed_until = if slot[0] == caller { slot[1].max(now) } else { now };
        let paid_off = owed_until + period / u64::from(rate.tries);
        if paid_off > now + period {
            return Err(Duration::from_nanos(paid_off - now - period));
        }
        *slot = [caller, paid_off];
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: Rate = Rate { tries: 4, period: Duration::from_secs(1) };

    #[test]
    fn allows_a_burst_and_then_the_steady_rate() {
        let limiter = Limiter::default();
        let at = |millis| limiter.try_now(7, RATE, limiter.start + Duration::from_millis(millis));
        assert_eq!([at(0), at(0), at(0), at(0)], [Ok(()); 4]);
        assert_eq!(at(100), Err(Duration::from_millis(150)));
        assert_eq!((at(250), at(250)), (Ok(()), Err(Duration::from_millis(250))));
    }

    #[test]
    fn a_flood_of_strangers_is_let_through_and_frees_no_heavy_user() {
        let limiter = Limiter::default();
        while limiter.try_now(7, RATE, limiter.start).is_ok() {}
        let mut random = fastrand::Rng::with_seed(1);
        assert!((0..1_000_000).all(|_| limiter.try_now(random.u64(..), RATE, limiter.start).is_ok()));
        assert!(limiter.try_now(7, RATE, limiter.start).is_err());
    }
}
