//! Reads a column's type, under any of its names.

use model::charset::Charset;
use model::schema::Type;

use super::cursor::TokenCursor;
use super::literal::literal;
use crate::dialect::mode;
use crate::syntax::{EncodingSpec, TypeSpec};

const MAX_LABELS: usize = 65_535;

/// Each name of several words is listed with the one word that means the same. The longest come first.
const PHRASES: &[(&str, &str)] = &[
    ("DOUBLE PRECISION", "double"),
    ("CHAR VARYING", "varchar"),
    ("CHARACTER VARYING", "varchar"),
    ("NATIONAL CHAR VARYING", "nvarchar"),
    ("NATIONAL CHARACTER VARYING", "nvarchar"),
    ("NATIONAL VARCHAR", "nvarchar"),
    ("NATIONAL CHAR", "nchar"),
    ("NATIONAL CHARACTER", "nchar"),
    ("NCHAR VARCHAR", "nvarchar"),
    ("NCHAR VARYING", "nvarchar"),
    ("LONG VARBINARY", "mediumblob"),
    ("LONG VARCHAR", "mediumtext"),
    ("LONG CHAR VARYING", "mediumtext"),
    ("LONG CHARACTER VARYING", "mediumtext"),
];

fn fixed(kind: Type, declared: impl Into<String>) -> TypeSpec {
    TypeSpec::Fixed { kind, declared: declared.into() }
}

/// Reads a type, and notes in `encoding` what its name implies.
pub fn datatype(cursor: &mut TokenCursor, encoding: &mut EncodingSpec) -> Option<TypeSpec> {
    let mariadb = cursor.dialect.server.is_mariadb();
    // These modes give common names to other types.
    if cursor.dialect.has(mode::MAXDB) || (mariadb && cursor.dialect.has(mode::ORACLE)) {
        return None;
    }
    let name = match PHRASES.iter().find(|(phrase, _)| cursor.eat(phrase)) {
        Some((_, name)) => (*name).into(),
        None => cursor.name()?.to_ascii_lowercase(),
    };
    let name = name.as_str();
    if matches!(name, "enum" | "set") {
        let labels = cursor.enclosed(MAX_LABELS, literal)?;
        return Some(if name == "enum" { TypeSpec::Enum(labels) } else { TypeSpec::Set(labels) });
    }
    let sizes = if cursor.is_symbol(b'(') { cursor.enclosed(2, TokenCursor::integer)? } else { Vec::new() };
    let size = sizes.first().copied();
    if name.ends_with("binary") || name.ends_with("blob") {
        encoding.charset = Some(Charset::named("binary"));
    } else if matches!(name, "nchar" | "nvarchar") {
        encoding.charset = Some(Charset::named("utf8mb3"));
    }
    Some(match name {
        "char" | "character" | "nchar" | "binary" => TypeSpec::Char(size.unwrap_or(1)),
        "varchar" | "varcharacter" | "nvarchar" | "varbinary" => TypeSpec::VarChar(size?),
        "tinytext" | "tinyblob" => TypeSpec::Text { length_bytes: 1 },
        "text" | "blob" => match size {
            Some(length) if length > 0 || cursor.dialect.mysql_since(80_000) => TypeSpec::TextFor(length),
            _ => TypeSpec::Text { length_bytes: 2 },
        },
        "mediumtext" | "mediumblob" | "long" => TypeSpec::Text { length_bytes: 3 },
        "longtext" | "longblob" => TypeSpec::Text { length_bytes: 4 },
        "json" if mariadb => {
            *encoding = EncodingSpec { charset: Some(Charset::named("utf8mb4")), collation: None, binary: true };
            TypeSpec::Text { length_bytes: 4 }
        }
        "json" => fixed(Type::Json, name),
        "bit" => {
            let bits = u8::try_from(size.unwrap_or(1)).ok()?.max(1);
            fixed(Type::Bit { bits }, format!("bit({bits})"))
        }
        "year" | "sql_tsi_year" => fixed(Type::Year, if size == Some(2) { "year(2)" } else { "year" }),
        "date" => fixed(Type::Date, name),
        "time" | "datetime" | "timestamp" => {
            let digits = u8::try_from(size.unwrap_or(0)).ok().filter(|&digits| digits <= 6)?;
            let kind = match name {
                "time" => Type::Time { digits },
                "datetime" => Type::DateTime { digits },
                _ => Type::Timestamp { digits },
            };
            fixed(kind, if digits == 0 { name.into() } else { format!("{name}({digits})") })
        }
        "geometrycollection" | "geomcollection" if cursor.dialect.mysql_since(80_011) => {
            fixed(Type::Geometry, "geomcollection")
        }
        "geometry" | "point" | "linestring" | "polygon" | "multipoint" | "multilinestring" | "multipolygon"
        | "geometrycollection" => fixed(Type::Geometry, name),
        "vector" => fixed(Type::Vector, format!("vector({})", size.unwrap_or(2048))),
        "uuid" => fixed(Type::Uuid, name),
        "inet4" => fixed(Type::Inet4, name),
        "inet6" => fixed(Type::Inet6, name),
        _ => numeric(cursor, name, &sizes)?,
    })
}

fn numeric(cursor: &mut TokenCursor, name: &str, sizes: &[u32]) -> Option<TypeSpec> {
    let mut suffix = "";
    while let Some(word) = cursor.eat_any(&["SIGNED", "UNSIGNED", "ZEROFILL"]) {
        match word {
            "ZEROFILL" => suffix = " unsigned zerofill",
            "UNSIGNED" if suffix.is_empty() => suffix = " unsigned",
            _ => {}
        }
    }
    let integer = |bytes, name: &str| (Type::Integer { bytes, unsigned: !suffix.is_empty() }, name.to_owned());
    let (kind, declared) = match name {
        "tinyint" | "int1" | "bool" | "boolean" => integer(1, "tinyint"),
        "smallint" | "int2" => integer(2, "smallint"),
        "mediumint" | "int3" | "middleint" => integer(3, "mediumint"),
        "int" | "integer" | "int4" => integer(4, "int"),
        "bigint" | "int8" => integer(8, "bigint"),
        "decimal" | "dec" | "numeric" | "fixed" => {
            let precision = u8::try_from(sizes.first().copied().filter(|&size| size > 0).unwrap_or(10)).ok()?;
            let scale = u8::try_from(sizes.get(1).copied().unwrap_or(0)).ok().filter(|&scale| scale <= precision)?;
            (Type::Decimal { precision, scale }, format!("decimal({precision},{scale})"))
        }
        "float" | "float4" | "double" | "float8" | "real" => {
            let single = match name {
                "real" => cursor.dialect.has(mode::REAL_AS_FLOAT),
                // A `FLOAT(p)` with more than 24 bits of precision is a `DOUBLE`.
                "float" | "float4" => !matches!(sizes, [25..=u32::MAX]),
                _ => false,
            };
            let (kind, name) = if single { (Type::Float, "float") } else { (Type::Double, "double") };
            (kind, if let [width, scale] = sizes { format!("{name}({width},{scale})") } else { name.into() })
        }
        _ => return None,
    };
    Some(fixed(kind, declared + suffix))
}
