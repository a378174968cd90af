//! Holds a table map against a definition, in all that the server logged.

use model::charset::{Charset, Codec};
use model::schema::{Column, Definition, IndexKind, Label, Type, Versioning, quote};
use model::server::Server;
use model::value::has_twins;

use super::decimal;
use super::format::{Format, Labels};
use super::table_map::{Layout, LoggedColumn};
use super::temporal::{self, Shape, Temporal};

/// One column of a row image.
#[derive(Clone, Debug)]
pub struct Slot {
    pub extent: Extent,
    pub format: Format,
}

#[derive(Clone, Copy, Debug)]
pub enum Extent {
    Fixed(usize),
    /// After a length of so many bytes.
    Prefixed(usize),
}

/// The definition's columns, then the server's hidden ones.
pub fn slots(logged: &[LoggedColumn], definition: &Definition, server: Server) -> Result<Vec<Slot>, String> {
    if let Some(granted) = &definition.granted {
        return slots_with_granted(logged, definition, &granted.places, server);
    }
    let period = if definition.versioning == Some(Versioning::Hidden) { 2 } else { 0 };
    let hashes = definition.indexes.iter().filter(|index| index.kind == IndexKind::UniqueHash).count();
    let expected = definition.columns.len() + period + hashes;
    if logged.len() != expected {
        return Err(format!("the binlog has {} columns where {expected} are expected", logged.len()));
    }
    let (visible, hidden) = logged.split_at(definition.columns.len());
    let visible = visible.iter().zip(&definition.columns);
    let visible = visible.map(|(logged, column)| checked_slot(logged, column, definition, server));
    let hidden = hidden.iter().enumerate().map(|(index, logged)| {
        let kind =
            if index < period { Type::Timestamp { digits: 6 } } else { Type::Integer { bytes: 8, unsigned: true } };
        slot(logged, &kind, server).map_err(|fault| format!("a hidden column {fault}"))
    });
    visible.chain(hidden).collect()
}

pub fn has_layout(logged: &[LoggedColumn], definition: &Definition, server: Server) -> bool {
    let fits = |(logged, column): (&LoggedColumn, &Column)| slot(logged, &column.kind, server).is_ok();
    logged.len() == definition.columns.len() && logged.iter().zip(&definition.columns).all(fits)
}

/// One for each logged column. Those that the MySQL user may not read are only stepped over.
fn slots_with_granted(
    logged: &[LoggedColumn],
    definition: &Definition,
    places: &[usize],
    server: Server,
) -> Result<Vec<Slot>, String> {
    if places.iter().any(|&place| place >= logged.len()) {
        return Err(format!("the binlog has only {} columns", logged.len()));
    }
    let slot_at = |(place, logged): (usize, &LoggedColumn)| match places
        .binary_search(&place)
        .ok()
        .and_then(|index| definition.columns.get(index))
    {
        Some(column) => checked_slot(logged, column, definition, server),
        None => unread_slot(logged.layout, server),
    };
    logged.iter().enumerate().map(slot_at).collect()
}

fn unread_slot(layout: Layout, server: Server) -> Result<Slot, String> {
    use Extent::{Fixed, Prefixed};

    let extent = match layout {
        Layout::Integer { bytes } | Layout::Enum { bytes } | Layout::Set { bytes } => Fixed(bytes.into()),
        Layout::Decimal { precision, scale } => Fixed(decimal::size(precision, scale)),
        Layout::Float => Fixed(4),
        Layout::Double => Fixed(8),
        Layout::Bit { bits } => Fixed(bits.div_ceil(8).into()),
        Layout::Year => Fixed(1),
        Layout::Date => Fixed(3),
        Layout::Temporal { shape, digits } => Fixed(Temporal { shape, digits, old: false }.size()),
        Layout::OldTemporal { .. } => return Err("a column that the user may not read has no logged size".into()),
        Layout::Char { bytes } | Layout::VarChar { bytes, .. } => Prefixed(if bytes > 255 { 2 } else { 1 }),
        Layout::Blob { length_bytes, .. }
        | Layout::Json { length_bytes }
        | Layout::Geometry { length_bytes }
        | Layout::Vector { length_bytes } => Prefixed(length_bytes.into()),
    };
    // A partial update has a bit for each JSON column, read or not.
    let format = if matches!(layout, Layout::Json { .. }) { Format::Json(server) } else { Format::Bytes };
    Ok(Slot { extent, format })
}

