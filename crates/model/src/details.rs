//! The parts of a table's definition that do not bear on its rows, and are kept only to create the table again.
//!
//! Expressions, literals and options are kept as SQL and never evaluated. Whatever session wrote them, they are spelled
//! for one with an empty `sql_mode`, the character set `utf8mb4` and the time zone `+00:00`, and hold no comments.
//!
//! These types are stored as JSON with every version of a table. A new field needs a default.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::charset::Encoding;

/// Spells text as a literal of such a session.
pub fn quote_text(text: &str) -> String {
    let mut quoted = String::from("'");
    for character in text.chars() {
        match character {
            '\'' => quoted.push_str("''"),
            '\\' => quoted.push_str("\\\\"),
            '\0' => quoted.push_str("\\0"),
            '\n' => quoted.push_str("\\n"),
            '\r' => quoted.push_str("\\r"),
            '\u{1a}' => quoted.push_str("\\Z"),
            _ => quoted.push(character),
        }
    }
    quoted + "'"
}

/// Whether a value is its type's default, which is not stored.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ColumnDetails {
    /// This is the 1 of `tinyint(1)`.
    #[serde(skip_serializing_if = "is_default")]
    pub display_width: Option<u32>,
    /// This is `GENERATED ALWAYS AS …`, with `STORED` if the column is stored.
    #[serde(skip_serializing_if = "is_default")]
    pub generation: Option<String>,
    /// This is what follows `DEFAULT`.
    #[serde(skip_serializing_if = "is_default")]
    pub default: Option<String>,
    /// The default comes from the catalogue, and has a `?` that may stand for something which that cannot show.
    #[serde(skip_serializing_if = "is_default")]
    pub is_default_garbled: bool,
    /// This is what follows `ON UPDATE`.
    #[serde(skip_serializing_if = "is_default")]
    pub on_update: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub invisible: bool,
    /// This is MariaDB's `COMPRESSED`, which must follow the type.
    #[serde(skip_serializing_if = "is_default")]
    pub compressed: bool,
    /// These are the other attributes, such as `COMMENT 'net'`.
    #[serde(skip_serializing_if = "is_default")]
    pub attributes: Vec<String>,
    /// This is the condition of a check that MariaDB keeps with the column, in parentheses.
    #[serde(skip_serializing_if = "is_default")]
    pub check: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct IndexDetails {
    /// These are the parts that are no column, in order.
    #[serde(skip_serializing_if = "is_default")]
    pub expressions: Vec<String>,
    /// These follow the parts, as `USING BTREE` does.
    #[serde(skip_serializing_if = "is_default")]
    pub options: Vec<String>,
    /// This is `INVISIBLE` or `IGNORED` for an index that queries do not use.
    #[serde(skip_serializing_if = "is_default")]
    pub unused: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckConstraint {
    pub name: String,
    /// The condition is in parentheses.
    pub condition: String,
    pub enforced: bool,
}

/// This is a `PARTITION BY` clause.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Partitioning {
    /// This is the method with its expression, such as `RANGE (year)`.
    pub method: String,
    /// This counts the partitions, if they are not listed.
    pub count: Option<u32>,
    /// This is the whole `SUBPARTITION BY` clause.
    pub subpartitioning: Option<String>,
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    pub name: String,
    /// This is all that follows the name, such as `VALUES LESS THAN (2026)`.
    pub definition: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trigger {
    pub name: String,
    /// This is what follows `DEFINER =`.
    pub definer: Option<String>,
    /// This is the timing with the event, such as `BEFORE INSERT`.
    pub event: String,
    /// The body is as it was written, with its comments, and is read under the trigger's own `sql_mode`.
    pub body: String,
    /// This is a value for `SET sql_mode`: a number, or names in quotes.
    pub sql_mode: String,
}

/// These are the details of the table as a whole. The default is that of a table which was just created without any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TableDetails {
    #[serde(skip_serializing_if = "is_default")]
    pub checks: Vec<CheckConstraint>,
    /// Each of MariaDB's periods is listed by its name, with its two columns in parentheses.
    #[serde(skip_serializing_if = "is_default")]
    pub periods: BTreeMap<String, String>,
    /// Each option is listed by its name in upper case. The engine and the encoding are not among them.
    #[serde(skip_serializing_if = "is_default")]
    pub options: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub partitioning: Option<Partitioning>,
    /// The triggers of one event are in the order in which they fire.
    #[serde(skip_serializing_if = "is_default")]
    pub triggers: Vec<Trigger>,
    /// The table may have other triggers, which the MySQL user could not see.
    #[serde(skip_serializing_if = "is_default")]
    pub has_unseen_triggers: bool,
    /// This is the default of the table's database, with which a dropped database is created again.
    #[serde(skip_serializing_if = "is_default")]
    pub database_encoding: Option<Encoding>,
    /// Each phrase tells of something in the table's details that may not be as it was.
    #[serde(skip_serializing_if = "is_default")]
    pub doubts: BTreeSet<String>,
}
