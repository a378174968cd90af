//! Drops, adds, names and orders indexes, and picks the one that tells rows apart.

use model::schema::{Column, Definition, ForeignKey, Index, IndexKind, IndexPart, Type, Versioning};

use super::{column_named, drops, foreign_keys};
use crate::syntax::{Changes, Clause, Dialect, IndexSpec, Object, PartSpec, same_name};

/// Servers allow 64, or 128 if built so. Each foreign key asks for one more before those that repeat are dropped.
const MAX_INDEXES: usize = 512;
const PRIMARY: &str = "PRIMARY";

pub fn apply(old: &Definition, new: &mut Definition, changes: &Changes) -> Option<()> {
    let mut indexes = std::mem::take(&mut new.indexes);
    drop_and_rename(old, &mut indexes, changes)?;
    for index in &mut indexes {
        index.parts.retain(|part| part.column.is_none_or(|id| new.column(id).is_some()));
        // MariaDB decides anew, at each alteration, whether the key needs a hash.
        if index.kind == IndexKind::UniqueHash {
            index.kind = IndexKind::Unique;
        }
    }
    indexes.retain(|index| !index.parts.is_empty());
    let kept = indexes.len();
    for clause in &changes.clauses {
        match clause {
            Clause::AddIndex(spec) if !is_skipped(spec, old, &indexes)? => indexes.push(define(spec, new)?),
            Clause::AddForeignKey(key) if !changes.dialect.catalogue && !foreign_keys::is_skipped(key, old) => {
                let name = key.name.clone().or_else(|| key.index_name.clone());
                let parts = key.columns.iter().map(|column| PartSpec::whole(column)).collect();
                indexes.push(define(&IndexSpec { name, kind: IndexKind::Implicit, parts, if_not_exists: false }, new)?);
            }
            _ => {}
        }
        (indexes.len() <= MAX_INDEXES).then_some(())?;
    }
    indexes.iter_mut().for_each(|index| settle(index, new, changes.dialect));
    let needless = Vec::from_iter((0..indexes.len()).map(|at| is_needless(&indexes, at, changes.dialect)));
    // The catalogue does not say which indexes are implicit, and a wrong guess must not misname a unique one.
    let unnamed = indexes.iter().any(|index| index.name.is_empty() && is_unique(index));
    (!unnamed || !needless.iter().take(kept).any(|&needless| needless)).then_some(())?;
    for (mut index, _) in indexes.into_iter().zip(needless).filter(|(_, needless)| !needless) {
        if index.name.is_empty() {
            index.name = free_name(&index, new)?;
        }
        (position(&new.indexes, &index.name).is_none()).then_some(())?;
        new.indexes.push(index);
    }
    Some(())
}

/// Puts the unique indexes in the server's order, and takes the first that will do.
pub fn choose_key(old: &Definition, new: &mut Definition, changes: &Changes) {
    let mut indexes = std::mem::take(&mut new.indexes);
    let columns = |index: &Index| index.parts.iter().map(|part| new.column(part.column?)).collect::<Option<Vec<_>>>();
    let nullable = |index: &Index| columns(index).is_none_or(|columns| columns.iter().any(|column| column.nullable));
    // MariaDB keeps the order unless an index is added, or the key that it uses as primary is weakened.
    let adds = changes.clauses.iter().any(|clause| matches!(clause, Clause::AddIndex(_) | Clause::AddForeignKey(_)));
    let weakened = |key: &Index| {
        indexes.iter().any(|index| index.name == key.name && (index.parts.len() < key.parts.len() || nullable(index)))
    };
    let lost_key = old.key_index().is_some_and(weakened);
    if !changes.dialect.catalogue && (adds || lost_key || !changes.dialect.server.is_mariadb()) {
        indexes.sort_by_cached_key(|index| match index.kind {
            IndexKind::Primary => (0, false, false),
            IndexKind::Unique => (1, nullable(index), index.parts.iter().any(|part| part.prefix.is_some())),
            IndexKind::UniqueHash => (2, false, false),
            _ => (3, false, false),
        });
    }
    let key = indexes.iter().find_map(|index| {
        let usable = |columns: &Vec<&Column>| match index.kind {
            IndexKind::Primary => true,
            IndexKind::Unique => columns.iter().all(|column| !column.nullable && !column.generated),
            _ => false,
        };
        columns(index).filter(usable)
    });
    new.key = key.unwrap_or_default().iter().map(|column| column.id).collect();
    new.indexes = indexes;
}

fn position(indexes: &[Index], name: &str) -> Option<usize> {
    indexes.iter().position(|index| same_name(&index.name, name))
}

fn is_unique(index: &Index) -> bool {
    matches!(index.kind, IndexKind::Primary | IndexKind::Unique | IndexKind::UniqueHash)
}

