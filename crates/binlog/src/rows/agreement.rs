//! Checks a table map against a definition, in all that the server logged, and chooses how to decode each column.
//!
//! A definition can be wrong, as when a table was altered with the binlog turned off. Rows that were read by it might
//! then look plausible and be false, so any disagreement is an error. Each error here is a phrase for the user.

use model::charset::{Charset, Codec};
use model::schema::{Column, Definition, IndexKind, Label, Type, Versioning, quote, same_name};
use model::server::Server;
use model::value::has_twins;

use super::column::{ColumnLayout, LoggedColumn, enum_bytes, set_bytes};
use super::temporal::{self, Temporal, TemporalShape};
use super::value_format::{Labels, ValueFormat};
use super::walker::Framing;

/// Says how to find and how to decode the value of one logged column.
pub struct AgreedColumn {
    pub framing: Framing,
    pub format: ValueFormat,
}

/// Returns an entry for each logged column: first those of the definition, and then the server's hidden ones.
pub fn agree(logged: &[LoggedColumn], definition: &Definition, server: Server) -> Result<Vec<AgreedColumn>, String> {
    if let Some(granted) = &definition.granted {
        return agree_on_granted(logged, definition, &granted.places, server);
    }
    let hidden_types = hidden_types(definition);
    let expected = definition.columns.len() + hidden_types.len();
    if logged.len() != expected {
        return Err(format!("the binlog has {} columns where {expected} are expected", logged.len()));
    }
    let (visible, hidden) = logged.split_at(definition.columns.len());
    let mut agreed = Vec::with_capacity(expected);
    for (logged, column) in visible.iter().zip(&definition.columns) {
        agreed.push(agree_on_column(logged, column, definition, server)?);
    }
    for (logged, kind) in hidden.iter().zip(&hidden_types) {
        agreed.push(agree_on_type(logged, kind, server).map_err(|fault| format!("a hidden column {fault}"))?);
    }
    Ok(agreed)
}

/// Tells whether the columns agree in number and in type, whatever else is logged of them.
pub fn has_layout(logged: &[LoggedColumn], definition: &Definition, server: Server) -> bool {
    let mut pairs = logged.iter().zip(&definition.columns);
    logged.len() == definition.columns.len()
        && pairs.all(|(logged, column)| agree_on_type(logged, &column.kind, server).is_ok())
}

/// Returns the types of the columns that MariaDB adds: the start and the end of an undeclared period of system
/// versioning, and then a hash for each long unique index.
fn hidden_types(definition: &Definition) -> Vec<Type> {
    let mut types = Vec::new();
    if definition.versioning == Some(Versioning::Hidden) {
        types.extend([Type::Timestamp { digits: 6 }, Type::Timestamp { digits: 6 }]);
    }
    for index in &definition.indexes {
        if index.kind == IndexKind::UniqueHash {
            types.push(Type::Integer { bytes: 8, unsigned: true });
        }
    }
    types
}

/// Handles a definition that has only the columns that the MySQL user may read. `places` holds their indexes among the
/// logged columns, in rising order. The other columns are only stepped over.
fn agree_on_granted(
    logged: &[LoggedColumn],
    definition: &Definition,
    places: &[usize],
    server: Server,
) -> Result<Vec<AgreedColumn>, String> {
    if places.iter().any(|&place| place >= logged.len()) {
        return Err(format!("the binlog has only {} columns", logged.len()));
    }
    let mut agreed = Vec::with_capacity(logged.len());
    for (place, logged) in logged.iter().enumerate() {
        let granted = places.binary_search(&place).ok().and_then(|index| definition.columns.get(index));
        agreed.push(match granted {
            Some(column) => agree_on_column(logged, column, definition, server)?,
            None => {
                let framing = Framing::of(logged.layout);
                let framing =
                    framing.ok_or("the binlog does not give the size of a column that the MySQL user may not read")?;
                AgreedColumn { framing, format: ValueFormat::Bytes }
            }
        });
    }
    Ok(agreed)
}

