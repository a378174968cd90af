//! A statement's first word and what it is about: enough to filter a log by.

use model::schema::TableName;

use super::cursor::Cursor;
use super::{MAX_TABLES, parse};
use crate::{Context, Statement, TableBody};

const OBJECTS: &[&str] =
    &["TABLE", "TABLES", "SEQUENCE", "VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT", "PACKAGE"];
const SERVER_OBJECTS: &[&str] =
    &["USER", "ROLE", "SERVER", "INSTANCE", "TABLESPACE", "UNDO", "LOGFILE", "RESOURCE", "SPATIAL"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outline {
    /// One of [`Self::VERBS`].
    pub verb: Option<&'static str>,
    pub subject: Subject,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    /// Views count as tables. The statement changes some of the first, and cannot run without the second.
    Tables {
        changed: Vec<TableName>,
        needed: Option<TableName>,
    },
    /// `DROP TABLE`, which means the same for each table on its own.
    Dropped(Vec<TableName>),
    /// The database itself, or a stored program in it.
    Database(String),
    /// Accounts and the like.
    Server,
    Unknown,
}

impl Outline {
    pub const VERBS: &[&str] = &[
        "INSERT", "UPDATE", "DELETE", "REPLACE", "LOAD", "CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE", "ANALYZE",
        "OPTIMIZE", "REPAIR", "GRANT", "REVOKE", "FLUSH", "SET",
    ];
}

pub fn outline(text: &[u8], context: &Context) -> Outline {
    let mut cursor = Cursor::new(text, context, false);
    if cursor.eat("SET STATEMENT") {
        cursor.skip_past("FOR");
    }
    let mut verb = cursor.eat_any(Outline::VERBS);
    let subject = match parse(text, context) {
        Statement::CreateTable { name, body: TableBody::Like(original), .. } => {
            Subject::Tables { changed: vec![name], needed: Some(original) }
        }
        Statement::CreateTable { name, .. } | Statement::CreateSequence(name) | Statement::Truncate(name) => {
            tables(vec![name])
        }
        Statement::AlterTable { name, rename, alteration } => {
            tables([name].into_iter().chain(rename).chain(alteration.other_tables).collect())
        }
        Statement::RenameTables(pairs) => tables(pairs.into_iter().flat_map(<[_; 2]>::from).collect()),
        Statement::DropTables(names) if cursor.is_any(&["TABLE", "TABLES"]) => Subject::Dropped(names),
        Statement::DropTables(names) | Statement::Rewrite(names) => tables(names),
        Statement::CreateDatabase { name, .. }
        | Statement::AlterDatabase { name, .. }
        | Statement::DropDatabase(name) => Subject::Database(name),
        Statement::Dml { verb: own, targets } => {
            verb = Outline::VERBS.iter().copied().find(|verb| *verb == own);
            tables(targets)
        }
        Statement::Harmless | Statement::Trigger | Statement::Optimize(..)
            if matches!(verb, Some("CREATE" | "ALTER" | "DROP" | "ANALYZE" | "OPTIMIZE")) =>
        {
            cursor.other_object().unwrap_or(Subject::Unknown)
        }
        Statement::Harmless | Statement::Trigger | Statement::Optimize(..) => Subject::Server,
        Statement::Unknown { .. } => Subject::Unknown,
    };
    Outline { verb, subject }
}

fn tables(changed: Vec<TableName>) -> Subject {
    if changed.is_empty() { Subject::Unknown } else { Subject::Tables { changed, needed: None } }
}

impl Cursor<'_> {
    /// Reads on from the verb of a statement that changes no table's rows or columns.
    fn other_object(&mut self) -> Option<Subject> {
        self.eat("OR REPLACE");
        if self.is_any(SERVER_OBJECTS) {
            return Some(Subject::Server);
        }
        while !self.is_any(OBJECTS) {
            self.skip()?;
        }
        let object = self.eat_any(OBJECTS)?;
        self.eat_any(&["IF NOT EXISTS", "IF EXISTS"]);
        if matches!(object, "TABLE" | "TABLES" | "SEQUENCE" | "VIEW") {
            return self.list(MAX_TABLES, Self::table_name).map(tables);
        }
        let database = self.table_name()?.database;
        Some(match (object == "TRIGGER").then(|| self.skip_past("ON")).flatten() {
            Some(()) => tables(vec![TableName::new(database, self.qualified_name()?.1)]),
            None => Subject::Database(database),
        })
    }
}
