//! Writes a `jsonb` value as a row image has it. This is the inverse of `value_format`.

use std::net::{Ipv4Addr, Ipv6Addr};

use chrono::NaiveDate;
use model::charset::Charset;
use model::jsonb::Value;
use model::schema::{Label, Type};
use model::value::BYTES_TAG;

use super::column::code;
use super::{decimal, encode_json};

/// Returns the type's code in a table map, and appends its metadata.
pub fn describe_type(kind: &Type, metadata: &mut Vec<u8>) -> Option<u8> {
    let (code, bytes) = match *kind {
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
            let [low, high] = capacity(kind)?.to_le_bytes();
            (code::STRING, vec![code::STRING ^ (high << 4), low])
        }
        Type::VarChar { .. } | Type::VarBinary { .. } => (code::VARCHAR, capacity(kind)?.to_le_bytes().to_vec()),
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
fn capacity(kind: &Type) -> Option<u16> {
    let bytes = match kind {
        Type::Char { length, charset } | Type::VarChar { length, charset } => {
            length.checked_mul(charset.max_bytes()?.into())?
        }
        Type::Binary { length } | Type::VarBinary { length } => *length,
        Type::Uuid | Type::Inet6 => 16,
        Type::Inet4 => 4,
        _ => return None,
    };
    bytes.try_into().ok()
}

fn enum_bytes(labels: &[Label]) -> u8 {
    if labels.len() < 256 { 1 } else { 2 }
}

fn set_bytes(labels: &[Label]) -> u8 {
    if labels.len() > 32 { 8 } else { labels.len().div_ceil(8) as u8 }
}

/// Returns `None` if the value is NULL, or is not of that type.
pub fn write_value(kind: &Type, value: Value<'_>, out: &mut Vec<u8>) -> Option<()> {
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
            let [year, month, day] = fields(value.as_str()?, '-')?;
            little_endian(year << 9 | month << 5 | day, 3, out);
        }
        Type::Time { digits } => write_time(value.as_str()?, digits, out)?,
        Type::DateTime { digits } | Type::Timestamp { digits } => write_moment(kind, value.as_str()?, digits, out)?,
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
        _ => write_string(kind, &string_bytes(kind, value)?, out)?,
    }
    Some(())
}

fn place(labels: &[Label], text: &str) -> Option<u64> {
    labels.iter().position(|label| label.as_deref() == Some(text)).map(|place| place as u64)
}

/// Returns the bytes of a value that a row image has after their length.
fn string_bytes(kind: &Type, value: Value<'_>) -> Option<Vec<u8>> {
    if let Some(charset) = kind.charset() {
        return text_bytes(charset, value);
    }
    match kind {
        Type::Json => encode_json::document(value),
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

fn text_bytes(charset: &Charset, value: Value<'_>) -> Option<Vec<u8>> {
    match value.escaped(BYTES_TAG) {
        Some(digits) => unhex(digits),
        None => Some(charset.encode(value.as_str()?)?.into_owned()),
    }
}

fn unhex(text: &str) -> Option<Vec<u8>> {
    hex::decode(text.strip_prefix("\\x")?).ok()
}

/// A server does not check that an event's value fits its column, so this does.
fn write_string(kind: &Type, bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (length_bytes, most) = match (kind, capacity(kind)) {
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

fn fields(text: &str, separator: char) -> Option<[u64; 3]> {
    text.split(separator).map(|field| field.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// Splits `hh:mm:ss.ffffff` into its three fields, and the fraction in the unit that a column stores: that of an even
/// number of digits.
fn clock(text: &str, digits: u8) -> Option<([u64; 3], u64)> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let width = usize::from(digits.next_multiple_of(2));
    (fraction.len() <= width).then_some(())?;
    Some((fields(whole, ':')?, format!("0{fraction:0<width$}").parse().ok()?))
}

fn write_time(text: &str, digits: u8, out: &mut Vec<u8>) -> Option<()> {
    let fraction_bytes = digits.div_ceil(2);
    let ([hour, minute, second], fraction) = clock(text.trim_start_matches('-'), digits)?;
    let magnitude = (hour << 12 | minute << 6 | second) << (8 * fraction_bytes) | fraction;
    let zero: u64 = 1 << (8 * (3 + fraction_bytes) - 1);
    let stored = if text.starts_with('-') { zero.checked_sub(magnitude)? } else { zero + magnitude };
    big_endian(stored, 3 + fraction_bytes, out);
    Some(())
}

fn write_moment(kind: &Type, text: &str, digits: u8, out: &mut Vec<u8>) -> Option<()> {
    let (date, time) = text.trim_end_matches('Z').split_once('T')?;
    let [year, month, day] = fields(date, '-')?;
    let ([hour, minute, second], fraction) = clock(time, digits)?;
    match kind {
        // The epoch itself stands for the zero date.
        Type::Timestamp { .. } if year == 0 => big_endian(0, 4, out),
        Type::Timestamp { .. } => {
            let date = NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32)?;
            let seconds = date.and_hms_opt(hour as u32, minute as u32, second as u32)?.and_utc().timestamp();
            big_endian(u32::try_from(seconds).ok()?.into(), 4, out);
        }
        _ => big_endian(1 << 39 | ((year * 13 + month) << 5 | day) << 17 | hour << 12 | minute << 6 | second, 5, out),
    }
    big_endian(fraction, digits.div_ceil(2), out);
    Some(())
}

fn little_endian(number: u64, bytes: u8, out: &mut Vec<u8>) {
    out.extend(number.to_le_bytes().into_iter().take(bytes.into()));
}

fn big_endian(number: u64, bytes: u8, out: &mut Vec<u8>) {
    out.extend(number.to_le_bytes().into_iter().take(bytes.into()).rev());
}
