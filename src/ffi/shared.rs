//! The shared memory in which backends, the launcher and the workers meet.
//!
//! It is small enough to come out of the spare room that Postgres leaves, so the library need not be preloaded.

use std::cell::Cell;
use std::ptr;

use pgrx::{pg_guard, pg_sys};

const REPORT_BYTES: usize = 2000;
const MAX_SLOTS: usize = 256;
/// The number of `AddinShmemInitLock` among Postgres's own locks.
const ADDIN_LOCK: usize = 21;

#[repr(C)]
pub struct Header {
    pub launcher: i32,
    /// Counts the requests to all workers.
    pub requests: u64,
}

/// All zeroes is a free slot.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Slot {
    pub database: u32,
    pub job: i32,
    /// Of a sink: its source, whose worker wakes this one.
    pub follows: i32,
    /// 0 while no worker runs.
    pub pid: i32,
    pub requested: u64,
    pub served: u64,
    /// Microseconds since 1970.
    pub heartbeat: i64,
    pub report_length: usize,
    pub report: [u8; REPORT_BYTES],
}

impl Slot {
    pub const FREE: Self = Self {
        database: 0,
        job: 0,
        follows: 0,
        pid: 0,
        requested: 0,
        served: 0,
        heartbeat: 0,
        report_length: 0,
        report: [0; REPORT_BYTES],
    };
}

thread_local! {
    static ADDRESS: Cell<*mut Header> = const { Cell::new(ptr::null_mut()) };
    static NEXT_HOOK: Cell<pg_sys::shmem_request_hook_type> = const { Cell::new(None) };
}

/// More than there can be workers, so that a source that waits for one can say so.
fn slots() -> usize {
    // SAFETY: the setting is fixed at the server's start.
    (2 * unsafe { pg_sys::max_worker_processes } as usize + 2).min(MAX_SLOTS)
}

fn size() -> usize {
    size_of::<Header>() + slots() * size_of::<Slot>()
}

pub fn reserve() {
    #[pg_guard]
    unsafe extern "C-unwind" fn request() {
        // SAFETY: this is the hook in which space may be requested.
        unsafe {
            NEXT_HOOK.get().into_iter().for_each(|next| next());
            pg_sys::RequestAddinShmemSpace(size());
        }
    }
    // SAFETY: the postmaster has one thread.
    NEXT_HOOK.set(unsafe { (&raw mut pg_sys::shmem_request_hook).replace(Some(request)) });
}

/// `work` runs under a lock, so it must be brief, and must not call this again.
pub fn with<T>(work: impl FnOnce(&mut Header, &mut [Slot]) -> T) -> T {
    // SAFETY: the memory has `size()` bytes, in which all zeroes are valid, and the lock makes the references unique.
    unsafe {
        let lock = &raw mut (*pg_sys::MainLWLockArray.add(ADDIN_LOCK)).lock;
        pg_sys::LWLockAcquire(lock, pg_sys::LWLockMode::LW_EXCLUSIVE);
        if ADDRESS.get().is_null() {
            let mut found = false;
            let address = pg_sys::ShmemInitStruct(c"mysql_cdc".as_ptr(), size(), &mut found);
            if !found {
                address.cast::<u8>().write_bytes(0, size());
            }
            ADDRESS.set(address.cast());
        }
        let header = ADDRESS.get();
        let result = work(&mut *header, std::slice::from_raw_parts_mut(header.add(1).cast(), slots()));
        pg_sys::LWLockRelease(lock);
        result
    }
}
