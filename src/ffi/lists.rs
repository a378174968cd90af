//! Reads and makes Postgres's lists. The empty list, NIL, is a null pointer.

use std::ptr;

use pgrx::pg_sys::{self, List};

/// Returns the pointers in a list.
///
/// # Safety
/// `list` is NIL, or a list of pointers to `T`.
pub unsafe fn pointers<T>(list: *mut List) -> Vec<*mut T> {
    // SAFETY: the caller vouches for the list, and for the member of the union that its cells use.
    unsafe { cells(list).iter().map(|cell| cell.ptr_value.cast()).collect() }
}

/// Returns the integers in a list.
///
/// # Safety
/// `list` is NIL, or a list of integers.
pub unsafe fn integers(list: *mut List) -> Vec<i32> {
    // SAFETY: the caller vouches for the list, and for the member of the union that its cells use.
    unsafe { cells(list).iter().map(|cell| cell.int_value).collect() }
}

/// # Safety
/// `list` is NIL or a list, and is not changed while the slice is in use.
unsafe fn cells<'a>(list: *mut List) -> &'a [pg_sys::ListCell] {
    if list.is_null() {
        return &[];
    }
    // SAFETY: a list that is not NIL has `length` cells at `elements`.
    unsafe { std::slice::from_raw_parts((*list).elements, (*list).length as usize) }
}

/// Makes a list in the current memory context.
pub fn of_pointers<T>(items: impl IntoIterator<Item = *mut T>) -> *mut List {
    let mut list = ptr::null_mut();
    for item in items {
        // SAFETY: the list is NIL or a list of pointers, and `lappend` does not follow the new one.
        list = unsafe { pg_sys::lappend(list, item.cast()) };
    }
    list
}

/// Makes a list in the current memory context.
pub fn of_integers(items: impl IntoIterator<Item = i32>) -> *mut List {
    let mut list = ptr::null_mut();
    for item in items {
        // SAFETY: the list is NIL or a list of integers.
        list = unsafe { pg_sys::lappend_int(list, item) };
    }
    list
}
