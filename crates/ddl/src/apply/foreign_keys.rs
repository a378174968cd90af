//! Drops, adds and names foreign keys. They are kept in the order of their names.

use model::schema::{Definition, ForeignKey, TableName, same_name};

use super::columns::column_named;
use crate::dialect::SqlDialect;
use crate::syntax::{Clause, ForeignKeySpec, Object, TableChanges};

const MAX_FOREIGN_KEYS: usize = 1_024;

pub fn apply(old: &Definition, new: &mut Definition, table: &TableName, changes: &TableChanges) -> Option<()> {
    // Other engines read foreign keys, and ignore them.
    if new.engine != "innodb" {
        new.foreign_keys.clear();
        return Some(());
    }
    drop_keys(old, new, changes)?;
    let mut namer = ForeignKeyNamer::new(old, table, changes.dialect);
    for clause in &changes.clauses {
        if let Clause::AddForeignKey(spec) = clause
            && !is_skipped(spec, old)
        {
            add_key(new, table, spec, namer.name_for(spec)?)?;
        }
    }
    sort(&mut new.foreign_keys);
    let mut columns = new.foreign_keys.iter().flat_map(|key| &key.columns);
    let has_all_columns = columns.all(|id| new.column(*id).is_some());
    has_all_columns.then_some(())
}

fn drop_keys(old: &Definition, new: &mut Definition, changes: &TableChanges) -> Option<()> {
    for (name, if_exists) in changes.drops(Object::ForeignKey) {
        if !if_exists && !has(old, name) {
            return None;
        }
        new.foreign_keys.retain(|key| !same_name(&key.name, name));
    }
    // A constraint need not be a foreign key.
    for (name, _) in changes.drops(Object::Constraint) {
        new.foreign_keys.retain(|key| !same_name(&key.name, name));
    }
    Some(())
}

fn add_key(new: &mut Definition, table: &TableName, spec: &ForeignKeySpec, name: String) -> Option<()> {
    // With no columns named, the key refers to the parent's primary key, which is not known here.
    let names_parent_columns = spec.parent_columns.len() == spec.columns.len();
    if !names_parent_columns || new.foreign_keys.len() >= MAX_FOREIGN_KEYS || has(new, &name) {
        return None;
    }
    let mut columns = Vec::new();
    for column in &spec.columns {
        columns.push(column_named(&new.columns, column)?.id);
    }
    let parent_database = spec.parent_database.as_ref().unwrap_or(&table.database);
    new.foreign_keys.push(ForeignKey {
        name,
        columns,
        parent: TableName::new(parent_database, &spec.parent_table),
        parent_columns: spec.parent_columns.clone(),
        on_delete: spec.on_delete,
        on_update: spec.on_update,
        uncertain: false,
        restrictions: spec.restrictions.clone(),
    });
    Some(())
}

/// This names the keys that one statement adds. The server calls a nameless one `<table>_ibfk_<number>`.
struct ForeignKeyNamer {
    dialect: SqlDialect,
    is_alteration: bool,
    prefix: String,
    last_number: u64,
}

impl ForeignKeyNamer {
    fn new(old: &Definition, table: &TableName, dialect: SqlDialect) -> Self {
        let prefix = generated_prefix(&table.table);
        let numbers = old.foreign_keys.iter().filter_map(|key| key.name.strip_prefix(&prefix)?.parse::<u32>().ok());
        let last_number = numbers.max().unwrap_or(0).into();
        Self { dialect, is_alteration: !old.columns.is_empty(), prefix, last_number }
    }

    /// Returns `None` if the name is not known.
    fn name_for(&mut self, spec: &ForeignKeySpec) -> Option<String> {
        match (&spec.name, &spec.index_name) {
            (Some(name), _) => Some(name.clone()),
            (None, Some(name)) if self.dialect.server.is_mariadb() => Some(name.clone()),
            // In older MySQL the name depends on the algorithm that the server picks.
            (None, Some(_)) if !self.dialect.mysql_since(80_016) && self.is_alteration => None,
            // In newer MariaDB the names follow another scheme.
            (None, _) if self.dialect.mariadb_since(120_000) => None,
            (None, _) => {
                self.last_number += 1;
                Some(format!("{}{}", self.prefix, self.last_number))
            }
        }
    }
}

/// Whether `IF NOT EXISTS` makes nothing of the clause.
pub fn is_skipped(spec: &ForeignKeySpec, old: &Definition) -> bool {
    spec.if_not_exists && spec.name.as_ref().or(spec.index_name.as_ref()).is_some_and(|name| has(old, name))
}

pub fn has(table: &Definition, name: &str) -> bool {
    table.foreign_keys.iter().any(|key| same_name(&key.name, name))
}

pub fn rename(keys: &mut [ForeignKey], from: &str, to: &str) {
    for key in keys.iter_mut() {
        if let Some(rest) = key.name.strip_prefix(&generated_prefix(from)).filter(|rest| !rest.is_empty()) {
            key.name = generated_prefix(to) + rest;
        }
    }
    sort(keys);
}

fn generated_prefix(table: &str) -> String {
    format!("{table}_ibfk_")
}

fn sort(keys: &mut [ForeignKey]) {
    keys.sort_by(|a, b| a.name.cmp(&b.name));
}
