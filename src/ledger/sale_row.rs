//! Reads and writes `flashgate_sales`.

use super::{
    Fault,
    row::Row,
    sql::{Json, Sql, sql},
};
use crate::domain::{Sale, SaleName, Token};

pub fn select(names: &[SaleName]) -> Sql {
    sql!("SELECT name, run, token, version, rules, state FROM flashgate_sales WHERE name IN ", Sql::list(names))
}

pub fn parse(mut row: Row) -> Result<(SaleName, Sale), Fault> {
    let name = row.text()?;
    let sale =
        Sale { run: row.int()?, token: Token(row.int()?), version: row.int()?, rules: row.json()?, state: row.json()? };
    Ok((name, sale))
}

/// The one sale that `rows` should hold.
pub fn parse_one(name: &str, mut rows: Vec<Row>) -> Result<Sale, Fault> {
    let row = rows.pop().ok_or_else(|| Fault::other(format!("the sale {name} is gone from the ledger")))?;
    Ok(parse(row)?.1)
}

pub fn insert(name: &SaleName, sale: &Sale) -> Sql {
    sql!(
        "INSERT INTO flashgate_sales (name, run, token, version, rules, state) VALUES (",
        name,
        ",",
        sale.run,
        ",",
        sale.token.0,
        ",",
        sale.version,
        ",",
        Json(&sale.rules),
        ",",
        Json(&sale.state),
        ");"
    )
}

pub fn update(name: &SaleName, before: &Sale, after: &Sale) -> Sql {
    sql!(update_where(name, before, after), ";")
}

/// The version alone is not enough: a failover that loses commits hands it out a second time.
pub fn update_if_unchanged(name: &SaleName, before: &Sale, after: &Sale) -> Sql {
    let mut update = update_where(name, before, after);
    sql!(update => " AND version = ", before.version, " AND token = ", before.token.0);
    sql!(update => " AND state = ", Json(&before.state), " AND rules = ", Json(&before.rules), ";");
    update
}

fn update_where(name: &SaleName, before: &Sale, after: &Sale) -> Sql {
    let mut update = sql!("UPDATE flashgate_sales SET version = ", after.version, ", state = ", Json(&after.state));
    if after.rules != before.rules {
        sql!(update => ", rules = ", Json(&after.rules));
    }
    if after.run != before.run {
        sql!(update => ", run = ", after.run, ", token = ", after.token.0);
    }
    sql!(update => " WHERE name = ", name);
    update
}
