//! What a table map says of one column.

use model::charset::Charset;
use model::schema::Label;
use model::server::Server;
use model::value::Unreadable;

use super::temporal::{self, TemporalShape};
use crate::bytes::{ByteReader, Malformed};

/// Servers allow 4,096 columns, and add a few hidden ones.
pub const MAX_COLUMNS: usize = 8192;

/// Up to this version, MySQL logs no sign for a `YEAR` column.
const YEAR_HAS_NO_SIGN_UNTIL: u32 = 80_020;
/// From this version on, MySQL logs a sign for a `YEAR` column. What the versions in between do is not known.
pub const YEAR_HAS_SIGN_SINCE: u32 = 80_029;

pub const DAMAGED_MAP: Unreadable = Unreadable::Damaged("a table map");

/// These are the type codes of MySQL's `enum_field_types`.
pub mod code {
    pub const TINY: u8 = 1;
    pub const SHORT: u8 = 2;
    pub const LONG: u8 = 3;
    pub const FLOAT: u8 = 4;
    pub const DOUBLE: u8 = 5;
    pub const TIMESTAMP: u8 = 7;
    pub const LONGLONG: u8 = 8;
    pub const INT24: u8 = 9;
    pub const DATE: u8 = 10;
    pub const TIME: u8 = 11;
    pub const DATETIME: u8 = 12;
    pub const YEAR: u8 = 13;
    pub const NEWDATE: u8 = 14;
    pub const VARCHAR: u8 = 15;
    pub const BIT: u8 = 16;
    pub const TIMESTAMP2: u8 = 17;
    pub const DATETIME2: u8 = 18;
    pub const TIME2: u8 = 19;
    pub const BLOB_COMPRESSED: u8 = 140;
    pub const VARCHAR_COMPRESSED: u8 = 141;
    pub const VECTOR: u8 = 242;
    pub const JSON: u8 = 245;
    pub const NEWDECIMAL: u8 = 246;
    pub const ENUM: u8 = 247;
    pub const SET: u8 = 248;
    pub const BLOB: u8 = 252;
    pub const STRING: u8 = 254;
    pub const GEOMETRY: u8 = 255;
}

/// A column as the binlog describes it. Which of the optional fields are known depends on the server and on its
/// `binlog_row_metadata`.
#[derive(Clone, Debug)]
pub struct LoggedColumn {
    pub layout: ColumnLayout,
    pub nullable: bool,
    pub unsigned: Option<bool>,
    pub charset: Option<Charset>,
    pub name: Option<String>,
    /// The labels of an `ENUM` or a `SET`, in the column's character set.
    pub labels: Option<Vec<Vec<u8>>>,
}

impl LoggedColumn {
    pub fn new(layout: ColumnLayout, nullable: bool) -> Self {
        Self { layout, nullable, unsigned: None, charset: None, name: None, labels: None }
    }
}

/// One part of the primary key, as the binlog describes it.
#[derive(Clone, Copy, Debug)]
pub struct LoggedKeyPart {
    /// The index of the column in the table map.
    pub column: usize,
    /// The length of the indexed prefix, or 0 if the whole column is indexed.
    pub prefix: usize,
}

/// How a column's values are stored in a row image. Users see its `Debug` form when a map and a definition disagree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnLayout {
    Integer {
        bytes: u8,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    Float,
    Double,
    Bit {
        bits: u8,
    },
    Year,
    Date,
    Temporal {
        shape: TemporalShape,
        digits: u8,
    },
    /// A time from before MySQL 5.6.4. The digits of its fraction are not logged, though its size depends on them.
    OldTemporal {
        shape: TemporalShape,
    },
    Char {
        bytes: u32,
    },
    /// If the column is compressed, `bytes` includes the header byte of a value.
    VarChar {
        bytes: u32,
        compressed: bool,
    },
    Blob {
        length_bytes: u8,
        compressed: bool,
    },
    Enum {
        bytes: u8,
    },
    Set {
        bytes: u8,
    },
    Json {
        length_bytes: u8,
    },
    Geometry {
        length_bytes: u8,
    },
    Vector {
        length_bytes: u8,
    },
}

