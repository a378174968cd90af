//! The event that comes before a statement's rows, and says how each column of a table is laid out.

use model::charset::Charset;
use model::schema::TableName;
use model::server::Server;

use super::Unreadable;
use super::cursor::{Cursor, little_endian};
use super::temporal::{self, Shape};

pub(super) const DAMAGED: Unreadable = Unreadable::Damaged("a table map");
/// Servers allow 4,096, and a few hidden ones.
pub const MAX_COLUMNS: usize = 8192;

/// MySQL sets this flag of a map if a foreign key refers to its table.
const REFERRED_TO: u8 = 2;
/// Up to the first of these versions MySQL logs no sign for `YEAR`, and from the second it does.
const YEAR_SIGN_UNCLEAR: (u32, u32) = (80_020, 80_029);

/// MySQL's `enum_field_types`.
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

/// The kinds of optional metadata that are read.
mod tag {
    pub const SIGNEDNESS: u8 = 1;
    pub const DEFAULT_CHARSET: u8 = 2;
    pub const COLUMN_CHARSET: u8 = 3;
    pub const COLUMN_NAME: u8 = 4;
    pub const SET_LABELS: u8 = 5;
    pub const ENUM_LABELS: u8 = 6;
    pub const PRIMARY_KEY: u8 = 8;
    pub const PRIMARY_KEY_WITH_PREFIX: u8 = 9;
    pub const LABELS_DEFAULT_CHARSET: u8 = 10;
    pub const LABELS_COLUMN_CHARSET: u8 = 11;
}

#[derive(Clone, Debug)]
pub struct TableMap {
    pub name: TableName,
    /// Whether a foreign key refers to the table. MariaDB does not say.
    pub is_referred_to: bool,
    pub(super) server: Server,
    /// An error if a column's type is not known. The name still serves, to pass the table over.
    pub(super) columns: Result<Vec<LoggedColumn>, Unreadable>,
    /// Each part's column and prefix length, where the server logs them.
    pub(super) key: Vec<(usize, usize)>,
}

/// What is optional depends on the server and its `binlog_row_metadata`.
#[derive(Clone, Debug)]
pub struct LoggedColumn {
    pub layout: Layout,
    pub nullable: bool,
    pub unsigned: Option<bool>,
    pub charset: Option<Charset>,
    pub name: Option<String>,
    /// In the column's character set.
    pub labels: Option<Vec<Vec<u8>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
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
        shape: Shape,
        digits: u8,
    },
    /// Its digits are not logged, though its size depends on them.
    OldTemporal {
        shape: Shape,
    },
    Char {
        bytes: u32,
    },
    /// `bytes` counts a compressed value's header.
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

/// Returns the number that ties a rows event to its table map. The bodies of both begin with it.
pub fn table_id(body: &[u8]) -> Option<u64> {
    body.get(..6).map(little_endian)
}

impl TableMap {
    pub fn parse(body: &[u8], server: Server) -> Result<Self, Unreadable> {
        let mut cursor = Cursor(body.get(8..).ok_or(DAMAGED)?);
        let mut name = || {
            let name = str::from_utf8(cursor.prefixed(1)?).ok()?;
            (cursor.byte()? == 0).then_some(name)
        };
        let name = TableName::new(name().ok_or(DAMAGED)?, name().ok_or(DAMAGED)?);
        let mut columns = match read_columns(&mut cursor) {
            Err(DAMAGED) => return Err(DAMAGED),
            columns => columns,
        };
        let mut key = Vec::new();
        if let Ok(columns) = &mut columns {
            let mut seen = [false; 256];
            while let Some(tag) = cursor.byte() {
                let first = !std::mem::replace(&mut seen[usize::from(tag)], true);
                let field = cursor.packed_bytes().filter(|_| first).ok_or(DAMAGED)?;
                read_optional(tag, Cursor(field), server, columns, &mut key).ok_or(DAMAGED)?;
            }
        }
        let is_referred_to = !server.is_mariadb() && body.get(6).is_some_and(|flags| flags & REFERRED_TO != 0);
        Ok(Self { name, is_referred_to, server, columns, key })
    }

