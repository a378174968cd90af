//! Tables of integers, with InnoDB's keys and cascades.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

pub const DATABASE: &str = "shop";
pub const TABLE_NAMES: [&str; 5] = ["t1", "t2", "t3", "t4", "t5"];

/// Ids are few, so a key is often used again. Foreign keys refer to this column.
pub const ID: &str = "id";
/// Each new row gets a new serial, unless it is the duplicate of another.
pub const SERIAL: &str = "serial";
pub const PARENT: &str = "parent";
/// Each write gives this column a new value. It is the one that is redacted.
pub const TOKEN: &str = "token";
pub const FIXED_COLUMNS: [&str; 4] = [ID, SERIAL, PARENT, TOKEN];
/// DDL adds and drops these.
pub const OPTIONAL_COLUMNS: [&str; 2] = ["a", "extra"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ModelValue {
    Null,
    Int(i32),
    /// Only an answer of the engine holds this.
    Redacted,
}

pub type ModelRow = BTreeMap<&'static str, ModelValue>;

/// This number stays with a table through renames, and is never used again.
pub type TableNumber = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelAction {
    Restrict,
    Cascade,
    SetNull,
}

impl ModelAction {
    fn sql(self) -> &'static str {
        match self {
            Self::Restrict => "RESTRICT",
            Self::Cascade => "CASCADE",
            Self::SetNull => "SET NULL",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModelForeignKey {
    pub column: &'static str,
    pub parent: TableNumber,
    pub on_delete: ModelAction,
    pub on_update: ModelAction,
}

#[derive(Clone, Debug)]
pub struct ModelTable {
    pub number: TableNumber,
    pub name: &'static str,
    /// This is the index of the log entry with the last DDL on the table.
    pub defined_at: usize,
    /// This is the index of the entry that created or last truncated it.
    pub emptied_at: usize,
    pub columns: Vec<&'static str>,
    pub key: &'static [&'static str],
    pub foreign_key: Option<ModelForeignKey>,
    pub rows: Vec<ModelRow>,
}

impl ModelTable {
    pub fn key_of(&self, row: &ModelRow) -> Vec<ModelValue> {
        self.key.iter().map(|column| row[column]).collect()
    }

    fn has_unique_keys(&self) -> bool {
        let mut keys = BTreeSet::new();
        self.key.is_empty() || self.rows.iter().all(|row| keys.insert(self.key_of(row)))
    }
}

pub fn is_nullable(column: &str) -> bool {
    column != ID && column != SERIAL
}

#[derive(Clone, Debug)]
pub struct ModelChange {
    pub table: TableNumber,
    pub before: Option<ModelRow>,
    pub after: Option<ModelRow>,
    /// A cascade is not logged.
    pub is_cascade: bool,
}

/// A clone shares the tables that do not change, so every state can be kept.
#[derive(Clone, Default)]
pub struct ModelDatabase {
    tables: BTreeMap<TableNumber, Rc<ModelTable>>,
}

impl ModelDatabase {
    pub fn tables(&self) -> impl ExactSizeIterator<Item = &ModelTable> {
        self.tables.values().map(Rc::as_ref)
    }

    pub fn get(&self, table: TableNumber) -> Option<&ModelTable> {
        self.tables.get(&table).map(Rc::as_ref)
    }

    pub fn named(&self, name: &str) -> Option<&ModelTable> {
        self.tables().find(|table| table.name == name)
    }

    pub fn edit(&mut self, table: TableNumber) -> &mut ModelTable {
        Rc::make_mut(self.tables.get_mut(&table).unwrap())
    }

    pub fn insert(&mut self, table: ModelTable) {
        self.tables.insert(table.number, Rc::new(table));
    }

    pub fn remove(&mut self, table: TableNumber) {
        self.tables.remove(&table);
    }

    /// The tables that refer to this one, which may be among them.
    pub fn children(&self, parent: TableNumber) -> Vec<(TableNumber, ModelForeignKey)> {
        let keys = self.tables().filter_map(|table| Some((table.number, table.foreign_key?)));
        keys.filter(|(_, key)| key.parent == parent).collect()
    }

    /// Whether all keys and foreign keys hold. MySQL rolls back a statement after which they do not.
    pub fn is_consistent(&self) -> bool {
        self.tables().all(|table| table.has_unique_keys() && self.has_all_parents(table))
    }

    fn has_all_parents(&self, child: &ModelTable) -> bool {
        let Some(key) = child.foreign_key else { return true };
        let Some(parent) = self.get(key.parent).filter(|parent| parent.key == [ID]) else { return false };
        let exists = |id| id == ModelValue::Null || parent.rows.iter().any(|row| row[ID] == id);
        child.rows.iter().all(|row| exists(row[key.column]))
    }

    /// Makes the change and all that it cascades into, and appends them to `made`.
    pub fn apply(&mut self, change: ModelChange, made: &mut Vec<ModelChange>) {
        let rows = &mut self.edit(change.table).rows;
        if let Some(before) = &change.before {
            let place = rows.iter().position(|row| row == before).unwrap();
            rows.remove(place);
        }
        rows.extend(change.after.clone());

        let table = change.table;
        let old_id = change.before.as_ref().map(|row| row[ID]);
        let new_id = change.after.as_ref().map(|row| row[ID]);
        made.push(change);
        if let Some(old_id) = old_id.filter(|_| old_id != new_id) {
            self.cascade(table, old_id, new_id, made);
        }
    }

    fn cascade(
        &mut self,
        parent: TableNumber,
        old_id: ModelValue,
        new_id: Option<ModelValue>,
        made: &mut Vec<ModelChange>,
    ) {
        for (child, key) in self.children(parent) {
            let action = if new_id.is_some() { key.on_update } else { key.on_delete };
            let new_value = match action {
                ModelAction::Restrict => continue,
                ModelAction::Cascade => new_id,
                ModelAction::SetNull => Some(ModelValue::Null),
            };
            while let Some(before) = self.tables[&child].rows.iter().find(|row| row[key.column] == old_id).cloned() {
                let after = new_value.map(|value| {
                    let mut after = before.clone();
                    after.insert(key.column, value);
                    after
                });
                self.apply(ModelChange { table: child, before: Some(before), after, is_cascade: true }, made);
            }
        }
    }

    /// This serves both as the logged statement and as the text of `SHOW CREATE TABLE`.
    pub fn create_table_sql(&self, table: &ModelTable) -> String {
        let mut items = Vec::new();
        for column in &table.columns {
            items.push(format!("`{column}` int{}", if is_nullable(column) { "" } else { " NOT NULL" }));
        }
        if !table.key.is_empty() {
            items.push(format!("PRIMARY KEY ({})", table.key.join(", ")));
        }
        items.push(format!("KEY by_id ({ID}), KEY by_parent ({PARENT})"));
        items.extend(self.foreign_key_sql(table));
        format!("CREATE TABLE {} ({}) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4", table.name, items.join(", "))
    }

    pub fn foreign_key_sql(&self, table: &ModelTable) -> Option<String> {
        let key = table.foreign_key?;
        Some(format!(
            "CONSTRAINT fk{} FOREIGN KEY ({}) REFERENCES {} ({ID}) ON DELETE {} ON UPDATE {}",
            table.number,
            key.column,
            self.tables[&key.parent].name,
            key.on_delete.sql(),
            key.on_update.sql(),
        ))
    }
}
