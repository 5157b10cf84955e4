//! Every key's name. Each has a TTL.

use crate::domain::Token;

/// Shared by all sales: written to learn whether a server takes writes.
pub const PROBE: &str = "flashgate:probe";

/// The keys of one run of a sale. The token is their hash tag, which puts them in one Cluster
/// slot. Users' text comes only last, so it can neither move a key nor pass for another kind.
#[derive(Clone, Copy)]
pub struct Keys(pub Token);

impl Keys {
    pub(super) fn counter(self, item: &str) -> String {
        self.name("counter:", item)
    }

    pub(super) fn list(self, item: &str) -> String {
        self.name("list:", item)
    }

    pub(super) fn throttle(self, buyer: &str) -> String {
        self.name("throttle:", buyer)
    }

    pub(super) fn seen(self) -> String {
        self.name("seen-log", "")
    }

    pub(super) fn lock(self) -> String {
        self.name("lock", "")
    }

    pub(super) fn line(self) -> String {
        self.name("line", "")
    }

    fn name(self, kind: &str, text: &str) -> String {
        format!("flashgate:{{{}}}:{kind}{text}", self.0)
    }
}
