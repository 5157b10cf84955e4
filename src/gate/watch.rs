//! Takes units from the counters with WATCH, MULTI and EXEC.

use redis::RedisResult;

use super::{Down, Keys, Shelf, Taken, connection::Connection, millis};
use crate::{domain::Item, telemetry};

impl Shelf {
    /// Losing every race is reported as having no answer, never as having no units.
    pub(super) async fn take_watching(&self, keys: Keys, wanted: &[(Item, u64)]) -> Result<Vec<Taken>, Down> {
        let counters: Vec<_> = wanted.iter().map(|(item, _)| keys.counter(item)).collect();
        for _ in 0..=self.watch_retries {
            let turn = self.gate.watch_turn.lock().await;
            if let Some(taken) = self.gate.watching.call(|redis| self.try_take(redis, &counters, wanted)).await? {
                return Ok(taken);
            }
            drop(turn);
            metrics::counter!(telemetry::WATCH_CONFLICTS).increment(1);
            tokio::time::sleep(self.watch_backoff.mul_f32(fastrand::f32())).await;
        }
        Err(Down)
    }

    /// `None` if a counter changed between the read and the write.
    async fn try_take(
        &self,
        mut redis: Connection,
        counters: &[String],
        wanted: &[(Item, u64)],
    ) -> RedisResult<Option<Vec<Taken>>> {
        let mut read = redis::pipe();
        read.cmd("WATCH").arg(counters).ignore().cmd("MGET").arg(counters);
        let (present,): (Vec<Option<i64>>,) = read.query_async(&mut redis).await?;
        let mut write = redis::pipe();
        write.atomic();
        let mut taken = Vec::new();
        for ((counter, (_, wanted)), have) in counters.iter().zip(wanted).zip(present) {
            let have = have.unwrap_or(0).max(0) as u64;
            let granted = have.min(*wanted);
            write.cmd("DECRBY").arg(counter).arg(granted).cmd("PEXPIRE").arg(counter).arg(millis(self.key_ttl));
            taken.push(Taken { granted, left: have - granted });
        }
        let executed: Option<Vec<redis::Value>> = write.query_async(&mut redis).await?;
        Ok(executed.map(|_| taken))
    }
}
