//! Spells a column's type in SQL.

use super::schema::{Label, Type};

impl Type {
    /// Spells the type as `SHOW CREATE TABLE` does, without its character set. `quote` makes a literal of a label.
    pub fn declaration(&self, quote: impl Fn(&str) -> String) -> String {
        let list = |labels: &[Label]| {
            let quoted = labels.iter().map(|label| quote(label.as_deref().unwrap_or("?")));
            Vec::from_iter(quoted).join(",")
        };
        match self {
            Self::Integer { bytes, unsigned: false } => integer_name(*bytes).into(),
            Self::Integer { bytes, unsigned: true } => format!("{} unsigned", integer_name(*bytes)),
            Self::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
            Self::Bit { bits } => format!("bit({bits})"),
            Self::Time { digits } => with_digits("time", *digits),
            Self::DateTime { digits } => with_digits("datetime", *digits),
            Self::Timestamp { digits } => with_digits("timestamp", *digits),
            Self::Char { length, .. } => format!("char({length})"),
            Self::VarChar { length, .. } => format!("varchar({length})"),
            Self::Binary { length } => format!("binary({length})"),
            Self::VarBinary { length } => format!("varbinary({length})"),
            Self::Text { length_bytes, .. } => format!("{}text", size_prefix(*length_bytes)),
            Self::Blob { length_bytes } => format!("{}blob", size_prefix(*length_bytes)),
            Self::Enum { labels, .. } => format!("enum({})", list(labels)),
            Self::Set { labels, .. } => format!("set({})", list(labels)),
            Self::Float => "float".into(),
            Self::Double => "double".into(),
            Self::Year => "year".into(),
            Self::Date => "date".into(),
            Self::Json => "json".into(),
            Self::Geometry => "geometry".into(),
            Self::Vector => "vector".into(),
            Self::Uuid => "uuid".into(),
            Self::Inet4 => "inet4".into(),
            Self::Inet6 => "inet6".into(),
        }
    }
}

fn integer_name(bytes: u8) -> &'static str {
    match bytes {
        1 => "tinyint",
        2 => "smallint",
        3 => "mediumint",
        4 => "int",
        _ => "bigint",
    }
}

fn with_digits(name: &str, digits: u8) -> String {
    if digits == 0 { name.into() } else { format!("{name}({digits})") }
}

fn size_prefix(length_bytes: u8) -> &'static str {
    match length_bytes {
        0 | 1 => "tiny",
        2 => "",
        3 => "medium",
        _ => "long",
    }
}
