//! Takes the steps from one shape to the next.
//!
//! A plain mirror's table gets just the shape. One that also holds the rows of other tenants, or versions that have
//! ended, may have a column already, and keeps a type that is wide enough for all its rows.

use std::rc::Rc;

use engine::delivery::errors::stopped;
use engine::delivery::shape::{ShapeChange, TargetColumn, TargetShape};
use engine::delivery::target::ColumnFill;
use model::error::Result;

use super::batch::tenant_condition;
use super::catalog::{CatalogTable, CatalogTables};
use super::database::MirrorDatabase;
use super::form::TableForm;
use super::retype::ColumnRetyper;
use super::tables::{alter_table, key_clause};
use crate::postgres::names::{cut_with_suffix, identifier, text_literal};
use crate::postgres::types::{common_type, is_same_type};
use crate::postgres::values::{ValueFate, write_input};

/// Postgres prints these types otherwise than the sink writes them. So once they were text, no row would be found again.
const RESPELLED_AS_TEXT: [&str; 7] =
    ["timestamp", "timestamptz", "interval", "inet", "jsonb", "real", "double precision"];

/// Returns the name to which a column that is no longer written gives way, when another takes its name.
pub fn former_name(name: &str, number: i16) -> String {
    cut_with_suffix(name, &format!("_former_{number}"))
}

pub struct MirrorColumnEditor<'a> {
    pub database: &'a mut dyn MirrorDatabase,
    pub tables: &'a mut CatalogTables,
    pub retyper: &'a mut ColumnRetyper,
    pub form: &'a TableForm,
    pub held: Rc<CatalogTable>,
    pub shape: &'a TargetShape,
    /// Other tenants are written to the table in these shapes.
    pub partners: &'a [TargetShape],
}

