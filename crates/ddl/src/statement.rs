//! What a logged statement does, as far as capture needs to know.

use model::details::Trigger;
use model::schema::{Encoding, TableName};
use model::server::Server;

use crate::syntax::{Alteration, EncodingSpec, TableSpec};

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    CreateTable {
        name: TableName,
        if_not_exists: bool,
        or_replace: bool,
        body: TableBody,
    },
    /// MariaDB logs a sequence's progress as row changes of a table of this name.
    CreateSequence(TableName),
    /// `CREATE INDEX` and `DROP INDEX` are read as this too.
    AlterTable {
        name: TableName,
        rename: Option<TableName>,
        alteration: Alteration,
    },
    /// The pairs apply from left to right.
    RenameTables(Vec<(TableName, TableName)>),
    DropTables(Vec<TableName>),
    Truncate(TableName),
    CreateDatabase {
        name: String,
        if_not_exists: bool,
        or_replace: bool,
        /// The server's default applies where the statement names no encoding. It is `None` if that is not known.
        encoding: Option<Encoding>,
    },
    AlterDatabase {
        name: String,
        change: EncodingChange,
    },
    DropDatabase(String),
    /// Rows may have changed without being logged. The schema has not.
    Rewrite(Vec<TableName>),
    /// `OPTIMIZE TABLE` is an alteration with no items, which may copy each table.
    Optimize(Vec<TableName>, Alteration),
    /// A trigger was created or dropped.
    Trigger(TriggerChange),
    /// A change of rows was logged as its text.
    Dml {
        verb: &'static str,
        /// These serve for attribution only: triggers and functions may have changed other tables.
        targets: Vec<TableName>,
    },
    /// The statement changes no table.
    Harmless,
    Unknown {
        /// This is the first keyword, and never a user's text.
        verb: String,
    },
}

/// This is what an `ALTER DATABASE` says of the database's defaults.
#[derive(Clone, Debug, PartialEq)]
pub struct EncodingChange {
    pub(crate) spec: EncodingSpec,
    pub(crate) server: Server,
}

impl EncodingChange {
    /// Returns `None` if the result depends on an old encoding that is not known.
    pub fn applied_to(&self, old: Option<&Encoding>) -> Option<Encoding> {
        self.spec.resolve(old, self.server)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum TriggerChange {
    Create { table: TableName, trigger: Trigger, place: TriggerPlace, if_not_exists: bool },
    Drop { database: String, name: String },
    Unknown,
}

/// This says where a new trigger fires among those of its event.
#[derive(Clone, Debug, PartialEq)]
pub enum TriggerPlace {
    Last,
    After(String),
    Before(String),
}

/// This is what follows the name in a `CREATE TABLE`.
#[derive(Clone, Debug, PartialEq)]
pub enum TableBody {
    Like(TableName),
    Columns(TableSpec),
    /// A `CREATE … SELECT` was logged as its text, so neither its columns nor its rows are known.
    Selected,
    Unknown,
}
