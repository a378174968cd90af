//! Tells statements apart, and reads those that name tables or databases and little else.

use model::schema::TableName;

use super::alter::{alter_table, create_index, drop_index};
use super::cursor::TokenCursor;
use super::dml::dml;
use super::options::database_options;
use super::table::create_table;
use super::trigger::trigger_change;
use crate::context::Context;
use crate::statement::{EncodingChange, Statement};
use crate::syntax::{Alteration, TableChanges};

/// One statement may list at most so many tables. Reading them takes linear time.
const MAX_TABLES: usize = 1 << 20;

/// These may follow `CREATE`, `ALTER` or `DROP` and are no table. The first three begin a view or a stored program.
const OTHER_OBJECTS: &[&str] = &[
    "ALGORITHM",
    "DEFINER",
    "SQL SECURITY",
    "AGGREGATE",
    "EVENT",
    "FUNCTION",
    "INSTANCE",
    "JSON",
    "LIBRARY",
    "LOGFILE",
    "MASKING POLICY",
    "PACKAGE",
    "PROCEDURE",
    "RESOURCE",
    "ROLE",
    "SERVER",
    "SPATIAL REFERENCE",
    "TABLESPACE",
    "TEMPORARY",
    "TRIGGER",
    "UNDO",
    "USER",
    "VIEW",
];

/// A statement that starts with one of these changes no table.
const HARMLESS: &[&str] = &[
    "GRANT",
    "REVOKE",
    "FLUSH",
    "INSTALL",
    "UNINSTALL",
    "ANALYZE TABLE",
    "ANALYZE TABLES",
    "ANALYZE LOCAL",
    "ANALYZE NO_WRITE_TO_BINLOG",
    "RENAME USER",
    "SET PASSWORD",
    "SET DEFAULT ROLE",
    "ALTER SEQUENCE",
];

/// An unknown statement is reported by its first word only if that is one of these, since any other may be a user's.
const VERBS: &[&str] = &[
    "CREATE",
    "ALTER",
    "DROP",
    "RENAME",
    "TRUNCATE",
    "REPAIR",
    "ANALYZE",
    "SET",
    "IMPORT",
    "WITH",
    "BEGIN",
    "START",
    "COMMIT",
    "ROLLBACK",
    "SAVEPOINT",
    "RELEASE",
    "XA",
    "BINLOG",
    "EXECUTE",
    "HANDLER",
    "LOCK",
    "UNLOCK",
];

/// Reads the text of a `SHOW CREATE`.
pub fn parse_catalogue(text: &[u8], context: &Context) -> Statement {
    statement_or_unknown(TokenCursor::for_catalogue(text, context))
}

pub fn statement_or_unknown(mut cursor: TokenCursor) -> Statement {
    if let Some(statement) = cursor.attempt(statement) {
        return statement;
    }
    let verb = cursor.eat_any(VERBS).unwrap_or("OTHER");
    Statement::Unknown { verb: verb.into() }
}

/// Reads the names of tables, with commas between them.
pub fn table_list(cursor: &mut TokenCursor) -> Option<Vec<TableName>> {
    cursor.list(MAX_TABLES, TokenCursor::table_name)
}

fn statement(cursor: &mut TokenCursor) -> Option<Statement> {
    if cursor.at_end() || cursor.is_any(HARMLESS) {
        return Some(Statement::Harmless);
    }
    let verbs = ["OPTIMIZE", "REPAIR", "TRUNCATE", "RENAME", "CREATE OR REPLACE", "CREATE", "ALTER", "DROP"];
    let Some(verb) = cursor.eat_any(&verbs) else { return dml(cursor) };
    let statement = match verb {
        "OPTIMIZE" => return optimize(cursor),
        "REPAIR" => return repair(cursor),
        "TRUNCATE" => {
            cursor.eat("TABLE");
            Statement::Truncate(cursor.table_name()?)
        }
        "RENAME" => rename_tables(cursor)?,
        _ if cursor.is_any(&["TRIGGER", "DEFINER"]) && names_trigger(*cursor) => {
            return Some(Statement::Trigger(trigger_change(cursor, verb)));
        }
        _ if cursor.is_any(OTHER_OBJECTS) => return Some(Statement::Harmless),
        "ALTER" if cursor.eat_any(&["DATABASE", "SCHEMA"]).is_some() => alter_database(cursor)?,
        "ALTER" => return alter_table(cursor),
        "DROP" if cursor.eat("INDEX") => return drop_index(cursor),
        "DROP" => drop_object(cursor)?,
        _ => return create(cursor, verb == "CREATE OR REPLACE"),
    };
    cursor.skip_wait();
    cursor.at_end().then_some(statement)
}

