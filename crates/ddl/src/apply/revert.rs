//! Reads an `ALTER TABLE` backwards: from the definition that it left to the one that it found.
//!
//! That works where the statement and its outcome together tell all that capture needs of the old definition. They do
//! not after `DROP COLUMN`, `MODIFY` or `DROP FOREIGN KEY`, since nothing says what was there before.

use model::details::IndexDetails;
use model::schema::{ColumnId, Definition, Index, IndexKind, IndexPart, TableName, same_name};

use super::columns::column_named;
use super::row_key;
use super::table::alter;
use crate::syntax::{Alteration, Clause, ForeignKeySpec, IndexSpec, Object, TableChanges};

/// Returns the definition from which the alteration leads to `new`, if it can be known. `name` is the table's old one.
pub fn revert(new: &Definition, name: &TableName, alteration: &Alteration) -> Option<Definition> {
    let changes = alteration.changes.as_deref()?;
    if changes.engine.is_some() || changes.convert.is_some() || changes.versioned {
        return None;
    }
    let mut old = new.clone();
    if !changes.encoding.is_empty() {
        old.encoding = None;
    }
    if !changes.details.is_empty() {
        old.doubt_details("a default, check, option or partition that was changed later is given in its later form");
    }
    for clause in changes.clauses.iter().rev() {
        revert_clause(&mut old, new, clause)?;
    }
    restore_dropped_indexes(&mut old, changes)?;
    row_key::choose_in_order(&mut old);
    let again = alter(&old, name, alteration, None)?.definition;
    have_same_rows(&again, new).then_some(old)
}

/// Clauses name columns by the names that they have in `new`. With `IF EXISTS` or `IF NOT EXISTS`, a clause may have
/// done nothing.
fn revert_clause(old: &mut Definition, new: &Definition, clause: &Clause) -> Option<()> {
    match clause {
        Clause::AddColumn { column, if_not_exists: false } => {
            let id = column_named(&new.columns, &column.name)?.id;
            old.columns.retain(|column| column.id != id);
            old.indexes.retain(|index| index.parts.iter().all(|part| part.column != Some(id)));
        }
        Clause::RenameColumn { old: old_name, new: new_name, if_exists: false } => {
            let id = column_named(&new.columns, new_name)?.id;
            old.columns.iter_mut().find(|column| column.id == id)?.name.clone_from(old_name);
        }
        Clause::AddIndex(spec) => remove_index(old, new, spec)?,
        Clause::RenameIndex { old: old_name, new: new_name, if_exists: false } => {
            old.indexes.iter_mut().find(|index| same_name(&index.name, new_name))?.name.clone_from(old_name);
        }
        Clause::AddForeignKey(spec) if !spec.if_not_exists => remove_foreign_key(old, new, spec)?,
        Clause::ChangeDefault { .. } | Clause::Drop { object: Object::Index, .. } => {}
        _ => return None,
    }
    Some(())
}

/// A primary key makes its columns `NOT NULL`, and nothing tells whether they were so before.
fn remove_index(old: &mut Definition, new: &Definition, spec: &IndexSpec) -> Option<()> {
    if spec.kind == IndexKind::Primary || (spec.if_not_exists && !has_primary_key(new)) {
        return None;
    }
    let columns = Vec::from_iter(spec.parts.iter().map(|part| column_id(new, part.column.as_ref()?)));
    let is_unique = |kind| matches!(kind, IndexKind::Unique | IndexKind::UniqueHash);
    let is_added = |index: &Index| match &spec.name {
        Some(name) => same_name(&index.name, name),
        None => {
            index.kind != IndexKind::Primary
                && is_unique(index.kind) == is_unique(spec.kind)
                && index.parts.iter().map(|part| part.column).eq(columns.iter().copied())
        }
    };
    // The index may have gone already, with a column that the same statement added.
    if let Some(at) = old.indexes.iter().rposition(is_added) {
        old.indexes.remove(at);
    }
    Some(())
}

fn remove_foreign_key(old: &mut Definition, new: &Definition, spec: &ForeignKeySpec) -> Option<()> {
    let columns: Vec<ColumnId> = spec.columns.iter().map(|name| column_id(new, name)).collect::<Option<_>>()?;
    let at = old.foreign_keys.iter().rposition(|key| {
        spec.name.as_ref().is_none_or(|name| same_name(&key.name, name))
            && key.columns == columns
            && key.parent.table == spec.parent_table
            && (key.on_delete, key.on_update) == (spec.on_delete, spec.on_update)
    })?;
    old.foreign_keys.remove(at);
    Some(())
}