    /// Those of its columns, where the server logs them.
    pub fn charsets(&self) -> impl Iterator<Item = &Charset> {
        self.columns.iter().flatten().filter_map(|column| column.charset.as_ref())
    }
}

fn read_columns(cursor: &mut Cursor<'_>) -> Result<Vec<LoggedColumn>, Unreadable> {
    let types = cursor.packed_bytes().filter(|types| (1..=MAX_COLUMNS).contains(&types.len())).ok_or(DAMAGED)?;
    let mut metadata = Cursor(cursor.packed_bytes().ok_or(DAMAGED)?);
    let nullable = cursor.bitmap(types.len()).ok_or(DAMAGED)?;
    let column = |(index, code): (usize, &u8)| {
        let layout = read_layout(*code, &mut metadata)?;
        Ok(LoggedColumn {
            layout,
            nullable: nullable.has(index),
            unsigned: None,
            charset: None,
            name: None,
            labels: None,
        })
    };
    let columns = types.iter().enumerate().map(column).collect::<Result<_, Unreadable>>()?;
    if metadata.is_empty() { Ok(columns) } else { Err(DAMAGED) }
}

fn read_layout(code: u8, metadata: &mut Cursor<'_>) -> Result<Layout, Unreadable> {
    let mut up_to = |most: u8| metadata.byte().filter(|byte| *byte <= most).ok_or(DAMAGED);
    Ok(match code {
        code::TINY => Layout::Integer { bytes: 1 },
        code::SHORT => Layout::Integer { bytes: 2 },
        code::INT24 => Layout::Integer { bytes: 3 },
        code::LONG => Layout::Integer { bytes: 4 },
        code::LONGLONG => Layout::Integer { bytes: 8 },
        code::NEWDECIMAL => {
            let precision = up_to(65)?;
            Layout::Decimal { precision, scale: up_to(precision)? }
        }
        code::FLOAT => up_to(4).map(|_| Layout::Float)?,
        code::DOUBLE => up_to(8).map(|_| Layout::Double)?,
        code::BIT => Layout::Bit { bits: Some(up_to(7)? + 8 * up_to(8)?).filter(|bits| *bits <= 64).ok_or(DAMAGED)? },
        code::YEAR => Layout::Year,
        code::DATE | code::NEWDATE => Layout::Date,
        code::TIME => Layout::OldTemporal { shape: Shape::Time },
        code::DATETIME => Layout::OldTemporal { shape: Shape::DateTime },
        code::TIMESTAMP => Layout::OldTemporal { shape: Shape::Timestamp },
        code::TIME2 => Layout::Temporal { shape: Shape::Time, digits: up_to(temporal::MAX_DIGITS)? },
        code::DATETIME2 => Layout::Temporal { shape: Shape::DateTime, digits: up_to(temporal::MAX_DIGITS)? },
        code::TIMESTAMP2 => Layout::Temporal { shape: Shape::Timestamp, digits: up_to(temporal::MAX_DIGITS)? },
        code::VARCHAR | code::VARCHAR_COMPRESSED => {
            Layout::VarChar { bytes: metadata.number(2).ok_or(DAMAGED)? as u32, compressed: code != code::VARCHAR }
        }
        code::BLOB | code::BLOB_COMPRESSED => Layout::Blob { length_bytes: up_to(4)?, compressed: code != code::BLOB },
        code::JSON => Layout::Json { length_bytes: up_to(4)? },
        code::GEOMETRY => Layout::Geometry { length_bytes: up_to(4)? },
        code::VECTOR => Layout::Vector { length_bytes: up_to(4)? },
        code::STRING => match up_to(u8::MAX)? {
            code::ENUM => Layout::Enum { bytes: up_to(2)? },
            code::SET => Layout::Set { bytes: up_to(8)? },
            // Two more bits of the length are hidden, inverted, in the type.
            real if real | 0x30 == code::STRING => {
                Layout::Char { bytes: u32::from(!real & 0x30) << 4 | u32::from(up_to(u8::MAX)?) }
            }
            _ => return Err(DAMAGED),
        },
        _ => return Err(Unreadable::Unsupported("a column's type")),
    })
}