fn checked_slot(logged: &LoggedColumn, column: &Column, table: &Definition, server: Server) -> Result<Slot, String> {
    let checked = check(logged, column).and_then(|()| slot(logged, &column.kind, server));
    let mut slot = checked.map_err(|fault| format!("column {} ({}) {fault}", quote(&column.name), column.declared))?;
    if table.key.contains(&column.id) && has_twins(&column.kind) {
        slot.format = Format::TwinKey((column.kind.clone(), slot.format).into());
    }
    Ok(slot)
}

fn check(logged: &LoggedColumn, column: &Column) -> Result<(), String> {
    if let Some(name) = logged.name.as_ref().filter(|name| name.to_lowercase() != column.name.to_lowercase()) {
        return Err(format!("is named {} in the binlog", quote(name)));
    }
    // Whether these may be NULL depends on the server and its settings, not on their DDL alone.
    let implicit = column.generated || matches!(column.kind, Type::Timestamp { .. });
    if logged.nullable != column.nullable && !implicit {
        return Err(format!("is {} in the binlog", if logged.nullable { "nullable" } else { "NOT NULL" }));
    }
    if let (Some(found), Type::Integer { unsigned, .. }) = (logged.unsigned, &column.kind)
        && found != *unsigned
    {
        return Err(format!("is {} in the binlog", if found { "unsigned" } else { "signed" }));
    }
    match &logged.charset {
        Some(found) if found.name() != column.kind.charset().map_or("binary", Charset::name) => {
            Err(format!("has the character set {} in the binlog", found.name()))
        }
        _ => Ok(()),
    }
}

