//! Applies what a statement says to a table's definition, in the order in which the server does.

mod columns;
mod copying;
mod fill;
mod foreign_keys;
mod indexes;
mod types;
mod widening;

use model::schema::{Column, Definition, Encoding, IndexKind, TableName, Versioning};

use super::syntax::{Alteration, Changes, Clause, Object, TableSpec, mode, same_name};

/// What an alteration did to the stored rows. Each cause is a phrase, and the worse of two effects is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RowEffect {
    Kept,
    /// Unusual values may have changed, and most likely there are none.
    Doubtful(&'static str),
    /// Rows are likely to differ or be gone.
    Rewritten(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Altered {
    pub definition: Definition,
    pub effect: RowEffect,
    /// Each old name with its new one.
    pub renamed_columns: Vec<(String, String)>,
}

/// `None` if the definition is in doubt. A statement that names no engine is taken to mean InnoDB.
pub fn create(spec: &TableSpec, name: &TableName, database: Option<&Encoding>) -> Option<Definition> {
    let empty = Definition { encoding: database.cloned(), ..Definition::default() };
    let mut definition = define(&empty, name, &spec.0, database)?;
    if spec.0.versioned && definition.versioning.is_none() {
        definition.versioning = Some(Versioning::Hidden);
    }
    Some(definition)
}

pub fn create_like(original: &Definition) -> Definition {
    let mut copy = Definition { foreign_keys: Vec::new(), ..original.clone() };
    copy.columns.iter_mut().for_each(|column| column.fill = None);
    copy
}

/// `None` if the new definition is in doubt. `name` is the table's old one: a change of it is left to [`rename`].
pub fn alter(
    old: &Definition,
    name: &TableName,
    alteration: &Alteration,
    database: Option<&Encoding>,
) -> Option<Altered> {
    // Where the other columns stand is not known, so neither is where the statement puts any.
    let changes = alteration.changes.as_deref().filter(|_| old.granted.is_none())?;
    let mut definition = define(old, name, changes, database)?;
    if definition.versioning != old.versioning || (changes.versioned && old.versioning.is_none()) {
        return None;
    }
    let dialect = changes.dialect;
    let strict = dialect.has(mode::STRICT_ALL_TABLES)
        || (dialect.has(mode::STRICT_TRANS_TABLES) && old.is_transactional() && definition.is_transactional());
    let keeps_rows = |engine: &str| matches!(engine, "innodb" | "myisam" | "aria");
    let mut effect = changes.rewrites.map_or(RowEffect::Kept, RowEffect::Rewritten);
    if old.engine != definition.engine && !(keeps_rows(&old.engine) && keeps_rows(&definition.engine)) {
        effect = effect.max(RowEffect::Rewritten("its engine was changed"));
    }
    effect = effect.max(copying::effect(old, &definition, changes));
    let mut renamed_columns = Vec::new();
    for column in &mut definition.columns {
        let before = old.column(column.id);
        let spec = columns::spec_of(changes, &column.name, before.is_none());
        let fill = match before {
            None => fill::of_new_column(column, spec?, dialect),
            Some(before) => {
                if before.name != column.name {
                    renamed_columns.push((before.name.clone(), column.name.clone()));
                }
                let own_effect = widening::effect(before, column, spec.is_some(), dialect, strict);
                effect = effect.max(own_effect);
                if matches!(own_effect, RowEffect::Rewritten(_)) { Ok(None) } else { fill::carried(before, column) }
            }
        };
        if let Err(cause) = fill {
            effect = effect.max(RowEffect::Rewritten(cause));
        }
        column.fill = fill.unwrap_or_default();
    }
    Some(Altered { definition, effect, renamed_columns })
}

/// Renames the foreign keys that are named after the table, as the server does.
pub fn rename(definition: &mut Definition, from: &TableName, to: &TableName) {
    foreign_keys::rename(&mut definition.foreign_keys, &from.table, &to.table);
}

/// The new definition, with its fills as they were.
fn define(old: &Definition, name: &TableName, changes: &Changes, database: Option<&Encoding>) -> Option<Definition> {
    let server = changes.dialect.server;
    let mut new = Definition { engine: engine(changes, old)?, ..old.clone() };
    if !changes.encoding.is_empty() {
        new.encoding = Some(changes.encoding.resolve(old.encoding.as_ref().or(database), server)?);
    }
    if let Some(convert) = &changes.convert {
        let target = convert.resolve(None, server)?;
        (changes.encoding.is_empty() || new.encoding.as_ref() == Some(&target)).then_some(())?;
        new.encoding = Some(target);
    }
    columns::apply(old, &mut new, changes)?;
    foreign_keys::apply(old, &mut new, name, changes)?;
    indexes::apply(old, &mut new, changes)?;
    let primary = new.indexes.iter().filter(|index| index.kind == IndexKind::Primary).flat_map(|index| &index.parts);
    let required = Vec::from_iter(primary.filter_map(|part| part.column));
    new.columns.iter_mut().filter(|column| required.contains(&column.id)).for_each(|column| column.nullable = false);
    indexes::choose_key(old, &mut new, changes);
    Some(new)
}

fn engine(changes: &Changes, old: &Definition) -> Option<String> {
    let dialect = changes.dialect;
    let name = match changes.engine.as_deref() {
        None => &old.engine,
        Some("innodb" | "innobase") => "innodb",
        Some("memory" | "heap") => "memory",
        Some("mrg_myisam" | "merge") => "mrg_myisam",
        Some("aria" | "maria") if dialect.server.is_mariadb() => "aria",
        Some(name @ ("myisam" | "csv")) => name,
        // Otherwise a server that lacks the engine uses another in silence.
        Some(name) => (dialect.catalogue || dialect.has(mode::NO_ENGINE_SUBSTITUTION)).then_some(name)?,
    };
    Some(name.into())
}

fn column_named<'a>(columns: &'a [Column], name: &str) -> Option<&'a Column> {
    columns.iter().find(|column| same_name(&column.name, name))
}

/// The names that the statement drops as such objects, each with whether it may be missing.
fn drops(changes: &Changes, wanted: Object) -> impl Iterator<Item = (&str, bool)> {
    changes.clauses.iter().filter_map(move |clause| match clause {
        Clause::Drop { object, name, if_exists } if *object == wanted => Some((name.as_str(), *if_exists)),
        _ => None,
    })
}
