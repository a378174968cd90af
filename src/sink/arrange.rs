//! The first half of a round: drops, renames, creates and alters the target's tables, to be as the source's were at
//! the round's end. Rows that could not come through that are removed, to be loaded again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use engine::delivery::held::{TargetContents, TargetTable};
use engine::delivery::shape::{ShapeChange, TargetColumn, TargetShape};
use model::change::{Op, Seq};
use model::jsonb::{Value, write_json};
use model::layout::Layout;
use model::schema::TableName;
use model::version::{SchemaState, TableId};

use super::target::stopped;
use super::{Delivery, Result};

pub type Layouts = BTreeMap<TableId, Arc<Layout>>;

impl Delivery {
    /// Returns those of the tables that are ready for their rows.
    pub(super) fn arrange(&mut self, tables: &BTreeSet<TableId>, to: Seq) -> Result<Layouts> {
        let layouts = tables.iter().filter_map(|&table| Some((table, self.layout_at(table, to)?)));
        let mut wanted: Layouts =
            layouts.filter(|(_, layout)| layout.version.captured && self.tables.has(&layout.version.name)).collect();
        let gone = tables.iter().filter(|table| !wanted.contains_key(table));
        for held in Vec::from_iter(gone.filter_map(|table| self.held.get(table).cloned())) {
            self.release(held, &wanted, to)?;
        }
        self.rename(&wanted)?;
        for (table, layout) in wanted.clone() {
            (self.pulse)();
            if let Some(held) = self.held.get(&table).filter(|_| !self.is_resumed)
                && !self.target.exists(held)?
            {
                self.reload(table, "Its table in the target is gone.")?;
            }
            match self.held.get(&table).cloned() {
                _ if !self.is_ready(&layout, to) => self.postpone(table).map(|()| _ = wanted.remove(&table))?,
                Some(held) => self.reshape(held, &layout, to)?,
                None => self.create(&layout)?,
            }
        }
        Ok(wanted)
    }

    fn is_ready(&self, layout: &Layout, to: Seq) -> bool {
        let (table, options) = (layout.version.table, &self.sink.options);
        let is_loaded = self.held.get(&table).is_some_and(|held| held.contents != TargetContents::Empty);
        if options.is_exact() || (options.snapshot && !is_loaded) {
            self.span_at(table, to).is_some_and(|span| span.answers(to))
        } else {
            layout.version.schema_state == SchemaState::Known
        }
    }

    /// A table that takes the name of one that has gone, as in an online schema change, also takes its place in the
    /// target, where users may have indexes and grants on it.
    fn release(&mut self, held: TargetTable, wanted: &Layouts, to: Seq) -> Result<()> {
        let is_heir = |layout: &&Arc<Layout>| {
            layout.version.name == held.origin && !self.held.contains_key(&layout.version.table)
        };
        let (table, is_exact) = (held.table, self.sink.options.is_exact());
        let is_excluded =
            self.layout_at(table, to).is_some_and(|now| !now.version.captured && now.version.name == held.origin);
        match wanted.values().find(is_heir) {
            Some(heir) if !self.is_ready(heir, to) => self.postpone(table),
            Some(heir) => {
                let mut held = if is_exact { self.empty(held)? } else { held };
                held.shape.match_by_name(&self.target.shape(heir, held.shape.name.clone()));
                let copied = self.span_at(heir.version.table, to).and_then(|span| span.copied).unwrap_or(to);
                self.forget(table)?;
                self.hold(TargetTable { table: heir.version.table, copied, ..held })
            }
            // MySQL still has the table, so the target must not lose its rows.
            None if is_excluded => {
                let contents = held.moment(self.seq).map_or(TargetContents::Empty, TargetContents::Left);
                self.hold(TargetTable { contents, ..held })
            }
            // What became of it after it was left out is nothing to this sink.
            None if held.is_left() => Ok(()),
            None if self.sink.options.skips(Op::Drop) => {
                self.left.insert(table);
                Ok(())
            }
            None => self.vacate(held).and_then(|()| self.forget(table)),
        }
    }

    /// Of a table that others write to, or that was there before, only the sink's own rows go.
    fn vacate(&mut self, held: TargetTable) -> Result<()> {
        if !self.target.exists(&held)? {
            Ok(())
        } else if held.made && self.target.partners(&held)?.is_empty() {
            self.target.drop_table(&held.shape)
        } else if self.sink.options.is_exact() {
            self.empty(held).map(drop)
        } else {
            Ok(())
        }
    }

    /// Has the table created and loaded anew.
    fn reload(&mut self, table: TableId, why: &str) -> Result<()> {
        match self.held.get(&table).filter(|_| !self.sink.options.snapshot) {
            Some(held) => Err(stopped(
                format!("cannot go on with {}", held.shape.name),
                format!("{why} The sink loads no tables, as its option snapshot is off."),
                "Put the table right in the target, or drop the sink and add it again.",
            )),
            None => self.forget(table),
        }
    }

