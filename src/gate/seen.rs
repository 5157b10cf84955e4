//! Remembers who has asked, at any replica.
//!
//! Each replica keeps a table of its own, and they tell each other through a log in Redis. A batch
//! then costs Redis one append, where a table in Redis would cost it a write for each buyer.

use std::{
    hash::BuildHasher,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use foldhash::quality::FixedState;

use super::{Down, Gate, Keys, millis, script};
use crate::domain::Buyer;

/// A full log starts again, and a replica that had not read it takes those buyers for new.
const MOST_LOG_BYTES: u64 = 1 << 20;
/// A replica that is further behind, as after a start or an edit, skips the older buyers.
const MOST_READ_BYTES: u64 = 1 << 17;
const SLOTS: usize = 1 << 20;

/// Stands for one buyer in one run of a sale.
pub type Digest = [u8; 8];

impl Keys {
    /// Replicas of different versions may disagree on it, which only makes buyers seem new.
    pub fn digest(self, buyer: &Buyer) -> Digest {
        FixedState::with_seed(self.0.0 as u64).hash_one(buyer.as_str()).to_le_bytes()
    }
}

/// The table, for all sales. Each buyer has a slot, where they leave a 16-bit mark. A later buyer
/// may overwrite it, and one in 65,535 is taken for another; the ledger corrects both.
pub(super) struct Marks(Box<[u16]>);

impl Default for Marks {
    fn default() -> Self {
        Self(vec![0; SLOTS].into())
    }
}

impl Marks {
    /// True if the mark was there already.
    fn leave(&mut self, digest: &Digest) -> bool {
        let digest = u64::from_le_bytes(*digest);
        let mark = ((digest >> 48) as u16).max(1);
        std::mem::replace(&mut self.0[digest as usize % SLOTS], mark) == mark
    }
}

/// This replica's place in one sale's log.
pub struct Seen {
    gate: Arc<Gate>,
    key_ttl: Duration,
    bytes_read: AtomicU64,
}

impl Seen {
    pub fn new(gate: Arc<Gate>, key_ttl: Duration) -> Self {
        Self { gate, key_ttl, bytes_read: 0.into() }
    }

    /// Marks the buyers as seen, and tells which of them this replica already knew of.
    pub fn mark(&self, buyers: &[Digest]) -> Vec<bool> {
        let mut marks = self.gate.marks.lock();
        buyers.iter().map(|buyer| marks.leave(buyer)).collect()
    }

    /// Tells the other replicas of these buyers. Marks and returns those whom they have told of
    /// since the last time.
    pub async fn exchange(&self, keys: Keys, buyers: &[Digest]) -> Result<Vec<Digest>, Down> {
        let mut tell = script!("tell");
        tell.key(keys.seen()).arg(buyers.as_flattened()).arg(self.bytes_read.load(Relaxed));
        tell.arg(MOST_READ_BYTES).arg(MOST_LOG_BYTES).arg(millis(self.key_ttl));
        let (unread, length): (Vec<u8>, u64) = self.gate.main.run(&tell).await?;
        self.bytes_read.store(length, Relaxed);
        let elsewhere = unread.as_chunks().0;
        self.mark(elsewhere);
        Ok(elsewhere.into())
    }
}
