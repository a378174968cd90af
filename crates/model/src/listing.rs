//! A server's catalogue, as read between two positions of its binlog.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::position::Position;
use super::schema::{Definition, Encoding, TableName};

/// An entry holds for all of `from..=to` only if no DDL in that range touches it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    /// This position was read before the catalogue.
    pub from: Position,
    /// This position was read after the catalogue.
    pub to: Position,
    pub lower_case_names: bool,
    /// All databases but the system's are listed.
    pub databases: BTreeMap<String, Encoding>,
    /// These databases may have tables which the MySQL user cannot see.
    pub partly_visible: BTreeSet<String>,
    pub tables: Vec<(TableName, PackedListed)>,
}

impl Listing {
    pub fn empty(from: Position, to: Position, lower_case_names: bool) -> Self {
        Self {
            from,
            to,
            lower_case_names,
            databases: BTreeMap::new(),
            partly_visible: BTreeSet::new(),
            tables: Vec::new(),
        }
    }
}

/// This is a [`Listed`] as compressed JSON in base 64. A wide table then takes about a thirtieth of the memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PackedListed(String);

impl PackedListed {
    pub fn new(listed: &Listed) -> Self {
        let json = serde_json::to_vec(listed).unwrap_or_default();
        let compressed = zstd::bulk::compress(&json, 1).unwrap_or_default();
        Self(BASE64_STANDARD.encode(compressed))
    }

    pub fn unpack(&self) -> Listed {
        self.try_unpack().unwrap_or_else(|| Listed::Unreadable("its stored definition is damaged".into()))
    }

    fn try_unpack(&self) -> Option<Listed> {
        let compressed = BASE64_STANDARD.decode(&self.0).ok()?;
        let json = zstd::decode_all(compressed.as_slice()).ok()?;
        serde_json::from_slice(&json).ok()
    }
}

/// This is what the catalogue says of one table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Listed {
    Table(Definition),
    /// MariaDB logs a sequence as a table of one row.
    Sequence,
    /// The table exists, and this is why its definition is not known.
    Unreadable(String),
}
