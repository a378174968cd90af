//! Works out a column's *fill*: the value that rows older than the column have in it, as JSON text.
//!
//! Only a literal that the server stores as it is written gets one. Nothing here rounds, or knows a time zone.

use chrono::NaiveDate;
use model::charset::Charset;
use model::schema::{Column, Label, Type};

use super::types::{are_distinct, capacity, text_of};
use crate::dialect::SqlDialect;
use crate::syntax::{ColumnSpec, Literal};

/// `None` is NULL. The error says why the value is not known.
pub type FillResult = Result<Option<String>, &'static str>;

const ZERO_DATE: &str = "0000-00-00";
/// A `TIME` may be a duration of up to so many hours.
const LAST_HOUR_OF_TIME: u16 = 838;

pub fn of_new_column(column: &Column, spec: &ColumnSpec, dialect: SqlDialect) -> FillResult {
    if column.generated || column.auto_increment {
        return Err("a generated or AUTO_INCREMENT column was added");
    }
    let value = match &spec.default {
        None | Some(Literal::Null) if column.nullable => return Ok(None),
        None | Some(Literal::Null) => implicit(column, dialect),
        Some(literal) => explicit(column, literal, dialect),
    };
    value.map(Some).ok_or("a column was added whose default only MySQL can compute")
}

/// Returns the fill of a column whose type stayed or was widened.
pub fn carried(old: &Column, new: &Column) -> FillResult {
    let Some(fill) = &old.fill else { return Ok(None) };
    match new.kind {
        Type::Decimal { scale: digits, .. }
        | Type::Time { digits }
        | Type::DateTime { digits }
        | Type::Timestamp { digits } => {
            with_fraction_digits(fill, digits).map(Some).ok_or("a column's type was narrowed or converted")
        }
        _ => Ok(Some(fill.clone())),
    }
}

/// Pads the fraction of a fill that is a number, or a time in quotes.
fn with_fraction_digits(fill: &str, digits: u8) -> Option<String> {
    let quote = if fill.starts_with('"') { "\"" } else { "" };
    let unquoted = fill.trim_matches('"');
    let zone = if unquoted.ends_with('Z') { "Z" } else { "" };
    let text = unquoted.strip_suffix('Z').unwrap_or(unquoted);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    Some(format!("{quote}{whole}{}{zone}{quote}", pad(fraction, digits)?))
}

/// Returns what a `NOT NULL` column without a default gets.
fn implicit(column: &Column, dialect: SqlDialect) -> Option<String> {
    match &column.kind {
        Type::Integer { .. } | Type::Bit { .. } | Type::Year | Type::Float | Type::Double => Some("0".into()),
        Type::Decimal { scale, .. } => decimal("0", *scale),
        Type::Date => string(ZERO_DATE),
        Type::Time { digits } => string(&time("00:00:00", *digits, 0)?),
        Type::DateTime { digits } => string(&datetime(ZERO_DATE, *digits)?),
        // Without that setting a table's first `TIMESTAMP` defaults to the present time.
        Type::Timestamp { digits } if dialect.explicit_defaults_for_timestamp == Some(true) => zero_timestamp(*digits),
        Type::Char { .. } | Type::VarChar { .. } | Type::Text { .. } | Type::Set { .. } => string(""),
        Type::Binary { length } => binary(&[], *length),
        Type::VarBinary { .. } | Type::Blob { .. } => binary(&[], 0),
        Type::Enum { labels, .. } => string(labels.first()?.as_deref()?),
        _ => None,
    }
}

