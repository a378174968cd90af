//! Reads `CREATE TRIGGER` and `DROP TRIGGER`.

use model::details::Trigger;
use model::schema::TableName;

use super::cursor::{TokenCursor, decode};
use super::lexer::Token;
use super::spelling::spelled;
use crate::statement::{TriggerChange, TriggerPlace};

const EVENTS: &[&str] =
    &["BEFORE INSERT", "BEFORE UPDATE", "BEFORE DELETE", "AFTER INSERT", "AFTER UPDATE", "AFTER DELETE"];

/// Reads what follows the verb, which is `CREATE`, `CREATE OR REPLACE` or `DROP`.
pub fn trigger_change(cursor: &mut TokenCursor, verb: &str) -> TriggerChange {
    let change = if verb == "DROP" { drop_trigger(cursor) } else { create_trigger(cursor) };
    change.unwrap_or(TriggerChange::Unknown)
}

fn drop_trigger(cursor: &mut TokenCursor) -> Option<TriggerChange> {
    cursor.expect("TRIGGER")?;
    cursor.eat("IF EXISTS");
    let (database, name) = trigger_name(cursor)?;
    Some(TriggerChange::Drop { database: database.or_else(|| cursor.default_database())?, name })
}

fn create_trigger(cursor: &mut TokenCursor) -> Option<TriggerChange> {
    let mut definer = None;
    if cursor.eat("DEFINER") {
        cursor.expect_symbol(b'=')?;
        definer = Some(spelled(cursor, |cursor| cursor.skip_until(&["TRIGGER"]))?);
    }
    cursor.expect("TRIGGER")?;
    let if_not_exists = cursor.eat("IF NOT EXISTS");
    let (database, name) = trigger_name(cursor)?;
    let kind = cursor.eat_any(EVENTS)?;
    // Newer MariaDB may name columns, or more events.
    let more = spelled(cursor, |cursor| cursor.skip_until(&["ON"]))?;
    let event = format!("{kind} {more}").trim_end().to_owned();
    cursor.expect("ON")?;
    let table = cursor.qualified_name()?;
    let database = table.database.or(database).or_else(|| cursor.default_database())?;
    cursor.expect("FOR EACH ROW")?;
    let place = match cursor.eat_any(&["FOLLOWS", "PRECEDES"]) {
        Some("FOLLOWS") => TriggerPlace::After(neighbour(cursor)?),
        Some(_) => TriggerPlace::Before(neighbour(cursor)?),
        None => TriggerPlace::Last,
    };
    let sql_mode = cursor.dialect.sql_mode.to_string();
    let trigger = Trigger { name, definer, event, body: body(cursor)?, sql_mode };
    Some(TriggerChange::Create { table: TableName::new(database, table.table), trigger, place, if_not_exists })
}

/// Reads `[database.]name`. Unlike a table's, a trigger's name is never folded.
fn trigger_name(cursor: &mut TokenCursor) -> Option<(Option<String>, String)> {
    let database = cursor.attempt(|ahead| {
        let database = ahead.stored_name()?;
        ahead.expect_symbol(b'.')?;
        Some(database)
    });
    Some((database, cursor.name()?))
}

/// The name of the trigger beside the new one may be written as text.
fn neighbour(cursor: &mut TokenCursor) -> Option<String> {
    if let Token::Text(quote, raw) = cursor.token {
        cursor.token = Token::Name(quote, raw);
    }
    cursor.name()
}

/// Returns the rest of the text as it was written, up to its last token that is no `;`.
fn body(cursor: &mut TokenCursor) -> Option<String> {
    let text = cursor.remaining();
    let mut length = 0;
    loop {
        match cursor.token {
            Token::End => return decode(text.get(..length)?, &cursor.context.charset),
            Token::Broken => return None,
            Token::Symbol(b';') => {}
            _ => length = text.len() - cursor.rest().len(),
        }
        cursor.advance();
    }
}
