//! JSON text to values, and back.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{Cells, Kind, Value, key_order, write_array, write_number, write_object};

/// Above MySQL's own limit of 100.
const MAX_DEPTH: usize = 128;

/// Appends the value of a JSON text. `None` if it is not JSON, or is more than `jsonb` can hold, as a NUL is.
pub fn write_json(text: &str, out: &mut Vec<u8>) -> Option<Kind> {
    write_raw(serde_json::from_str(text).ok()?, MAX_DEPTH, out)
}

fn write_raw(raw: &RawValue, depth: usize, out: &mut Vec<u8>) -> Option<Kind> {
    let text = raw.get();
    let mut cells = Cells::default();
    let mut push = |raw| cells.push_with(|out| write_raw(raw, depth.checked_sub(1).ok_or(())?, out).ok_or(())).ok();
    match text.bytes().next()? {
        b'n' => Some(Kind::Null),
        b't' => Some(Kind::True),
        b'f' => Some(Kind::False),
        b'"' => {
            let string = serde_json::from_str::<String>(text).ok().filter(|string| !string.contains('\0'))?;
            out.extend_from_slice(string.as_bytes());
            Some(Kind::String)
        }
        b'[' => {
            serde_json::from_str::<Vec<&RawValue>>(text).ok()?.into_iter().try_for_each(push)?;
            write_array(cells.iter(), out).ok().map(|()| Kind::Container)
        }
        b'{' => {
            let mut pairs = Vec::from_iter(serde_json::from_str::<BTreeMap<String, &RawValue>>(text).ok()?);
            pairs.sort_by(|a, b| key_order(&a.0, &b.0));
            pairs.iter().try_for_each(|(key, raw)| if key.contains('\0') { None } else { push(raw) })?;
            write_object(pairs.iter().map(|pair| pair.0.as_str()).zip(cells.iter()), out).ok().map(|()| Kind::Container)
        }
        _ => write_number(text, out),
    }
}

/// Appends the value's JSON text, spaced as Postgres and MySQL both space it.
pub fn write_text(value: Value<'_>, out: &mut String) {
    let separator = |index: usize| if index == 0 { "" } else { ", " };
    match (value.kind, value.as_container()) {
        (_, Some(object)) if object.is_object() => {
            out.push('{');
            for (index, (key, value)) in object.pairs().enumerate() {
                out.push_str(separator(index));
                write_text(Value::string(key), out);
                out.push_str(": ");
                write_text(value, out);
            }
            out.push('}');
        }
        (_, Some(array)) => {
            out.push('[');
            for (index, value) in array.values().enumerate() {
                out.push_str(separator(index));
                write_text(value, out);
            }
            out.push(']');
        }
        (Kind::String, _) => out.push_str(&serde_json::Value::from(value.as_str()).to_string()),
        (Kind::Number, _) => out.extend(value.as_number().map(|number| number.to_string())),
        (Kind::True, _) => out.push_str("true"),
        (Kind::False, _) => out.push_str("false"),
        (Kind::Null | Kind::Container, _) => out.push_str("null"),
    }
}
