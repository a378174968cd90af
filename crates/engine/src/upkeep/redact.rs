//! Erases the values of rows from each of their changes, under their earlier keys and in their table's whole lineage.
//!
//! A row is named by its key, or found by values that it once had. Either way it ends in [`erase_changes`].

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use model::change::{Change, Seq};
use model::error::{Error, ErrorCode, Result};
use model::jsonb::{Cells, Container, Value};
use model::layout::Layout;
use model::pattern::TableRef;
use model::schema::{Column, ColumnId, TableName};
use model::version::{TableId, VersionId};

use super::erasure::{ErasureSearch, SinkErasure};
use super::matching_rows::keys_of_matching_rows;
use super::row_changes::{StoredKeys, changes_of_rows};
use super::row_match::{RowMatch, as_key};
use crate::history::packed::{Erasures, erase};
use crate::history::{Direction, HistoryUpkeep, SeqRange};
use crate::query::key::key_values;
use crate::query::lineage::{self, LineageVersion};
use crate::query::{Source, lookalike, names};

/// What a redaction did.
pub struct Redacted {
    pub table: TableName,
    pub changes: u64,
    pub for_sinks: Vec<SinkErasure>,
}

/// The columns to erase.
enum ColumnChoice {
    AllButKey,
    Only(BTreeSet<(TableId, ColumnId)>),
}

/// This is the table to erase from, and the columns.
struct RedactionTarget {
    layout: Arc<Layout>,
    lineage: Vec<LineageVersion>,
    choice: ColumnChoice,
}

impl RedactionTarget {
    /// Without `columns`, all but the key are erased.
    fn find(source: &Source, table: &TableRef, columns: Option<&[String]>) -> Result<Self> {
        let layout = names::newest_table(source, table, Seq::MAX.previous())?;
        let lineage = lineage::versions(source, &layout);
        let choice = match columns {
            Some(names) => ColumnChoice::Only(columns_named(&layout, &lineage, names)?),
            None => ColumnChoice::AllButKey,
        };
        Ok(Self { layout, lineage, choice })
    }

    fn for_sinks(&self, source: &Source, then: &Layout, search: ErasureSearch) -> Result<SinkErasure> {
        let mut names = BTreeSet::new();
        for LineageVersion { layout, .. } in &self.lineage {
            let chosen = layout.columns().filter(|column| self.choice.has(&self.layout, layout, column));
            names.extend(chosen.map(|column| column.name.clone()));
        }
        Ok(SinkErasure {
            table: self.layout.version.name.clone(),
            version: then.version.clone(),
            search,
            columns: matches!(self.choice, ColumnChoice::Only(_)).then(|| Vec::from_iter(names)),
            last: source.history.watermark()?.seq,
        })
    }
}

/// Erases the row with a key, which is the user's argument as `jsonb`.
pub fn redact(
    source: &Source,
    upkeep: &mut dyn HistoryUpkeep,
    table: &TableRef,
    key: &[u8],
    columns: Option<&[String]>,
) -> Result<Redacted> {
    upkeep.lock_packs();
    let target = RedactionTarget::find(source, table, columns)?;
    let seqs = changes_of_row(source, &target.layout, &target.lineage, key)?;
    erase_changes(source, upkeep, &target, seqs)
}

/// Erases each row that ever had all the values of `wanted`, which is the user's argument as `jsonb`.
pub fn redact_matching(
    source: &Source,
    upkeep: &mut dyn HistoryUpkeep,
    table: &TableRef,
    wanted: &[u8],
    columns: Option<&[String]>,
) -> Result<Redacted> {
    upkeep.lock_packs();
    let target = RedactionTarget::find(source, table, columns)?;
    let wanted = RowMatch::parse(source, &target.layout, &target.lineage, wanted)?;
    let keys = keys_of_matching_rows(source, &target.layout, &target.lineage, &wanted)?;
    let seqs = changes_of_rows(source, &target.layout, &target.lineage, keys);
    let mut redacted = erase_changes(source, upkeep, &target, seqs)?;
    if let Some(newest) = target.lineage.iter().find(|version| wanted.applies_to(version.range.id)) {
        let search = wanted.as_search(&newest.layout)?;
        // It comes first, while the sink still has the values to match.
        redacted.for_sinks.insert(0, target.for_sinks(source, &newest.layout, search)?);
    }
    Ok(redacted)
}

