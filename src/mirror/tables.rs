//! The mirror's DDL. The table `mysql_cdc.mirror` lists the relations that each sink made.

use engine::delivery::SinkId;
use engine::delivery::errors::stopped;
use engine::delivery::shape::{KeyPart, ShapeChange, TargetColumn, TargetShape};
use engine::delivery::target::ColumnFill;
use engine::delivery::target_table::TargetTable;
use model::error::Result;
use model::schema::TableName;
use pgrx::pg_sys::Oid;

use super::sql::{comma_list, converter, qualified};
use crate::fdw::naming::identifier;
use crate::ffi::datum::Cell;
use crate::ffi::spi;
use crate::ffi::statement::RowBatch;

/// So many bytes of a table's name go into that of its key, which leaves room for the suffix.
const KEY_NAME_STEM: usize = 49;

#[derive(PartialEq, Eq)]
enum NameHolder {
    Nobody,
    ThisSink,
    Other,
}

pub struct MirrorTables {
    pub sink: SinkId,
    pub owner: Oid,
}

impl MirrorTables {
    fn run(&self, sql: &str) {
        RowBatch::with(self.owner, &[], |batch| batch.run(sql));
    }

    fn holder(&self, name: &TableName) -> NameHolder {
        let sql = "SELECT EXISTS (SELECT FROM mysql_cdc.mirror WHERE (sink_id, relation) = ($1, r))::text
                   FROM to_regclass($2) r WHERE r IS NOT NULL";
        match spi::text(sql, &[Cell::Int(self.sink.0), Cell::text(qualified(name))]).as_deref() {
            None => NameHolder::Nobody,
            Some("true") => NameHolder::ThisSink,
            Some(_) => NameHolder::Other,
        }
    }

    pub fn is_own(&self, name: &TableName) -> bool {
        self.holder(name) == NameHolder::ThisSink
    }

    /// Returns the name to use in a statement, or fails if it is not that of a table which this sink made.
    pub fn require_own(&self, name: &TableName) -> Result<String> {
        if !self.is_own(name) {
            let message = format!("the table {} is gone", qualified(name));
            return Err(stopped(message, "It was dropped or renamed.", "The sink makes it again if the name is free."));
        }
        Ok(qualified(name))
    }

    /// Makes sure that the name is free, and that its schema exists.
    fn prepare_for(&self, name: &TableName) -> Result<()> {
        if self.holder(name) != NameHolder::Nobody {
            let hint = "Drop or rename that table, or add the sink again with another name for it in rename.";
            let detail = "A sink never takes over a table, and keeps only one of the source's in each of its own.";
            return Err(stopped(format!("the table {} already exists", qualified(name)), detail, hint));
        }
        if spi::query("SELECT 'yes' FROM pg_namespace WHERE nspname = $1", &[Cell::text(&name.database)]).is_none() {
            self.run(&format!("CREATE SCHEMA {}", identifier(&name.database)));
        }
        Ok(())
    }

    /// Creates the table without its key.
    pub fn create(&self, shape: &TargetShape) -> Result<()> {
        self.prepare_for(&shape.name)?;
        let table = qualified(&shape.name);
        let columns = comma_list(shape.fields.iter().map(|field| format!("{} {}", name_of(field), field.kind)));
        // Room on each page lets most updates leave the indexes alone.
        self.run(&format!("CREATE TABLE {table} ({columns}) WITH (fillfactor = 90)"));
        let register = "INSERT INTO mysql_cdc.mirror VALUES ($1, $2::regclass)";
        spi::query(register, &[Cell::Int(self.sink.0), Cell::text(table)]);
        Ok(())
    }

