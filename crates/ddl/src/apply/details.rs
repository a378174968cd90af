//! Follows a statement in the details of a table, once its columns and indexes are settled.

use model::details::TableDetails;
use model::schema::{Column, Definition, TableName, Type, same_name};

use super::{checks, partitions};
use crate::parse::{may_mistake_column, rename_columns};
use crate::syntax::{DetailChange, TableChanges};

const LOCAL_TIME: &str = "the default of a TIMESTAMP was written in a time zone other than UTC";

pub fn apply(old: &Definition, new: &mut Definition, table: &TableName, changes: &TableChanges) {
    doubt_mistakable_columns(old, new, changes);
    follow_renames(old, new, changes);
    for change in &changes.details {
        change_part(new, change);
    }
    settle_defaults(old, new, changes);

    let is_dropped = |column: &&Column| new.column(column.id).is_none();
    let dropped = Vec::from_iter(old.columns.iter().filter(is_dropped).map(|column| column.name.as_str()));
    let Some(details) = &mut new.details else { return };
    checks::apply(&mut details.checks, &table.table, &dropped, changes);
    for change in &changes.details {
        change_table(details, change, !old.columns.is_empty());
    }
}

/// The server rewrites the expressions that it already has, where it lets a column in them be renamed.
fn follow_renames(old: &Definition, new: &mut Definition, changes: &TableChanges) {
    let server = changes.dialect.server;
    let mut renames = Vec::new();
    for before in &old.columns {
        if let Some(after) = new.column(before.id).filter(|after| after.name != before.name) {
            renames.push((before.name.clone(), after.name.clone()));
        }
    }
    if renames.is_empty() {
        return;
    }
    for expression in kept_expressions(old, new, changes) {
        rename_columns(expression, &renames, server);
    }
}

fn doubt_mistakable_columns(old: &Definition, new: &mut Definition, changes: &TableChanges) {
    let has_lost_name = |column: &&Column| new.column(column.id).is_none_or(|after| after.name != column.name);
    let lost_names = Vec::from_iter(old.columns.iter().filter(has_lost_name).map(|column| &column.name));
    let is_unclear = |expression: &&mut String| {
        lost_names.iter().any(|name| may_mistake_column(expression, name, changes.dialect.server))
    };
    if kept_expressions(old, new, changes).iter().any(is_unclear) {
        new.doubt_details("a column was renamed or dropped, and an expression has its name as a word");
    }
}

/// Returns the expressions that the table had before the statement.
fn kept_expressions<'a>(old: &Definition, new: &'a mut Definition, changes: &TableChanges) -> Vec<&'a mut String> {
    let mut expressions = Vec::new();
    for column in &mut new.columns {
        if !is_defined_by(column, old, changes) {
            expressions.extend(&mut column.details.generation);
            expressions.extend(&mut column.details.default);
            expressions.extend(&mut column.details.check);
        }
    }
    if let Some(details) = &mut new.details {
        expressions.extend(details.checks.iter_mut().map(|check| &mut check.condition));
        expressions.extend(details.periods.values_mut());
        if let Some(partitioning) = &mut details.partitioning {
            expressions.push(&mut partitioning.method);
            expressions.extend(&mut partitioning.subpartitioning);
        }
    }
    expressions
}

/// Whether the statement gave the column its whole definition.
fn is_defined_by(column: &Column, old: &Definition, changes: &TableChanges) -> bool {
    old.column(column.id).is_none() || changes.redefines_column(&column.name)
}

/// Applies a change if it is one of a column or an index.
fn change_part(table: &mut Definition, change: &DetailChange) {
    let mut columns = table.columns.iter_mut();
    match change {
        DetailChange::SetDefault { column: name, default } => {
            if let Some(column) = columns.find(|column| same_name(&column.name, name)) {
                column.details.default.clone_from(default);
                column.details.is_default_garbled = false;
            }
        }
        DetailChange::SetColumnVisibility { column: name, invisible } => {
            if let Some(column) = columns.find(|column| same_name(&column.name, name)) {
                column.details.invisible = *invisible;
            }
        }
        DetailChange::SetIndexUse { index: name, unused } => {
            if let Some(index) = table.indexes.iter_mut().find(|index| same_name(&index.name, name)) {
                index.details.unused.clone_from(unused);
            }
        }
        _ => {}
    }
}

/// Applies a change if it is one of the table as a whole.
fn change_table(details: &mut TableDetails, change: &DetailChange, is_alteration: bool) {
    match change {
        DetailChange::SetPeriod { name, columns } => {
            details.periods.retain(|other, _| !same_name(other, name));
            details.periods.extend(columns.clone().map(|columns| (name.clone(), columns)));
        }
        // A table stays in the directory in which it was created.
        DetailChange::SetOption { name, .. } if is_alteration && name.ends_with(" DIRECTORY") => {}
        DetailChange::SetOption { name, value } => {
            details.options.insert(name.clone(), value.clone());
        }
        DetailChange::Partitions(change) => {
            let fits = partitions::apply(&mut details.partitioning, change).is_some();
            if !fits {
                details.doubts.insert("an ALTER of the partitions did not match the recorded partitions".into());
            }
        }
        DetailChange::Doubt(doubt) => {
            details.doubts.insert((*doubt).into());
        }
        _ => {}
    }
}

/// Adds the defaults that the server implies, and notes those that cannot be relied on.
fn settle_defaults(old: &Definition, new: &mut Definition, changes: &TableChanges) {
    let dialect = changes.dialect;
    let mut is_first_timestamp = true;
    let mut has_local_default = false;
    for column in &mut new.columns {
        let is_timestamp = matches!(column.kind, Type::Timestamp { .. });
        if is_defined_by(column, old, changes) {
            column.details.is_default_garbled = dialect.catalog && may_be_garbled(column);
            if is_timestamp && dialect.explicit_defaults_for_timestamp == Some(false) {
                imply_timestamp_default(column, is_first_timestamp);
            }
        }
        if is_timestamp {
            is_first_timestamp = false;
            let default = column.details.default.as_deref();
            let is_new = old.column(column.id).is_none_or(|before| before.details.default.as_deref() != default);
            has_local_default |= is_new && dialect.uses_local_time && default.is_some_and(is_point_in_time);
        }
    }
    if has_local_default {
        new.doubt_details(LOCAL_TIME);
    }
}

/// The catalogue shows a 4-byte character, and on some servers a byte that is no character, as `?`.
fn may_be_garbled(column: &Column) -> bool {
    let is_shown_whole = column.kind.charset().is_some_and(|charset| charset.max_bytes() < Some(4));
    !is_shown_whole && column.details.default.as_ref().is_some_and(|default| default.contains('?'))
}

/// Without `explicit_defaults_for_timestamp`, a table's first `TIMESTAMP` keeps the time by itself, and others are zero.
fn imply_timestamp_default(column: &mut Column, is_first: bool) {
    let Type::Timestamp { digits } = column.kind else { return };
    let details = &mut column.details;
    if column.nullable || column.generated || details.default.is_some() {
        return;
    }
    if is_first && details.on_update.is_none() {
        details.default = Some(format!("CURRENT_TIMESTAMP({digits})"));
        details.on_update.clone_from(&details.default);
    } else {
        details.default = Some("'0000-00-00 00:00:00'".into());
    }
}

/// Whether the default of a `TIMESTAMP` is a literal other than zero.
fn is_point_in_time(default: &str) -> bool {
    // A function such as `NOW(6)` has one digit at most.
    let digits = String::from_iter(default.chars().filter(char::is_ascii_digit));
    digits.len() > 1 && digits.contains(|digit| digit != '0')
}
