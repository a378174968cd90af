//! The value that rows older than a column have in it, as JSON text.
//!
//! Only a literal that the server stores as it is written gets one. Nothing here rounds, or knows a time zone.

use chrono::NaiveDate;
use model::schema::{Column, Label, Type};

use super::types::{capacity, text_of};
use crate::syntax::{ColumnSpec, Dialect, Literal};

/// `None` is NULL. The error says why the value is not known.
type Fill = Result<Option<String>, &'static str>;

const ZERO_DATE: &str = "0000-00-00";

pub fn of_new_column(column: &Column, spec: &ColumnSpec, dialect: Dialect) -> Fill {
    if column.generated || column.auto_increment {
        return Err("a column of computed values was added");
    }
    let value = match &spec.default {
        None | Some(Literal::Null) if column.nullable => return Ok(None),
        None | Some(Literal::Null) => implicit(column, dialect),
        Some(literal) => explicit(column, literal, dialect),
    };
    value.map(Some).ok_or("a column was added whose default only MySQL can work out")
}

/// The fill of a column whose type stayed or was widened.
pub fn carried(old: &Column, new: &Column) -> Fill {
    let Some(fill) = &old.fill else { return Ok(None) };
    let padded = |digits| {
        let text = fill.trim_matches('"');
        let (text, zone) = text.strip_suffix('Z').map_or((text, ""), |text| (text, "Z"));
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let quote = if fill.starts_with('"') { "\"" } else { "" };
        Some(format!("{quote}{whole}{}{zone}{quote}", pad(fraction, digits)?))
    };
    match new.kind {
        Type::Decimal { scale: digits, .. }
        | Type::Time { digits }
        | Type::DateTime { digits }
        | Type::Timestamp { digits } => padded(digits).map(Some).ok_or("a column's type was narrowed or converted"),
        _ => Ok(Some(fill.clone())),
    }
}

/// What a `NOT NULL` column without a default gets.
fn implicit(column: &Column, dialect: Dialect) -> Option<String> {
    match &column.kind {
        Type::Integer { .. } | Type::Bit { .. } | Type::Year | Type::Float | Type::Double => Some("0".into()),
        Type::Decimal { scale, .. } => decimal("0", *scale),
        Type::Date => string(ZERO_DATE),
        Type::Time { digits } => string(&time("00:00:00", *digits, 0)?),
        Type::DateTime { digits } => string(&datetime(ZERO_DATE, *digits)?),
        // Without that setting a table's first `TIMESTAMP` defaults to the present time.
        Type::Timestamp { digits } if dialect.explicit_defaults_for_timestamp == Some(true) => {
            string(&(datetime(ZERO_DATE, *digits)? + "Z"))
        }
        Type::Char { .. } | Type::VarChar { .. } | Type::Text { .. } | Type::Set { .. } => string(""),
        Type::Binary { length } => binary(&[], *length),
        Type::VarBinary { .. } | Type::Blob { .. } => binary(&[], 0),
        Type::Enum { labels, .. } => string(labels.first()?.as_deref()?),
        _ => None,
    }
}

/// A default that is out of its type's range is an error in every mode, so ranges need no check.
fn explicit(column: &Column, literal: &Literal, dialect: Dialect) -> Option<String> {
    let (text, bytes) = match literal {
        Literal::Text { text, bytes } => (text.as_deref(), Some(bytes.as_slice())),
        Literal::Bytes(bytes) => (None, Some(bytes.as_slice())),
        _ => (None, None),
    };
    let number = if let Literal::Number(number) = literal { Some(number.as_str()) } else { None };
    let numeric = number.or(text);
    // An integer becomes text as it is written.
    let integer = number.filter(|&number| decimal(number, 0).as_deref() == Some(number) && number.len() < 19);
    let characters = |charset| text_of(literal, charset).or(integer.map(Into::into));
    let within = |text: &String, length: u32| text.chars().count() as u64 <= u64::from(length);
    match &column.kind {
        Type::Integer { .. } => decimal(numeric?, 0),
        Type::Decimal { scale, .. } => decimal(numeric?, *scale),
        Type::Float | Type::Double => float(numeric?, column),
        Type::Bit { .. } => match literal {
            Literal::Bytes(bytes) if bytes.len() <= 8 => {
                Some(bytes.iter().fold(0_u64, |sum, &byte| sum << 8 | u64::from(byte)).to_string())
            }
            _ => number?.parse::<u64>().ok().map(|value| value.to_string()),
        },
        Type::Year if column.declared == "year" => {
            numeric?.parse::<u16>().ok().filter(|year| (1901..=2155).contains(year)).map(|year| year.to_string())
        }
        Type::Date => string(date(text?)?),
        Type::Time { digits } => string(&signed_time(text?, *digits)?),
        Type::DateTime { digits } => string(&datetime(text?, *digits)?),
        // Any other moment depends on the session's time zone.
        Type::Timestamp { digits } => {
            let zero = numeric?.bytes().all(|byte| b"0-:. ".contains(&byte));
            string(&(datetime(ZERO_DATE, *digits).filter(|_| zero)? + "Z"))
        }
        Type::Char { length, charset } => {
            string(characters(charset).filter(|text| within(text, *length))?.trim_end_matches(' '))
        }
        Type::VarChar { length, charset } => string(&characters(charset).filter(|text| within(text, *length))?),
        // MySQL ignores such a default. MariaDB keeps it as an expression, which it prints and reads again.
        Type::Text { length_bytes, charset } if dialect.server.is_mariadb() => {
            let plain = |text: &&str| text.bytes().all(|byte| (b' '..=b'~').contains(&byte) && !b"\\'".contains(&byte));
            let room = capacity(*length_bytes) / u64::from(charset.max_bytes()?);
            string(&text.filter(plain).filter(|text| text.len() as u64 <= room).and_then(|_| characters(charset))?)
        }
        Type::Binary { length } => binary(bytes.filter(|bytes| bytes.len() as u64 <= u64::from(*length))?, *length),
        Type::VarBinary { length } => binary(bytes.filter(|bytes| bytes.len() as u64 <= u64::from(*length))?, 0),
        Type::Enum { labels, charset } => {
            let text = text.and_then(|_| text_of(literal, charset))?;
            label_position(labels, &text).and_then(|_| string(&text))
        }
        Type::Set { labels, .. } if labels.len() <= 64 => set(labels, text?),
        _ => None,
    }
}