/// Returns what a column with this default gets. A default that is out of its type's range is an error in every mode,
/// so ranges need no check.
fn explicit(column: &Column, literal: &Literal, dialect: SqlDialect) -> Option<String> {
    let text = literal.text();
    let numeric = literal.number().or(text);
    let bytes_within = |length: u32| literal.bytes().filter(|bytes| bytes.len() as u64 <= u64::from(length));
    match &column.kind {
        Type::Integer { .. } => decimal(numeric?, 0),
        Type::Decimal { scale, .. } => decimal(numeric?, *scale),
        Type::Float | Type::Double => float(numeric?, column),
        Type::Bit { .. } => bits(literal),
        Type::Year if column.declared == "year" => year(numeric?),
        Type::Date => string(date(text?)?),
        Type::Time { digits } => string(&signed_time(text?, *digits)?),
        Type::DateTime { digits } => string(&datetime(text?, *digits)?),
        // Any other moment depends on the session's time zone.
        Type::Timestamp { digits } if numeric?.bytes().all(|byte| b"0-:. ".contains(&byte)) => zero_timestamp(*digits),
        Type::Char { length, charset } => string(characters(literal, charset, *length)?.trim_end_matches(' ')),
        Type::VarChar { length, charset } => string(&characters(literal, charset, *length)?),
        // MySQL ignores such a default.
        Type::Text { length_bytes, charset } if dialect.server.is_mariadb() => {
            mariadb_text(literal, charset, *length_bytes)
        }
        Type::Binary { length } => binary(bytes_within(*length)?, *length),
        Type::VarBinary { length } => binary(bytes_within(*length)?, 0),
        // Only strict mode refuses labels that are equal under the collation.
        Type::Enum { labels, .. } | Type::Set { labels, .. } if !dialect.is_strict() && !are_distinct(labels) => None,
        Type::Enum { labels, charset } if text.is_some() => {
            let label = text_of(literal, charset)?;
            label_position(labels, &label)?;
            string(&label)
        }
        Type::Set { labels, .. } if labels.len() <= 64 => set(labels, text?),
        _ => None,
    }
}

fn bits(literal: &Literal) -> Option<String> {
    let value: u64 = match literal {
        Literal::Bytes(bytes) if bytes.len() <= 8 => bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)),
        _ => literal.number()?.parse().ok()?,
    };
    Some(value.to_string())
}

fn year(text: &str) -> Option<String> {
    let year: u16 = text.parse().ok()?;
    (1901..=2155).contains(&year).then(|| year.to_string())
}

fn zero_timestamp(digits: u8) -> Option<String> {
    string(&format!("{}Z", datetime(ZERO_DATE, digits)?))
}

/// Returns the literal as text, if it has at most `length` characters.
fn characters(literal: &Literal, charset: &Charset, length: u32) -> Option<String> {
    let text = match literal.number() {
        // An integer becomes text as it is written.
        Some(number) if decimal(number, 0).as_deref() == Some(number) && number.len() < 19 => number.to_owned(),
        _ => text_of(literal, charset)?,
    };
    let fits = text.chars().count() as u64 <= u64::from(length);
    fits.then_some(text)
}

/// MariaDB keeps the default of a `TEXT` as an expression, which it prints and reads again.
fn mariadb_text(literal: &Literal, charset: &Charset, length_bytes: u8) -> Option<String> {
    let text = literal.text()?;
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte) && !b"\\'".contains(&byte));
    let room = capacity(length_bytes) / u64::from(charset.max_bytes()?);
    if !is_plain || text.len() as u64 > room {
        return None;
    }
    string(&text_of(literal, charset)?)
}

/// Returns the JSON string. Text with a NUL has none.
fn string(text: &str) -> Option<String> {
    if text.contains('\0') {
        return None;
    }
    Some(serde_json::Value::from(text).to_string())
}

