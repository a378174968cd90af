//! Names the verb and the tables of a change of rows that was logged as its text. Its values are never read.

use model::schema::TableName;

use super::cursor::TokenCursor;
use super::lexer::Token;
use crate::context::Context;
use crate::statement::Statement;

/// MySQL joins at most 61 tables.
const MAX_TARGETS: usize = 64;
const VERBS: &[&str] = &["INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD", "SELECT", "DO", "CALL"];
const ENDS_OF_TABLES: &[&str] =
    &["SET", "WHERE", "GROUP", "HAVING", "UNION", "ORDER", "LIMIT", "RETURNING", "ON DUPLICATE"];
const MODIFIERS: &[&str] = &["LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE", "INTO"];

/// These words may stand before a parenthesis and never name a stored function there. They are keywords, and the
/// built-in functions that heartbeat and checksum tools use.
const NO_STORED_FUNCTIONS: &[&str] = &[
    "AND",
    "AS",
    "BY",
    "EXISTS",
    "FROM",
    "IN",
    "INDEX",
    "JOIN",
    "KEY",
    "NOT",
    "ON",
    "OR",
    "SELECT",
    "USING",
    "VALUE",
    "VALUES",
    "WHERE",
    "AVG",
    "BIT_XOR",
    "CAST",
    "CHAR",
    "COALESCE",
    "CONCAT",
    "CONCAT_WS",
    "CONV",
    "CONVERT",
    "COUNT",
    "CRC32",
    "CURRENT_TIMESTAMP",
    "GREATEST",
    "HEX",
    "IF",
    "IFNULL",
    "ISNULL",
    "LEAST",
    "LEFT",
    "LENGTH",
    "LOWER",
    "LPAD",
    "MAX",
    "MD5",
    "MIN",
    "NOW",
    "RIGHT",
    "ROUND",
    "SHA1",
    "SUBSTRING",
    "SUM",
    "UNIX_TIMESTAMP",
    "UPPER",
    "UTC_TIMESTAMP",
];

/// Returns the tables and views that a change of rows reads. Returns `None` if it may call a stored function, which can
/// write to any table, or if it names too many.
pub fn tables_read(text: &[u8], context: &Context) -> Option<Vec<TableName>> {
    let mut cursor = TokenCursor::new(text, context);
    if matches!(cursor.eat_any(VERBS)?, "INSERT" | "REPLACE") {
        // The list of columns after the target is no call.
        while cursor.eat_any(MODIFIERS).is_some() {}
        cursor.table_name()?;
    }
    let mut tables = Vec::new();
    let mut clauses = 0;
    let mut is_qualified = false;
    while !cursor.at_end() {
        let is_harmless = !is_qualified && cursor.is_any(NO_STORED_FUNCTIONS);
        let lists_tables = cursor.is_any(&["FROM", "JOIN", "STRAIGHT_JOIN", "TABLE"]);
        let token = cursor.advance();
        let is_call = matches!(token, Token::Word(_) | Token::Name(..)) && cursor.is_symbol(b'(');
        if token == Token::Broken || (is_call && !is_harmless) {
            return None;
        }
        is_qualified = token == Token::Symbol(b'.');
        if lists_tables && !cursor.is_any(&["DUAL"]) {
            clauses += 1;
            if clauses > MAX_TARGETS || cursor.is_symbol(b'(') {
                return None;
            }
            tables.extend(joined_tables(cursor)?);
        }
    }
    Some(tables)
}

pub fn dml(cursor: &mut TokenCursor) -> Option<Statement> {
    if cursor.eat_any(&["WITH", "ANALYZE"]).is_some() {
        while !cursor.is_any(VERBS) {
            cursor.skip()?;
        }
    }
    let verb = cursor.eat_any(VERBS)?;
    while cursor.eat_any(MODIFIERS).is_some() {}
    let targets = targets(*cursor, verb).unwrap_or_default();
    Some(Statement::Dml { verb, targets })
}

fn targets(mut cursor: TokenCursor, verb: &str) -> Option<Vec<TableName>> {
    match verb {
        "INSERT" | "REPLACE" => Some(vec![cursor.table_name()?]),
        "UPDATE" => joined_tables(cursor),
        "DELETE" => {
            cursor.skip_past("FROM")?;
            joined_tables(cursor)
        }
        "LOAD" => {
            cursor.skip_past("INTO TABLE")?;
            Some(vec![cursor.table_name()?])
        }
        _ => None,
    }
}

/// Returns `None` if a name is in parentheses, which may hide any table. A derived table is passed over: it cannot be
/// written, and what it reads follows a `FROM` of its own.
fn joined_tables(mut cursor: TokenCursor) -> Option<Vec<TableName>> {
    let mut tables = vec![cursor.table_name()?];
    while !cursor.is_any(ENDS_OF_TABLES) {
        let lists_columns = cursor.attempt(|ahead| ahead.expect("USING").and_then(|()| ahead.skip_parentheses()));
        // An index hint has the words of a later clause.
        if lists_columns.is_some() || cursor.eat_any(&["FOR ORDER BY", "FOR GROUP BY", "FOR JOIN"]).is_some() {
            continue;
        }
        if cursor.eat_symbol(b',') || cursor.eat_any(&["JOIN", "STRAIGHT_JOIN", "USING"]).is_some() {
            if opens_derived_table(cursor) {
                continue;
            }
            let table = cursor.table_name().filter(|_| tables.len() < MAX_TARGETS)?;
            if !tables.contains(&table) {
                tables.push(table);
            }
        } else if cursor.skip().is_none() {
            break;
        }
    }
    Some(tables)
}

fn opens_derived_table(mut cursor: TokenCursor) -> bool {
    cursor.eat_symbol(b'(') && cursor.is_any(&["SELECT", "WITH"])
}
