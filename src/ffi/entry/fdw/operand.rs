//! Turns the datums that a key is compared with into the operands of `fdw::pushdown`.

use std::ptr;

use pgrx::pg_sys::{self, Datum, Oid};

use super::plan_data::KeyComparison;
use crate::fdw::pushdown::Operand;
use crate::ffi::datum::{content_of, time_of};
use crate::ffi::rust_string;

/// Returns the operands of a comparison, given the value of its expression. NULL passes no comparison, and gives none.
///
/// # Safety
/// `value` has the type `kind`, and the comparison is one that the planner found.
pub unsafe fn of_comparison(comparison: KeyComparison, value: Option<Datum>, kind: Oid) -> Vec<Operand> {
    // SAFETY: the expression of a comparison with a list is an array, and the collation is the clause's own.
    unsafe {
        match value {
            None => Vec::new(),
            Some(array) if comparison.is_array => of_array(array, comparison.collation),
            Some(datum) => vec![of_value(datum, kind, comparison.collation)],
        }
    }
}

/// # Safety
/// `datum` is a value of the type `kind`. If that is text, `collation` exists.
unsafe fn of_value(datum: Datum, kind: Oid, collation: Oid) -> Operand {
    // SAFETY: each arm reads the datum as the type that it has matched.
    unsafe {
        match kind {
            pg_sys::INT2OID => Operand::Integer((datum.value() as i16).into()),
            pg_sys::INT4OID => Operand::Integer((datum.value() as i32).into()),
            pg_sys::INT8OID => Operand::Integer(datum.value() as i64),
            pg_sys::NUMERICOID => Operand::Decimal(print(datum, kind)),
            pg_sys::TEXTOID | pg_sys::VARCHAROID if pg_sys::get_collation_isdeterministic(collation) => Operand::Text {
                text: String::from_utf8_lossy(&content_of(datum)).into_owned(),
                orders_by_bytes: orders_by_bytes(collation),
            },
            pg_sys::BYTEAOID => Operand::Bytes(content_of(datum).into_owned()),
            pg_sys::UUIDOID => Operand::Uuid(print(datum, kind)),
            pg_sys::DATEOID => Operand::Date(datum.value() as i32),
            pg_sys::TIMESTAMPOID => Operand::Timestamp(time_of(datum)),
            pg_sys::TIMESTAMPTZOID => Operand::Instant(time_of(datum)),
            _ => Operand::Other,
        }
    }
}

/// Returns an operand for each element that is not NULL.
///
/// # Safety
/// `datum` is an array. If it holds text, `collation` exists.
unsafe fn of_array(datum: Datum, collation: Oid) -> Vec<Operand> {
    // SAFETY: the array is taken apart by the layout of its own element type, into `count` values and flags.
    unsafe {
        let array = pg_sys::pg_detoast_datum(datum.cast_mut_ptr()).cast::<pg_sys::ArrayType>();
        let kind = (*array).elemtype;
        let mut length = 0;
        let mut by_value = false;
        let mut align = 0;
        pg_sys::get_typlenbyvalalign(kind, &mut length, &mut by_value, &mut align);
        let mut values = ptr::null_mut();
        let mut nulls = ptr::null_mut();
        let mut count = 0;
        pg_sys::deconstruct_array(array, kind, length.into(), by_value, align, &mut values, &mut nulls, &mut count);
        let present = (0..count as usize).filter(|&index| !*nulls.add(index));
        present.map(|index| of_value(*values.add(index), kind, collation)).collect()
    }
}

/// # Safety
/// `datum` is a value of the type `kind`.
unsafe fn print(datum: Datum, kind: Oid) -> String {
    let mut function = Oid::INVALID;
    let mut is_varlena = false;
    // SAFETY: the datum goes to its own type's output function, which returns a C string.
    unsafe {
        pg_sys::getTypeOutputInfo(kind, &mut function, &mut is_varlena);
        rust_string(pg_sys::OidOutputFunctionCall(function, datum))
    }
}

/// Says whether a collation is certain to order text by its bytes. Only `C` and its synonyms promise that.
///
/// # Safety
/// The collation exists.
unsafe fn orders_by_bytes(collation: Oid) -> bool {
    if collation == pg_sys::DEFAULT_COLLATION_OID {
        return database_orders_by_bytes();
    }
    // SAFETY: a collation that exists has a name.
    let name = unsafe { rust_string(pg_sys::get_collation_name(collation)) };
    matches!(name.as_str(), "C" | "POSIX" | "ucs_basic")
}

fn database_orders_by_bytes() -> bool {
    const LIBC_PROVIDER: u8 = b'c';
    // SAFETY: the row is that of this session's database, and is released after its last use.
    unsafe {
        let cache = pg_sys::SysCacheIdentifier::DATABASEOID as i32;
        let row = pg_sys::SearchSysCache1(cache, pg_sys::MyDatabaseId.into());
        let provider = (*pg_sys::GETSTRUCT(row).cast::<pg_sys::FormData_pg_database>()).datlocprovider as u8;
        let mut is_null = false;
        let locale = pg_sys::SysCacheGetAttr(cache, row, pg_sys::Anum_pg_database_datcollate as i16, &mut is_null);
        let by_bytes = provider == LIBC_PROVIDER && !is_null && matches!(&*content_of(locale), b"C" | b"POSIX");
        pg_sys::ReleaseSysCache(row);
        by_bytes
    }
}
