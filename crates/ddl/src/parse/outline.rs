//! Tells a statement's first word and what it is about, which is enough to filter a log by.

use model::schema::TableName;

use super::cursor::TokenCursor;
use super::logged::parse;
use super::statement::table_list;
use crate::context::Context;
use crate::statement::{Statement, TableBody};

const OBJECTS: &[&str] =
    &["TABLE", "TABLES", "SEQUENCE", "VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT", "PACKAGE"];
const SERVER_OBJECTS: &[&str] =
    &["USER", "ROLE", "SERVER", "INSTANCE", "TABLESPACE", "UNDO", "LOGFILE", "RESOURCE", "SPATIAL"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outline {
    /// It is one of [`Self::VERBS`].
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
    /// A `DROP TABLE` means the same for each table on its own.
    Dropped(Vec<TableName>),
    /// The statement is about the database itself, or a stored program in it.
    Database(String),
    /// The statement is about accounts or the like.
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
    let mut cursor = TokenCursor::new(text, context);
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
            let mut changed = vec![name];
            changed.extend(rename);
            changed.extend(alteration.other_tables);
            tables(changed)
        }
        Statement::RenameTables(pairs) => tables(pairs.into_iter().flat_map(|(from, to)| [from, to]).collect()),
        Statement::DropTables(names) if cursor.is_any(&["TABLE", "TABLES"]) => Subject::Dropped(names),
        Statement::DropTables(names) | Statement::Rewrite(names) => tables(names),
        Statement::CreateDatabase { name, .. }
        | Statement::AlterDatabase { name, .. }
        | Statement::DropDatabase(name) => Subject::Database(name),
        Statement::Dml { verb: own, targets } => {
            verb = Outline::VERBS.iter().copied().find(|verb| *verb == own);
            tables(targets)
        }
        Statement::Harmless | Statement::Trigger(_) | Statement::Optimize(..)
            if matches!(verb, Some("CREATE" | "ALTER" | "DROP" | "ANALYZE" | "OPTIMIZE")) =>
        {
            other_object(&mut cursor).unwrap_or(Subject::Unknown)
        }
        Statement::Harmless | Statement::Trigger(_) | Statement::Optimize(..) => Subject::Server,
        Statement::Unknown { .. } => Subject::Unknown,
    };
    Outline { verb, subject }
}

fn tables(changed: Vec<TableName>) -> Subject {
    if changed.is_empty() { Subject::Unknown } else { Subject::Tables { changed, needed: None } }
}

/// Reads on from the verb of a statement that changes no table's rows or columns.
fn other_object(cursor: &mut TokenCursor) -> Option<Subject> {
    cursor.eat("OR REPLACE");
    if cursor.is_any(SERVER_OBJECTS) {
        return Some(Subject::Server);
    }
    while !cursor.is_any(OBJECTS) {
        cursor.skip()?;
    }
    let object = cursor.eat_any(OBJECTS)?;
    cursor.eat_any(&["IF NOT EXISTS", "IF EXISTS"]);
    if matches!(object, "TABLE" | "TABLES" | "SEQUENCE" | "VIEW") {
        return table_list(cursor).map(tables);
    }
    let database = cursor.table_name()?.database;
    if object == "TRIGGER" && cursor.skip_past("ON").is_some() {
        let table = cursor.qualified_name()?.table;
        return Some(tables(vec![TableName::new(database, table)]));
    }
    Some(Subject::Database(database))
}
