//! Gathers the steps of one table into batches, each of which one statement can write.
//!
//! Steps come in the order in which they are sure to work, and like steps are seldom neighbours. So a step may join an
//! earlier batch, but never passes a step that shares a *claim* with it: a key or a unique value that either step takes
//! or gives up.
//!
//! ```text
//! steps     update 1    insert 2    update 3    update 2    insert 4
//! batches   [update 1, update 3]    [insert 2, insert 4]    [update 2]
//! ```

use std::hash::{Hash, Hasher};

use model::jsonb::{Container, Value};
use model::layout::Layout;
use model::schema::{Index, IndexKind, Type};
use model::value::survives_json_parser;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::Xxh3Default;

use super::row::{RowValues, require_whole, settable_slots};
use super::row_set::MOST_ROWS;
use super::step::{OnConflict, RowStep, ScriptTable, StepKind};
use super::unrenderable::Unrenderable;
use crate::query::lookalike::fold;

/// A batch holds rows of at most so many bytes, unless it has just one. The smallest default packet is 4 MB.
const BATCH_BYTES: usize = 128 << 10;
/// The batches are written out once they hold so many steps or bytes.
const WINDOW_STEPS: usize = 128 * MOST_ROWS;
const WINDOW_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchAction {
    Insert,
    Update,
    Delete,
    /// The rows are only listed as skipped.
    Skip,
}

/// The steps of one batch agree in all of this.
#[derive(PartialEq, Eq)]
pub struct BatchShape {
    pub action: BatchAction,
    pub kind: StepKind,
    /// An update sets the columns in these slots, which are in the table's order.
    pub assigned: Vec<usize>,
    /// Strict mode would refuse a value.
    pub lax: bool,
    /// A `CASE` gives all its results one character set, so these slots have a literal that names another.
    introduced: Vec<usize>,
    /// No other step can share the statement.
    is_alone: bool,
}

impl BatchShape {
    /// Returns `None` if the step changes nothing.
    fn of(table: &ScriptTable, step: &RowStep) -> Result<Option<Self>, Unrenderable> {
        let layout = &*table.layout;
        let from = step.from.as_deref().map(|row| RowValues::new(layout, row));
        let to = step.to.as_deref().map(|row| RowValues::new(layout, row));
        let plain = |action| Self {
            action,
            kind: step.kind,
            assigned: vec![],
            lax: false,
            introduced: vec![],
            is_alone: false,
        };
        if table.skips(step) {
            return Ok(Some(plain(BatchAction::Skip)));
        }
        if !layout.has_key() || from.is_none() {
            require_whole(layout)?;
        }
        let settable = settable_slots(layout);
        let overwrites = table.policy(step.kind) == OnConflict::Overwrite;
        let (assigned, to) = match (from, to) {
            (None, None) => return Ok(None),
            (Some(_), None) => return Ok(Some(Self { is_alone: !layout.has_key(), ..plain(BatchAction::Delete) })),
            (None, Some(to)) if overwrites && layout.has_key() => (settable.clone(), to),
            (None, Some(to)) => {
                return Ok(Some(Self { lax: to.stores_laxly(&settable), ..plain(BatchAction::Insert) }));
            }
            (Some(from), Some(to)) => (assigned_slots(table, step.kind, &from, &to)?, to),
        };
        if assigned.is_empty() {
            return Ok(None);
        }
        // An update that overwrites inserts the whole row if it is gone.
        let lax = to.stores_laxly(if overwrites { &settable } else { &assigned });
        // MySQL assigns from left to right, so a second column of the key would no longer find its row.
        let moves_composite_key = step.from.is_some() && assigned.iter().filter(|s| layout.key.contains(s)).count() > 1;
        let changes_type_in_case = |&slot: &usize| match layout.column(slot).kind {
            Type::Vector | Type::Bit { bits: 64 } => true,
            // MySQL 5.7 passes the result of a `CASE` through its JSON parser.
            Type::Json => to.value(slot).is_ok_and(|document| !survives_json_parser(document)),
            _ => false,
        };
        let is_alone = lax || moves_composite_key || !layout.has_key() || assigned.iter().any(changes_type_in_case);
        let mut introduced = Vec::new();
        for &slot in &assigned {
            let has_other_charset =
                layout.column(slot).kind.charset().is_some_and(|set| !set.name().starts_with("utf8"));
            if has_other_charset && !to.literal(slot)?.starts_with('\'') {
                introduced.push(slot);
            }
        }
        Ok(Some(Self { assigned, lax, introduced, is_alone, ..plain(BatchAction::Update) }))
    }
}

