//! The fast path into a table: many rows at once into the heap, then into each index in the index's own order.

use std::ptr;

use pgrx::itemptr::item_pointer_get_both;
use pgrx::pg_sys::{self, Datum};

use super::scan::relation;
use super::tuples::Tuples;
use super::{btree, in_scratch_memory, process};

/// An inserter asks to be flushed once it holds this many rows, or this many bytes.
const FULL_ROWS: usize = 32_768;
const FULL_BYTES: usize = 8 << 20;
/// A flush of this many rows is worth waking the WAL writer for.
const MANY_ROWS: usize = 1000;

/// Rows that wait to be written. They need no transaction until then.
pub struct Inserter<const COLUMNS: usize> {
    table: String,
    pub waiting: Tuples<COLUMNS>,
    /// The slots are kept from one flush to the next, as making one costs about as much as storing a row.
    slots: Vec<*mut pg_sys::TupleTableSlot>,
}

impl<const COLUMNS: usize> Inserter<COLUMNS> {
    /// `table` is the name of a table in the schema `mysql_cdc`.
    pub fn new(table: String) -> Self {
        Self { table, waiting: Tuples::default(), slots: Vec::new() }
    }

    pub fn is_full(&self) -> bool {
        self.waiting.len() >= FULL_ROWS || self.waiting.size() >= FULL_BYTES
    }

    /// Writes the waiting rows to the table and its indexes, in the current transaction.
    pub fn flush(&mut self) {
        let count = self.waiting.len();
        if count == 0 {
            return;
        }
        // SAFETY: the table is open and locked throughout, and has as many columns as each row. The slots only borrow
        // the rows, and are not read again before they get new ones.
        in_scratch_memory(|| unsafe {
            let table = pg_sys::table_open(relation(&self.table), pg_sys::RowExclusiveLock as i32);
            assert_eq!(
                (*(*table).rd_att).natts as usize,
                COLUMNS,
                "the columns of mysql_cdc.{} were changed",
                self.table
            );
            self.make_slots(table);
            let mut tuples = self.waiting.heap_tuples();
            #[cfg(all(feature = "pg15", target_os = "linux"))]
            super::extend::make_room(table, &tuples);
            for (tuple, &slot) in tuples.iter_mut().zip(&self.slots) {
                lend_to_slot(tuple, slot);
            }
            let command = pg_sys::GetCurrentCommandId(true);
            pg_sys::table_multi_insert(table, self.slots.as_mut_ptr(), count as i32, command, 0, ptr::null_mut());
            for &slot in self.filled_slots() {
                // The slot must not free the row that it was lent.
                (*slot).tts_flags = pg_sys::TTS_FLAG_FIXED as u16;
            }
            wake_wal_writer(count);
            process::as_role((*(*table).rd_rel).relowner, || self.finish_rows(table));
            wake_wal_writer(count);
            pg_sys::table_close(table, pg_sys::NoLock as i32);
        });
        self.waiting.clear(2 * FULL_BYTES);
    }

    /// Returns the slots that hold the waiting rows during a flush.
    fn filled_slots(&self) -> &[*mut pg_sys::TupleTableSlot] {
        &self.slots[..self.waiting.len()]
    }

    /// Makes sure that there is a slot for each waiting row.
    ///
    /// # Safety
    /// `table` is this inserter's table, and is open.
    unsafe fn make_slots(&mut self, table: pg_sys::Relation) {
        if self.slots.len() >= self.waiting.len() {
            return;
        }
        // SAFETY: the slots and the descriptor that they share are made in memory that lasts as long as the process.
        unsafe {
            let outer = pg_sys::MemoryContextSwitchTo(pg_sys::TopMemoryContext);
            let descriptor = match self.slots.first() {
                Some(&slot) => (*slot).tts_tupleDescriptor,
                None => pg_sys::CreateTupleDescCopy((*table).rd_att),
            };
            self.slots.resize_with(self.waiting.len(), || {
                pg_sys::MakeSingleTupleTableSlot(descriptor, &raw const pg_sys::TTSOpsHeapTuple)
            });
            pg_sys::MemoryContextSwitchTo(outer);
        }
    }

