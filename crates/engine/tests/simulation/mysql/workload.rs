//! Makes up transactions and DDL. It tries each on a copy of the database, and keeps only what MySQL would accept.

use fastrand::Rng;

use super::database::{
    FIXED_COLUMNS, ID, ModelAction, ModelChange, ModelDatabase, ModelForeignKey, ModelRow, ModelTable, ModelValue,
    OPTIONAL_COLUMNS, PARENT, SERIAL, TABLE_NAMES, TOKEN, TableNumber,
};

/// Most tables are keyed by their id, as only those can be parents.
const KEYS: [&[&str]; 7] = [&[ID], &[ID], &[ID], &[ID], &[SERIAL], &[ID, SERIAL], &[]];

pub struct Workload {
    dice: Rng,
    /// Ids lie below this.
    id_limit: i32,
    has_foreign_keys: bool,
    last_value: i32,
    last_table: TableNumber,
}

impl Workload {
    pub fn new(mut dice: Rng) -> Self {
        let id_limit = dice.choice([4, 8, 8, 16, 40]).unwrap();
        let has_foreign_keys = dice.u8(..3) > 0;
        Self { dice, id_limit, has_foreign_keys, last_value: 0, last_table: 0 }
    }

    fn new_value(&mut self) -> i32 {
        self.last_value += 1;
        self.last_value
    }

    // Rows.

    /// Changes a few rows of any tables. Returns the changes, cascades included.
    pub fn transaction(&mut self, database: &mut ModelDatabase) -> Vec<ModelChange> {
        let mut made = Vec::new();
        for _ in 0..self.dice.choice([1, 1, 2, 3, 5]).unwrap() {
            let Some(table) = self.dice.choice(database.tables()) else { break };
            let change = self.change(database, table);
            made.extend(try_change(database, change));
        }
        made
    }

    /// Inserts up to so many rows into a table.
    pub fn fill(&mut self, database: &mut ModelDatabase, table: TableNumber, rows: usize) -> Vec<ModelChange> {
        let mut made = Vec::new();
        for _ in 0..rows {
            let row = self.new_row(database, database.get(table).unwrap());
            made.extend(try_change(database, ModelChange { table, before: None, after: Some(row), is_cascade: false }));
        }
        made
    }

    pub fn rows_for_new_table(&mut self) -> usize {
        self.dice.usize(1..=self.id_limit as usize)
    }

    fn change(&mut self, database: &ModelDatabase, table: &ModelTable) -> ModelChange {
        let (before, after) = match (self.dice.choice(&table.rows), self.dice.u8(..10)) {
            (None, _) | (_, 0..3) => (None, Some(self.new_row(database, table))),
            (Some(row), 3) if table.key.is_empty() => (None, Some(row.clone())),
            (Some(row), 3..6) => (Some(row.clone()), None),
            (Some(row), _) => {
                let mut after = row.clone();
                let column = *self.dice.choice(&table.columns).unwrap();
                for column in [column, if self.dice.u8(..4) == 0 { ID } else { TOKEN }, TOKEN] {
                    after.insert(column, self.value_for(database, table, column));
                }
                (Some(row.clone()), Some(after))
            }
        };
        ModelChange { table: table.number, before, after, is_cascade: false }
    }

    /// Changes one row and keeps its id, in a table that no foreign key touches.
    pub fn lone_change(&mut self, database: &mut ModelDatabase) -> Option<ModelChange> {
        let table = self.dice.choice(database.tables())?;
        if table.foreign_key.is_some() || !database.children(table.number).is_empty() {
            return None;
        }
        let mut change = self.change(database, table);
        if let (Some(before), Some(after)) = (&change.before, &mut change.after) {
            after.insert(ID, before[ID]);
        }
        try_change(database, change).pop()
    }

    /// Changes a table by a statement that is logged in place of its rows.
    pub fn statement(&mut self, database: &mut ModelDatabase) -> Option<String> {
        let number = self.dice.choice(database.tables())?.number;
        let value = self.new_value();
        let table = database.edit(number);
        for row in &mut table.rows {
            row.insert(TOKEN, ModelValue::Int(value));
        }
        Some(format!("UPDATE {} SET {TOKEN} = {value}", table.name))
    }

    fn new_row(&mut self, database: &ModelDatabase, table: &ModelTable) -> ModelRow {
        table.columns.iter().map(|&column| (column, self.value_for(database, table, column))).collect()
    }

    fn value_for(&mut self, database: &ModelDatabase, table: &ModelTable, column: &str) -> ModelValue {
        let parent = table.foreign_key.filter(|key| key.column == column).and_then(|key| database.get(key.parent));
        let parent_row = parent.and_then(|parent| self.dice.choice(&parent.rows));
        match (column, parent_row) {
            (PARENT, Some(_)) if self.dice.u8(..6) == 0 => ModelValue::Null,
            (_, Some(row)) => row[ID],
            (PARENT, None) => ModelValue::Null,
            (ID, None) => ModelValue::Int(self.dice.i32(0..self.id_limit)),
            _ => ModelValue::Int(self.new_value()),
        }
    }

    // DDL. `at` is the index that its log entry is going to have. After `None` the database is of no use.

    pub fn ddl(&mut self, database: &mut ModelDatabase, at: usize) -> Option<String> {
        let table = self.dice.choice(database.tables()).map(|table| table.number);
        let Some(table) = table.filter(|_| self.dice.u8(..6) > 0) else {
            return self.create_table(database, at).map(|(_, text)| text);
        };
        database.edit(table).defined_at = at;
        let text = match self.dice.u8(..9) {
            0..3 => self.add_or_drop_column(database.edit(table)),
            3 => self.rename(database, table, at)?,
            4 => truncate(database, table, at)?,
            5 => drop_table(database, table),
            6 | 7 => self.change_key(database.edit(table))?,
            _ => self.add_or_drop_foreign_key(database, table)?,
        };
        database.is_consistent().then_some(text)
    }

