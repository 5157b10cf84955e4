//! Values as the drivers give and take them.

use std::vec;

use serde::de::DeserializeOwned;
use smol_str::SmolStr;

use super::Fault;

pub enum Cell {
    Null,
    Int(i64),
    Bytes(Vec<u8>),
}

/// A row of a result, read from left to right.
pub struct Row(vec::IntoIter<Cell>);

impl FromIterator<Cell> for Row {
    fn from_iter<T: IntoIterator<Item = Cell>>(cells: T) -> Self {
        Self(Vec::from_iter(cells).into_iter())
    }
}

impl Row {
    pub fn nullable_int(&mut self) -> Result<Option<i64>, Fault> {
        match self.0.next() {
            Some(Cell::Null) => Ok(None),
            Some(Cell::Int(number)) => Ok(Some(number)),
            Some(Cell::Bytes(digits)) => {
                str::from_utf8(&digits).map_err(unreadable)?.parse().map(Some).map_err(unreadable)
            }
            None => Err(unreadable("a column is missing")),
        }
    }

    pub fn int<T: TryFrom<i64>>(&mut self) -> Result<T, Fault> {
        let number = self.nullable_int()?.and_then(|number| number.try_into().ok());
        number.ok_or_else(|| unreadable("a number is missing or out of range"))
    }

    pub fn text(&mut self) -> Result<SmolStr, Fault> {
        str::from_utf8(&self.bytes()?).map(SmolStr::new).map_err(unreadable)
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T, Fault> {
        serde_json::from_slice(&self.bytes()?).map_err(unreadable)
    }

    pub fn bytes(&mut self) -> Result<Vec<u8>, Fault> {
        match self.0.next() {
            Some(Cell::Bytes(bytes)) => Ok(bytes),
            _ => Err(unreadable("text is missing")),
        }
    }
}

pub fn unreadable(cause: impl std::fmt::Display) -> Fault {
    Fault::other(format!("the ledger holds a row that cannot be read: {cause}"))
}
