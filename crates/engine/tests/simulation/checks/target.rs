//! A sink's target in memory. It panics at any write that a database would refuse, or that finds no row.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use engine::delivery::SinkTarget;
use engine::delivery::errors::{missing_row, stopped};
use engine::delivery::indexes::TargetIndex;
use engine::delivery::net::Writes;
use engine::delivery::row_versions::{VersionBound, VersionWrites};
use engine::delivery::shape::{ShapeChange, TargetColumn, TargetShape};
use engine::delivery::target::{ColumnFill, HistoryTarget, RecalledState, TableCreation, TargetErasure};
use engine::delivery::target_table::{TargetContents, TargetTable};
use model::change::Seq;
use model::error::{Error, Result};
use model::jsonb::Container;
use model::layout::Layout;
use model::schema::TableName;
use model::version::TableId;

use super::rows::decode_value;
use crate::mysql::database::{ModelRow, ModelValue};

/// The values are under the names of their columns.
type TargetValues = BTreeMap<String, ModelValue>;

/// A mirror's rows stand from the first moment on.
#[derive(Clone, Debug)]
struct TargetRow {
    values: TargetValues,
    from: Seq,
    to: Option<Seq>,
}

/// This says how the target behaves.
pub struct TargetHabits {
    pub keeps_history: bool,
    pub most_tables: usize,
    /// Whether DDL and the parts of a load commit, as in MySQL.
    pub commits_ddl: bool,
    /// Users have built on the tables with these names.
    pub built_on: BTreeSet<&'static str>,
    /// The target refuses to change the table with this name.
    pub fault: Option<&'static str>,
}

#[derive(Clone, Default)]
pub struct TargetState {
    watermark: Option<Seq>,
    notes: BTreeMap<TableId, TargetTable>,
    tables: BTreeMap<TableName, Vec<TargetRow>>,
    /// Each table was last loaded at this moment.
    loads: BTreeMap<TableId, Seq>,
}

impl TargetState {
    pub fn names(&self) -> BTreeSet<&str> {
        self.tables.keys().map(|name| name.table.as_str()).collect()
    }

    pub fn vacant_names(&self) -> impl Iterator<Item = &str> {
        self.notes.values().filter(|noted| noted.is_vacant()).map(|noted| noted.shape.name.table.as_str())
    }

    /// Whether it is unsettled which table of the target is to stand for this one. It has or had another name there, or
    /// another table has or had its name.
    pub fn awaits_name(&self, table: TableId, name: &str) -> bool {
        self.notes.values().filter(|noted| !noted.is_vacant()).any(|noted| {
            let mut names = std::iter::once(&noted.shape.name).chain(&noted.former_name);
            names.any(|held| (noted.table == table) != (held.table == name))
        })
    }

    pub fn loaded_at(&self, table: &str) -> Seq {
        let noted = self.notes.values().find(|noted| noted.shape.name.table == table).unwrap();
        self.loads[&noted.table]
    }

    pub fn rows_at(&self, table: &str, moment: Seq, columns: &[&'static str]) -> Vec<ModelRow> {
        let found = self.tables.iter().find(|(name, _)| name.table == table);
        let (_, rows) = found.unwrap_or_else(|| panic!("the sink lacks {table}"));
        let standing = rows.iter().filter(|row| row.from <= moment && row.to.is_none_or(|to| moment < to));
        standing.map(|row| columns.iter().map(|&name| (name, row.values[name])).collect()).collect()
    }
}

pub struct MemoryTarget {
    committed: Rc<RefCell<TargetState>>,
    habits: Rc<RefCell<TargetHabits>>,
    state: TargetState,
}

impl MemoryTarget {
    pub fn open(committed: Rc<RefCell<TargetState>>, habits: Rc<RefCell<TargetHabits>>) -> Self {
        let state = committed.borrow().clone();
        Self { committed, habits, state }
    }

    fn require_sound(&self, name: &TableName) -> Result<()> {
        if self.habits.borrow().fault == Some(&name.table) {
            return Err(stopped(format!("{name} is out of order"), "", ""));
        }
        Ok(())
    }