/// The packs must be locked since before the changes were looked for.
fn erase_changes(
    source: &Source,
    upkeep: &mut dyn HistoryUpkeep,
    target: &RedactionTarget,
    seqs: BTreeSet<Seq>,
) -> Result<Redacted> {
    let RedactionTarget { layout, choice, .. } = target;
    let mut rows_by_version: BTreeMap<VersionId, BTreeSet<Vec<u8>>> = BTreeMap::new();
    let mut erasures = Erasures::new();
    let mut warned = BTreeSet::new();
    for seq in seqs {
        // A change of key has two halves.
        let halves = source.history.changes_at(seq);
        let Some(change) = halves.first() else { continue };
        let then = source.history.layout(change.version);
        let mut erased = Vec::new();
        for column in then.columns().filter(|column| choice.has(layout, &then, column)) {
            if !then.version.definition.key.contains(&column.id) {
                erased.push(column.name.clone());
            } else if warned.insert(column.name.clone()) {
                source.caller.warn(stays(layout, column));
            }
        }
        erasures.insert(seq, erased);
        for half in &halves {
            rows_by_version.entry(half.version).or_default().extend(identifying_rows(&then, half.borrowed())?);
        }
    }
    erase(&mut upkeep.edit_packs(), &erasures)?;
    let mut for_sinks = Vec::new();
    for (version, rows) in rows_by_version {
        let search = ErasureSearch::Rows(Vec::from_iter(rows));
        for_sinks.push(target.for_sinks(source, &source.history.layout(version), search)?);
    }
    Ok(Redacted { table: layout.version.name.clone(), changes: erasures.len() as u64, for_sinks })
}

/// Returns the change's row with nothing but its key, or else its whole rows.
fn identifying_rows(layout: &Layout, change: Change<&[u8]>) -> Result<Vec<Vec<u8>>> {
    if change.image.is_empty() {
        return Ok(Vec::new());
    }
    if !layout.has_key() {
        let before = change.before()?.map(|row| row.into_owned());
        return Ok(before.into_iter().chain([change.image.to_vec()]).collect());
    }
    let mut cells = Cells::default();
    for (slot, value) in Container(change.image).values().enumerate() {
        cells.push(if layout.key.contains(&slot) { value } else { Value::NULL });
    }
    let mut row = Vec::new();
    layout.write_row(&cells, &mut row)?;
    Ok(vec![row])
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
        let definition = &layout.version.definition;
        if definition.column_named(name.trim()).is_some_and(|column| definition.key.contains(&column.id)) {
            return Err(invalid("It is part of the key."));
        }
        let found = lineage::columns_named(lineage, name.trim());
        if found.is_empty() {
            return Err(invalid("The table never had it."));
        }
        chosen.extend(found);
    }
    Ok(chosen)
}

/// A key that matches no change is an error, since the user would take the values for erased.
fn changes_of_row(source: &Source, layout: &Layout, lineage: &[LineageVersion], key: &[u8]) -> Result<BTreeSet<Seq>> {
    let values = key_values(source, layout, key)?;
    let mut keys = lineage::same_keys(lineage, layout, &Vec::from_iter(values.iter()));
    for version in lineage.iter().filter(|version| !lineage::has_same_key(layout, &version.layout)) {
        keys.append(&mut keys_by_values(source, layout, &values, version)?);
    }
    let seqs = changes_of_rows(source, layout, lineage, keys);
    if !seqs.is_empty() {
        return Ok(seqs);
    }
    let message = format!("{} never had a row with that key", layout.version.name);
    let hint = "Check the key with mysql_cdc.row_history().";
    let unknown = Error::new(ErrorCode::BadArgument, message, "Nothing was erased.", hint);
    Err(lookalike::find(source, layout, key, |_| Ok(true))?.unwrap_or(unknown))
}

/// While the table had another key, the row is known by those columns of today's key that it had.
fn keys_by_values(source: &Source, now: &Layout, values: &Cells, then: &LineageVersion) -> Result<StoredKeys> {
    let mut wanted_by_slot = Vec::new();
    for (&slot, value) in now.key.iter().zip(values.iter()) {
        if let Some(column) = lineage::counterpart(now, now.column(slot), &then.layout)
            && let Some(slot) = then.layout.slot(column.id)
        {
            wanted_by_slot.push((slot, as_key(&column.kind, value)));
        }
    }
    let is_the_row = |row: &[u8]| {
        let found = |slot: usize| as_key(&then.layout.column(slot).kind, Container(row).value(slot));
        wanted_by_slot.iter().all(|(slot, wanted)| found(*slot) == *wanted)
    };
    let is_wanted = |slot: &usize| wanted_by_slot.iter().any(|(wanted, _)| wanted == slot);
    let tells_the_row =
        wanted_by_slot.len() == now.key.len() || (then.layout.has_key() && then.layout.key.iter().all(is_wanted));
    let mut keys = StoredKeys::new();
    // The rows that pruning kept from before the horizon count too.
    let range = SeqRange::new(then.range.since.previous(), then.range.until);
    source.history.scan_versions(range, Direction::Forward, &mut |version| version == then.range.id, &mut |change| {
        if !change.image.is_empty() && is_the_row(change.image) {
            keys.insert(change.key.to_vec());
        }
        if tells_the_row || keys.is_empty() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    if !tells_the_row && !keys.is_empty() {
        return Err(Error::new(
            ErrorCode::Refused,
            format!("cannot redact a row of {}", now.version.name),
            "The table once lacked columns of its present key, so the row cannot be told from others there.",
            "Name the row by other values with mysql_cdc.redact_matching(), or prune that part of the history first.",
        ));
    }
    Ok(keys)
}
