//! Names the verb and the tables of a change of rows that was logged as its text. Its values are never read.

use model::schema::TableName;

use super::cursor::Cursor;
use super::lexer::Token;
use crate::{Context, Statement};

/// MySQL joins at most 61 tables.
const MAX_TARGETS: usize = 64;
const VERBS: &[&str] = &["INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD", "SELECT", "DO", "CALL"];
const MODIFIERS: &[&str] = &["LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE", "INTO"];

/// Words that may stand before a parenthesis and never name a stored function there: keywords, and the built-in
/// functions that heartbeat and checksum tools use.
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

/// The tables and views that a change of rows reads. `None` if it may call a stored function, which can write to any
/// table, or if it names too many.
pub fn tables_read(text: &[u8], context: &Context) -> Option<Vec<TableName>> {
    let mut cursor = Cursor::new(text, context, false);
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
            tables.extend({ cursor }.joined_tables());
        }
    }
    Some(tables)
}

impl Cursor<'_> {
    pub(super) fn dml(&mut self) -> Option<Statement> {
        if self.eat_any(&["WITH", "ANALYZE"]).is_some() {
            while !self.is_any(VERBS) {
                self.skip()?;
            }
        }
        let verb = self.eat_any(VERBS)?;
        while self.eat_any(MODIFIERS).is_some() {}
        let targets = match verb {
            "INSERT" | "REPLACE" => Vec::from_iter(self.table_name()),
            "UPDATE" => self.joined_tables(),
            "DELETE" => self.skip_past("FROM").map(|()| self.joined_tables()).unwrap_or_default(),
            "LOAD" => Vec::from_iter(self.skip_past("INTO TABLE").and_then(|()| self.table_name())),
            _ => Vec::new(),
        };
        Some(Statement::Dml { verb, targets })
    }

    pub(super) fn skip_past(&mut self, phrase: &str) -> Option<()> {
        while !self.eat(phrase) {
            self.skip()?;
        }
        Some(())
    }

    fn joined_tables(&mut self) -> Vec<TableName> {
        let mut tables = Vec::from_iter(self.attempt(Self::table_name));
        while tables.len() < MAX_TARGETS && !self.is_any(&["SET", "WHERE", "ORDER", "LIMIT", "RETURNING"]) {
            if self.eat_symbol(b',') || self.eat_any(&["JOIN", "STRAIGHT_JOIN", "USING"]).is_some() {
                let table = self.attempt(Self::table_name).filter(|table| !tables.contains(table));
                tables.extend(table);
            } else if self.skip().is_none() {
                break;
            }
        }
        tables
    }
}
