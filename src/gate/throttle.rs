use std::time::Duration;

use super::{Down, Gate, Keys, millis, script};
use crate::{config::Rate, domain::Buyer};

impl Gate {
    /// Counts a try for each buyer. Gives how long those past the rate must wait.
    pub async fn throttle(&self, keys: Keys, buyers: &[&Buyer], rate: Rate) -> Result<Vec<Option<Duration>>, Down> {
        let mut script = script!("throttle");
        for buyer in buyers {
            script.key(keys.throttle(buyer));
        }
        script.arg(rate.tries).arg(millis(rate.period));
        let waits: Vec<u64> = self.main.run(&script).await?;
        Ok(waits.into_iter().map(|wait| (wait > 0).then(|| Duration::from_millis(wait))).collect())
    }
}
