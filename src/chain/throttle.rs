//! `throttle`: a limit per buyer that all replicas share.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Batch, Stage};
use crate::{
    config::Rate,
    domain::{Refusal, Verdict},
    gate::Gate,
};

pub struct Throttle {
    pub gate: Arc<Gate>,
    pub rate: Rate,
}

#[async_trait]
impl Stage for Throttle {
    async fn run(&self, batch: &mut Batch) {
        let keys = batch.keys;
        let tries: Vec<_> = batch.open().filter(|entry| !entry.is_back).collect();
        let buyers: Vec<_> = tries.iter().map(|entry| &entry.purchase.buyer).collect();
        let Ok(waits) = self.gate.throttle(keys, &buyers, self.rate).await else { return };
        for (entry, wait) in tries.into_iter().zip(waits) {
            entry.answer = wait.map(|wait| Ok(Verdict::Refused(Refusal::RateLimited(wait))));
        }
    }
}
