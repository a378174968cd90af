//! The statements of one batch.
//!
//! ```text
//! 1. look     lock the rows, and set a variable to the bits of those that each obstacle blocks
//! 2. decide   stop the script, or note the blocked rows as skipped
//! 3. write    one INSERT, UPDATE or DELETE for the rows that are left, or one BINLOG statement
//! 4. confirm  check that it succeeded and fired no trigger, and count the rows
//! ```

use binlog::rows::{RowsKind, encode};
use model::jsonb::Value;
use model::layout::Layout;
use model::schema::{Type, Versioning, quote};
use model::value::text_literal;

use super::batch::{BatchAction, BatchShape, StepBatch, unique_indexes};
use super::references::ReferenceSide;
use super::row::{RowValues, require_whole, settable_slots};
use super::row_set::{RowSet, all_bits};
use super::session::{Fault, LAX_MODE, STRICT_MODE, ScriptWriter, binlog_statement, statement_literal};
use super::step::{OnConflict, RowStep, ScriptTable, StepKind, Triggers, updates_itself};
use super::triggers::TriggerWatch;
use super::unrenderable::Unrenderable;

/// A script lists skipped keys up to so many characters for each table.
const MOST_LISTED: usize = 500_000;

/// These variables hold the bits of the rows that are not as expected, that are back already, and that are written.
const CHANGED: &str = "@mysql_cdc_changed";
const BACK: &str = "@mysql_cdc_back";
const READY: &str = "@mysql_cdc_ready";

/// An obstacle keeps some rows of the batch from being written.
struct Obstacle {
    variable: &'static str,
    /// This expression gives the bits of those rows.
    bits: String,
    cause: &'static str,
}

struct StepValues<'a> {
    step: &'a RowStep,
    from: Option<RowValues<'a>>,
    to: Option<RowValues<'a>>,
}

impl<'a> StepValues<'a> {
    /// Returns the row whose key the step looks for.
    fn sought(&self) -> &RowValues<'a> {
        self.from.as_ref().or(self.to.as_ref()).expect("a step without rows is in no batch")
    }

    /// Returns the row that the step leaves, or the one that it deletes.
    fn written(&self) -> &RowValues<'a> {
        self.to.as_ref().unwrap_or_else(|| self.sought())
    }

    /// Returns the values that the step gives to these columns, unless they had them before.
    fn gained(&self, slots: &[usize]) -> Option<Vec<Value<'a>>> {
        only_in(slots, self.to.as_ref(), self.from.as_ref())
    }

    fn label(&self) -> String {
        let (old, new) = (self.sought().label(), self.written().label());
        if old == new { old } else { format!("{old}->{new}") }
    }
}

fn only_in<'a>(slots: &[usize], row: Option<&RowValues<'a>>, other: Option<&RowValues<'a>>) -> Option<Vec<Value<'a>>> {
    let values = row?.comparable(slots)?;
    (other.and_then(|other| other.comparable(slots)).as_ref() != Some(&values)).then_some(values)
}

pub struct BatchRenderer<'a> {
    table: &'a ScriptTable,
    layout: &'a Layout,
    shape: &'a BatchShape,
    policy: OnConflict,
    rows: Vec<StepValues<'a>>,
    all: u64,
    writer: &'a mut ScriptWriter,
    triggers: &'a mut TriggerWatch,
}

impl<'a> BatchRenderer<'a> {
    pub fn new(
        table: &'a ScriptTable,
        batch: &'a StepBatch,
        writer: &'a mut ScriptWriter,
        triggers: &'a mut TriggerWatch,
    ) -> Self {
        let layout = &*table.layout;
        let values = |row: &'a Option<Vec<u8>>| row.as_deref().map(|row| RowValues::new(layout, row));
        let rows = batch.steps.iter().map(|step| StepValues { step, from: values(&step.from), to: values(&step.to) });
        let policy = table.policy(batch.shape.kind);
        let all = all_bits(batch.steps.len());
        Self { table, layout, shape: &batch.shape, policy, rows: rows.collect(), all, writer, triggers }
    }

