//! What an alteration may do to the columns that it does not name.
//!
//! A copying `ALTER` reads each row and stores it again, under the session's settings. Some values do not survive
//! that, and generated columns are computed anew. The log does not say whether the server copied, so this errs on the
//! side of doubt.

use model::schema::{Column, Definition, IndexKind, Type, same_name};

use super::effect::RowEffect;
use crate::syntax::TableChanges;

pub fn effect(old: &Definition, new: &Definition, changes: &TableChanges) -> RowEffect {
    let dialect = changes.dialect;
    let keeps_any = |test: fn(&Column) -> bool| kept(old, new).any(|(before, _)| test(before));
    // MySQL passes each `TIMESTAMP` through local time, where the hour before the clocks go back comes twice. It logs
    // the zone just when it has used it. MariaDB copies the stored bytes.
    let shifts_times = dialect.uses_shifting_zone && !dialect.server.is_mariadb();
    let may_copy = may_copy(old, new, changes);
    if shifts_times && keeps_any(|column| matches!(column.kind, Type::Timestamp { .. })) {
        RowEffect::Doubtful(
            "MySQL rebuilt the table in a time zone that may have daylight saving, which can shift TIMESTAMP values",
        )
    } else if may_copy && dialect.zeroes_odd_dates() && keeps_any(is_date) {
        RowEffect::Doubtful("MySQL rebuilt the table outside strict mode, which can turn invalid dates into zero dates")
    } else if keeps_any(|column| column.generated) && (may_copy || replaces_column(old, new)) {
        RowEffect::Doubtful("MySQL recomputed the table's generated columns")
    } else {
        RowEffect::Kept
    }
}

fn is_date(column: &Column) -> bool {
    matches!(column.kind, Type::Date | Type::DateTime { .. })
}

/// Returns each column that stays, as it was before and as it is after.
fn kept<'a>(old: &'a Definition, new: &'a Definition) -> impl Iterator<Item = (&'a Column, &'a Column)> {
    new.columns.iter().filter_map(|column| Some((old.column(column.id)?, column)))
}

/// Whether the server may have copied the rows, rather than altered the table in place.
fn may_copy(old: &Definition, new: &Definition, changes: &TableChanges) -> bool {
    let is_retyped = |(before, after): (&Column, &Column)| {
        before.kind != after.kind || before.collation != after.collation || (before.nullable && !after.nullable)
    };
    changes.copies
        || changes.dialect.uses_shifting_zone
        || old.engine != "innodb"
        || new.engine != "innodb"
        || (new.key.is_empty() && !old.key.is_empty())
        // InnoDB cannot rebuild a table with a full-text or spatial index in place.
        || old.indexes.iter().any(|index| index.kind == IndexKind::Search)
        || kept(old, new).any(is_retyped)
}

/// An expression knows its columns by name, so it follows a name that goes to another column.
fn replaces_column(old: &Definition, new: &Definition) -> bool {
    let has_lost_name =
        |before: &Column| new.columns.iter().any(|after| after.id != before.id && same_name(&after.name, &before.name));
    old.columns.iter().any(has_lost_name)
}
