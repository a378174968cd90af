//! Inflates MariaDB's compressed statements, rows and columns. Each is a header byte, the full length, and then a zlib
//! or raw deflate stream.

use std::borrow::Cow;
use std::io::Read;

use flate2::bufread::{DeflateDecoder, ZlibDecoder};
use model::value::Unreadable;

use crate::bytes::{ByteReader, Malformed, big_endian};

/// This is the greatest `max_allowed_packet`.
const MAX_INFLATED: u64 = 1 << 30;
const ZLIB: u8 = 0x80;
const NO_WRAPPER: u8 = 0x08;
const LENGTH_BYTES: u8 = 0x07;

/// Returns the value of a `COMPRESSED` column. The server stores it plain, after a zero byte, where that is shorter.
pub fn inflate_column(stored: &[u8]) -> Result<Cow<'_, [u8]>, Unreadable> {
    match stored {
        [] => Ok(Cow::Borrowed(stored)),
        [0, plain @ ..] => Ok(Cow::Borrowed(plain)),
        _ => inflate(stored).map(Cow::Owned),
    }
}

pub fn inflate(bytes: &[u8]) -> Result<Vec<u8>, Unreadable> {
    const DAMAGED: Unreadable = Unreadable::Damaged("compressed data");
    let mut reader = ByteReader::new(bytes);
    let header = reader.u8().map_err(|Malformed| DAMAGED)?;
    if header & !(NO_WRAPPER | LENGTH_BYTES) != ZLIB {
        return Err(Unreadable::Unsupported("a compression method other than zlib"));
    }
    let length_bytes = usize::from(header & LENGTH_BYTES);
    let length = big_endian(reader.take(length_bytes).map_err(|Malformed| DAMAGED)?);
    if length > MAX_INFLATED {
        return Err(Unreadable::TooLarge);
    }
    let mut inflated = Vec::new();
    let read = if header & NO_WRAPPER == 0 {
        ZlibDecoder::new(reader.rest()).take(length + 1).read_to_end(&mut inflated)
    } else {
        DeflateDecoder::new(reader.rest()).take(length + 1).read_to_end(&mut inflated)
    };
    if read.is_ok_and(|read| read as u64 == length) { Ok(inflated) } else { Err(DAMAGED) }
}