fn agree_on_column(
    logged: &LoggedColumn,
    column: &Column,
    table: &Definition,
    server: Server,
) -> Result<AgreedColumn, String> {
    let name_column = |fault| format!("column {} ({}) {fault}", quote(&column.name), column.declared);
    check_attributes(logged, column).map_err(name_column)?;
    let mut agreed = agree_on_type(logged, &column.kind, server).map_err(name_column)?;
    if table.key.contains(&column.id) && has_twins(&column.kind) {
        agreed.format = ValueFormat::TwinKey(Box::new((column.kind.clone(), agreed.format)));
    }
    Ok(agreed)
}

/// Compares the name, the nullability, the sign and the character set, as far as they are logged.
fn check_attributes(logged: &LoggedColumn, column: &Column) -> Result<(), String> {
    if let Some(name) = &logged.name
        && !same_name(name, &column.name)
    {
        return Err(format!("is named {} in the binlog", quote(name)));
    }
    // Whether these columns may be NULL depends on the server and its settings, and not on their DDL alone.
    let nullability_is_implicit = column.generated || matches!(column.kind, Type::Timestamp { .. });
    if logged.nullable != column.nullable && !nullability_is_implicit {
        return Err(format!("is {} in the binlog", if logged.nullable { "nullable" } else { "NOT NULL" }));
    }
    if let Some(logged_unsigned) = logged.unsigned
        && let Type::Integer { unsigned, .. } = column.kind
        && logged_unsigned != unsigned
    {
        return Err(format!("is {} in the binlog", if logged_unsigned { "unsigned" } else { "signed" }));
    }
    if let Some(charset) = &logged.charset
        && charset.name() != column.kind.charset().map_or("binary", Charset::name)
    {
        return Err(format!("has the character set {} in the binlog", charset.name()));
    }
    Ok(())
}

fn agree_on_type(logged: &LoggedColumn, kind: &Type, server: Server) -> Result<AgreedColumn, String> {
    let format = value_format(logged, kind, server)?;
    let framing = match format {
        // The size of an old temporal type follows from the digits in the definition.
        ValueFormat::Temporal(temporal) => Framing::of_temporal(temporal),
        _ => Framing::of(logged.layout).ok_or_else(|| wrong_layout(logged.layout))?,
    };
    Ok(AgreedColumn { framing, format })
}

/// This is the table of the layouts that each type may have in the binlog, and of how each pair is decoded.
fn value_format(logged: &LoggedColumn, kind: &Type, server: Server) -> Result<ValueFormat, String> {
    use ColumnLayout as Logged;

    // An unknown character set is reported first, as it would otherwise show as a wrong length.
    let text_codec = kind.charset().map(codec_of).transpose()?;
    Ok(match (logged.layout, kind) {
        (Logged::Integer { bytes }, Type::Integer { bytes: declared, unsigned }) if bytes == *declared => {
            if *unsigned {
                ValueFormat::Unsigned
            } else {
                ValueFormat::Signed
            }
        }
        (Logged::Decimal { precision, scale }, _) if *kind == (Type::Decimal { precision, scale }) => {
            ValueFormat::Decimal { precision, scale }
        }
        (Logged::Float, Type::Float) => ValueFormat::Float,
        (Logged::Double, Type::Double) => ValueFormat::Double,
        (Logged::Bit { bits }, _) if *kind == (Type::Bit { bits }) => ValueFormat::Bit,
        (Logged::Year, Type::Year) => ValueFormat::Year,
        (Logged::Date, Type::Date) => ValueFormat::Date,
        (Logged::Temporal { shape, digits }, _) if digits_of(kind, shape) == Some(digits) => {
            ValueFormat::Temporal(Temporal { shape, digits, old: false })
        }
        (Logged::OldTemporal { shape }, _)
            if let Some(digits) = digits_of(kind, shape)
                && (digits == 0 || server.is_mariadb()) =>
        {
            ValueFormat::Temporal(Temporal { shape, digits, old: true })
        }
        (Logged::Char { bytes }, Type::Char { length, charset }) if max_bytes(kind, *length) == u64::from(bytes) => {
            ValueFormat::Char(codec_of(charset)?)
        }
        (Logged::Char { bytes }, Type::Binary { length }) if *length == bytes => {
            ValueFormat::Binary { length: bytes as usize }
        }
        (Logged::Char { bytes: 16 }, Type::Uuid) => ValueFormat::Uuid,
        (Logged::Char { bytes: 16 }, Type::Inet6) => ValueFormat::Inet6,
        (Logged::Char { bytes: 4 }, Type::Inet4) => ValueFormat::Inet4,
        (Logged::VarChar { bytes, compressed }, Type::VarChar { length, .. } | Type::VarBinary { length })
            if max_bytes(kind, *length) + header_bytes(compressed) == u64::from(bytes) =>
        {
            string_format(text_codec, compressed)
        }
        (
            Logged::Blob { length_bytes, compressed },
            Type::Text { length_bytes: declared, .. } | Type::Blob { length_bytes: declared },
        ) if length_bytes == *declared => string_format(text_codec, compressed),
        (Logged::Enum { bytes }, Type::Enum { labels, charset }) if bytes == enum_bytes(labels) => {
            ValueFormat::Enum(agree_on_labels(logged, labels, codec_of(charset)?)?)
        }
        (Logged::Set { bytes }, Type::Set { labels, charset }) if bytes == set_bytes(labels) => {
            ValueFormat::Set(agree_on_labels(logged, labels, codec_of(charset)?)?)
        }
        (Logged::Json { .. }, Type::Json) => ValueFormat::Json(server),
        (Logged::Geometry { .. }, Type::Geometry) => ValueFormat::Bytes,
        (Logged::Vector { .. }, Type::Vector) => ValueFormat::Vector,
        (Logged::VarChar { compressed: false, .. }, Type::Vector) if server.is_mariadb() => ValueFormat::Vector,
        (layout, _) => return Err(wrong_layout(layout)),
    })
}

