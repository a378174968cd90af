//! The recorder's store. Rows wait in memory until there are enough for the fast path, and reads look there first.

use std::collections::BTreeSet;
use std::ops::{Bound, ControlFlow};
use std::sync::Arc;

use engine::history::{CaptureState, HistoryWriter};
use model::change::{Change, Seq};
use model::key::successor;
use model::layout::Layout;
use model::progress::{Commit, LogPoint};
use model::stripe::Stripe;
use model::version::VersionId;
use rustc_hash::FxHashMap;

use super::keys::{AsOfRule, Keys, just_after};
use super::{SourceId, change, letters};
use crate::ffi::datum::Cell;
use crate::ffi::insert::Inserter;
use crate::ffi::process::check_interrupts;
use crate::ffi::scan::Compare::{AtLeast, AtMost, Below};
use crate::ffi::scan::{Direction, Scan, Visibility};
use crate::ffi::spi;

const WAITING_ENTRIES: usize = 16_384;
const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: usize = 4 << 20;
/// Long work gives a sign of life after this many reads.
const PULSE_EVERY: u32 = 1024;

pub struct Writer {
    source: SourceId,
    changes: Inserter<9>,
    stored_key: Vec<u8>,
    /// The last waiting change of each key, among the first `indexed`. Only a read builds it.
    waiting: FxHashMap<Vec<u8>, usize>,
    indexed: usize,
    transactions: Inserter<8>,
    segments: Inserter<6>,
    statements: Inserter<4>,
    entries: BTreeSet<Vec<u8>>,
    lookup: Inserter<2>,
    /// Open from the first read to the next write.
    keys: Option<Keys>,
    /// Open for the transaction, once it is needed.
    stored_entries: Option<Scan>,
    reads: u32,
    pulse: Box<dyn Fn()>,
    /// Whether anything was written since the last save.
    pub dirty: bool,
    /// Changes written since the last save.
    pub added: u64,
}

impl Writer {
    pub fn new(source: SourceId, pulse: impl Fn() + 'static) -> Self {
        Self {
            source,
            changes: Inserter::new(source.partition("history")),
            stored_key: Vec::new(),
            waiting: FxHashMap::default(),
            indexed: 0,
            transactions: Inserter::new(source.partition("transaction")),
            segments: Inserter::new("segment".into()),
            statements: Inserter::new("statement".into()),
            entries: BTreeSet::new(),
            lookup: Inserter::new(source.partition("lookup")),
            keys: None,
            stored_entries: None,
            reads: 0,
            pulse: Box::new(pulse),
            dirty: false,
            added: 0,
        }
    }

    /// Must come before the transaction ends.
    pub fn close(&mut self) {
        (self.keys, self.stored_entries) = (None, None);
    }

    fn flush_changes(&mut self) {
        self.changes.flush();
        self.waiting.clear();
        (self.keys, self.indexed) = (None, 0);
        check_interrupts();
        (self.pulse)();
    }

    fn flush_entries(&mut self) {
        for entry in std::mem::take(&mut self.entries) {
            add(&mut self.lookup, &[Cell::Int(self.source.0), Cell::bytes(entry)]);
        }
        self.lookup.flush();
    }

    fn reading(&mut self) {
        self.reads = self.reads.wrapping_add(1);
        if self.reads.is_multiple_of(PULSE_EVERY) {
            check_interrupts();
            (self.pulse)();
        }
    }

    fn keys(&mut self) -> &mut Keys {
        self.reading();
        self.keys.get_or_insert_with(|| Keys::open(self.source, Visibility::Own))
    }

    fn seek_entries(&mut self, from: &[u8], to: &[u8]) -> &mut Scan {
        self.reading();
        let scan = self.stored_entries.get_or_insert_with(|| self.source.scan("lookup", "entry", Visibility::Own));
        scan.seek(&[(0, AtLeast, Cell::bytes(from)), (0, Below, Cell::bytes(to))])
    }

    /// Deletes stored entries, at most `limit`.
    fn delete_entries(&mut self, from: &[u8], to: &[u8], limit: usize) {
        self.seek_entries(from, to);
        for _ in 0..limit {
            let Some(scan) = self.stored_entries.as_mut() else { return };
            if scan.next(Direction::Forward).is_none() {
                return;
            }
            scan.delete();
            self.dirty = true;
            self.reading();
        }
    }
}

