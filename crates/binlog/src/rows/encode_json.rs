//! Writes a `jsonb` value as MySQL's binary JSON. This is the inverse of `json`, which explains the format.

use model::jsonb::{Container, Kind, Value, write_loose_json};
use model::value::{JSON_TAG, as_double};

use super::column::code;
use super::decimal;
use super::json::{
    DOUBLE, INT16, INT32, INT64, LARGE_ARRAY, LARGE_OBJECT, LITERAL, OPAQUE, SMALL_ARRAY, SMALL_OBJECT, STRING, UINT64,
    scalar_size,
};

/// A value is its tag and its bytes.
struct TaggedJson {
    tag: u8,
    bytes: Vec<u8>,
}

pub fn document(value: Value<'_>) -> Option<Vec<u8>> {
    let mut parsed = Vec::new();
    let value = match value.escaped(JSON_TAG) {
        Some(text) => Value { kind: write_loose_json(text, &mut parsed)?, bytes: &parsed },
        None => value,
    };
    let TaggedJson { tag, bytes } = tagged(value)?;
    Some([vec![tag], bytes].concat())
}

fn tagged(value: Value<'_>) -> Option<TaggedJson> {
    let (tag, bytes) = match value.kind {
        Kind::Null => (LITERAL, vec![0]),
        Kind::True => (LITERAL, vec![1]),
        Kind::False => (LITERAL, vec![2]),
        Kind::String => (STRING, length_prefixed(value.bytes)),
        Kind::Number => return number(value),
        Kind::Container => return container(value.as_container()?),
    };
    Some(TaggedJson { tag, bytes })
}

fn number(value: Value<'_>) -> Option<TaggedJson> {
    let text = value.as_number()?.to_string();
    let (tag, bytes) = if let Ok(number) = text.parse::<i16>() {
        (INT16, number.to_le_bytes().to_vec())
    } else if let Ok(number) = text.parse::<i32>() {
        (INT32, number.to_le_bytes().to_vec())
    } else if let Ok(number) = text.parse::<i64>() {
        (INT64, number.to_le_bytes().to_vec())
    } else if let Ok(number) = text.parse::<u64>() {
        (UINT64, number.to_le_bytes().to_vec())
    } else if let Some(number) = as_double(value) {
        (DOUBLE, number.to_le_bytes().to_vec())
    } else {
        let precision = text.bytes().filter(u8::is_ascii_digit).count().try_into().ok()?;
        let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len()).try_into().ok()?;
        let mut packed = vec![precision, scale];
        decimal::pack(precision, scale, &text, &mut packed)?;
        (OPAQUE, [vec![code::NEWDECIMAL], length_prefixed(&packed)].concat())
    };
    Some(TaggedJson { tag, bytes })
}

fn container(container: Container<'_>) -> Option<TaggedJson> {
    let keys = if container.is_object() { Vec::from_iter(container.pairs().map(|(key, _)| key)) } else { Vec::new() };
    let values: Vec<_> = container.values().map(tagged).collect::<Option<_>>()?;
    let (small, large) = if container.is_object() { (SMALL_OBJECT, LARGE_OBJECT) } else { (SMALL_ARRAY, LARGE_ARRAY) };
    let with = |tag, width| Some(TaggedJson { tag, bytes: lay_out(&keys, &values, width)? });
    with(small, 2).or_else(|| with(large, 4))
}

/// Counts, sizes and offsets take `width` bytes. Returns `None` if the container is too large for that.
fn lay_out(keys: &[&str], values: &[TaggedJson], width: usize) -> Option<Vec<u8>> {
    let field = |number: usize| (number as u64 >> (8 * width) == 0).then(|| number.to_le_bytes()[..width].to_vec());
    let start = 2 * width + keys.len() * (width + 2) + values.len() * (1 + width);
    let mut entries = Vec::new();
    let mut contents: Vec<u8> = Vec::new();
    for key in keys {
        entries.extend(field(start + contents.len())?);
        entries.extend(u16::try_from(key.len()).ok()?.to_le_bytes());
        contents.extend(key.bytes());
    }
    for TaggedJson { tag, bytes } in values {
        entries.push(*tag);
        if scalar_size(*tag).is_some_and(|size| size <= width) {
            entries.extend(bytes.iter().copied().chain(std::iter::repeat(0)).take(width));
        } else {
            entries.extend(field(start + contents.len())?);
            contents.extend(bytes);
        }
    }
    Some([field(values.len())?, field(start + contents.len())?, entries, contents].concat())
}

fn length_prefixed(bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    let mut length = bytes.len();
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
    out.extend(bytes);
    out
}
