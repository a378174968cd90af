//! MariaDB's compressed rows and columns: a header byte, the full length, then a zlib or raw deflate stream.

use std::borrow::Cow;
use std::io::Read;

use flate2::bufread::{DeflateDecoder, ZlibDecoder};

use super::Unreadable;
use super::cursor::{Cursor, big_endian};

/// The greatest `max_allowed_packet`.
const MAX_INFLATED: u64 = 1 << 30;
const ZLIB: u8 = 0x80;
const NO_WRAPPER: u8 = 0x08;
const LENGTH_BYTES: u8 = 0x07;

/// The value of a `COMPRESSED` column, which is left as it is where that is shorter.
pub fn inflate_column(stored: &[u8]) -> Result<Cow<'_, [u8]>, Unreadable> {
    match stored {
        [] => Ok(Cow::Borrowed(stored)),
        [0, plain @ ..] => Ok(Cow::Borrowed(plain)),
        _ => inflate(stored).map(Cow::Owned),
    }
}

pub fn inflate(bytes: &[u8]) -> Result<Vec<u8>, Unreadable> {
    const DAMAGED: Unreadable = Unreadable::Damaged("compressed data");
    let mut cursor = Cursor(bytes);
    let header = cursor.byte().ok_or(DAMAGED)?;
    if header & !(NO_WRAPPER | LENGTH_BYTES) != ZLIB {
        return Err(Unreadable::Unsupported("a compression method other than zlib"));
    }
    let length = big_endian(cursor.take((header & LENGTH_BYTES).into()).ok_or(DAMAGED)?);
    if length > MAX_INFLATED {
        return Err(Unreadable::TooLarge);
    }
    let mut inflated = Vec::new();
    let read = if header & NO_WRAPPER == 0 {
        ZlibDecoder::new(cursor.0).take(length + 1).read_to_end(&mut inflated)
    } else {
        DeflateDecoder::new(cursor.0).take(length + 1).read_to_end(&mut inflated)
    };
    if read.is_ok_and(|read| read as u64 == length) { Ok(inflated) } else { Err(DAMAGED) }
}
