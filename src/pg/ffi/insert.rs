//! The fast path into a table: many rows at once into the heap, then into each index in the index's own order.

use std::ptr;

use pgrx::pg_sys::{self, Datum};

use super::datum::{Cell, append_varlena};
use super::scan::relation;
use super::{in_scratch_memory, process};

const FULL_ROWS: usize = 4096;
const FULL_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Held {
    Null,
    Value(Datum),
    /// The offset of its header in the buffer, and the length of its content.
    Buffered(usize, usize),
}

/// Rows that wait to be written. They need no transaction until then.
pub struct Inserter<const COLUMNS: usize> {
    table: String,
    rows: Vec<[Held; COLUMNS]>,
    buffer: Vec<u8>,
    /// Kept for the life of the process, as making one costs about as much as storing a row.
    slots: Vec<*mut pg_sys::TupleTableSlot>,
}

impl<const COLUMNS: usize> Inserter<COLUMNS> {
    pub fn new(table: String) -> Self {
        Self { table, rows: Vec::new(), buffer: Vec::new(), slots: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_full(&self) -> bool {
        self.rows.len() >= FULL_ROWS || self.buffer.len() >= FULL_BYTES
    }

    /// The cells must have the types of the table's columns.
    #[inline]
    pub fn push(&mut self, cells: &[Cell<'_>; COLUMNS]) {
        let hold = |cell: &Cell<'_>| match cell.content() {
            Some(content) => Held::Buffered(append_varlena(&content, &mut self.buffer), content.len()),
            None => cell.by_value().map_or(Held::Null, Held::Value),
        };
        let row = cells.each_ref().map(hold);
        self.rows.push(row);
    }

    /// Of a waiting row. NULL is 0.
    pub fn number(&self, row: usize, column: usize) -> i64 {
        if let Held::Value(datum) = self.rows[row][column] { datum.value() as i64 } else { 0 }
    }

    /// Of a waiting row. NULL is empty.
    pub fn bytes(&self, row: usize, column: usize) -> &[u8] {
        if let Held::Buffered(offset, length) = self.rows[row][column] {
            &self.buffer[offset + 4..][..length]
        } else {
            &[]
        }
    }

    fn datums(&self, row: usize) -> ([Datum; COLUMNS], [bool; COLUMNS]) {
        let datum = |held| match held {
            Held::Null => Datum::null(),
            Held::Value(datum) => datum,
            Held::Buffered(offset, _) => self.buffer[offset..].as_ptr().into(),
        };
        (self.rows[row].map(datum), self.rows[row].map(|held| matches!(held, Held::Null)))
    }

    pub fn flush(&mut self) {
        if self.rows.is_empty() {
            return;
        }
        // SAFETY: the table is open and locked throughout, and has as many columns as each row. The slots are emptied
        // before the memory of their rows goes.
        in_scratch_memory(|| unsafe {
            let table = pg_sys::table_open(relation(&self.table), pg_sys::RowExclusiveLock as i32);
            assert_eq!(
                (*(*table).rd_att).natts as usize,
                COLUMNS,
                "the columns of mysql_cdc.{} were changed",
                self.table
            );
            self.fill_slots(table);
            let count = self.rows.len() as i32;
            pg_sys::table_multi_insert(
                table,
                self.slots.as_mut_ptr(),
                count,
                pg_sys::GetCurrentCommandId(true),
                0,
                ptr::null_mut(),
            );
            process::as_role((*(*table).rd_rel).relowner, || self.index(table));
            for &slot in &self.slots[..self.rows.len()] {
                (*slot).tts_flags &= !(pg_sys::TTS_FLAG_SHOULDFREE as u16);
            }
            pg_sys::table_close(table, pg_sys::NoLock as i32);
        });
        self.rows.clear();
        self.buffer.clear();
        self.buffer.shrink_to(2 * FULL_BYTES);
    }

    /// A slot that owns its row is not made to copy it.
    unsafe fn fill_slots(&mut self, table: pg_sys::Relation) {
        unsafe {
            if self.slots.len() < self.rows.len() {
                let outer = pg_sys::MemoryContextSwitchTo(pg_sys::TopMemoryContext);
                let shape = self
                    .slots
                    .first()
                    .map_or_else(|| pg_sys::CreateTupleDescCopy((*table).rd_att), |&slot| (*slot).tts_tupleDescriptor);
                self.slots.resize_with(self.rows.len(), || {
                    pg_sys::MakeSingleTupleTableSlot(shape, &raw const pg_sys::TTSOpsHeapTuple)
                });
                pg_sys::MemoryContextSwitchTo(outer);
            }
            for row in 0..self.rows.len() {
                let (mut values, mut nulls) = self.datums(row);
                let tuple = pg_sys::heap_form_tuple((*table).rd_att, values.as_mut_ptr(), nulls.as_mut_ptr());
                pg_sys::ExecStoreHeapTuple(tuple, self.slots[row], true);
            }
        }
    }

    /// An index on plain columns is filled directly. The executor does the rest: users may add any index.
    unsafe fn index(&mut self, table: pg_sys::Relation) {
        unsafe {
            let target = &mut *pg_sys::palloc0(size_of::<pg_sys::ResultRelInfo>()).cast::<pg_sys::ResultRelInfo>();
            target.type_ = pg_sys::NodeTag::T_ResultRelInfo;
            pg_sys::InitResultRelInfo(target, table, 0, ptr::null_mut(), 0);
            pg_sys::ExecOpenIndices(target, false);
            let mut others = false;
            for at in 0..target.ri_NumIndices as usize {
                let (index, info) = (target.ri_IndexRelationDescs.add(at), *target.ri_IndexRelationInfo.add(at));
                let plain = (*info).ii_Expressions.is_null()
                    && (*info).ii_Predicate.is_null()
                    && (*info).ii_ExclusionOps.is_null();
                if plain && (*info).ii_ReadyForInserts && !(*info).ii_Unique && (*info).ii_Am == pg_sys::BTREE_AM_OID {
                    self.fill_index(table, *index, info);
                    pg_sys::index_close(index.replace(ptr::null_mut()), pg_sys::RowExclusiveLock as i32);
                } else {
                    others = true;
                }
            }
            if others {
                let state = pg_sys::CreateExecutorState();
                for &slot in &self.slots[..self.rows.len()] {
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
            for &slot in &self.slots[..self.rows.len()] {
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
            let mut order = Vec::from_iter(0..self.rows.len());
            order.sort_by_key(|&row| self.bytes(row, columns[0]));
            let (mut values, mut nulls) = (vec![Datum::null(); columns.len()], vec![false; columns.len()]);
            for row in order {
                let (slot, (row_values, row_nulls)) = (self.slots[row], self.datums(row));
                for (at, &column) in columns.iter().enumerate() {
                    (values[at], nulls[at]) = (row_values[column], row_nulls[column]);
                }
                let (address, unchecked) = (&raw mut (*slot).tts_tid, pg_sys::IndexUniqueCheck::UNIQUE_CHECK_NO);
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
            }
        }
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
