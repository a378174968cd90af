//! Picks the index that tells a table's rows apart.
//!
//! That is the primary key, or else the first unique index of `NOT NULL` columns. Which is first depends on how the
//! server orders its indexes, so that order is followed here.

use model::schema::{Column, Definition, Index, IndexKind};

use crate::syntax::{Clause, TableChanges};

/// Puts the unique indexes in the server's order, and takes the first that will do.
pub fn choose(old: &Definition, new: &mut Definition, changes: &TableChanges) {
    if server_sorts_indexes(old, new, changes) {
        let mut indexes = std::mem::take(&mut new.indexes);
        indexes.sort_by_cached_key(|index| rank(index, new));
        new.indexes = indexes;
    }
    choose_in_order(new);
}

/// Takes the first index that will do, of indexes that are in the server's order.
pub fn choose_in_order(table: &mut Definition) {
    let columns = table.indexes.iter().find_map(|index| key_columns(index, table)).unwrap_or_default();
    table.key = columns.iter().map(|column| column.id).collect();
}

/// The server sorts indexes in this order, and keeps the order of equal ones.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum IndexRank {
    Primary,
    Unique { is_nullable: bool, has_prefix: bool },
    UniqueHash,
    Other,
}

fn rank(index: &Index, table: &Definition) -> IndexRank {
    match index.kind {
        IndexKind::Primary => IndexRank::Primary,
        IndexKind::Unique => IndexRank::Unique {
            is_nullable: is_nullable(index, table),
            has_prefix: index.parts.iter().any(|part| part.prefix.is_some()),
        },
        IndexKind::UniqueHash => IndexRank::UniqueHash,
        _ => IndexRank::Other,
    }
}

/// The catalogue lists indexes in order already. MySQL always sorts them. MariaDB keeps the order unless an index is
/// added, or the key that it uses as primary is weakened.
fn server_sorts_indexes(old: &Definition, new: &Definition, changes: &TableChanges) -> bool {
    if changes.dialect.catalog {
        return false;
    }
    let adds_index = |clause: &Clause| matches!(clause, Clause::AddIndex(_) | Clause::AddForeignKey(_));
    !changes.dialect.server.is_mariadb()
        || changes.clauses.iter().any(adds_index)
        || old.key_index().is_some_and(|key| is_weakened(key, new))
}

fn is_weakened(old_key: &Index, new: &Definition) -> bool {
    let mut namesakes = new.indexes.iter().filter(|index| index.name == old_key.name);
    namesakes.any(|index| index.parts.len() < old_key.parts.len() || is_nullable(index, new))
}

/// Returns the index's columns, if it can serve as the key.
fn key_columns<'a>(index: &Index, table: &'a Definition) -> Option<Vec<&'a Column>> {
    let columns = columns_of(index, table)?;
    let can_serve = match index.kind {
        IndexKind::Primary => true,
        IndexKind::Unique => columns.iter().all(|column| !column.nullable && !column.generated),
        _ => false,
    };
    can_serve.then_some(columns)
}

/// An expression counts as nullable.
fn is_nullable(index: &Index, table: &Definition) -> bool {
    columns_of(index, table).is_none_or(|columns| columns.iter().any(|column| column.nullable))
}

/// Returns `None` if a part of the index is an expression.
fn columns_of<'a>(index: &Index, table: &'a Definition) -> Option<Vec<&'a Column>> {
    index.parts.iter().map(|part| table.column(part.column?)).collect()
}