impl ColumnLayout {
    /// Reads the layout of a column with this type code, and consumes the column's share of the map's metadata.
    pub fn read(code: u8, metadata: &mut ByteReader<'_>) -> Result<Self, Unreadable> {
        Ok(match code {
            code::TINY => Self::Integer { bytes: 1 },
            code::SHORT => Self::Integer { bytes: 2 },
            code::INT24 => Self::Integer { bytes: 3 },
            code::LONG => Self::Integer { bytes: 4 },
            code::LONGLONG => Self::Integer { bytes: 8 },
            code::NEWDECIMAL => {
                let precision = byte_up_to(65, metadata)?;
                let scale = byte_up_to(precision, metadata)?;
                Self::Decimal { precision, scale }
            }
            code::FLOAT => {
                let _size = byte_up_to(4, metadata)?;
                Self::Float
            }
            code::DOUBLE => {
                let _size = byte_up_to(8, metadata)?;
                Self::Double
            }
            code::BIT => Self::read_bit(metadata)?,
            code::YEAR => Self::Year,
            code::DATE | code::NEWDATE => Self::Date,
            code::TIME => Self::OldTemporal { shape: TemporalShape::Time },
            code::DATETIME => Self::OldTemporal { shape: TemporalShape::DateTime },
            code::TIMESTAMP => Self::OldTemporal { shape: TemporalShape::Timestamp },
            code::TIME2 => Self::read_temporal(TemporalShape::Time, metadata)?,
            code::DATETIME2 => Self::read_temporal(TemporalShape::DateTime, metadata)?,
            code::TIMESTAMP2 => Self::read_temporal(TemporalShape::Timestamp, metadata)?,
            code::VARCHAR | code::VARCHAR_COMPRESSED => {
                let bytes = metadata.u16().map_err(|Malformed| DAMAGED_MAP)?;
                Self::VarChar { bytes: bytes.into(), compressed: code == code::VARCHAR_COMPRESSED }
            }
            code::BLOB | code::BLOB_COMPRESSED => {
                Self::Blob { length_bytes: byte_up_to(4, metadata)?, compressed: code == code::BLOB_COMPRESSED }
            }
            code::JSON => Self::Json { length_bytes: byte_up_to(4, metadata)? },
            code::GEOMETRY => Self::Geometry { length_bytes: byte_up_to(4, metadata)? },
            code::VECTOR => Self::Vector { length_bytes: byte_up_to(4, metadata)? },
            code::STRING => Self::read_string(metadata)?,
            _ => return Err(Unreadable::Unsupported("a column's type")),
        })
    }

    fn read_bit(metadata: &mut ByteReader<'_>) -> Result<Self, Unreadable> {
        let odd_bits = byte_up_to(7, metadata)?;
        let whole_bytes = byte_up_to(8, metadata)?;
        let bits = odd_bits + 8 * whole_bytes;
        if bits > 64 {
            return Err(DAMAGED_MAP);
        }
        Ok(Self::Bit { bits })
    }

    fn read_temporal(shape: TemporalShape, metadata: &mut ByteReader<'_>) -> Result<Self, Unreadable> {
        Ok(Self::Temporal { shape, digits: byte_up_to(temporal::MAX_DIGITS, metadata)? })
    }

    /// `CHAR`, `ENUM` and `SET` share one type code, and the first byte of the metadata holds the real one.
    fn read_string(metadata: &mut ByteReader<'_>) -> Result<Self, Unreadable> {
        /// The two highest bits of a `CHAR` column's length are hidden here in the real code, inverted.
        const LENGTH_BITS: u8 = 0x30;
        match byte_up_to(u8::MAX, metadata)? {
            code::ENUM => Ok(Self::Enum { bytes: byte_up_to(2, metadata)? }),
            code::SET => Ok(Self::Set { bytes: byte_up_to(8, metadata)? }),
            real_code if real_code | LENGTH_BITS == code::STRING => {
                let high_bits = u32::from(!real_code & LENGTH_BITS) << 4;
                let low_bits = u32::from(byte_up_to(u8::MAX, metadata)?);
                Ok(Self::Char { bytes: high_bits | low_bits })
            }
            _ => Err(DAMAGED_MAP),
        }
    }

    /// Tells whether the optional metadata lists a sign for such a column.
    pub fn has_sign(self, server: Server) -> bool {
        match self {
            Self::Integer { .. } | Self::Decimal { .. } | Self::Float | Self::Double => true,
            Self::Year => server.is_mariadb() || server.version > YEAR_HAS_NO_SIGN_UNTIL,
            _ => false,
        }
    }

    /// Tells whether the optional metadata lists a character set for such a column. Those of `ENUM` and `SET` columns
    /// are in a list of their own.
    pub fn has_charset(self, server: Server) -> bool {
        match self {
            Self::Char { .. } | Self::VarChar { .. } | Self::Blob { .. } | Self::Vector { .. } => true,
            Self::Geometry { .. } => server.is_mariadb(),
            _ => false,
        }
    }

    pub fn has_labels(self) -> bool {
        matches!(self, Self::Enum { .. } | Self::Set { .. })
    }
}

fn byte_up_to(most: u8, metadata: &mut ByteReader<'_>) -> Result<u8, Unreadable> {
    match metadata.u8() {
        Ok(byte) if byte <= most => Ok(byte),
        _ => Err(DAMAGED_MAP),
    }
}

/// Returns how many bytes a value of an `ENUM` with these labels takes.
pub fn enum_bytes(labels: &[Label]) -> u8 {
    if labels.len() < 256 { 1 } else { 2 }
}

/// Returns how many bytes a value of a `SET` with these labels takes.
pub fn set_bytes(labels: &[Label]) -> u8 {
    if labels.len() > 32 { 8 } else { labels.len().div_ceil(8) as u8 }
}
