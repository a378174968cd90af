//! The callbacks for `ANALYZE`, which sample a foreign table's rows.

use pgrx::pg_guard;
use pgrx::pg_sys::{self, Datum};

use super::execute::next_row;
use super::table::describe;
use crate::fault::Reportable;
use crate::fdw::access::ScanOrder;
use crate::fdw::dispatch::ScanRequest;
use crate::fdw::scan::Moments;
use crate::ffi::in_scratch_memory;
use crate::ffi::process::check_interrupts;

/// After this many rows, their memory is freed and interrupts are answered.
pub const ROWS_PER_STEP: usize = 1000;

/// Tells Postgres that the table can be analysed, and by which function.
#[pg_guard]
pub unsafe extern "C-unwind" fn analyze(
    _table: pg_sys::Relation,
    sampler: *mut pg_sys::AcquireSampleRowsFunc,
    pages: *mut pg_sys::BlockNumber,
) -> bool {
    // SAFETY: both are the caller's variables.
    unsafe {
        *sampler = Some(sample);
        *pages = 1;
    }
    true
}

/// Keeps a fair sample of the rows in one pass, by reservoir sampling. Returns the size of the sample.
#[pg_guard]
unsafe extern "C-unwind" fn sample(
    table: pg_sys::Relation,
    _log_level: i32,
    rows: *mut pg_sys::HeapTuple,
    wanted: i32,
    total_rows: *mut f64,
    dead_rows: *mut f64,
) -> i32 {
    // SAFETY: `rows` has room for `wanted`, and only a place that was filled is freed. Each kept row is made in the
    // caller's memory context, from as many values as the table has columns.
    unsafe {
        let foreign = describe((*table).rd_id);
        let width = foreign.columns.len();
        let needed = (0..width).filter(|&attribute| Some(attribute) != foreign.moment_attribute()).collect();
        let request = ScanRequest::new(&foreign, Moments::default(), needed, ScanOrder::ANY);
        let mut scan = request.open(foreign.into()).unwrap_or_else(|error| error.raise());
        scan.restrict(Vec::new());
        let mut values = vec![Datum::null(); width];
        let mut nulls = vec![true; width];
        let reservoir = std::slice::from_raw_parts_mut(rows, wanted as usize);
        let callers_memory = pg_sys::CurrentMemoryContext;
        let mut seen = 0;

        // A step returns whether rows may be left.
        let mut step = || {
            for _ in 0..ROWS_PER_STEP {
                if !next_row(scan.as_mut(), &mut values, &mut nulls) {
                    return false;
                }
                let is_full = seen >= reservoir.len();
                let place = if is_full { fastrand::usize(..=seen) } else { seen };
                if let Some(kept) = reservoir.get_mut(place) {
                    if is_full {
                        pg_sys::heap_freetuple(*kept);
                    }
                    let scratch = pg_sys::MemoryContextSwitchTo(callers_memory);
                    *kept = pg_sys::heap_form_tuple((*table).rd_att, values.as_mut_ptr(), nulls.as_mut_ptr());
                    pg_sys::MemoryContextSwitchTo(scratch);
                }
                seen += 1;
            }
            true
        };
        while in_scratch_memory(&mut step) {
            check_interrupts();
        }
        *total_rows = seen as f64;
        *dead_rows = 0.0;
        seen.min(reservoir.len()) as i32
    }
}
