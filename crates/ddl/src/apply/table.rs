//! Creates, alters and renames a whole table.

use model::details::TableDetails;
use model::schema::{Column, Definition, Encoding, IndexKind, TableName, Versioning};
use model::server::Server;

use super::effect::RowEffect;
use super::{checks, columns, copying, details, fill, foreign_keys, indexes, row_key, widening};
use crate::dialect::{SqlDialect, mode};
use crate::syntax::{Alteration, TableChanges, TableSpec};

#[derive(Clone, Debug, PartialEq)]
pub struct Altered {
    pub definition: Definition,
    pub effect: RowEffect,
    /// Each pair is an old name and its new one.
    pub renamed_columns: Vec<(String, String)>,
}

/// Returns `None` if the definition is in doubt. A statement that names no engine is taken to mean InnoDB.
pub fn create(spec: &TableSpec, name: &TableName, database: Option<&Encoding>) -> Option<Definition> {
    let TableSpec(changes) = spec;
    // A table that was listed or dumped may have triggers already.
    let details = TableDetails { has_unseen_triggers: changes.dialect.catalog, ..TableDetails::default() };
    let empty = Definition { encoding: database.cloned(), details: Some(Box::new(details)), ..Definition::default() };
    let mut definition = define(&empty, name, changes, database)?;
    if changes.versioned && definition.versioning.is_none() {
        definition.versioning = Some(Versioning::Hidden);
    }
    Some(definition)
}

/// Returns what `CREATE TABLE … LIKE` makes. It has no foreign keys or triggers, and no row that is older than a column.
pub fn create_like(original: &Definition, name: &TableName, server: Server) -> Definition {
    let mut copy = Definition { foreign_keys: Vec::new(), ..original.clone() };
    for column in &mut copy.columns {
        column.fill = None;
    }
    if let Some(details) = &mut copy.details {
        details.triggers.clear();
        details.has_unseen_triggers = false;
        details.options.retain(|name, _| name != "AUTO_INCREMENT" && !name.ends_with(" DIRECTORY"));
        checks::name_for_copy(&mut details.checks, &name.table, server);
    }
    copy
}

/// Returns `None` if the new definition is in doubt. `name` is the table's old one: a change of it is left to
/// [`rename`].
pub fn alter(
    old: &Definition,
    name: &TableName,
    alteration: &Alteration,
    database: Option<&Encoding>,
) -> Option<Altered> {
    // With column grants alone it is not known where the other columns stand, nor where the statement puts any.
    if old.granted.is_some() {
        return None;
    }
    let changes = alteration.changes.as_deref()?;
    let mut definition = define(old, name, changes, database)?;
    if definition.versioning != old.versioning || (changes.versioned && old.versioning.is_none()) {
        return None;
    }
    let strict = is_strict(old, &definition, changes.dialect);
    let mut effect = table_effect(old, &definition, changes);
    let mut renamed_columns = Vec::new();
    for column in &mut definition.columns {
        let column_effect = match old.column(column.id) {
            None => fill_new_column(column, changes)?,
            Some(before) => {
                if before.name != column.name {
                    renamed_columns.push((before.name.clone(), column.name.clone()));
                }
                carry_column(before, column, changes, strict)
            }
        };
        effect = effect.max(column_effect);
    }
    Some(Altered { definition, effect, renamed_columns })
}

/// Renames the foreign keys and checks that are named after the table, as the server does.
pub fn rename(definition: &mut Definition, from: &TableName, to: &TableName, server: Server) {
    if let Some(details) = &mut definition.details {
        checks::rename(&mut details.checks, &from.table, &to.table, server);
    }
    foreign_keys::rename(&mut definition.foreign_keys, &from.table, &to.table);
}

/// Whether the statement would have failed on a value that it could not keep.
fn is_strict(old: &Definition, new: &Definition, dialect: SqlDialect) -> bool {
    dialect.has(mode::STRICT_ALL_TABLES)
        || (dialect.has(mode::STRICT_TRANS_TABLES) && old.is_transactional() && new.is_transactional())
}

