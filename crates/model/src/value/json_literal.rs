//! `JSON` documents back to MySQL expressions.
//!
//! MySQL's JSON parser gives each scalar its usual type, and reads a long fraction inexactly. So it gets only the parts
//! of a document that it reads right, and the rest is put together from SQL values.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::escape::JSON_TAG;
use super::json_types::{JsonScalarType, for_each_scalar};
use super::quoting::{binary, double, quoted, text_literal};
use super::scalar::write_float;
use crate::jsonb::{Kind, Value, write_loose_json};

/// `letters` gives the types of the scalars, and is empty if they all have their usual ones.
pub(super) fn document(value: Value<'_>, letters: &str) -> Option<String> {
    let mut letters = letters.as_bytes();
    match value.escaped(JSON_TAG) {
        Some(text) => {
            let mut bytes = Vec::new();
            part(Value { kind: write_loose_json(text, &mut bytes)?, bytes: &bytes }, &mut letters)
        }
        None => part(value, &mut letters),
    }
}

/// Whether MySQL's parser makes the very same document of its text.
pub fn survives_json_parser(document: Value<'_>) -> bool {
    let (document, letters) = document.split_annotation();
    let mut survives = letters.is_none() && document.escaped(JSON_TAG).is_none();
    for_each_scalar(document, &mut |scalar| survives &= parses_exactly(scalar));
    survives
}

/// Writes a part of the document, and takes the letters of its scalars off `letters`.
fn part(value: Value<'_>, letters: &mut &[u8]) -> Option<String> {
    let mut later_letters = letters.iter();
    let mut parses_right = true;
    for_each_scalar(value, &mut |scalar| {
        let is_unusual = later_letters.next().copied().and_then(JsonScalarType::from_letter).is_some();
        parses_right &= !is_unusual && parses_exactly(scalar);
    });
    if parses_right {
        *letters = later_letters.as_slice();
        return Some(parsed(value));
    }
    let Some(container) = value.as_container() else {
        let kind = letters.first().copied().and_then(JsonScalarType::from_letter);
        *letters = later_letters.as_slice();
        return scalar(value, kind);
    };
    let mut arguments = Vec::new();
    if container.is_object() {
        for (key, member) in container.pairs() {
            arguments.push(text_literal(key));
            arguments.push(part(member, letters)?);
        }
        Some(format!("JSON_OBJECT({})", arguments.join(", ")))
    } else {
        for element in container.values() {
            arguments.push(part(element, letters)?);
        }
        Some(format!("JSON_ARRAY({})", arguments.join(", ")))
    }
}

fn parsed(value: Value<'_>) -> String {
    format!("CAST({} AS JSON)", text_literal(&value.to_json()))
}

/// Writes a scalar of an unusual type, or a number whose type is to be told from its digits.
fn scalar(value: Value<'_>, kind: Option<JsonScalarType>) -> Option<String> {
    let number = || Some(value.as_number()?.to_string());
    let text = || quoted(value.as_str()?);
    let sql = match kind {
        None => untyped_number(value)?,
        Some(JsonScalarType::Signed) => format!("CAST({} AS SIGNED)", number()?),
        Some(JsonScalarType::Unsigned) => format!("CAST({} AS UNSIGNED)", number()?),
        Some(JsonScalarType::Double) => double(number()?.parse().ok()?)?,
        Some(JsonScalarType::Decimal) if value.as_number()?.scale == 0 => format!("CAST({} AS DECIMAL(65))", number()?),
        Some(JsonScalarType::Decimal) => number()?,
        Some(JsonScalarType::Date) => format!("CAST({} AS DATE)", text()?),
        Some(JsonScalarType::Time) => format!("CAST({} AS TIME(6))", time(value.as_str()?)?),
        Some(JsonScalarType::DateTime) => format!("CAST({} AS DATETIME(6))", text()?),
        Some(JsonScalarType::Opaque) => return opaque(value).or_else(|| Some(parsed(value))),
    };
    Some(format!("CAST({sql} AS JSON)"))
}

/// MySQL 5.7 counts each 32 hours as 24 when it puts a time into a document. A server that does so gets a longer time,
/// which it shortens to the one that is wanted.
fn time(printed: &str) -> Option<String> {
    let (signed_hours, rest) = printed.split_once(':')?;
    let hours: i32 = signed_hours.parse().ok()?;
    let exact = quoted(printed)?;
    if hours.abs() < 32 {
        return Some(exact);
    }
    let lengthened = quoted(&format!("{}:{rest}", hours / 24 * 32 + hours % 24))?;
    Some(format!("IF(JSON_UNQUOTE(CAST(TIME'32:00:00' AS JSON)) LIKE '32:%', {exact}, {lengthened})"))
}

/// Returns a document of the bytes, with the SQL type that they came from, if a literal can have that type.
fn opaque(value: Value<'_>) -> Option<String> {
    let (code, digits) = value.as_str()?.strip_prefix("base64:type")?.split_once(':')?;
    let bytes = binary(&BASE64_STANDARD.decode(digits.replace('\n', "")).ok()?);
    let on_57 = |sql: &str| format!("CAST(COALESCE(/*!80000 {}, */ CAST({sql} AS JSON)) AS JSON)", parsed(value));
    match code {
        "15" => Some(format!("CAST(_binary {bytes} AS JSON)")),
        "16" => Some(on_57(&bytes)),
        "253" => Some(on_57(&format!("CAST({bytes} AS BINARY)"))),
        _ => None,
    }
}

/// Without an annotation, a number that no double prints as is a decimal that 0.1.0 stored.
fn untyped_number(value: Value<'_>) -> Option<String> {
    if let Some(float) = as_double(value) {
        return double(float);
    }
    // `10.0` is most likely a double, but 5.7 prints only a decimal that way.
    let exact = value.as_number()?.to_string();
    let widening = if exact.ends_with(".0") && exact.len() <= 17 { " /*!80004 + 0e0 */" } else { "" };
    Some(exact + widening)
}

fn parses_exactly(scalar: Value<'_>) -> bool {
    let Some(number) = scalar.as_number() else { return true };
    let text = number.to_string();
    let is_integer = text.parse::<i64>().is_ok() || text.parse::<u64>().is_ok();
    is_integer || (text.len() <= 15 && as_double(scalar).is_some())
}

/// Returns the double that every server prints as just this number, if there is one.
pub fn as_double(value: Value<'_>) -> Option<f64> {
    let double = value.as_number()?.to_string().parse().ok()?;
    let mut printed = Vec::new();
    (write_float(double, &mut printed) == Ok(Kind::Number) && printed == value.bytes).then_some(double)
}
