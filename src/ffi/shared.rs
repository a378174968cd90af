//! The shared memory in which backends, the launcher and the workers meet.
//!
//! It is small enough to come out of the spare room that Postgres leaves, so the library need not be preloaded.

use std::cell::Cell;
use std::ptr;

use pgrx::{pg_guard, pg_sys};

/// This stands in a field for a process ID while there is no such process.
pub const NO_PROCESS: i32 = 0;

const REPORT_BYTES: usize = 2000;
/// Without preloading, only this many slots fit in the shared memory that Postgres has to spare.
const SLOTS_IN_SPARE_ROOM: usize = 24;
const SLOTS_WHEN_PRELOADED: usize = 512;
/// This is the number of `AddinShmemInitLock` among Postgres's own locks.
const ADDIN_LOCK: usize = 21;

/// The start of the shared memory. The slots follow it.
#[repr(C)]
pub struct SharedHeader {
    pub launcher_pid: i32,
    /// This counts the requests to all workers.
    pub requests: u64,
}

/// What the registry holds for one source or sink. A slot of all zeroes is free.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct SharedSlot {
    pub database: u32,
    pub job: i32,
    /// A sink has its source here, whose worker wakes this one.
    pub follows: i32,
    pub pid: i32,
    pub is_copying: bool,
    /// Whether a sink's source has committed since the sink's last turn began.
    pub has_news: bool,
    /// A sink's turn began at this time, and is 0 between turns.
    pub turn_began: i64,
    /// These are the numbers of the newest request, and of the newest one that was served.
    pub requested: u64,
    pub served: u64,
    /// The time of the last heartbeat is in microseconds since 1970.
    pub heartbeat: i64,
    /// The first `report_length` bytes of `report` are the worker's report, as JSON.
    pub report_length: usize,
    pub report: [u8; REPORT_BYTES],
}

impl SharedSlot {
    pub const FREE: Self = Self {
        database: 0,
        job: 0,
        follows: 0,
        pid: 0,
        is_copying: false,
        has_news: false,
        turn_began: 0,
        requested: 0,
        served: 0,
        heartbeat: 0,
        report_length: 0,
        report: [0; REPORT_BYTES],
    };

    pub fn is_free(&self) -> bool {
        self.database == 0
    }
}

thread_local! {
    /// This is null until the process has attached to the shared memory.
    static ADDRESS: Cell<*mut SharedHeader> = const { Cell::new(ptr::null_mut()) };
    static NEXT_HOOK: Cell<pg_sys::shmem_request_hook_type> = const { Cell::new(None) };
}

fn slot_count() -> usize {
    if super::process::is_preloaded() { SLOTS_WHEN_PRELOADED } else { SLOTS_IN_SPARE_ROOM }
}

fn size() -> usize {
    size_of::<SharedHeader>() + slot_count() * size_of::<SharedSlot>()
}

/// Asks Postgres to set the memory aside. This is possible only while the library is being preloaded.
pub fn reserve() {
    #[pg_guard]
    unsafe extern "C-unwind" fn request() {
        // SAFETY: this is the hook in which space may be requested, and the displaced hook expects to be called here.
        unsafe {
            if let Some(next) = NEXT_HOOK.get() {
                next();
            }
            pg_sys::RequestAddinShmemSpace(size());
        }
    }
    // SAFETY: the postmaster has one thread.
    NEXT_HOOK.set(unsafe { (&raw mut pg_sys::shmem_request_hook).replace(Some(request)) });
}

/// Lends the shared memory to `work`. It runs under a lock, so it must be brief, and must not call this function again.
pub fn with<T>(work: impl FnOnce(&mut SharedHeader, &mut [SharedSlot]) -> T) -> T {
    // SAFETY: the memory has `size()` bytes, in which all zeroes are valid, and the lock makes the references unique.
    unsafe {
        let lock = &raw mut (*pg_sys::MainLWLockArray.add(ADDIN_LOCK)).lock;
        pg_sys::LWLockAcquire(lock, pg_sys::LWLockMode::LW_EXCLUSIVE);
        if ADDRESS.get().is_null() {
            let mut existed = false;
            let address = pg_sys::ShmemInitStruct(c"mysql_cdc".as_ptr(), size(), &mut existed);
            if !existed {
                address.cast::<u8>().write_bytes(0, size());
            }
            ADDRESS.set(address.cast());
        }
        let header = ADDRESS.get();
        let slots = std::slice::from_raw_parts_mut(header.add(1).cast(), slot_count());
        let result = work(&mut *header, slots);
        pg_sys::LWLockRelease(lock);
        result
    }
}
