//! Drops, changes, adds and places columns.
//!
//! The server does not take clauses one after another. Drops and changes name the old columns, all at once. Then new
//! and moved columns are placed, in the order written, by the new names.

use model::schema::{Column, ColumnId, Definition, Type, Versioning};

use super::{column_named, drops, types};
use crate::syntax::{Changes, Clause, ColumnSpec, Dialect, Object, Place, same_name};

pub fn apply(old: &Definition, new: &mut Definition, changes: &Changes) -> Option<()> {
    for (name, if_exists) in drops(changes, Object::Column) {
        match position(&new.columns, name) {
            Some(at) => _ = new.columns.remove(at),
            None => if_exists.then_some(())?,
        }
    }
    if changes.convert.is_some() {
        let target = new.encoding.as_ref()?;
        new.columns.iter_mut().try_for_each(|column| types::convert(column, target, changes.dialect))?;
    }
    let kept = new.columns.clone();
    let mut changed = vec![false; kept.len()];
    let mut placements = Vec::new();
    for clause in &changes.clauses {
        let (name, if_exists) = match clause {
            Clause::ChangeColumn { old, if_exists, .. } | Clause::RenameColumn { old, if_exists, .. } => {
                (old, *if_exists)
            }
            Clause::AddColumn { column: spec, if_not_exists } => {
                let named = |(column, _): &(Column, _)| same_name(&column.name, &spec.name);
                if !if_not_exists || (column_named(&old.columns, &spec.name).is_none() && !placements.iter().any(named))
                {
                    let id = new.next_column;
                    new.next_column = ColumnId(id.0.checked_add(1)?);
                    placements.push((define(spec, id, new, changes)?, spec.place.as_ref()));
                } else {
                    // It is skipped, which is in doubt if this same statement drops its namesake.
                    column_named(&kept, &spec.name)
                        .or(placements.iter().find(|item| named(item)).map(|item| &item.0))?;
                }
                continue;
            }
            _ => continue,
        };
        let Some(at) = position(&kept, name) else {
            (if_exists && column_named(&old.columns, name).is_none()).then_some(())?;
            continue;
        };
        (!std::mem::replace(changed.get_mut(at)?, true)).then_some(())?;
        if let Clause::ChangeColumn { column: spec, .. } = clause {
            let column = define(spec, kept.get(at)?.id, new, changes)?;
            placements.extend(spec.place.as_ref().map(|place| (column.clone(), Some(place))));
            *new.columns.get_mut(at)? = column;
        } else if let Clause::RenameColumn { new: name, .. } = clause {
            new.columns.get_mut(at)?.name.clone_from(name);
        }
    }
    for (column, place) in placements {
        new.columns.retain(|other| other.id != column.id);
        let at = match place {
            None => new.columns.len(),
            Some(Place::First) => 0,
            Some(Place::After(name)) => position(&new.columns, name)? + 1,
        };
        new.columns.insert(at, column);
    }
    finish(&kept, new, changes)
}

fn finish(kept: &[Column], new: &mut Definition, changes: &Changes) -> Option<()> {
    for clause in &changes.clauses {
        match clause {
            Clause::AddPeriod(names) => {
                for name in names {
                    let at = position(&new.columns, name)?;
                    new.columns.get_mut(at)?.nullable = false;
                }
            }
            // The default of a column that is being added would decide its fill.
            Clause::ChangeDefault { column } => {
                let is_old = |column: &Column| kept.iter().any(|old| old.id == column.id);
                column_named(&new.columns, column).is_none_or(is_old).then_some(())?;
            }
            _ => {}
        }
    }
    let mut names = Vec::from_iter(new.columns.iter().map(|column| column.name.to_lowercase()));
    names.sort_unstable();
    names.dedup();
    (!names.is_empty() && names.len() == new.columns.len()).then_some(())
}

/// The statement's definition of the column, new or old, that has this name afterwards.
pub fn spec_of<'a>(changes: &'a Changes, name: &str, is_new: bool) -> Option<&'a ColumnSpec> {
    changes.clauses.iter().find_map(|clause| match clause {
        Clause::AddColumn { column, .. } if is_new && column.name == name => Some(column),
        Clause::ChangeColumn { column, .. } if !is_new && column.name == name => Some(column),
        _ => None,
    })
}

fn position(columns: &[Column], name: &str) -> Option<usize> {
    columns.iter().position(|column| same_name(&column.name, name))
}

fn define(spec: &ColumnSpec, id: ColumnId, table: &mut Definition, changes: &Changes) -> Option<Column> {
    let (kind, declared, collation) = types::resolve(spec, table.encoding.as_ref(), changes.dialect)?;
    // Servers differ on whether `CONVERT TO` overrides what a column says for itself.
    (changes.convert.is_none() || spec.encoding.is_empty()).then_some(())?;
    if spec.row_end {
        table.versioning = Some(Versioning::Declared { end: id });
    }
    let nullable = nullable(spec, &kind, changes.dialect)?;
    let ColumnSpec { generated, auto_increment, .. } = *spec;
    Some(Column {
        id,
        name: spec.name.clone(),
        kind,
        declared,
        nullable,
        generated,
        collation,
        fill: None,
        auto_increment,
    })
}

fn nullable(spec: &ColumnSpec, kind: &Type, dialect: Dialect) -> Option<bool> {
    match (spec.nullable, kind) {
        // The outcome depends on the server and on the order of the two.
        (Some(true), _) if spec.auto_increment => None,
        (Some(nullable), _) => Some(nullable),
        (None, Type::Timestamp { .. }) => {
            dialect.explicit_defaults_for_timestamp.filter(|&explicit| explicit || !spec.generated)
        }
        (None, _) => Some(true),
    }
}