    /// Names may go round in a circle, which one table then leaves for a while.
    fn rename(&mut self, wanted: &Layouts) -> Result<()> {
        let mut moves = Vec::new();
        for (table, layout) in wanted {
            let Some(held) = self.held.get(table).cloned() else { continue };
            let name = self.name_for(layout);
            if name != held.shape.name && !self.sink.options.skips(Op::Rename) {
                moves.push((*table, name));
            }
            self.hold(TargetTable { origin: layout.version.name.clone(), ..held })?;
        }
        while !moves.is_empty() {
            let is_free = |name: &TableName| moves.iter().all(|(table, _)| self.held[table].shape.name != *name);
            let (table, name) = match moves.iter().position(|(_, name)| is_free(name)) {
                Some(index) => moves.remove(index),
                None => {
                    let is_in_the_way = |table: &&TableId| self.held[*table].shape.name == moves[0].1;
                    let table = *moves.iter().map(|(table, _)| table).find(is_in_the_way).unwrap_or(&moves[0].0);
                    let aside = format!("mysql_cdc_moved_{}_{}", self.sink.id.0, table.0);
                    (table, TableName::new(&self.held[&table].shape.name.database, aside))
                }
            };
            let mut held = self.held[&table].clone();
            if self.target.rename(&held, &name)? {
                held.shape.name = name;
                self.hold(held)?;
            } else {
                if self.sink.options.snapshot {
                    self.vacate(held)?;
                }
                self.reload(table, &format!("It cannot be renamed to {name}."))?;
                moves.retain(|(other, _)| *other != table);
            }
        }
        Ok(())
    }

    fn name_for(&self, layout: &Layout) -> TableName {
        self.target.shape(layout, self.sink.options.rename.target_of(&layout.version.name)).name
    }

    fn create(&mut self, layout: &Layout) -> Result<()> {
        let mut held = TargetTable {
            table: layout.version.table,
            origin: layout.version.name.clone(),
            shape: self.target.shape(layout, self.name_for(layout)),
            contents: if self.sink.options.snapshot { TargetContents::Empty } else { TargetContents::InStep },
            made: false,
            copied: Seq::NONE,
        };
        self.target.create(&mut held)?;
        self.hold(held)
    }

    fn reshape(&mut self, mut held: TargetTable, layout: &Layout, to: Seq) -> Result<()> {
        let options = &self.sink.options;
        let (is_exact, name) = (options.is_exact(), held.shape.name.clone());
        let wanted = if options.skips(Op::Alter) { held.shape.clone() } else { self.target.shape(layout, name) };
        let partners = if held.shape.next_step(&wanted).is_some() { self.target.partners(&held)? } else { Vec::new() };
        let is_shared = !partners.is_empty();
        let is_stale = match is_exact {
            true => {
                held.is_left()
                    || self.loses_rows(&held, layout, to)
                    || (is_shared && moves_values(&held.shape, &wanted, layout))
            }
            false => self.was_truncated(held.table, to) && !self.sink.options.skips(Op::Truncate),
        };
        if is_stale {
            held = self.empty(held)?;
        } else if held.is_left() {
            held.contents = TargetContents::InStep;
        }
        if is_shared && is_exact {
            held.shape.match_by_name(&wanted);
        }
        while let Some(step) = held.shape.next_step(&wanted) {
            let (mut bytes, column) = (Vec::new(), added(&step).and_then(|id| layout.version.definition.column(id)));
            let kind = column.and_then(|column| write_json(column.fill.as_deref()?, &mut bytes));
            let fill = column.zip(kind.map(|kind| Value { kind, bytes: &bytes }));
            let is_used = |field: &TargetColumn| partners.iter().any(|other| other.field_named(&field.name).is_some());
            if !matches!(&step, ShapeChange::Drop(field) if is_used(field)) {
                self.target.alter(&held.shape, &step, fill.filter(|(_, value)| !value.is_null() && !is_shared))?;
            }
            held.shape.take(step);
            self.hold(held.clone())?;
        }
        self.hold(held)
    }

    /// Whether the rows that the target has are of no use for those of the new version. MySQL's conversions are never
    /// imitated, so that holds for any change of type that the history did not derive.
    fn loses_rows(&self, held: &TargetTable, new: &Layout, to: Seq) -> bool {
        let Some(from) = held.moment(self.seq) else { return false };
        self.layout_at(held.table, from).is_some_and(|old| {
            let retyped = || {
                let kind_now = |id| new.version.definition.column(id).map(|column| &column.kind);
                old.columns().any(|column| kind_now(column.id).is_some_and(|kind| *kind != column.kind))
            };
            old.version.keyspace != new.version.keyspace || (retyped() && !self.is_unbroken(held.table, from, to))
        })
    }

    fn was_truncated(&self, table: TableId, to: Seq) -> bool {
        let (id, from) = (self.source.id, self.seq);
        let recent = id.versions_of(table).take_while(|version| version.since > from);
        let mut markers = recent.filter(|version| version.since <= to).flat_map(|version| id.changes_at(version.since));
        markers.any(|marker| marker.op == Op::Truncate)
    }
}

fn added(step: &ShapeChange) -> Option<model::schema::ColumnId> {
    if let ShapeChange::Add(field, _) = step { Some(field.id) } else { None }
}

/// Whether the way to the new shape puts other values under a name. In a shared table only this sink's rows may change.
fn moves_values(old: &TargetShape, new: &TargetShape, layout: &Layout) -> bool {
    let is_filled =
        |field: &TargetColumn| layout.version.definition.column(field.id).is_some_and(|new| new.fill.is_some());
    old.fields.iter().any(|field| new.field(field.id) != new.field_named(&field.name))
        || new.fields.iter().any(|field| old.field(field.id).is_none() && is_filled(field))
}
