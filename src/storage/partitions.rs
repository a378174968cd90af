//! Finds a source's rows, in its own partitions and in the tables that all sources share.

use std::borrow::Cow;

use engine::history::{Direction, Side, SourceId};
use model::change::{Change, Op, Origin, Seq};
use model::error::{Error, ErrorCode, Result};
use model::stripe::Stripe;
use model::version::VersionId;

use super::columns::history;
use crate::fault::Reportable;
use crate::ffi::datum::Cell;
use crate::ffi::scan::{Compare, Scan, Tuple, Visibility};

/// The name of the source's partition of `history`, `transaction` or `lookup`.
pub fn partition(source: SourceId, table: &str) -> String {
    format!("{table}_{}", source.0)
}

/// Scans a partition through its index on the column `by`.
pub fn scan_partition(source: SourceId, table: &str, by: &str, visibility: Visibility) -> Scan {
    Scan::open(&format!("{table}_{}_by_{by}", source.0), visibility)
}

/// Reads the source's one row in a shared table, through that table's primary key.
pub fn read_row<T>(source: SourceId, index: &str, read: impl FnOnce(&Tuple<'_>) -> T) -> Result<T> {
    let mut scan = Scan::open(index, Visibility::Fresh);
    match scan.seek(&[Cell::Int(source.0)], &[]).next(Direction::Forward) {
        Some(row) => Ok(read(&row)),
        None => Err(Error::new(
            ErrorCode::NoObject,
            "the source was dropped",
            "It is gone since the call began.",
            "See mysql_cdc.sources.",
        )),
    }
}

/// The bound of an index on seqs that leaves one side of a seq.
pub fn bound(side: Side, seq: Seq) -> (Compare, Cell<'static>) {
    let compare = match side {
        Side::Before => Compare::Below,
        Side::AtOrBefore => Compare::AtMost,
        Side::After => Compare::Above,
    };
    (compare, Cell::BigInt(seq.0))
}

/// Reads a row of `history`.
pub fn read_change<'a>(row: &Tuple<'a>) -> Change<Cow<'a, [u8]>> {
    Change {
        seq: Seq(row.bigint(history::SEQ).unwrap_or_default()),
        txn: Seq(row.bigint(history::TXN).unwrap_or_default()),
        version: VersionId(row.int(history::VERSION) as u32),
        op: op_of(row.int(history::OP) as u8),
        origin: origin_of(row.int(history::ORIGIN) as u8),
        key: match row.bytes(history::KEY) {
            Cow::Borrowed(stored) => Stripe::key_of(stored).into(),
            Cow::Owned(stored) => Stripe::key_of(&stored).to_vec().into(),
        },
        image: row.bytes(history::IMAGE),
        previous: row.bytes(history::PREVIOUS),
    }
}

pub fn op_of(letter: u8) -> Op {
    Op::from_letter(letter).unwrap_or_else(|| damaged("A row of history has an unknown op."))
}

pub fn origin_of(letter: u8) -> Origin {
    Origin::from_letter(letter).unwrap_or_else(|| damaged("A row of history has an unknown origin."))
}

pub fn damaged(detail: &str) -> ! {
    let hint = "Restore the schema mysql_cdc from a backup.";
    Error::new(ErrorCode::Damaged, "the stored history is damaged", detail, hint).raise()
}
