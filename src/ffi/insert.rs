//! The fast path into a table: many rows at once into the heap, then into each index in the index's own order.

use std::ptr;

use pgrx::itemptr::item_pointer_get_both;
use pgrx::pg_sys::{self, Datum};

use super::scan::relation;
use super::tuples::Tuples;
use super::{btree, in_scratch_memory, process};

const FULL_ROWS: usize = 32_768;
const MANY_ROWS: usize = 1000;
const FULL_BYTES: usize = 8 << 20;

/// Rows that wait to be written. They need no transaction until then.
pub struct Inserter<const COLUMNS: usize> {
    table: String,
    pub waiting: Tuples<COLUMNS>,
    /// Kept for the life of the process, as making one costs about as much as storing a row.
    slots: Vec<*mut pg_sys::TupleTableSlot>,
}

impl<const COLUMNS: usize> Inserter<COLUMNS> {
    pub fn new(table: String) -> Self {
        Self { table, waiting: Tuples::default(), slots: Vec::new() }
    }

    pub fn is_full(&self) -> bool {
        self.waiting.len() >= FULL_ROWS || self.waiting.size() >= FULL_BYTES
    }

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
                // A slot that seems to own its row is not made to copy it.
                (*slot.cast::<pg_sys::HeapTupleTableSlot>()).tuple = tuple;
                (*slot.cast::<pg_sys::HeapTupleTableSlot>()).off = 0;
                ((*slot).tts_nvalid, (*slot).tts_flags) =
                    (0, (pg_sys::TTS_FLAG_FIXED | pg_sys::TTS_FLAG_SHOULDFREE) as u16);
            }
            let command = pg_sys::GetCurrentCommandId(true);
            pg_sys::table_multi_insert(table, self.slots.as_mut_ptr(), count as i32, command, 0, ptr::null_mut());
            self.slots[..count].iter().for_each(|&slot| (*slot).tts_flags = pg_sys::TTS_FLAG_FIXED as u16);
            write_wal_aside(count);
            process::as_role((*(*table).rd_rel).relowner, || self.index(table));
            write_wal_aside(count);
            pg_sys::table_close(table, pg_sys::NoLock as i32);
        });
        self.waiting.clear(2 * FULL_BYTES);
    }

    unsafe fn make_slots(&mut self, table: pg_sys::Relation) {
        unsafe {
            if self.slots.len() < self.waiting.len() {
                let outer = pg_sys::MemoryContextSwitchTo(pg_sys::TopMemoryContext);
                let shape = self
                    .slots
                    .first()
                    .map_or_else(|| pg_sys::CreateTupleDescCopy((*table).rd_att), |&slot| (*slot).tts_tupleDescriptor);
                self.slots.resize_with(self.waiting.len(), || {
                    pg_sys::MakeSingleTupleTableSlot(shape, &raw const pg_sys::TTSOpsHeapTuple)
                });
                pg_sys::MemoryContextSwitchTo(outer);
            }
        }
    }

    /// A B-tree on plain columns, as ours are, is filled directly. The executor does the rest: users may add any index.
    unsafe fn index(&mut self, table: pg_sys::Relation) {
        unsafe {
            let target = &mut *pg_sys::palloc0(size_of::<pg_sys::ResultRelInfo>()).cast::<pg_sys::ResultRelInfo>();
            target.type_ = pg_sys::NodeTag::T_ResultRelInfo;
            pg_sys::InitResultRelInfo(target, table, 0, ptr::null_mut(), 0);
            pg_sys::ExecOpenIndices(target, false);
            let mut others = false;
            for at in 0..target.ri_NumIndices as usize {
                let (index, info) = (*target.ri_IndexRelationDescs.add(at), *target.ri_IndexRelationInfo.add(at));
                let plain = (*info).ii_Expressions.is_null()
                    && (*info).ii_Predicate.is_null()
                    && (*info).ii_ExclusionOps.is_null();
                let is_open = (*info).ii_ReadyForInserts && !(*info).ii_Unique;
                if plain && is_open && (*info).ii_Am == pg_sys::BTREE_AM_OID && btree::sorts_plainly(index) {
                    self.fill_index(table, index, info);
                    // So that the executor passes it over. `info` is our own copy.
                    (*info).ii_ReadyForInserts = false;
                } else {
                    others = true;
                }
            }
            if others {
                let state = pg_sys::CreateExecutorState();
                for &slot in &self.slots[..self.waiting.len()] {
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
            pg_sys::ExecCloseIndices(target);
            if target.ri_TrigDesc.as_ref().is_some_and(|triggers| triggers.trig_insert_after_row) {
                self.fire_triggers(target);
            }
        }
    }

    /// Only those AFTER each row: no trigger may change or drop a row of the history.
    unsafe fn fire_triggers(&self, target: *mut pg_sys::ResultRelInfo) {
        unsafe {
            let state = pg_sys::CreateExecutorState();
            pg_sys::AfterTriggerBeginQuery();
            for &slot in &self.slots[..self.waiting.len()] {
                pg_sys::ExecARInsertTriggers(state, target, slot, ptr::null_mut(), ptr::null_mut());
            }
            pg_sys::AfterTriggerEndQuery(state);
            pg_sys::ExecResetTupleTable((*state).es_tupleTable, false);
            pg_sys::ExecCloseResultRelations(state);
            pg_sys::FreeExecutorState(state);
        }
    }

    unsafe fn fill_index(&self, table: pg_sys::Relation, index: pg_sys::Relation, info: *mut pg_sys::IndexInfo) {
        unsafe {
            let numbers = &(&(*info).ii_IndexAttrNumbers)[..(*info).ii_NumIndexAttrs as usize];
            let columns: Vec<_> = numbers.iter().map(|&number| number as usize - 1).collect();
            let (mut values, mut nulls) = (vec![Datum::null(); columns.len()], vec![false; columns.len()]);
            let load = |row: usize, values: &mut [Datum], nulls: &mut [bool]| {
                for (at, &column) in columns.iter().enumerate() {
                    let datum = self.waiting.datum(row, column);
                    (values[at], nulls[at]) = (datum.unwrap_or(Datum::null()), datum.is_none());
                }
                let slot = self.slots[row];
                &raw mut (*slot).tts_tid
            };
            // They are made in the order in which the rows lie in memory, which is far quicker than the index's.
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
                if let Some(&row) = rows.get(done).filter(|_| !goes_on) {
                    let (address, unchecked) =
                        (load(row, &mut values, &mut nulls), pg_sys::IndexUniqueCheck::UNIQUE_CHECK_NO);
                    pg_sys::index_insert(
                        index,
                        values.as_mut_ptr(),
                        nulls.as_mut_ptr(),
                        address,
                        table,
                        unchecked,
                        false,
                        info,
                    );
                    done += 1;
                }
            }
        }
    }

    /// The rows as a B-tree on these columns sorts them: NULLs last, and ties by their place in the heap.
    unsafe fn in_order_of(&self, columns: &[usize]) -> Vec<usize> {
        let rows = &self.waiting;
        let values = |row| {
            columns.iter().map(move |&at| (rows.datum(row, at).is_none(), rows.number(row, at), rows.bytes(row, at)))
        };
        let address = |row: usize| item_pointer_get_both(unsafe { (*self.slots[row]).tts_tid });
        let mut order = Vec::from_iter((0..rows.len()).map(|row| (rows.rank(row, columns[0]), row)));
        order.sort_by(|&(a_rank, a), &(b_rank, b)| {
            a_rank.cmp(&b_rank).then_with(|| values(a).cmp(values(b))).then_with(|| address(a).cmp(&address(b)))
        });
        order.into_iter().map(|(_, row)| row).collect()
    }
}

/// Wakes the WAL writer, so that another core writes and syncs the log while the next rows are stored. The commit still
/// waits for all of it.
fn write_wal_aside(rows: usize) {
    if rows >= MANY_ROWS {
        // SAFETY: the position is the end of a record of this transaction.
        unsafe { pg_sys::XLogSetAsyncXactLSN(pg_sys::XactLastRecEnd) }
    }
}

impl<const COLUMNS: usize> Drop for Inserter<COLUMNS> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: the slots own nothing between flushes, and are not used again.
            self.slots.iter().for_each(|&slot| unsafe { pg_sys::ExecDropSingleTupleTableSlot(slot) });
        }
    }
}