    pub fn create_table(&mut self, database: &mut ModelDatabase, at: usize) -> Option<(TableNumber, String)> {
        let name = TABLE_NAMES.into_iter().find(|name| database.named(name).is_none())?;
        self.last_table += 1;
        let number = self.last_table;
        database.insert(ModelTable {
            number,
            name,
            defined_at: at,
            emptied_at: at,
            columns: FIXED_COLUMNS.to_vec(),
            key: self.dice.choice(KEYS).unwrap(),
            foreign_key: None,
            rows: Vec::new(),
        });
        if self.dice.u8(..4) > 0 {
            database.edit(number).foreign_key = self.foreign_key(database, number);
        }
        Some((number, database.create_table_sql(database.get(number)?)))
    }

    /// A parent is the table itself or an older one, so only a tree has a circle.
    fn foreign_key(&mut self, database: &ModelDatabase, child: TableNumber) -> Option<ModelForeignKey> {
        use ModelAction::{Cascade, Restrict, SetNull};
        if !self.has_foreign_keys {
            return None;
        }
        let parents = database.tables().filter(|table| table.key == [ID] && table.number <= child);
        let parent = self.dice.choice(Vec::from_iter(parents))?.number;
        let column = if parent != child && self.dice.u8(..3) == 0 { ID } else { PARENT };
        let actions = [Cascade, Cascade, Cascade, Restrict, if column == ID { Cascade } else { SetNull }];
        let on_delete = self.dice.choice(actions)?;
        // InnoDB refuses an update that would cascade into its own table.
        let on_update = if parent == child { Restrict } else { self.dice.choice(actions)? };
        Some(ModelForeignKey { column, parent, on_delete, on_update })
    }

    fn add_or_drop_foreign_key(&mut self, database: &mut ModelDatabase, number: TableNumber) -> Option<String> {
        let table = database.edit(number);
        let name = table.name;
        if table.foreign_key.take().is_some() {
            return Some(format!("ALTER TABLE {name} DROP FOREIGN KEY fk{number}"));
        }
        database.edit(number).foreign_key = self.foreign_key(database, number);
        Some(format!("ALTER TABLE {name} ADD {}", database.foreign_key_sql(database.get(number)?)?))
    }

    fn add_or_drop_column(&mut self, table: &mut ModelTable) -> String {
        let column = self.dice.choice(OPTIONAL_COLUMNS).unwrap();
        if table.columns.contains(&column) {
            table.columns.retain(|other| *other != column);
            for row in &mut table.rows {
                row.remove(column);
            }
            return format!("ALTER TABLE {} DROP COLUMN {column}", table.name);
        }
        let (default, value) = match self.new_value() {
            number if self.dice.bool() => (number.to_string(), ModelValue::Int(number)),
            _ => ("NULL".to_owned(), ModelValue::Null),
        };
        let place = self.dice.usize(..table.columns.len());
        let after = table.columns[place];
        table.columns.insert(place + 1, column);
        for row in &mut table.rows {
            row.insert(column, value);
        }
        format!("ALTER TABLE {} ADD COLUMN {column} INT DEFAULT {default} AFTER `{after}`", table.name)
    }

    /// If the new name is taken, the two tables swap names.
    fn rename(&mut self, database: &mut ModelDatabase, table: TableNumber, at: usize) -> Option<String> {
        let old = database.get(table)?.name;
        let new = self.dice.choice(TABLE_NAMES).filter(|new| *new != old)?;
        let other = database.named(new).map(|other| other.number);
        database.edit(table).name = new;
        let Some(other) = other else { return Some(format!("RENAME TABLE {old} TO {new}")) };
        let other = database.edit(other);
        other.name = old;
        other.defined_at = at;
        Some(format!("RENAME TABLE {old} TO swap, {new} TO {old}, swap TO {new}"))
    }

    fn change_key(&mut self, table: &mut ModelTable) -> Option<String> {
        let key = self.dice.choice(KEYS).filter(|key| *key != table.key)?;
        let mut items = Vec::new();
        if !table.key.is_empty() {
            items.push("DROP PRIMARY KEY".to_owned());
        }
        if !key.is_empty() {
            items.push(format!("ADD PRIMARY KEY ({})", key.join(", ")));
        }
        table.key = key;
        Some(format!("ALTER TABLE {} {}", table.name, items.join(", ")))
    }
}

/// Returns the change with its cascades, or nothing if it would break a key or a foreign key.
fn try_change(database: &mut ModelDatabase, change: ModelChange) -> Vec<ModelChange> {
    let mut changed = database.clone();
    let mut made = Vec::new();
    changed.apply(change, &mut made);
    if !changed.is_consistent() {
        return Vec::new();
    }
    *database = changed;
    made
}

fn truncate(database: &mut ModelDatabase, number: TableNumber, at: usize) -> Option<String> {
    if database.children(number).iter().any(|(child, _)| *child != number) {
        return None;
    }
    let table = database.edit(number);
    table.rows.clear();
    table.emptied_at = at;
    Some(format!("TRUNCATE TABLE {}", table.name))
}

fn drop_table(database: &mut ModelDatabase, number: TableNumber) -> String {
    let text = format!("DROP TABLE {}", database.edit(number).name);
    database.remove(number);
    text
}
