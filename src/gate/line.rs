//! The line: a Stream whose entries are batches of purchases, read by a group of workers.

use std::time::Duration;

use super::{Down, Gate, Keys, millis, script};
use crate::{config::Strategy, domain::Purchase};

/// About what one purchase takes in an entry.
const PURCHASE_BYTES: usize = 200;

/// An entry's id, which rises along the line.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Place(u64, u64);

impl Place {
    fn of(id: &str) -> Option<Self> {
        let (millis, count) = id.split_once('-')?;
        Some(Self(millis.parse().ok()?, count.parse().ok()?))
    }
}

pub enum Joined {
    Yes,
    Full,
    /// Redis was known to be down, so nothing was sent.
    NotTried,
    Unknown,
}

pub struct Claim {
    /// Whether the line has no entries at all, not even ones that other workers are deciding.
    pub is_line_empty: bool,
    pub entries: Vec<String>,
    pub purchases: Vec<Purchase>,
}

impl Gate {
    /// The first and the last entry that is not yet decided.
    pub async fn line_ends(&self, keys: Keys) -> Result<Option<(Place, Place)>, Down> {
        let ends: Option<(String, String)> = self.main.run(script!("ends").key(keys.line())).await?;
        Ok(ends.and_then(|(first, last)| Place::of(&first).zip(Place::of(&last))))
    }

    pub async fn join_line(&self, keys: Keys, purchases: &[Purchase], most_entries: usize, ttl: Duration) -> Joined {
        if !self.main.is_up() {
            return Joined::NotTried;
        }
        let mut script = script!("join");
        let entry = serde_json::to_vec(purchases).expect("a purchase has no map");
        script.key(keys.line()).arg(entry).arg(most_entries).arg(millis(ttl));
        match self.main.run(&script).await {
            Ok(true) => Joined::Yes,
            Ok(false) => Joined::Full,
            Err(Down) => Joined::Unknown,
        }
    }

    /// Claims about one batch's worth of entries.
    pub async fn claim_from_line(&self, keys: Keys, worker: &str, strategy: &Strategy) -> Result<Claim, Down> {
        let mut script = script!("claim");
        script.key(keys.line()).arg(worker).arg(millis(strategy.takeover_after.0));
        script.arg(strategy.batch_size.get() * PURCHASE_BYTES);
        let (length, claimed): (u64, Vec<(String, Vec<u8>)>) = self.main.run(&script).await?;
        let (entries, batches): (_, Vec<_>) = claimed.into_iter().unzip();
        // An entry that cannot be read is a lost place in line, and must not block the rest.
        let purchases =
            batches.iter().flat_map(|batch| serde_json::from_slice::<Vec<Purchase>>(batch).unwrap_or_default());
        Ok(Claim { is_line_empty: length == 0, entries, purchases: purchases.collect() })
    }

    pub async fn leave_line(&self, keys: Keys, entries: &[String]) -> Result<(), Down> {
        let mut script = script!("leave");
        self.main.run(script.key(keys.line()).arg(entries)).await
    }
}
