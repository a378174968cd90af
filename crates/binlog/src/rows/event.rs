//! A rows event, as far as it can be read without its table map.

use std::borrow::Cow;

use super::cursor::{Bitmap, Cursor};
use super::{Unreadable, compressed};

pub(super) const DAMAGED: Unreadable = Unreadable::Damaged("a rows event");
const PARTIAL_UPDATE: u8 = 39;
const FLAGS_AT: usize = 6;
const STATEMENT_END: u8 = 0x01;
const NO_FOREIGN_KEY_CHECKS: usize = 0x02;
/// From MySQL 9.6, on every rows event while the SQL layer enforces foreign keys, and so logs what they cascade.
const SQL_FOREIGN_KEYS: usize = 0x10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowsKind {
    Insert,
    Update,
    Delete,
}

#[derive(Clone, Debug)]
pub struct RowsEvent<'a> {
    pub kind: RowsKind,
    flags: usize,
    /// An after image may hold edits in place of a JSON document.
    pub(super) partial: bool,
    pub(super) width: usize,
    /// The columns in each row's first image, and in an update's second.
    pub(super) present: [Bitmap<'a>; 2],
    pub(super) rows: Cow<'a, [u8]>,
}

pub fn is_rows_event(event_type: u8) -> bool {
    kind_of(event_type).is_some()
}

/// A server that applies rows keeps their tables open, and `mysqlbinlog` holds them back, until it meets this mark.
pub fn ends_statement(body: &[u8]) -> bool {
    body.get(FLAGS_AT).is_some_and(|flags| flags & STATEMENT_END != 0)
}

pub fn mark_statement_end(body: &mut [u8]) {
    body.get_mut(FLAGS_AT).into_iter().for_each(|flags| *flags |= STATEMENT_END);
}

pub fn kind_of(event_type: u8) -> Option<RowsKind> {
    match event_type {
        23 | 30 | 166 | 169 => Some(RowsKind::Insert),
        24 | 31 | 167 | 170 | PARTIAL_UPDATE => Some(RowsKind::Update),
        25 | 32 | 168 | 171 => Some(RowsKind::Delete),
        _ => None,
    }
}

impl<'a> RowsEvent<'a> {
    pub fn parse(event_type: u8, body: &'a [u8]) -> Result<Self, Unreadable> {
        let kind = kind_of(event_type).ok_or(Unreadable::Unsupported("this type of rows event"))?;
        let mut event = Self::read(event_type, kind, body).ok_or(DAMAGED)?;
        if matches!(event_type, 166..=171) {
            event.rows = Cow::Owned(compressed::inflate(&event.rows)?);
        }
        Ok(event)
    }

    fn read(event_type: u8, kind: RowsKind, body: &'a [u8]) -> Option<Self> {
        let mut cursor = Cursor(body.get(FLAGS_AT..)?);
        let flags = cursor.number(2)?;
        let is_version_1 = matches!(event_type, 23..=25 | 166..=168);
        if !is_version_1 {
            // The length of the extra data counts its own two bytes.
            let extra = cursor.number(2)?.checked_sub(2)?;
            cursor.take(extra)?;
        }
        let width = cursor.packed()?;
        let first = cursor.bitmap(width)?;
        let second = if kind == RowsKind::Update { cursor.bitmap(width)? } else { Bitmap::default() };
        let partial = event_type == PARTIAL_UPDATE;
        Some(Self { kind, flags, partial, width, present: [first, second], rows: Cow::Borrowed(cursor.0) })
    }

    /// Whether foreign keys may have changed other rows, with no trace in the log.
    pub fn cascades_unlogged(&self) -> bool {
        self.flags & (NO_FOREIGN_KEY_CHECKS | SQL_FOREIGN_KEYS) == 0
    }
}