    /// Adds the rows to the indexes, and fires the triggers. Our own indexes are filled directly. The executor does the
    /// rest, since users may add any index.
    ///
    /// # Safety
    /// `table` is open, and the slots hold the waiting rows, which were just stored in its heap.
    unsafe fn finish_rows(&mut self, table: pg_sys::Relation) {
        // SAFETY: the indexes are open between the two calls, and both arrays have `ri_NumIndices` elements.
        unsafe {
            let target = &mut *pg_sys::palloc0(size_of::<pg_sys::ResultRelInfo>()).cast::<pg_sys::ResultRelInfo>();
            target.type_ = pg_sys::NodeTag::T_ResultRelInfo;
            pg_sys::InitResultRelInfo(target, table, 0, ptr::null_mut(), 0);
            pg_sys::ExecOpenIndices(target, false);
            let mut has_other_indexes = false;
            for number in 0..target.ri_NumIndices as usize {
                let index = *target.ri_IndexRelationDescs.add(number);
                let info = *target.ri_IndexRelationInfo.add(number);
                if is_plain_btree(&*info) && btree::sorts_plainly(index) {
                    self.fill_index(table, index, info);
                    // This makes the executor pass the index over. `info` is our own copy.
                    (*info).ii_ReadyForInserts = false;
                } else {
                    has_other_indexes = true;
                }
            }
            if has_other_indexes {
                self.index_through_executor(target);
            }
            pg_sys::ExecCloseIndices(target);
            if target.ri_TrigDesc.as_ref().is_some_and(|triggers| triggers.trig_insert_after_row) {
                self.fire_triggers(target);
            }
        }
    }

    /// # Safety
    /// The indexes of `target` are open, and the slots hold rows that were just stored in its table.
    unsafe fn index_through_executor(&self, target: *mut pg_sys::ResultRelInfo) {
        // SAFETY: the caller vouches for the target and the slots. The executor's state is freed after its last use.
        unsafe {
            let state = pg_sys::CreateExecutorState();
            for &slot in self.filled_slots() {
                pg_sys::ExecInsertIndexTuples(
                    target,
                    slot,
                    state,
                    false,
                    false,
                    ptr::null_mut(),
                    ptr::null_mut(),
                    #[cfg(not(feature = "pg15"))]
                    false,
                );
            }
            pg_sys::FreeExecutorState(state);
        }
    }

    /// Fires only the triggers AFTER each row, since no trigger may change or drop a row of the history.
    ///
    /// # Safety
    /// The slots hold rows that were just stored in the table of `target`.
    unsafe fn fire_triggers(&self, target: *mut pg_sys::ResultRelInfo) {
        // SAFETY: the caller vouches for the target and the slots. The queue of triggers is run before the state is freed.
        unsafe {
            let state = pg_sys::CreateExecutorState();
            pg_sys::AfterTriggerBeginQuery();
            for &slot in self.filled_slots() {
                pg_sys::ExecARInsertTriggers(state, target, slot, ptr::null_mut(), ptr::null_mut());
            }
            pg_sys::AfterTriggerEndQuery(state);
            pg_sys::ExecResetTupleTable((*state).es_tupleTable, false);
            pg_sys::ExecCloseResultRelations(state);
            pg_sys::FreeExecutorState(state);
        }
    }

