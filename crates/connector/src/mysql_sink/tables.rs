//! DDL in the target. Each statement is left out where the table shows that it was run before.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use engine::delivery::errors::stopped;
use engine::delivery::shape::{KeyPart, ShapeChange, TargetColumn, TargetShape};
use engine::delivery::target::ColumnFill;
use engine::render::copy::{TargetDialect, default_literal};
use model::error::{Error, Result};
use model::schema::{TableName, Type, quote};
use model::server::Server;
use model::value::text_literal;

use super::inspection::ShownTable;
use super::link::TargetLink;

/// All DDL goes through this editor, so it knows for how long an inspection of a table holds.
#[derive(Default)]
pub struct TargetTableEditor {
    shown: HashMap<TableName, ShownTable>,
}

/// This says how the existing rows get their value in a new column.
enum FillMethod {
    None,
    Default(String),
    /// The column's type takes no literal default, so an `UPDATE` follows.
    Update(String),
}

impl FillMethod {
    fn of(fill: Option<ColumnFill<'_>>, dialect: &TargetDialect, table: &TableName) -> Result<Self> {
        let Some(ColumnFill { column, value }) = fill else { return Ok(Self::None) };
        let Some(literal) = default_literal(dialect, column, value) else {
            let detail = format!("The default of {} has no literal.", column.name);
            return Err(stopped(format!("cannot add a column to {table}"), detail, ""));
        };
        Ok(match column.kind {
            Type::Text { .. } | Type::Blob { .. } | Type::Json | Type::Geometry | Type::Vector | Type::Set { .. } => {
                Self::Update(literal)
            }
            _ => Self::Default(literal),
        })
    }
}

impl TargetTableEditor {
    /// Returns the table as it was first inspected since the sink last changed it.
    pub fn shown(&mut self, link: &mut TargetLink, name: &TableName) -> Result<&ShownTable> {
        Ok(match self.shown.entry(name.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(ShownTable::require(link, name)?),
        })
    }

    fn change(&mut self, link: &mut TargetLink, name: &TableName, sql: &str) -> Result<()> {
        self.shown.remove(name);
        match link.run_long(sql) {
            Ok(_) => Ok(()),
            Err(error) => Err(Error { message: format!("cannot change the table {name}"), ..error }),
        }
    }

    fn create_database_of(&mut self, link: &mut TargetLink, name: &TableName) -> Result<()> {
        let database = text_literal(&name.database);
        let exists = format!("SELECT 1 FROM information_schema.schemata WHERE BINARY schema_name = BINARY {database}");
        if link.value(&exists)?.is_empty() {
            self.change(link, name, &format!("CREATE DATABASE IF NOT EXISTS {}", quote(&name.database)))?;
        }
        Ok(())
    }

    pub fn create(&mut self, link: &mut TargetLink, shape: &TargetShape) -> Result<()> {
        self.create_database_of(link, &shape.name)?;
        let mut parts = Vec::from_iter(shape.fields.iter().map(declaration));
        if !shape.key.is_empty() {
            parts.push(key_clause(shape, &shape.key));
        }
        let sql = format!("CREATE TABLE IF NOT EXISTS {} ({}) ENGINE = InnoDB", shape.name.quoted(), parts.join(", "));
        self.change(link, &shape.name, &sql)
    }

    pub fn rename(&mut self, link: &mut TargetLink, from: &TableName, to: &TableName) -> Result<()> {
        self.create_database_of(link, to)?;
        self.shown.remove(to);
        self.change(link, from, &format!("RENAME TABLE {} TO {}", from.quoted(), to.quoted()))
    }

    pub fn drop_table(&mut self, link: &mut TargetLink, name: &TableName) -> Result<()> {
        self.change(link, name, &format!("DROP TABLE IF EXISTS {}", name.quoted()))
    }

    pub fn alter(
        &mut self,
        link: &mut TargetLink,
        dialect: &TargetDialect,
        shape: &TargetShape,
        step: &ShapeChange,
        fill: Option<ColumnFill<'_>>,
    ) -> Result<()> {
        let table = shape.name.quoted();
        let shown = ShownTable::require(link, &shape.name)?;
        let fill = FillMethod::of(fill, dialect, &shape.name)?;
        if !is_taken(step, &shown) {
            let action = alter_action(dialect.server, shape, step, &fill);
            self.change(link, &shape.name, &format!("ALTER TABLE {table} {action}"))?;
        }
        if let ShapeChange::Add(field, _) = step
            && let FillMethod::Update(literal) = fill
        {
            // A column with `ON UPDATE` keeps its value only if it is assigned.
            let kept = String::from_iter(shown.self_updating_columns().map(|name| format!(", {0} = {0}", quote(name))));
            self.change(link, &shape.name, &format!("UPDATE {table} SET {} = {literal}{kept}", quote(&field.name)))?;
        }
        Ok(())
    }
}

/// Whether the table shows that the step was taken before. A change of type is simply repeated.
fn is_taken(step: &ShapeChange, shown: &ShownTable) -> bool {
    match step {
        ShapeChange::DropKey => !shown.has_key(),
        ShapeChange::AddKey(_) => shown.has_key(),
        ShapeChange::Add(field, _) => shown.has_column(&field.name),
        ShapeChange::Drop(field) => !shown.has_column(&field.name),
        ShapeChange::Rename(field, to) => !shown.has_column(&field.name) && shown.has_column(to),
        ShapeChange::Retype(_) => false,
    }
}

fn alter_action(server: Server, shape: &TargetShape, step: &ShapeChange, fill: &FillMethod) -> String {
    match step {
        ShapeChange::DropKey => "DROP PRIMARY KEY".to_owned(),
        ShapeChange::AddKey(key) => format!("ADD {}", key_clause(shape, key)),
        ShapeChange::Add(field, place) => {
            let default = match fill {
                FillMethod::Default(literal) => format!("DEFAULT {literal}"),
                FillMethod::None | FillMethod::Update(_) => String::new(),
            };
            let position = match place.checked_sub(1) {
                Some(before) => format!("AFTER {}", quote(&shape.fields[before].name)),
                None => "FIRST".to_owned(),
            };
            format!("ADD {} {default} {position}", declaration(field))
        }
        ShapeChange::Drop(field) => format!("DROP {}", quote(&field.name)),
        ShapeChange::Rename(field, to) if server.version < 80000 => {
            format!("CHANGE {} {} {}", quote(&field.name), quote(to), field.kind)
        }
        ShapeChange::Rename(field, to) => format!("RENAME COLUMN {} TO {}", quote(&field.name), quote(to)),
        ShapeChange::Retype(field) => format!("MODIFY {}", declaration(field)),
    }
}

fn declaration(field: &TargetColumn) -> String {
    format!("{} {}", quote(&field.name), field.kind)
}

fn key_clause(shape: &TargetShape, key: &[KeyPart]) -> String {
    let mut parts = Vec::new();
    for (id, prefix) in key {
        let Some(field) = shape.field(*id) else { continue };
        parts.push(match prefix {
            Some(length) => format!("{}({length})", quote(&field.name)),
            None => quote(&field.name),
        });
    }
    format!("PRIMARY KEY ({})", parts.join(", "))
}
