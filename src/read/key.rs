//! From the way a user writes a key to its stored bytes.

use chrono::{DateTime, NaiveDate, NaiveDateTime};
use model::error::{Error, ErrorCode, Result};
use model::jsonb::{Cells, Container, Kind, Value, write_json, write_number};
use model::layout::Layout;
use model::schema::{Column, Type};

use crate::ffi::datum::parse_time;

/// `key` is the argument as `jsonb`: the plain value of a one-column key, or an object.
pub fn stored_key(layout: &Layout, key: &[u8]) -> Result<Vec<u8>> {
    let (values, mut bytes) = (key_values(layout, key)?, Vec::new());
    layout
        .version
        .keyspace
        .write_key(layout.key.iter().map(|&slot| &layout.column(slot).kind).zip(values.iter()), &mut bytes);
    Ok(bytes)
}

pub fn key_values(layout: &Layout, key: &[u8]) -> Result<Cells> {
    let columns: Vec<_> = layout.key.iter().map(|&slot| layout.column(slot)).collect();
    let invalid = |detail: String| -> Error {
        let example =
            Vec::from_iter(columns.iter().map(|column| format!("{}: …", Value::string(&column.name).to_json())));
        let hint = if columns.is_empty() {
            "Only a table with a key has rows that can be named. as_of gives them all.".into()
        } else {
            format!("Write it as '{{{}}}'.", example.join(", "))
        };
        Error::new(ErrorCode::BadArgument, format!("invalid key for {}", layout.version.name), detail, hint)
    };
    let (mut given, mut parsed) = (Container(key).document(), Vec::new());
    let is_one_text = matches!(columns[..], [only] if only.kind.charset().is_some());
    if let Some(kind) = given.as_str().filter(|_| !is_one_text).and_then(|text| write_json(text, &mut parsed)) {
        given = if kind == Kind::Number { given } else { Value { kind, bytes: &parsed } };
    }
    let object = given.as_container().filter(|object| object.is_object() && given.escaped("$bytes").is_none());
    let values: Vec<_> = match (object, columns.len()) {
        (_, 0) => return Err(invalid("The table has no key.".into())),
        (Some(object), count) if object.len() == count => {
            let value = |column: &&Column| {
                let pair = object.pairs().find(|(name, _)| name.to_lowercase() == column.name.to_lowercase());
                pair.map(|(_, value)| value).ok_or_else(|| invalid(format!("It has no value for {}.", column.name)))
            };
            columns.iter().map(value).collect::<Result<_>>()?
        }
        (None, 1) => vec![given],
        (_, count) => {
            return Err(invalid(format!("The table's key has {count} column{}.", if count == 1 { "" } else { "s" })));
        }
    };
    let mut cells = Cells::default();
    for (column, value) in columns.iter().zip(values) {
        let unfit = || invalid(format!("The value for {} is no {}.", column.name, column.declared));
        cells.push_with(|out| canonical(&column.kind, value, out).ok_or_else(unfit))?;
    }
    Ok(cells)
}

/// Appends the value as the history spells it.
fn canonical(kind: &Type, value: Value<'_>, out: &mut Vec<u8>) -> Option<Kind> {
    if value.escaped("$bytes").is_some() {
        out.extend_from_slice(value.bytes);
        return Some(value.kind);
    }
    let written = match value.kind {
        Kind::True => "1".to_owned(),
        Kind::False => "0".to_owned(),
        Kind::Number => value.to_json(),
        _ => value.as_str()?.to_owned(),
    };
    let text = written.trim();
    let spelled = match kind {
        Type::Integer { .. } | Type::Decimal { .. } | Type::Float | Type::Double | Type::Bit { .. } | Type::Year => {
            return write_number(text, out);
        }
        Type::Date => wall_clock(text).map(|time| time.date().to_string()).or_else(|| invalid_date(text))?,
        Type::DateTime { .. } => wall_clock(text).map(iso).or_else(|| invalid_date(text))?,
        Type::Timestamp { .. } => parse_time(text)
            .and_then(|time| DateTime::from_timestamp_micros(time.0))
            .map(|time| iso(time.naive_utc()))
            .or_else(|| invalid_date(text))?,
        Type::Time { .. } => {
            let (sign, unsigned) = text.strip_prefix('-').map_or(("", text), |rest| ("-", rest));
            let mut parts = unsigned.splitn(3, ':');
            let (hours, minutes) = (parts.next()?.parse::<u16>().ok()?, parts.next()?.parse::<u8>().ok()?);
            format!("{sign}{hours:02}:{minutes:02}:{}", parts.next().unwrap_or("00"))
        }
        Type::Uuid | Type::Inet4 | Type::Inet6 => text.to_ascii_lowercase(),
        Type::Binary { .. } | Type::VarBinary { .. } | Type::Blob { .. } => {
            let holds_uuid = matches!(kind, Type::Binary { length: 16 } | Type::VarBinary { length: 16 });
            let uuid =
                Some(text.trim_matches(['{', '}']).replace('-', "")).filter(|digits| holds_uuid && digits.len() == 32);
            let mut bytes = match text.strip_prefix("\\x").or(text.strip_prefix("0x")).or(uuid.as_deref()) {
                Some(digits) => hex::decode(digits).ok()?,
                None => written.clone().into_bytes(),
            };
            // Such a value is most likely written in a form that is not understood.
            if matches!(*kind, Type::Binary { length } | Type::VarBinary { length } if bytes.len() > length as usize) {
                return None;
            }
            if let Type::Binary { length } = *kind {
                bytes.resize(length as usize, 0);
            }
            format!("\\x{}", hex::encode(bytes))
        }
        _ => written,
    };
    out.extend_from_slice(spelled.as_bytes());
    Some(Kind::String)
}

fn wall_clock(text: &str) -> Option<NaiveDateTime> {
    let text = text.replacen(' ', "T", 1);
    let whole = text.parse().ok().or_else(|| format!("{text}:00").parse().ok());
    whole.or_else(|| text.parse::<NaiveDate>().ok()?.and_hms_opt(0, 0, 0))
}

fn iso(time: NaiveDateTime) -> String {
    format!("{time:?}")
}

/// MySQL stores dates that no calendar has. They are found as it prints them.
fn invalid_date(text: &str) -> Option<String> {
    let shape = text.bytes().take(10).map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
    shape.eq(*b"0000-00-00").then(|| text.replacen(' ', "T", 1))
}
