//! Settles a column's type once its character set is known.

use model::charset::Charset;
use model::schema::{Column, Encoding, Label, Type};

use crate::syntax::{ColumnSpec, Dialect, Literal, Shape};

/// The type, its spelling in the catalogue, and its collation.
pub fn resolve(
    spec: &ColumnSpec,
    table: Option<&Encoding>,
    dialect: Dialect,
) -> Option<(Type, String, Option<String>)> {
    if let Shape::Fixed { kind, declared } = &spec.shape {
        return Some((kind.clone(), declared.clone(), None));
    }
    let Encoding { charset, collation } = spec.encoding.resolve(table, dialect.server)?;
    let kind = in_charset(&spec.shape, charset, dialect)?;
    let collation = collation.filter(|_| kind.charset().is_some());
    spell(&kind).map(|declared| (kind, declared, collation))
}

/// What `CONVERT TO CHARACTER SET` makes of a column: it holds as many characters as before.
pub fn convert(column: &mut Column, target: &Encoding, dialect: Dialect) -> Option<()> {
    let Some(from) = column.kind.charset().filter(|charset| charset.name() != "binary") else { return Some(()) };
    let charset = target.charset.clone();
    (charset.name() != "binary").then_some(())?;
    let shape = match &column.kind {
        Type::Char { length, .. } => Shape::Char(*length),
        Type::VarChar { length, .. } => Shape::VarChar(*length),
        Type::Text { length_bytes, .. } => {
            Shape::TextFor(u32::try_from(capacity(*length_bytes) / u64::from(from.max_bytes()?)).ok()?)
        }
        Type::Enum { labels, .. } | Type::Set { labels, .. } => {
            // Some servers keep the bytes of the labels, which then read as other characters.
            let ascii = labels.iter().all(|label| label.as_deref().is_some_and(str::is_ascii));
            (*from == charset || (ascii && extends_ascii(from) && extends_ascii(&charset))).then_some(())?;
            if let Type::Enum { charset: own, .. } | Type::Set { charset: own, .. } = &mut column.kind {
                *own = charset;
            }
            column.collation.clone_from(&target.collation);
            return Some(());
        }
        _ => return None,
    };
    column.kind = in_charset(&shape, charset, dialect)?;
    column.declared = spell(&column.kind)?;
    column.collation.clone_from(&target.collation);
    Some(())
}

pub fn extends_ascii(charset: &Charset) -> bool {
    !matches!(charset.name(), "ucs2" | "utf16" | "utf16le" | "utf32" | "swe7")
}

/// The most bytes that a `TEXT` or `BLOB` holds.
pub fn capacity(length_bytes: u8) -> u64 {
    (1 << (8 * u32::from(length_bytes.min(4)))) - 1
}

/// Whether the character set stores the text and gives it back unchanged.
pub fn holds(charset: &Charset, text: &str) -> bool {
    charset.encode(text).is_some_and(|bytes| charset.decode(&bytes).is_some_and(|back| back == text))
}

/// The text that a literal is in a column of this character set.
pub fn text_of(literal: &Literal, charset: &Charset) -> Option<String> {
    match literal {
        Literal::Text { bytes, .. } | Literal::Bytes(bytes) if charset.name() == "binary" => {
            String::from_utf8(bytes.clone()).ok()
        }
        Literal::Text { text, .. } => text.clone().filter(|text| holds(charset, text)),
        Literal::Bytes(bytes) if extends_ascii(charset) => charset.decode(bytes).map(Into::into),
        _ => None,
    }
}

fn in_charset(shape: &Shape, charset: Charset, dialect: Dialect) -> Option<Type> {
    let binary = charset.name() == "binary";
    let width = u64::from(charset.max_bytes()?);
    let labels = |literals: &[Literal]| literals.iter().map(|literal| label(literal, &charset, dialect)).collect();
    let longest_varchar = if dialect.server.is_mariadb() { 65_532 } else { 65_535 };
    let length_bytes = match *shape {
        Shape::Fixed { ref kind, .. } => return Some(kind.clone()),
        Shape::Enum(ref literals) => return Some(Type::Enum { labels: labels(literals), charset }),
        Shape::Set(ref literals) => return Some(Type::Set { labels: labels(literals), charset }),
        Shape::Char(length) => {
            return Some(if binary { Type::Binary { length } } else { Type::Char { length, charset } });
        }
        Shape::VarChar(length) if u64::from(length) * width <= longest_varchar => {
            return Some(if binary { Type::VarBinary { length } } else { Type::VarChar { length, charset } });
        }
        Shape::Text { length_bytes } => length_bytes,
        // Outside strict mode a `VARCHAR` that is too long becomes a `TEXT`.
        Shape::VarChar(length) | Shape::TextFor(length) => {
            (1..4).find(|&bytes| u64::from(length) * width <= capacity(bytes)).unwrap_or(4)
        }
    };
    Some(if binary { Type::Blob { length_bytes } } else { Type::Text { length_bytes, charset } })
}

fn label(literal: &Literal, charset: &Charset, dialect: Dialect) -> Label {
    let text = text_of(literal, charset)?;
    let loses_characters = charset.max_bytes() == Some(4) || charset.name() == "binary";
    if dialect.catalogue && loses_characters && text.contains('?') {
        return None;
    }
    Some(if charset.name() == "binary" { text } else { text.trim_end_matches(' ').into() })
}

fn spell(kind: &Type) -> Option<String> {
    let size = |length_bytes: &u8| ["tiny", "", "medium", "long"].get(usize::from(*length_bytes).checked_sub(1)?);
    let list = |labels: &[Label]| {
        let quote = |label: &Label| {
            let text = label.as_deref().unwrap_or("?").replace('\\', "\\\\").replace('\'', "''");
            format!("'{}'", text.replace('\n', "\\n").replace('\r', "\\r").replace('\0', "\\0"))
        };
        Vec::from_iter(labels.iter().map(quote)).join(",")
    };
    Some(match kind {
        Type::Char { length, .. } => format!("char({length})"),
        Type::VarChar { length, .. } => format!("varchar({length})"),
        Type::Binary { length } => format!("binary({length})"),
        Type::VarBinary { length } => format!("varbinary({length})"),
        Type::Text { length_bytes, .. } => format!("{}text", size(length_bytes)?),
        Type::Blob { length_bytes } => format!("{}blob", size(length_bytes)?),
        Type::Enum { labels, .. } => format!("enum({})", list(labels)),
        Type::Set { labels, .. } => format!("set({})", list(labels)),
        _ => return None,
    })
}
