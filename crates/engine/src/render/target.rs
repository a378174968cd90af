//! The types and collations that a sink's server has, and what stands in for those that it lacks.

use std::collections::BTreeSet;

use model::charset::Charset;
use model::jsonb::Value;
use model::schema::{Column, Type, quote};
use model::server::Server;
use model::value::{JSON_TAG, literal};

/// The type does not tell a vector's length, so the target's column takes the longest.
const MOST_VECTOR_DIMENSIONS: u32 = 16_383;

/// A dialect describes what a target has to offer.
pub struct TargetDialect {
    pub server: Server,
    pub collations: BTreeSet<String>,
}

impl TargetDialect {
    /// Returns the type that holds the same values in the target.
    pub(super) fn native(&self, kind: &Type) -> Type {
        let charset = Charset::named("utf8mb4");
        let is_mariadb = self.server.is_mariadb();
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

    /// Returns the column's type as it goes into DDL, for a session with `NO_BACKSLASH_ESCAPES`.
    pub fn declare(&self, column: &Column) -> String {
        let kind = self.native(&column.kind);
        let mut declaration = kind.declaration(|label| format!("'{}'", label.replace('\'', "''")));
        if kind == Type::Vector {
            declaration += &format!("({MOST_VECTOR_DIMENSIONS})");
        }
        if let Some(charset) = kind.charset() {
            declaration += &format!(" CHARACTER SET {}", quote(charset.name()));
            if let Some(collation) = self.collation(column, charset) {
                declaration += &format!(" COLLATE {}", quote(collation));
            }
        }
        declaration
    }

    /// Returns the column's own collation if the target has it. Otherwise it returns one that compares bytes, so that
    /// no two keys become one.
    fn collation(&self, column: &Column, charset: &Charset) -> Option<&String> {
        if column.kind.charset().is_some()
            && let Some(own) = &column.collation
            && let Some(found) = self.find_collation(own)
        {
            return Some(found);
        }
        let by_bytes = ["0900_bin", "nopad_bin", "bin"];
        by_bytes.iter().find_map(|suffix| self.find_collation(&format!("{}_{suffix}", charset.name())))
    }

    /// Servers differ on whether they say `utf8` or `utf8mb3`.
    fn find_collation(&self, name: &str) -> Option<&String> {
        let spellings = [name.replace("utf8_", "utf8mb3_"), name.replace("utf8mb3_", "utf8_")];
        spellings.iter().find_map(|spelling| self.collations.get(spelling))
    }
}

/// Returns the string that stands for a value in a type that the target lacks, or `None` if the value serves as it is.
pub(super) fn respell(from: &Type, to: &Type, value: Value<'_>) -> Option<String> {
    let value = value.shown();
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

/// Returns the expression for the value that a new column has in the rows that are there.
pub fn default_literal(dialect: &TargetDialect, column: &Column, value: Value<'_>) -> Option<String> {
    let kind = dialect.native(&column.kind);
    let respelled = respell(&column.kind, &kind, value);
    literal(&kind, respelled.as_deref().map_or(value, Value::string))
}
