//! A worker's own transactions, and the ends of a backend's.

use std::ffi::c_void;

use pgrx::{pg_guard, pg_sys};

/// Starts a transaction in a background worker, unless one is open.
pub fn begin() {
    // SAFETY: the snapshot is popped by `commit`, or by an abort.
    unsafe {
        if !pg_sys::IsTransactionState() {
            pg_sys::SetCurrentStatementStartTimestamp();
            pg_sys::StartTransactionCommand();
            pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        }
    }
}

/// Commits the worker's transaction, if one is open.
pub fn commit() {
    // SAFETY: a worker's transaction was started by `begin`, which pushed the snapshot that is popped here.
    unsafe {
        if pg_sys::IsTransactionState() {
            pg_sys::PopActiveSnapshot();
            pg_sys::CommitTransactionCommand();
            // The statistics tell autovacuum what was written.
            pg_sys::pgstat_report_stat(false);
        }
    }
}

/// Within a worker's transaction, lets go of the rows that only its first snapshot could see.
pub fn refresh_snapshot() {
    // SAFETY: this replaces the snapshot that `begin` pushed.
    unsafe {
        pg_sys::PopActiveSnapshot();
        pg_sys::InvalidateCatalogSnapshot();
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
    }
}

/// Lets the snapshots that are taken from now on see all that this transaction has written.
pub fn show_own_writes() {
    // SAFETY: the call does nothing unless the present command has written.
    unsafe { pg_sys::CommandCounterIncrement() }
}

/// Has the WAL writer flush what this transaction has written so far, so that the commit has little to wait for.
pub fn flush_in_background() {
    // SAFETY: the position is the end of a record that this process has inserted, or zero.
    unsafe { pg_sys::XLogSetAsyncXactLSN(pg_sys::XactLastRecEnd) }
}

/// Rolls back the worker's transaction, if one is open.
pub fn abort() {
    // SAFETY: the call is allowed with or without a transaction.
    unsafe { pg_sys::AbortOutOfAnyTransaction() }
}

/// Has `ended` called, with whether it committed, as each transaction of this backend ends. It must not fail.
pub fn at_each_end(ended: fn(bool)) {
    #[pg_guard]
    unsafe extern "C-unwind" fn callback(event: pg_sys::XactEvent::Type, ended: *mut c_void) {
        use pg_sys::XactEvent::*;
        // SAFETY: the pointer was made from such a function below.
        let ended = unsafe { std::mem::transmute::<*mut c_void, fn(bool)>(ended) };
        if matches!(event, XACT_EVENT_COMMIT | XACT_EVENT_ABORT | XACT_EVENT_PREPARE) {
            ended(event == XACT_EVENT_COMMIT);
        }
    }
    // SAFETY: the callback is a guarded function.
    unsafe { pg_sys::RegisterXactCallback(Some(callback), ended as *mut c_void) }
}