/// Only the name of a dropped index is known, so it comes back as an index on some expression. That will do beside a
/// primary key. Without one, it may have been the index that told the rows apart.
fn restore_dropped_indexes(old: &mut Definition, changes: &TableChanges) -> Option<()> {
    for (name, _) in changes.drops(Object::Index) {
        if !has_primary_key(old) {
            return None;
        }
        let parts = vec![IndexPart { column: None, prefix: None, descending: false }];
        old.indexes.push(Index { name: name.into(), kind: IndexKind::Plain, parts, details: IndexDetails::default() });
        old.doubt_details("an index that was dropped later is not known, and is left out");
    }
    Some(())
}

fn has_primary_key(table: &Definition) -> bool {
    table.indexes.iter().any(|index| index.kind == IndexKind::Primary)
}

fn column_id(table: &Definition, name: &str) -> Option<ColumnId> {
    column_named(&table.columns, name).map(|column| column.id)
}

/// Whether two definitions have the same columns, in the same order, and the same key.
fn have_same_rows(one: &Definition, other: &Definition) -> bool {
    let names = |table: &Definition| Vec::from_iter(table.columns.iter().map(|column| column.name.to_lowercase()));
    let key = |table: &Definition| {
        Vec::from_iter(table.key.iter().map(|id| table.columns.iter().position(|column| column.id == *id)))
    };
    names(one) == names(other) && key(one) == key(other)
}

#[cfg(test)]
mod tests {
    use model::server::Server;

    use super::*;
    use crate::context::catalog_context;
    use crate::{Statement, parse, parse_definition};

    const KEYED: &str = "a INT NOT NULL, b INT NOT NULL, PRIMARY KEY (a), KEY by_b (b)";
    const KEYLESS: &str = "a INT NOT NULL, b INT NOT NULL, KEY by_b (b)";

    /// Alters a table, and returns whether reading that backwards leads to the table, or `None` if it leads nowhere.
    fn leads_back(columns: &str, items: &str) -> Option<bool> {
        let server = Server::parse("8.4.2").unwrap();
        let name = TableName::new("d", "t");
        let text = format!("CREATE TABLE t ({columns}) CHARSET=latin1");
        let old = parse_definition(text.as_bytes(), &name, server, false).unwrap();
        let statement = parse(format!("ALTER TABLE t {items}").as_bytes(), &catalog_context(server, "d", false));
        let Statement::AlterTable { alteration, .. } = statement else { panic!("{items}") };
        let new = alter(&old, &name, &alteration, None).unwrap().definition;
        let found = revert(&new, &name, &alteration)?;
        let is_doubted = found.details.as_ref().is_some_and(|details| !details.doubts.is_empty());
        let comparable = |table: &Definition| {
            let mut columns = table.columns.clone();
            for column in columns.iter_mut().filter(|_| is_doubted) {
                column.details = Default::default();
            }
            columns
        };
        Some(comparable(&found) == comparable(&old) && found.key == old.key && found.foreign_keys == old.foreign_keys)
    }

    #[test]
    fn what_lost_nothing_is_read_backwards() {
        for items in [
            "ADD c TEXT FIRST, ADD d INT UNIQUE AFTER a",
            "RENAME COLUMN a TO b, RENAME COLUMN b TO a",
            "ADD c INT, ADD FOREIGN KEY (c) REFERENCES p (id) ON DELETE CASCADE",
            "DROP INDEX by_b, ADD UNIQUE by_b (b, a), ALTER b SET DEFAULT 1",
        ] {
            assert_eq!(leads_back(KEYED, items), Some(true), "{items}");
        }
        assert_eq!(leads_back(KEYLESS, "ADD UNIQUE (b)"), Some(true));
    }

    #[test]
    fn what_was_there_before_is_never_guessed() {
        for items in ["DROP b", "MODIFY b BIGINT", "DROP PRIMARY KEY", "ENGINE=InnoDB"] {
            assert_eq!(leads_back(KEYED, items), None, "{items}");
        }
        for items in ["ADD PRIMARY KEY (a)", "DROP INDEX by_b", "ADD c INT PRIMARY KEY"] {
            assert_eq!(leads_back(KEYLESS, items), None, "{items}");
        }
    }
}
