//! Reads a B-tree on `(bytea, bigint)` a leaf at a time. Postgres's own scan makes several calls for each entry, which
//! is most of the work of reading a table with a long history.
//!
//! It moves as that scan does: it takes what a leaf holds under a lock, and goes on by the link that the leaf had then.
//! So it meets each entry that was there when the [`Scan`] took its snapshot, once and in order, and that snapshot keeps
//! a deleted leaf from being used again. Newer entries may come too, and out of order.

use std::borrow::Cow;

use pgrx::pg_sys::{self, Datum, IndexTupleData, ItemIdData};
use pgrx::varlena;

use super::btree::{Special, lock_leaf};
use super::datum::{append_varlena, content_of};
use super::scan::{Address, Scan};

const SHARE: i32 = pg_sys::BUFFER_LOCK_SHARE as i32;
const IS_LEAF: u16 = 1;
const IS_DELETED_OR_DYING: u16 = 4 | 16;
const POINTERS: usize = std::mem::offset_of!(pg_sys::PageHeaderData, pd_linp);

/// One entry of the index. Its row need not be visible.
pub struct LeafEntry<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub number: i64,
    /// `None` if it stands for several rows.
    pub address: Option<Address>,
}

#[derive(Default)]
pub struct Leaves {
    /// A copy of the leaf, aligned as Postgres aligns it.
    page: Vec<u64>,
    /// The places that are left on it, counted from 0.
    places: std::ops::Range<usize>,
    right: pg_sys::BlockNumber,
}

impl Leaves {
    /// Goes to the first entry with at least these bytes on their leaf, which may be past its last.
    pub fn seek(&mut self, scan: &Scan, from: &[u8]) {
        let mut argument = Vec::new();
        append_varlena(from, &mut argument);
        // SAFETY: the values have the types of the index's columns. An index with no entry yet has no leaf.
        unsafe {
            let mut values = [Datum::from(argument.as_ptr()), i64::MIN.into()];
            let mut nulls = [false; 2];
            let sought = pg_sys::index_form_tuple((*scan.index).rd_att, values.as_mut_ptr(), nulls.as_mut_ptr());
            match lock_leaf(scan.table, scan.index, sought, SHARE) {
                0 => {
                    self.places = 0..0;
                    self.right = 0;
                }
                leaf => self.take(leaf),
            }
            pg_sys::pfree(sought.cast());
        }
        let is_before = |pointer: &ItemIdData| self.entry_at(pointer).is_some_and(|entry| *entry.bytes < *from);
        self.places.start += self.pointers().partition_point(is_before);
    }

    /// Goes to the start of the next leaf, if this one is used up and there is another.
    pub fn turn(&mut self, scan: &Scan) -> bool {
        let turns = self.places.is_empty() && self.right != 0;
        if turns {
            // SAFETY: the link came from a leaf of this index.
            unsafe {
                let leaf = pg_sys::ReadBuffer(scan.index, self.right);
                pg_sys::LockBuffer(leaf, SHARE);
                self.take(leaf);
            }
        }
        turns
    }

    /// `None` at the end of the leaf, and at the NULLs that follow all else.
    #[inline]
    pub fn entry(&self) -> Option<LeafEntry<'_>> {
        self.entry_at(self.pointers().first()?)
    }

    #[inline]
    pub fn advance(&mut self) {
        self.places.next();
    }

    /// Copies a locked leaf, and releases it.
    unsafe fn take(&mut self, leaf: pg_sys::Buffer) {
        // SAFETY: the page is copied whole while it is locked, and only the copy is read afterwards.
        unsafe {
            let page = pg_sys::BufferGetPage(leaf).cast::<u64>();
            std::slice::from_raw_parts(page, pg_sys::BLCKSZ as usize / size_of::<u64>()).clone_into(&mut self.page);
            pg_sys::UnlockReleaseBuffer(leaf);
            let page = self.page.as_mut_ptr().cast();
            let special = Special::of(page);
            assert!(special.flags & IS_LEAF != 0, "an index of mysql_cdc is damaged, and needs a REINDEX");
            let count = if special.flags & IS_DELETED_OR_DYING == 0 { pg_sys::PageGetMaxOffsetNumber(page) } else { 0 };
            // Each leaf but the last starts with its upper bound.
            let first = if special.right == 0 { 0 } else { 1 };
            self.places = first..count.into();
            self.right = special.right;
        }
    }

    #[inline]
    fn pointers(&self) -> &[ItemIdData] {
        if self.places.is_empty() {
            return &[];
        }
        // SAFETY: the page has a pointer for each of these places.
        unsafe {
            let all = self.page.as_ptr().byte_add(POINTERS).cast::<ItemIdData>();
            std::slice::from_raw_parts(all.add(self.places.start), self.places.len())
        }
    }

    #[inline]
    fn entry_at(&self, pointer: &ItemIdData) -> Option<LeafEntry<'_>> {
        // SAFETY: each pointer of a leaf leads to an entry. Without NULLs its values follow the header, each aligned for
        // its type.
        unsafe {
            let header = self.page.as_ptr().byte_add(pointer.lp_off() as usize).cast::<IndexTupleData>();
            let has = |mask: u32| u32::from((*header).t_info) & mask != 0;
            (!has(pg_sys::INDEX_NULL_MASK)).then(|| {
                let (bytes, row) = (header.add(1), (*header).t_tid);
                let size = varlena::varsize_any(bytes.cast()).next_multiple_of(align_of::<i64>());
                LeafEntry {
                    bytes: content_of(bytes.into()),
                    number: bytes.byte_add(size).cast::<i64>().read(),
                    address: (!has(pg_sys::INDEX_AM_RESERVED_BIT)).then_some(Address(row)),
                }
            })
        }
    }
}
