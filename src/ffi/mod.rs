//! Safe wrappers round Postgres's C interface, and all the `unsafe` of this crate.
//!
//! What makes the calls sound in general: they are made on the main thread only, which pgrx checks; pgrx turns a
//! Postgres error into a panic, and back again at our entry points; and a wrapper that owns a Postgres resource lives
//! within one call from Postgres, or one transaction of the worker. While a panic unwinds, such a wrapper leaves its
//! resource to the abort that follows. Each `unsafe` block says what else it relies on.

mod btree;
pub mod call;
pub mod catalog;
pub mod datum;
pub mod entry;
#[cfg(all(feature = "pg15", target_os = "linux"))]
mod extend;
pub mod insert;
pub mod leaves;
pub mod log;
pub mod process;
pub mod scan;
pub mod settings;
pub mod shared;
pub mod spi;
pub mod statement;
pub mod transaction;
mod tuples;

use std::ffi::{CStr, CString, c_char};

use pgrx::pg_sys;

/// Postgres's strings hold no NUL.
fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{FFFD}")).unwrap_or_default()
}

/// A copy in the current memory context.
fn pg_string(text: &str) -> *mut c_char {
    // SAFETY: the argument is a valid C string.
    unsafe { pg_sys::pstrdup(c_string(text).as_ptr()) }
}

/// # Safety
/// `text` is a valid C string.
unsafe fn rust_string(text: *const c_char) -> String {
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// The pointers in a list.
///
/// # Safety
/// `list` is NIL, or a list of pointers to `T`.
unsafe fn items<T>(list: *mut pg_sys::List) -> Vec<*mut T> {
    unsafe { cells(list).iter().map(|cell| cell.ptr_value.cast()).collect() }
}

/// # Safety
/// `list` is NIL or a list, and is not changed while the slice is in use.
unsafe fn cells<'a>(list: *mut pg_sys::List) -> &'a [pg_sys::ListCell] {
    unsafe { list.as_ref().map_or(&[], |list| std::slice::from_raw_parts(list.elements, list.length as usize)) }
}

/// Frees all that `work` allocates in Postgres's memory.
fn in_scratch_memory<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the context is a child of the current one, so an abort frees it too.
    unsafe {
        let scratch = pg_sys::AllocSetContextCreateInternal(
            pg_sys::CurrentMemoryContext,
            c"mysql_cdc".as_ptr(),
            0,
            8 << 10,
            8 << 20,
        );
        let outer = pg_sys::MemoryContextSwitchTo(scratch);
        let result = work();
        pg_sys::MemoryContextSwitchTo(outer);
        pg_sys::MemoryContextDelete(scratch);
        result
    }
}
