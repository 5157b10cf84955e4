//! Settles a commit that got no reply.
//!
//! Running the batch again waits for that transaction's lock, and then finds by their keys
//! whichever orders landed. They come as replays, but are new to their buyers.

use parking_lot::Mutex;

use super::{Fault, driver::FaultKind};
use crate::domain::{Order, Verdict};

/// The orders that may have landed.
#[derive(Default)]
pub struct InDoubt(Mutex<Vec<Order>>);

impl InDoubt {
    /// Passes on the fault of a commit that had these orders.
    pub fn note(&self, fault: Fault, created: &[&Order]) -> Fault {
        if fault.kind == FaultKind::InDoubt {
            self.0.lock().extend(created.iter().copied().cloned());
        }
        fault
    }

    pub fn settle(self, verdicts: &mut [Verdict]) {
        for ours in self.0.into_inner() {
            let is_ours =
                |order: &Order| order.id == ours.id && order.key == ours.key && order.created_at == ours.created_at;
            if let Some(verdict) = verdicts.iter_mut().find(|v| matches!(v, Verdict::Replayed(order) if is_ours(order)))
                && let Verdict::Replayed(order) = verdict
            {
                *verdict = Verdict::Created(order.clone());
            }
        }
    }
}
