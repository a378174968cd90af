//! Erases the values of one row from each of its changes, under its earlier keys and in its table's whole lineage.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::jsonb::{Container, Value};
use model::key::write_value;
use model::layout::Layout;
use model::pattern::TableRef;
use model::schema::{Column, ColumnId, TableName, Type};
use model::version::TableId;

use crate::history::packed::{Erasures, erase};
use crate::history::{Direction, HistoryUpkeep, SeqRange};
use crate::query::key::key_values;
use crate::query::lineage::{self, LineageVersion};
use crate::query::{Source, lookalike, names};

/// What a redaction did.
pub struct Redacted {
    pub table: TableName,
    pub changes: u64,
}

/// The columns to erase.
enum ColumnChoice {
    AllButKey,
    Only(BTreeSet<(TableId, ColumnId)>),
}

/// `key` is the user's argument as `jsonb`. Without `columns`, all but the key are erased.
pub fn redact(
    source: &Source,
    upkeep: &mut dyn HistoryUpkeep,
    table: &TableRef,
    key: &[u8],
    columns: Option<&[String]>,
) -> Result<Redacted> {
    upkeep.lock_packs();
    let layout = names::newest_table(source, table, Seq::MAX.previous())?;
    let lineage = lineage::versions(source, &layout);
    let choice = match columns {
        Some(names) => ColumnChoice::Only(columns_named(&layout, &lineage, names)?),
        None => ColumnChoice::AllButKey,
    };
    let mut erasures = Erasures::new();
    let mut warned = BTreeSet::new();
    for seq in changes_of_row(source, &layout, &lineage, key)? {
        let Some(change) = source.history.changes_at(seq).pop() else { continue };
        let then = source.history.layout(change.version);
        let mut erased = Vec::new();
        for column in then.columns().filter(|column| choice.has(&layout, &then, column)) {
            if !then.version.definition.key.contains(&column.id) {
                erased.push(column.name.clone());
            } else if warned.insert(column.name.clone()) {
                source.caller.warn(stays(&layout, column));
            }
        }
        erasures.insert(seq, erased);
    }
    erase(&mut upkeep.edit_packs(), &erasures)?;
    Ok(Redacted { table: layout.version.name.clone(), changes: erasures.len() as u64 })
}

impl ColumnChoice {
    /// `column` is one of the earlier version `then`.
    fn has(&self, now: &Layout, then: &Layout, column: &Column) -> bool {
        match self {
            Self::Only(chosen) => chosen.contains(&(then.version.table, column.id)),
            Self::AllButKey => {
                let mut todays_key =
                    now.key.iter().filter_map(|&slot| lineage::counterpart(now, now.column(slot), then));
                let was_in_key = then.version.definition.key.contains(&column.id);
                !(was_in_key && todays_key.any(|other| other.id == column.id))
            }
        }
    }
}

fn stays(layout: &Layout, column: &Column) -> Error {
    let message = format!("column {} stays in older changes of {}", column.name, layout.version.name);
    let hint = "Prune the history from before the key changed.";
    Error::new(ErrorCode::Refused, message, "It was part of the key there.", hint)
}

/// A name stands for each column of the lineage that has ever had it.
fn columns_named(
    layout: &Layout,
    lineage: &[LineageVersion],
    names: &[String],
) -> Result<BTreeSet<(TableId, ColumnId)>> {
    let mut chosen = BTreeSet::new();
    for name in names {
        let invalid = |detail| {
            let message = format!("cannot redact column {name} of {}", layout.version.name);
            Error::new(ErrorCode::BadArgument, message, detail, "See mysql_cdc.schema_as_of().")
        };
        let column_in = |layout: &Layout| Some(layout.version.definition.column_named(name.trim())?.id);
        if column_in(layout).is_some_and(|column| layout.version.definition.key.contains(&column)) {
            return Err(invalid("It is part of the key."));
        }
        let found: Vec<_> =
            lineage.iter().filter_map(|version| Some((version.range.table, column_in(&version.layout)?))).collect();
        if found.is_empty() {
            return Err(invalid("The table never had it."));
        }
        chosen.extend(found);
    }
    Ok(chosen)
}

/// A key that matches no change is an error, since the user would take the values for erased.
fn changes_of_row(source: &Source, layout: &Layout, lineage: &[LineageVersion], key: &[u8]) -> Result<BTreeSet<Seq>> {
    let mut seqs = lineage::changes_of_key(source, layout, key)?;
    for version in lineage.iter().filter(|version| !lineage::has_same_key(layout, &version.layout)) {
        seqs.append(&mut changes_by_values(source, layout, key, version)?);
    }
    if !seqs.is_empty() {
        return Ok(seqs);
    }
    let message = format!("{} never had a row with that key", layout.version.name);
    let hint = "Check the key with mysql_cdc.row_history().";
    let unknown = Error::new(ErrorCode::BadArgument, message, "Nothing was erased.", hint);
    Err(lookalike::find(source, layout, key, |_| Ok(true))?.unwrap_or(unknown))
}

fn encoded(kind: &Type, value: Value<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_value(kind, value, &mut bytes);
    bytes
}

/// While the table had another key, the row is known by those columns of today's key that it had.
fn changes_by_values(source: &Source, now: &Layout, key: &[u8], then: &LineageVersion) -> Result<BTreeSet<Seq>> {
    let values = key_values(source, now, key)?;
    let mut wanted_by_slot = Vec::new();
    for (&slot, value) in now.key.iter().zip(values.iter()) {
        if let Some(column) = lineage::counterpart(now, now.column(slot), &then.layout)
            && let Some(slot) = then.layout.slot(column.id)
        {
            wanted_by_slot.push((slot, encoded(&column.kind, value)));
        }
    }
    let is_the_row = |row: &[u8]| {
        let found = |slot: usize| encoded(&then.layout.column(slot).kind, Container(row).value(slot));
        wanted_by_slot.iter().all(|(slot, wanted)| found(*slot) == *wanted)
    };
    let mut seqs = BTreeSet::new();
    // The rows that pruning kept from before the horizon count too.
    let range = SeqRange::new(then.range.since.previous(), then.range.until);
    source.history.scan_versions(range, Direction::Forward, &mut |version| version == then.range.id, &mut |change| {
        if !change.image.is_empty() && is_the_row(change.image) {
            seqs.insert(change.seq);
            if wanted_by_slot.is_empty() {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    });
    if wanted_by_slot.is_empty() && !seqs.is_empty() {
        return Err(Error::new(
            ErrorCode::Refused,
            format!("cannot redact a row of {}", now.version.name),
            "The table once had none of the columns of its present key, so the row cannot be told there.",
            "Prune that part of the history first.",
        ));
    }
    Ok(seqs)
}
