//! Writes rows as the events that a `BINLOG` statement takes. One form serves every MySQL and MariaDB.

use model::jsonb::Container;
use model::layout::Layout;
use model::schema::{Column, Type};

use super::encode_value::{describe_type, write_value};
use super::event::RowsKind;
use crate::bytes::push_packed;
use crate::events::header::{self, EventHeader, kind};

/// Any number serves, since a table map holds only until its statement ends.
const TABLE_ID: [u8; 6] = [1, 0, 0, 0, 0, 0];
const STATEMENT_END: u16 = 0x01;
const NO_FOREIGN_KEY_CHECKS: u16 = 0x02;

/// Returns the event that tells a session how to read the others: as MySQL 5.6 wrote them, without checksums.
pub fn format_description() -> Vec<u8> {
    const SERVER_VERSION: &[u8] = b"5.6.10";
    /// Each kind of event, from the first on, has a fixed part of this length after the common header.
    const FIXED_LENGTHS: [u8; 35] = [
        56, 13, 0, 8, 0, 18, 0, 4, 4, 4, 4, 18, 0, 0, 92, 0, 4, 26, 8, 0, 0, 0, 8, 8, 8, 2, 0, 0, 0, 10, 10, 10, 25,
        25, 0,
    ];
    let mut body = vec![4, 0];
    body.extend(SERVER_VERSION);
    // The version is padded to 50 bytes, and the time of the server's start follows it.
    body.resize(2 + 50 + 4, 0);
    body.push(header::LENGTH as u8);
    body.extend(FIXED_LENGTHS);
    // This event names the checksum algorithm, and has room for a checksum even if that is none.
    body.extend([0; 1 + header::CHECKSUM_LENGTH]);
    event(kind::FORMAT, &body).unwrap_or_default()
}

/// An event without a time is applied at the server's present one.
fn event(kind: u8, body: &[u8]) -> Option<Vec<u8>> {
    let length = u32::try_from(header::LENGTH + body.len()).ok()?;
    let header = EventHeader { seconds: 0, kind, server_id: 0, length, end: 0, flags: 0 };
    Some([&header.to_bytes(length, 0)[..], body].concat())
}

/// This gathers like changes of one table into one statement's events.
pub struct RowsEncoder<'a> {
    layout: &'a Layout,
    kind: RowsKind,
    /// The images before and after a change hold the columns in these slots, which are in the table's order.
    before: Vec<usize>,
    after: Vec<usize>,
    images: Vec<u8>,
}

impl<'a> RowsEncoder<'a> {
    pub fn new(layout: &'a Layout, kind: RowsKind, before: &[usize], after: &[usize]) -> Self {
        let in_table_order = |slots: &[usize]| {
            let mut slots = slots.to_vec();
            slots.sort_by_key(|&slot| layout.indexes[slot]);
            slots
        };
        Self { layout, kind, before: in_table_order(before), after: in_table_order(after), images: Vec::new() }
    }

    /// Takes whole rows. The error is the slot of a value that is not of its column's type.
    pub fn add(&mut self, before: Option<&[u8]>, after: Option<&[u8]>) -> Result<(), usize> {
        for (row, slots) in [(before, &self.before), (after, &self.after)] {
            let Some(row) = row.map(Container) else { continue };
            self.images.extend(bitmap(slots.iter().map(|&slot| row.value(slot).is_null())));
            for &slot in slots.iter().filter(|&&slot| !row.value(slot).is_null()) {
                write_value(self.layout.column(slot), row.value(slot), &mut self.images).ok_or(slot)?;
            }
        }
        Ok(())
    }

    /// Returns the table map and the rows event, or `None` if the table cannot be described.
    pub fn finish(self) -> Option<Vec<u8>> {
        let count = self.layout.version.definition.columns.len();
        let mut body = TABLE_ID.to_vec();
        body.extend((STATEMENT_END | NO_FOREIGN_KEY_CHECKS).to_le_bytes());
        // The length of the extra data counts its own two bytes.
        body.extend([2, 0]);
        push_packed(count as u64, &mut body);
        for slots in [&self.before, &self.after].into_iter().filter(|slots| !slots.is_empty()) {
            body.extend(bitmap((0..count).map(|index| slots.iter().any(|&slot| self.layout.indexes[slot] == index))));
        }
        body.extend(&self.images);
        let kind = match self.kind {
            RowsKind::Insert => kind::WRITE_ROWS,
            RowsKind::Update => kind::UPDATE_ROWS,
            RowsKind::Delete => kind::DELETE_ROWS,
        };
        Some([self.table_map()?, event(kind, &body)?].concat())
    }

    fn table_map(&self) -> Option<Vec<u8>> {
        let version = &self.layout.version;
        let columns = &version.definition.columns;
        let mut body = TABLE_ID.to_vec();
        // This flag says that the lengths of BIT columns are exact.
        body.extend([1, 0]);
        for name in [&version.name.database, &version.name.table] {
            body.push(name.len().try_into().ok()?);
            body.extend(name.bytes().chain([0]));
        }
        push_packed(columns.len() as u64, &mut body);
        let mut metadata = Vec::new();
        for column in columns {
            body.push(describe_type(column, &mut metadata)?);
        }
        push_packed(metadata.len() as u64, &mut body);
        body.extend(metadata);
        body.extend(bitmap(columns.iter().map(|column| column.nullable)));
        write_dimensions(columns, &mut body)?;
        event(kind::TABLE_MAP, &body)
    }
}

/// Appends the one optional field that MySQL insists on: the dimensions of each `VECTOR`, if there is any.
fn write_dimensions(columns: &[Column], out: &mut Vec<u8>) -> Option<()> {
    const VECTOR_DIMENSIONALITY: u8 = 13;
    const DEFAULT_DIMENSIONS: u64 = 2048;
    let mut field = Vec::new();
    for column in columns.iter().filter(|column| column.kind == Type::Vector) {
        let declared = column.declared.split(['(', ')']).nth(1);
        push_packed(declared.map_or(Some(DEFAULT_DIMENSIONS), |digits| digits.parse().ok())?, &mut field);
    }
    if !field.is_empty() {
        out.push(VECTOR_DIMENSIONALITY);
        push_packed(field.len() as u64, out);
        out.extend(field);
    }
    Some(())
}

fn bitmap(bits: impl Iterator<Item = bool>) -> Vec<u8> {
    let byte = |bits: &[bool]| bits.iter().rfold(0, |byte, &bit| byte << 1 | u8::from(bit));
    Vec::from_iter(bits).chunks(8).map(byte).collect()
}
