//! Reads the extension's tables through their indexes, with no SQL in between.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ptr;

use pgrx::pg_sys::{self, Datum, ItemPointerData, Oid};
use pgrx::varlena;

use super::c_string;
use super::datum::{Cell, append_varlena, content_of, time_of};
use crate::model::position::Time;
use crate::pg::fault::Code;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sight {
    /// All that is committed as the scan opens, whatever the caller's isolation level.
    Fresh,
    /// Also what this transaction has written so far, and goes on to write.
    Own,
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

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(i32)]
pub enum Direction {
    Backward = -1,
    Forward = 1,
}

/// A column of the index, counted from 0 and in order, and what it must be.
pub type Condition<'a> = (usize, Compare, Cell<'a>);

#[derive(Clone, Copy)]
pub struct Address(ItemPointerData);

/// A relation in the extension's schema.
pub fn relation(name: &str) -> Oid {
    super::catalog::require_own_version();
    // SAFETY: both take valid C strings.
    let oid = unsafe {
        pg_sys::get_relname_relid(c_string(name).as_ptr(), pg_sys::get_namespace_oid(c"mysql_cdc".as_ptr(), false))
    };
    if oid == Oid::INVALID {
        let detail = "Its source was dropped meanwhile, or a restore is still under way.";
        Code::NoObject
            .fault(format!("mysql_cdc.{name} does not exist"), detail, "See the view mysql_cdc.sources.")
            .raise();
    }
    oid
}

pub struct Scan {
    table: pg_sys::Relation,
    index: pg_sys::Relation,
    slot: *mut pg_sys::TupleTableSlot,
    snapshot: pg_sys::Snapshot,
    sight: Sight,
    /// Null before the first seek.
    scan: pg_sys::IndexScanDesc,
    /// Holds the values of the conditions.
    arguments: Vec<u8>,
    /// As the index holds it.
    last_key: Vec<u8>,
}

impl Scan {
    pub fn open(index: &str, sight: Sight) -> Self {
        let index = relation(index);
        let lock = if sight == Sight::Own { pg_sys::RowExclusiveLock } else { pg_sys::AccessShareLock } as i32;
        // SAFETY: the table is locked before its index, and before the snapshot is taken. A catalogue snapshot of a
        // table that is no catalogue is always a new one, and unlike others may be taken in parallel mode.
        unsafe {
            let table = pg_sys::table_open(pg_sys::IndexGetRelation(index, false), lock);
            let snapshot = match sight {
                Sight::Fresh => pg_sys::RegisterSnapshot(pg_sys::GetCatalogSnapshot((*table).rd_id)),
                Sight::Own => &raw mut pg_sys::SnapshotSelfData,
            };
            let (index, slot) = (pg_sys::index_open(index, lock), pg_sys::table_slot_create(table, ptr::null_mut()));
            Self {
                table,
                index,
                slot,
                snapshot,
                sight,
                scan: ptr::null_mut(),
                arguments: Vec::new(),
                last_key: Vec::new(),
            }
        }
    }

    pub fn seek(&mut self, conditions: &[Condition<'_>]) -> &mut Self {
        self.arguments.clear();
        self.last_key.clear();
        let offsets: Vec<_> = conditions
            .iter()
            .map(|(.., cell)| cell.content().map(|content| append_varlena(&content, &mut self.arguments)))
            .collect();
        // SAFETY: the index is a B-tree that has these columns, of the cells' types. `arguments` stays as it is until
        // the next seek.
        unsafe {
            let index = &*self.index;
            let key = |(&(column, compare, ref cell), offset): (&Condition<'_>, Option<usize>)| {
                let (family, kind) = (*index.rd_opfamily.add(column), *index.rd_opcintype.add(column));
                let function = pg_sys::get_opcode(pg_sys::get_opfamily_member(family, kind, kind, compare as i16));
                let value = offset.map(|offset| Datum::from(self.arguments.as_ptr().add(offset))).or(cell.by_value());
                let (mut key, collation) = (pg_sys::ScanKeyData::default(), *index.rd_indcollation.add(column));
                let value = value.expect("a condition has a value");
                pg_sys::ScanKeyEntryInitialize(
                    &mut key,
                    0,
                    column as i16 + 1,
                    compare as u16,
                    Oid::INVALID,
                    collation,
                    function,
                    value,
                );
                key
            };
            let mut keys: Vec<_> = conditions.iter().zip(offsets).map(key).collect();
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
                (*self.scan).xs_want_itup = true;
            }
            pg_sys::index_rescan(self.scan, keys.as_mut_ptr(), count, ptr::null_mut(), 0);
        }
        self
    }

    fn started(&self) -> pg_sys::IndexScanDesc {
        assert!(!self.scan.is_null(), "a scan starts with a seek");
        self.scan
    }

    pub fn next(&mut self, direction: Direction) -> Option<Tuple<'_>> {
        // SAFETY: scan and slot belong to the same open table.
        unsafe { pg_sys::index_getnext_slot(self.started(), direction as i32, self.slot) }.then(|| self.tuple())
    }

    /// Reads on in an index on `(bytea, bigint)`, without looking at the table. Entries with the key of the last one
    /// that it returned go into `same`, as far as that has room; the first other one is returned.
    pub fn next_entries(&mut self, same: &mut Vec<(i64, Address)>) -> Option<(Cow<'_, [u8]>, i64, Address)> {
        const HEADER: usize = size_of::<pg_sys::IndexTupleData>();
        let (scan, last_key) = (self.started(), &mut self.last_key);
        // SAFETY: a condition on the first column rules NULLs out, so the values follow the header, each aligned for
        // its type. An entry stays in place until the scan moves. The closure owns nothing that an error could leak,
        // and one guard round the whole loop costs far less than one for each entry.
        unsafe {
            let step = (*(*self.index).rd_indam).amgettuple?;
            let (key, number) = pg_sys::ffi::pg_guard_ffi_boundary(|| {
                while step(scan, Direction::Forward as i32) {
                    let key = (*scan).xs_itup.cast::<u8>().add(HEADER);
                    let key = std::slice::from_raw_parts(key, varlena::varsize_any(key.cast()));
                    let number = key.as_ptr().add(key.len().next_multiple_of(align_of::<i64>())).cast::<i64>().read();
                    if key != last_key.as_slice() || same.len() == same.capacity() {
                        return Some((key, number));
                    }
                    same.push((number, Address((*scan).xs_heaptid)));
                }
                None
            })?;
            key.clone_into(last_key);
            Some((content_of(key.as_ptr().into()), number, Address((*scan).xs_heaptid)))
        }
    }

    /// The row of an entry, if it is visible.
    pub fn fetch(&mut self, mut address: Address) -> Option<Tuple<'_>> {
        let mut again = false;
        // SAFETY: the address came from this table's index. If its place was used again since, the row there is newer
        // than the snapshot.
        let found = unsafe {
            let fetch = (*self.started()).xs_heapfetch;
            pg_sys::table_index_fetch_tuple(
                fetch,
                &mut address.0,
                self.snapshot,
                self.slot,
                &mut again,
                ptr::null_mut(),
            )
        };
        found.then(|| self.tuple())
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
            if self.sight == Sight::Fresh {
                pg_sys::UnregisterSnapshot(self.snapshot);
            }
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

    pub fn address(&self) -> Address {
        // SAFETY: the slot holds a row.
        Address(unsafe { (*self.0).tts_tid })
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
