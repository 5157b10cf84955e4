//! Remembers who has asked, in a table of fixed size.
//!
//! Each buyer has a slot, where they leave a 16-bit mark. A later buyer may overwrite it, and one
//! in 65,535 is taken for another; the ledger corrects both.

use std::{hash::BuildHasher, time::Duration};

use foldhash::quality::FixedState;

use super::{Down, Gate, Keys, millis};
use crate::domain::Buyer;

impl Gate {
    /// Marks the buyers as seen, and tells which of them already were.
    pub async fn mark_seen(&self, keys: Keys, buyers: &[Buyer], stock: u64, ttl: Duration) -> Result<Vec<bool>, Down> {
        // From 16 KB to 2 MB of Redis.
        let slots = stock.saturating_mul(8).clamp(1 << 13, 1 << 20).next_power_of_two();
        let key = keys.seen();
        let mut swap = redis::Cmd::with_capacity(2 + 4 * buyers.len(), 64 + 20 * buyers.len());
        swap.arg("BITFIELD").arg(&key);
        let mut marks = Vec::with_capacity(buyers.len());
        for buyer in buyers {
            // Replicas of different versions may disagree on it, which only makes buyers seem new.
            let digest = FixedState::default().hash_one(buyer.as_str());
            let mark = (digest >> 48).max(1);
            swap.arg("SET").arg("u16").arg(digest % slots * 16).arg(mark);
            marks.push(mark);
        }
        let mut both = redis::pipe();
        both.atomic().add_command(swap).cmd("PEXPIRE").arg(&key).arg(millis(ttl)).ignore();
        let (before,): (Vec<u64>,) =
            self.main.call(|mut redis| async move { both.query_async(&mut redis).await }).await?;
        Ok(before.into_iter().zip(marks).map(|(before, mark)| before == mark).collect())
    }
}
