//! Fills a B-tree a leaf at a time. Postgres descends from the root, locks and logs for each entry; for sorted entries,
//! one descent serves all that fall on a leaf and fit there.
//!
//! The pages and the WAL are those of Postgres's own insert, which still gets each entry that needs more than a free
//! place: a split, a clean-up, or a cut through a posting list.

use std::ffi::{c_int, c_void};

use pgrx::pg_sys::ffi::pg_guard_ffi_boundary as guarded;
use pgrx::pg_sys::{self, Buffer, IndexTuple, OffsetNumber, Page, Relation};

type InsertionKey = *mut c_void;

// Unlike pgrx's bindings, these have no guard of their own. One round a whole leaf costs far less than one for each call,
// and in a critical section an error ends the process.
unsafe extern "C-unwind" {
    fn pfree(memory: *mut c_void);
    fn PageAddItemExtended(
        page: Page,
        item: IndexTuple,
        size: usize,
        place: OffsetNumber,
        flags: c_int,
    ) -> OffsetNumber;
    fn XLogCheckBufferNeedsBackup(buffer: Buffer) -> bool;
    fn XLogBeginInsert();
    fn XLogRegisterData(data: *const c_void, size: u32);
    fn XLogRegisterBuffer(block: u8, buffer: Buffer, flags: u8);
    fn XLogRegisterBufData(block: u8, data: *const c_void, size: u32);
    fn XLogInsert(manager: u8, kind: u8) -> pg_sys::XLogRecPtr;
    fn _bt_mkscankey(index: Relation, entry: IndexTuple) -> InsertionKey;
    fn _bt_compare(index: Relation, key: InsertionKey, page: Page, place: OffsetNumber) -> i32;
    fn _bt_freestack(stack: *mut c_void);
    fn _bt_search(
        index: Relation,
        #[cfg(not(feature = "pg15"))] table: Relation,
        key: InsertionKey,
        leaf: *mut Buffer,
        access: c_int,
        #[cfg(any(feature = "pg15", feature = "pg16"))] snapshot: *mut c_void,
    ) -> *mut c_void;
}

/// The start of `BTPageOpaqueData`.
#[repr(C)]
pub struct Special {
    left: pg_sys::BlockNumber,
    pub right: pg_sys::BlockNumber,
    level: u32,
    pub flags: u16,
}

impl Special {
    /// # Safety
    /// `page` is a page of a B-tree.
    pub unsafe fn of(page: Page) -> Self {
        // SAFETY: the special space of a B-tree's page starts with this struct.
        unsafe { page.add((*page.cast::<pg_sys::PageHeaderData>()).pd_special.into()).cast::<Self>().read() }
    }
}

const HIGH_KEY: OffsetNumber = 1;
const XLOG_BTREE_INSERT_LEAF: u8 = 0;
const POINTER: usize = size_of::<pg_sys::ItemIdData>();
/// What a record of the WAL adds to an entry.
const RECORD: usize = 50;
/// Well within a third of a page, which is the limit that Postgres's insert checks.
const LARGEST_ENTRY: usize = pg_sys::BLCKSZ as usize / 8;

/// Says whether an index's columns sort as numbers and bytes do in Rust, and it takes the WAL that is written here.
///
/// # Safety
/// `index` is an open B-tree.
pub unsafe fn sorts_plainly(index: Relation) -> bool {
    // SAFETY: the arrays of an open index have an element for each column of its key, and only those are read.
    unsafe {
        let is_plain = |column: usize| {
            let (kind, family) = (*(*index).rd_opcintype.add(column), *(*index).rd_opfamily.add(column));
            let known =
                [(pg_sys::INT8OID, pg_sys::INTEGER_BTREE_FAM_OID), (pg_sys::BYTEAOID, pg_sys::BYTEA_BTREE_FAM_OID)];
            known.contains(&(kind, family)) && *(*index).rd_indoption.add(column) == 0
        };
        let shape = &*(*index).rd_index;
        (*(*index).rd_rel).relpersistence as u8 == pg_sys::RELPERSISTENCE_PERMANENT
            && shape.indnatts == shape.indnkeyatts
            && (0..shape.indnatts as usize).all(is_plain)
    }
}

