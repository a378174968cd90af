//! Names the verb and the tables of a change of rows that was logged as its text. Its values are never read.

use super::cursor::Cursor;
use crate::ddl::Statement;
use crate::model::schema::TableName;

/// MySQL joins at most 61 tables.
const MAX_TARGETS: usize = 64;
const VERBS: &[&str] = &["INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD", "SELECT", "DO", "CALL"];
const MODIFIERS: &[&str] = &["LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE", "INTO"];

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
