//! Conditions that a column holds just this value, whatever its collation.
//!
//! They tell apart all that the history does, and no more: a value that reads as the stored one must match.

use model::charset::Charset;
use model::jsonb::Value;
use model::schema::{Column, Type, quote};
use model::value::{BYTES_TAG, JSON_TAG, bytes_literal, is_refused_when_strict, literal, text_literal};

/// This is a condition that a column holds one value.
pub struct ValueMatch {
    pub condition: String,
    /// This narrower condition picks the likeliest of several rows that match.
    pub best: Option<String>,
    /// The condition may warn, which strict mode turns into an error.
    pub lax: bool,
}

impl ValueMatch {
    fn plain(condition: String) -> Self {
        Self { condition, best: None, lax: false }
    }
}

/// Returns `None` if the value is not one of the column's type.
pub fn matching(column: &Column, value: Value<'_>) -> Option<ValueMatch> {
    let name = quote(&column.name);
    let value = value.shown();
    if value.is_null() {
        return Some(ValueMatch::plain(format!("{name} IS NULL")));
    }
    if let Some(charset) = column.kind.charset() {
        return text(&name, charset, value);
    }
    let condition = match column.kind {
        Type::Json => return json(&name, value),
        Type::Vector => vector(&name, value)?,
        Type::Geometry => format!("CAST({name} AS BINARY) = {}", literal(&column.kind, value)?),
        Type::Integer { .. } => exact_number(column, 0, value)?,
        Type::Decimal { scale, .. } => exact_number(column, scale, value)?,
        _ => equality(column, value)?,
    };
    Some(ValueMatch::plain(condition))
}

/// Returns a condition that compares as an index on the column does.
pub fn equality(column: &Column, value: Value<'_>) -> Option<String> {
    // MySQL 8 takes a comparison with a number outside the declared range for false, unread.
    let out_of_range = matches!(column.kind, Type::Float | Type::Double) && is_refused_when_strict(column, value);
    let widening = if out_of_range { " + 0e0" } else { "" };
    Some(format!("{}{widening} = {}", quote(&column.name), literal(&column.kind, value)?))
}

/// A number with more decimals than its column is of an earlier type, and was rounded when the type changed.
fn exact_number(column: &Column, scale: u8, value: Value<'_>) -> Option<String> {
    let mut number = literal(&column.kind, value)?;
    if number.split_once('.').is_some_and(|(_, decimals)| decimals.len() > scale.into()) {
        number = format!("ROUND({number}, {scale})");
    }
    Some(format!("{} = {number}", quote(&column.name)))
}

fn text(name: &str, charset: &Charset, value: Value<'_>) -> Option<ValueMatch> {
    let stored = match value.escaped(BYTES_TAG) {
        Some(bytes) => hex::decode(bytes.strip_prefix("\\x")?).ok()?.into(),
        // The text does not tell which of a character's two codes is stored, so the characters are compared.
        None if charset.has_twin_codes() => {
            let text = text_literal(value.as_str()?);
            let condition = format!("CAST(CONVERT({name} USING utf8mb4) AS BINARY) = {text}");
            return Some(ValueMatch { condition, best: None, lax: true });
        }
        None => charset.encode(value.as_str()?)?,
    };
    Some(ValueMatch::plain(format!("CAST({name} AS BINARY) = {}", bytes_literal(&stored))))
}

/// Compares documents by their printed text, in which a date or a blob is the string that the history has for it.
fn json(name: &str, value: Value<'_>) -> Option<ValueMatch> {
    let document = literal(&Type::Json, value)?;
    let has_blob = any_scalar(value, is_printed_blob);
    let print = |json: &str| {
        if has_blob {
            // MySQL leaves the line breaks in a blob's base64 unescaped.
            format!("REPLACE(CAST({json} AS BINARY), X'0a', X'5c6e')")
        } else {
            format!("CAST({json} AS BINARY)")
        }
    };
    let prints_alike = format!("{} = {}", print(name), print(&document));
    if value.escaped(JSON_TAG).is_some() || any_scalar(value, may_print_otherwise) {
        let condition = format!("({prints_alike} OR {name} = {document})");
        return Some(ValueMatch { condition, best: Some(prints_alike), lax: false });
    }
    Some(ValueMatch::plain(prints_alike))
}

fn is_printed_blob(scalar: Value<'_>) -> bool {
    scalar.as_str().is_some_and(|text| text.contains("base64:type"))
}

/// The history keeps neither the sign of a zero, nor whether a long number had an exponent.
fn may_print_otherwise(scalar: Value<'_>) -> bool {
    let Some(number) = scalar.as_number() else { return false };
    let text = number.to_string();
    text.len() > 15 || text == "0" || text == "0.0"
}

fn any_scalar(value: Value<'_>, test: fn(Value<'_>) -> bool) -> bool {
    match value.as_container() {
        Some(container) => container.values().any(|item| any_scalar(item, test)),
        None => test(value),
    }
}

/// MySQL compares a `VECTOR` only with another, so its hexadecimal digits are compared.
fn vector(name: &str, value: Value<'_>) -> Option<String> {
    let mut digits = String::new();
    let mut has_zero = false;
    for item in value.as_container()?.values() {
        let float: f32 = item.as_number()?.to_string().parse().ok()?;
        if float == 0.0 {
            // The history does not keep the sign of a zero.
            digits += "000000[08]0";
            has_zero = true;
        } else {
            digits += &hex::encode_upper(float.to_le_bytes());
        }
    }
    Some(if has_zero { format!("HEX({name}) REGEXP '^{digits}$'") } else { format!("HEX({name}) = '{digits}'") })
}
