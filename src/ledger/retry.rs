//! Every use of the ledger is safe to repeat, so any fault is retried until the deadline.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::driver::{Fault, FaultKind};
use crate::telemetry::{self, Sparse};

const MAX_PAUSE: Duration = Duration::from_millis(200);
/// A try that starts later than this before the deadline could only end in doubt.
const LEAST_TIME: Duration = Duration::from_millis(50);

/// A fault that leaves a commit in doubt is passed on as such, whatever failed after it.
pub async fn retry<T, Try>(deadline: Instant, attempt: impl Fn() -> Try) -> Result<T, Fault>
where
    Try: Future<Output = Result<T, Fault>>,
{
    static WARNINGS: Sparse = Sparse::new();
    let (mut pause, mut in_doubt) = (Duration::from_millis(2), false);
    loop {
        let mut fault = match attempt().await {
            Ok(value) => return Ok(value),
            Err(fault) => fault,
        };
        metrics::counter!(telemetry::LEDGER_FAULTS).increment(1);
        if WARNINGS.is_due() {
            tracing::warn!("ledger: {fault}");
        }
        in_doubt |= fault.kind == FaultKind::InDoubt;
        if Instant::now() + pause + LEAST_TIME > deadline {
            if in_doubt {
                fault.kind = FaultKind::InDoubt;
            }
            return Err(fault);
        }
        sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
        pause = MAX_PAUSE.min(pause * 2);
    }
}
