//! Reads the extension's tables through their indexes, with no SQL in between.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ptr;

use engine::history::Direction;
use model::error::{Error, ErrorCode};
use model::position::Time;
use pgrx::pg_sys::{self, Datum, Oid};

use super::c_string;
use super::datum::{Cell, append_varlena, content_of, time_of};
use crate::fault::Reportable;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    /// The scan sees all that is committed as it opens, whatever the caller's isolation level.
    Fresh,
    /// It does so even [in the caller's snapshot](in_callers_snapshot).
    Latest,
    /// It also sees what this transaction has written so far, and goes on to write.
    Own,
    /// It sees what the caller's own query sees of any table. That stays the same throughout a statement, and at `REPEATABLE
    /// READ` throughout a transaction.
    Statement,
}

thread_local! {
    /// A scan that asks for [`Visibility::Fresh`] gets this.
    static FRESH: std::cell::Cell<Visibility> = const { std::cell::Cell::new(Visibility::Fresh) };
}

/// Runs `read` with each fresh scan held to the caller's snapshot, so that it sees the history as SQL sees a table.
pub fn in_callers_snapshot<T>(read: impl FnOnce() -> T) -> T {
    /// It restores the outer visibility also when an error unwinds the stack.
    struct OuterVisibility(Visibility);

    impl Drop for OuterVisibility {
        fn drop(&mut self) {
            FRESH.set(self.0);
        }
    }

    let _outer = OuterVisibility(FRESH.replace(Visibility::Statement));
    read()
}

#[derive(Clone, Copy)]
#[repr(u16)]
pub enum Compare {
    Below = 1,
    AtMost = 2,
    Equal = 3,
    AtLeast = 4,
    Above = 5,
}

/// A relation in the extension's schema, if there is one of that name.
pub fn find_relation(name: &str) -> Option<Oid> {
    // SAFETY: both take valid C strings.
    let oid = unsafe {
        pg_sys::get_relname_relid(c_string(name).as_ptr(), pg_sys::get_namespace_oid(c"mysql_cdc".as_ptr(), false))
    };
    (oid != Oid::INVALID).then_some(oid)
}

/// A relation in the extension's schema.
pub fn relation(name: &str) -> Oid {
    super::catalog::require_own_version();
    find_relation(name).unwrap_or_else(|| {
        let detail = "Its source was dropped meanwhile, or a restore is still under way.";
        Error::new(
            ErrorCode::NoObject,
            format!("mysql_cdc.{name} does not exist"),
            detail,
            "See the view mysql_cdc.sources.",
        )
        .raise()
    })
}

pub struct Scan {
    table: pg_sys::Relation,
    index: pg_sys::Relation,
    slot: *mut pg_sys::TupleTableSlot,
    snapshot: pg_sys::Snapshot,
    /// This is null before the first seek.
    scan: pg_sys::IndexScanDesc,
    /// This holds the values of the last seek.
    arguments: Vec<u8>,
}

impl Scan {
    pub fn open(index: &str, visibility: Visibility) -> Self {
        let visibility = if visibility == Visibility::Fresh { FRESH.get() } else { visibility };
        let lock =
            if visibility == Visibility::Own { pg_sys::RowExclusiveLock } else { pg_sys::AccessShareLock } as i32;
        // SAFETY: the table is locked before its index, and before the snapshot is taken. A catalogue snapshot of a
        // table that is no catalogue is always a new one, and unlike others may be taken in parallel mode. Registering
        // copies it, so it is ours to change.
        unsafe {
            // `REINDEX CONCURRENTLY` gives the name to a new index, and abandons the old one once all who held a lock
            // on the table have gone. So the name counts only as it reads under that lock.
            let table = loop {
                let table = pg_sys::IndexGetRelation(relation(index), true);
                if table != Oid::INVALID {
                    break pg_sys::table_open(table, lock);
                }
                pg_sys::AcceptInvalidationMessages();
                pgrx::check_for_interrupts!();
            };
            let index = relation(index);
            let snapshot =
                pg_sys::RegisterSnapshot(if visibility == Visibility::Statement && pg_sys::ActiveSnapshotSet() {
                    pg_sys::GetActiveSnapshot()
                } else {
                    pg_sys::GetCatalogSnapshot((*table).rd_id)
                });
            if visibility == Visibility::Own {
                (*snapshot).curcid = pg_sys::CommandId::MAX;
            }
            Self {
                table,
                index: pg_sys::index_open(index, lock),
                slot: pg_sys::table_slot_create(table, ptr::null_mut()),
                snapshot,
                scan: ptr::null_mut(),
                arguments: Vec::new(),
            }
        }
    }

