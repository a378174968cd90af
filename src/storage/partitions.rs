//! Finds a source's rows, in its own partitions and in the tables that all sources share.

use engine::history::{Direction, Side, SourceId, damaged_history};
use model::change::Seq;
use model::error::{Error, ErrorCode, Result};

use crate::fault::Reportable;
use crate::ffi::datum::Cell;
use crate::ffi::scan::{Compare, Scan, Tuple, Visibility};

/// The name of the source's partition of a table.
pub fn partition(source: SourceId, table: &str) -> String {
    format!("{table}_{}", source.0)
}

/// Scans a partition through its index on the column `by`.
pub fn scan_partition(source: SourceId, table: &str, by: &str, visibility: Visibility) -> Scan {
    Scan::open(&format!("{table}_{}_by_{by}", source.0), visibility)
}

/// Reads the source's one row in a shared table, through an index that starts with the source.
pub fn read_row<T>(source: SourceId, index: &str, read: impl FnOnce(&Tuple<'_>) -> T) -> Result<T> {
    let mut scan = Scan::open(index, Visibility::Fresh);
    match scan.seek(&[Cell::Int(source.0)], &[]).next(Direction::Backward) {
        Some(row) => Ok(read(&row)),
        None => Err(Error::new(
            ErrorCode::NoObject,
            "the source was dropped",
            "Another session dropped the source during this call.",
            "The view mysql_cdc.sources lists the remaining sources.",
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

pub fn damaged(detail: &str) -> ! {
    damaged_history(detail).raise()
}
