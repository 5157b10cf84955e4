use tokio::time::Instant;

use super::{Book, Fault, orders, retry::retry};
use crate::domain::{Settled, Settlement, settle};

impl Book {
    /// Confirms and cancels a batch of orders in one transaction.
    pub async fn settle(&self, settlements: &[Settlement], deadline: Instant) -> Result<Vec<Settled>, Fault> {
        let seqs: Vec<_> = settlements.iter().map(|settlement| settlement.order.seq).collect();
        retry(deadline, || async {
            let mut transaction = self.lock(deadline).await?;
            let orders = orders::by_seq(&mut transaction.session, &transaction.sale, &seqs).await?;
            let (outcomes, events) = settle(&mut transaction.sale, orders, settlements, transaction.now);
            transaction.commit(orders::update(&transaction.sale, &events)).await?;
            Ok(outcomes)
        })
        .await
    }
}
