//! The statements with which a sink keeps a table in MySQL or MariaDB, whichever of them the source is.

use std::collections::BTreeSet;

use model::charset::Charset;
use model::jsonb::{Container, Value};
use model::layout::Layout;
use model::schema::{Column, Type, quote};
use model::server::Server;
use model::value::{JSON_TAG, is_refused_when_strict, literal};

use super::compare::{Match, equality, matching};
use super::{Result, Unrenderable};

/// What a target has to offer.
pub struct Dialect {
    pub server: Server,
    pub collations: BTreeSet<String>,
}

/// A piece of a statement.
pub struct Piece {
    pub sql: String,
    /// Strict mode would refuse it.
    pub lax: bool,
}

impl Dialect {
    /// The type that holds the same values here.
    fn native(&self, kind: &Type) -> Type {
        let (charset, is_mariadb) = (Charset::named("utf8mb4"), self.server.is_mariadb());
        match kind {
            Type::Json if is_mariadb => Type::Text { length_bytes: 4, charset },
            Type::Uuid | Type::Inet4 | Type::Inet6 if !is_mariadb => Type::VarChar { length: 45, charset },
            Type::Vector if is_mariadb || self.server.version < 90000 => Type::Blob { length_bytes: 3 },
            Type::Enum { labels, charset } if labels.contains(&None) => {
                Type::VarChar { length: 255, charset: charset.clone() }
            }
            Type::Set { labels, charset } if labels.contains(&None) => {
                Type::Text { length_bytes: 3, charset: charset.clone() }
            }
            other => other.clone(),
        }
    }

    /// For a session with `NO_BACKSLASH_ESCAPES`.
    pub fn declare(&self, column: &Column) -> String {
        let size = |length_bytes: &u8| ["tiny", "", "medium", "long"][usize::from(*length_bytes).clamp(1, 4) - 1];
        let list = |labels: &[Option<String>]| {
            Vec::from_iter(labels.iter().flatten().map(|label| format!("'{}'", label.replace('\'', "''")))).join(",")
        };
        let kind = self.native(&column.kind);
        let name = match &kind {
            Type::Integer { bytes, unsigned } => {
                let size = ["tiny", "small", "medium", ""].get(usize::from(*bytes) - 1).unwrap_or(&"big");
                format!("{size}int{}", if *unsigned { " unsigned" } else { "" })
            }
            Type::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
            Type::Bit { bits } => format!("bit({bits})"),
            Type::Time { digits } => format!("time({digits})"),
            Type::DateTime { digits } => format!("datetime({digits})"),
            Type::Timestamp { digits } => format!("timestamp({digits})"),
            Type::Char { length, .. } => format!("char({length})"),
            Type::VarChar { length, .. } => format!("varchar({length})"),
            Type::Binary { length } => format!("binary({length})"),
            Type::VarBinary { length } => format!("varbinary({length})"),
            Type::Text { length_bytes, .. } => format!("{}text", size(length_bytes)),
            Type::Blob { length_bytes } => format!("{}blob", size(length_bytes)),
            Type::Enum { labels, .. } => format!("enum({})", list(labels)),
            Type::Set { labels, .. } => format!("set({})", list(labels)),
            Type::Float => "float".into(),
            Type::Double => "double".into(),
            Type::Year => "year".into(),
            Type::Date => "date".into(),
            Type::Json => "json".into(),
            Type::Geometry => "geometry".into(),
            Type::Vector => "vector(16383)".into(),
            Type::Uuid => "uuid".into(),
            Type::Inet4 => "inet4".into(),
            Type::Inet6 => "inet6".into(),
        };
        let Some(charset) = kind.charset() else { return name };
        let collate = self.collation(column, charset).map(|collation| format!(" COLLATE {}", quote(collation)));
        format!("{name} CHARACTER SET {}{}", quote(charset.name()), collate.unwrap_or_default())
    }

    /// The column's own if the target has it. Otherwise one by bytes, so that no two keys become one.
    fn collation(&self, column: &Column, charset: &Charset) -> Option<&String> {
        let own = column.collation.iter().filter(|_| column.kind.charset().is_some()).cloned();
        let binary = ["0900_bin", "nopad_bin", "bin"].map(|suffix| format!("{}_{suffix}", charset.name()));
        let spellings = |name: String| [name.replace("utf8_", "utf8mb3_"), name.replace("utf8mb3_", "utf8_")];
        own.chain(binary).flat_map(spellings).find_map(|name| self.collations.get(&name))
    }
}

