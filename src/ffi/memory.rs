//! Postgres's memory contexts, and the allocator below them.

use pgrx::pg_sys;

/// These are the sizes of Postgres's `ALLOCSET_DEFAULT_SIZES`.
const MIN_CONTEXT_BYTES: usize = 0;
const FIRST_BLOCK_BYTES: usize = 8 << 10;
const LARGEST_BLOCK_BYTES: usize = 8 << 20;

/// Runs `work`, and then frees all that it has allocated in Postgres's current memory context.
pub fn in_scratch_memory<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the context is a child of the current one, so an abort frees it too. Its name is static.
    unsafe {
        let scratch = pg_sys::AllocSetContextCreateInternal(
            pg_sys::CurrentMemoryContext,
            c"mysql_cdc".as_ptr(),
            MIN_CONTEXT_BYTES,
            FIRST_BLOCK_BYTES,
            LARGEST_BLOCK_BYTES,
        );
        let outer = pg_sys::MemoryContextSwitchTo(scratch);
        let result = work();
        pg_sys::MemoryContextSwitchTo(outer);
        pg_sys::MemoryContextDelete(scratch);
        result
    }
}

/// Has the allocator of a worker keep freed memory for its next use. Each pack needs buffers of some megabytes, and
/// would otherwise get them from the system anew, a page fault at a time.
pub fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    for option in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        const KEPT_BYTES: i32 = 16 << 20;
        // SAFETY: the call only sets a number.
        unsafe { libc::mallopt(option, KEPT_BYTES) };
    }
}
