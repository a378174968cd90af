//! Writes a `jsonb` value as MySQL's binary JSON. This is the inverse of `json`, which explains the format.

use base64::prelude::{BASE64_STANDARD, Engine};
use model::jsonb::{Container, Kind, Value, write_loose_json};
use model::value::{JSON_TAG, JsonScalarType, as_double};

use super::column::code;
use super::decimal;
use super::json::{
    DOUBLE, INT16, INT32, INT64, LARGE_ARRAY, LARGE_OBJECT, LITERAL, OPAQUE, SMALL_ARRAY, SMALL_OBJECT, STRING, UINT16,
    UINT32, UINT64, scalar_size,
};
use super::temporal::{self, TemporalShape};

/// This gives the letter for the type of each scalar that is still to come, and ends where all have their usual ones.
type TypeLetters<'a> = std::str::Bytes<'a>;

/// A value is its tag and its bytes.
struct TaggedJson {
    tag: u8,
    bytes: Vec<u8>,
}

pub fn document(value: Value<'_>, letters: &str) -> Option<Vec<u8>> {
    let mut parsed = Vec::new();
    let value = match value.escaped(JSON_TAG) {
        Some(text) => Value { kind: write_loose_json(text, &mut parsed)?, bytes: &parsed },
        None => value,
    };
    let TaggedJson { tag, bytes } = tagged(value, &mut letters.bytes())?;
    Some([vec![tag], bytes].concat())
}

fn tagged(value: Value<'_>, letters: &mut TypeLetters<'_>) -> Option<TaggedJson> {
    if let Some(members) = value.as_container() {
        return container(members, letters);
    }
    let unusual = letters.next().and_then(JsonScalarType::from_letter);
    let (tag, bytes) = match (value.kind, unusual) {
        (Kind::Null, _) => (LITERAL, vec![0]),
        (Kind::True, _) => (LITERAL, vec![1]),
        (Kind::False, _) => (LITERAL, vec![2]),
        (Kind::String, None) => (STRING, length_prefixed(value.bytes)),
        (Kind::String, Some(kind)) => return typed_string(value.as_str()?, kind),
        _ => return number(value, unusual),
    };
    Some(TaggedJson { tag, bytes })
}

fn opaque(column_type: u8, bytes: &[u8]) -> TaggedJson {
    TaggedJson { tag: OPAQUE, bytes: [vec![column_type], length_prefixed(bytes)].concat() }
}

fn typed_string(text: &str, kind: JsonScalarType) -> Option<TaggedJson> {
    let packed =
        |column_type, shape, text: &str| Some(opaque(column_type, &temporal::pack(shape, text)?.to_le_bytes()));
    match kind {
        JsonScalarType::Date => packed(code::DATE, TemporalShape::DateTime, &format!("{text}T00:00:00")),
        JsonScalarType::Time => packed(code::TIME, TemporalShape::Time, text),
        JsonScalarType::DateTime => packed(code::DATETIME, TemporalShape::DateTime, &text.replace(' ', "T")),
        _ => {
            let (column_type, digits) = text.strip_prefix("base64:type")?.split_once(':')?;
            Some(opaque(column_type.parse().ok()?, &BASE64_STANDARD.decode(digits.replace('\n', "")).ok()?))
        }
    }
}

fn number(value: Value<'_>, unusual: Option<JsonScalarType>) -> Option<TaggedJson> {
    let text = value.as_number()?.to_string();
    // Without a letter, a number that no double prints as is a decimal that 0.1.0 stored.
    let usual =
        JsonScalarType::usual(value).filter(|usual| *usual != JsonScalarType::Double || as_double(value).is_some());
    let narrowest = |tags: [u8; 3], fits: &dyn Fn(usize) -> bool, bytes: [u8; 8]| {
        let (tag, size) = tags.into_iter().zip([2, 4, 8]).find(|(_, size)| fits(8 * size))?;
        Some(TaggedJson { tag, bytes: bytes[..size].to_vec() })
    };
    match unusual.or(usual) {
        Some(JsonScalarType::Signed) => {
            let number: i64 = text.parse().ok()?;
            narrowest([INT16, INT32, INT64], &|bits| matches!(number >> (bits - 1), 0 | -1), number.to_le_bytes())
        }
        Some(JsonScalarType::Unsigned) => {
            let number: u64 = text.parse().ok()?;
            narrowest([UINT16, UINT32, UINT64], &|bits| u128::from(number) >> bits == 0, number.to_le_bytes())
        }
        Some(JsonScalarType::Double) => {
            Some(TaggedJson { tag: DOUBLE, bytes: text.parse::<f64>().ok()?.to_le_bytes().to_vec() })
        }
        _ => {
            let precision = text.bytes().filter(u8::is_ascii_digit).count().try_into().ok()?;
            let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len()).try_into().ok()?;
            let mut packed = vec![precision, scale];
            decimal::pack(precision, scale, &text, &mut packed)?;
            Some(opaque(code::NEWDECIMAL, &packed))
        }
    }
}

fn container(container: Container<'_>, letters: &mut TypeLetters<'_>) -> Option<TaggedJson> {
    let keys = if container.is_object() { Vec::from_iter(container.pairs().map(|(key, _)| key)) } else { Vec::new() };
    let values: Vec<_> = container.values().map(|value| tagged(value, letters)).collect::<Option<_>>()?;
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