    pub fn render(mut self) -> Result<(), Unrenderable> {
        self.writer.comment(&[self.title()]);
        if self.shape.action == BatchAction::Skip {
            let notes = self.note_skipped(&self.all.to_string());
            self.writer.step(&notes, &[]);
            return Ok(());
        }
        if self.policy == OnConflict::Overwrite && self.shape.action == BatchAction::Update {
            self.make_room()?;
        }
        let ready = self.look_and_decide()?;
        match self.shape.action {
            _ if self.table.triggers == Triggers::Bypass => self.write_events(),
            BatchAction::Insert => self.insert(&ready),
            BatchAction::Update if self.inserts_missing_rows() => {
                self.update_or_delete(&ready)?;
                self.insert(CHANGED)
            }
            _ => self.update_or_delete(&ready),
        }
    }

    fn title(&self) -> String {
        let rows = format!("{} row(s) of {}", self.rows.len(), self.layout.version.name);
        let columns = Vec::from_iter(self.shape.assigned.iter().map(|&slot| self.layout.column(slot).name.as_str()));
        match self.shape.action {
            BatchAction::Insert => format!("Insert {rows}."),
            BatchAction::Update => format!("Set {} in {rows}.", columns.join(", ")),
            BatchAction::Delete => format!("Delete {rows}."),
            BatchAction::Skip => format!("Skip {rows}, which have changed since."),
        }
    }

    /// A row that is gone cannot come back without its omitted columns.
    fn inserts_missing_rows(&self) -> bool {
        self.policy == OnConflict::Overwrite && require_whole(self.layout).is_ok()
    }

    /// Returns an expression for the bits of the rows that are to be written.
    fn look_and_decide(&mut self) -> Result<String, Unrenderable> {
        let mut obstacles = self.obstacles()?;
        let mut looks = Vec::from_iter(obstacles.iter().map(|found| format!("{} = {}", found.variable, found.bits)));
        let mut left_out = Vec::new();
        let mut unless_back = String::new();
        if let Some(back) = self.rows_that_are_back()? {
            looks.push(format!("{BACK} = {back}"));
            left_out.push(BACK);
            unless_back = format!(" & ~{BACK}");
        }
        if looks.is_empty() {
            return Ok(self.all.to_string());
        }
        self.writer.step(&looks, &[]);

        let tolerates_change = self.shape.action == BatchAction::Delete || self.inserts_missing_rows();
        if self.policy == OnConflict::Overwrite
            && tolerates_change
            && obstacles.first().is_some_and(|o| o.variable == CHANGED)
        {
            left_out.push(obstacles.remove(0).variable);
        }
        let variables = Vec::from_iter(obstacles.iter().map(|obstacle| obstacle.variable));
        let mut assignments = Vec::new();
        let mut faults = Vec::new();
        if self.policy != OnConflict::Skip {
            faults.extend(obstacles.iter().map(|obstacle| self.fault(obstacle, &unless_back)));
        } else if !variables.is_empty() {
            assignments.extend(self.note_skipped(&format!("({}){unless_back}", variables.join(" | "))));
            left_out.extend(variables);
        }
        let mut ready = self.all.to_string();
        if !left_out.is_empty() {
            assignments.push(format!("{READY} = {ready} & ~({})", left_out.join(" | ")));
            ready = READY.into();
        }
        self.writer.step(&assignments, &faults);
        Ok(ready)
    }

    fn fault(&self, obstacle: &Obstacle, unless_back: &str) -> Fault {
        let bits = format!("{}{unless_back}", obstacle.variable);
        let start = text_literal(&format!("{}: {}: ", self.layout.version.name, obstacle.cause));
        Fault { message: format!("CONCAT({start}, {})", self.labels(&bits)), condition: bits }
    }

    /// Returns an expression that lists the keys of the rows with these bits.
    fn labels(&self, bits: &str) -> String {
        let labels = Vec::from_iter(self.rows.iter().map(|row| text_literal(&row.label())));
        format!("MAKE_SET({bits}, {})", labels.join(", "))
    }

