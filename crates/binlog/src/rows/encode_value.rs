//! Writes a `jsonb` value as a row image has it. This is the inverse of `value_format`.

use std::net::{Ipv4Addr, Ipv6Addr};

use chrono::NaiveDateTime;
use model::jsonb::Value;
use model::schema::{Column, Label, Type};
use model::value::{BYTES_TAG, unhex};

use super::column::{code, enum_bytes, set_bytes};
use super::temporal::{self, TemporalShape};
use super::{decimal, encode_json};

/// Returns the type's code in a table map, and appends its metadata.
pub fn describe_type(column: &Column, metadata: &mut Vec<u8>) -> Option<u8> {
    let kind = &column.kind;
    let (code, bytes) = match *kind {
        Type::VarChar { .. } | Type::VarBinary { .. } if column.details.compressed => {
            (code::VARCHAR_COMPRESSED, capacity(column)?.to_le_bytes().to_vec())
        }
        Type::Text { length_bytes, .. } | Type::Blob { length_bytes } if column.details.compressed => {
            (code::BLOB_COMPRESSED, vec![length_bytes])
        }
        Type::Integer { bytes, .. } => {
            let codes = [code::TINY, code::SHORT, code::INT24, code::LONG];
            (codes.get(usize::from(bytes).checked_sub(1)?).copied().unwrap_or(code::LONGLONG), vec![])
        }
        Type::Decimal { precision, scale } => (code::NEWDECIMAL, vec![precision, scale]),
        Type::Float => (code::FLOAT, vec![4]),
        Type::Double => (code::DOUBLE, vec![8]),
        Type::Bit { bits } => (code::BIT, vec![bits % 8, bits / 8]),
        Type::Year => (code::YEAR, vec![]),
        Type::Date => (code::DATE, vec![]),
        Type::Time { digits } => (code::TIME2, vec![digits]),
        Type::DateTime { digits } => (code::DATETIME2, vec![digits]),
        Type::Timestamp { digits } => (code::TIMESTAMP2, vec![digits]),
        Type::Char { .. } | Type::Binary { .. } | Type::Uuid | Type::Inet4 | Type::Inet6 => {
            // The two highest bits of the length are hidden in the code, inverted.
            let [low, high] = capacity(column)?.to_le_bytes();
            (code::STRING, vec![code::STRING ^ (high << 4), low])
        }
        Type::VarChar { .. } | Type::VarBinary { .. } => (code::VARCHAR, capacity(column)?.to_le_bytes().to_vec()),
        Type::Text { length_bytes, .. } | Type::Blob { length_bytes } => (code::BLOB, vec![length_bytes]),
        Type::Enum { ref labels, .. } => (code::STRING, vec![code::ENUM, enum_bytes(labels)]),
        Type::Set { ref labels, .. } => (code::STRING, vec![code::SET, set_bytes(labels)]),
        Type::Json => (code::JSON, vec![4]),
        Type::Geometry => (code::GEOMETRY, vec![4]),
        Type::Vector => (code::VECTOR, vec![4]),
    };
    metadata.extend(bytes);
    Some(code)
}

/// Returns how many bytes a column of a type with a declared length holds.
fn capacity(column: &Column) -> Option<u16> {
    let bytes = match &column.kind {
        Type::Char { length, charset } | Type::VarChar { length, charset } => {
            length.checked_mul(charset.max_bytes()?.into())?
        }
        Type::Binary { length } | Type::VarBinary { length } => *length,
        Type::Uuid | Type::Inet6 => 16,
        Type::Inet4 => 4,
        _ => return None,
    };
    (bytes + u32::from(column.details.compressed)).try_into().ok()
}

/// Returns `None` if the value is NULL, or is not of that type.
pub fn write_value(column: &Column, value: Value<'_>, out: &mut Vec<u8>) -> Option<()> {
    let kind = &column.kind;
    let (value, annotation) = value.split_annotation();
    let digits = || Some(value.as_number()?.to_string());
    match *kind {
        Type::Integer { bytes, unsigned } => {
            let number: i128 = digits()?.parse().ok()?;
            let least = if unsigned { 0 } else { -(1 << (8 * bytes - 1)) };
            (least..least + (1 << (8 * bytes))).contains(&number).then_some(())?;
            little_endian(number as u64, bytes, out);
        }
        Type::Decimal { precision, scale } => decimal::pack(precision, scale, &digits()?, out)?,
        Type::Float => out.extend(digits()?.parse::<f32>().ok()?.to_le_bytes()),
        Type::Double => out.extend(digits()?.parse::<f64>().ok()?.to_le_bytes()),
        Type::Bit { bits } => big_endian(digits()?.parse().ok()?, bits.div_ceil(8), out),
        Type::Year => out.push(digits()?.parse::<u16>().ok()?.saturating_sub(1900).try_into().ok()?),
        Type::Date => {
            let [year, month, day] = temporal::three_fields(value.as_str()?, '-')?;
            little_endian((year << 9 | month << 5 | day) as u64, 3, out);
        }
        Type::Time { digits } => write_packed(temporal::pack(TemporalShape::Time, value.as_str()?)?, 3, digits, out)?,
        Type::DateTime { digits } => {
            write_packed(temporal::pack(TemporalShape::DateTime, value.as_str()?)?, 5, digits, out)?;
        }
        Type::Timestamp { digits } => write_timestamp(value.as_str()?, digits, out)?,
        Type::Enum { ref labels, .. } => {
            let text = value.as_str()?;
            // Labels count from 1. Zero is the error value, which reads as an empty string.
            let number = place(labels, text).map(|place| place + 1).or(text.is_empty().then_some(0))?;
            little_endian(number, enum_bytes(labels), out);
        }
        Type::Set { ref labels, .. } => {
            let mut members = 0;
            for label in value.as_str()?.split(',').filter(|label| !label.is_empty()) {
                members |= 1 << place(labels, label)?;
            }
            little_endian(members, set_bytes(labels), out);
        }
        _ => write_string(column, string_bytes(kind, value, annotation)?, out)?,
    }
    Some(())
}