fn wrong_layout(layout: ColumnLayout) -> String {
    format!("is laid out as {layout:?} in the binlog")
}

fn codec_of(charset: &Charset) -> Result<Codec, String> {
    charset.codec().ok_or_else(|| format!("has the unknown character set {}", charset.name()))
}

/// Returns the most bytes that a string of this type and of `length` characters can take.
fn max_bytes(kind: &Type, length: u32) -> u64 {
    let per_character = match kind.charset() {
        Some(charset) => charset.max_bytes().unwrap_or(0),
        None => 1,
    };
    u64::from(length) * u64::from(per_character)
}

fn header_bytes(compressed: bool) -> u64 {
    if compressed { 1 } else { 0 }
}

/// Returns the format of a string of varying length, which is binary if it has no codec.
fn string_format(codec: Option<Codec>, compressed: bool) -> ValueFormat {
    let format = codec.map_or(ValueFormat::Bytes, ValueFormat::Text);
    if compressed { ValueFormat::Compressed(Box::new(format)) } else { format }
}

/// Returns the digits of the type's fraction, or `None` if the type is not of this shape.
fn digits_of(kind: &Type, shape: TemporalShape) -> Option<u8> {
    match (kind, shape) {
        (Type::Time { digits }, TemporalShape::Time)
        | (Type::DateTime { digits }, TemporalShape::DateTime)
        | (Type::Timestamp { digits }, TemporalShape::Timestamp) => {
            (*digits <= temporal::MAX_DIGITS).then_some(*digits)
        }
        _ => None,
    }
}

/// Where the server logs labels, they must equal those that the definition knows, and they fill in those that it does
/// not know.
fn agree_on_labels(logged: &LoggedColumn, declared: &[Label], codec: Codec) -> Result<Labels, String> {
    let Some(logged_labels) = &logged.labels else {
        let encode = |label: &Label| Some(codec.encode(label.as_ref()?)?.into_owned());
        return Ok(Labels { codec, stored: declared.iter().map(encode).collect() });
    };
    let agrees = |(logged, declared): (&Vec<u8>, &Label)| {
        declared.is_none() || codec.decode(logged).as_deref() == declared.as_deref()
    };
    if logged_labels.len() != declared.len() || !logged_labels.iter().zip(declared).all(agrees) {
        return Err("has other labels in the binlog".into());
    }
    Ok(Labels { codec, stored: logged_labels.iter().cloned().map(Some).collect() })
}
