//! Drops, adds and names indexes.

use model::details::IndexDetails;
use model::schema::{Definition, ForeignKey, Index, IndexKind, IndexPart, Type, Versioning, same_name};

use super::columns::column_named;
use super::foreign_keys;
use crate::dialect::SqlDialect;
use crate::syntax::{Clause, ForeignKeySpec, IndexSpec, Object, PartSpec, TableChanges};

/// Servers allow 64, or 128 if built so. Each foreign key asks for one more before those that repeat are dropped.
const MAX_INDEXES: usize = 512;
const PRIMARY: &str = "PRIMARY";

pub fn apply(old: &Definition, new: &mut Definition, changes: &TableChanges) -> Option<()> {
    let mut indexes = std::mem::take(&mut new.indexes);
    drop_indexes(old, &mut indexes, changes)?;
    rename_indexes(&mut indexes, changes)?;
    for index in &mut indexes {
        index.parts.retain(|part| part.column.is_none_or(|id| new.column(id).is_some()));
        // MariaDB decides anew, at each alteration, whether the key needs a hash.
        if index.kind == IndexKind::UniqueHash {
            index.kind = IndexKind::Unique;
            index.details.options.retain(|option| option != "USING HASH");
        }
    }
    indexes.retain(|index| !index.parts.is_empty());
    let old_count = indexes.len();
    add_indexes(old, new, &mut indexes, changes)?;
    for index in &mut indexes {
        fit_parts(index, new);
        index.kind = settled_kind(index, new, changes.dialect);
    }
    for mut index in without_needless(indexes, old_count, changes.dialect)? {
        if index.name.is_empty() {
            index.name = free_name(&index, new)?;
        }
        if position(&new.indexes, &index.name).is_some() {
            return None;
        }
        new.indexes.push(index);
    }
    Some(())
}

fn position(indexes: &[Index], name: &str) -> Option<usize> {
    indexes.iter().position(|index| same_name(&index.name, name))
}

fn is_unique(index: &Index) -> bool {
    matches!(index.kind, IndexKind::Primary | IndexKind::Unique | IndexKind::UniqueHash)
}

fn drop_indexes(old: &Definition, indexes: &mut Vec<Index>, changes: &TableChanges) -> Option<()> {
    for (name, if_exists) in changes.drops(Object::Index) {
        if let Some(at) = position(indexes, name) {
            indexes.remove(at);
        } else if !if_exists {
            return None;
        }
    }
    for (name, _) in changes.drops(Object::Constraint) {
        if let Some(at) = position(indexes, name)
            && indexes.get(at).is_some_and(is_unique)
        {
            // The name could mean the unique key or the foreign key.
            if foreign_keys::has(old, name) {
                return None;
            }
            indexes.remove(at);
        }
    }
    Some(())
}

/// All renames name the old indexes, so two indexes can swap their names.
fn rename_indexes(indexes: &mut [Index], changes: &TableChanges) -> Option<()> {
    let before = indexes.to_vec();
    for clause in &changes.clauses {
        let Clause::RenameIndex { old, new, if_exists } = clause else { continue };
        if let Some(at) = position(&before, old) {
            let index = indexes.get_mut(at)?;
            index.name.clone_from(new);
            if index.kind == IndexKind::Implicit {
                index.kind = IndexKind::Plain;
            }
        } else if !if_exists {
            return None;
        }
    }
    Some(())
}

fn add_indexes(old: &Definition, new: &Definition, indexes: &mut Vec<Index>, changes: &TableChanges) -> Option<()> {
    for clause in &changes.clauses {
        match clause {
            Clause::AddIndex(spec) if !is_skipped(spec, old, indexes)? => indexes.push(define(spec, new)?),
            Clause::AddForeignKey(key) if !changes.dialect.catalog && !foreign_keys::is_skipped(key, old) => {
                indexes.push(define(&implicit_index(key), new)?);
            }
            _ => {}
        }
        if indexes.len() > MAX_INDEXES {
            return None;
        }
    }
    Some(())
}

/// Returns the index that the server makes for a foreign key.
fn implicit_index(key: &ForeignKeySpec) -> IndexSpec {
    IndexSpec {
        name: key.name.clone().or_else(|| key.index_name.clone()),
        kind: IndexKind::Implicit,
        parts: key.columns.iter().map(|column| PartSpec::whole(column)).collect(),
        details: IndexDetails::default(),
        if_not_exists: false,
    }
}

/// Whether `IF NOT EXISTS` makes nothing of the clause. Returns `None` if the statement also drops or adds that name.
fn is_skipped(spec: &IndexSpec, old: &Definition, so_far: &[Index]) -> Option<bool> {
    if !spec.if_not_exists {
        return Some(false);
    }
    let name = match spec.kind {
        IndexKind::Primary => PRIMARY,
        _ => spec.name.as_ref().or(spec.parts.first()?.column.as_ref())?,
    };
    let existed = position(&old.indexes, name).is_some();
    let exists = position(so_far, name).is_some();
    if existed == exists { Some(existed) } else { None }
}