/// Renders the rows of one version for a table whose columns may have other names.
pub struct Copy<'a> {
    layout: &'a Layout,
    /// Each as the target has it, with its slot.
    columns: Vec<(usize, Column)>,
}

impl<'a> Copy<'a> {
    /// `names` has the slot and the target's name of each column that is to be written.
    pub fn new(dialect: &Dialect, layout: &'a Layout, names: impl Iterator<Item = (usize, String)>) -> Self {
        let column = |(slot, name)| {
            let column = layout.column(slot);
            (slot, Column { name, kind: dialect.native(&column.kind), ..column.clone() })
        };
        Self { layout, columns: names.map(column).collect() }
    }

    pub fn names(&self) -> String {
        Vec::from_iter(self.columns.iter().map(|(_, column)| quote(&column.name))).join(", ")
    }

    /// Has `render` make a piece of each column's value, where a redacted one is NULL.
    fn each<T>(&self, row: &[u8], render: impl Fn(&Column, Value<'_>) -> Option<T>) -> Result<Vec<T>> {
        let values = Vec::from_iter(Container(row).values());
        let piece = |(slot, column): &(usize, Column)| {
            let value = values.get(*slot).copied().filter(|value| !value.is_redacted()).unwrap_or(Value::NULL);
            let respelled = respell(&self.layout.column(*slot).kind, &column.kind, value);
            render(column, respelled.as_deref().map_or(value, Value::string)).ok_or_else(|| Unrenderable::NoLiteral {
                table: self.layout.version.name.clone(),
                column: column.name.clone(),
            })
        };
        self.columns.iter().map(piece).collect()
    }

    /// The row's values, with commas between them.
    pub fn values(&self, row: &[u8]) -> Result<Piece> {
        let render = |column: &Column, value: Value<'_>| {
            Some(Piece { sql: literal(&column.kind, value)?, lax: is_refused_when_strict(column, value) })
        };
        Ok(join(self.each(row, render)?, ", "))
    }

    /// A condition that the columns equal the row's, as an index on them compares.
    pub fn equality(&self, row: &[u8]) -> Result<Piece> {
        let render = |column: &Column, value: Value<'_>| Some(Piece { sql: equality(column, value)?, lax: false });
        Ok(join(self.each(row, render)?, " AND "))
    }

    /// A condition that the columns hold just the row's values.
    pub fn identity(&self, row: &[u8]) -> Result<Piece> {
        let render = |column: &Column, value: Value<'_>| {
            matching(column, value).map(|Match { condition, lax, .. }| Piece { sql: condition, lax })
        };
        Ok(join(self.each(row, render)?, " AND "))
    }

    /// Whether it is one integer column, whose values can be listed in an `IN`.
    pub fn is_one_integer(&self) -> bool {
        matches!(self.columns.as_slice(), [(_, Column { kind: Type::Integer { .. }, .. })])
    }
}

fn join(pieces: Vec<Piece>, separator: &str) -> Piece {
    let lax = pieces.iter().any(|piece| piece.lax);
    Piece { sql: Vec::from_iter(pieces.into_iter().map(|piece| piece.sql)).join(separator), lax }
}

/// The string that stands for a value in a type that the target lacks. `None` if the value serves as it is.
fn respell(from: &Type, to: &Type, value: Value<'_>) -> Option<String> {
    match (from, to) {
        _ if value.is_null() => None,
        (Type::Json, Type::Text { .. }) => Some(value.escaped(JSON_TAG).map_or_else(|| value.to_json(), str::to_owned)),
        (Type::Vector, Type::Blob { .. }) => {
            let float = |item: Value<'_>| Some(item.as_number()?.to_string().parse::<f32>().ok()?.to_le_bytes());
            let floats: Vec<_> = value.as_container()?.values().map(float).collect::<Option<_>>()?;
            Some(format!("\\x{}", hex::encode(floats.concat())))
        }
        _ => None,
    }
}

/// The value that a new column has in the rows that are there.
pub fn default_literal(dialect: &Dialect, column: &Column, value: Value<'_>) -> Option<String> {
    let kind = dialect.native(&column.kind);
    literal(&kind, respell(&column.kind, &kind, value).as_deref().map_or(value, Value::string))
}
