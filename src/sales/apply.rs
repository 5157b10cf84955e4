//! Brings the file's sales into force.

use std::{collections::BTreeMap, fmt};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::Sales;
use crate::{
    config::Plan,
    domain::{RulesChange, SaleName},
    ledger::Fault,
};

const SALES_AT_A_TIME: usize = 8;

/// A sale whose rules in the file were not applied, as that would have undone an edit.
pub struct Outdated {
    sale: SaleName,
    difference: String,
}

impl fmt::Display for Outdated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sale, difference } = self;
        write!(
            f,
            "sales.{sale}: the file has rules that the ledger has since replaced ({difference}); \
             update the file, or run `flashgate apply` to go back to them"
        )
    }
}

impl Sales {
    /// Safe to call again after a fault: each sale moves on from where it got to.
    pub async fn apply(&self, plans: &BTreeMap<SaleName, Plan>) -> Result<Vec<Outdated>, Fault> {
        self.refresh().await?;
        let each: Vec<_> = plans.iter().map(|(name, plan)| self.apply_one(name, plan)).collect();
        let outdated: Vec<_> = stream::iter(each).buffered(SALES_AT_A_TIME).try_collect().await?;
        for sale in self.all().iter().filter(|sale| !plans.contains_key(sale.book.name())) {
            sale.set_plan(None);
        }
        Ok(outdated.into_iter().flatten().collect())
    }

    async fn apply_one(&self, name: &SaleName, plan: &Plan) -> Result<Option<Outdated>, Fault> {
        let sale = match self.get(name) {
            Some(sale) => sale,
            None => self.adopt(self.shared.ledger.book_or_start(name, &plan.rules).await?),
        };
        let offer = sale.offer();
        let file_had = offer.as_ref().map(|offer| &offer.plan.rules);
        let mut outdated = None;
        if file_had != Some(&plan.rules) && sale.book.latest().rules != plan.rules {
            match sale.book.apply_rules(&plan.rules, |present| file_had == Some(present)).await? {
                RulesChange::Same => {}
                RulesChange::Applied => tracing::info!(sale = %name, "the file's rules are now the ledger's"),
                RulesChange::Outdated(difference) => outdated = Some(Outdated { sale: name.clone(), difference }),
            }
        }
        sale.set_plan(Some(plan));
        Ok(outdated)
    }
}