fn add<const COLUMNS: usize>(table: &mut Inserter<COLUMNS>, row: &[Cell<'_>; COLUMNS]) {
    table.waiting.push(row);
    if table.is_full() {
        table.flush();
    }
}

impl HistoryWriter for Writer {
    fn add_change(&mut self, change: Change<&[u8]>, stripe: Stripe) {
        stripe.write(change.key, &mut self.stored_key);
        let key = if change.key.is_empty() { change.key } else { &self.stored_key };
        let [key, image, previous] = [key, change.image, change.previous]
            .map(|bytes| if bytes.is_empty() { Cell::Null } else { Cell::bytes(bytes) });
        let (seq, txn, version) =
            (Cell::BigInt(change.seq.0), Cell::BigInt(change.txn.0), Cell::Int(change.version.0 as i32));
        let (op, origin) = (Cell::Char(change.op as u8), Cell::Char(change.origin as u8));
        self.changes.waiting.push(&[seq, txn, Cell::Int(self.source.0), version, op, origin, key, image, previous]);
        self.added += 1;
        if self.changes.is_full() {
            self.flush_changes();
        }
    }

    fn add_transaction(&mut self, first: Seq, segment: u32, commit: &Commit) {
        let place = &commit.place;
        self.dirty = true;
        add(
            &mut self.transactions,
            &[
                Cell::BigInt(first.0),
                Cell::Time(commit.time),
                Cell::BigInt(place.position.offset as i64),
                Cell::optional(place.run.first.as_ref(), |_| Cell::BigInt(place.number as i64)),
                Cell::optional(commit.connection_id, |id| Cell::BigInt(id.into())),
                Cell::Int(self.source.0),
                Cell::Int(segment as i32),
                Cell::Bool(commit.has_gtid),
            ],
        );
    }

    fn add_segment(&mut self, segment: u32, place: &LogPoint) {
        let first = place.run.first.as_ref();
        add(
            &mut self.segments,
            &[
                Cell::Int(self.source.0),
                Cell::Int(segment as i32),
                Cell::text(&*place.position.file),
                Cell::optional(first, |gtid| Cell::text(gtid.origin.prefix())),
                Cell::optional(first, |gtid| Cell::BigInt(gtid.number as i64)),
                Cell::optional(place.run.executed.as_ref(), |set| Cell::text(set.to_string())),
            ],
        );
    }

    fn add_statement(&mut self, first: Seq, last: Seq, text: &str) {
        add(
            &mut self.statements,
            &[Cell::Int(self.source.0), Cell::BigInt(last.0), Cell::BigInt(first.0), Cell::text(text)],
        );
    }

    fn last_change(&mut self, key: &[u8]) -> Option<Change<Vec<u8>>> {
        let rows = &self.changes.waiting;
        self.waiting.extend((self.indexed..rows.len()).map(|row| (Stripe::key_of(rows.bytes(row, 6)).to_vec(), row)));
        self.indexed = rows.len();
        let Some(&row) = self.waiting.get(key) else {
            return self.keys().nearest(key, AtMost, Seq::MAX).map(|row| change(&row).owned());
        };
        let (number, bytes) = (|column| rows.number(row, column), |column| rows.bytes(row, column).to_vec());
        let ((op, origin), version) = (letters(number(4) as u8, number(5) as u8), VersionId(number(3) as u32));
        Some(Change {
            seq: Seq(number(0)),
            txn: Seq(number(1)),
            version,
            op,
            origin,
            key: key.to_vec(),
            image: bytes(7),
            previous: bytes(8),
        })
    }

    fn live_rows(&mut self, prefix: &[u8], after: &[u8]) -> Vec<Change<Vec<u8>>> {
        self.flush_changes();
        let (mut page, mut size) = (Vec::new(), 0);
        let used = self.keys().used(prefix);
        self.keys().walk(&(just_after(after), successor(prefix)), used, AsOfRule::LAST, |change| {
            if change.op.leaves_row() {
                size += change.image.len();
                page.push(change.owned());
            }
            if page.len() < PAGE_ROWS && size < PAGE_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        page
    }

    fn layout(&mut self, version: VersionId) -> Arc<Layout> {
        self.source.layout(version)
    }

    fn add_entry(&mut self, entry: &[u8]) {
        self.dirty = true;
        self.entries.insert(entry.to_vec());
        if self.entries.len() >= WAITING_ENTRIES {
            self.flush_entries();
        }
    }

    fn remove_entry(&mut self, entry: &[u8]) {
        if !self.entries.remove(entry) {
            self.delete_entries(entry, &just_after(entry), 1);
        }
    }

    fn entries(&mut self, prefix: &[u8], from: &[u8], limit: usize) -> Vec<Vec<u8>> {
        let waiting = self.entries.range::<[u8], _>((Bound::Included(from), Bound::Unbounded));
        let mut found: Vec<_> = waiting.take_while(|entry| entry.starts_with(prefix)).take(limit).cloned().collect();
        let scan = self.seek_entries(from, &successor(prefix));
        found.extend(
            std::iter::from_fn(|| scan.next(Direction::Forward).map(|row| row.bytes(1).into_owned())).take(limit),
        );
        found.sort();
        found.truncate(limit);
        found
    }

    fn clear_entries(&mut self, prefix: &[u8]) {
        let end = successor(prefix);
        self.entries.extract_if(prefix.to_vec()..end.clone(), |_| true).for_each(drop);
        self.delete_entries(prefix, &end, usize::MAX);
    }

    fn add_prepared(&mut self, xid: &str, part: &[u8]) {
        self.dirty = true;
        let sql = "INSERT INTO mysql_cdc.prepared SELECT $1, $2, coalesce(max(part), 0) + 1, $3 FROM mysql_cdc.prepared WHERE (source_id, xid) = ($1, $2)";
        spi::query(sql, &[Cell::Int(self.source.0), Cell::text(xid), Cell::bytes(part)]);
    }

    fn take_prepared(&mut self, xid: &str) -> Option<Vec<u8>> {
        self.dirty = true;
        let sql = "DELETE FROM mysql_cdc.prepared WHERE (source_id, xid) = ($1, $2)
                   AND part = (SELECT min(part) FROM mysql_cdc.prepared WHERE (source_id, xid) = ($1, $2)) RETURNING steps";
        spi::query(sql, &[Cell::Int(self.source.0), Cell::text(xid)])
    }

    fn clear_prepared(&mut self) {
        self.dirty = true;
        spi::query("DELETE FROM mysql_cdc.prepared WHERE source_id = $1", &[Cell::Int(self.source.0)]);
    }

    fn add_version(&mut self, layout: &Layout, since: Seq) {
        let version = &layout.version;
        let sql = "INSERT INTO mysql_cdc.version \
                   (source_id, id, table_id, since, captured, name, bare_name, columns, key_columns, body, key_prefix) \
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10::json, $11)";
        let values = [
            Cell::Int(self.source.0),
            Cell::Int(version.id.0 as i32),
            Cell::Int(version.table.0 as i32),
            Cell::BigInt(since.0),
            Cell::Bool(version.captured),
            Cell::text(version.name.to_string()),
            Cell::text(&version.name.table),
            Cell::Texts(layout.table_order().map(|column| column.name.clone()).collect()),
            Cell::Texts(layout.key.iter().map(|&slot| layout.column(slot).name.clone()).collect()),
            // Unlike `jsonb`, `json` can hold the NUL of a label.
            Cell::text(serde_json::to_string(version).unwrap_or_default()),
            Cell::bytes(version.keyspace.prefix()),
        ];
        spi::query(sql, &values);
        self.reading();
    }

    fn save(&mut self, save: &CaptureState<'_>) {
        self.flush_changes();
        self.flush_entries();
        self.transactions.flush();
        self.segments.flush();
        self.statements.flush();
        let json = serde_json::to_string(save).unwrap_or_default();
        spi::query(
            "SELECT mysql_cdc._save($1, $2::jsonb, $3)",
            &[Cell::Int(self.source.0), Cell::text(json), Cell::Bool(self.added > 0)],
        );
        (self.dirty, self.added) = (false, 0);
    }
}