impl MirrorColumnEditor<'_> {
    pub fn take(&mut self, step: &ShapeChange, fill: Option<ColumnFill<'_>>) -> Result<()> {
        match step {
            ShapeChange::Add(field, _) => self.add(field, fill),
            ShapeChange::Drop(_) if self.form.keeps_history => Ok(()),
            ShapeChange::Drop(field) => self.alter(&format!("DROP IF EXISTS {}", identifier(&field.name))),
            ShapeChange::Rename(field, name) => self.rename(field, name),
            ShapeChange::Retype(field) => self.retype(field),
            ShapeChange::SetKey(_, fields) => self.set_key(fields),
        }
    }

    /// Makes room for a new tenant.
    pub fn join(&mut self) -> Result<()> {
        if !self.held.has_key_on(&self.form.primary_key(self.shape.key_fields())) {
            self.drop_key()?;
        }
        self.shape.fields.iter().try_for_each(|field| self.add(field, None))
    }

    fn alter(&mut self, action: &str) -> Result<()> {
        alter_table(self.database, &self.held, action)?;
        self.look_again()
    }

    fn look_again(&mut self) -> Result<()> {
        self.tables.forget(&self.held.name);
        if let Some(held) = self.tables.find(self.database, &self.held.name)? {
            self.held = held;
        }
        Ok(())
    }

    fn add(&mut self, field: &TargetColumn, fill: Option<ColumnFill<'_>>) -> Result<()> {
        let name = identifier(&field.name);
        let literal = fill.and_then(literal_of);
        if !self.form.has_other_rows() || self.held.find_column(&field.name).is_none() {
            self.alter(&format!("ADD {name} {} DEFAULT {}", field.kind, literal.as_deref().unwrap_or("NULL")))?;
            return self.alter(&format!("ALTER {name} DROP DEFAULT"));
        }
        self.retype(field)?;
        let Some(literal) = literal else { return Ok(()) };
        let own_rows = tenant_condition(self.form, self.shape);
        self.database.script(&format!("UPDATE ONLY {} t SET {name} = {literal} WHERE {own_rows}", self.held.sql()))
    }

    fn rename(&mut self, field: &TargetColumn, name: &str) -> Result<()> {
        if self.is_partners(&field.name) || self.is_partners(name) {
            return self.move_own_values(field, name);
        }
        if let Some(unused) = self.held.find_column(name).filter(|_| self.form.has_other_rows()) {
            self.alter(&format!("RENAME {} TO {}", identifier(name), identifier(&former_name(name, unused.number))))?;
        }
        self.alter(&format!("RENAME {} TO {}", identifier(&field.name), identifier(name)))
    }

    fn is_partners(&self, column: &str) -> bool {
        self.partners.iter().any(|partner| partner.fields.iter().any(|field| field.name == column))
    }

    /// Renames a column for this tenant alone.
    fn move_own_values(&mut self, field: &TargetColumn, name: &str) -> Result<()> {
        if self.shape.key_fields().any(|key| key.id == field.id) {
            return Err(stopped(
                format!("cannot rename the column {} of {}", field.name, self.held.name),
                "It is part of the key, and other tenants are written to it.",
                "Give this tenant a table of its own, with mysql_cdc.alter_sink(rename => …).",
            ));
        }
        self.add(&TargetColumn { name: name.to_owned(), ..field.clone() }, None)?;
        let kind = &self.held.column(name)?.kind;
        let [old, new] = [&field.name, name].map(identifier);
        let own_rows = tenant_condition(self.form, self.shape);
        let table = self.held.sql();
        self.database
            .script(&format!("UPDATE ONLY {table} t SET {new} = {old}::{kind}, {old} = NULL WHERE {own_rows}"))?;
        if self.is_partners(&field.name) { Ok(()) } else { self.alter(&format!("DROP {old}")) }
    }

    fn retype(&mut self, field: &TargetColumn) -> Result<()> {
        let held = self.held.clone();
        let column = held.column(&field.name)?;
        let must_widen = self.form.keeps_history || !self.partners.is_empty();
        let kind = if must_widen { common_type(&column.kind, &field.kind) } else { field.kind.clone() };
        if is_same_type(&kind, &column.kind) {
            return Ok(());
        }
        let is_partners_key = self.partners.iter().any(|other| other.key_fields().any(|key| key.name == field.name));
        if kind == "text" && is_partners_key && RESPELLED_AS_TEXT.contains(&column.kind.as_str()) {
            return Err(stopped(
                format!("cannot join the tenants of {}", held.name),
                format!("Their key column {} is {} for some, and {} for others.", field.name, column.kind, field.kind),
                "Give this tenant a table of its own, with mysql_cdc.alter_sink(rename => …).",
            ));
        }
        self.retyper.retype(self.database, &held, column, &kind)?;
        self.look_again()
    }

    /// Tenants share a primary key only while they agree on its columns.
    fn set_key(&mut self, fields: &[TargetColumn]) -> Result<()> {
        let key = self.form.primary_key(fields.iter());
        let is_kept = self.held.has_key_on(&key);
        if !is_kept {
            self.drop_key()?;
        }
        fields.iter().try_for_each(|field| self.retype(field))?;
        let is_agreed = self.partners.iter().all(|other| self.form.primary_key(other.key_fields()) == key);
        if !is_kept && is_agreed && !key.is_empty() {
            self.alter(&format!("ADD {}", key_clause(&self.held.name, &key)))?;
        }
        Ok(())
    }

    /// In history mode a primary key can only be the user's.
    fn drop_key(&mut self) -> Result<()> {
        let held = self.held.clone();
        let Some(key) = held.key.as_ref().filter(|_| !self.form.keeps_history) else { return Ok(()) };
        self.alter(&format!("DROP CONSTRAINT {}", identifier(&key.name)))?;
        let of_source = held.columns.iter().filter(|column| Some(&column.name) != self.form.tenant_column.as_ref());
        for column in Vec::from_iter(of_source.filter(|column| key.numbers.contains(&column.number))) {
            self.alter(&format!("ALTER {} DROP NOT NULL", identifier(&column.name)))?;
        }
        Ok(())
    }
}

/// Returns `None` if the rows get NULL.
fn literal_of(fill: ColumnFill<'_>) -> Option<String> {
    let mut text = String::new();
    let fate = write_input(&fill.column.kind, fill.value, &mut text);
    matches!(fate, ValueFate::Exact | ValueFate::Altered).then(|| text_literal(&text))
}
