//! Text, bytes and floating-point numbers as `jsonb`.

use super::annotation::annotate;
use super::escape::{BYTES_TAG, write_escape};
use super::unreadable::Unreadable;
use crate::charset::Codec;
use crate::jsonb::{Builder, Kind, MAX_BYTES, Value, write_decimal};

/// Appends stored text: as a string, or as its bytes if it has a NUL or is not all defined.
#[inline]
pub fn write_string(codec: Codec, stored: &[u8], out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
    if stored.len() > MAX_BYTES {
        return Err(Unreadable::TooLarge);
    }
    if codec.has_twin_codes() {
        return write_string_with_twins(codec, stored, out);
    }
    write_reading(codec, stored, out)
}

/// Text that has the second code of some character is annotated with its bytes.
fn write_string_with_twins(codec: Codec, stored: &[u8], out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
    let start = out.len();
    let kind = write_reading(codec, stored, out)?;
    let Some(text) = (Value { kind, bytes: &out[start..] }).as_str() else { return Ok(kind) };
    if codec.encode(text).as_deref() == Some(stored) {
        return Ok(kind);
    }
    annotate(kind, start, &format!("\\x{}", hex::encode(stored)), out)
}

#[inline]
fn write_reading(codec: Codec, stored: &[u8], out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
    if codec.is_plain(stored) {
        out.extend_from_slice(stored);
        return Ok(Kind::String);
    }
    let start = out.len();
    if codec.decode_into(stored, out).is_some() && !out[start..].contains(&0) {
        return Ok(Kind::String);
    }
    out.truncate(start);
    write_escape(BYTES_TAG, out, |out| write_bytes(stored, out))
}

/// Drops the spaces that end a `CHAR`, as MySQL does when it returns one.
#[inline]
pub fn trim_padding(codec: Codec, mut stored: &[u8]) -> &[u8] {
    while let Some(rest) = stored.strip_suffix(codec.space()) {
        stored = rest;
    }
    stored
}

/// Appends bytes as a string such as `\x00ff`.
pub fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
    if bytes.len() >= MAX_BYTES / 2 {
        return Err(Unreadable::TooLarge);
    }
    out.extend_from_slice(b"\\x");
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'a' - 10 };
    for (pair, byte) in out[start..].as_chunks_mut().0.iter_mut().zip(bytes) {
        *pair = [digit(byte >> 4), digit(byte & 15)];
    }
    Ok(Kind::String)
}

/// Appends the shortest number that reads back to the same `f32` or `f64`. A `numeric` has no negative zero.
pub fn write_float(number: impl ryu::Float, out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
    write_shortest(number, 0, out)
}

/// Appends the shortest such number. A whole number of up to `point_up_to` digits gets one decimal.
pub(super) fn write_shortest(
    number: impl ryu::Float,
    point_up_to: usize,
    out: &mut Vec<u8>,
) -> Result<Kind, Unreadable> {
    let mut buffer = ryu::Buffer::new();
    let text = buffer.format(number);
    // The text is then `NaN`, `inf` or `-inf`.
    if text.ends_with(['N', 'f']) {
        return Err(Unreadable::Unsupported("a number that is infinite or NaN"));
    }
    let (mantissa, exponent) = match text.split_once('e') {
        Some((mantissa, exponent)) => (mantissa, exponent.parse().unwrap_or(0)),
        None => (text, 0),
    };
    let unsigned = mantissa.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let fraction = if fraction == "0" && whole.len() > point_up_to { "" } else { fraction };
    let mut digits = [0; 32];
    let count = whole.len() + fraction.len();
    digits[..whole.len()].copy_from_slice(whole.as_bytes());
    digits[whole.len()..count].copy_from_slice(fraction.as_bytes());
    Ok(write_decimal(text.starts_with('-'), &digits[..count], fraction.len() as i32 - exponent, out))
}

/// Appends a `VECTOR` as an array of numbers.
pub fn write_vector(bytes: &[u8], out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
    let (floats, []) = bytes.as_chunks() else { return Err(Unreadable::Damaged("a VECTOR")) };
    let mut array = Builder::array(floats.len(), out);
    for float in floats {
        array.push_with(out, |out| write_float(f32::from_le_bytes(*float), out))?;
    }
    array.finish(out)?;
    Ok(Kind::Container)
}