/// Returns the effect on the rows, apart from that of each column's own change.
fn table_effect(old: &Definition, new: &Definition, changes: &TableChanges) -> RowEffect {
    let keeps_rows = |engine: &str| matches!(engine, "innodb" | "myisam" | "aria");
    let mut effect = changes.rewrites.map_or(RowEffect::Kept, RowEffect::Rewritten);
    if old.engine != new.engine && !(keeps_rows(&old.engine) && keeps_rows(&new.engine)) {
        effect = effect.max(RowEffect::Rewritten("its engine was changed"));
    }
    effect.max(copying::effect(old, new, changes))
}

/// Gives an added column its fill, and returns the effect on the rows.
fn fill_new_column(column: &mut Column, changes: &TableChanges) -> Option<RowEffect> {
    let spec = changes.added_column(&column.name)?;
    let fill = fill::of_new_column(column, spec, changes.dialect);
    Some(set_fill(column, fill))
}

/// Gives a column that stays its fill, and returns the effect on the rows.
fn carry_column(before: &Column, column: &mut Column, changes: &TableChanges, strict: bool) -> RowEffect {
    let is_redefined = changes.redefines_column(&column.name);
    let effect = widening::effect(before, column, is_redefined, changes.dialect, strict);
    if let RowEffect::Rewritten(_) = effect {
        column.fill = None;
        return effect;
    }
    let fill = fill::carried(before, column);
    effect.max(set_fill(column, fill))
}

/// The rows count as rewritten if the fill is not known.
fn set_fill(column: &mut Column, fill: fill::FillResult) -> RowEffect {
    match fill {
        Ok(fill) => {
            column.fill = fill;
            RowEffect::Kept
        }
        Err(cause) => {
            column.fill = None;
            RowEffect::Rewritten(cause)
        }
    }
}

/// Returns the new definition, whose fills are still to be set.
fn define(
    old: &Definition,
    name: &TableName,
    changes: &TableChanges,
    database: Option<&Encoding>,
) -> Option<Definition> {
    let server = changes.dialect.server;
    let mut new = Definition { engine: engine(changes, old)?, ..old.clone() };
    if !changes.encoding.is_empty() {
        let inherited = old.encoding.as_ref().or(database);
        new.encoding = Some(changes.encoding.resolve(inherited, server)?);
    }
    if let Some(convert) = &changes.convert {
        let target = convert.resolve(None, server)?;
        if !changes.encoding.is_empty() && new.encoding.as_ref() != Some(&target) {
            return None;
        }
        new.encoding = Some(target);
    }
    columns::apply(old, &mut new, changes)?;
    foreign_keys::apply(old, &mut new, name, changes)?;
    indexes::apply(old, &mut new, changes)?;
    forbid_null_in_primary_key(&mut new);
    row_key::choose(old, &mut new, changes);
    details::apply(old, &mut new, name, changes);
    Some(new)
}

fn forbid_null_in_primary_key(table: &mut Definition) {
    for index in table.indexes.iter().filter(|index| index.kind == IndexKind::Primary) {
        for column in &mut table.columns {
            if index.parts.iter().any(|part| part.column == Some(column.id)) {
                column.nullable = false;
            }
        }
    }
}

fn engine(changes: &TableChanges, old: &Definition) -> Option<String> {
    let dialect = changes.dialect;
    let name = match changes.engine.as_deref() {
        None => &old.engine,
        Some("innodb" | "innobase") => "innodb",
        Some("memory" | "heap") => "memory",
        Some("mrg_myisam" | "merge") => "mrg_myisam",
        Some("aria" | "maria") if dialect.server.is_mariadb() => "aria",
        Some(name @ ("myisam" | "csv")) => name,
        Some(name) if dialect.catalog || dialect.has(mode::NO_ENGINE_SUBSTITUTION) => name,
        // A server that lacks the engine uses another in silence.
        Some(_) => return None,
    };
    Some(name.into())
}
