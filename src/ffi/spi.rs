//! Runs SQL. Each statement is planned once for the process, and takes its values as parameters.

use std::cell::RefCell;
use std::ffi::c_char;

use pgrx::pg_sys::{self, Datum, Oid};
use rustc_hash::FxHashMap;

use super::c_string;
use super::datum::{Cell, content_of};

/// SPI marks each parameter with one of these two letters.
const NULL: c_char = b'n' as c_char;
const NOT_NULL: c_char = b' ' as c_char;
/// This is the `typlen` of a type of variable length.
const VARIABLE_LENGTH: i16 = -1;

thread_local! {
    static PLANS: RefCell<FxHashMap<&'static str, pg_sys::SPIPlanPtr>> = RefCell::default();
}

fn type_of(cell: &Cell<'_>) -> Oid {
    match cell {
        Cell::Bool(_) => pg_sys::BOOLOID,
        Cell::Char(_) => pg_sys::CHAROID,
        Cell::Int(_) => pg_sys::INT4OID,
        Cell::BigInt(_) => pg_sys::INT8OID,
        Cell::Double(_) => pg_sys::FLOAT8OID,
        Cell::Time(_) => pg_sys::TIMESTAMPTZOID,
        Cell::Null | Cell::Made(_) | Cell::Text(_) => pg_sys::TEXTOID,
        Cell::Bytes(_) => pg_sys::BYTEAOID,
        Cell::Texts(_) => pg_sys::TEXTARRAYOID,
    }
}

/// Runs a statement, and returns the content of the first column of its first row. Returns `None` if there is no row, or
/// if that value is NULL or not of a variable-length type.
///
/// A statement must always get arguments of the same types. A NULL counts as a `text`.
pub fn query(sql: &'static str, arguments: &[Cell<'_>]) -> Option<Vec<u8>> {
    // SAFETY: the arrays have one element for each argument. The result is copied before `SPI_finish` frees it.
    unsafe {
        pg_sys::SPI_connect();
        let plan = plan_of(sql, arguments);
        let mut values = Vec::with_capacity(arguments.len());
        let mut nulls = Vec::with_capacity(arguments.len());
        for argument in arguments {
            let datum = argument.datum();
            values.push(datum.unwrap_or(Datum::null()));
            nulls.push(if datum.is_some() { NOT_NULL } else { NULL });
        }
        let status = pg_sys::SPI_execute_plan(plan, values.as_mut_ptr(), nulls.as_ptr(), false, 0);
        assert!(status > 0, "SPI refused a statement with code {status}");
        let result = first_value();
        pg_sys::SPI_finish();
        result
    }
}

/// Returns the statement's plan, which is made at its first use.
///
/// # Safety
/// SPI is connected.
unsafe fn plan_of(sql: &'static str, arguments: &[Cell<'_>]) -> pg_sys::SPIPlanPtr {
    if let Some(plan) = PLANS.with_borrow(|plans| plans.get(sql).copied()) {
        return plan;
    }
    let mut types: Vec<_> = arguments.iter().map(type_of).collect();
    // SAFETY: Postgres copies the text and the types, and `SPI_keepplan` makes the plan outlive the connection.
    unsafe {
        let plan = pg_sys::SPI_prepare(c_string(sql).as_ptr(), types.len() as i32, types.as_mut_ptr());
        pg_sys::SPI_keepplan(plan);
        PLANS.with_borrow_mut(|plans| plans.insert(sql, plan));
        plan
    }
}

/// # Safety
/// SPI is connected, and has just run a statement.
unsafe fn first_value() -> Option<Vec<u8>> {
    // SAFETY: the value is read only if there is a row, and its type is of variable length.
    unsafe {
        let rows = pg_sys::SPI_tuptable.as_ref()?;
        if rows.numvals == 0 || pg_sys::get_typlen(pg_sys::SPI_gettypeid(rows.tupdesc, 1)) != VARIABLE_LENGTH {
            return None;
        }
        let mut is_null = false;
        let datum = pg_sys::SPI_getbinval(*rows.vals, rows.tupdesc, 1, &mut is_null);
        if is_null { None } else { Some(content_of(datum).into_owned()) }
    }
}

/// Does what [`query`] does, for a statement that returns text.
pub fn text(sql: &'static str, arguments: &[Cell<'_>]) -> Option<String> {
    query(sql, arguments).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}
