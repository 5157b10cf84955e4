//! Statements as text, so that a transaction's writes and its commit are one round trip.
//!
//! Only a `&'static str` becomes SQL. Any other text becomes a hex literal, which means the same
//! to both databases in every SQL mode and character set, and has nothing to escape.

use core::fmt::NumBuffer;
use std::ops::Deref;

use serde::Serialize;
use smol_str::SmolStr;

use super::row::Cell;
use crate::domain::Time;

/// The most values in one list. From 1,000 on, MariaDB plans a list as a join, and SQLite
/// refuses a chain of ORs.
pub const LIST_LIMIT: usize = 500;

/// Makes a `Sql` from its pieces, or with `existing =>` appends them.
macro_rules! sql {
    ($sql:ident => $($piece:expr),+ $(,)?) => {{ $( $sql.push(&$piece); )+ }};
    ($($piece:expr),+ $(,)?) => {{
        let mut sql = $crate::ledger::sql::Sql::default();
        $( sql.push(&$piece); )+
        sql
    }};
}
pub(super) use sql;

#[derive(Default)]
pub struct Sql(String);

impl Sql {
    pub fn push(&mut self, piece: &impl Piece) {
        piece.write(&mut self.0);
    }

    pub fn join<T>(
        &mut self,
        separator: &'static str,
        values: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T),
    ) {
        for (index, value) in values.into_iter().enumerate() {
            if index > 0 {
                self.push(&separator);
            }
            write(self, value);
        }
    }

    /// `(a,b,c)`
    pub fn list(values: impl IntoIterator<Item = impl Piece>) -> Self {
        let mut list = sql!("(");
        list.join(",", values, |list, value| list.push(&value));
        list.push(&")");
        list
    }

    /// An INSERT of all the rows, or nothing if there are none.
    pub fn insert<T>(into: impl Piece, rows: impl IntoIterator<Item = T>, write: impl Fn(&mut Self, T)) -> Self {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_none() {
            return Self::default();
        }
        let mut insert = sql!("INSERT INTO ", into, " VALUES (");
        insert.join("),(", rows, write);
        insert.push(&");");
        insert
    }
}

impl Deref for Sql {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

pub trait Piece {
    fn write(&self, sql: &mut String);
}

impl Piece for &'static str {
    fn write(&self, sql: &mut String) {
        sql.push_str(self);
    }
}

impl Piece for Sql {
    fn write(&self, sql: &mut String) {
        sql.push_str(self);
    }
}

impl Piece for i64 {
    fn write(&self, sql: &mut String) {
        sql.push_str(self.format_into(&mut NumBuffer::new()));
    }
}

impl Piece for Time {
    fn write(&self, sql: &mut String) {
        self.0.write(sql);
    }
}

impl Piece for SmolStr {
    fn write(&self, sql: &mut String) {
        write_hex(self.as_bytes(), sql);
    }
}

impl Piece for Cell {
    fn write(&self, sql: &mut String) {
        match self {
            Self::Null => sql.push_str("NULL"),
            Self::Int(number) => number.write(sql),
            Self::Bytes(bytes) => write_hex(bytes, sql),
        }
    }
}

impl<T: Piece> Piece for &T {
    fn write(&self, sql: &mut String) {
        T::write(self, sql);
    }
}

pub struct Json<'a, T>(pub &'a T);

impl<T: Serialize> Piece for Json<'_, T> {
    fn write(&self, sql: &mut String) {
        write_hex(&serde_json::to_vec(self.0).expect("stored types have text keys"), sql);
    }
}

fn write_hex(bytes: &[u8], sql: &mut String) {
    sql.push_str("x'");
    let mut digits = [0; 256];
    for chunk in bytes.chunks(digits.len() / 2) {
        sql.push_str(const_hex::encode_to_str(chunk, &mut digits[..chunk.len() * 2]).expect("two digits a byte"));
    }
    sql.push('\'');
}
