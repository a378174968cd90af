//! A version is a table's name and schema between two DDL statements. It is stored as JSON.

use serde::{Deserialize, Serialize};

pub use super::key::KeySpace;
use super::schema::{ColumnId, Definition, TableName};

/// An id stays with its table through renames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VersionId(pub u32);

/// The state says how far a definition can be trusted. Unless it is `Known`, the definition is the last one that was.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SchemaState {
    Known,
    /// The catalogue will tell, once the stream has passed the table's last DDL.
    Unknown,
    /// The catalogue does not help, for this reason.
    Unreadable(String),
    /// The table is one of MariaDB's sequences, which are logged like tables.
    Sequence,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub id: VersionId,
    pub table: TableId,
    pub name: TableName,
    pub keyspace: KeySpace,
    /// Excluded tables are followed too: they may cascade into captured ones, or be renamed into one.
    pub captured: bool,
    #[serde(rename = "standing")]
    pub schema_state: SchemaState,
    pub definition: Definition,
    /// The option `exclude_columns` leaves these columns out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omitted: Vec<ColumnId>,
}

impl Version {
    /// Whether its rows go into the history.
    pub fn is_recorded(&self) -> bool {
        self.captured && self.schema_state == SchemaState::Known
    }
}
