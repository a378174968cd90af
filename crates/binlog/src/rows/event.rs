//! A rows event, as far as it can be read without its table map.

use std::borrow::Cow;

use model::value::Unreadable;

use super::table_map::TABLE_ID_LENGTH;
use crate::bytes::{Bitmap, ByteReader, Malformed};
use crate::compressed;
use crate::events::header::kind;

pub(super) const DAMAGED_ROWS: Unreadable = Unreadable::Damaged("a rows event");

const FLAGS_OFFSET: usize = TABLE_ID_LENGTH;
const STATEMENT_END: u8 = 0x01;
const NO_FOREIGN_KEY_CHECKS: u16 = 0x02;
/// From 9.6 on, MySQL sets this flag on every rows event while its SQL layer enforces foreign keys, and so logs what
/// they cascade.
const SQL_FOREIGN_KEYS: u16 = 0x10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowsKind {
    Insert,
    Update,
    Delete,
}

#[derive(Clone, Debug)]
pub struct RowsEvent<'a> {
    pub kind: RowsKind,
    flags: u16,
    /// Whether an after image may hold edits in place of a JSON document.
    pub(super) is_partial: bool,
    /// How many columns the table has.
    pub(super) column_count: usize,
    /// The columns that each row's before image holds. An insert has none.
    pub(super) before_columns: Bitmap<'a>,
    /// The columns that each row's after image holds. A delete has none.
    pub(super) after_columns: Bitmap<'a>,
    /// The row images, one after another and not compressed.
    pub(super) rows: Cow<'a, [u8]>,
}

/// Tells whether a rows event is marked as the last of its statement. Until it meets this mark, a server that applies
/// rows keeps their tables open, and `mysqlbinlog` holds the rows back.
pub fn ends_statement(body: &[u8]) -> bool {
    body.get(FLAGS_OFFSET).is_some_and(|flags| flags & STATEMENT_END != 0)
}

pub fn mark_statement_end(body: &mut [u8]) {
    if let Some(flags) = body.get_mut(FLAGS_OFFSET) {
        *flags |= STATEMENT_END;
    }
}

pub fn kind_of(event_type: u8) -> Option<RowsKind> {
    match event_type {
        kind::WRITE_ROWS_V1 | kind::WRITE_ROWS | kind::COMPRESSED_WRITE_ROWS_V1 | kind::COMPRESSED_WRITE_ROWS => {
            Some(RowsKind::Insert)
        }
        kind::UPDATE_ROWS_V1
        | kind::UPDATE_ROWS
        | kind::COMPRESSED_UPDATE_ROWS_V1
        | kind::COMPRESSED_UPDATE_ROWS
        | kind::PARTIAL_UPDATE_ROWS => Some(RowsKind::Update),
        kind::DELETE_ROWS_V1 | kind::DELETE_ROWS | kind::COMPRESSED_DELETE_ROWS_V1 | kind::COMPRESSED_DELETE_ROWS => {
            Some(RowsKind::Delete)
        }
        _ => None,
    }
}

fn is_compressed(event_type: u8) -> bool {
    matches!(event_type, kind::COMPRESSED_WRITE_ROWS_V1..=kind::COMPRESSED_DELETE_ROWS)
}

fn is_version_1(event_type: u8) -> bool {
    matches!(event_type, kind::WRITE_ROWS_V1..=kind::DELETE_ROWS_V1)
        || matches!(event_type, kind::COMPRESSED_WRITE_ROWS_V1..=kind::COMPRESSED_DELETE_ROWS_V1)
}

impl<'a> RowsEvent<'a> {
    pub fn parse(event_type: u8, body: &'a [u8]) -> Result<Self, Unreadable> {
        let kind = kind_of(event_type).ok_or(Unreadable::Unsupported("this type of rows event"))?;
        let mut event = Self::read(event_type, kind, ByteReader::new(body)).map_err(|Malformed| DAMAGED_ROWS)?;
        if is_compressed(event_type) {
            event.rows = Cow::Owned(compressed::inflate(&event.rows)?);
        }
        Ok(event)
    }

    fn read(event_type: u8, kind: RowsKind, mut bytes: ByteReader<'a>) -> Result<Self, Malformed> {
        bytes.skip(TABLE_ID_LENGTH)?;
        let flags = bytes.u16()?;
        if !is_version_1(event_type) {
            // The length of the extra data counts its own two bytes.
            let extra_length = bytes.u16()?.checked_sub(2).ok_or(Malformed)?;
            bytes.skip(extra_length.into())?;
        }
        let column_count = bytes.packed_usize()?;
        let before_columns = if kind == RowsKind::Insert { Bitmap::default() } else { bytes.bitmap(column_count)? };
        let after_columns = if kind == RowsKind::Delete { Bitmap::default() } else { bytes.bitmap(column_count)? };
        Ok(Self {
            kind,
            flags,
            is_partial: event_type == kind::PARTIAL_UPDATE_ROWS,
            column_count,
            before_columns,
            after_columns,
            rows: Cow::Borrowed(bytes.rest()),
        })
    }

    /// Tells whether foreign keys may have changed other rows, with no trace in the log.
    pub fn cascades_unlogged(&self) -> bool {
        self.flags & (NO_FOREIGN_KEY_CHECKS | SQL_FOREIGN_KEYS) == 0
    }
}
