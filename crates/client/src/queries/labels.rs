//! Learns the labels of an `ENUM` or `SET` that the catalogue cannot spell.
//!
//! The catalogue shows a 4-byte character as `?`, but a row that holds the label returns it whole.

use std::time::Instant;

use model::error::Result;
use model::schema::{Definition, TableName, Type, quote};

use super::connection::Record;
use super::session::QuerySession;

/// The search for any one label may take this long.
const SECONDS_PER_LABEL: u32 = 1;

/// Fills in the unknown labels for which a row is found before the deadline.
pub fn learn(
    session: &mut QuerySession,
    name: &TableName,
    definition: &mut Definition,
    deadline: Instant,
) -> Result<()> {
    for column in &mut definition.columns {
        let is_set = matches!(column.kind, Type::Set { .. });
        let (Type::Enum { labels, charset } | Type::Set { labels, charset }) = &mut column.kind else { continue };
        for (index, label) in labels.iter_mut().enumerate() {
            if label.is_some() {
                continue;
            }
            if Instant::now() >= deadline {
                return Ok(());
            }
            let Some(record) = find_row(session, name, &column.name, index, is_set)? else { continue };
            let Some(text) = record.bytes(0).and_then(|bytes| charset.decode(bytes)) else { continue };
            let Ok(earlier_members) = usize::try_from(record.number(1).unwrap_or(0)) else { continue };
            *label = if is_set { text.split(',').nth(earlier_members).map(str::to_owned) } else { Some(text.into()) };
        }
    }
    Ok(())
}

/// Looks briefly for a row that holds the label at `index`. The record has the column's value, and for a `SET`, the
/// number of members that come before the label in that value.
fn find_row(
    session: &mut QuerySession,
    name: &TableName,
    column: &str,
    index: usize,
    is_set: bool,
) -> Result<Option<Record>> {
    let column = quote(column);
    let number = format!("CAST({column} AS UNSIGNED)");
    let test = if is_set { format!("{number} >> {index} & 1") } else { format!("{number} = {index} + 1") };
    let rest = format!("{column}, BIT_COUNT({number} & (1 << {index}) - 1) FROM {} WHERE {test}", name.quoted());
    let sql = if session.info.is_mariadb() {
        format!("SET STATEMENT max_statement_time = {SECONDS_PER_LABEL} FOR SELECT {rest} LIMIT 1")
    } else {
        format!("SELECT /*+ MAX_EXECUTION_TIME({SECONDS_PER_LABEL}000) */ {rest} LIMIT 1")
    };
    Ok(session.connection.attempt(&sql)?.unwrap_or_default().pop())
}
