//! The first half of a round drops, renames, creates and alters the target's tables, to be as the source's were at the
//! round's end. Rows that could not come through that are removed, to be loaded again.

use std::collections::BTreeSet;

use model::change::{Op, Seq};
use model::error::Result;
use model::jsonb::{Value, write_json};
use model::layout::Layout;
use model::schema::{Column, TableName};
use model::version::{SchemaState, TableId};

use super::errors::stopped;
use super::round::{DeliveryRound, TableLayouts};
use super::shape::{ShapeChange, TargetColumn, TargetShape};
use super::sink::SinkId;
use super::target::ColumnFill;
use super::target_table::{TargetContents, TargetTable};
use super::tracked_target::TrackedTarget;
use super::transfer::empty;
use crate::query::Selection;

pub struct TableArranger<'a> {
    pub round: DeliveryRound<'a>,
    pub target: &'a mut TrackedTarget,
    pub sink: SinkId,
    pub selection: &'a Selection,
    /// The first round of a run checks that the target still has its tables.
    pub checks_existence: bool,
    /// This gathers the tables that are gone from the source, and stay in the target because `DROP` is skipped.
    pub undropped: &'a mut BTreeSet<TableId>,
}

struct TableMove {
    table: TableId,
    to: TableName,
}

impl TableArranger<'_> {
    /// Arranges these tables, and returns those of them that are ready for their rows.
    pub fn arrange(mut self, tables: &BTreeSet<TableId>) -> Result<TableLayouts> {
        let wanted = self.wanted(tables);
        let gone = tables.iter().filter(|table| !wanted.contains_key(table));
        for noted in Vec::from_iter(gone.filter_map(|&table| self.target.find(table).cloned())) {
            self.release(noted, &wanted)?;
        }
        self.rename(&wanted)?;
        let mut ready = TableLayouts::new();
        for (table, layout) in wanted {
            self.target.heartbeat();
            if self.checks_existence {
                self.reload_if_gone(table)?;
            }
            if !self.is_ready(&layout) {
                self.target.postpone(table, self.round.from)?;
                continue;
            }
            match self.target.find(table).cloned() {
                Some(noted) => self.reshape(noted, &layout)?,
                None => self.create(&layout)?,
            }
            ready.insert(table, layout);
        }
        Ok(ready)
    }

    /// Returns those of the tables that the target is to have at the round's end.
    fn wanted(&self, tables: &BTreeSet<TableId>) -> TableLayouts {
        let mut wanted = TableLayouts::new();
        for &table in tables {
            if let Some(layout) = self.round.timeline.layout_at(table, self.round.to)
                && layout.version.captured
                && self.selection.has(&layout.version.name)
            {
                wanted.insert(table, layout);
            }
        }
        wanted
    }

    /// Whether the history knows enough of the table at the round's end: its rows, or for mere changes its schema.
    fn is_ready(&self, layout: &Layout) -> bool {
        let table = layout.version.table;
        let options = self.round.options;
        let is_loaded = self.target.find(table).is_some_and(|noted| noted.contents != TargetContents::Empty);
        if options.is_exact() || (options.snapshot && !is_loaded) {
            self.round.timeline.answering_span(table, self.round.to).is_some()
        } else {
            layout.version.schema_state == SchemaState::Known
        }
    }

    /// Deals with a table of the target whose table in the source is no longer wanted.
    fn release(&mut self, noted: TargetTable, wanted: &TableLayouts) -> Result<()> {
        let table = noted.table;
        let is_heir =
            |layout: &Layout| layout.version.name == noted.origin && self.target.find(layout.version.table).is_none();
        if let Some(heir) = wanted.values().find(|layout| is_heir(layout)) {
            return self.hand_over(noted, heir);
        }
        let now = self.round.timeline.layout_at(table, self.round.to);
        let is_excluded = now.is_some_and(|now| !now.version.captured && now.version.name == noted.origin);
        if is_excluded {
            // MySQL still has the table, so the target must not lose its rows.
            let contents = noted.moment(self.round.from).map_or(TargetContents::Empty, TargetContents::Left);
            self.target.remember(TargetTable { contents, ..noted })
        } else if noted.is_left() {
            // What became of the table after it was left out is nothing to this sink.
            Ok(())
        } else if self.round.options.skips(Op::Drop) {
            self.undropped.insert(table);
            Ok(())
        } else {
            self.vacate(noted)?;
            self.target.forget(table)
        }
    }

    /// A table that takes the name of one that has gone, as in an online schema change, also takes its place in the
    /// target, where users may have indexes and grants on it.
    fn hand_over(&mut self, mut noted: TargetTable, heir: &Layout) -> Result<()> {
        if !self.is_ready(heir) {
            return self.target.postpone(noted.table, self.round.from);
        }
        if self.round.options.is_exact() {
            noted = empty(self.round, self.target, noted)?;
        }
        let heirs_shape = self.target.backend.shape(heir, noted.shape.name.clone());
        noted.shape.match_by_name(&heirs_shape);
        let copied = self.round.timeline.copied_at(heir.version.table, self.round.to);
        self.target.forget(noted.table)?;
        self.target.remember(TargetTable { table: heir.version.table, copied, ..noted })
    }

    /// Drops the table. But of one that others write to, or that was there before, only the sink's own rows go.
    fn vacate(&mut self, noted: TargetTable) -> Result<()> {
        if !self.target.backend.exists(&noted)? {
            return Ok(());
        }
        if noted.made && self.target.backend.partners(&noted)?.is_empty() {
            self.target.backend.drop_table(&noted.shape)?;
        } else if self.round.options.is_exact() {
            empty(self.round, self.target, noted)?;
        }
        Ok(())
    }

    fn reload_if_gone(&mut self, table: TableId) -> Result<()> {
        if let Some(noted) = self.target.find(table).cloned()
            && !self.target.backend.exists(&noted)?
        {
            self.reload(table, "Its table in the target is gone.")?;
        }
        Ok(())
    }

    /// Has the table created and loaded anew.
    fn reload(&mut self, table: TableId, why: &str) -> Result<()> {
        if !self.round.options.snapshot
            && let Some(noted) = self.target.find(table)
        {
            return Err(stopped(
                format!("cannot go on with {}", noted.shape.name),
                format!("{why} The sink loads no tables, as its option snapshot is off."),
                "Put the table right in the target, or drop the sink and add it again.",
            ));
        }
        self.target.forget(table)
    }

    fn rename(&mut self, wanted: &TableLayouts) -> Result<()> {
        let mut moves = Vec::new();
        for (&table, layout) in wanted {
            let Some(noted) = self.target.find(table).cloned() else { continue };
            let to = self.name_for(layout);
            if to != noted.shape.name && !self.round.options.skips(Op::Rename) {
                moves.push(TableMove { table, to });
            }
            self.target.remember(TargetTable { origin: layout.version.name.clone(), ..noted })?;
        }
        while !moves.is_empty() {
            let TableMove { table, to } = self.next_move(&mut moves);
            let mut noted = self.target.table(table).clone();
            if self.target.backend.rename(&noted, &to)? {
                noted.shape.name = to;
                self.target.remember(noted)?;
                continue;
            }
            if self.round.options.snapshot {
                self.vacate(noted)?;
            }
            self.reload(table, &format!("It cannot be renamed to {to}."))?;
            moves.retain(|other| other.table != table);
        }
        Ok(())
    }

    /// Takes a move whose new name is free. If there is none, the names go round in a circle, and one table is moved
    /// aside to a passing name, while its own move stays in the list.
    fn next_move(&self, moves: &mut Vec<TableMove>) -> TableMove {
        let name_of = |table| &self.target.table(table).shape.name;
        let holder_of = |name: &TableName| moves.iter().map(|other| other.table).find(|&table| name_of(table) == name);
        if let Some(index) = moves.iter().position(|candidate| holder_of(&candidate.to).is_none()) {
            return moves.remove(index);
        }
        let table = holder_of(&moves[0].to).unwrap_or(moves[0].table);
        let passing_name = format!("mysql_cdc_moved_{}_{}", self.sink.0, table.0);
        TableMove { table, to: TableName::new(&name_of(table).database, passing_name) }
    }

    fn name_for(&self, layout: &Layout) -> TableName {
        self.target.backend.shape(layout, self.round.options.rename.target_of(&layout.version.name)).name
    }

    fn create(&mut self, layout: &Layout) -> Result<()> {
        let mut noted = TargetTable {
            table: layout.version.table,
            origin: layout.version.name.clone(),
            shape: self.target.backend.shape(layout, self.name_for(layout)),
            contents: if self.round.options.snapshot { TargetContents::Empty } else { TargetContents::InStep },
            made: false,
            copied: Seq::NONE,
        };
        self.target.backend.create(&mut noted)?;
        self.target.remember(noted)
    }

    /// Gives the table the columns and the key of `layout`, and notes each step on the way.
    fn reshape(&mut self, mut noted: TargetTable, layout: &Layout) -> Result<()> {
        let options = self.round.options;
        let wanted = if options.skips(Op::Alter) {
            noted.shape.clone()
        } else {
            self.target.backend.shape(layout, noted.shape.name.clone())
        };
        let must_change = noted.shape.next_step(&wanted).is_some();
        let partners = if must_change { self.target.backend.partners(&noted)? } else { Vec::new() };
        let is_shared = !partners.is_empty();
        let is_stale = if options.is_exact() {
            noted.is_left()
                || self.loses_rows(&noted, layout)
                || (is_shared && moves_values(&noted.shape, &wanted, layout))
        } else {
            self.round.timeline.was_truncated(noted.table, self.round.range()) && !options.skips(Op::Truncate)
        };
        if is_stale {
            noted = empty(self.round, self.target, noted)?;
        } else if noted.is_left() {
            noted.contents = TargetContents::InStep;
        }
        if is_shared && options.is_exact() {
            noted.shape.match_by_name(&wanted);
        }
        while let Some(step) = noted.shape.next_step(&wanted) {
            self.alter(&noted.shape, &step, layout, &partners)?;
            noted.shape.take(step);
            self.target.remember(noted.clone())?;
        }
        self.target.remember(noted)
    }

    /// Takes one step. A table that is shared keeps the columns that its partners use, and has no column filled.
    fn alter(
        &mut self,
        shape: &TargetShape,
        step: &ShapeChange,
        layout: &Layout,
        partners: &[TargetShape],
    ) -> Result<()> {
        let is_used = |field: &TargetColumn| partners.iter().any(|other| other.field_named(&field.name).is_some());
        let mut buffer = Vec::new();
        let fill = match step {
            ShapeChange::Drop(field) if is_used(field) => return Ok(()),
            ShapeChange::Add(field, _) if partners.is_empty() => {
                layout.version.definition.column(field.id).and_then(|column| fill_of(column, &mut buffer))
            }
            _ => None,
        };
        self.target.backend.alter(shape, step, fill)
    }

    /// Whether the rows that the target has are of no use for those of the new version. MySQL's conversions are never
    /// imitated, so that holds for any change of type that the history did not derive.
    fn loses_rows(&self, noted: &TargetTable, new: &Layout) -> bool {
        let timeline = self.round.timeline;
        let Some(from) = noted.moment(self.round.from) else { return false };
        let Some(old) = timeline.layout_at(noted.table, from) else { return false };
        if old.version.keyspace != new.version.keyspace {
            return true;
        }
        // Rows that were taken from a copy ahead of their time lack what that copy found in the new columns.
        if from < noted.copied && new.columns().any(|column| old.slot(column.id).is_none()) {
            return true;
        }
        let is_retyped =
            |column: &Column| new.version.definition.column(column.id).is_some_and(|now| now.kind != column.kind);
        old.columns().any(is_retyped) && !timeline.is_unbroken(noted.table, from, self.round.to)
    }
}

/// Returns the value that existing rows get in a new column, unless that is NULL. The value lies in `buffer`.
fn fill_of<'a>(column: &'a Column, buffer: &'a mut Vec<u8>) -> Option<ColumnFill<'a>> {
    let kind = write_json(column.fill.as_deref()?, buffer)?;
    let value = Value { kind, bytes: buffer };
    (!value.is_null()).then_some(ColumnFill { column, value })
}

/// Whether the way to the new shape puts other values under a name. In a shared table only this sink's rows may change.
fn moves_values(old: &TargetShape, new: &TargetShape, layout: &Layout) -> bool {
    let is_filled =
        |field: &TargetColumn| layout.version.definition.column(field.id).is_some_and(|new| new.fill.is_some());
    old.fields.iter().any(|field| new.field(field.id) != new.field_named(&field.name))
        || new.fields.iter().any(|field| old.field(field.id).is_none() && is_filled(field))
}
