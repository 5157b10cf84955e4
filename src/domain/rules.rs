use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Item, Time};

/// The terms of a sale. They live in the ledger, so that all replicas sell by the same ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    pub stock: BTreeMap<Item, u64>,
    /// The most live units that one buyer may have, over all items.
    pub limit: Option<u64>,
    pub starts_at: Option<Time>,
    pub ends_at: Option<Time>,
    pub hold_ttl: Option<Duration>,
}

/// What a replica's file means for the ledger's rules.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RulesChange {
    Same,
    Applied,
    /// The file has rules that the ledger has since left behind. With how they differ.
    Outdated(String),
}

impl Rules {
    /// Whether orders that were within `earlier` may be beyond these.
    pub fn is_tighter_than(&self, earlier: &Self) -> bool {
        let lower = |(item, units): (&Item, &u64)| self.stock.get(item).unwrap_or(&0) < units;
        earlier.stock.iter().any(lower) || self.limit.unwrap_or(u64::MAX) < earlier.limit.unwrap_or(u64::MAX)
    }

    /// Each rule under its name in the file, with its value as a person would read it.
    pub fn describe(&self) -> [(&'static str, String); 5] {
        let stock = self.stock.iter().map(|(item, units)| match item.as_str() {
            "" => units.to_string(),
            _ => format!("{item}: {units}"),
        });
        let time = |time: Option<Time>| time.map_or("not set".into(), |time| time.to_string());
        let span = |span| humantime::format_duration(span).to_string();
        [
            ("stock", stock.collect::<Vec<_>>().join(", ")),
            ("limit_per_buyer", self.limit.map_or("unlimited".into(), |limit| limit.to_string())),
            ("starts_at", time(self.starts_at)),
            ("ends_at", time(self.ends_at)),
            ("hold_ttl", self.hold_ttl.map_or("off".into(), span)),
        ]
    }

    /// Names each rule of this file that is not the ledger's.
    pub fn difference(&self, ledger: &Self) -> String {
        let pairs = self.describe().into_iter().zip(ledger.describe());
        let differing = pairs
            .filter(|(ours, theirs)| ours != theirs)
            .map(|((key, ours), theirs)| format!("{key} is {ours} in the file but {} in the ledger", theirs.1));
        differing.collect::<Vec<_>>().join("; ")
    }
}
