//! Values as a `SELECT` returns them over the text protocol, in a session with `character_set_results = binary`,
//! `time_zone = '+00:00'` and `sql_mode = ''`.

use super::json::finish_document;
use super::json_types::JsonTypes;
use super::scalar::{trim_padding, write_bytes, write_float, write_string, write_vector};
use super::unreadable::Unreadable;
use crate::jsonb::{Kind, Value, write_loose_json, write_number};
use crate::schema::{Column, Type, quote};

const DAMAGED: Unreadable = Unreadable::Damaged("a selected value");

/// Returns the expression that selects the column for [`write_selected`].
pub fn selection(column: &Column) -> String {
    let name = quote(&column.name);
    match column.kind {
        // A bare FLOAT is printed with six digits, and a DOUBLE(m,d) with d decimals.
        Type::Float | Type::Double => format!("{name} + 0e0"),
        // A YEAR(2) is printed with two digits, and its zero counts as 1900.
        Type::Year if column.declared == "year(2)" => format!("IF(YEAR({name}) = 1900, 0, YEAR({name}))"),
        Type::Bit { .. } => format!("CAST({name} AS UNSIGNED)"),
        _ => name,
    }
}

/// Appends a value that is not NULL.
pub fn write_selected(kind: &Type, text: &[u8], out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
    let utf8 = || str::from_utf8(text).map_err(|_| DAMAGED);
    let double = || utf8()?.parse::<f64>().map_err(|_| DAMAGED);
    match kind {
        Type::Integer { .. } | Type::Decimal { .. } | Type::Bit { .. } | Type::Year => {
            write_number(utf8()?, out).ok_or(DAMAGED)
        }
        Type::Float => write_float(double()? as f32, out),
        Type::Double => write_float(double()?, out),
        Type::Date | Type::Time { .. } | Type::DateTime { .. } | Type::Uuid | Type::Inet4 | Type::Inet6 => {
            write_printed(text, b"", out)
        }
        Type::Timestamp { .. } => write_printed(text, b"Z", out),
        Type::Char { charset, .. } => {
            let codec = charset.codec().ok_or(Unreadable::UnknownCharset)?;
            write_string(codec, trim_padding(codec, text), out)
        }
        Type::VarChar { charset, .. }
        | Type::Text { charset, .. }
        | Type::Enum { charset, .. }
        | Type::Set { charset, .. } => write_string(charset.codec().ok_or(Unreadable::UnknownCharset)?, text, out),
        Type::Binary { .. } | Type::VarBinary { .. } | Type::Blob { .. } | Type::Geometry => write_bytes(text, out),
        Type::Vector => write_vector(text, out),
        Type::Json => write_selected_document(text, |_| JsonTypes::default(), out),
    }
}

/// Appends a `JSON` value, whose types `find_types` tells once it sees the document.
pub fn write_selected_document(
    text: &[u8],
    find_types: impl FnOnce(Value<'_>) -> JsonTypes,
    out: &mut Vec<u8>,
) -> Result<Kind, Unreadable> {
    let start = out.len();
    let text = str::from_utf8(text).map_err(|_| DAMAGED)?;
    let kind = write_loose_json(text, out).ok_or(Unreadable::Damaged("a JSON document"))?;
    let types = find_types(Value { kind, bytes: &out[start..] });
    finish_document(kind, start, &types, out)
}

/// Appends a date, time, UUID or address. The only space in such a value is the one between a date and a time.
fn write_printed(text: &[u8], suffix: &[u8], out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
    if !text.iter().all(|byte| byte.is_ascii_hexdigit() || b" -:.".contains(byte)) {
        return Err(DAMAGED);
    }
    out.extend(text.iter().map(|byte| if *byte == b' ' { b'T' } else { *byte }));
    out.extend_from_slice(suffix);
    Ok(Kind::String)
}
