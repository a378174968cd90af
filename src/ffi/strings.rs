//! Converts between Rust's strings and C's.

use std::ffi::{CStr, CString, c_char};

use pgrx::pg_sys;

/// Postgres's strings hold no NUL, so each one becomes U+FFFD.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{FFFD}")).unwrap_or_default()
}

/// Copies the text into the current memory context.
pub fn pg_string(text: &str) -> *mut c_char {
    // SAFETY: the argument is a valid C string.
    unsafe { pg_sys::pstrdup(c_string(text).as_ptr()) }
}

/// Copies a C string. Bytes that are not UTF-8 become U+FFFD.
///
/// # Safety
/// `text` is a valid C string.
pub unsafe fn rust_string(text: *const c_char) -> String {
    // SAFETY: the caller vouches for `text`.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}
