//! A server's catalogue, as read between two positions of its binlog.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::position::Position;
use super::schema::{Definition, Encoding, TableName};

/// An entry holds for all of `from..=to` only if no DDL in that stretch touches it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    /// Read before the catalogue.
    pub from: Position,
    /// Read after it.
    pub to: Position,
    pub lower_case_names: bool,
    /// All but the system's.
    pub databases: BTreeMap<String, Encoding>,
    pub tables: Vec<(TableName, Listed)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Listed {
    Table(Definition),
    /// MariaDB logs a sequence as a table of one row.
    Sequence,
    /// It exists, and this is why its definition is not known.
    Unreadable(String),
}