    /// Adds the rows to a B-tree in its own order, many to a leaf where they fit.
    ///
    /// # Safety
    /// `index` is an open, plain B-tree of `table`, `info` describes it, and the slots hold the rows just stored.
    unsafe fn fill_index(&self, table: pg_sys::Relation, index: pg_sys::Relation, info: *mut pg_sys::IndexInfo) {
        // SAFETY: `values` and `nulls` have one element for each column of the index, and each slot has its row's address.
        unsafe {
            let numbers = &(&(*info).ii_IndexAttrNumbers)[..(*info).ii_NumIndexAttrs as usize];
            let columns: Vec<_> = numbers.iter().map(|&number| number as usize - 1).collect();
            let mut values = vec![Datum::null(); columns.len()];
            let mut nulls = vec![false; columns.len()];
            // This loads the indexed values of a row, and returns its address in the heap.
            let load = |row: usize, values: &mut [Datum], nulls: &mut [bool]| {
                for (at, &column) in columns.iter().enumerate() {
                    let datum = self.waiting.datum(row, column);
                    values[at] = datum.unwrap_or(Datum::null());
                    nulls[at] = datum.is_none();
                }
                let slot = self.slots[row];
                &raw mut (*slot).tts_tid
            };
            // The entries are made in the order in which the rows lie in memory, which is far quicker than the index's.
            let mut made = Vec::with_capacity(self.waiting.len());
            for row in 0..self.waiting.len() {
                let address = *load(row, &mut values, &mut nulls);
                let entry = pg_sys::index_form_tuple((*index).rd_att, values.as_mut_ptr(), nulls.as_mut_ptr());
                (*entry).t_tid = address;
                made.push(entry);
            }
            let rows = self.in_order_of(&columns);
            let entries = Vec::from_iter(rows.iter().map(|&row| made[row]));
            let mut done = 0;
            while done < rows.len() {
                let (added, goes_on) = btree::fill_leaf(table, index, &entries[done..]);
                done += added;
                // Postgres inserts the entry that could not be added directly.
                if !goes_on && let Some(&row) = rows.get(done) {
                    let address = load(row, &mut values, &mut nulls);
                    pg_sys::index_insert(
                        index,
                        values.as_mut_ptr(),
                        nulls.as_mut_ptr(),
                        address,
                        table,
                        pg_sys::IndexUniqueCheck::UNIQUE_CHECK_NO,
                        false,
                        info,
                    );
                    done += 1;
                }
            }
        }
    }

    /// Returns the rows as a B-tree on these columns sorts them: NULLs last, and ties by their place in the heap.
    ///
    /// # Safety
    /// The slots hold the rows just stored.
    unsafe fn in_order_of(&self, columns: &[usize]) -> Vec<usize> {
        let rows = &self.waiting;
        let values = |row| {
            columns.iter().map(move |&at| (rows.datum(row, at).is_none(), rows.number(row, at), rows.bytes(row, at)))
        };
        // SAFETY: the caller vouches for the slots.
        let address = |row: usize| item_pointer_get_both(unsafe { (*self.slots[row]).tts_tid });
        let mut order = Vec::from_iter((0..rows.len()).map(|row| (rows.rank(row, columns[0]), row)));
        order.sort_by(|&(a_rank, a), &(b_rank, b)| {
            a_rank.cmp(&b_rank).then_with(|| values(a).cmp(values(b))).then_with(|| address(a).cmp(&address(b)))
        });
        order.into_iter().map(|(_, row)| row).collect()
    }
}

/// Lets a slot hold a row without copying it. A slot that seems to own its row is not made to copy it, so the slot's
/// flags say that it does, and must be reset before the slot is cleared.
///
/// # Safety
/// `slot` is a heap tuple slot that owns nothing, and `tuple` outlives the slot's use of it.
unsafe fn lend_to_slot(tuple: *mut pg_sys::HeapTupleData, slot: *mut pg_sys::TupleTableSlot) {
    // SAFETY: the caller vouches for the kind of the slot.
    unsafe {
        let heap_slot = slot.cast::<pg_sys::HeapTupleTableSlot>();
        (*heap_slot).tuple = tuple;
        (*heap_slot).off = 0;
        (*slot).tts_nvalid = 0;
        (*slot).tts_flags = (pg_sys::TTS_FLAG_FIXED | pg_sys::TTS_FLAG_SHOULDFREE) as u16;
    }
}

/// Says whether an index is a B-tree on plain columns of all rows, which takes entries and enforces no constraint.
fn is_plain_btree(info: &pg_sys::IndexInfo) -> bool {
    info.ii_Am == pg_sys::BTREE_AM_OID
        && info.ii_Expressions.is_null()
        && info.ii_Predicate.is_null()
        && info.ii_ExclusionOps.is_null()
        && info.ii_ReadyForInserts
        && !info.ii_Unique
}

/// Wakes the WAL writer, so that another core writes and syncs the log while the next rows are stored. The commit still
/// waits for all of it.
fn wake_wal_writer(rows: usize) {
    if rows >= MANY_ROWS {
        // SAFETY: the position is the end of a record of this transaction.
        unsafe { pg_sys::XLogSetAsyncXactLSN(pg_sys::XactLastRecEnd) }
    }
}

impl<const COLUMNS: usize> Drop for Inserter<COLUMNS> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        for &slot in &self.slots {
            // SAFETY: the slots own nothing between flushes, and are not used again.
            unsafe { pg_sys::ExecDropSingleTupleTableSlot(slot) };
        }
    }
}