    /// A table changes its schema under a passing name, since either of its own may be taken on the way.
    pub fn rename(&self, noted: &TargetTable, to: &TableName) -> Result<()> {
        self.prepare_for(to)?;
        let from = &noted.shape.name;
        let mut name = from.clone();
        if from.database != to.database {
            name.table = format!("mysql_cdc_moving_{}", noted.table.0);
            self.run(&format!("ALTER TABLE {} RENAME TO {}", qualified(from), identifier(&name.table)));
            self.run(&format!("ALTER TABLE {} SET SCHEMA {}", qualified(&name), identifier(&to.database)));
            name.database.clone_from(&to.database);
        }
        self.run(&format!("ALTER TABLE {} RENAME TO {}", qualified(&name), identifier(&to.table)));
        Ok(())
    }

    pub fn alter(&self, shape: &TargetShape, step: &ShapeChange, fill: Option<ColumnFill<'_>>) -> Result<()> {
        let table = self.require_own(&shape.name)?;
        let actions = match step {
            ShapeChange::DropKey => drop_key_actions(&table, shape),
            ShapeChange::AddKey(key) => vec![add_key_action(shape, key)],
            ShapeChange::Add(field, _) => {
                let literal = fill.and_then(|fill| self.literal(&shape.name, field, fill));
                let default = literal.as_deref().unwrap_or("NULL");
                let name = name_of(field);
                vec![format!("ADD {name} {} DEFAULT {default}", field.kind), format!("ALTER {name} DROP DEFAULT")]
            }
            ShapeChange::Drop(field) => vec![format!("DROP {}", name_of(field))],
            ShapeChange::Rename(field, to) => vec![format!("RENAME {} TO {}", name_of(field), identifier(to))],
            ShapeChange::Retype(field) => {
                vec![format!("ALTER {0} TYPE {1} USING {0}::text::{1}", name_of(field), field.kind)]
            }
        };
        for action in actions {
            self.run(&format!("ALTER TABLE {table} {action}"));
        }
        Ok(())
    }

    /// Has Postgres write the value of a new column as a literal.
    fn literal(&self, table: &TableName, field: &TargetColumn, fill: ColumnFill<'_>) -> Option<String> {
        let mut converter = converter(table, field, &fill.column.kind);
        RowBatch::with(self.owner, &[converter.target()], |batch| {
            batch.set(0, &converter.convert(fill.value));
            batch.push();
            batch.run("SELECT quote_nullable(c0) FROM batch").value
        })
    }

    pub fn drop_table(&self, name: &TableName) -> Result<()> {
        let table = self.require_own(name)?;
        spi::query("DELETE FROM mysql_cdc.mirror WHERE relation = $1::regclass", &[Cell::text(&table)]);
        self.run(&format!("DROP TABLE {table}"));
        Ok(())
    }

    /// `TRUNCATE` would show an empty table to a reader whose snapshot is older.
    pub fn clear(&self, name: &TableName) -> Result<()> {
        let table = self.require_own(name)?;
        self.run(&format!("DELETE FROM ONLY {table}"));
        Ok(())
    }
}

fn name_of(field: &TargetColumn) -> String {
    identifier(&field.name)
}

fn drop_key_actions(table: &str, shape: &TargetShape) -> Vec<String> {
    let sql = "SELECT quote_ident(conname) FROM pg_constraint WHERE conrelid = $1::regclass AND contype = 'p'";
    let mut actions = Vec::new();
    if let Some(constraint) = spi::text(sql, &[Cell::text(table)]) {
        actions.push(format!("DROP CONSTRAINT {constraint}"));
    }
    for field in shape.key_fields() {
        actions.push(format!("ALTER {} DROP NOT NULL", name_of(field)));
    }
    actions
}

fn add_key_action(shape: &TargetShape, key: &[KeyPart]) -> String {
    // Postgres's own choice of a name could be that of a table which is still to come.
    let table = &shape.name.table;
    let stem = &table[..table.floor_char_boundary(KEY_NAME_STEM)];
    let index = format!("{stem}_pkey_{:08x}", fastrand::u32(..));
    let columns = comma_list(key.iter().filter_map(|(id, _)| shape.field(*id)).map(name_of));
    format!("ADD CONSTRAINT {} PRIMARY KEY ({columns})", identifier(&index))
}