fn slot(logged: &LoggedColumn, kind: &Type, server: Server) -> Result<Slot, String> {
    use Extent::{Fixed, Prefixed};

    let codec =
        |charset: &Charset| charset.codec().ok_or_else(|| format!("has the unknown character set {}", charset.name()));
    let size =
        |length: &u32| u64::from(*length) * u64::from(kind.charset().map_or(Some(1), Charset::max_bytes).unwrap_or(0));
    let string = |bytes: u32| Prefixed(if bytes > 255 { 2 } else { 1 });
    let packed = |compressed: bool| {
        let format = kind.charset().map(codec).transpose()?.map_or(Format::Bytes, Format::Text);
        Ok::<_, String>(if compressed { Format::Compressed(format.into()) } else { format })
    };
    let timed = |temporal: Temporal| (Fixed(temporal.size()), Format::Temporal(temporal));
    kind.charset().map(codec).transpose()?;

    let (extent, format) = match (logged.layout, kind) {
        (Layout::Integer { bytes }, Type::Integer { bytes: declared, unsigned }) if bytes == *declared => {
            (Fixed(bytes.into()), if *unsigned { Format::Unsigned } else { Format::Signed })
        }
        (Layout::Decimal { precision, scale }, _) if *kind == (Type::Decimal { precision, scale }) => {
            (Fixed(decimal::size(precision, scale)), Format::Decimal { precision, scale })
        }
        (Layout::Float, Type::Float) => (Fixed(4), Format::Float),
        (Layout::Double, Type::Double) => (Fixed(8), Format::Double),
        (Layout::Bit { bits }, _) if *kind == (Type::Bit { bits }) => (Fixed(bits.div_ceil(8).into()), Format::Bit),
        (Layout::Year, Type::Year) => (Fixed(1), Format::Year),
        (Layout::Date, Type::Date) => (Fixed(3), Format::Date),
        (Layout::Temporal { shape, digits }, _) if digits_of(kind, shape) == Some(digits) => {
            timed(Temporal { shape, digits, old: false })
        }
        (Layout::OldTemporal { shape }, _)
            if let Some(digits) = digits_of(kind, shape)
                && (digits == 0 || server.is_mariadb()) =>
        {
            timed(Temporal { shape, digits, old: true })
        }
        (Layout::Char { bytes }, Type::Char { length, charset }) if size(length) == u64::from(bytes) => {
            (string(bytes), Format::Char(codec(charset)?))
        }
        (Layout::Char { bytes }, Type::Binary { length }) if *length == bytes => {
            (string(bytes), Format::Binary { length: bytes as usize })
        }
        (Layout::Char { bytes: 16 }, Type::Uuid) => (Prefixed(1), Format::Uuid),
        (Layout::Char { bytes: 16 }, Type::Inet6) => (Prefixed(1), Format::Inet6),
        (Layout::Char { bytes: 4 }, Type::Inet4) => (Prefixed(1), Format::Inet4),
        (Layout::VarChar { bytes, compressed }, Type::VarChar { length, .. } | Type::VarBinary { length })
            if size(length) + u64::from(compressed) == u64::from(bytes) =>
        {
            (string(bytes), packed(compressed)?)
        }
        (
            Layout::Blob { length_bytes: found, compressed },
            Type::Text { length_bytes, .. } | Type::Blob { length_bytes },
        ) if found == *length_bytes => (Prefixed(found.into()), packed(compressed)?),
        (Layout::Enum { bytes }, Type::Enum { labels, charset }) if bytes == if labels.len() > 255 { 2 } else { 1 } => {
            (Fixed(bytes.into()), Format::Enum(stored_labels(logged, labels, codec(charset)?)?))
        }
        (Layout::Set { bytes }, Type::Set { labels, charset })
            if usize::from(bytes) == if labels.len() > 32 { 8 } else { labels.len().div_ceil(8) } =>
        {
            (Fixed(bytes.into()), Format::Set(stored_labels(logged, labels, codec(charset)?)?))
        }
        (Layout::Json { length_bytes }, Type::Json) => (Prefixed(length_bytes.into()), Format::Json(server)),
        (Layout::Geometry { length_bytes }, Type::Geometry) => (Prefixed(length_bytes.into()), Format::Bytes),
        (Layout::Vector { length_bytes }, Type::Vector) => (Prefixed(length_bytes.into()), Format::Vector),
        (Layout::VarChar { bytes, compressed: false }, Type::Vector) if server.is_mariadb() => {
            (string(bytes), Format::Vector)
        }
        (layout, _) => return Err(format!("is laid out as {layout:?} in the binlog")),
    };
    Ok(Slot { extent, format })
}

fn digits_of(kind: &Type, shape: Shape) -> Option<u8> {
    match (kind, shape) {
        (Type::Time { digits }, Shape::Time)
        | (Type::DateTime { digits }, Shape::DateTime)
        | (Type::Timestamp { digits }, Shape::Timestamp) => (*digits <= temporal::MAX_DIGITS).then_some(*digits),
        _ => None,
    }
}

fn stored_labels(logged: &LoggedColumn, labels: &[Label], codec: Codec) -> Result<Labels, String> {
    let Some(found) = &logged.labels else {
        let encode = |label: &Label| Some(codec.encode(label.as_ref()?)?.into_owned());
        return Ok(Labels { codec, stored: labels.iter().map(encode).collect() });
    };
    let agrees =
        |(found, label): (&Vec<u8>, &Label)| label.is_none() || codec.decode(found).as_deref() == label.as_deref();
    if found.len() != labels.len() || !found.iter().zip(labels).all(agrees) {
        return Err("has other labels in the binlog".into());
    }
    Ok(Labels { codec, stored: found.iter().cloned().map(Some).collect() })
}
