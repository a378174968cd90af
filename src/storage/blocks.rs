//! The records of the [packed format](engine::history::packed), as rows of a source's partition of `block`.
//!
//! A record is cut into pieces that each fill a page. So Postgres neither compresses nor moves them, and a reader fetches
//! only the pieces that it needs.

use std::cell::{Cell as Counter, RefCell};
use std::ops::Range;
use std::rc::Rc;

use engine::history::packed::{BlockStore, PackCache, PackView, PackWriter, StoredRecord};
use engine::history::{Direction, KeyRange, SourceId};
use model::error::Error;
use model::version::VersionId;
use pgrx::pg_sys::Oid;

use super::columns::block;
use super::layouts;
use super::partitions::scan_partition;
use crate::fault::Reportable;
use crate::ffi::datum::Cell;
use crate::ffi::insert::insert_rows;
use crate::ffi::scan::{Compare, Scan, Visibility};
use crate::ffi::{process, settings, transaction};
use crate::registry::WorkerSlot;

/// A page has room for a row of this many bytes of address and piece together. It is part of the stored format.
const ROW_BYTES: usize = 8112;
/// Room for a read of up to so many pieces is made at once.
const USUAL_PIECES: usize = 4;
/// The WAL of a record of this size starts on its way to the disk before the commit.
const EARLY_FLUSH_BYTES: usize = 256 << 10;
/// A process keeps the caches of so many sources.
const CACHED_SOURCES: usize = 3;
/// Long work in a worker gives a sign of life after this many reads.
const HEARTBEAT_EVERY: u32 = 256;

thread_local! {
    /// The last one was used last. A partition's OID tells it from that of an extension that was dropped and made again.
    static CACHES: RefCell<Vec<(Oid, Rc<PackCache>)>> = RefCell::default();
}

pub struct PostgresBlocks {
    source: SourceId,
    scan: RefCell<Scan>,
    /// This gets the signs of life.
    worker: Option<WorkerSlot>,
    reads: Counter<u32>,
    has_written: Counter<bool>,
}

/// Opens the source's packs for reading, with this process's cache.
pub fn open_packs(source: SourceId, visibility: Visibility) -> PackView {
    let blocks = PostgresBlocks::open(source, visibility, None);
    let partition = blocks.scan.borrow().table();
    let cache = CACHES.with_borrow_mut(|caches| {
        let known = caches.iter().position(|(oid, _)| *oid == partition);
        let cache = known.map_or_else(Rc::default, |index| caches.remove(index).1);
        if caches.len() >= CACHED_SOURCES {
            caches.remove(0);
        }
        caches.push((partition, cache.clone()));
        cache
    });
    PackView::open(blocks, cache)
}

/// It must be called within a transaction of the source's worker.
pub fn open_pack_writer(source: SourceId, worker: WorkerSlot) -> PackWriter {
    let open_store = move || -> Rc<dyn BlockStore> { PostgresBlocks::open(source, Visibility::Own, Some(worker)) };
    PackWriter::open(settings::pack_limits(), Box::new(open_store))
}

fn piece_bytes(address: &[u8]) -> usize {
    ROW_BYTES - address.len()
}

impl PostgresBlocks {
    /// It may write only if it sees its [own](Visibility::Own) writes.
    pub fn open(source: SourceId, visibility: Visibility, worker: Option<WorkerSlot>) -> Rc<Self> {
        let scan = RefCell::new(scan_partition(source, "block", "address", visibility));
        Rc::new(Self { source, scan, worker, reads: Counter::new(0), has_written: Counter::new(false) })
    }
}

fn seek<'a>(scan: &'a mut Scan, addresses: &KeyRange) -> &'a mut Scan {
    let from = (Compare::AtLeast, Cell::bytes(&addresses.from[..]));
    scan.seek(&[], &[from, (Compare::Below, Cell::bytes(&addresses.to[..]))])
}

impl BlockStore for PostgresBlocks {
    fn first(&self, addresses: &KeyRange, direction: Direction) -> Option<StoredRecord> {
        let mut scan = self.scan.borrow_mut();
        let row = seek(&mut scan, addresses).next(direction)?;
        let address = row.bytes(block::ADDRESS).into_owned();
        let bytes = row.bytes(block::BYTES).into_owned();
        let is_whole = row.int(block::PIECE) == 0 && bytes.len() < piece_bytes(&address);
        drop(scan);
        Some(StoredRecord { bytes: if is_whole { bytes } else { self.read(&address, 0..usize::MAX) }, address })
    }

    fn read(&self, address: &[u8], wanted: Range<usize>) -> Vec<u8> {
        let piece_bytes = piece_bytes(address);
        let mut piece = wanted.start / piece_bytes;
        let end = wanted.end.div_ceil(piece_bytes).min(i32::MAX as usize);
        // Without the upper bound, Postgres would test each later entry on the index page before it gave the first.
        let pieces = [(Compare::AtLeast, Cell::Int(piece as i32)), (Compare::Below, Cell::Int(end as i32))];
        let mut scan = self.scan.borrow_mut();
        scan.seek(&[Cell::bytes(address)], &pieces);
        let mut bytes = Vec::with_capacity(wanted.len().min(USUAL_PIECES * piece_bytes));
        while piece < end
            && let Some(row) = scan.next(Direction::Forward)
            && row.int(block::PIECE) as usize == piece
        {
            let content = row.bytes(block::BYTES);
            let start = piece * piece_bytes;
            let within = wanted.start.saturating_sub(start)..content.len().min(wanted.end - start);
            bytes.extend_from_slice(content.get(within).unwrap_or_default());
            piece += 1;
        }
        bytes
    }

    fn insert(&self, address: &[u8], bytes: &[u8]) {
        self.has_written.set(true);
        let rows = bytes.chunks(piece_bytes(address)).enumerate().map(|(piece, bytes)| {
            [Cell::Int(self.source.0), Cell::Int(piece as i32), Cell::bytes(address), Cell::bytes(bytes)]
        });
        insert_rows(self.scan.borrow().table(), rows);
        if bytes.len() >= EARLY_FLUSH_BYTES {
            transaction::flush_in_background();
        }
        self.keep_alive();
    }

    fn delete(&self, addresses: &KeyRange) {
        self.has_written.set(true);
        let mut scan = self.scan.borrow_mut();
        seek(&mut scan, addresses);
        while scan.next(Direction::Forward).is_some() {
            scan.delete();
            self.keep_alive();
        }
    }

    /// The id is random, so it needs no counter that a dump, a standby or a rollback could set back.
    fn new_id(&self) -> u64 {
        process::random_number().max(1)
    }

    /// If no thread can be had, the job is dropped. Its owner then does the work itself.
    fn spawn(&self, job: Box<dyn FnOnce() + Send>) {
        _ = process::without_signals(|| std::thread::Builder::new().name("mysql_cdc pack".into()).spawn(job));
    }

    fn keep_alive(&self) {
        process::check_interrupts();
        self.reads.update(|reads| reads.wrapping_add(1));
        if let Some(worker) = self.worker.filter(|_| self.reads.get().is_multiple_of(HEARTBEAT_EVERY)) {
            worker.beat();
        }
    }

    fn describe_version(&self, version: VersionId) -> String {
        layouts::layout(self.source, version).version.name.to_string()
    }

    fn fail(&self, error: Error) -> ! {
        error.raise()
    }
}

impl Drop for PostgresBlocks {
    fn drop(&mut self) {
        if self.has_written.get() && !std::thread::panicking() {
            transaction::show_own_writes();
        }
    }
}
