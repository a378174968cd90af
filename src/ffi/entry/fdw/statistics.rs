//! Gives the planner statistics for the columns of a foreign table that has not been analyzed.

use std::cell::Cell;
use std::ptr;

use engine::query::sample::ColumnSpread;
use pgrx::pg_sys::{self, AttrNumber, Datum, PlannerInfo, RangeTblEntry, VariableStatData};
use pgrx::{IntoDatum, pg_guard};

use super::clauses::estimate_of;
use super::plan;

thread_local! {
    static NEXT_HOOK: Cell<pg_sys::get_relation_stats_hook_type> = const { Cell::new(None) };
}

/// Installs the hook.
pub fn supply_statistics() {
    // SAFETY: the hook is a guarded function, and calls the one that it displaces.
    NEXT_HOOK.set(unsafe { (&raw mut pg_sys::get_relation_stats_hook).replace(Some(find_statistics)) });
}

#[pg_guard]
unsafe extern "C-unwind" fn find_statistics(
    root: *mut PlannerInfo,
    entry: *mut RangeTblEntry,
    number: AttrNumber,
    found: *mut VariableStatData,
) -> bool {
    // SAFETY: the planner passes its own nodes, and frees the row with the function that it is given.
    unsafe {
        // The cost estimates of some indexes pass `found` with nothing filled in. A foreign table has no index.
        let is_foreign = (*entry).relkind as u8 == pg_sys::RELKIND_FOREIGN_TABLE;
        let spread = if is_foreign { guess(root, entry, number, &*found) } else { None };
        let Some(spread) = spread else {
            let call = |next: unsafe extern "C-unwind" fn(_, _, _, _) -> bool| {
                pg_sys::ffi::pg_guard_ffi_boundary(|| next(root, entry, number, found))
            };
            return NEXT_HOOK.get().is_some_and(call);
        };
        (*found).statsTuple = statistics_row(spread);
        (*found).freefunc = Some(free_row);
        true
    }
}

/// # Safety
/// The pointers are the planner's, and `found.rel` is null or its node.
unsafe fn guess(
    root: *mut PlannerInfo,
    entry: *mut RangeTblEntry,
    number: AttrNumber,
    found: &VariableStatData,
) -> Option<ColumnSpread> {
    // SAFETY: a table has an estimate only once this wrapper's `size` has run for it.
    unsafe {
        let table = found.rel.as_ref().filter(|table| !table.fdw_private.is_null() && table.relid != 0)?;
        let size = table.fdwroutine.as_ref()?.GetForeignRelSize?;
        let own_size: unsafe extern "C-unwind" fn(_, _, _) = plan::size;
        // Within a subquery, the node is that of the subquery as a whole.
        let is_of_entry = (table.relid as i32) < (*root).simple_rel_array_size
            && *(*root).simple_rte_array.add(table.relid as usize) == entry;
        if !ptr::fn_addr_eq(size, own_size) || !is_of_entry || is_analyzed((*entry).relid, number) {
            return None;
        }
        let spread = estimate_of(table).spread.as_ref()?(usize::try_from(number - 1).ok()?)?;
        // As `ANALYZE` does, this gives many distinct values as a negative share of the rows.
        let share = (spread.distinct_values / table.tuples).min(1.0);
        Some(if share > 0.1 && spread.distinct_values > 1.0 {
            ColumnSpread { distinct_values: -share, ..spread }
        } else {
            spread
        })
    }
}

fn is_analyzed(table: pg_sys::Oid, number: AttrNumber) -> bool {
    let cache = pg_sys::SysCacheIdentifier::STATRELATTINH as i32;
    // SAFETY: the keys are those of that cache.
    unsafe { pg_sys::SearchSysCacheExists(cache, table.into(), Datum::from(number), false.into(), Datum::null()) }
}

/// Makes a row of `pg_statistic` that has no list of values.
fn statistics_row(spread: ColumnSpread) -> pg_sys::HeapTuple {
    const WIDTH: usize = pg_sys::Natts_pg_statistic as usize;
    let place = |number: u32| number as usize - 1;
    let mut values = [Datum::null(); WIDTH];
    let mut nulls = [false; WIDTH];
    nulls[place(pg_sys::Anum_pg_statistic_stanumbers1)..].fill(true);
    for (number, value) in [
        (pg_sys::Anum_pg_statistic_stanullfrac, spread.null_share),
        (pg_sys::Anum_pg_statistic_stadistinct, spread.distinct_values),
    ] {
        values[place(number)] = (value as f32).into_datum().unwrap_or(Datum::null());
    }
    // SAFETY: there is a value for each column, and zero is one of each type that is passed by value.
    unsafe {
        let catalog = pg_sys::table_open(pg_sys::StatisticRelationId, pg_sys::AccessShareLock as i32);
        let row = pg_sys::heap_form_tuple((*catalog).rd_att, values.as_mut_ptr(), nulls.as_mut_ptr());
        pg_sys::table_close(catalog, pg_sys::AccessShareLock as i32);
        row
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn free_row(row: pg_sys::HeapTuple) {
    // SAFETY: the row is one that `statistics_row` made.
    unsafe { pg_sys::heap_freetuple(row) }
}
