//! Decodes one column's bytes in a row image into a `jsonb` value.

use model::charset::Codec;
use model::jsonb::{Kind, write_integer};
use model::schema::Type;
use model::server::Server;
use model::value::{Unreadable, check_key, trim_padding, write_bytes, write_float, write_string, write_vector};

use super::temporal::{Temporal, TemporalParts};
use super::{decimal, json, mariadb_types};
use crate::bytes::{big_endian, little_endian, little_endian_signed};
use crate::compressed;

const DAMAGED: Unreadable = Unreadable::Damaged("a value in a row");

/// Says what a column's bytes mean. `agreement.rs` chooses it from the logged layout and the declared type.
#[derive(Clone, Debug)]
pub enum ValueFormat {
    Signed,
    Unsigned,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Float,
    Double,
    Bit,
    Year,
    Date,
    Temporal(Temporal),
    /// This is text whose trailing spaces are padding.
    Char(Codec),
    Text(Codec),
    /// A `BINARY` value is logged without its trailing zero bytes.
    Binary {
        length: usize,
    },
    Bytes,
    Compressed(Box<ValueFormat>),
    /// The column is part of the key, and two different values of its type may decode to the same `jsonb`.
    TwinKey(Box<(Type, ValueFormat)>),
    Enum(Labels),
    Set(Labels),
    Json(Server),
    Vector,
    Uuid,
    Inet4,
    Inet6,
}

/// The labels of an `ENUM` or a `SET`.
#[derive(Clone, Debug)]
pub struct Labels {
    pub codec: Codec,
    /// Each label is in the column's character set, or is `None` if it is not known.
    pub stored: Vec<Option<Vec<u8>>>,
}

impl ValueFormat {
    /// Appends the value to `out`, and returns what kind of `jsonb` it is.
    #[inline]
    pub fn write(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
        match self {
            Self::Signed => {
                let number = little_endian_signed(bytes);
                Ok(write_integer(number < 0, number.unsigned_abs(), out))
            }
            Self::Unsigned => Ok(write_integer(false, little_endian(bytes), out)),
            Self::Decimal { precision, scale } => decimal::write(*precision, *scale, bytes, out).ok_or(DAMAGED),
            Self::Float => write_float(f32::from_le_bytes(bytes.try_into().map_err(|_| DAMAGED)?), out),
            Self::Double => write_float(f64::from_le_bytes(bytes.try_into().map_err(|_| DAMAGED)?), out),
            Self::Bit => Ok(write_integer(false, big_endian(bytes), out)),
            Self::Year => match bytes {
                [0] => Ok(write_integer(false, 0, out)),
                [since_1900] => Ok(write_integer(false, 1900 + u64::from(*since_1900), out)),
                _ => Err(DAMAGED),
            },
            Self::Date => TemporalParts::of_date(bytes).write_date(out).ok_or(DAMAGED),
            Self::Temporal(temporal) => temporal.write(bytes, out).ok_or(DAMAGED),
            Self::Char(codec) => write_string(*codec, trim_padding(*codec, bytes), out),
            Self::Text(codec) => write_string(*codec, bytes, out),
            Self::Binary { length } => {
                let zeros = length.checked_sub(bytes.len()).ok_or(DAMAGED)?;
                let kind = write_bytes(bytes, out)?;
                // The value is written in hexadecimal, so each byte takes two digits.
                out.resize(out.len() + 2 * zeros, b'0');
                Ok(kind)
            }
            Self::Bytes => write_bytes(bytes, out),
            Self::Compressed(format) => format.write(&compressed::inflate_column(bytes)?, out),
            Self::TwinKey(key) => {
                let (kind, format) = &**key;
                check_key(kind, bytes, |bytes| Some(little_endian(bytes)))?;
                format.write(bytes, out)
            }
            Self::Enum(labels) => labels.write_enum(little_endian(bytes) as usize, out),
            Self::Set(labels) => labels.write_set(little_endian(bytes), out),
            Self::Json(server) => json::write_value(*server, |documents, out| documents.write(bytes, out), out),
            Self::Vector => write_vector(bytes, out),
            Self::Uuid => mariadb_types::write_uuid(bytes, out).ok_or(DAMAGED),
            Self::Inet4 => mariadb_types::write_inet4(bytes, out).ok_or(DAMAGED),
            Self::Inet6 => mariadb_types::write_inet6(bytes, out).ok_or(DAMAGED),
        }
    }
}

impl Labels {
    fn get(&self, index: usize) -> Result<&[u8], Unreadable> {
        self.stored.get(index).and_then(Option::as_deref).ok_or(Unreadable::UnknownLabel)
    }

    /// Labels count from 1. Zero is the error value, which reads as an empty string.
    fn write_enum(&self, number: usize, out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
        let label = if number == 0 { &[] } else { self.get(number - 1)? };
        write_string(self.codec, label, out)
    }

    /// `members` has a bit for each label, lowest first.
    fn write_set(&self, mut members: u64, out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
        let start = out.len();
        while members != 0 {
            // MySQL puts no comma after labels that are empty.
            if out.len() > start {
                // In every character set, a comma is encoded as a space is, but for that one byte.
                let comma = self.codec.space().iter().map(|&byte| if byte == b' ' { b',' } else { byte });
                out.extend(comma);
            }
            out.extend_from_slice(self.get(members.trailing_zeros() as usize)?);
            members &= members - 1;
        }
        if self.codec.is_plain(&out[start..]) {
            return Ok(Kind::String);
        }
        write_string(self.codec, &out.split_off(start), out)
    }
}