/// Pads the bytes with zeros to `length`, which is at most 255.
fn binary(bytes: &[u8], length: u32) -> Option<String> {
    let padding = usize::from(u8::try_from(length).ok()?).saturating_sub(bytes.len());
    string(&format!("\\x{}{}", hex::encode(bytes), "00".repeat(padding)))
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Returns the point and exactly so many digits, or `None` if that would round.
fn pad(fraction: &str, digits: u8) -> Option<String> {
    let fraction = fraction.trim_end_matches('0');
    let digits = usize::from(digits);
    if !is_digits(fraction) || fraction.len() > digits {
        return None;
    }
    Some(if digits == 0 { String::new() } else { format!(".{fraction:0<digits$}") })
}

fn decimal(text: &str, scale: u8) -> Option<String> {
    /// A `DECIMAL` has up to 65 digits, a sign and a point.
    const MAX_LENGTH: usize = 67;
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    if !is_digits(whole) || (whole.is_empty() && fraction.is_empty()) || text.len() > MAX_LENGTH {
        return None;
    }
    let is_zero = !unsigned.bytes().any(|byte| (b'1'..=b'9').contains(&byte));
    let sign = if text.starts_with('-') && !is_zero { "-" } else { "" };
    Some(format!("{sign}{:0>1}{}", whole.trim_start_matches('0'), pad(fraction, scale)?))
}

fn float(text: &str, column: &Column) -> Option<String> {
    let value: f64 = text.parse().ok()?;
    let is_positive_zero = value.to_bits() == 0;
    if text.len() > 30 || !(value.is_normal() || is_positive_zero) {
        return None;
    }
    // `FLOAT(m,d)` rounds to its `d`.
    if column.declared.contains('(') && value.fract() != 0.0 {
        return None;
    }
    if column.kind != Type::Float {
        return Some(value.to_string());
    }
    let single = value as f32;
    (single.is_normal() || is_positive_zero).then(|| single.to_string())
}

/// Reads one field of a date or a time.
fn field(text: &str) -> Option<u16> {
    if is_digits(text) { text.parse().ok() } else { None }
}

/// Passes a real date or the zero date, written as `YYYY-MM-DD`.
fn date(text: &str) -> Option<&str> {
    if !matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _]) {
        return None;
    }
    let year = field(text.get(0..4)?)?;
    let month = field(text.get(5..7)?)?;
    let day = field(text.get(8..10)?)?;
    let is_real = year > 0 && NaiveDate::from_ymd_opt(year.into(), month.into(), day.into()).is_some();
    (is_real || text == ZERO_DATE).then_some(text)
}

fn time(text: &str, digits: u8, last_hour: u16) -> Option<String> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut fields = whole.split(':');
    let hour = field(fields.next()?)?;
    let minute = field(fields.next()?)?;
    let second = field(fields.next()?)?;
    if fields.next().is_some() || hour > last_hour || minute >= 60 || second >= 60 {
        return None;
    }
    Some(format!("{hour:02}:{minute:02}:{second:02}{}", pad(fraction, digits)?))
}

fn signed_time(text: &str, digits: u8) -> Option<String> {
    let Some(unsigned) = text.strip_prefix('-') else { return time(text, digits, LAST_HOUR_OF_TIME) };
    let is_zero = unsigned.bytes().all(|byte| b"0:.".contains(&byte));
    if is_zero {
        return None;
    }
    Some(format!("-{}", time(unsigned, digits, LAST_HOUR_OF_TIME)?))
}

fn datetime(text: &str, digits: u8) -> Option<String> {
    let (day, clock) = text.split_once([' ', 'T']).unwrap_or((text, "00:00:00"));
    Some(format!("{}T{}", date(day)?, time(clock, digits, 23)?))
}

/// The server takes the first label that its collation finds equal.
fn label_position(labels: &[Label], text: &str) -> Option<usize> {
    let at = labels.iter().position(|label| label.as_deref().is_some_and(|label| label.eq_ignore_ascii_case(text)))?;
    (labels.get(at)?.as_deref() == Some(text)).then_some(at)
}

fn set(labels: &[Label], text: &str) -> Option<String> {
    if text.is_empty() {
        return string("");
    }
    let chosen = text.splitn(65, ',').map(|member| label_position(labels, member)).collect::<Option<Vec<_>>>()?;
    // The server prints the members in the order of the labels.
    let mut members = Vec::new();
    for (at, label) in labels.iter().enumerate() {
        if chosen.contains(&at) {
            members.push(label.as_deref().filter(|label| !label.is_empty())?);
        }
    }
    string(&members.join(","))
}
