//! Values back to MySQL expressions, for a utf8mb4 session with `time_zone = '+00:00'`.
//!
//! An expression reads alike under every `sql_mode`. A strict one still refuses to store a zero or invalid date, or an
//! `ENUM`'s error value.

use super::escape::{BYTES_TAG, JSON_TAG};
use super::scalar::write_float;
use crate::charset::Charset;
use crate::jsonb::{Kind, Value, write_loose_json};
use crate::schema::{Column, Type};

/// Returns an expression that stores the value, and equals it, or `None` if it is no value of that type. MySQL refuses
/// `<=> NULL` for a `VECTOR`, so test for that with `IS NULL`.
pub fn literal(kind: &Type, value: Value<'_>) -> Option<String> {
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
        | Type::Set { charset, .. } => match value.escaped(BYTES_TAG) {
            Some(bytes) => introduced(charset, &unhex(bytes)?),
            None => text(charset, value.as_str()?),
        },
        Type::Binary { .. } | Type::VarBinary { .. } | Type::Blob { .. } | Type::Geometry => {
            Some(binary(&unhex(value.as_str()?)?))
        }
        Type::Vector => vector(value),
        Type::Json => match value.escaped(JSON_TAG) {
            Some(text) => {
                let mut bytes = Vec::new();
                json(Value { kind: write_loose_json(text, &mut bytes)?, bytes: &bytes })
            }
            None => json(value),
        },
    }
}

/// Whether strict mode may refuse to store the value, even where it allows zero and invalid dates.
pub fn is_refused_when_strict(column: &Column, value: Value<'_>) -> bool {
    match &column.kind {
        Type::Float | Type::Double => is_at_limit(&column.declared, value).unwrap_or(false),
        kind => is_error_value(kind, value) || (kind.charset().is_some() && value.escaped(BYTES_TAG).is_some()),
    }
}

/// Returns an expression for the text, in utf8mb4.
pub fn text_literal(text: &str) -> String {
    quoted(text).unwrap_or_else(|| format!("_utf8mb4 {}", binary(text.as_bytes())))
}

/// Returns a string of just these bytes, to compare with a binary one. It is readable where it can be.
pub fn bytes_literal(bytes: &[u8]) -> String {
    str::from_utf8(bytes).ok().and_then(quoted).unwrap_or_else(|| binary(bytes))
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

/// Only an exponent makes a literal a double.
fn double(number: f64) -> Option<String> {
    let text = format!("{number:?}");
    number.is_finite().then(|| if text.contains('e') { text } else { text + "e0" })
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

fn unhex(text: &str) -> Option<Vec<u8>> {
    hex::decode(text.strip_prefix("\\x")?).ok()
}

fn binary(bytes: &[u8]) -> String {
    format!("X'{}'", hex::encode(bytes))
}

/// Returns the bytes, marked as text in that character set.
fn introduced(charset: &Charset, bytes: &[u8]) -> Option<String> {
    // 5.7 has no `_utf8mb3`, and 8.0 warns of `_utf8`.
    let name = if charset.name() == "utf8mb3" { "utf8mb4" } else { charset.name() };
    charset.codec().map(|_| format!("_{name} {}", binary(bytes)))
}

/// Returns `None` where quotes are not safe: `NO_BACKSLASH_ESCAPES` changes a backslash, MariaDB's
/// `EMPTY_STRING_IS_NULL` an empty string, and clients change control characters.
fn quoted(text: &str) -> Option<String> {
    let safe = !text.is_empty() && !text.contains(|c: char| c == '\\' || c.is_control());
    safe.then(|| format!("'{}'", text.replace('\'', "''")))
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

/// MySQL's JSON parser reads every fraction as a double, and a long one inexactly. A document with such a number is
/// put together from SQL values instead.
fn json(value: Value<'_>) -> Option<String> {
    if parses_exactly(value) {
        return Some(format!("CAST({} AS JSON)", text_literal(&value.to_json())));
    }
    let Some(container) = value.as_container() else { return json_number(value) };
    let mut arguments = Vec::new();
    if container.is_object() {
        for (key, member) in container.pairs() {
            arguments.push(text_literal(key));
            arguments.push(json(member)?);
        }
        Some(format!("JSON_OBJECT({})", arguments.join(", ")))
    } else {
        for element in container.values() {
            arguments.push(json(element)?);
        }
        Some(format!("JSON_ARRAY({})", arguments.join(", ")))
    }
}

fn json_number(value: Value<'_>) -> Option<String> {
    let exact = match as_double(value) {
        Some(float) => double(float)?,
        None => number(value)?,
    };
    // `10.0` is most likely a double, but 5.7 prints only a decimal that way.
    let widening = if exact.ends_with(".0") && exact.len() <= 17 { " /*!80004 + 0e0 */" } else { "" };
    Some(format!("CAST({exact}{widening} AS JSON)"))
}

fn parses_exactly(value: Value<'_>) -> bool {
    if let Some(container) = value.as_container() {
        return container.values().all(parses_exactly);
    }
    let Some(text) = number(value) else { return true };
    let is_integer = text.parse::<i64>().is_ok() || text.parse::<u64>().is_ok();
    is_integer || (text.len() <= 15 && as_double(value).is_some())
}

/// Returns the double that every server prints as just this number, if there is one.
pub fn as_double(value: Value<'_>) -> Option<f64> {
    let double = number(value)?.parse().ok()?;
    let mut printed = Vec::new();
    (write_float(double, &mut printed) == Ok(Kind::Number) && printed == value.bytes).then_some(double)
}