    fn rows(&mut self, shape: &TargetShape) -> Result<&mut Vec<TargetRow>> {
        self.require_sound(&shape.name)?;
        Ok(self.state.tables.get_mut(&shape.name).unwrap())
    }
}

fn target_values(shape: &TargetShape, layout: &Layout, row: &[u8]) -> TargetValues {
    let value = |field: &TargetColumn| decode_value(Container(row).value(layout.slot(field.id).unwrap()));
    shape.fields.iter().map(|field| (field.name.clone(), value(field))).collect()
}

/// Finds a standing row by its key, or else by all its values.
fn position(shape: &TargetShape, rows: &[TargetRow], sought: &TargetValues) -> Option<usize> {
    let fields = if shape.key.is_empty() { Vec::from_iter(&shape.fields) } else { Vec::from_iter(shape.key_fields()) };
    let is_sought = |row: &TargetRow| fields.iter().all(|field| row.values[&field.name] == sought[&field.name]);
    rows.iter().position(|row| row.to.is_none() && is_sought(row))
}

/// Without a key, a row that was loaded with a redacted value is not found again. No other row may be missing.
fn lacking(shape: &TargetShape, rows: &[TargetRow], sought: &TargetValues) -> Error {
    let has_redacted_row = rows.iter().any(|row| row.values.values().any(|value| *value == ModelValue::Redacted));
    assert!(shape.key.is_empty() && has_redacted_row, "{} lacks {sought:?}", shape.name);
    missing_row()
}

fn insert(shape: &TargetShape, rows: &mut Vec<TargetRow>, row: TargetRow) {
    let is_twin = !shape.key.is_empty() && row.to.is_none() && position(shape, rows, &row.values).is_some();
    assert!(!is_twin, "{} has the key of {row:?}", shape.name);
    rows.push(row);
}

impl SinkTarget for MemoryTarget {
    fn recall(&mut self) -> Result<RecalledState> {
        Ok(RecalledState { watermark: self.state.watermark, tables: self.state.notes.values().cloned().collect() })
    }

    fn remember(&mut self, table: &TargetTable) -> Result<()> {
        let old = self.state.notes.insert(table.table, table.clone());
        if let TargetContents::At(moment) = table.contents
            && old.is_some_and(|old| old.contents == TargetContents::Empty)
        {
            self.state.loads.insert(table.table, moment);
        }
        Ok(())
    }