    /// Starts at the entries whose first columns are `equal` to these values, and whose next column is within `bounds`.
    pub fn seek(&mut self, equal: &[Cell<'_>], bounds: &[(Compare, Cell<'_>)]) -> &mut Self {
        let on_first_columns = equal.iter().enumerate().map(|(column, cell)| (column, Compare::Equal, cell));
        let on_next_column = bounds.iter().map(|(compare, cell)| (equal.len(), *compare, cell));
        let conditions = on_first_columns.chain(on_next_column);

        self.arguments.clear();
        let mut offsets = Vec::new();
        for (.., cell) in conditions.clone() {
            offsets.push(cell.content().map(|content| append_varlena(&content, &mut self.arguments)));
        }
        let mut keys = Vec::new();
        for ((column, compare, cell), offset) in conditions.zip(offsets) {
            let by_reference = offset.map(|offset| Datum::from(self.arguments[offset..].as_ptr()));
            keys.push(self.scan_key(column, compare, by_reference.or(cell.by_value()).expect("a seek has no NULL")));
        }
        // SAFETY: the scan copies the keys, and `arguments`, which they point into, stays as it is until the next seek.
        unsafe {
            let count = keys.len() as i32;
            if self.scan.as_ref().is_none_or(|scan| scan.numberOfKeys != count) {
                self.end();
                self.scan = pg_sys::index_beginscan(
                    self.table,
                    self.index,
                    self.snapshot,
                    #[cfg(feature = "pg18")]
                    ptr::null_mut(),
                    count,
                    0,
                );
            }
            pg_sys::index_rescan(self.scan, keys.as_mut_ptr(), count, ptr::null_mut(), 0);
        }
        self
    }

    fn scan_key(&self, column: usize, compare: Compare, value: Datum) -> pg_sys::ScanKeyData {
        let mut key = pg_sys::ScanKeyData::default();
        // SAFETY: the index is an open B-tree that has this column, of the value's type.
        unsafe {
            let index = &*self.index;
            let family = *index.rd_opfamily.add(column);
            let kind = *index.rd_opcintype.add(column);
            let collation = *index.rd_indcollation.add(column);
            let function = pg_sys::get_opcode(pg_sys::get_opfamily_member(family, kind, kind, compare as i16));
            let attribute = column as i16 + 1;
            pg_sys::ScanKeyEntryInitialize(
                &mut key,
                0,
                attribute,
                compare as u16,
                Oid::INVALID,
                collation,
                function,
                value,
            );
        }
        key
    }

    /// Reads all that the last seek found, one row at a time.
    pub fn rows<T>(mut self, direction: Direction, mut read: impl FnMut(&Tuple<'_>) -> T) -> impl Iterator<Item = T> {
        std::iter::from_fn(move || self.next(direction).map(|row| read(&row))).fuse()
    }

    fn started(&self) -> pg_sys::IndexScanDesc {
        assert!(!self.scan.is_null(), "a scan starts with a seek");
        self.scan
    }

    pub fn next(&mut self, direction: Direction) -> Option<Tuple<'_>> {
        let direction = match direction {
            Direction::Forward => pg_sys::ScanDirection::ForwardScanDirection,
            Direction::Backward => pg_sys::ScanDirection::BackwardScanDirection,
        };
        // SAFETY: scan and slot belong to the same open table.
        let found = unsafe { pg_sys::index_getnext_slot(self.started(), direction, self.slot) };
        found.then(|| self.tuple())
    }

    pub fn table(&self) -> Oid {
        // SAFETY: the table is open.
        unsafe { (*self.table).rd_id }
    }

    fn tuple(&mut self) -> Tuple<'_> {
        // SAFETY: the slot holds a row.
        unsafe { pg_sys::slot_getsomeattrs_int(self.slot, (*(*self.slot).tts_tupleDescriptor).natts) };
        Tuple(self.slot, PhantomData)
    }

    /// Deletes the row last read, which may be one of this same transaction's.
    pub fn delete(&mut self) {
        // SAFETY: the slot's address is that of a row of this table.
        unsafe {
            pg_sys::CommandCounterIncrement();
            pg_sys::simple_heap_delete(self.table, &mut (*self.slot).tts_tid);
        }
    }

    fn end(&mut self) {
        if !self.scan.is_null() {
            // SAFETY: it was begun, and is not used again.
            unsafe { pg_sys::index_endscan(std::mem::take(&mut self.scan)) };
        }
    }
}

impl Drop for Scan {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        self.end();
        // SAFETY: each was acquired in `open`. The locks stay until the transaction ends.
        unsafe {
            pg_sys::ExecDropSingleTupleTableSlot(self.slot);
            pg_sys::index_close(self.index, pg_sys::NoLock as i32);
            pg_sys::table_close(self.table, pg_sys::NoLock as i32);
            pg_sys::UnregisterSnapshot(self.snapshot);
        }
    }
}

/// Columns count from 0. Each accessor must fit the column's type as `sql/` declares it.
pub struct Tuple<'a>(*mut pg_sys::TupleTableSlot, PhantomData<&'a mut Scan>);

impl<'a> Tuple<'a> {
    fn datum(&self, column: usize) -> Option<Datum> {
        // SAFETY: the slot's first `tts_nvalid` values are set.
        unsafe {
            let slot = &*self.0;
            (column < slot.tts_nvalid as usize && !*slot.tts_isnull.add(column)).then(|| *slot.tts_values.add(column))
        }
    }

    pub fn bigint(&self, column: usize) -> Option<i64> {
        self.datum(column).map(|datum| datum.value() as i64)
    }

    /// Of an `integer`, a `"char"` or a `boolean`. NULL is 0.
    pub fn int(&self, column: usize) -> i32 {
        self.datum(column).map_or(0, |datum| datum.value() as i32)
    }

    pub fn time(&self, column: usize) -> Time {
        self.datum(column).map(time_of).unwrap_or_default()
    }

    /// NULL is empty.
    pub fn bytes(&self, column: usize) -> Cow<'a, [u8]> {
        // SAFETY: the row stays in place while the scan is borrowed.
        self.datum(column).map(|datum| unsafe { content_of(datum) }).unwrap_or_default()
    }

    pub fn text(&self, column: usize) -> Option<String> {
        self.datum(column).map(|_| String::from_utf8_lossy(&self.bytes(column)).into_owned())
    }
}
