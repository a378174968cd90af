//! Values back to MySQL expressions, for a utf8mb4 session with `time_zone = '+00:00'`.
//!
//! An expression reads alike under every `sql_mode`. A strict one still refuses to store a zero or invalid date, or an
//! `ENUM`'s error value.

use super::escape::BYTES_TAG;
use super::json_literal;
use super::quoting::{binary, double, quoted};
use crate::charset::Charset;
use crate::jsonb::Value;
use crate::schema::{Column, Type};

/// Returns an expression that stores the value, and equals it, or `None` if it is no value of that type. MySQL refuses
/// `<=> NULL` for a `VECTOR`, so test for that with `IS NULL`.
pub fn literal(kind: &Type, value: Value<'_>) -> Option<String> {
    // A value may have kept its annotation from a type that its column no longer has.
    let (value, annotation) = value.split_annotation();
    let annotated_bytes = annotation.filter(|annotation| annotation.starts_with("\\x"));
    if value.is_null() {
        return Some("NULL".into());
    }
    match kind {
        Type::Integer { .. } | Type::Decimal { .. } | Type::Bit { .. } | Type::Year => number(value),
        // MySQL compares a FLOAT as the double that it widens to.
        Type::Float => double(number(value)?.parse::<f32>().ok()?.into()),
        Type::Double => double(number(value)?.parse().ok()?),
        Type::Date | Type::Time { .. } | Type::Uuid | Type::Inet4 | Type::Inet6 => quoted(value.as_str()?),
        Type::DateTime { .. } | Type::Timestamp { .. } => {
            quoted(&value.as_str()?.trim_end_matches('Z').replace('T', " "))
        }
        Type::Enum { .. } if is_error_value(kind, value) => Some("0".into()),
        Type::Char { charset, .. }
        | Type::VarChar { charset, .. }
        | Type::Text { charset, .. }
        | Type::Enum { charset, .. }
        | Type::Set { charset, .. } => match annotated_bytes.or(value.escaped(BYTES_TAG)) {
            Some(bytes) => introduced(charset, &unhex(bytes)?),
            None => text(charset, value.as_str()?),
        },
        Type::Binary { .. } | Type::VarBinary { .. } | Type::Blob { .. } | Type::Geometry => {
            Some(binary(&unhex(value.as_str()?)?))
        }
        Type::Vector => vector(value),
        Type::Json => json_literal::document(value, annotation.filter(|_| annotated_bytes.is_none()).unwrap_or("")),
    }
}

/// Whether strict mode may refuse to store the value, even where it allows zero and invalid dates.
pub fn is_refused_when_strict(column: &Column, value: Value<'_>) -> bool {
    let value = value.shown();
    match &column.kind {
        Type::Float | Type::Double => is_at_limit(&column.declared, value).unwrap_or(false),
        kind => is_error_value(kind, value) || (kind.charset().is_some() && value.escaped(BYTES_TAG).is_some()),
    }
}

/// The greatest value of a `FLOAT(m,d)` may be rounded up when it is stored, and is then out of the column's range.
fn is_at_limit(declared: &str, value: Value<'_>) -> Option<bool> {
    let sizes = declared.split(['(', ')']).nth(1)?;
    let (digits, decimals) = sizes.split_once(',')?;
    let digits: u8 = digits.parse().ok()?;
    let decimals: u8 = decimals.parse().ok()?;
    let limit = (10_f64.powi(digits.into()) - 1.0) / 10_f64.powi(decimals.into());
    let magnitude = number(value)?.parse::<f64>().ok()?.abs();
    Some(magnitude >= limit * (1.0 - f64::from(f32::EPSILON)))
}

/// Outside strict mode an `ENUM` stores a bad value as zero, which reads as an empty string.
fn is_error_value(kind: &Type, value: Value<'_>) -> bool {
    matches!(kind, Type::Enum { labels, .. } if value.as_str() == Some("") && !labels.contains(&Some(String::new())))
}

fn number(value: Value<'_>) -> Option<String> {
    Some(value.as_number()?.to_string())
}

/// MariaDB takes the bytes, and ignores a comment that names a version of MySQL 9. MySQL will not compare a `VECTOR`
/// with bytes, so it gets them only for a subnormal number, which `STRING_TO_VECTOR` refuses.
fn vector(value: Value<'_>) -> Option<String> {
    let floats: Vec<f32> =
        value.as_container()?.values().map(|item| number(item)?.parse().ok()).collect::<Option<_>>()?;
    let bytes = binary(&floats.iter().flat_map(|float| float.to_le_bytes()).collect::<Vec<_>>());
    if floats.iter().any(|float| float.is_subnormal()) {
        return Some(bytes);
    }
    Some(format!("/*!90000 STRING_TO_VECTOR('{floats:?}') */ /*M! {bytes} */"))
}

/// Returns the bytes that a binary value spells.
pub fn unhex(text: &str) -> Option<Vec<u8>> {
    hex::decode(text.strip_prefix("\\x")?).ok()
}

/// Returns the bytes, marked as text in that character set.
fn introduced(charset: &Charset, bytes: &[u8]) -> Option<String> {
    // 5.7 has no `_utf8mb3`, and 8.0 warns of `_utf8`.
    let name = if charset.name() == "utf8mb3" { "utf8mb4" } else { charset.name() };
    charset.codec().map(|_| format!("_{name} {}", binary(bytes)))
}

fn text(charset: &Charset, text: &str) -> Option<String> {
    let stored = charset.encode(text)?;
    // The East Asian sets read some characters that the server does not convert back.
    let converts = *stored == *text.as_bytes() || charset.max_bytes() == Some(1);
    if converts && let Some(quoted) = quoted(text) {
        return Some(quoted);
    }
    introduced(charset, &stored)
}