/// The index's name is empty if the server has to make one up.
fn define(spec: &IndexSpec, table: &Definition) -> Option<Index> {
    let part = |part: &PartSpec| {
        let column = match &part.column {
            Some(name) => Some(column_named(&table.columns, name)?.id),
            None => None,
        };
        Some(IndexPart { column, prefix: part.prefix, descending: part.descending })
    };
    let name = if spec.kind == IndexKind::Primary { PRIMARY.into() } else { spec.name.clone().unwrap_or_default() };
    let parts = spec.parts.iter().map(part).collect::<Option<_>>()?;
    Some(Index { name, kind: spec.kind, parts, details: spec.details.clone() })
}

/// Brings an index's parts in line with the columns as they now are.
fn fit_parts(index: &mut Index, table: &Definition) {
    if let Some(Versioning::Declared { end }) = table.versioning
        && is_unique(index)
    {
        index.parts.retain(|part| part.column != Some(end));
    }
    for part in &mut index.parts {
        if let Some(kind) = type_of(part, table) {
            part.prefix = part.prefix.filter(|&prefix| prefix < string_length(kind));
        }
    }
}

fn type_of<'a>(part: &IndexPart, table: &'a Definition) -> Option<&'a Type> {
    Some(&table.column(part.column?)?.kind)
}

/// Returns the length of a type of which a prefix can be indexed, and 0 for any other.
fn string_length(kind: &Type) -> u32 {
    match *kind {
        Type::Char { length, .. } | Type::VarChar { length, .. } => length,
        Type::Binary { length } | Type::VarBinary { length } => length,
        Type::Text { .. } | Type::Blob { .. } | Type::Geometry => u32::MAX,
        _ => 0,
    }
}

/// Whether the index's strings alone take more bytes than the engine allows in a key.
fn is_too_long(index: &Index, table: &Definition) -> bool {
    let mut bytes = 0_u64;
    for part in &index.parts {
        let Some(kind) = type_of(part, table) else { continue };
        let characters = part.prefix.unwrap_or(string_length(kind));
        let width = kind.charset().and_then(|charset| charset.max_bytes()).unwrap_or(1);
        bytes += u64::from(characters) * u64::from(width);
    }
    let limit = if table.engine == "myisam" { 1_000 } else { 3_072 };
    bytes > limit
}

/// Returns the kind that the server gives the index, which may differ from the one that was written.
fn settled_kind(index: &Index, table: &Definition, dialect: SqlDialect) -> IndexKind {
    let can_hash = dialect.mariadb_since(100_400) && table.engine != "memory";
    let is_implicit = || table.foreign_keys.iter().any(|key| looks_made_for(index, key, table));
    match index.kind {
        IndexKind::Unique if can_hash && !dialect.catalog && is_too_long(index, table) => IndexKind::UniqueHash,
        IndexKind::UniqueHash if !can_hash => IndexKind::Unique,
        IndexKind::Plain if dialect.catalog && is_implicit() => IndexKind::Implicit,
        kind => kind,
    }
}

/// Whether the index has the columns and the name that the server would give one for this foreign key.
fn looks_made_for(index: &Index, key: &ForeignKey, table: &Definition) -> bool {
    let has_its_columns = index.parts.iter().map(|part| part.column).eq(key.columns.iter().copied().map(Some));
    let first_column = key.columns.first().and_then(|id| table.column(*id));
    has_its_columns && (key.name == index.name || first_column.is_some_and(|column| column.name == index.name))
}

/// Leaves out the implicit indexes that another index serves. The first `old_count` were there before the statement.
fn without_needless(indexes: Vec<Index>, old_count: usize, dialect: SqlDialect) -> Option<Vec<Index>> {
    let needless = Vec::from_iter((0..indexes.len()).map(|at| is_needless(&indexes, at, dialect)));
    // The catalogue does not say which indexes are implicit, and a wrong guess must not misname a unique one.
    let has_unnamed_unique = indexes.iter().any(|index| index.name.is_empty() && is_unique(index));
    let drops_old_index = needless.iter().take(old_count).any(|&needless| needless);
    if has_unnamed_unique && drops_old_index {
        return None;
    }
    let needed = indexes.into_iter().zip(needless).filter(|(_, needless)| !needless);
    Some(needed.map(|(index, _)| index).collect())
}

/// An implicit index gives way to any other that starts with its columns. Of two that are alike, the later stays.
fn is_needless(indexes: &[Index], at: usize, dialect: SqlDialect) -> bool {
    let Some(index) = indexes.get(at).filter(|index| index.kind == IndexKind::Implicit && !dialect.catalog) else {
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

/// Makes up a name as the server does: the first column's, with a number if that is taken.
fn free_name(index: &Index, table: &Definition) -> Option<String> {
    let base = match index.parts.first()?.column {
        Some(id) => &table.column(id)?.name,
        None => "functional_index",
    };
    let mut names = std::iter::once(base.to_owned()).chain((2..100).map(|number| format!("{base}_{number}")));
    names.find(|name| !same_name(name, PRIMARY) && position(&table.indexes, name).is_none())
}
