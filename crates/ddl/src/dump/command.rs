//! Tells what one statement or comment of a dump says.

use model::charset::Charset;
use model::gtid::GtidSet;
use model::position::Position;
use model::schema::TableName;

use crate::context::Context;
use crate::parse::{Token, TokenCursor, statement_or_unknown};
use crate::statement::Statement;

/// The tools write two pairs of marks around a dump. `--skip-comments` leaves out the first, and `--compact` both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DumpFrame {
    Comments,
    Settings,
}

pub enum DumpCommand {
    Begin(DumpFrame),
    End(DumpFrame),
    Use(String),
    SetNames(Charset),
    /// A definition is printed in a character set of its own. `None` goes back to that of the dump.
    SetClientCharset(Option<Charset>),
    SetUtc,
    /// The dump has the past rows of MariaDB's system-versioned tables among the present ones.
    InsertHistory,
    Position(Position),
    /// MySQL's `gtid_purged`, which tells where the dump begins only if it comes before the tables.
    ExecutedGtids(GtidSet),
    /// MariaDB's `gtid_slave_pos`.
    ReplicaGtids(GtidSet),
    /// The command is a `CREATE`, `ALTER`, `DROP` or `RENAME`.
    Define(Statement),
    /// The table's rows follow, though there may be none.
    AnnounceRows(TableName),
    /// Only some of the rows that were just announced follow.
    FilterRows,
    Lock(TableName),
    Unlock,
    /// The tools write this only after a table's last row.
    AfterRows,
    /// The statement's last `rest` bytes are its rows.
    Insert {
        table: TableName,
        columns: Option<Vec<String>>,
        rest: usize,
    },
    /// The command bears on no table.
    Other,
}

const MAX_COLUMNS: usize = 4_096;
/// These change no table's rows.
const HARMLESS: &[&str] = &[
    "SET",
    "DO",
    "BEGIN",
    "START",
    "STOP",
    "COMMIT",
    "FLUSH",
    "GRANT",
    "REVOKE",
    "PREPARE",
    "EXECUTE",
    "DEALLOCATE",
    "SELECT",
    "INSTALL",
    "ANALYZE",
    "RESET",
];

/// Returns `None` for a statement that no dump holds.
pub fn read_statement(text: &[u8], context: &Context) -> Option<DumpCommand> {
    let mut cursor = TokenCursor::for_catalogue(text, context);
    let verb = cursor.eat_any(&["INSERT", "REPLACE", "USE", "LOCK TABLES", "UNLOCK TABLES", "CHANGE"]);
    Some(match verb {
        Some("INSERT" | "REPLACE") => insert(cursor)?,
        Some("USE") => DumpCommand::Use(cursor.stored_name()?),
        Some("LOCK TABLES") => DumpCommand::Lock(cursor.table_name()?),
        Some("UNLOCK TABLES") => DumpCommand::Unlock,
        Some(_) => position(cursor).map_or(DumpCommand::Other, DumpCommand::Position),
        None if cursor.eat("SET") => setting(cursor).unwrap_or(DumpCommand::Other),
        None if cursor.is_any(&["CREATE", "ALTER", "DROP", "RENAME"]) => match cursor.attempt(disable_keys) {
            Some(table) => DumpCommand::AnnounceRows(table),
            None => DumpCommand::Define(statement_or_unknown(cursor)),
        },
        None if cursor.at_end() || cursor.is_any(HARMLESS) => DumpCommand::Other,
        None => return None,
    })
}

