//! Grows a table by many pages at once, as Postgres does by itself from version 16 on. Version 15 writes each new page
//! to the file as zeroes first, which takes a quarter of the time of storing rows.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr;

use pgrx::pg_sys::ForkNumber::MAIN_FORKNUM;
use pgrx::pg_sys::{self, BLCKSZ, HeapTupleData, RELSEG_SIZE, Relation};

use super::rust_string;

const FEWEST_PAGES: u32 = 16;
/// A longer row may shrink on its way in.
const LONGEST_PLAIN_ROW: u32 = 2000;
const EMPTY_PAGE: usize = BLCKSZ as usize - std::mem::offset_of!(pg_sys::PageHeaderData, pd_linp);
const EXCLUSIVE: i32 = pg_sys::ExclusiveLock as i32;

/// Adds no more pages than the rows will fill, and none while the table has room left. It is only a short cut: where it
/// does nothing, on a full disk say, the insert grows the table or reports why it cannot.
///
/// # Safety
/// `table` is a heap that is open and locked for writing.
pub unsafe fn make_room(table: Relation, rows: &[HeapTupleData]) {
    let pages = rows.iter().map(|row| row.t_len).filter(|&size| size <= LONGEST_PLAIN_ROW).sum::<u32>() / BLCKSZ;
    // SAFETY: the table grows only under its extension lock, and no other process knows of the new pages until then.
    unsafe {
        if pages < FEWEST_PAGES || pg_sys::GetPageWithFreeSpace(table, EMPTY_PAGE / 2) != pg_sys::InvalidBlockNumber {
            return;
        }
        pg_sys::LockRelationForExtension(table, EXCLUSIVE);
        let first = pg_sys::RelationGetNumberOfBlocksInFork(table, MAIN_FORKNUM);
        // Only Postgres starts a new file.
        let end = (first + pages).min(first.next_multiple_of(RELSEG_SIZE));
        // The buffers come first, so that no other process can have used a page by the time it is zeroed.
        for page in first..end {
            let zeroed = pg_sys::ReadBufferMode::RBM_ZERO_AND_LOCK;
            pg_sys::UnlockReleaseBuffer(pg_sys::ReadBufferExtended(table, MAIN_FORKNUM, page, zeroed, ptr::null_mut()));
        }
        let grew = first < end && allocate(table, first, end - first);
        pg_sys::UnlockRelationForExtension(table, EXCLUSIVE);
        if grew {
            for page in first..end {
                pg_sys::RecordPageWithFreeSpace(table, page, EMPTY_PAGE);
            }
            pg_sys::FreeSpaceMapVacuumRange(table, first, end);
        }
    }
}

/// Takes the space on the disk, where it reads as zeroes.
unsafe fn allocate(table: Relation, first: u32, pages: u32) -> bool {
    // SAFETY: the table is open, and so is the file for as long as its descriptor is used.
    unsafe {
        let node = (*table).rd_node;
        let backend = (*table).rd_backend;
        let path = rust_string(pg_sys::GetRelationPath(node.dbNode, node.spcNode, node.relNode, backend, MAIN_FORKNUM));
        let path = if first < RELSEG_SIZE { path } else { format!("{path}.{}", first / RELSEG_SIZE) };
        let [offset, length] = [first % RELSEG_SIZE, pages].map(|pages| (pages * BLCKSZ) as libc::off_t);
        File::options()
            .write(true)
            .open(path)
            .is_ok_and(|file| libc::fallocate(file.as_raw_fd(), 0, offset, length) == 0)
    }
}
