//! Rows to insert, as values, so that a driver which can is free to send them unparsed.

use super::{
    row::Cell,
    sql::{Sql, sql},
};

/// A bulk insert adds round trips, which a few rows' parsing does not pay for.
pub const LEAST_IN_BULK: usize = 64;

pub struct Insert {
    /// The table, and its columns in brackets.
    pub into: Sql,
    pub rows: Vec<Vec<Cell>>,
}

impl Insert {
    /// An INSERT of them all. Where `condition` is false its first value is NULL, so that it
    /// fails with a conflict.
    pub fn to_sql(&self, condition: Option<Sql>) -> Sql {
        Sql::insert(&self.into, self.rows.iter().enumerate(), |sql, (number, row)| {
            sql.join(",", row.iter().enumerate(), |sql, (column, cell)| match &condition {
                Some(condition) if number + column == 0 => sql!(sql => "CASE WHEN ", condition, " THEN ", cell, " END"),
                _ => sql.push(cell),
            });
        })
    }

    /// An INSERT of one row of parameters.
    pub fn statement(&self) -> Sql {
        let parameters = self.rows.first().into_iter().flatten().map(|_| "?");
        sql!("INSERT INTO ", self.into, " VALUES ", Sql::list(parameters))
    }
}
