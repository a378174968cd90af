//! Derives a table's definition from its map alone, where the server logs with `binlog_row_metadata = FULL`.

use model::details::quote_text;
use model::schema::{Column, ColumnId, Definition, Index, IndexKind, IndexPart, Type};
use model::server::Server;

use super::column::{ColumnLayout, LoggedColumn, LoggedKeyPart};
use super::temporal::TemporalShape;

/// Returns `None` without full metadata, and where the map leaves a doubt about what rows mean.
pub fn from_logged(logged: &[LoggedColumn], logged_key: &[LoggedKeyPart], server: Server) -> Option<Definition> {
    if server.is_mariadb() && is_ambiguous_on_mariadb(logged) {
        return None;
    }
    let mut columns = Vec::new();
    for (logged, id) in logged.iter().zip(0..) {
        columns.push(column_of(logged, ColumnId(id))?);
    }
    let mut key = Vec::new();
    let mut parts = Vec::new();
    for part in logged_key {
        let id = columns.get(part.column)?.id;
        let prefix = u32::try_from(part.prefix).ok().filter(|prefix| *prefix > 0);
        key.push(id);
        parts.push(IndexPart { column: Some(id), prefix, descending: false });
    }
    let mut indexes = Vec::new();
    if !parts.is_empty() {
        indexes.push(Index { name: "PRIMARY".into(), kind: IndexKind::Primary, parts, details: Default::default() });
    }
    let next_column = ColumnId(columns.len() as u32);
    Some(Definition { columns, key, indexes, next_column, engine: String::new(), ..Definition::default() })
}

fn column_of(logged: &LoggedColumn, id: ColumnId) -> Option<Column> {
    let name = logged.name.clone()?;
    let kind = type_of(logged)?;
    Some(Column {
        id,
        name,
        declared: kind.declaration(quote_text),
        kind,
        nullable: logged.nullable,
        ..Column::default()
    })
}

/// In MariaDB's maps, `UUID` and `INET` look like `BINARY`, an old temporal type hides its size, and hidden columns
/// look like any other.
fn is_ambiguous_on_mariadb(columns: &[LoggedColumn]) -> bool {
    let could_bound_period = |column: &&LoggedColumn| {
        column.layout == ColumnLayout::Temporal { shape: TemporalShape::Timestamp, digits: 6 } && !column.nullable
    };
    let is_ambiguous = |column: &LoggedColumn| {
        matches!(type_of(column), Some(Type::Binary { length: 4 | 16 }))
            || matches!(column.layout, ColumnLayout::OldTemporal { .. })
            || column.name.as_ref().is_some_and(|name| name.starts_with("DB_ROW_HASH_"))
    };
    let may_be_versioned = columns.iter().filter(could_bound_period).count() >= 2;
    may_be_versioned || columns.iter().any(is_ambiguous)
}

/// Returns `None` if the map lacks something that the type needs, such as a sign or a character set.
fn type_of(column: &LoggedColumn) -> Option<Type> {
    let charset = || column.charset.clone();
    let is_binary = column.charset.as_ref().is_some_and(|charset| charset.name() == "binary");
    let characters = |bytes: u32| Some(bytes / u32::from(column.charset.as_ref()?.max_bytes()?));
    let labels = || {
        let codec = column.charset.as_ref()?.codec()?;
        Some(column.labels.as_ref()?.iter().map(|label| codec.decode(label).map(String::from)).collect())
    };
    let temporal = |shape, digits| match shape {
        TemporalShape::Time => Type::Time { digits },
        TemporalShape::DateTime => Type::DateTime { digits },
        TemporalShape::Timestamp => Type::Timestamp { digits },
    };
    Some(match column.layout {
        ColumnLayout::Integer { bytes } => Type::Integer { bytes, unsigned: column.unsigned? },
        ColumnLayout::Decimal { precision, scale } => Type::Decimal { precision, scale },
        ColumnLayout::Float => Type::Float,
        ColumnLayout::Double => Type::Double,
        ColumnLayout::Bit { bits } => Type::Bit { bits },
        ColumnLayout::Year => Type::Year,
        ColumnLayout::Date => Type::Date,
        ColumnLayout::Temporal { shape, digits } => temporal(shape, digits),
        ColumnLayout::OldTemporal { shape } => temporal(shape, 0),
        ColumnLayout::Char { bytes } if is_binary => Type::Binary { length: bytes },
        ColumnLayout::Char { bytes } => Type::Char { length: characters(bytes)?, charset: charset()? },
        ColumnLayout::VarChar { bytes, compressed } => {
            let header_bytes = if compressed { 1 } else { 0 };
            let length = characters(bytes.checked_sub(header_bytes)?)?;
            if is_binary { Type::VarBinary { length } } else { Type::VarChar { length, charset: charset()? } }
        }
        ColumnLayout::Blob { length_bytes, .. } if is_binary => Type::Blob { length_bytes },
        ColumnLayout::Blob { length_bytes, .. } => Type::Text { length_bytes, charset: charset()? },
        ColumnLayout::Enum { .. } => Type::Enum { labels: labels()?, charset: charset()? },
        ColumnLayout::Set { .. } => Type::Set { labels: labels()?, charset: charset()? },
        ColumnLayout::Json { .. } => Type::Json,
        ColumnLayout::Geometry { .. } => Type::Geometry,
        ColumnLayout::Vector { .. } => Type::Vector,
    })
}