fn place(labels: &[Label], text: &str) -> Option<u64> {
    labels.iter().position(|label| label.as_deref() == Some(text)).map(|place| place as u64)
}

/// Returns the bytes of a value that a row image has after their length.
fn string_bytes(kind: &Type, value: Value<'_>, annotation: Option<&str>) -> Option<Vec<u8>> {
    // A value may have kept its annotation from a type that its column no longer has.
    let annotated_bytes = annotation.and_then(unhex);
    if let Some(charset) = kind.charset() {
        return match value.escaped(BYTES_TAG) {
            Some(digits) => unhex(digits),
            None => annotated_bytes.or_else(|| Some(charset.encode(value.as_str()?)?.into_owned())),
        };
    }
    match kind {
        Type::Json => encode_json::document(value, annotation.filter(|_| annotated_bytes.is_none()).unwrap_or("")),
        Type::Vector => {
            let float = |item: Value<'_>| Some(item.as_number()?.to_string().parse::<f32>().ok()?.to_le_bytes());
            Some(value.as_container()?.values().map(float).collect::<Option<Vec<_>>>()?.concat())
        }
        Type::Uuid => hex::decode(value.as_str()?.replace('-', "")).ok(),
        Type::Inet4 => Some(value.as_str()?.parse::<Ipv4Addr>().ok()?.octets().to_vec()),
        Type::Inet6 => Some(value.as_str()?.parse::<Ipv6Addr>().ok()?.octets().to_vec()),
        _ => unhex(value.as_str()?),
    }
}

/// A server does not check that an event's value fits its column, so this does.
fn write_string(column: &Column, mut bytes: Vec<u8>, out: &mut Vec<u8>) -> Option<()> {
    if column.details.compressed && !bytes.is_empty() {
        // This header says that the value is stored as it is.
        bytes.insert(0, 0);
    }
    let (length_bytes, most) = match (&column.kind, capacity(column)) {
        (_, Some(capacity)) => (if capacity > 255 { 2 } else { 1 }, capacity.into()),
        (&Type::Text { length_bytes, .. } | &Type::Blob { length_bytes }, _) => {
            (length_bytes, (1 << (8 * length_bytes)) - 1)
        }
        _ => (4, u64::from(u32::MAX)),
    };
    (bytes.len() as u64 <= most).then_some(())?;
    little_endian(bytes.len() as u64, length_bytes, out);
    out.extend(bytes);
    Some(())
}

/// Returns a fraction of a second in the unit that a column stores, which is that of an even number of digits.
fn fraction(micros: u64, digits: u8) -> Option<u64> {
    let unit = 100_u64.pow(3_u32.checked_sub(digits.div_ceil(2).into())?);
    micros.is_multiple_of(unit).then_some(micros / unit)
}

/// Appends one big-endian number that is offset by half its range. Its lowest bytes are the fraction.
fn write_packed(packed: i64, whole_bytes: u8, digits: u8, out: &mut Vec<u8>) -> Option<()> {
    let fraction_bytes = digits.div_ceil(2);
    let micros = packed.unsigned_abs() & 0xFF_FFFF;
    let magnitude = packed.unsigned_abs() >> 24 << (8 * fraction_bytes) | fraction(micros, digits)?;
    let zero: u64 = 1 << (8 * (whole_bytes + fraction_bytes) - 1);
    let stored = if packed < 0 { zero.checked_sub(magnitude) } else { zero.checked_add(magnitude) };
    big_endian(stored?, whole_bytes + fraction_bytes, out);
    Some(())
}

fn write_timestamp(text: &str, digits: u8, out: &mut Vec<u8>) -> Option<()> {
    // The epoch itself stands for the zero date.
    let text = if text.starts_with("0000") { "1970-01-01T00:00:00" } else { text.trim_end_matches('Z') };
    let time = text.parse::<NaiveDateTime>().ok()?.and_utc();
    big_endian(u32::try_from(time.timestamp()).ok()?.into(), 4, out);
    big_endian(fraction(time.timestamp_subsec_micros().into(), digits)?, digits.div_ceil(2), out);
    Some(())
}

fn little_endian(number: u64, bytes: u8, out: &mut Vec<u8>) {
    out.extend(number.to_le_bytes().into_iter().take(bytes.into()));
}

fn big_endian(number: u64, bytes: u8, out: &mut Vec<u8>) {
    out.extend(number.to_le_bytes().into_iter().take(bytes.into()).rev());
}
