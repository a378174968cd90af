//! From the way a user writes a key to its stored bytes.

use chrono::{DateTime, NaiveDate, NaiveDateTime};
use model::error::{Error, ErrorCode, Result};
use model::jsonb::{Cells, Container, Kind, Value, write_json, write_number};
use model::layout::Layout;
use model::schema::{Column, Type, same_name};

use super::source::{Caller, Source};

/// `key` is the user's argument as `jsonb`: the plain value of a one-column key, or an object.
pub fn stored_key(source: &Source, layout: &Layout, key: &[u8]) -> Result<Vec<u8>> {
    let values = key_values(source, layout, key)?;
    let types = layout.key.iter().map(|&slot| &layout.column(slot).kind);
    let mut bytes = Vec::new();
    layout.version.keyspace.write_key(types.zip(values.iter()), &mut bytes);
    Ok(bytes)
}

/// The values of the key's columns, in the key's order and as the history spells them.
pub fn key_values(source: &Source, layout: &Layout, key: &[u8]) -> Result<Cells> {
    let columns: Vec<_> = layout.key.iter().map(|&slot| layout.column(slot)).collect();
    let invalid = |detail| invalid_key(layout, &columns, detail);
    let mut parsed = Vec::new();
    let given = unquoted(Container(key).document(), &columns, &mut parsed);
    let values = by_column(given, &columns).map_err(invalid)?;
    let mut cells = Cells::default();
    for (column, value) in columns.iter().zip(values) {
        let unfit = || invalid(format!("The value for {} is no {}.", column.name, column.declared));
        cells.push_with(|out| write_canonical(&column.kind, value, &*source.caller, out).ok_or_else(unfit))?;
    }
    Ok(cells)
}

fn invalid_key(layout: &Layout, columns: &[&Column], detail: String) -> Error {
    let hint = if columns.is_empty() {
        "Only a table with a key has rows that can be named. as_of gives them all.".into()
    } else {
        let pairs: Vec<_> =
            columns.iter().map(|column| format!("{}: …", Value::string(&column.name).to_json())).collect();
        format!("Write it as '{{{}}}'.", pairs.join(", "))
    };
    Error::new(ErrorCode::BadArgument, format!("invalid key for {}", layout.version.name), detail, hint)
}

/// A text is read as JSON, unless the key is one text column. One that holds a number stays a text, since it may as well
/// be a date or a string of digits.
fn unquoted<'a>(given: Value<'a>, columns: &[&Column], parsed: &'a mut Vec<u8>) -> Value<'a> {
    let is_one_text = matches!(columns, [only] if only.kind.charset().is_some());
    let Some(text) = given.as_str().filter(|_| !is_one_text) else { return given };
    match write_json(text, parsed) {
        None | Some(Kind::Number) => given,
        Some(kind) => Value { kind, bytes: parsed },
    }
}

/// The error is a sentence that says what does not fit.
fn by_column<'a>(given: Value<'a>, columns: &[&Column]) -> std::result::Result<Vec<Value<'a>>, String> {
    let object = given.as_container().filter(|object| object.is_object() && given.escaped("$bytes").is_none());
    match (object, columns.len()) {
        (_, 0) => Err("The table has no key.".into()),
        (None, 1) => Ok(vec![given]),
        (Some(object), count) if object.len() == count => {
            let value_of = |column: &&Column| {
                let pair = object.pairs().find(|(name, _)| same_name(name, &column.name));
                pair.map(|(_, value)| value).ok_or_else(|| format!("It has no value for {}.", column.name))
            };
            columns.iter().map(value_of).collect()
        }
        (_, 1) => Err("The table's key has 1 column.".into()),
        (_, count) => Err(format!("The table's key has {count} columns.")),
    }
}

/// Appends the value as the history spells it. It gives `None` if the value is not of the type.
pub(crate) fn write_canonical(kind: &Type, value: Value<'_>, caller: &dyn Caller, out: &mut Vec<u8>) -> Option<Kind> {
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
        Type::Timestamp { .. } => in_utc(text, caller).map(iso).or_else(|| invalid_date(text))?,
        Type::Time { .. } => duration(text)?,
        Type::Uuid | Type::Inet4 | Type::Inet6 => text.to_ascii_lowercase(),
        Type::Binary { .. } | Type::VarBinary { .. } | Type::Blob { .. } => binary(kind, &written)?,
        _ => written,
    };
    out.extend_from_slice(spelled.as_bytes());
    Some(Kind::String)
}

fn wall_clock(text: &str) -> Option<NaiveDateTime> {
    let text = text.replacen(' ', "T", 1);
    let with_time = text.parse().ok().or_else(|| format!("{text}:00").parse().ok());
    with_time.or_else(|| text.parse::<NaiveDate>().ok()?.and_hms_opt(0, 0, 0))
}

fn in_utc(text: &str, caller: &dyn Caller) -> Option<NaiveDateTime> {
    let time = caller.parse_time(text)?;
    Some(DateTime::from_timestamp_micros(time.0)?.naive_utc())
}

fn iso(time: NaiveDateTime) -> String {
    format!("{time:?}")
}

/// MySQL stores dates that no calendar has. They are found as it prints them.
fn invalid_date(text: &str) -> Option<String> {
    let shape = text.bytes().take(10).map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
    shape.eq(*b"0000-00-00").then(|| text.replacen(' ', "T", 1))
}

fn duration(text: &str) -> Option<String> {
    let sign = if text.starts_with('-') { "-" } else { "" };
    let mut parts = text[sign.len()..].splitn(3, ':');
    let hours: u16 = parts.next()?.parse().ok()?;
    let minutes: u8 = parts.next()?.parse().ok()?;
    let seconds = parts.next().unwrap_or("00");
    Some(format!("{sign}{hours:02}:{minutes:02}:{seconds}"))
}

/// Takes hexadecimal digits after `\x` or `0x`, a UUID for 16 bytes, or else the text's own bytes.
fn binary(kind: &Type, written: &str) -> Option<String> {
    let text = written.trim();
    let may_be_uuid = matches!(kind, Type::Binary { length: 16 } | Type::VarBinary { length: 16 });
    let uuid = Some(text.trim_matches(['{', '}']).replace('-', "")).filter(|digits| may_be_uuid && digits.len() == 32);
    let mut bytes = match text.strip_prefix("\\x").or(text.strip_prefix("0x")).or(uuid.as_deref()) {
        Some(digits) => hex::decode(digits).ok()?,
        None => written.as_bytes().to_vec(),
    };
    // A value that is too long is most likely written in a form that is not understood.
    if matches!(*kind, Type::Binary { length } | Type::VarBinary { length } if bytes.len() > length as usize) {
        return None;
    }
    if let Type::Binary { length } = *kind {
        bytes.resize(length as usize, 0);
    }
    Some(format!("\\x{}", hex::encode(bytes)))
}
