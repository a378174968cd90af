//! What is particular to the documents of a `JSON` column.

use super::escape::{JSON_TAG, write_escape};
use super::json_types::JsonTypes;
use super::scalar::write_shortest;
use super::unreadable::Unreadable;
use crate::jsonb::{Kind, Value};

/// Appends a double with the scale that MySQL prints. `marks_doubles` says that the server prints a whole one as
/// `1.0`, which it does up to 15 digits, where it turns to an exponent.
pub fn write_json_double(number: f64, marks_doubles: bool, out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
    write_shortest(number, if marks_doubles { 15 } else { 0 }, out)
}

/// Gives the document that was appended from `start` on its `$json` escape and its annotation, if it needs them.
pub fn finish_document(kind: Kind, start: usize, types: &JsonTypes, out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
    let kind = escape_document(kind, start, out)?;
    types.annotate(kind, start, out)
}

fn escape_document(kind: Kind, start: usize, out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
    let document = Value { kind, bytes: &out[start..] };
    let like_escape = document.as_container().is_some_and(|object| object.len() == 1 && object.get(JSON_TAG).is_some());
    if !(document.is_null() || document.is_redacted() || like_escape || has_nul(document)) {
        return Ok(kind);
    }
    let text = document.to_json();
    out.truncate(start);
    write_escape(JSON_TAG, out, |out| {
        out.extend_from_slice(text.as_bytes());
        Ok(Kind::String)
    })
}

fn has_nul(value: Value<'_>) -> bool {
    match value.as_container() {
        Some(container) => container.pairs().any(|(key, _)| key.contains('\0')) || container.values().any(has_nul),
        None => value.kind == Kind::String && value.bytes.contains(&0),
    }
}
