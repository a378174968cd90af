//! DDL in the target. Each statement is left out where the table shows that it was run before.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use engine::delivery::errors::stopped;
use engine::delivery::shape::{KeyPart, ShapeChange, TargetColumn, TargetShape};
use engine::delivery::target::ColumnFill;
use engine::render::sink_rows::{TargetDialect, default_literal};
use model::error::{Error, Result};
use model::schema::{TableName, Type, quote};
use model::server::Server;
use model::value::text_literal;

use super::indexes::{drop_action, is_own};
use super::inspection::{ShownTable, shown_indexes};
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

    /// Runs one `ALTER TABLE`, and returns whether there was anything to do.
    pub fn apply(&mut self, link: &mut TargetLink, name: &TableName, actions: &[String]) -> Result<bool> {
        if !actions.is_empty() {
            self.change(link, name, &format!("ALTER TABLE {} {}", name.quoted(), actions.join(", ")))?;
        }
        Ok(!actions.is_empty())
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
        let was_taken = is_taken(step, &shown);
        if !was_taken {
            let mut actions = indexes_in_the_way(link, shape, step)?;
            actions.extend(alter_actions(dialect.server, shape, &shown, step, &fill));
            self.apply(link, &shape.name, &actions)?;
        }
        let ShapeChange::Add(field, _) = step else { return Ok(()) };
        let column = quote(&field.name);
        match fill {
            FillMethod::None => Ok(()),
            // The rows of a shard that lacks the column must not get the default.
            FillMethod::Default(_) if !was_taken => {
                let action = if field.kind.ends_with("NOT NULL") { "DROP DEFAULT" } else { "SET DEFAULT NULL" };
                self.change(link, &shape.name, &format!("ALTER TABLE {table} ALTER {column} {action}"))
            }
            FillMethod::Default(literal) | FillMethod::Update(literal) => {
                // A column with `ON UPDATE` keeps its value only if it is assigned.
                let kept = shown.self_updating_columns().map(|name| format!(", {0} = {0}", quote(name)));
                let kept = String::from_iter(kept);
                self.change(link, &shape.name, &format!("UPDATE {table} SET {column} = {literal}{kept}"))
            }
        }
    }
}

/// Whether the table shows that the step was taken before. A change of type or key is simply repeated.
fn is_taken(step: &ShapeChange, shown: &ShownTable) -> bool {
    match step {
        ShapeChange::Add(field, _) => shown.has_column(&field.name),
        ShapeChange::Drop(field) => !shown.has_column(&field.name),
        ShapeChange::Rename(field, to) => !shown.has_column(&field.name) && shown.has_column(to),
        ShapeChange::Retype(_) | ShapeChange::SetKey(..) => false,
    }
}

/// The sink's own index on a column may not fit its new type, so it is dropped, and made again afterwards.
fn indexes_in_the_way(link: &mut TargetLink, shape: &TargetShape, step: &ShapeChange) -> Result<Vec<String>> {
    let retyped = match step {
        ShapeChange::Retype(field) => std::slice::from_ref(field),
        ShapeChange::SetKey(_, fields) => fields,
        _ => return Ok(Vec::new()),
    };
    let is_retyped = |name: &String| retyped.iter().any(|field| field.name.to_lowercase() == *name);
    let mut indexes = shown_indexes(link, &shape.name)?;
    indexes.retain(|index| is_own(index) && index.parts.iter().any(|(name, _)| is_retyped(name)));
    Ok(indexes.iter().map(drop_action).collect())
}

fn alter_actions(
    server: Server,
    shape: &TargetShape,
    shown: &ShownTable,
    step: &ShapeChange,
    fill: &FillMethod,
) -> Vec<String> {
    let action = match step {
        ShapeChange::SetKey(key, fields) => {
            let mut actions = Vec::from_iter(shown.has_key().then(|| "DROP PRIMARY KEY".to_owned()));
            actions.extend(fields.iter().map(|field| format!("MODIFY {}", declaration(field))));
            actions.extend((!key.is_empty()).then(|| format!("ADD {}", key_clause(shape, key))));
            return actions;
        }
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
    };
    vec![action]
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