    fn forget(&mut self, table: TableId) -> Result<()> {
        self.state.notes.remove(&table);
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<()> {
        if self.habits.borrow().commits_ddl {
            self.committed.replace(self.state.clone());
        }
        Ok(())
    }

    fn commit(&mut self, seq: Seq) -> Result<()> {
        self.state.watermark = Some(seq);
        self.committed.replace(self.state.clone());
        Ok(())
    }

    fn roll_back(&mut self) -> Result<()> {
        self.state = self.committed.borrow().clone();
        Ok(())
    }

    fn ping(&mut self) -> Result<()> {
        Ok(())
    }

    fn most_tables(&self) -> usize {
        self.habits.borrow().most_tables
    }

    fn shape(&self, layout: &Layout, name: TableName) -> TargetShape {
        let fields = layout.table_order().map(|column| TargetColumn {
            id: column.id,
            name: column.name.clone(),
            kind: column.declared.clone(),
        });
        let key = layout.key.iter().map(|&slot| (layout.column(slot).id, None));
        TargetShape { name, fields: fields.collect(), key: key.collect(), tenant: None }
    }

    fn exists(&mut self, table: &TargetTable) -> Result<bool> {
        Ok(self.state.tables.contains_key(&table.shape.name))
    }

    fn partners(&mut self, _table: &TargetTable) -> Result<Vec<TargetShape>> {
        Ok(Vec::new())
    }

    fn is_in_use(&mut self, table: &TargetTable) -> Result<bool> {
        Ok(self.habits.borrow().built_on.contains(table.shape.name.table.as_str()))
    }

    fn create(&mut self, table: &mut TargetTable) -> Result<TableCreation> {
        let name = &table.shape.name;
        self.require_sound(name)?;
        if self.state.tables.contains_key(name) {
            return Ok(TableCreation::Refused(stopped(format!("{name} exists"), "", "")));
        }
        self.state.tables.insert(name.clone(), Vec::new());
        table.made = true;
        Ok(TableCreation::Ready)
    }

    fn rename(&mut self, table: &TargetTable, to: &TableName) -> Result<bool> {
        self.require_sound(&table.shape.name)?;
        if self.state.tables.contains_key(to) {
            return Ok(false);
        }
        let rows = self.state.tables.remove(&table.shape.name).unwrap();
        self.state.tables.insert(to.clone(), rows);
        Ok(true)
    }

    fn alter(&mut self, table: &TargetTable, step: &ShapeChange, fill: Option<ColumnFill<'_>>) -> Result<()> {
        let fill = fill.map_or(ModelValue::Null, |fill| decode_value(fill.value));
        for TargetRow { values, .. } in self.rows(&table.shape)? {
            match step {
                ShapeChange::Add(field, _) => _ = values.insert(field.name.clone(), fill),
                ShapeChange::Drop(field) => _ = values.remove(&field.name),
                ShapeChange::Rename(field, name) => {
                    let value = values.remove(&field.name).unwrap();
                    values.insert(name.clone(), value);
                }
                ShapeChange::SetKey(..) | ShapeChange::Retype(_) => {}
            }
        }
        Ok(())
    }

    fn drop_indexes(&mut self, _table: &TargetTable, _layout: &Layout, _wanted: &[TargetIndex]) -> Result<bool> {
        Ok(false)
    }

    fn add_indexes(&mut self, _table: &TargetTable, _layout: &Layout, _wanted: &[TargetIndex]) -> Result<bool> {
        Ok(false)
    }

    fn drop_table(&mut self, shape: &TargetShape) -> Result<()> {
        self.require_sound(&shape.name)?;
        self.state.tables.remove(&shape.name).unwrap();
        Ok(())
    }

    fn clear(&mut self, shape: &TargetShape) -> Result<()> {
        self.rows(shape)?.clear();
        Ok(())
    }

    fn write(&mut self, shape: &TargetShape, layout: &Layout, writes: &Writes) -> Result<()> {
        let rows = self.rows(shape)?;
        for values in writes.removed.iter().map(|row| target_values(shape, layout, row)) {
            let place = position(shape, rows, &values).ok_or_else(|| lacking(shape, rows, &values))?;
            rows.swap_remove(place);
        }
        for values in writes.replaced.iter().map(|row| target_values(shape, layout, row)) {
            if let Some(place) = position(shape, rows, &values) {
                rows.swap_remove(place);
            }
        }
        for values in writes.replaced.iter().chain(&writes.inserted).map(|row| target_values(shape, layout, row)) {
            insert(shape, rows, TargetRow { values, from: Seq::NONE, to: None });
        }
        Ok(())
    }

    fn as_history(&mut self) -> Option<&mut dyn HistoryTarget> {
        if self.habits.borrow().keeps_history { Some(self) } else { None }
    }
}

impl HistoryTarget for MemoryTarget {
    fn end_versions(&mut self, shape: &TargetShape, to: VersionBound) -> Result<()> {
        for row in self.rows(shape)?.iter_mut().filter(|row| row.to.is_none()) {
            assert!(row.from <= to.seq, "{row:?} ends at {}", to.seq);
            row.to = Some(to.seq);
        }
        Ok(())
    }

    fn write_versions(&mut self, shape: &TargetShape, layout: &Layout, writes: &VersionWrites) -> Result<()> {
        let rows = self.rows(shape)?;
        for ended in &writes.ended {
            let values = target_values(shape, layout, &ended.row);
            match position(shape, rows, &values) {
                Some(place) => {
                    assert!(rows[place].from <= ended.to.seq, "{:?} ends at {}", rows[place], ended.to.seq);
                    rows[place].to = Some(ended.to.seq);
                }
                None if shape.key.is_empty() => return Err(lacking(shape, rows, &values)),
                None => {}
            }
        }
        for new in &writes.new {
            let values = target_values(shape, layout, &new.row);
            insert(shape, rows, TargetRow { values, from: new.from.seq, to: new.to.map(|to| to.seq) });
        }
        Ok(())
    }

    fn erase(&mut self, _erasure: &TargetErasure<'_>) -> Result<()> {
        unreachable!("a redaction drops the simulated sink")
    }
}