/// Text with a NUL has no JSON string.
fn string(text: &str) -> Option<String> {
    (!text.contains('\0')).then(|| serde_json::Value::from(text).to_string())
}

/// Padded with zeros to `length`, which is at most 255.
fn binary(bytes: &[u8], length: u32) -> Option<String> {
    let padding = usize::from(u8::try_from(length).ok()?).saturating_sub(bytes.len());
    string(&format!("\\x{}{}", hex::encode(bytes), "00".repeat(padding)))
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The point and exactly so many digits. `None` if that would round.
fn pad(fraction: &str, digits: u8) -> Option<String> {
    let (fraction, digits) = (fraction.trim_end_matches('0'), usize::from(digits));
    (is_digits(fraction) && fraction.len() <= digits)
        .then(|| if digits == 0 { String::new() } else { format!(".{fraction:0<digits$}") })
}

fn decimal(text: &str, scale: u8) -> Option<String> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    (is_digits(whole) && whole.len() + fraction.len() > 0 && text.len() <= 67).then_some(())?;
    let negative = text.starts_with('-') && unsigned.bytes().any(|byte| (b'1'..=b'9').contains(&byte));
    Some(format!("{}{:0>1}{}", if negative { "-" } else { "" }, whole.trim_start_matches('0'), pad(fraction, scale)?))
}

fn float(text: &str, column: &Column) -> Option<String> {
    let value =
        text.parse::<f64>().ok().filter(|value| text.len() <= 30 && (value.is_normal() || value.to_bits() == 0))?;
    // `FLOAT(m,d)` rounds to its `d`.
    (!column.declared.contains('(') || value.fract() == 0.0).then_some(())?;
    let single = value as f32;
    match column.kind {
        Type::Float => (single.is_normal() || value == 0.0).then(|| single.to_string()),
        _ => Some(value.to_string()),
    }
}

fn date(text: &str) -> Option<&str> {
    let field = |range| text.get(range).filter(|field: &&str| is_digits(field))?.parse::<u16>().ok();
    let shaped = matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _]);
    let (year, month, day) = (field(0..4)?, field(5..7)?, field(8..10)?);
    let real = year > 0 && NaiveDate::from_ymd_opt(year.into(), month.into(), day.into()).is_some();
    (shaped && (real || text == ZERO_DATE)).then_some(text)
}

fn time(text: &str, digits: u8, last_hour: u16) -> Option<String> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut fields = whole.split(':').map(|field| field.parse::<u16>().ok().filter(|_| is_digits(field)));
    let (hour, minute, second) = (fields.next()??, fields.next()??, fields.next()??);
    let fraction = pad(fraction, digits)?;
    (fields.next().is_none() && hour <= last_hour && minute < 60 && second < 60)
        .then(|| format!("{hour:02}:{minute:02}:{second:02}{fraction}"))
}

fn signed_time(text: &str, digits: u8) -> Option<String> {
    let Some(unsigned) = text.strip_prefix('-') else { return time(text, digits, 838) };
    let zero = unsigned.bytes().all(|byte| b"0:.".contains(&byte));
    time(unsigned, digits, 838).filter(|_| !zero).map(|time| format!("-{time}"))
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
    let members = labels.iter().enumerate().filter(|(at, _)| chosen.contains(at));
    let members = members.map(|(_, label)| label.as_deref().filter(|label| !label.is_empty()));
    string(&members.collect::<Option<Vec<_>>>()?.join(","))
}
