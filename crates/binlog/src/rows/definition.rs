//! A table's definition from its map alone, where the server logs `binlog_row_metadata = FULL`.

use model::schema::{Column, ColumnId, Definition, Index, IndexKind, IndexPart, Label, Type};

use super::TableMap;
use super::table_map::{Layout, LoggedColumn};
use super::temporal::Shape;

impl TableMap {
    /// `None` without full metadata, and where the map leaves a doubt about what rows mean. A map tells nothing of
    /// foreign keys, other indexes, defaults, generated columns or the engine.
    pub fn definition(&self) -> Option<Definition> {
        let logged = self.columns.as_ref().ok()?;
        if self.server.is_mariadb() && is_ambiguous_on_mariadb(logged) {
            return None;
        }
        let column = |(logged, id): (&LoggedColumn, u32)| {
            let (name, kind) = (logged.name.clone()?, kind_of(logged)?);
            Some(Column {
                id: ColumnId(id),
                name,
                declared: declared(&kind),
                kind,
                nullable: logged.nullable,
                ..Column::default()
            })
        };
        let columns: Vec<_> = logged.iter().zip(0..).map(column).collect::<Option<_>>()?;
        let part = |&(index, prefix): &(usize, usize)| {
            let prefix = u32::try_from(prefix).ok().filter(|prefix| *prefix > 0);
            Some(IndexPart { column: Some(columns.get(index)?.id), prefix, descending: false })
        };
        let parts: Vec<_> = self.key.iter().map(part).collect::<Option<_>>()?;
        let key = parts.iter().filter_map(|part| part.column).collect();
        let primary = (!parts.is_empty()).then(|| Index { name: "PRIMARY".into(), kind: IndexKind::Primary, parts });
        let next_column = ColumnId(columns.len() as u32);
        Some(Definition { columns, key, indexes: Vec::from_iter(primary), next_column, ..Definition::default() })
    }
}

/// `UUID` and `INET` look like `BINARY`, an old time hides its size, and hidden columns look like any other.
fn is_ambiguous_on_mariadb(columns: &[LoggedColumn]) -> bool {
    let could_bound_period = |column: &&LoggedColumn| {
        column.layout == Layout::Temporal { shape: Shape::Timestamp, digits: 6 } && !column.nullable
    };
    columns.iter().filter(could_bound_period).count() >= 2
        || columns.iter().any(|column| {
            matches!(kind_of(column), Some(Type::Binary { length: 4 | 16 }))
                || matches!(column.layout, Layout::OldTemporal { .. })
                || column.name.as_ref().is_some_and(|name| name.starts_with("DB_ROW_HASH_"))
        })
}

fn kind_of(column: &LoggedColumn) -> Option<Type> {
    let charset = || column.charset.clone();
    let is_binary = column.charset.as_ref().is_some_and(|charset| charset.name() == "binary");
    let characters = |bytes: u32| Some(bytes / u32::from(column.charset.as_ref()?.max_bytes()?));
    let labels = || {
        let codec = column.charset.as_ref()?.codec()?;
        Some(column.labels.as_ref()?.iter().map(|label| codec.decode(label).map(String::from)).collect())
    };
    let temporal = |shape, digits| match shape {
        Shape::Time => Type::Time { digits },
        Shape::DateTime => Type::DateTime { digits },
        Shape::Timestamp => Type::Timestamp { digits },
    };
    Some(match column.layout {
        Layout::Integer { bytes } => Type::Integer { bytes, unsigned: column.unsigned? },
        Layout::Decimal { precision, scale } => Type::Decimal { precision, scale },
        Layout::Float => Type::Float,
        Layout::Double => Type::Double,
        Layout::Bit { bits } => Type::Bit { bits },
        Layout::Year => Type::Year,
        Layout::Date => Type::Date,
        Layout::Temporal { shape, digits } => temporal(shape, digits),
        Layout::OldTemporal { shape } => temporal(shape, 0),
        Layout::Char { bytes } if is_binary => Type::Binary { length: bytes },
        Layout::Char { bytes } => Type::Char { length: characters(bytes)?, charset: charset()? },
        Layout::VarChar { bytes, compressed } => {
            let length = characters(bytes.checked_sub(compressed.into())?)?;
            if is_binary { Type::VarBinary { length } } else { Type::VarChar { length, charset: charset()? } }
        }
        Layout::Blob { length_bytes, .. } if is_binary => Type::Blob { length_bytes },
        Layout::Blob { length_bytes, .. } => Type::Text { length_bytes, charset: charset()? },
        Layout::Enum { .. } => Type::Enum { labels: labels()?, charset: charset()? },
        Layout::Set { .. } => Type::Set { labels: labels()?, charset: charset()? },
        Layout::Json { .. } => Type::Json,
        Layout::Geometry { .. } => Type::Geometry,
        Layout::Vector { .. } => Type::Vector,
    })
}

fn declared(kind: &Type) -> String {
    let sized = |bytes: &u8, base: &str| {
        let size = ["tiny", "", "medium", "long"].get(usize::from(*bytes).wrapping_sub(1));
        format!("{}{base}", size.unwrap_or(&""))
    };
    let fractional = |base: &str, digits: &u8| if *digits == 0 { base.into() } else { format!("{base}({digits})") };
    let listed = |base: &str, labels: &[Label]| {
        let quote =
            |label: &Label| format!("'{}'", label.as_deref().unwrap_or("?").replace('\\', "\\\\").replace('\'', "''"));
        format!("{base}({})", labels.iter().map(quote).collect::<Vec<_>>().join(","))
    };
    match kind {
        Type::Integer { bytes, unsigned } => {
            let size = ["tiny", "small", "medium", ""].get(usize::from(*bytes).wrapping_sub(1)).unwrap_or(&"big");
            format!("{size}int{}", if *unsigned { " unsigned" } else { "" })
        }
        Type::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
        Type::Bit { bits } => format!("bit({bits})"),
        Type::Time { digits } => fractional("time", digits),
        Type::DateTime { digits } => fractional("datetime", digits),
        Type::Timestamp { digits } => fractional("timestamp", digits),
        Type::Char { length, .. } => format!("char({length})"),
        Type::VarChar { length, .. } => format!("varchar({length})"),
        Type::Binary { length } => format!("binary({length})"),
        Type::VarBinary { length } => format!("varbinary({length})"),
        Type::Text { length_bytes, .. } => sized(length_bytes, "text"),
        Type::Blob { length_bytes } => sized(length_bytes, "blob"),
        Type::Enum { labels, .. } => listed("enum", labels),
        Type::Set { labels, .. } => listed("set", labels),
        // The rest are spelled as their variants are.
        plain => format!("{plain:?}").to_lowercase(),
    }
}
