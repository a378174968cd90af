//! An *annotation* holds what MySQL knows of a value and its reading does not show, so that it can be written back.
//!
//! ```text
//! {"$json": ["≒", "\\x8790"]}                 text, and its bytes, which are not the usual ones for it
//! {"$json": [["2026-01-02", 7, 1.5], "d.n"]}  a document, and a letter for the type of each of its scalars
//! ```
//!
//! Only a value that MySQL would not make again from its reading has one. No stored document looks like this, since
//! one whose only key is `$json` is escaped as a string.
//!
//! An annotation travels with its value through rows, updates and projections, and goes with it at a redaction. It is
//! never shown, and never makes two rows differ: 0.1.0 stored none, and a copy cannot always learn a document's types.
//! So whatever shows or compares values takes [`Value::shown`] of them, and only a literal uses the rest.

use std::borrow::Cow;

use super::escape::write_escape;
use super::unreadable::Unreadable;
use crate::jsonb::{ANNOTATED_TAG, Container, Kind, Value, write_array, write_object};

/// Gives the value that was appended from `start` on an annotation.
pub(super) fn annotate(kind: Kind, start: usize, annotation: &str, out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
    let bytes = out.split_off(start);
    write_escape(ANNOTATED_TAG, out, |out| {
        write_array([Value { kind, bytes: &bytes }, Value::string(annotation)].into_iter(), out)?;
        Ok(Kind::Container)
    })
}

/// Returns a row, or some of its columns, as users see it.
pub fn without_annotations(row: Cow<'_, [u8]>) -> Cow<'_, [u8]> {
    let object = Container(&row);
    if object.values().all(|value| value.split_annotation().1.is_none()) {
        return row;
    }
    let mut shown = Vec::with_capacity(row.len());
    let written = write_object(object.pairs().map(|(name, value)| (name, value.shown())), &mut shown);
    debug_assert!(written.is_ok(), "a row is smaller without its annotations");
    shown.into()
}

/// Whether two rows are the same to users.
pub fn read_alike(row: &[u8], other: &[u8]) -> bool {
    row == other || without_annotations(row.into()) == without_annotations(other.into())
}