impl Layout {
    fn has_sign(self, server: Server) -> bool {
        matches!(self, Self::Integer { .. } | Self::Decimal { .. } | Self::Float | Self::Double)
            || (self == Self::Year && (server.is_mariadb() || server.version > YEAR_SIGN_UNCLEAR.0))
    }

    fn has_charset(self, server: Server) -> bool {
        matches!(self, Self::Char { .. } | Self::VarChar { .. } | Self::Blob { .. } | Self::Vector { .. })
            || (server.is_mariadb() && matches!(self, Self::Geometry { .. }))
    }

    fn has_labels(self) -> bool {
        matches!(self, Self::Enum { .. } | Self::Set { .. })
    }
}

/// Each field lists only the columns of the types that it is about.
fn read_optional(
    tag: u8,
    mut field: Cursor<'_>,
    server: Server,
    columns: &mut [LoggedColumn],
    key: &mut Vec<(usize, usize)>,
) -> Option<()> {
    let is_listed = |layout: Layout| match tag {
        tag::SIGNEDNESS => layout.has_sign(server),
        tag::DEFAULT_CHARSET | tag::COLUMN_CHARSET => layout.has_charset(server),
        tag::LABELS_DEFAULT_CHARSET | tag::LABELS_COLUMN_CHARSET => layout.has_labels(),
        tag::ENUM_LABELS => matches!(layout, Layout::Enum { .. }),
        tag::SET_LABELS => matches!(layout, Layout::Set { .. }),
        _ => true,
    };
    let mut listed: Vec<_> = columns.iter_mut().filter(|column| is_listed(column.layout)).collect();
    let charset = |id: usize| Charset::of_collation_id(id.try_into().ok()?);
    match tag {
        tag::SIGNEDNESS => {
            let is_unclear = !server.is_mariadb() && server.version < YEAR_SIGN_UNCLEAR.1;
            let certain = listed.into_iter().take_while(|column| !(is_unclear && column.layout == Layout::Year));
            for (index, column) in certain.enumerate() {
                column.unsigned = Some(field.0.get(index / 8)? & 0x80 >> (index % 8) != 0);
            }
            return Some(());
        }
        tag::DEFAULT_CHARSET | tag::LABELS_DEFAULT_CHARSET => {
            let default = charset(field.packed()?);
            listed.iter_mut().for_each(|column| column.charset.clone_from(&default));
            while !field.is_empty() {
                let column = listed.get_mut(field.packed()?)?;
                column.charset = charset(field.packed()?);
            }
        }
        tag::COLUMN_CHARSET | tag::LABELS_COLUMN_CHARSET => {
            listed.into_iter().try_for_each(|column| field.packed().map(|id| column.charset = charset(id)))?;
        }
        tag::COLUMN_NAME => {
            for column in listed {
                column.name = Some(str::from_utf8(field.packed_bytes()?).ok()?.into());
            }
        }
        tag::ENUM_LABELS | tag::SET_LABELS => {
            for column in listed {
                let count = field.packed().filter(|count| *count <= u16::MAX.into())?;
                column.labels = Some((0..count).map(|_| field.packed_bytes().map(Vec::from)).collect::<Option<_>>()?);
            }
        }
        tag::PRIMARY_KEY | tag::PRIMARY_KEY_WITH_PREFIX => {
            while !field.is_empty() && key.len() < MAX_COLUMNS {
                key.push((field.packed()?, if tag == tag::PRIMARY_KEY { 0 } else { field.packed()? }));
            }
        }
        _ => return Some(()),
    }
    field.is_empty().then_some(())
}