fn optimize(cursor: &mut TokenCursor) -> Option<Statement> {
    cursor.eat_any(&["NO_WRITE_TO_BINLOG", "LOCAL"]);
    cursor.eat_any(&["TABLE", "TABLES"])?;
    let tables = table_list(cursor)?;
    let changes = Some(Box::new(TableChanges::new(cursor.dialect)));
    Some(Statement::Optimize(tables, Alteration { changes, other_tables: Vec::new() }))
}

fn repair(cursor: &mut TokenCursor) -> Option<Statement> {
    cursor.eat_any(&["NO_WRITE_TO_BINLOG", "LOCAL"]);
    match cursor.eat_any(&["TABLE", "TABLES", "VIEW"])? {
        "VIEW" => Some(Statement::Harmless),
        _ => table_list(cursor).map(Statement::Rewrite),
    }
}

/// Looks past a `DEFINER` clause. The server writes that clause itself, with the user and the host in quotes.
fn names_trigger(mut cursor: TokenCursor) -> bool {
    const MOST_TOKENS: usize = 8;
    for _ in 0..MOST_TOKENS {
        if cursor.is_any(&["TRIGGER"]) {
            return true;
        }
        cursor.advance();
    }
    false
}

fn create(cursor: &mut TokenCursor, or_replace: bool) -> Option<Statement> {
    let Some(object) = cursor.eat_any(&["TABLE", "SEQUENCE", "DATABASE", "SCHEMA"]) else {
        return create_index(cursor, or_replace);
    };
    let if_not_exists = cursor.eat("IF NOT EXISTS");
    match object {
        "TABLE" => create_table(cursor, if_not_exists, or_replace),
        "SEQUENCE" => cursor.table_name().map(Statement::CreateSequence),
        _ => {
            let name = cursor.stored_name()?;
            let default = &cursor.context.server_encoding;
            let options = database_options(cursor);
            let encoding = options.and_then(|spec| spec.resolve(default.as_ref(), cursor.dialect.server));
            Some(Statement::CreateDatabase { name, if_not_exists, or_replace, encoding })
        }
    }
}

/// The statement may leave out the name, and then means the default database.
fn alter_database(cursor: &mut TokenCursor) -> Option<Statement> {
    let (name, spec) = match cursor.attempt(database_options) {
        Some(spec) => (cursor.default_database()?, spec),
        None => (cursor.stored_name()?, database_options(cursor)?),
    };
    Some(Statement::AlterDatabase { name, change: EncodingChange { spec, server: cursor.dialect.server } })
}

fn drop_object(cursor: &mut TokenCursor) -> Option<Statement> {
    let object = cursor.eat_any(&["TABLE", "TABLES", "SEQUENCE", "DATABASE", "SCHEMA"])?;
    cursor.eat("IF EXISTS");
    if matches!(object, "DATABASE" | "SCHEMA") {
        return cursor.stored_name().map(Statement::DropDatabase);
    }
    let tables = table_list(cursor)?;
    cursor.skip_wait();
    cursor.eat_any(&["RESTRICT", "CASCADE"]);
    Some(Statement::DropTables(tables))
}

fn rename_tables(cursor: &mut TokenCursor) -> Option<Statement> {
    cursor.eat_any(&["TABLE", "TABLES"])?;
    cursor.eat("IF EXISTS");
    let pairs = cursor.list(MAX_TABLES, |cursor| {
        let from = cursor.table_name()?;
        cursor.skip_wait();
        cursor.expect("TO")?;
        let to = cursor.table_name()?;
        Some((from, to))
    })?;
    Some(Statement::RenameTables(pairs))
}