/// Returns the slots that differ. Two redacted values may differ, so they are refused too.
fn assigned_slots(
    table: &ScriptTable,
    kind: StepKind,
    from: &RowValues<'_>,
    to: &RowValues<'_>,
) -> Result<Vec<usize>, Unrenderable> {
    let mut assigned = Vec::new();
    for slot in settable_slots(&table.layout) {
        let may_differ = kind == StepKind::LostValues && table.unverified.contains(&slot);
        if from.value(slot)? != to.value(slot)? || may_differ {
            assigned.push(slot);
        }
    }
    Ok(assigned)
}

pub struct StepBatch {
    pub shape: BatchShape,
    pub steps: Vec<RowStep>,
    bytes: usize,
}

/// These are the batches that have not been written yet, in the order in which they will run.
#[derive(Default)]
pub struct BatchWindow {
    batches: Vec<StepBatch>,
    /// A step with this claim may join no batch before this place.
    first_free: FxHashMap<u64, usize>,
    steps: usize,
    bytes: usize,
}

impl BatchWindow {
    pub fn add(&mut self, table: &ScriptTable, step: RowStep) -> Result<(), Unrenderable> {
        let Some(shape) = BatchShape::of(table, &step)? else { return Ok(()) };
        let claims = claims(&table.layout, &step);
        let bytes: usize = step.from.iter().chain(&step.to).map(Vec::len).sum();
        let first = claims.iter().filter_map(|claim| self.first_free.get(claim).copied()).max().unwrap_or(0);
        let has_room = |batch: &StepBatch| {
            batch.steps.len() < MOST_ROWS && batch.bytes + bytes <= BATCH_BYTES && batch.shape == shape
        };
        let joined = if shape.is_alone { None } else { self.batches[first..].iter().position(has_room) };
        let place = joined.map_or(self.batches.len(), |offset| first + offset);
        if joined.is_none() {
            self.batches.push(StepBatch { shape, steps: Vec::new(), bytes: 0 });
        }
        self.batches[place].steps.push(step);
        self.batches[place].bytes += bytes;
        self.first_free.extend(claims.into_iter().map(|claim| (claim, place + 1)));
        self.steps += 1;
        self.bytes += bytes;
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.steps >= WINDOW_STEPS || self.bytes >= WINDOW_BYTES
    }

    /// Empties the window. The rows of each batch are in the order of their keys.
    pub fn take(&mut self, layout: &Layout) -> Vec<StepBatch> {
        let mut batches = std::mem::take(self).batches;
        for batch in &mut batches {
            batch
                .steps
                .sort_by_cached_key(|step| step.from.as_ref().or(step.to.as_ref()).map(|row| layout.key_of(row)));
        }
        batches
    }
}

pub fn unique_indexes(layout: &Layout) -> impl Iterator<Item = &Index> {
    let is_unique =
        |index: &&Index| matches!(index.kind, IndexKind::Primary | IndexKind::Unique | IndexKind::UniqueHash);
    layout.version.definition.indexes.iter().filter(is_unique)
}

/// Two values that an index may find equal make the same claim. Where others do too, batches only get smaller.
fn claims(layout: &Layout, step: &RowStep) -> Vec<u64> {
    let rows = Vec::from_iter(step.from.iter().chain(&step.to).map(|row| Container(row)));
    let identity = if layout.has_key() { layout.key.clone() } else { settable_slots(layout) };
    let mut claims = Vec::from_iter(rows.iter().map(|row| claim("", identity.iter().map(|&slot| row.value(slot)))));
    for index in unique_indexes(layout) {
        let stored = |part: &model::schema::IndexPart| layout.slot(part.column?);
        let slots = Vec::from_iter(index.parts.iter().filter_map(stored));
        let is_kept = |from: Container<'_>, to: Container<'_>| slots.iter().all(|&s| from.value(s) == to.value(s));
        if slots.len() == index.parts.len() && matches!(rows[..], [from, to] if is_kept(from, to)) {
            continue;
        }
        let whole_parts = index.parts.iter().filter(|part| part.prefix.is_none());
        let whole_slots = Vec::from_iter(whole_parts.filter_map(stored));
        for row in rows.iter().filter(|row| slots.iter().all(|&slot| !row.value(slot).is_null())) {
            claims.push(claim(&index.name, whole_slots.iter().map(|&slot| row.value(slot))));
        }
    }
    claims
}

fn claim<'a>(index: &str, values: impl Iterator<Item = Value<'a>>) -> u64 {
    let mut hasher = Xxh3Default::new();
    index.hash(&mut hasher);
    for value in values.map(Value::shown) {
        match value.as_str() {
            Some(text) => fold(text.trim_end()).hash(&mut hasher),
            None => value.hash(&mut hasher),
        }
    }
    hasher.finish()
}
