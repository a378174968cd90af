//! A sink's target in memory. It fails at any write that a database would refuse, or that finds no row.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use engine::delivery::SinkTarget;
use engine::delivery::net::Writes;
use engine::delivery::shape::{ShapeChange, TargetColumn, TargetShape};
use engine::delivery::target::{ColumnFill, RecalledState};
use engine::delivery::target_table::TargetTable;
use model::change::Seq;
use model::error::Result;
use model::jsonb::Container;
use model::layout::Layout;
use model::schema::TableName;
use model::version::TableId;

use super::rows::{column_named, decode_value};
use crate::mysql::database::{ModelRow, ModelValue};

/// The values are under the names of their columns.
type TargetRow = BTreeMap<String, ModelValue>;

#[derive(Clone, Default)]
pub struct TargetState {
    watermark: Option<Seq>,
    notes: BTreeMap<TableId, TargetTable>,
    tables: BTreeMap<TableName, Vec<TargetRow>>,
}

impl TargetState {
    pub fn names(&self) -> BTreeSet<&str> {
        self.tables.keys().map(|name| name.table.as_str()).collect()
    }

    pub fn rows_of(&self, table: &str) -> Vec<ModelRow> {
        let found = self.tables.iter().find(|(name, _)| name.table == table);
        let (_, rows) = found.unwrap_or_else(|| panic!("the sink lacks {table}"));
        rows.iter().map(|row| row.iter().map(|(name, value)| (column_named(name), *value)).collect()).collect()
    }
}

pub struct MemoryTarget {
    committed: Rc<RefCell<TargetState>>,
    state: TargetState,
}

impl MemoryTarget {
    pub fn open(committed: Rc<RefCell<TargetState>>) -> Self {
        let state = committed.borrow().clone();
        Self { committed, state }
    }

    fn rows(&mut self, shape: &TargetShape) -> &mut Vec<TargetRow> {
        self.state.tables.get_mut(&shape.name).unwrap()
    }
}

fn target_row(shape: &TargetShape, layout: &Layout, row: &[u8]) -> TargetRow {
    let value = |field: &TargetColumn| decode_value(Container(row).value(layout.slot(field.id).unwrap()));
    shape.fields.iter().map(|field| (field.name.clone(), value(field))).collect()
}

/// Finds a row by its key, or else by all its values.
fn position(shape: &TargetShape, rows: &[TargetRow], sought: &TargetRow) -> Option<usize> {
    let has_key_of = |row: &TargetRow| shape.key_fields().all(|field| row[&field.name] == sought[&field.name]);
    rows.iter().position(|row| if shape.key.is_empty() { row == sought } else { has_key_of(row) })
}

impl SinkTarget for MemoryTarget {
    fn recall(&mut self) -> Result<RecalledState> {
        Ok(RecalledState { watermark: self.state.watermark, tables: self.state.notes.values().cloned().collect() })
    }

    fn remember(&mut self, table: &TargetTable) -> Result<()> {
        self.state.notes.insert(table.table, table.clone());
        Ok(())
    }

    fn forget(&mut self, table: TableId) -> Result<()> {
        self.state.notes.remove(&table);
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self, seq: Seq) -> Result<()> {
        self.state.watermark = Some(seq);
        self.committed.replace(self.state.clone());
        Ok(())
    }

    fn ping(&mut self) -> Result<()> {
        Ok(())
    }

    fn shape(&self, layout: &Layout, name: TableName) -> TargetShape {
        let fields = layout.table_order().map(|column| TargetColumn {
            id: column.id,
            name: column.name.clone(),
            kind: column.declared.clone(),
        });
        let key = layout.key.iter().map(|&slot| (layout.column(slot).id, None));
        TargetShape { name, fields: fields.collect(), key: key.collect() }
    }

    fn exists(&mut self, table: &TargetTable) -> Result<bool> {
        Ok(self.state.tables.contains_key(&table.shape.name))
    }

    fn partners(&mut self, _table: &TargetTable) -> Result<Vec<TargetShape>> {
        Ok(Vec::new())
    }

    fn create(&mut self, table: &mut TargetTable) -> Result<()> {
        let replaced = self.state.tables.insert(table.shape.name.clone(), Vec::new());
        assert!(replaced.is_none(), "{} is created twice", table.shape.name);
        table.made = true;
        Ok(())
    }

    fn rename(&mut self, table: &TargetTable, to: &TableName) -> Result<bool> {
        if self.state.tables.contains_key(to) {
            return Ok(false);
        }
        let rows = self.state.tables.remove(&table.shape.name).unwrap();
        self.state.tables.insert(to.clone(), rows);
        Ok(true)
    }

    fn alter(&mut self, shape: &TargetShape, step: &ShapeChange, fill: Option<ColumnFill<'_>>) -> Result<()> {
        let fill = fill.map_or(ModelValue::Null, |fill| decode_value(fill.value));
        for row in self.rows(shape) {
            match step {
                ShapeChange::Add(field, _) => _ = row.insert(field.name.clone(), fill),
                ShapeChange::Drop(field) => _ = row.remove(&field.name),
                ShapeChange::Rename(field, name) => {
                    let value = row.remove(&field.name).unwrap();
                    row.insert(name.clone(), value);
                }
                ShapeChange::DropKey | ShapeChange::AddKey(_) | ShapeChange::Retype(_) => {}
            }
        }
        Ok(())
    }

    fn drop_table(&mut self, shape: &TargetShape) -> Result<()> {
        self.state.tables.remove(&shape.name).unwrap();
        Ok(())
    }

    fn clear(&mut self, shape: &TargetShape) -> Result<()> {
        self.rows(shape).clear();
        Ok(())
    }

    fn write(&mut self, shape: &TargetShape, layout: &Layout, writes: &Writes) -> Result<()> {
        let name = &shape.name;
        let rows = self.rows(shape);
        for row in writes.removed.iter().map(|row| target_row(shape, layout, row)) {
            let place = position(shape, rows, &row).unwrap_or_else(|| panic!("{name} lacks {row:?}"));
            rows.swap_remove(place);
        }
        for row in writes.replaced.iter().map(|row| target_row(shape, layout, row)) {
            if let Some(place) = position(shape, rows, &row) {
                rows.swap_remove(place);
            }
            rows.push(row);
        }
        for row in writes.inserted.iter().map(|row| target_row(shape, layout, row)) {
            assert!(shape.key.is_empty() || position(shape, rows, &row).is_none(), "{name} has the key of {row:?}");
            rows.push(row);
        }
        Ok(())
    }
}
