//! The outcomes of queued purchases. An order is found by its key; a refusal is recorded.

use foldhash::HashMap;
use tokio::time::Instant;

use super::{
    Book, Fault, Request,
    pool::Session,
    retry::retry,
    sql::{Json, LIST_LIMIT, Sql, sql},
    transaction::Transaction,
};
use crate::domain::{Buyer, Purchase, Refusal, Sale, Ticket, Time, Verdict};

pub fn record<'a>(sale: &Sale, decided: impl Iterator<Item = (&'a Purchase, &'a Verdict)>) -> Sql {
    let refused = decided.filter_map(|(purchase, verdict)| match (purchase.ticket, verdict) {
        // A lapsed ticket needs no record: it stays lapsed.
        (Some(ticket), Verdict::Refused(refusal)) if *refusal != Refusal::TicketLapsed => {
            Some((ticket.number, (&purchase.buyer, refusal)))
        }
        _ => None,
    });
    // By number, as a batch can hold one ticket twice: Redis Cluster may run a join again.
    let refused = HashMap::from_iter(refused);
    Sql::insert("flashgate_refusals (run, seq, buyer, refusal)", refused, |row, (number, (buyer, refusal))| {
        sql!(row => sale.run, ",", number, ",", buyer, ",", Json(refusal));
    })
}

/// For each request, the refusal that an earlier delivery of its ticket got.
pub async fn recorded(
    transaction: &mut Transaction<'_>,
    requests: &[Request<'_>],
) -> Result<Vec<Option<Refusal>>, Fault> {
    let tickets: Vec<_> = requests.iter().filter_map(|request| request.purchase.ticket).collect();
    let refusals = refusals(&mut transaction.session, &transaction.sale, &tickets).await?;
    let refusal = |request: &Request<'_>| Some(refusals.get(&request.purchase.ticket?.number)?.1.clone());
    Ok(requests.iter().map(refusal).collect())
}

async fn refusals(
    session: &mut Session<'_>,
    sale: &Sale,
    tickets: &[Ticket],
) -> Result<HashMap<i64, (Buyer, Refusal)>, Fault> {
    let runs_on = |ticket: &Ticket, next: &Ticket| ticket.number.checked_add(1) == Some(next.number);
    let mut refusals = HashMap::default();
    for ranges in Vec::from_iter(tickets.chunk_by(runs_on)).chunks(LIST_LIMIT) {
        let mut query = sql!("SELECT seq, buyer, refusal FROM flashgate_refusals WHERE ");
        query.join(" OR ", ranges, |query, range| {
            sql!(query => "run = ", sale.run, " AND seq BETWEEN ", range[0].number, " AND ", range[range.len() - 1].number);
        });
        for mut row in session.run(&query).await? {
            refusals.insert(row.int()?, (row.text()?, row.json()?));
        }
    }
    Ok(refusals)
}

impl Book {
    /// Where each buyer's ticket stands. An order comes as `Replayed`.
    pub async fn tickets(&self, asked: &[(Buyer, Ticket)], deadline: Instant) -> Result<Vec<Verdict>, Fault> {
        retry(deadline, || async {
            let mut session = self.ledger.session(&self.ledger.lookups, deadline).await?;
            let (sale, now) = self.read(&mut session).await?;
            let verdicts = self.outcomes(&mut session, &sale, asked, now).await?;
            if !verdicts.contains(&Verdict::Refused(Refusal::TicketLapsed)) {
                return Ok(verdicts);
            }
            drop(session);
            // A worker that took the lock before the deadline may still be committing.
            let mut transaction = self.lock(deadline).await?;
            let verdicts = self.outcomes(&mut transaction.session, &transaction.sale, asked, transaction.now).await?;
            transaction.commit(Sql::default()).await?;
            Ok(verdicts)
        })
        .await
    }

    async fn outcomes(
        &self,
        session: &mut Session<'_>,
        sale: &Sale,
        asked: &[(Buyer, Ticket)],
        now: Time,
    ) -> Result<Vec<Verdict>, Fault> {
        let tickets: Vec<_> = asked.iter().map(|(_, ticket)| *ticket).collect();
        let keys: Vec<_> = asked.iter().map(|(buyer, ticket)| (buyer, ticket.key)).collect();
        // Refusals come second: one that is committed between the two reads must not be taken
        // for the order that its key already had.
        let histories = self.histories(session, sale, keys).await?;
        let refusals = refusals(session, sale, &tickets).await?;
        let outcome = |(buyer, ticket): &(Buyer, Ticket)| {
            let history = histories.get(buyer).cloned().unwrap_or_default();
            match (refusals.get(&ticket.number).filter(|(owner, _)| owner == buyer), history.with_key(ticket.key)) {
                (Some((_, Refusal::LimitReached(_))), _) => Verdict::Refused(history.limit_reached()),
                (Some((_, refusal)), _) => Verdict::Refused(refusal.clone()),
                (None, Some(order)) if ticket.is_for(order) => Verdict::Replayed(order.clone()),
                (None, Some(_)) => Verdict::Refused(Refusal::KeyReused),
                (None, None) if ticket.deadline <= now => Verdict::Refused(Refusal::TicketLapsed),
                (None, None) => Verdict::Queued(*ticket),
            }
        };
        Ok(asked.iter().map(outcome).collect())
    }
}
