//! The table of callbacks that Postgres asks a foreign data wrapper for.

use std::ptr;

use pgrx::pg_sys::{self, Datum};

use super::{analyze, execute, import, plan};
use crate::ffi::datum::{Cell, Made};

/// Returns the result of the wrapper's handler. There are no callbacks for writing, so Postgres refuses it.
pub fn routine() -> Cell<'static> {
    // SAFETY: the node is zeroed, which leaves the other callbacks unset.
    let routine = unsafe { &mut *pg_sys::palloc0(size_of::<pg_sys::FdwRoutine>()).cast::<pg_sys::FdwRoutine>() };
    routine.type_ = pg_sys::NodeTag::T_FdwRoutine;
    routine.GetForeignRelSize = Some(plan::size);
    routine.GetForeignPaths = Some(plan::paths);
    routine.GetForeignPlan = Some(plan::plan);
    routine.BeginForeignScan = Some(execute::begin);
    routine.IterateForeignScan = Some(execute::iterate);
    routine.ReScanForeignScan = Some(execute::rescan);
    routine.EndForeignScan = Some(execute::end);
    routine.ExplainForeignScan = Some(execute::explain);
    routine.AnalyzeForeignTable = Some(analyze::analyze);
    routine.ImportForeignSchema = Some(import::import_schema);
    Cell::Made(Made(Datum::from(ptr::from_mut(routine))))
}
