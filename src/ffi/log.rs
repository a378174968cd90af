//! The server's log, and what is kept out of it: passwords, and the values of rows.
//!
//! A function whose statement may hold a password calls [`hide_statement`]. A statement can fail before any function of
//! ours runs, so a hook also masks the passwords in every line on its way to the log.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr;

use client::secrets;
use pgrx::{pg_guard, pg_sys};

use super::{c_string, pg_string};
use crate::fault::REPORTER;

/// This is shown in place of a hidden statement.
static STAND_IN: &CStr = c"/* a statement for mysql_cdc, hidden because it may hold a password */";

unsafe extern "C-unwind" {
    fn errstart(level: c_int, domain: *const c_char) -> bool;
    fn errmsg_internal(format: *const c_char, ...) -> c_int;
}

thread_local! {
    static NEXT_HOOK: Cell<pg_sys::emit_log_hook_type> = const { Cell::new(None) };
    /// This holds the running statement without its passwords, for as long as Postgres may point to it.
    static MASKED_STATEMENT: RefCell<CString> = RefCell::default();
}

/// Installs the hook, so that each report passes [`censor`] on its way to the log.
pub fn guard() {
    // SAFETY: the hook is a guarded function, and calls the one that it displaces.
    NEXT_HOOK.set(unsafe { (&raw mut pg_sys::emit_log_hook).replace(Some(censor)) });
}

#[pg_guard]
unsafe extern "C-unwind" fn censor(report: *mut pg_sys::ErrorData) {
    // SAFETY: Postgres passes a valid report, and has switched to the memory in which it frees the report's texts.
    unsafe {
        let line = &mut *report;
        // A detail that is meant for a caller may name keys and values.
        let is_ours = !line.funcname.is_null() && CStr::from_ptr(line.funcname).to_bytes() == REPORTER.as_bytes();
        if is_ours && !line.detail.is_null() && pg_sys::MyBackendType == pg_sys::BackendType::B_BACKEND {
            line.detail_log = pg_string("Only the client is told, as it may hold values of rows.");
        }
        mask_passwords(line);
        if pg_sys::debug_query_string == STAND_IN.as_ptr() {
            // A hidden statement also shows in the contexts of its errors, and in the lines of
            // `log_min_duration_statement` and `auto_explain`, which are those that set `hide_stmt`.
            if line.hide_stmt {
                line.output_to_server = false;
            }
            line.hide_ctx = true;
            line.internalquery = ptr::null_mut();
        }
        if line.output_to_server
            && let Some(next) = NEXT_HOOK.get()
        {
            pg_sys::ffi::pg_guard_ffi_boundary(|| next(report));
        }
    }
}

/// A statement that cannot be parsed, or names an argument wrongly, is logged before any function of ours can hide it.
///
/// # Safety
/// The report's texts are null or valid C strings.
unsafe fn mask_passwords(line: &mut pg_sys::ErrorData) {
    let texts = [&mut line.message, &mut line.detail, &mut line.detail_log, &mut line.context, &mut line.internalquery];
    // A statement's parameters stand in another field than its text, so one field decides for all.
    // SAFETY: the caller vouches for the texts, and the running statement is null or a valid C string.
    let is_of_interest = unsafe {
        let all = texts.iter().map(|text| text.cast_const()).chain([pg_sys::debug_query_string]);
        all.filter(|text| !text.is_null()).any(|text| secrets::is_of_interest(CStr::from_ptr(text).to_bytes()))
    };
    if !is_of_interest {
        return;
    }
    for text in texts {
        // SAFETY: the caller vouches for the text.
        if let Some(masked) = unsafe { masked(*text) } {
            *text = pg_string(&masked);
        }
    }
    // SAFETY: the running statement is null or a valid C string, and `MASKED_STATEMENT` keeps its replacement alive.
    unsafe {
        if let Some(masked) = masked(pg_sys::debug_query_string) {
            MASKED_STATEMENT.set(c_string(&masked));
            pg_sys::debug_query_string = MASKED_STATEMENT.with_borrow(|text| text.as_ptr());
        }
    }
}

/// Returns the text with its passwords masked, or `None` if it holds none.
///
/// # Safety
/// `text` is null or a valid C string.
unsafe fn masked(text: *const c_char) -> Option<String> {
    if text.is_null() {
        return None;
    }
    // SAFETY: the caller vouches for the text.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    match secrets::mask(&text) {
        Cow::Owned(masked) => Some(masked),
        Cow::Borrowed(_) => None,
    }
}

/// Keeps the running statement, which may hold a password, out of the log and `pg_stat_activity` from here on.
pub fn hide_statement() {
    // SAFETY: the text is static, and Postgres sets the pointer anew for each statement.
    unsafe {
        pg_sys::debug_query_string = STAND_IN.as_ptr();
        pg_sys::pgstat_report_activity(pg_sys::BackendState::STATE_RUNNING, STAND_IN.as_ptr());
    }
}

/// Writes a line of level ERROR to the server's log, and goes on.
pub fn error(message: &str) {
    // SAFETY: the report is emitted and discarded in place of `errfinish`, which would jump.
    unsafe {
        if errstart(pg_sys::PGERROR as c_int, ptr::null()) {
            errmsg_internal(c"%s".as_ptr(), c_string(message).as_ptr());
            pg_sys::EmitErrorReport();
            pg_sys::FlushErrorState();
        }
    }
}