pub fn read_comment(line: &[u8], context: &Context) -> Option<DumpCommand> {
    let text = line.strip_prefix(b"-- ")?.trim_ascii_end();
    if text.starts_with(b"MySQL dump ") || text.starts_with(b"MariaDB dump ") {
        return Some(DumpCommand::Begin(DumpFrame::Comments));
    }
    if text.starts_with(b"Dump completed") {
        return Some(DumpCommand::End(DumpFrame::Comments));
    }
    if text.starts_with(b"WHERE: ") {
        return Some(DumpCommand::FilterRows);
    }
    if let Some(name) = text.strip_prefix(b"Dumping data for table ") {
        return TokenCursor::for_catalogue(name, context).table_name().map(DumpCommand::AnnounceRows);
    }
    if text.starts_with(b"Host: ") {
        // A dump of one database names it only here: `-- Host: localhost    Database: shop`.
        let (_, database) = str::from_utf8(text).ok()?.split_once("    Database: ")?;
        return Some(DumpCommand::Use(database.into()));
    }
    // With `--source-data=2`, the statements that set up a replica are comments.
    let is_for_replica = text.starts_with(b"CHANGE ") || text.starts_with(b"SET GLOBAL gtid_slave_pos");
    if is_for_replica { read_statement(text, context) } else { None }
}

fn insert(mut cursor: TokenCursor) -> Option<DumpCommand> {
    cursor.eat("DELAYED");
    cursor.eat("IGNORE");
    cursor.expect("INTO")?;
    let table = cursor.table_name()?;
    let columns = if cursor.is_symbol(b'(') { Some(cursor.enclosed(MAX_COLUMNS, TokenCursor::name)?) } else { None };
    cursor.is_any(&["VALUES"]).then(|| DumpCommand::Insert { table, columns, rest: cursor.rest().len() })
}

fn disable_keys(cursor: &mut TokenCursor) -> Option<TableName> {
    cursor.expect("ALTER TABLE")?;
    let table = cursor.table_name()?;
    cursor.eat("DISABLE KEYS").then_some(table)
}

/// Reads the rest of a `CHANGE MASTER` or `CHANGE REPLICATION SOURCE`.
fn position(mut cursor: TokenCursor) -> Option<Position> {
    while cursor.eat_any(&["MASTER_LOG_FILE", "SOURCE_LOG_FILE"]).is_none() {
        cursor.skip()?;
    }
    let file = assigned_text(&mut cursor)?;
    cursor.expect_symbol(b',')?;
    cursor.eat_any(&["MASTER_LOG_POS", "SOURCE_LOG_POS"])?;
    cursor.expect_symbol(b'=')?;
    let Token::Number(offset) = cursor.token else { return None };
    Position::parse(&format!("{file}:{}", str::from_utf8(offset).ok()?))
}

/// Reads the first assignment of a `SET`.
fn setting(mut cursor: TokenCursor) -> Option<DumpCommand> {
    if cursor.eat("NAMES") {
        return Some(DumpCommand::SetNames(Charset::named(&cursor.setting()?)));
    }
    while cursor.eat_symbol(b'@') || cursor.eat_symbol(b'.') || cursor.eat_any(&["GLOBAL", "SESSION"]).is_some() {}
    let gtids = |cursor: &mut TokenCursor| GtidSet::parse(assigned_text(cursor)?.trim_start_matches('+'));
    Some(match cursor.name()?.to_ascii_lowercase().as_str() {
        "character_set_client" => DumpCommand::SetClientCharset(cursor.setting().map(|name| Charset::named(&name))),
        "time_zone" if assigned_text(&mut cursor)? == "+00:00" => DumpCommand::SetUtc,
        "old_sql_mode" => DumpCommand::Begin(DumpFrame::Settings),
        "sql_mode" if cursor.eat_symbol(b'=') && cursor.eat_symbol(b'@') && cursor.eat("OLD_SQL_MODE") => {
            DumpCommand::End(DumpFrame::Settings)
        }
        "sql_log_bin" if cursor.eat_symbol(b'=') && cursor.is_symbol(b'@') => DumpCommand::AfterRows,
        "old_system_versioning_insert_history" | "system_versioning_insert_history" => DumpCommand::InsertHistory,
        "gtid_purged" => DumpCommand::ExecutedGtids(gtids(&mut cursor)?),
        "gtid_slave_pos" => DumpCommand::ReplicaGtids(gtids(&mut cursor)?),
        _ => return None,
    })
}

fn assigned_text(cursor: &mut TokenCursor) -> Option<String> {
    cursor.expect_symbol(b'=')?;
    String::from_utf8(cursor.adjacent_texts()).ok()
}