fn drop_and_rename(old: &Definition, indexes: &mut Vec<Index>, changes: &Changes) -> Option<()> {
    for (name, if_exists) in drops(changes, Object::Index) {
        match position(indexes, name) {
            Some(at) => _ = indexes.remove(at),
            None => if_exists.then_some(())?,
        }
    }
    for (name, _) in drops(changes, Object::Constraint) {
        if let Some(at) = position(indexes, name).filter(|&at| indexes.get(at).is_some_and(is_unique)) {
            (!foreign_keys::has(old, name)).then_some(())?;
            indexes.remove(at);
        }
    }
    let before = indexes.clone();
    for clause in &changes.clauses {
        let Clause::RenameIndex { old, new, if_exists } = clause else { continue };
        match position(&before, old).and_then(|at| indexes.get_mut(at)) {
            Some(index) => {
                index.name.clone_from(new);
                if index.kind == IndexKind::Implicit {
                    index.kind = IndexKind::Plain;
                }
            }
            None => if_exists.then_some(())?,
        }
    }
    Some(())
}

/// Whether `IF NOT EXISTS` makes nothing of the clause. `None` if the statement also drops or adds that name.
fn is_skipped(spec: &IndexSpec, old: &Definition, so_far: &[Index]) -> Option<bool> {
    if !spec.if_not_exists {
        return Some(false);
    }
    let name = match spec.kind {
        IndexKind::Primary => PRIMARY,
        _ => spec.name.as_ref().or(spec.parts.first()?.column.as_ref())?,
    };
    let existed = position(&old.indexes, name).is_some();
    (existed == position(so_far, name).is_some()).then_some(existed)
}

/// The name is empty if the server has to make one up.
fn define(spec: &IndexSpec, table: &Definition) -> Option<Index> {
    let part = |part: &PartSpec| {
        let column = match &part.column {
            Some(name) => Some(column_named(&table.columns, name)?.id),
            None => None,
        };
        Some(IndexPart { column, prefix: part.prefix, descending: part.descending })
    };
    let name = if spec.kind == IndexKind::Primary { PRIMARY.into() } else { spec.name.clone().unwrap_or_default() };
    Some(Index { name, kind: spec.kind, parts: spec.parts.iter().map(part).collect::<Option<_>>()? })
}

/// Brings an index in line with the columns as they now are.
fn settle(index: &mut Index, table: &Definition, dialect: Dialect) {
    if let Some(Versioning::Declared { end }) = table.versioning
        && is_unique(index)
    {
        index.parts.retain(|part| part.column != Some(end));
    }
    let mut bytes = 0_u64;
    for part in &mut index.parts {
        let Some(kind) = part.column.and_then(|id| table.column(id)).map(|column| &column.kind) else { continue };
        let length = match *kind {
            Type::Char { length, .. } | Type::VarChar { length, .. } => length,
            Type::Binary { length } | Type::VarBinary { length } => length,
            Type::Text { .. } | Type::Blob { .. } | Type::Geometry => u32::MAX,
            _ => 0,
        };
        part.prefix = part.prefix.filter(|&prefix| prefix < length);
        let width = kind.charset().and_then(|charset| charset.max_bytes()).unwrap_or(1);
        bytes += u64::from(part.prefix.unwrap_or(length)) * u64::from(width);
    }
    let hashes = dialect.mariadb_since(100_400) && table.engine != "memory";
    let too_long = !dialect.catalogue && bytes > if table.engine == "myisam" { 1_000 } else { 3_072 };
    let serves = |key: &ForeignKey| {
        let first = || key.columns.first().and_then(|id| table.column(*id));
        index.parts.iter().map(|part| part.column).eq(key.columns.iter().copied().map(Some))
            && (key.name == index.name || first().is_some_and(|column| column.name == index.name))
    };
    index.kind = match index.kind {
        IndexKind::Unique if hashes && too_long => IndexKind::UniqueHash,
        IndexKind::UniqueHash if !hashes => IndexKind::Unique,
        IndexKind::Plain if dialect.catalogue && table.foreign_keys.iter().any(serves) => IndexKind::Implicit,
        kind => kind,
    };
}

/// An implicit index gives way to any other that starts with its columns. Of two that are alike, the later stays.
fn is_needless(indexes: &[Index], at: usize, dialect: Dialect) -> bool {
    let Some(index) = indexes.get(at).filter(|index| index.kind == IndexKind::Implicit && !dialect.catalogue) else {
        return false;
    };
    let alike = |(own, other): (&IndexPart, &IndexPart)| {
        own.column == other.column && other.prefix.is_none() && (!other.descending || dialect.server.is_mariadb())
    };
    indexes.iter().enumerate().any(|(other_at, other)| {
        let wins = match other.kind {
            IndexKind::Search => false,
            IndexKind::Implicit => (other.parts.len(), other_at) > (index.parts.len(), at),
            _ => other.parts.len() >= index.parts.len(),
        };
        wins && index.parts.iter().zip(&other.parts).all(alike)
    })
}

/// The first column's name, with a number if that is taken.
fn free_name(index: &Index, table: &Definition) -> Option<String> {
    let base = match index.parts.first()?.column {
        Some(id) => &table.column(id)?.name,
        None => "functional_index",
    };
    let mut names = std::iter::once(base.to_owned()).chain((2..100).map(|number| format!("{base}_{number}")));
    names.find(|name| !same_name(name, PRIMARY) && position(&table.indexes, name).is_none())
}
