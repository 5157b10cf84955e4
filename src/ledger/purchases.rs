//! Takes a batch of purchases to the ledger.

use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashSet;
use tokio::time::Instant;

use super::{
    Book, Fault, driver::FaultKind, in_doubt::InDoubt, retry::retry, sql::Sql, tickets, transaction::Transaction,
};
use crate::domain::{Histories, Purchase, Refusal, Verdict, decide, judge};

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub purchase: &'a Purchase,
    /// A hint that the buyer has asked before. Wrong either way, it costs only time.
    pub seen: bool,
}

impl Book {
    /// Decides the purchases under the sale's lock, and commits them in one transaction.
    pub async fn buy(&self, requests: &[Request<'_>], deadline: Instant) -> Result<Vec<Verdict>, Fault> {
        let in_doubt = InDoubt::default();
        let mut verdicts = retry(deadline, || async {
            if !self.expects_repeats.load(Relaxed) {
                match self.buy_on_trust(requests, deadline, &in_doubt).await {
                    Err(fault) if fault.kind == FaultKind::Conflict => {}
                    result => return result,
                }
            }
            self.buy_under_lock(self.lock(deadline).await?, requests, |_| true, &in_doubt).await
        })
        .await?;
        in_doubt.settle(&mut verdicts);
        Ok(verdicts)
    }

    /// Buyers who seem new are taken at their word, which saves reading their orders. That is
    /// safe only for those who get an order, as its row collides with any first order before it.
    async fn buy_on_trust(
        &self,
        requests: &[Request<'_>],
        deadline: Instant,
        in_doubt: &InDoubt,
    ) -> Result<Vec<Verdict>, Fault> {
        let (turn, mut session) = self.take_turn(deadline).await?;
        if let Some(verdicts) = self.buy_unread(&mut session, requests, in_doubt).await? {
            return Ok(verdicts);
        }
        self.buy_under_lock(self.lock_in(turn, session).await?, requests, |request| request.seen, in_doubt).await
    }

    /// Reads the orders of the buyers who `may_have_orders`, and of those who would get none.
    async fn buy_under_lock(
        &self,
        mut transaction: Transaction<'_>,
        requests: &[Request<'_>],
        may_have_orders: fn(&Request<'_>) -> bool,
        in_doubt: &InDoubt,
    ) -> Result<Vec<Verdict>, Fault> {
        transaction.expire_overdue_holds().await?;
        let refused_before = tickets::recorded(&mut transaction, requests).await?;
        let undecided = requests.iter().zip(&refused_before).filter(|(_, refusal)| refusal.is_none());
        let undecided: Vec<_> = undecided.map(|(request, _)| request.purchase).collect();
        let before = transaction.sale.clone();
        let suspects = requests.iter().filter(|request| may_have_orders(request));
        let mut to_read: HashSet<_> = suspects.map(|request| &request.purchase.buyer).collect();
        loop {
            let asked = undecided.iter().filter(|purchase| to_read.contains(&purchase.buyer));
            let asked: Vec<_> = asked.map(|purchase| (&purchase.buyer, purchase.key)).collect();
            let histories = self.histories(&mut transaction.session, &before, asked).await?;
            self.learn_of_repeats(requests, &histories);
            transaction.sale = before.clone();
            let verdicts = decide(&mut transaction.sale, histories, undecided.iter().copied(), transaction.now);
            let decided = || undecided.iter().copied().zip(&verdicts);
            let read_so_far = to_read.len();
            to_read.extend(decided().filter(|(_, v)| !matches!(v, Verdict::Created(_))).map(|(p, _)| &p.buyer));
            if to_read.len() > read_so_far {
                continue;
            }
            let created: Vec<_> = verdicts.iter().filter_map(Verdict::created).collect();
            let refusals = tickets::record(&before, decided());
            transaction.commit_orders(&created, refusals).await.map_err(|fault| in_doubt.note(fault, &created))?;
            let mut verdicts = verdicts.into_iter();
            let merge = |refusal: Option<Refusal>| refusal.map(Verdict::Refused).or_else(|| verdicts.next());
            return Ok(refused_before.into_iter().filter_map(merge).collect());
        }
    }

    /// While buyers keep coming back unannounced, reading first is cheaper than colliding.
    fn learn_of_repeats(&self, requests: &[Request<'_>], histories: &Histories) {
        let surprise = |request: &Request<'_>| !request.seen && histories.contains_key(&request.purchase.buyer);
        self.expects_repeats.store(!histories.is_empty() && requests.iter().any(surprise), Relaxed);
    }

    /// Answers, without the lock, those purchases that would get no order. The rest are `None`.
    pub async fn screen(&self, requests: &[Request<'_>], deadline: Instant) -> Result<Vec<Option<Verdict>>, Fault> {
        retry(deadline, || async {
            let mut session = self.ledger.session(&self.ledger.deciding, deadline).await?;
            // The sale comes first, so that every order which it counts is among those read.
            let (sale, now) = self.read(&mut session).await?;
            let is_final = !sale.awaits_seal(now) && !sale.has_overdue_holds(now);
            let is_doubtful = |&Request { purchase, seen }: &Request<'_>| {
                is_final && (seen || sale.closure(&purchase.item, now).is_some())
            };
            let doubtful = requests.iter().filter(|request| is_doubtful(request));
            let asked: Vec<_> = doubtful.map(|request| (&request.purchase.buyer, request.purchase.key)).collect();
            let histories = self.histories(&mut session, &sale, asked).await?;
            let answer = |request| is_doubtful(request).then(|| judge(&sale, &histories, request.purchase, now))?;
            Ok(requests.iter().map(answer).collect())
        })
        .await
    }

    /// The control: checks the stock with no lock, then writes with no second look.
    pub async fn buy_unguarded(&self, purchase: &Purchase, deadline: Instant) -> Result<Verdict, Fault> {
        let (sale, _) = self.read(&mut self.ledger.session(&self.ledger.lookups, deadline).await?).await?;
        if sale.available(&purchase.item) < purchase.quantity.into() {
            return Ok(Verdict::Refused(Refusal::SoldOut));
        }
        let mut transaction = self.lock(deadline).await?;
        let order = transaction.sale.sell_unchecked(purchase, transaction.now);
        transaction.commit_orders(&[&order], Sql::default()).await?;
        Ok(Verdict::Created(order))
    }
}
