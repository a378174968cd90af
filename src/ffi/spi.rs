//! Runs SQL. Each statement is planned once for the process, and takes its values as parameters.

use std::cell::RefCell;
use std::ffi::c_char;

use pgrx::pg_sys::{self, Datum, Oid};
use rustc_hash::FxHashMap;

use super::c_string;
use super::datum::{Cell, content_of};

thread_local! {
    static PLANS: RefCell<FxHashMap<&'static str, pg_sys::SPIPlanPtr>> = RefCell::default();
}

fn type_of(cell: &Cell<'_>) -> Oid {
    match cell {
        Cell::Bool(_) => pg_sys::BOOLOID,
        Cell::Char(_) => pg_sys::CHAROID,
        Cell::Int(_) => pg_sys::INT4OID,
        Cell::BigInt(_) => pg_sys::INT8OID,
        Cell::Time(_) => pg_sys::TIMESTAMPTZOID,
        Cell::Null | Cell::Made(_) | Cell::Text(_) => pg_sys::TEXTOID,
        Cell::Bytes(_) => pg_sys::BYTEAOID,
        Cell::Texts(_) => pg_sys::TEXTARRAYOID,
    }
}

/// Returns the first column of the first row, which must be of a variable-length type. A statement always gets
/// arguments of the same types; a NULL is a `text`.
pub fn query(sql: &'static str, arguments: &[Cell<'_>]) -> Option<Vec<u8>> {
    // SAFETY: the arrays have one element for each argument. The result is copied before `SPI_finish` frees it.
    unsafe {
        pg_sys::SPI_connect();
        let plan = PLANS.with_borrow(|plans| plans.get(sql).copied()).unwrap_or_else(|| {
            let mut types: Vec<_> = arguments.iter().map(type_of).collect();
            let plan = pg_sys::SPI_prepare(c_string(sql).as_ptr(), types.len() as i32, types.as_mut_ptr());
            pg_sys::SPI_keepplan(plan);
            PLANS.with_borrow_mut(|plans| plans.insert(sql, plan));
            plan
        });
        let pair = |datum: Option<Datum>| {
            (datum.unwrap_or(Datum::null()), if datum.is_some() { b' ' } else { b'n' } as c_char)
        };
        let (mut values, nulls): (Vec<_>, Vec<_>) = arguments.iter().map(Cell::datum).map(pair).unzip();
        let status = pg_sys::SPI_execute_plan(plan, values.as_mut_ptr(), nulls.as_ptr(), false, 0);
        assert!(status > 0, "SPI refused a statement with code {status}");
        let result = pg_sys::SPI_tuptable.as_ref().filter(|rows| rows.numvals > 0).and_then(|rows| {
            let mut null = pg_sys::get_typlen(pg_sys::SPI_gettypeid(rows.tupdesc, 1)) != -1;
            let datum = (!null).then(|| pg_sys::SPI_getbinval(*rows.vals, rows.tupdesc, 1, &mut null));
            datum.filter(|_| !null).map(|datum| content_of(datum).into_owned())
        });
        pg_sys::SPI_finish();
        result
    }
}

pub fn text(sql: &'static str, arguments: &[Cell<'_>]) -> Option<String> {
    query(sql, arguments).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}
