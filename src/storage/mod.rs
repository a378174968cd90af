//! The tables of `sql/10-tables.sql`, read and written by column number.
//!
//! Each read takes a snapshot of its own. That is sound because the history up to a watermark never changes: whatever
//! is read after the watermark is at least as new as it.

pub mod commit_log;
pub mod keys;
mod lane;
pub mod meta;
pub mod sink;
pub mod writer;

use std::borrow::Cow;

use model::change::{Change, Op, Origin, Seq};
use model::error::{Error, ErrorCode};
use model::stripe::Stripe;
use model::version::VersionId;

use super::ffi::datum::Cell;
use super::ffi::scan::{Compare, Direction, Scan, Tuple, Visibility};
use crate::fault::Reportable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceId(pub i32);

impl SourceId {
    /// Through the index `by` of this source's partition of a table.
    pub fn scan(self, table: &str, by: &str, sight: Visibility) -> Scan {
        Scan::open(&format!("{}_by_{by}", self.partition(table)), sight)
    }

    /// The row with this `Seq`, or the two of a change of key.
    pub fn changes_at(self, seq: Seq) -> Vec<Change<Vec<u8>>> {
        let mut scan = self.scan("history", "seq", Visibility::Fresh);
        scan.seek(&[(0, Compare::Equal, Cell::BigInt(seq.0))]);
        std::iter::from_fn(|| scan.next(Direction::Forward).map(|row| change(&row).owned())).collect()
    }

    fn partition(self, table: &str) -> String {
        format!("{table}_{}", self.0)
    }
}

/// A row of `history`.
pub fn change<'a>(row: &Tuple<'a>) -> Change<Cow<'a, [u8]>> {
    let seq = |column| Seq(row.bigint(column).unwrap_or_default());
    let (op, origin) = letters(row.int(4) as u8, row.int(5) as u8);
    let version = VersionId(row.int(3) as u32);
    Change {
        seq: seq(0),
        txn: seq(1),
        version,
        op,
        origin,
        key: match row.bytes(6) {
            Cow::Borrowed(stored) => Stripe::key_of(stored).into(),
            Cow::Owned(stored) => Stripe::key_of(&stored).to_vec().into(),
        },
        image: row.bytes(7),
        previous: row.bytes(8),
    }
}

fn letters(op: u8, origin: u8) -> (Op, Origin) {
    Op::from_letter(op)
        .zip(Origin::from_letter(origin))
        .unwrap_or_else(|| damaged("A row of history has an unknown op or origin."))
}

fn damaged(detail: &str) -> ! {
    Error::new(
        ErrorCode::Damaged,
        "the stored history is damaged",
        detail,
        "Restore the schema mysql_cdc from a backup.",
    )
    .raise()
}
