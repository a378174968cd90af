//! Tables and columns as MySQL defines them.
//!
//! A [`Definition`] is stored as JSON with every version of a table, so the names of its fields and variants are part
//! of the stored format. A new field needs a default.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::charset::Charset;
pub use super::charset::Encoding;
use super::details::{ColumnDetails, IndexDetails, TableDetails, is_default};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

impl TableName {
    pub fn new(database: impl Into<String>, table: impl Into<String>) -> Self {
        Self { database: database.into(), table: table.into() }
    }

    /// This name stands for the tables of a database that was dropped before they could be listed. No real name is
    /// empty.
    pub fn unlisted(database: &str) -> Self {
        Self::new(database, "")
    }

    pub fn is_unlisted(&self) -> bool {
        self.table.is_empty()
    }

    /// Returns the name as it goes into a statement for MySQL.
    pub fn quoted(&self) -> String {
        format!("{}.{}", quote(&self.database), quote(&self.table))
    }
}

/// Writes `db.table`, with backticks where a part needs them.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |name: &str| {
            let plain = name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '$');
            if plain { name.to_owned() } else { quote(name) }
        };
        write!(f, "{}.{}", part(&self.database), part(&self.table))
    }
}

/// Puts a name in backticks, which every `sql_mode` reads alike.
pub fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Whether two names of columns, indexes or constraints are one to the server.
pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

/// An id stays with its column through renames, moves and changes of type, and is never given to another column of that
/// table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ColumnId(pub u32);

/// This is a label of an `ENUM` or a `SET`. It is `None` where it is not known: the catalogue shows a 4-byte character
/// as `?`.
pub type Label = Option<String>;

/// This is a column's type, as far as it decides how values are read. The crate's comment says how to add one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    Integer {
        bytes: u8,
        unsigned: bool,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    Float,
    Double,
    Bit {
        bits: u8,
    },
    Year,
    Date,
    /// `digits` counts the digits of a second's fraction, here and in the next two types.
    Time {
        digits: u8,
    },
    DateTime {
        digits: u8,
    },
    Timestamp {
        digits: u8,
    },
    /// `length` is in characters.
    Char {
        length: u32,
        charset: Charset,
    },
    VarChar {
        length: u32,
        charset: Charset,
    },
    /// `length_bytes` is 1 for `TINYTEXT`, up to 4 for `LONGTEXT`. MariaDB's `JSON` is a `LONGTEXT`.
    Text {
        length_bytes: u8,
        charset: Charset,
    },
    Binary {
        length: u32,
    },
    VarBinary {
        length: u32,
    },
    Blob {
        length_bytes: u8,
    },
    Enum {
        labels: Vec<Label>,
        charset: Charset,
    },
    Set {
        labels: Vec<Label>,
        charset: Charset,
    },
    Json,
    Geometry,
    Vector,
    Uuid,
    Inet4,
    Inet6,
}

