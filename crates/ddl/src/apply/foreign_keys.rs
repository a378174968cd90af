//! Drops, adds and names foreign keys. They are kept in the order of their names.

use model::schema::{Definition, ForeignKey, TableName};

use super::{column_named, drops};
use crate::syntax::{Changes, Clause, ForeignKeySpec, Object, same_name};

const MAX_FOREIGN_KEYS: usize = 1_024;

pub fn apply(old: &Definition, new: &mut Definition, table: &TableName, changes: &Changes) -> Option<()> {
    // Other engines read foreign keys, and ignore them.
    if new.engine != "innodb" {
        new.foreign_keys.clear();
        return Some(());
    }
    let constraints = drops(changes, Object::Constraint).map(|(name, _)| (name, true));
    for (name, if_exists) in drops(changes, Object::ForeignKey).chain(constraints) {
        (if_exists || has(old, name)).then_some(())?;
        new.foreign_keys.retain(|key| !same_name(&key.name, name));
    }
    let prefix = generated_prefix(&table.table);
    let numbers = old.foreign_keys.iter().filter_map(|key| key.name.strip_prefix(&prefix)?.parse::<u32>().ok());
    let mut number = u64::from(numbers.max().unwrap_or(0));
    let dialect = changes.dialect;
    for clause in &changes.clauses {
        let Clause::AddForeignKey(spec) = clause else { continue };
        if is_skipped(spec, old) {
            continue;
        }
        let name = match (&spec.name, &spec.index_name) {
            (Some(name), _) => name.clone(),
            (None, Some(name)) if dialect.server.is_mariadb() => name.clone(),
            // There the name depends on the algorithm that the server picks.
            (None, Some(_)) if !dialect.mysql_since(80_016) && !old.columns.is_empty() => return None,
            // There the names follow another scheme.
            (None, _) if dialect.mariadb_since(120_000) => return None,
            (None, _) => {
                number += 1;
                format!("{prefix}{number}")
            }
        };
        // With no columns named, the key refers to the parent's primary key, which is not known here.
        let fits = spec.parent_columns.len() == spec.columns.len() && new.foreign_keys.len() < MAX_FOREIGN_KEYS;
        (fits && !has(new, &name)).then_some(())?;
        new.foreign_keys.push(ForeignKey {
            name,
            columns: spec
                .columns
                .iter()
                .map(|name| Some(column_named(&new.columns, name)?.id))
                .collect::<Option<_>>()?,
            parent: TableName::new(spec.parent_database.as_ref().unwrap_or(&table.database), &spec.parent_table),
            parent_columns: spec.parent_columns.clone(),
            on_delete: spec.on_delete,
            on_update: spec.on_update,
            uncertain: false,
        });
    }
    sort(&mut new.foreign_keys);
    new.foreign_keys.iter().flat_map(|key| &key.columns).all(|id| new.column(*id).is_some()).then_some(())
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
