//! How one column's bytes in a row image become a value.

use model::charset::Codec;
use model::jsonb::{Kind, write_integer};
use model::schema::Type;
use model::server::Server;
use model::value::{check_key, finish_document, trim_padding, write_bytes, write_float, write_string, write_vector};

use super::cursor::{big_endian, little_endian, signed};
use super::temporal::{Parts, Temporal};
use super::{Unreadable, compressed, decimal, json, mariadb_types};

const DAMAGED: Unreadable = Unreadable::Damaged("a value in a row");

#[derive(Clone, Debug)]
pub enum Format {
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
    Char(Codec),
    Text(Codec),
    /// Logged without its trailing zero bytes.
    Binary {
        length: usize,
    },
    Bytes,
    Compressed(Box<Format>),
    /// A column of the key, of a type in which two values may read alike.
    TwinKey(Box<(Type, Format)>),
    Enum(Labels),
    Set(Labels),
    Json(Server),
    Vector,
    Uuid,
    Inet4,
    Inet6,
}

#[derive(Clone, Debug)]
pub struct Labels {
    pub codec: Codec,
    /// In the column's character set, where they are known.
    pub stored: Vec<Option<Vec<u8>>>,
}

impl Format {
    #[inline]
    pub fn write(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
        match self {
            Self::Signed => {
                let number = signed(bytes);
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
            Self::Date => Parts::of_date(bytes).write_date(out).ok_or(DAMAGED),
            Self::Temporal(temporal) => temporal.write(bytes, out).ok_or(DAMAGED),
            Self::Char(codec) => write_string(*codec, trim_padding(*codec, bytes), out),
            Self::Text(codec) => write_string(*codec, bytes, out),
            Self::Binary { length } => {
                let zeros = length.checked_sub(bytes.len()).ok_or(DAMAGED)?;
                let kind = write_bytes(bytes, out)?;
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
            Self::Enum(labels) => labels.write_one(little_endian(bytes) as usize, out),
            Self::Set(labels) => labels.write_many(little_endian(bytes), out),
            Self::Json(server) => {
                let start = out.len();
                finish_document(json::write(bytes, *server, out)?, start, out)
            }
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
    fn write_one(&self, number: usize, out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
        write_string(self.codec, number.checked_sub(1).map_or(Ok(&[][..]), |index| self.get(index))?, out)
    }

    fn write_many(&self, mut members: u64, out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
        let start = out.len();
        while members != 0 {
            // MySQL puts no comma after labels that are empty.
            if out.len() > start {
                out.extend(self.codec.space().iter().map(|byte| if *byte == b' ' { b',' } else { *byte }));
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
