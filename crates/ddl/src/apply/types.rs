//! Settles a column's type once its character set is known.

use model::charset::Charset;
use model::details::quote_text;
use model::schema::{Column, Encoding, Label, Type};

use crate::dialect::SqlDialect;
use crate::syntax::{ColumnSpec, Literal, TypeSpec};

/// These are the fields of a [`Column`] that describe its type.
pub struct ResolvedType {
    pub kind: Type,
    pub declared: String,
    pub collation: Option<String>,
}

/// `table` is the encoding that the column inherits if it names none.
pub fn resolve(spec: &ColumnSpec, table: Option<&Encoding>, dialect: SqlDialect) -> Option<ResolvedType> {
    if let TypeSpec::Fixed { kind, declared } = &spec.datatype {
        return Some(ResolvedType { kind: kind.clone(), declared: declared.clone(), collation: None });
    }
    let Encoding { charset, collation } = spec.encoding.resolve(table, dialect.server)?;
    let kind = in_charset(&spec.datatype, charset, dialect)?;
    let declared = kind.declaration(quote_text);
    let collation = if kind.charset().is_some() { collation } else { None };
    Some(ResolvedType { kind, declared, collation })
}

/// Applies `CONVERT TO CHARACTER SET` to a column, which then holds as many characters as before.
pub fn convert(column: &mut Column, target: &Encoding, dialect: SqlDialect) -> Option<()> {
    if column.kind.charset().is_none_or(|charset| charset.name() == "binary") {
        return Some(());
    }
    if target.charset.name() == "binary" {
        return None;
    }
    if let Type::Enum { labels, charset } | Type::Set { labels, charset } = &mut column.kind {
        if !labels_survive(labels, charset, &target.charset) {
            return None;
        }
        charset.clone_from(&target.charset);
    } else {
        column.kind = in_charset(&length_in_characters(&column.kind)?, target.charset.clone(), dialect)?;
        column.declared = column.kind.declaration(quote_text);
    }
    column.collation.clone_from(&target.collation);
    Some(())
}

/// Some servers keep the bytes of the labels, which then read as other characters.
fn labels_survive(labels: &[Label], from: &Charset, to: &Charset) -> bool {
    let are_ascii = labels.iter().all(|label| label.as_deref().is_some_and(str::is_ascii));
    from == to || (are_ascii && extends_ascii(from) && extends_ascii(to))
}

/// Describes a type of text by the number of characters that it holds.
fn length_in_characters(kind: &Type) -> Option<TypeSpec> {
    match kind {
        Type::Char { length, .. } => Some(TypeSpec::Char(*length)),
        Type::VarChar { length, .. } => Some(TypeSpec::VarChar(*length)),
        Type::Text { length_bytes, charset } => {
            let characters = capacity(*length_bytes) / u64::from(charset.max_bytes()?);
            Some(TypeSpec::TextFor(u32::try_from(characters).ok()?))
        }
        _ => None,
    }
}

fn extends_ascii(charset: &Charset) -> bool {
    !matches!(charset.name(), "ucs2" | "utf16" | "utf16le" | "utf32" | "swe7")
}

/// Returns the most bytes that a `TEXT` or `BLOB` holds.
pub fn capacity(length_bytes: u8) -> u64 {
    (1 << (8 * u32::from(length_bytes.min(4)))) - 1
}

/// Whether the character set stores the text and gives it back unchanged.
fn holds(charset: &Charset, text: &str) -> bool {
    charset.encode(text).is_some_and(|bytes| charset.decode(&bytes).is_some_and(|back| back == text))
}

/// Returns the text that a literal is in a column of this character set.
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

fn in_charset(datatype: &TypeSpec, charset: Charset, dialect: SqlDialect) -> Option<Type> {
    let is_binary = charset.name() == "binary";
    let width = u64::from(charset.max_bytes()?);
    let labels = |literals: &[Literal]| literals.iter().map(|literal| label(literal, &charset, dialect)).collect();
    let longest_varchar = if dialect.server.is_mariadb() { 65_532 } else { 65_535 };
    Some(match *datatype {
        TypeSpec::Fixed { ref kind, .. } => kind.clone(),
        TypeSpec::Enum(ref literals) => Type::Enum { labels: labels(literals), charset },
        TypeSpec::Set(ref literals) => Type::Set { labels: labels(literals), charset },
        TypeSpec::Char(length) if is_binary => Type::Binary { length },
        TypeSpec::Char(length) => Type::Char { length, charset },
        TypeSpec::VarChar(length) if u64::from(length) * width <= longest_varchar => {
            if is_binary {
                Type::VarBinary { length }
            } else {
                Type::VarChar { length, charset }
            }
        }
        TypeSpec::Text { length_bytes } => text_or_blob(length_bytes, charset),
        // Outside strict mode a `VARCHAR` that is too long becomes a `TEXT`.
        TypeSpec::VarChar(length) | TypeSpec::TextFor(length) => {
            let bytes = u64::from(length) * width;
            let length_bytes = (1..4).find(|&length_bytes| bytes <= capacity(length_bytes)).unwrap_or(4);
            text_or_blob(length_bytes, charset)
        }
    })
}

fn text_or_blob(length_bytes: u8, charset: Charset) -> Type {
    if charset.name() == "binary" { Type::Blob { length_bytes } } else { Type::Text { length_bytes, charset } }
}

/// A label is unknown if the catalogue may have printed a `?` in place of one of its characters.
fn label(literal: &Literal, charset: &Charset, dialect: SqlDialect) -> Label {
    let text = text_of(literal, charset)?;
    let loses_characters = charset.max_bytes() == Some(4) || charset.name() == "binary";
    if dialect.catalog && loses_characters && text.contains('?') {
        return None;
    }
    Some(if charset.name() == "binary" { text } else { text.trim_end_matches(' ').into() })
}

/// Whether the labels are plain ASCII that differs by more than letter case.
pub fn are_distinct(labels: &[Label]) -> bool {
    let plain = |label: &&String| label.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
    let mut folded = Vec::from_iter(labels.iter().flatten().filter(plain).map(|label| label.to_ascii_lowercase()));
    folded.sort_unstable();
    folded.dedup();
    folded.len() == labels.len()
}
