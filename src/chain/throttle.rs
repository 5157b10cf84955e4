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
        let Ok(waits) = self.gate.throttle(batch.keys, &batch.open_buyers(), self.rate).await else { return };
        for (entry, wait) in batch.open().zip(waits) {
            entry.answer = wait.map(|wait| Ok(Verdict::Refused(Refusal::RateLimited(wait))));
        }
    }
}