    fn note_skipped(&self, bits: &str) -> Vec<String> {
        let count = self.table.variable("skipped");
        let keys = self.table.variable("keys");
        let labels = self.labels(bits);
        vec![
            format!("{count} = {count} + BIT_COUNT({bits})"),
            format!("{keys} = IF({bits}, LEFT(CONCAT({keys}, ',', {labels}), {MOST_LISTED}), {keys})"),
        ]
    }

    fn obstacles(&self) -> Result<Vec<Obstacle>, Unrenderable> {
        let mut obstacles = Vec::new();
        let mut add = |variable, terms: Vec<String>, cause| {
            if !terms.is_empty() {
                obstacles.push(Obstacle { variable, bits: terms.join("\n    | "), cause });
            }
        };
        let mut changed = Vec::new();
        if self.shape.action != BatchAction::Insert {
            changed.push(format!("{} & ~{}", self.all, self.found_as(&self.verified_slots())?));
        }
        changed.extend(self.rows_skipped_before());
        add(CHANGED, changed, "a row has changed since, or is gone");
        add("@mysql_cdc_taken", self.rows_with_taken_key()?, "a row needs a unique key that another row has taken");
        add("@mysql_cdc_orphaned", self.rows_that_orphan(), "a row would be left without its parent");
        Ok(obstacles)
    }

    /// Returns the slots whose values must be as expected, besides those that find the row.
    fn verified_slots(&self) -> Vec<usize> {
        let layout = self.layout;
        // A BINLOG statement takes generated values as they are given, and they may depend on any column.
        let gives_generated =
            self.table.triggers == Triggers::Bypass && layout.columns().any(|column| column.generated);
        let is_whole = self.shape.action != BatchAction::Update || gives_generated;
        let is_verified = |slot: &usize| {
            let column = layout.column(*slot);
            // A collation finds other text too, but a key of any other type is found exactly.
            let is_concerned = if layout.key.contains(slot) {
                column.kind.charset().is_some()
            } else {
                is_whole || self.shape.assigned.contains(slot)
            };
            let may_move = updates_itself(column) && self.shape.kind != StepKind::LostValues;
            is_concerned && !may_move && !self.is_unverified(*slot)
        };
        match self.policy {
            OnConflict::Overwrite => Vec::new(),
            _ => settable_slots(layout).into_iter().filter(is_verified).collect(),
        }
    }

    fn is_unverified(&self, slot: usize) -> bool {
        self.table.unverified.contains(&slot)
    }

    /// Returns the slots by which a row without a key is found.
    fn identifying_slots(&self) -> Vec<usize> {
        settable_slots(self.layout).into_iter().filter(|&slot| !self.is_unverified(slot)).collect()
    }

    /// Returns the rows by their keys, as the index compares them. A row without a key is found by every value.
    fn sought_rows(&self) -> Result<RowSet, Unrenderable> {
        let first = self.rows[0].sought();
        let Some(&first_slot) = self.layout.key.first() else {
            return Ok(RowSet::only(first.matching(&self.identifying_slots())?.condition));
        };
        let mut keys = Vec::with_capacity(self.rows.len());
        for row in &self.rows {
            keys.push(Some(self.layout.key.iter().map(|&slot| row.sought().value(slot)).collect::<Result<_, _>>()?));
        }
        self.row_set(&self.layout.key, keys.into_iter()).ok_or_else(|| first.no_literal(first_slot))
    }