impl Type {
    pub fn charset(&self) -> Option<&Charset> {
        match self {
            Self::Char { charset, .. }
            | Self::VarChar { charset, .. }
            | Self::Text { charset, .. }
            | Self::Enum { charset, .. }
            | Self::Set { charset, .. } => Some(charset),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub id: ColumnId,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Type,
    /// This is the type as `information_schema.columns.column_type` spells it, less the display width of an integer.
    pub declared: String,
    pub nullable: bool,
    /// MySQL computes the column: it is a generated column, or a period column of system versioning.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub generated: bool,
    /// Only a text column has a collation, and it may be unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collation: Option<String>,
    /// This is the JSON text of the value that rows older than the column have in it. `None` is NULL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fill: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub auto_increment: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub details: ColumnDetails,
}

/// The default column is a nameless `INT` that may be NULL.
impl Default for Column {
    fn default() -> Self {
        Self {
            id: ColumnId(0),
            name: String::new(),
            kind: Type::Integer { bytes: 4, unsigned: false },
            declared: "int".into(),
            nullable: true,
            generated: false,
            collation: None,
            fill: None,
            auto_increment: false,
            details: ColumnDetails::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IndexKind {
    Primary,
    Unique,
    /// MariaDB keeps long values unique by a hidden hash. Such an index cannot be read in order, so it is never the
    /// key.
    UniqueHash,
    Plain,
    /// The server made the index for a foreign key, and drops it once another index serves.
    Implicit,
    /// The index is a full-text, spatial or vector index.
    Search,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexPart {
    /// It is `None` for an expression.
    pub column: Option<ColumnId>,
    /// Only so many leading characters, or bytes of a binary value, are indexed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix: Option<u32>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub descending: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Index {
    pub name: String,
    pub kind: IndexKind,
    /// The parts do not include the period's end, which system versioning appends.
    pub parts: Vec<IndexPart>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub details: IndexDetails,
}

/// An action is what a change of the parent's key does to the children. `RESTRICT` and `NO ACTION` do nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Nothing,
    Cascade,
    SetNull,
    SetDefault,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForeignKey {
    pub name: String,
    pub columns: Vec<ColumnId>,
    pub parent: TableName,
    pub parent_columns: Vec<String>,
    pub on_delete: Action,
    pub on_update: Action,
    /// The catalogue lists it, but InnoDB may no longer act on it, so its cascades cannot be derived.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uncertain: bool,
    /// These are the `ON DELETE` and `ON UPDATE` clauses that say `RESTRICT` or `NO ACTION`, as SQL.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub restrictions: Vec<String>,
}

/// Under MariaDB's system versioning, a row is current while its period's end is the greatest value of its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Versioning {
    /// The period's start and end follow the declared columns in a row image, as two `TIMESTAMP(6)`.
    Hidden,
    Declared {
        end: ColumnId,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    /// The columns are in the order of a row image. They include invisible and generated columns, but not the server's
    /// hidden ones.
    pub columns: Vec<Column>,
    /// These columns tell rows apart: the primary key, or else a unique key of `NOT NULL` columns. The list is empty if
    /// there is neither.
    pub key: Vec<ColumnId>,
    /// Only the keys that the engine enforces are listed.
    pub foreign_keys: Vec<ForeignKey>,
    /// The engine's name is in lower case.
    pub engine: String,
    pub versioning: Option<Versioning>,
    /// The next new column gets this id.
    pub next_column: ColumnId,
    /// The unique indexes are in the server's order.
    #[serde(default)]
    pub indexes: Vec<Index>,
    /// This is the table's default, where it is known.
    #[serde(default)]
    pub encoding: Option<Encoding>,
    /// This is set if the MySQL user may read only some columns. `columns` then holds just those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub granted: Option<GrantedColumns>,
    /// It is `None` if no details were recorded, neither the table's nor those of its columns and indexes. That is so
    /// in a version from 0.1.0, and in one that was made from a table map.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Box<TableDetails>>,
}

/// This is what is known of a table on which the MySQL user has column grants alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GrantedColumns {
    /// Each entry is the place of a column in a row image.
    pub places: Vec<usize>,
    /// MariaDB shows such a user no foreign keys.
    pub foreign_keys_known: bool,
}

/// The default definition is an InnoDB table with no columns yet.
impl Default for Definition {
    fn default() -> Self {
        Self {
            columns: Vec::new(),
            key: Vec::new(),
            foreign_keys: Vec::new(),
            engine: "innodb".into(),
            versioning: None,
            next_column: ColumnId(0),
            indexes: Vec::new(),
            encoding: None,
            granted: None,
            details: None,
        }
    }
}

impl Definition {
    /// Returns the index that `key` comes from. It says which parts are prefixes or descend.
    pub fn key_index(&self) -> Option<&Index> {
        self.indexes.iter().find(|index| {
            matches!(index.kind, IndexKind::Primary | IndexKind::Unique)
                && index.parts.iter().map(|part| part.column).eq(self.key.iter().copied().map(Some))
        })
    }

    pub fn column(&self, id: ColumnId) -> Option<&Column> {
        self.columns.iter().find(|column| column.id == id)
    }

    /// MySQL's column names ignore letter case.
    pub fn column_named(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| same_name(&column.name, name))
    }

    /// Gives each column the id and fill that the column of that name has in `old`, or else an id that `old` never
    /// used.
    pub fn with_ids_of(mut self, old: &Self) -> Self {
        self.next_column = old.next_column;
        let mut new_ids = HashMap::new();
        for column in &mut self.columns {
            let former_id = column.id;
            if let Some(namesake) = old.column_named(&column.name) {
                column.id = namesake.id;
                column.fill.clone_from(&namesake.fill);
            } else {
                column.id = self.next_column;
                column.fill = None;
                self.next_column.0 += 1;
            }
            new_ids.insert(former_id, column.id);
        }
        self.renumber_references(&new_ids);
        self
    }

    /// Returns the catalogue's definition of a table whose tracked one agrees with it as far as rows go. What only the
    /// log could tell is kept.
    pub fn with_knowledge_of(self, tracked: &Self) -> Self {
        let mut merged = self.with_ids_of(tracked);
        for (column, tracked) in merged.columns.iter_mut().zip(&tracked.columns) {
            if column.kind != tracked.kind {
                column.kind.clone_from(&tracked.kind);
                column.declared.clone_from(&tracked.declared);
            }
        }
        for key in &mut merged.foreign_keys {
            key.uncertain = tracked.foreign_keys.iter().any(|other| other.uncertain && other.columns == key.columns);
        }
        if let Some(details) = merged.details.as_mut().filter(|details| details.has_unseen_triggers)
            && let Some(tracked) = &tracked.details
        {
            details.triggers.clone_from(&tracked.triggers);
        }
        merged
    }

    /// Whether the catalogue may know more of how the table was declared, its triggers aside.
    pub fn lacks_details(&self) -> bool {
        self.lacks_a_collation() || self.details.as_ref().is_none_or(|details| !details.doubts.is_empty())
    }

    pub fn lacks_a_collation(&self) -> bool {
        self.encoding.as_ref().is_none_or(|encoding| encoding.collation.is_none())
            || self.columns.iter().any(|column| column.kind.charset().is_some() && column.collation.is_none())
    }

    /// Notes that something in the details may be wrong.
    pub fn doubt_details(&mut self, doubt: &str) {
        if let Some(details) = &mut self.details {
            details.doubts.insert(doubt.into());
        }
    }

    /// Replaces the ids by which the key, the foreign keys, the indexes and the period refer to columns.
    fn renumber_references(&mut self, new_ids: &HashMap<ColumnId, ColumnId>) {
        let renumber = |id: &mut ColumnId| {
            if let Some(new_id) = new_ids.get(id) {
                *id = *new_id;
            }
        };
        for id in &mut self.key {
            renumber(id);
        }
        for id in self.foreign_keys.iter_mut().flat_map(|key| &mut key.columns) {
            renumber(id);
        }
        for part in self.indexes.iter_mut().flat_map(|index| &mut index.parts) {
            if let Some(id) = &mut part.column {
                renumber(id);
            }
        }
        if let Some(Versioning::Declared { end }) = &mut self.versioning {
            renumber(end);
        }
    }

    /// Whether a rollback undoes its changes, and a read can see a past state.
    pub fn is_transactional(&self) -> bool {
        matches!(self.engine.as_str(), "innodb" | "rocksdb")
    }

    /// Whether the engine is one whose rows are known to be what its log says. BLACKHOLE keeps no rows, and the rows
    /// of MERGE, FEDERATED and their like are other tables'. The changes of such a table are captured, and no more.
    pub fn holds_logged_rows(&self) -> bool {
        const SAFE: [&str; 8] = ["innodb", "myisam", "aria", "rocksdb", "tokudb", "csv", "archive", "memory"];
        self.is_from_table_map() || SAFE.contains(&self.engine.as_str())
    }

    /// A definition that was made from a table map has no engine, which stands for all else that it lacks.
    pub fn is_from_table_map(&self) -> bool {
        self.engine.is_empty()
    }

    pub fn knows_foreign_keys(&self) -> bool {
        !self.is_from_table_map() && self.granted.as_ref().is_none_or(|granted| granted.foreign_keys_known)
    }

    /// Whether a generated column's value may depend on the time zone of the session that computes it.
    pub fn may_depend_on_time_zone(&self) -> bool {
        let is_timestamp = |column: &Column| !column.generated && matches!(column.kind, Type::Timestamp { .. });
        self.columns.iter().any(|column| column.generated) && self.columns.iter().any(is_timestamp)
    }
}
