//! `rate`: this replica's limits per buyer and per address.

use std::{
    hash::{BuildHasher, Hash, RandomState},
    net::{IpAddr, Ipv6Addr},
    sync::{Arc, LazyLock},
};

use tokio::time::Instant;

use super::{Limiter, Stage};
use crate::{
    config::{Plan, Rate},
    domain::{Purchase, Refusal},
};

/// Keyed at random, so that nobody can pick ids that share another buyer's allowance.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

pub struct RateCheck {
    limiter: Arc<Limiter>,
    per_buyer: Option<Allowance>,
    per_ip: Option<Allowance>,
}

struct Allowance {
    rate: Rate,
    /// Keeps sales apart in the limiter. It changes with the rate, and not with other edits.
    salt: u64,
}

impl RateCheck {
    pub fn new(limiter: Arc<Limiter>, sale: &str, plan: &Plan) -> Self {
        let allowance = |rate: Rate| Allowance { rate, salt: HASHER.hash_one((sale, rate.tries, rate.period)) };
        Self { limiter, per_buyer: plan.rate_per_buyer.map(allowance), per_ip: plan.rate_per_ip.map(allowance) }
    }

    fn check(&self, allowance: Option<&Allowance>, caller: impl Hash, now: Instant) -> Result<(), Refusal> {
        let Some(Allowance { rate, salt }) = allowance else { return Ok(()) };
        self.limiter.try_now(HASHER.hash_one(caller) ^ salt, *rate, now).map_err(Refusal::RateLimited)
    }
}

impl Stage for RateCheck {
    /// The buyer comes first, so that one who is refused uses up nothing of a shared address's.
    fn admit(&self, purchase: &Purchase, client: IpAddr, now: Instant) -> Result<(), Refusal> {
        self.check(self.per_buyer.as_ref(), &purchase.buyer, now)?;
        self.check(self.per_ip.as_ref(), subscriber(client), now)
    }
}

/// One IPv6 subscriber has a whole /64 to choose from.
fn subscriber(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}
