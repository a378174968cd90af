//! The optional metadata at the end of a table map: signs, character sets, names, labels and the primary key.
//!
//! It is a list of fields, each a tag, a length and a value. A field has entries only for the columns of the types that
//! it is about, so the third sign is that of the third numeric column.

use model::charset::Charset;
use model::server::Server;

use super::column::{ColumnLayout, LoggedColumn, LoggedKeyPart, MAX_COLUMNS, YEAR_HAS_SIGN_SINCE};
use crate::bytes::{ByteReader, Malformed};

/// These are the tags of the fields that are read. Other fields are skipped.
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

/// Adds to the columns what the metadata says of them. Returns the primary key, which is empty if it is not logged.
pub fn read(
    mut metadata: ByteReader<'_>,
    server: Server,
    columns: &mut [LoggedColumn],
) -> Result<Vec<LoggedKeyPart>, Malformed> {
    let mut key = Vec::new();
    let mut seen = [false; 256];
    while let Ok(tag) = metadata.u8() {
        if seen[usize::from(tag)] {
            return Err(Malformed);
        }
        seen[usize::from(tag)] = true;
        let field = ByteReader::new(metadata.packed_bytes()?);
        read_field(tag, field, server, columns, &mut key)?;
    }
    Ok(key)
}

fn read_field(
    tag: u8,
    mut field: ByteReader<'_>,
    server: Server,
    columns: &mut [LoggedColumn],
    key: &mut Vec<LoggedKeyPart>,
) -> Result<(), Malformed> {
    let listed = columns.iter_mut().filter(|column| is_listed(tag, column.layout, server));
    match tag {
        tag::SIGNEDNESS => return read_signs(field.rest(), server, listed),
        tag::DEFAULT_CHARSET | tag::LABELS_DEFAULT_CHARSET => read_default_charset(&mut field, listed.collect())?,
        tag::COLUMN_CHARSET | tag::LABELS_COLUMN_CHARSET => {
            for column in listed {
                column.charset = read_charset(&mut field)?;
            }
        }
        tag::COLUMN_NAME => {
            for column in listed {
                let name = str::from_utf8(field.packed_bytes()?).map_err(|_| Malformed)?;
                column.name = Some(name.into());
            }
        }
        tag::ENUM_LABELS | tag::SET_LABELS => {
            for column in listed {
                column.labels = Some(read_labels(&mut field)?);
            }
        }
        tag::PRIMARY_KEY | tag::PRIMARY_KEY_WITH_PREFIX => {
            while !field.is_empty() && key.len() < MAX_COLUMNS {
                let column = field.packed_usize()?;
                let prefix = if tag == tag::PRIMARY_KEY_WITH_PREFIX { field.packed_usize()? } else { 0 };
                key.push(LoggedKeyPart { column, prefix });
            }
        }
        _ => return Ok(()),
    }
    if field.is_empty() { Ok(()) } else { Err(Malformed) }
}

/// Tells whether the field with this tag has an entry for a column of this layout.
fn is_listed(tag: u8, layout: ColumnLayout, server: Server) -> bool {
    match tag {
        tag::SIGNEDNESS => layout.has_sign(server),
        tag::DEFAULT_CHARSET | tag::COLUMN_CHARSET => layout.has_charset(server),
        tag::LABELS_DEFAULT_CHARSET | tag::LABELS_COLUMN_CHARSET => layout.has_labels(),
        tag::ENUM_LABELS => matches!(layout, ColumnLayout::Enum { .. }),
        tag::SET_LABELS => matches!(layout, ColumnLayout::Set { .. }),
        _ => true,
    }
}

/// Reads one bit for each column, highest bit first. If it is not known whether the server gives a `YEAR` column a bit,
/// the signs from that column on stay unknown.
fn read_signs<'a>(
    bits: &[u8],
    server: Server,
    listed: impl Iterator<Item = &'a mut LoggedColumn>,
) -> Result<(), Malformed> {
    let year_is_unclear = !server.is_mariadb() && server.version < YEAR_HAS_SIGN_SINCE;
    for (index, column) in listed.enumerate() {
        if year_is_unclear && column.layout == ColumnLayout::Year {
            break;
        }
        let byte = bits.get(index / 8).ok_or(Malformed)?;
        column.unsigned = Some(byte & (0x80 >> (index % 8)) != 0);
    }
    Ok(())
}

/// Reads a default for all the columns, and then the index and the character set of each exception.
fn read_default_charset(field: &mut ByteReader<'_>, mut listed: Vec<&mut LoggedColumn>) -> Result<(), Malformed> {
    let default = read_charset(field)?;
    for column in &mut listed {
        column.charset.clone_from(&default);
    }
    while !field.is_empty() {
        let column = listed.get_mut(field.packed_usize()?).ok_or(Malformed)?;
        column.charset = read_charset(field)?;
    }
    Ok(())
}

/// Reads a collation id. Returns its character set, or `None` if the id is not a known one.
fn read_charset(field: &mut ByteReader<'_>) -> Result<Option<Charset>, Malformed> {
    let collation_id = field.packed_usize()?;
    Ok(collation_id.try_into().ok().and_then(Charset::of_collation_id))
}

fn read_labels(field: &mut ByteReader<'_>) -> Result<Vec<Vec<u8>>, Malformed> {
    let count = field.packed_usize()?;
    if count > u16::MAX.into() {
        return Err(Malformed);
    }
    (0..count).map(|_| field.packed_bytes().map(Vec::from)).collect()
}
