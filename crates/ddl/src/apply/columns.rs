//! Drops, changes, adds and places columns.
//!
//! The server does not take clauses one after another. Drops and changes name the old columns, all at once. Then new
//! and moved columns are placed, in the order written, by the new names.

use model::schema::{Column, ColumnId, Definition, Type, Versioning, same_name};

use super::types::{self, ResolvedType};
use crate::dialect::SqlDialect;
use crate::syntax::{Clause, ColumnSpec, Object, Place, TableChanges};

pub fn apply(old: &Definition, new: &mut Definition, changes: &TableChanges) -> Option<()> {
    drop_columns(new, changes)?;
    if changes.convert.is_some() {
        let target = new.encoding.as_ref()?;
        for column in &mut new.columns {
            types::convert(column, target, changes.dialect)?;
        }
    }
    let mut editor = ColumnEditor::new(old, new, changes);
    for clause in &changes.clauses {
        match clause {
            Clause::AddColumn { column, if_not_exists } => editor.add(column, *if_not_exists)?,
            Clause::ChangeColumn { old, column, if_exists } => editor.change(old, column, *if_exists)?,
            Clause::RenameColumn { old, new, if_exists } => editor.rename(old, new, *if_exists)?,
            _ => {}
        }
    }
    editor.place_columns()?;
    editor.apply_periods_and_defaults()?;
    has_valid_names(&new.columns).then_some(())
}

pub fn column_named<'a>(columns: &'a [Column], name: &str) -> Option<&'a Column> {
    columns.iter().find(|column| same_name(&column.name, name))
}

fn position(columns: &[Column], name: &str) -> Option<usize> {
    columns.iter().position(|column| same_name(&column.name, name))
}

fn drop_columns(table: &mut Definition, changes: &TableChanges) -> Option<()> {
    for (name, if_exists) in changes.drops(Object::Column) {
        if let Some(at) = position(&table.columns, name) {
            table.columns.remove(at);
        } else if !if_exists {
            return None;
        }
    }
    Some(())
}

/// A table must have a column, and no two of one name.
fn has_valid_names(columns: &[Column]) -> bool {
    let mut names = Vec::from_iter(columns.iter().map(|column| column.name.to_lowercase()));
    names.sort_unstable();
    names.dedup();
    !names.is_empty() && names.len() == columns.len()
}

/// A placement is a new or moved column that waits to be put in its place.
struct Placement<'a> {
    column: Column,
    /// It is `None` for the end of the table.
    place: Option<&'a Place>,
}

/// This applies one statement's clauses to the columns that were not dropped.
struct ColumnEditor<'a> {
    old: &'a Definition,
    new: &'a mut Definition,
    changes: &'a TableChanges,
    /// These are the columns that were not dropped, under their old names. Until the placements are made, each has the
    /// same index in `new`.
    kept: Vec<Column>,
    /// For each of `kept`, this tells whether a clause has changed or renamed it.
    is_changed: Vec<bool>,
    placements: Vec<Placement<'a>>,
}

impl<'a> ColumnEditor<'a> {
    fn new(old: &'a Definition, new: &'a mut Definition, changes: &'a TableChanges) -> Self {
        let kept = new.columns.clone();
        let is_changed = vec![false; kept.len()];
        Self { old, new, changes, kept, is_changed, placements: Vec::new() }
    }

    fn add(&mut self, spec: &'a ColumnSpec, if_not_exists: bool) -> Option<()> {
        if if_not_exists {
            let is_placed = self.placements.iter().any(|placement| same_name(&placement.column.name, &spec.name));
            if is_placed || column_named(&self.kept, &spec.name).is_some() {
                return Some(());
            }
            // Whether the clause is skipped is in doubt if this same statement drops its namesake.
            if column_named(&self.old.columns, &spec.name).is_some() {
                return None;
            }
        }
        let id = self.new.next_column;
        self.new.next_column = ColumnId(id.0.checked_add(1)?);
        let column = self.define(spec, id)?;
        self.placements.push(Placement { column, place: spec.place.as_ref() });
        Some(())
    }

    fn change(&mut self, old_name: &str, spec: &'a ColumnSpec, if_exists: bool) -> Option<()> {
        let Some(at) = position(&self.kept, old_name) else { return self.skip_missing(old_name, if_exists) };
        self.mark_changed(at)?;
        let column = self.define(spec, self.kept.get(at)?.id)?;
        if let Some(place) = &spec.place {
            self.placements.push(Placement { column: column.clone(), place: Some(place) });
        }
        *self.new.columns.get_mut(at)? = column;
        Some(())
    }

    fn rename(&mut self, old_name: &str, new_name: &str, if_exists: bool) -> Option<()> {
        let Some(at) = position(&self.kept, old_name) else { return self.skip_missing(old_name, if_exists) };
        self.mark_changed(at)?;
        self.new.columns.get_mut(at)?.name = new_name.into();
        Some(())
    }

    /// `IF EXISTS` excuses a column that the table never had, but not one that this same statement drops.
    fn skip_missing(&self, name: &str, if_exists: bool) -> Option<()> {
        let is_excused = if_exists && column_named(&self.old.columns, name).is_none();
        is_excused.then_some(())
    }

    /// A statement may change each column only once.
    fn mark_changed(&mut self, at: usize) -> Option<()> {
        let is_changed = self.is_changed.get_mut(at)?;
        if *is_changed {
            return None;
        }
        *is_changed = true;
        Some(())
    }

    fn define(&mut self, spec: &ColumnSpec, id: ColumnId) -> Option<Column> {
        let dialect = self.changes.dialect;
        let ResolvedType { kind, declared, collation } = types::resolve(spec, self.new.encoding.as_ref(), dialect)?;
        // Servers differ on whether `CONVERT TO` overrides what a column says for itself.
        if self.changes.convert.is_some() && !spec.encoding.is_empty() {
            return None;
        }
        if spec.row_end {
            self.new.versioning = Some(Versioning::Declared { end: id });
        }
        let nullable = nullable(spec, &kind, dialect)?;
        Some(Column {
            id,
            name: spec.name.clone(),
            kind,
            declared,
            nullable,
            generated: spec.generated,
            collation,
            fill: None,
            auto_increment: spec.auto_increment,
            details: spec.details.clone(),
        })
    }

    fn place_columns(&mut self) -> Option<()> {
        let columns = &mut self.new.columns;
        for Placement { column, place } in self.placements.drain(..) {
            columns.retain(|other| other.id != column.id);
            let at = match place {
                None => columns.len(),
                Some(Place::First) => 0,
                Some(Place::After(name)) => position(columns, name)? + 1,
            };
            columns.insert(at, column);
        }
        Some(())
    }

    /// These clauses name columns by their new names.
    fn apply_periods_and_defaults(&mut self) -> Option<()> {
        for clause in &self.changes.clauses {
            match clause {
                Clause::AddPeriod(names) => {
                    for name in names {
                        let at = position(&self.new.columns, name)?;
                        self.new.columns.get_mut(at)?.nullable = false;
                    }
                }
                // The default of a column that is being added would decide its fill.
                Clause::ChangeDefault { column } if self.is_added(column) => return None,
                _ => {}
            }
        }
        Some(())
    }

    fn is_added(&self, name: &str) -> bool {
        let Some(column) = column_named(&self.new.columns, name) else { return false };
        !self.kept.iter().any(|kept| kept.id == column.id)
    }
}

/// Returns whether the column may be NULL, if that is known.
fn nullable(spec: &ColumnSpec, kind: &Type, dialect: SqlDialect) -> Option<bool> {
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