    /// Returns `None` if the set is empty, or cannot be written.
    fn row_set<'v>(&self, slots: &[usize], rows: impl Iterator<Item = Option<Vec<Value<'v>>>>) -> Option<RowSet> {
        let columns = Vec::from_iter(slots.iter().map(|&slot| self.layout.column(slot)));
        RowSet::new(&columns, rows).filter(|set| set.bits() != 0)
    }

    /// Returns a query that locks the rows, and gives the bits of those that have the expected values in these slots.
    fn found_as(&self, slots: &[usize]) -> Result<String, Unrenderable> {
        let name = &self.layout.version.name;
        let guard = self.writer.guard();
        let rows = self.sought_rows()?;
        if !self.layout.has_key() {
            let query = format!("SELECT 1 FROM {} WHERE {} AND {guard}", name.quoted(), rows.search());
            return Ok(format!("IFNULL(({query} LIMIT 1 FOR UPDATE), 0)"));
        }
        let mut conditions = Vec::with_capacity(self.rows.len());
        for row in &self.rows {
            conditions.push(row.sought().matching(slots)?.condition);
        }
        Ok(rows.found_with(&conditions, name, &guard))
    }

    /// A script that was stopped after its commit finds its lost rows in place when it is run again.
    fn rows_that_are_back(&self) -> Result<Option<String>, Unrenderable> {
        if self.shape.kind != StepKind::LostRow || self.shape.action != BatchAction::Insert {
            return Ok(None);
        }
        if self.layout.has_key() {
            let is_possible = self.table.triggers != Triggers::Bypass;
            return is_possible.then(|| self.found_as(&settable_slots(self.layout))).transpose();
        }
        let is_probed = self.table.restored_probe.is_some() && self.table.triggers != Triggers::Bypass;
        Ok(is_probed.then(|| format!("IF({}, {}, 0)", self.table.variable("back"), self.all)))
    }

    /// Once the list of skipped keys is full it no longer tells, and every such row is skipped.
    fn rows_skipped_before(&self) -> Option<String> {
        if self.policy != OnConflict::Skip || self.shape.kind == StepKind::LostValues {
            return None;
        }
        let keys = self.table.variable("keys");
        let mut bits = 0_u64;
        let mut terms = Vec::new();
        for (place, row) in self.rows.iter().enumerate().filter(|(_, row)| row.step.follows_another) {
            bits |= 1 << place;
            terms.push(format!("(LOCATE({}, {keys}) > 0) << {place}", text_literal(&row.sought().label())));
        }
        (bits != 0).then(|| format!("IF(CHAR_LENGTH({keys}) < {MOST_LISTED}, {}, {bits})", terms.join(" | ")))
    }

    /// An index on an expression or a prefix is not asked. MySQL itself refuses a duplicate there.
    fn rows_with_taken_key(&self) -> Result<Vec<String>, Unrenderable> {
        let layout = self.layout;
        let mut keys = Vec::from_iter(layout.has_key().then(|| layout.key.clone()));
        for index in unique_indexes(layout) {
            let slots: Option<Vec<_>> = index.parts.iter().map(|part| layout.slot(part.column?)).collect();
            keys.extend(slots.filter(|slots| !keys.contains(slots)));
        }
        let mut filter = self.writer.guard();
        if self.shape.action == BatchAction::Update {
            // A row does not stand in its own way, though a collation may find its old value equal to the new one.
            filter += &format!(" AND ({}) IS NOT TRUE", self.sought_rows()?.search());
        }
        let sets = keys.iter().filter_map(|slots| self.row_set(slots, self.rows.iter().map(|row| row.gained(slots))));
        Ok(sets.map(|set| set.found(&layout.version.name, &filter, "FOR UPDATE")).collect())
    }

    fn rows_that_orphan(&self) -> Vec<String> {
        if self.policy != OnConflict::Skip {
            return Vec::new();
        }
        let guard = self.writer.guard();
        let mut terms = Vec::new();
        for reference in &self.table.references {
            let slots = &reference.slots;
            match reference.side {
                ReferenceSide::Child => {
                    let is_passing = |row: &StepValues<'_>| reference.parent_loses_rows && row.step.precedes_another;
                    let gained = self.rows.iter().map(|row| row.gained(slots).filter(|_| !is_passing(row)));
                    let parents = reference.parents(gained, &guard);
                    terms.extend(parents.map(|(sought, found)| format!("{sought} & ~{found}")));
                }
                ReferenceSide::Parent => {
                    let lost = self.rows.iter().map(|row| only_in(slots, row.from.as_ref(), row.to.as_ref()));
                    terms.extend(reference.children(lost, &guard));
                }
            }
        }
        terms
    }

    /// Deletes the rows that hold the keys which these rows are about to take.
    fn make_room(&mut self) -> Result<(), Unrenderable> {
        let key = &self.layout.key;
        let new_keys = self.rows.iter().map(|row| row.from.as_ref().and_then(|_| row.gained(key)));
        let Some(holders) = self.row_set(key, new_keys) else { return Ok(()) };
        let search = format!("{} AND NOT ({})", holders.search(), self.sought_rows()?.search());
        let table = self.layout.version.name.quoted();
        let watch = self.triggers.watch(self.table, BatchAction::Delete, self.writer);
        self.writer.push(format!("DELETE FROM {table} WHERE {search} AND {}{};", self.writer.guard(), watch.filter));
        let faults = watch.faults(&format!("EXISTS (SELECT 1 FROM {table} WHERE {search})"));
        self.writer.confirm(&self.failure(), &watch.assignments, faults);
        Ok(())
    }

    fn failure(&self) -> String {
        let first = self.rows[0].label();
        format!("{}: MySQL refused to write the {} row(s) from {first} on", self.layout.version.name, self.rows.len())
    }

    /// Surrounds the statement that `write` appends with all that must come before and after it. `write` is given more
    /// terms for its condition.
    fn write(&mut self, action: BatchAction, ready: &str, lax: bool, write: impl FnOnce(&mut ScriptWriter, &str)) {
        if lax {
            self.writer.step(&[format!("sql_mode = {LAX_MODE}")], &[]);
        }
        let watch = self.triggers.watch(self.table, action, self.writer);
        write(self.writer, &watch.filter);
        let count = self.table.variable("written");
        let mut assignments = vec![format!("{count} = {count} + BIT_COUNT({ready})")];
        assignments.extend(lax.then(|| format!("sql_mode = {STRICT_MODE}")));
        assignments.extend(watch.assignments.iter().cloned());
        self.writer.confirm(&self.failure(), &assignments, watch.faults(ready));
        if ready == self.all.to_string() {
            self.triggers.note_written(action);
        }
    }

    fn insert(&mut self, ready: &str) -> Result<(), Unrenderable> {
        let slots = settable_slots(self.layout);
        let names = Vec::from_iter(slots.iter().map(|&slot| quote(&self.layout.column(slot).name)));
        let head = format!("INSERT INTO {} ({}) VALUES ", self.layout.version.name.quoted(), names.join(", "));
        let mut text = format!("CONCAT({}, MAKE_SET({ready}", statement_literal(&head));
        for row in &self.rows {
            let values = slots.iter().map(|&slot| row.written().literal(slot)).collect::<Result<Vec<_>, _>>()?;
            text += &format!(",\n    {}", statement_literal(&format!("({})", values.join(", "))));
        }
        text += "))";
        self.write(BatchAction::Insert, ready, self.shape.lax, |writer, filter| {
            writer.prepare_if(&format!("{ready}{filter}"), &text);
            writer.execute_prepared();
        });
        Ok(())
    }

    fn update_or_delete(&mut self, ready: &str) -> Result<(), Unrenderable> {
        let rows = self.sought_rows()?;
        let table = self.layout.version.name.quoted();
        let head = match self.shape.action {
            BatchAction::Delete => format!("DELETE FROM {table}"),
            _ => format!("UPDATE {table} SET\n  {}\n ", self.assignments(&rows)?.join(",\n  ")),
        };
        let mut condition = rows.search();
        if ready == READY {
            condition += &format!(" AND ({READY} = {} OR {READY} & {})", self.all, rows.bits_of_row());
        }
        let mut lax = self.shape.lax;
        let mut limit = String::new();
        if !self.layout.has_key() {
            let matching = self.rows[0].sought().matching(&self.identifying_slots())?;
            lax |= matching.lax;
            limit = matching.best.map_or(" LIMIT 1".into(), |order| format!(" ORDER BY {order} LIMIT 1"));
        }
        self.write(self.shape.action, ready, lax, |writer, filter| {
            writer.push(format!("{head} WHERE {condition} AND {}{filter}{limit};", writer.guard()));
        });
        Ok(())
    }

    fn assignments(&self, rows: &RowSet) -> Result<Vec<String>, Unrenderable> {
        let layout = self.layout;
        let literals = |slot, side: for<'s> fn(&'s StepValues<'a>) -> &'s RowValues<'a>| {
            self.rows.iter().map(|row| side(row).literal(slot)).collect::<Result<Vec<_>, _>>()
        };
        // MySQL assigns from left to right, and the other columns need the key to tell their row.
        let mut slots = self.shape.assigned.clone();
        slots.sort_by_key(|slot| layout.key.contains(slot));
        let mut assignments = Vec::new();
        for &slot in &slots {
            let name = quote(&layout.column(slot).name);
            let mut value = rows.pick(&literals(slot, StepValues::written)?);
            let is_checked = self.shape.kind == StepKind::Change && self.policy != OnConflict::Overwrite;
            if updates_itself(layout.column(slot)) && is_checked {
                value = format!("IF({name} <=> {}, {value}, {name})", rows.pick(&literals(slot, StepValues::sought)?));
            }
            assignments.push(format!("{name} = {value}"));
        }
        // ON UPDATE CURRENT_TIMESTAMP spares a column that is assigned.
        for column in &layout.version.definition.columns {
            let may_move = match layout.version.definition.details {
                Some(_) => updates_itself(column),
                None => matches!(column.kind, Type::DateTime { .. } | Type::Timestamp { .. }) && !column.generated,
            };
            if may_move && !slots.iter().any(|&slot| layout.column(slot).id == column.id) {
                assignments.push(format!("{0} = {0}", quote(&column.name)));
            }
        }
        Ok(assignments)
    }

    /// Writes the rows as a replica would. An event checks little but the key, so the rows were locked and compared.
    fn write_events(&mut self) -> Result<(), Unrenderable> {
        let layout = self.layout;
        let definition = &layout.version.definition;
        let has_hidden_columns =
            matches!(definition.versioning, Some(Versioning::Hidden | Versioning::Declared { .. }))
                || unique_indexes(layout).any(|index| index.kind == model::schema::IndexKind::UniqueHash);
        // Without a key, MariaDB finds a row by its stored bytes, and those of a compressed value are not known.
        let cannot_find_row = !layout.has_key()
            && self.shape.action != BatchAction::Insert
            && layout.columns().any(|column| column.details.compressed);
        if has_hidden_columns || cannot_find_row || definition.granted.is_some() {
            return Err(Unrenderable::NoEvent { table: layout.version.name.clone() });
        }
        let every_slot = Vec::from_iter(0..layout.indexes.len());
        let finding = if layout.has_key() { layout.key.clone() } else { self.identifying_slots() };
        let is_set = |slot: &usize| self.shape.assigned.contains(slot) || layout.column(*slot).generated;
        let (kind, before, after) = match self.shape.action {
            BatchAction::Insert => (RowsKind::Insert, Vec::new(), every_slot),
            BatchAction::Update => (RowsKind::Update, finding, every_slot.into_iter().filter(is_set).collect()),
            _ => (RowsKind::Delete, finding, Vec::new()),
        };
        let mut event = encode::RowsEncoder::new(layout, kind, &before, &after);
        let mut lines = Vec::new();
        for row in &self.rows {
            for (values, slots) in [(row.sought(), &before), (row.written(), &after)] {
                for &slot in slots {
                    values.value(slot)?;
                }
            }
            event
                .add(row.step.from.as_deref(), row.step.to.as_deref())
                .map_err(|slot| row.sought().no_literal(slot))?;
            let mut line = row.label();
            for &slot in after.iter().filter(|slot| !layout.key.contains(slot)) {
                line += &format!(" {}={}", layout.column(slot).name, row.written().literal(slot)?);
            }
            lines.push(line);
        }
        let events = event.finish().ok_or_else(|| Unrenderable::NoEvent { table: layout.version.name.clone() })?;
        self.writer.stop_if_failed();
        self.writer.comment(&lines);
        self.write(self.shape.action, &self.all.to_string(), false, |writer, _| writer.push(binlog_statement(&events)));
        Ok(())
    }
}