/// Adds the first entries to the leaf where they belong. Returns how many, and whether the next may do without
/// Postgres's own insert.
///
/// # Safety
/// `index` is a B-tree on `table` that is not unique, sorts plainly, and is locked for writing. There is an entry at least,
/// and they are in the index's order, with ties by their place in the heap. The transaction is not serializable.
pub unsafe fn fill_leaf(table: Relation, index: Relation, entries: &[IndexTuple]) -> (usize, bool) {
    // SAFETY: the leaf is locked for writing until it is released, and only entries that fit are added to it.
    unsafe {
        let leaf = lock_leaf(table, index, entries[0], pg_sys::BUFFER_LOCK_EXCLUSIVE as c_int);
        let page = pg_sys::BufferGetPage(leaf);
        let header = page.cast::<pg_sys::PageHeaderData>();
        let has_high_key = Special::of(page).right != 0;
        let mut from = if has_high_key { HIGH_KEY + 1 } else { HIGH_KEY };
        let end = pg_sys::PageGetMaxOffsetNumber(page) + 1;
        let mut free = usize::from((*header).pd_upper - (*header).pd_lower);
        let mut places = Vec::with_capacity(entries.len().min(free / POINTER));
        let mut goes_on = false;
        if has_high_key {
            warm(page);
        }
        // All that can fail comes before the page is touched. The closure owns nothing that an error could leak.
        guarded(|| {
            for &entry in entries {
                let mut place = Some(end);
                if from < end || has_high_key {
                    let key = _bt_mkscankey(index, entry);
                    let compare = |place| _bt_compare(index, key, page, place);
                    place = first_greater(from, end, !places.is_empty(), compare);
                    goes_on = place == Some(end) && has_high_key && compare(HIGH_KEY) > 0;
                    pfree(key);
                }
                let fits = !goes_on && size(entry) <= LARGEST_ENTRY && size(entry) + POINTER <= free;
                let Some(place) = place.filter(|_| fits) else { break };
                places.push(place + places.len() as OffsetNumber);
                from = place;
                free -= size(entry) + POINTER;
            }
        });
        add(leaf, &entries[..places.len()], &places, pg_sys::BLCKSZ as usize - free);
        pg_sys::UnlockReleaseBuffer(leaf);
        (places.len(), goes_on && !places.is_empty())
    }
}

/// Reads the page in order, which the processor overlaps. A search would wait for each part of it in turn.
unsafe fn warm(page: Page) {
    const CACHE_LINE: usize = 64;
    for offset in (0..pg_sys::BLCKSZ as usize).step_by(CACHE_LINE) {
        // SAFETY: the offset lies within the page.
        unsafe { page.add(offset).read_volatile() };
    }
}

unsafe fn size(entry: IndexTuple) -> usize {
    // SAFETY: every entry starts with this header.
    usize::from(unsafe { (*entry).t_info } & pg_sys::INDEX_SIZE_MASK as u16)
}

/// Locks and returns the leaf where an entry belongs. With a shared lock it is 0 for an index that has none yet.
///
/// # Safety
/// `index` is an open B-tree on `table`, and `entry` is made for it.
#[cfg_attr(feature = "pg15", expect(unused_variables))]
pub unsafe fn lock_leaf(table: Relation, index: Relation, entry: IndexTuple, lock: c_int) -> Buffer {
    // SAFETY: the calls are guarded, and the closure owns nothing that an error could leak.
    unsafe {
        let mut leaf = 0;
        guarded(|| {
            let key = _bt_mkscankey(index, entry);
            _bt_freestack(_bt_search(
                index,
                #[cfg(not(feature = "pg15"))]
                table,
                key,
                &mut leaf,
                lock,
                #[cfg(any(feature = "pg15", feature = "pg16"))]
                std::ptr::null_mut(),
            ));
            pfree(key);
        });
        leaf
    }
}

/// The first place from `low` on whose entry is greater, or `end`. `None` if one compares equal. If it `is_near`, the
/// search takes growing steps from `low` first.
fn first_greater(
    mut low: OffsetNumber,
    mut end: OffsetNumber,
    is_near: bool,
    compare: impl Fn(OffsetNumber) -> i32,
) -> Option<OffsetNumber> {
    let mut step = if is_near { 1 } else { end };
    while low < end {
        let middle = low + step.min((end - low) / 2);
        match compare(middle) {
            0 => return None,
            ..0 => end = middle,
            _ => {
                low = middle + 1;
                step = step.saturating_mul(2);
            }
        }
    }
    Some(low)
}

/// Logs each entry, or the `used` bytes of the page if they are fewer, or due anyway after a checkpoint.
unsafe fn add(leaf: Buffer, entries: &[IndexTuple], places: &[OffsetNumber], used: usize) {
    if entries.is_empty() {
        return;
    }
    // SAFETY: the caller has locked the leaf and made sure of its room. It is changed and logged in one critical section.
    unsafe {
        let page = pg_sys::BufferGetPage(leaf);
        let as_page = entries.iter().map(|&entry| size(entry) + RECORD).sum::<usize>() >= used
            || XLogCheckBufferNeedsBackup(leaf);
        pg_sys::CritSectionCount += 1;
        pg_sys::MarkBufferDirty(leaf);
        for (&entry, place) in entries.iter().zip(places) {
            let added = PageAddItemExtended(page, entry, size(entry), *place, 0);
            assert_eq!(added, *place, "the leaf had room for the entry");
            if !as_page {
                XLogBeginInsert();
                XLogRegisterData(std::ptr::from_ref(place).cast(), size_of::<OffsetNumber>() as _);
                XLogRegisterBuffer(0, leaf, pg_sys::REGBUF_STANDARD as u8);
                XLogRegisterBufData(0, entry.cast(), size(entry) as _);
                let end = XLogInsert(pg_sys::RmgrIds::RM_BTREE_ID as u8, XLOG_BTREE_INSERT_LEAF);
                (*page.cast::<pg_sys::PageHeaderData>()).pd_lsn =
                    pg_sys::PageXLogRecPtr { xlogid: (end >> 32) as u32, xrecoff: end as u32 };
            }
        }
        if as_page {
            pg_sys::log_newpage_buffer(leaf, true);
        }
        pg_sys::CritSectionCount -= 1;
    }
}
