//! Reads `CREATE TABLE`, and the elements that `ALTER TABLE … ADD` shares with it.

use model::schema::quote;

use super::column::column_with_keys;
use super::cursor::TokenCursor;
use super::keys::{check, constraint_prefix, foreign_key, index_body, index_head, starts_index};
use super::options::{partitioning, table_option};
use super::spelling::{spelled, spelling_doubt};
use crate::statement::{Statement, TableBody};
use crate::syntax::{Clause, DetailChange, TableChanges, TableSpec};

/// This leaves room for the 4,096 columns that a table may have.
pub const MAX_CLAUSES: usize = 5_000;

/// Reads from the table's name on.
pub fn create_table(cursor: &mut TokenCursor, if_not_exists: bool, or_replace: bool) -> Option<Statement> {
    let name = cursor.table_name()?;
    let original = cursor.attempt(|ahead| {
        ahead.eat_symbol(b'(');
        ahead.expect("LIKE")?;
        ahead.table_name()
    });
    let body = if let Some(original) = original {
        TableBody::Like(original)
    } else if !cursor.dialect.catalog && holds_query(*cursor) {
        TableBody::Selected
    } else {
        match table_body(cursor) {
            Some(changes) if changes.sequence => return Some(Statement::CreateSequence(name)),
            Some(changes) => TableBody::Columns(TableSpec(Box::new(changes))),
            None => TableBody::Unknown,
        }
    };
    Some(Statement::CreateTable { name, if_not_exists, or_replace, body })
}

/// The words that start a query are reserved, and only the bounds of a partition use one of them otherwise.
fn holds_query(mut cursor: TokenCursor) -> bool {
    while !cursor.at_end() {
        if cursor.eat_any(&["VALUES LESS", "VALUES IN"]).is_some() {
            continue;
        }
        if cursor.is_any(&["VALUES", "SELECT", "TABLE"]) {
            return true;
        }
        cursor.advance();
    }
    false
}

fn table_body(cursor: &mut TokenCursor) -> Option<TableChanges> {
    let mut changes = TableChanges::new(cursor.dialect);
    changes.details.extend(spelling_doubt(*cursor).map(DetailChange::Doubt));
    cursor.enclosed(MAX_CLAUSES, |cursor| element(cursor, &mut changes, false))?;
    while !cursor.at_end() {
        if cursor.eat("PARTITION BY") {
            partitioning(cursor, &mut changes)?;
        } else if cursor.eat_symbol(b',') || cursor.eat("START TRANSACTION") {
            continue;
        } else if cursor.attempt(|ahead| table_option(ahead, &mut changes)).is_none() {
            // Only in the catalogue is an unknown option passed over.
            if !cursor.dialect.catalog {
                return None;
            }
            changes.details.push(DetailChange::Doubt("an option was not understood, and is left out"));
            cursor.skip()?;
        }
    }
    Some(changes)
}

/// Reads a column, index, constraint or period. `if_not_exists` is what was said of the list that it is in.
pub fn element(cursor: &mut TokenCursor, changes: &mut TableChanges, if_not_exists: bool) -> Option<()> {
    let constraint = constraint_prefix(cursor)?;
    if cursor.eat("CHECK") {
        changes.details.push(check(cursor, constraint.name)?);
    } else if cursor.eat("FOREIGN KEY") {
        changes.clauses.push(Clause::AddForeignKey(foreign_key(cursor, constraint.name)?));
    } else if starts_index(cursor) {
        let mut index = index_head(cursor)?;
        index.name = index.name.or(constraint.name);
        index_body(cursor, &mut index)?;
        changes.clauses.push(Clause::AddIndex(index));
    } else if cursor.eat("PERIOD FOR SYSTEM_TIME") {
        let columns = Some(spelled(cursor, TokenCursor::skip_parentheses)?);
        changes.details.push(DetailChange::SetPeriod { name: "SYSTEM_TIME".into(), columns });
    } else if cursor.eat("PERIOD FOR") {
        let name = quote(&cursor.name()?);
        let columns = spelled(&mut cursor.clone(), TokenCursor::skip_parentheses);
        changes.details.push(DetailChange::SetPeriod { name, columns });
        changes.clauses.push(Clause::AddPeriod(cursor.enclosed(2, TokenCursor::name)?));
    } else {
        let added = column_with_keys(cursor, changes)?;
        // Whether MariaDB adds the keys of a column that it skips depends on the keys that are there.
        if if_not_exists && !added.keys.is_empty() {
            return None;
        }
        changes.clauses.push(Clause::AddColumn { column: added.column, if_not_exists });
        changes.clauses.extend(added.keys);
    }
    (changes.clauses.len().max(changes.details.len()) <= MAX_CLAUSES).then_some(())
}
