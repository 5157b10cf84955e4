use std::{fmt, str::FromStr};

use aws_lc_rs::digest::{SHA256, digest as hash};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

pub type SaleName = SmolStr;
pub type Buyer = SmolStr;
/// An item's name. A plain sale has one item, whose name is empty.
pub type Item = SmolStr;

/// The first 64 bits of SHA-256: the same on every replica and in every version.
pub fn digest(bytes: &[u8]) -> u64 {
    let full = hash(&SHA256, bytes);
    u64::from_be_bytes(*full.as_ref().first_chunk().expect("SHA-256 is 32 bytes"))
}

/// An idempotency key as a number. Keys are compared only among one buyer's orders in one
/// sale, so 63 bits are plenty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key(pub i64);

impl Key {
    const MINTED: &str = "flashgate-minted-";

    /// The text's digest, unless it spells a minted key that has come back in a retry.
    pub fn of(text: &str) -> Self {
        let minted = text.strip_prefix(Self::MINTED).and_then(|number| number.parse().ok()).map(Self);
        let minted = minted.filter(|key| key.0 >= 0 && key.spelling() == text);
        minted.unwrap_or_else(|| Self((digest(text.as_bytes()) >> 1) as i64))
    }

    /// For a purchase that brought no key.
    pub fn mint() -> Self {
        Self(fastrand::i64(0..))
    }

    /// A text whose key this is. It is seldom needed, so a minted key starts without one.
    pub fn spelling(self) -> String {
        format!("{}{}", Self::MINTED, self.0)
    }
}

/// A random name for one run of a sale. It keeps order ids and Redis keys apart between sales,
/// between ledgers, and between a rehearsal and the real thing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Token(pub i64);

impl Token {
    /// Always twelve hex digits.
    pub fn random() -> Self {
        Self(fastrand::i64(1 << 44..1 << 48))
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.0)
    }
}

/// The `flashgate_orders` view spells ids the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OrderId {
    pub token: Token,
    pub seq: i64,
}

impl fmt::Display for OrderId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.token, self.seq)
    }
}

impl FromStr for OrderId {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (token, seq) = text.split_once('-').ok_or(())?;
        let token = Token(i64::from_str_radix(token, 16).map_err(drop)?);
        let id = Self { token, seq: seq.parse().map_err(drop)? };
        (id.to_string() == text).then_some(id).ok_or(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_key_digests_never_change() {
        // SHA-256("abc") starts ba7816bf8f01cfea.
        assert_eq!(Key::of("abc"), Key(0x5d3c_0b5f_c780_e7f5));
    }

    #[test]
    fn a_minted_key_has_one_spelling() {
        assert_eq!(Key(7).spelling(), "flashgate-minted-7");
        assert_eq!(Key::of("flashgate-minted-7"), Key(7));
        assert!(Key::of("flashgate-minted--7").0 >= 0, "a ticket cannot spell a negative key");
        for other in ["07", "+7", "7 ", ""] {
            assert_ne!(Key::of(&format!("flashgate-minted-{other}")), Key(7));
        }
    }

    #[test]
    fn an_order_id_has_one_spelling() {
        let id = OrderId { token: Token(0xabc0_0000_0001), seq: 7 };
        assert_eq!("abc000000001-7".parse(), Ok(id));
        for other in ["ABC000000001-7", "abc000000001-07", "abc000000001-+7", "7", ""] {
            assert_eq!(other.parse::<OrderId>(), Err(()));
        }
    }
}
