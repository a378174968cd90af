//! Appends to one source's history. Rows wait in memory until there are enough to insert at once, and reads look there
//! first.

use std::collections::BTreeSet;
use std::ops::{Bound, ControlFlow};
use std::sync::Arc;

use engine::history::{
    AsOfRule, CaptureState, Direction, HistoryWriter, KeyIndex, KeyRange, Side, SourceId, TransactionalWriter,
    just_after,
};
use model::change::{Change, Seq};
use model::key::successor;
use model::layout::Layout;
use model::progress::{Commit, LogPoint};
use model::stripe::Stripe;
use model::version::VersionId;
use rustc_hash::FxHashMap;

use super::columns::{history, lookup};
use super::keys::StripedKeyIndex;
use super::layouts;
use super::partitions::{op_of, origin_of, partition, scan_partition};
use crate::ffi::datum::Cell;
use crate::ffi::insert::Inserter;
use crate::ffi::process::check_interrupts;
use crate::ffi::scan::{Compare, Scan, Visibility};
use crate::ffi::{settings, spi, transaction};
use crate::registry::WorkerSlot;

const MOST_WAITING_ENTRIES: usize = 16_384;
const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: usize = 4 << 20;
/// Long work gives a sign of life after this many reads.
const HEARTBEAT_EVERY: u32 = 1024;

pub struct PostgresWriter {
    source: SourceId,
    slot: WorkerSlot,
    changes: Inserter<9>,
    transactions: Inserter<8>,
    segments: Inserter<6>,
    statements: Inserter<4>,
    lookup: Inserter<2>,
    waiting_entries: BTreeSet<Vec<u8>>,
    /// This finds the last waiting change of each key, among the first `indexed_changes`. Only a read builds it.
    waiting_by_key: FxHashMap<Vec<u8>, usize>,
    indexed_changes: usize,
    /// This is open from the first read to the next write.
    stored_keys: Option<StripedKeyIndex>,
    /// This is open from its first use to the commit.
    stored_entries: Option<Scan>,
    key_buffer: Vec<u8>,
    reads: u32,
    is_dirty: bool,
    added_changes: u64,
}

impl PostgresWriter {
    /// `slot` gets the signs of life.
    pub fn new(source: SourceId, slot: WorkerSlot) -> Self {
        Self {
            source,
            slot,
            changes: Inserter::new(partition(source, "history")),
            transactions: Inserter::new(partition(source, "transaction")),
            segments: Inserter::new("segment".into()),
            statements: Inserter::new("statement".into()),
            lookup: Inserter::new(partition(source, "lookup")),
            waiting_entries: BTreeSet::new(),
            waiting_by_key: FxHashMap::default(),
            indexed_changes: 0,
            stored_keys: None,
            stored_entries: None,
            key_buffer: Vec::new(),
            reads: 0,
            is_dirty: false,
            added_changes: 0,
        }
    }

    fn source_cell(&self) -> Cell<'static> {
        Cell::Int(self.source.0)
    }

    fn heartbeat(&self) {
        check_interrupts();
        self.slot.beat();
    }

    fn count_read(&mut self) {
        self.reads = self.reads.wrapping_add(1);
        if self.reads.is_multiple_of(HEARTBEAT_EVERY) {
            self.heartbeat();
        }
    }

    fn flush_changes(&mut self) {
        self.changes.flush();
        self.waiting_by_key.clear();
        self.indexed_changes = 0;
        self.stored_keys = None;
        self.heartbeat();
    }

    fn flush_entries(&mut self) {
        for entry in std::mem::take(&mut self.waiting_entries) {
            insert(&mut self.lookup, &[Cell::Int(self.source.0), Cell::bytes(entry)]);
        }
        self.lookup.flush();
    }

    fn last_waiting_change(&mut self, key: &[u8]) -> Option<Change<Vec<u8>>> {
        let rows = &self.changes.waiting;
        for row in self.indexed_changes..rows.len() {
            self.waiting_by_key.insert(Stripe::key_of(rows.bytes(row, history::KEY)).to_vec(), row);
        }
        self.indexed_changes = rows.len();
        let row = *self.waiting_by_key.get(key)?;
        Some(Change {
            seq: Seq(rows.number(row, history::SEQ)),
            txn: Seq(rows.number(row, history::TXN)),
            version: VersionId(rows.number(row, history::VERSION) as u32),
            op: op_of(rows.number(row, history::OP) as u8),
            origin: origin_of(rows.number(row, history::ORIGIN) as u8),
            key: key.to_vec(),
            image: rows.bytes(row, history::IMAGE).to_vec(),
            previous: rows.bytes(row, history::PREVIOUS).to_vec(),
        })
    }

    fn stored_keys(&mut self) -> &mut StripedKeyIndex {
        self.count_read();
        self.stored_keys.get_or_insert_with(|| StripedKeyIndex::open(self.source, Visibility::Own))
    }

    fn seek_entries(&mut self, from: &[u8], to: &[u8]) -> &mut Scan {
        self.count_read();
        let open = || scan_partition(self.source, "lookup", "entry", Visibility::Own);
        let bounds = [(Compare::AtLeast, Cell::bytes(from)), (Compare::Below, Cell::bytes(to))];
        self.stored_entries.get_or_insert_with(open).seek(&[], &bounds)
    }

    /// Deletes at most `limit` stored entries.
    fn delete_entries(&mut self, from: &[u8], to: &[u8], limit: usize) {
        self.seek_entries(from, to);
        for _ in 0..limit {
            let Some(scan) = self.stored_entries.as_mut() else { return };
            if scan.next(Direction::Forward).is_none() {
                return;
            }
            scan.delete();
            self.is_dirty = true;
            self.count_read();
        }
    }

    /// Tests of recovery make the worker fail at a commit of changes.
    fn fail_point(&self, name: &str) {
        if self.added_changes > 0 && settings::fail_point().as_deref() == Some(name) {
            pgrx::error!("mysql_cdc: the fail point {name} is set");
        }
    }
}

fn insert<const COLUMNS: usize>(table: &mut Inserter<COLUMNS>, row: &[Cell<'_>; COLUMNS]) {
    table.waiting.push(row);
    if table.is_full() {
        table.flush();
    }
}

fn null_if_empty(bytes: &[u8]) -> Cell<'_> {
    if bytes.is_empty() { Cell::Null } else { Cell::bytes(bytes) }
}

impl HistoryWriter for PostgresWriter {
    fn add_change(&mut self, change: Change<&[u8]>, stripe: Stripe) {
        stripe.write(change.key, &mut self.key_buffer);
        self.changes.waiting.push(&[
            Cell::BigInt(change.seq.0),
            Cell::BigInt(change.txn.0),
            Cell::Int(self.source.0),
            Cell::Int(change.version.0 as i32),
            Cell::Char(change.op as u8),
            Cell::Char(change.origin as u8),
            if change.key.is_empty() { Cell::Null } else { Cell::bytes(&self.key_buffer) },
            null_if_empty(change.image),
            null_if_empty(change.previous),
        ]);
        self.added_changes += 1;
        if self.changes.is_full() {
            self.flush_changes();
        }
    }

    fn add_transaction(&mut self, first: Seq, segment: u32, commit: &Commit) {
        let place = &commit.place;
        let row = [
            Cell::BigInt(first.0),
            Cell::Time(commit.time),
            Cell::BigInt(place.position.offset as i64),
            Cell::optional(place.run.first.as_ref(), |_| Cell::BigInt(place.number as i64)),
            Cell::optional(commit.connection_id, |id| Cell::BigInt(id.into())),
            self.source_cell(),
            Cell::Int(segment as i32),
            Cell::Bool(commit.has_gtid),
        ];
        self.is_dirty = true;
        insert(&mut self.transactions, &row);
    }

    fn add_segment(&mut self, segment: u32, place: &LogPoint) {
        let first = place.run.first.as_ref();
        let row = [
            self.source_cell(),
            Cell::Int(segment as i32),
            Cell::text(&*place.position.file),
            Cell::optional(first, |gtid| Cell::text(gtid.origin.prefix())),
            Cell::optional(first, |gtid| Cell::BigInt(gtid.number as i64)),
            Cell::optional(place.run.executed.as_ref(), |set| Cell::text(set.to_string())),
        ];
        insert(&mut self.segments, &row);
    }

    fn add_statement(&mut self, first: Seq, last: Seq, text: &str) {
        let row = [self.source_cell(), Cell::BigInt(last.0), Cell::BigInt(first.0), Cell::text(text)];
        insert(&mut self.statements, &row);
    }

    fn add_version(&mut self, layout: &Layout, since: Seq) {
        let version = &layout.version;
        let sql = "INSERT INTO mysql_cdc.version \
                   (source_id, id, table_id, since, captured, name, bare_name, columns, key_columns, body, key_prefix) \
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10::json, $11)";
        let values = [
            self.source_cell(),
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
        self.count_read();
    }

    fn last_change(&mut self, key: &[u8]) -> Option<Change<Vec<u8>>> {
        self.last_waiting_change(key).or_else(|| self.stored_keys().nearest(key, Side::AtOrBefore, Seq::MAX))
    }

    fn live_rows(&mut self, prefix: &[u8], after: &[u8]) -> Vec<Change<Vec<u8>>> {
        self.flush_changes();
        let range = KeyRange { from: just_after(after), to: successor(prefix) };
        let index = self.stored_keys();
        let stripes = index.used_stripes(prefix);
        let mut page = Vec::new();
        let mut bytes = 0;
        index.walk(&range, stripes, AsOfRule::LAST, |change| {
            if change.op.leaves_row() {
                bytes += change.image.len();
                page.push(change.owned());
            }
            if page.len() < PAGE_ROWS && bytes < PAGE_BYTES {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        });
        page
    }

    fn layout(&mut self, version: VersionId) -> Arc<Layout> {
        layouts::layout(self.source, version)
    }

    fn add_entry(&mut self, entry: &[u8]) {
        self.is_dirty = true;
        self.waiting_entries.insert(entry.to_vec());
        if self.waiting_entries.len() >= MOST_WAITING_ENTRIES {
            self.flush_entries();
        }
    }

    fn remove_entry(&mut self, entry: &[u8]) {
        if !self.waiting_entries.remove(entry) {
            self.delete_entries(entry, &just_after(entry), 1);
        }
    }

    fn entries(&mut self, prefix: &[u8], from: &[u8], limit: usize) -> Vec<Vec<u8>> {
        let waiting = self.waiting_entries.range::<[u8], _>((Bound::Included(from), Bound::Unbounded));
        let mut found: Vec<_> = waiting.take_while(|entry| entry.starts_with(prefix)).take(limit).cloned().collect();
        let scan = self.seek_entries(from, &successor(prefix));
        for _ in 0..limit {
            let Some(row) = scan.next(Direction::Forward) else { break };
            found.push(row.bytes(lookup::ENTRY).into_owned());
        }
        found.sort();
        found.truncate(limit);
        found
    }

    fn clear_entries(&mut self, prefix: &[u8]) {
        let end = successor(prefix);
        self.waiting_entries.extract_if(prefix.to_vec()..end.clone(), |_| true).for_each(drop);
        self.delete_entries(prefix, &end, usize::MAX);
    }

    fn add_prepared(&mut self, xid: &str, part: &[u8]) {
        let sql = "INSERT INTO mysql_cdc.prepared
                   SELECT $1, $2, coalesce(max(part), 0) + 1, $3 FROM mysql_cdc.prepared WHERE (source_id, xid) = ($1, $2)";
        self.is_dirty = true;
        spi::query(sql, &[self.source_cell(), Cell::text(xid), Cell::bytes(part)]);
    }

    fn take_prepared(&mut self, xid: &str) -> Option<Vec<u8>> {
        let sql = "DELETE FROM mysql_cdc.prepared WHERE (source_id, xid) = ($1, $2)
                   AND part = (SELECT min(part) FROM mysql_cdc.prepared WHERE (source_id, xid) = ($1, $2)) RETURNING steps";
        self.is_dirty = true;
        spi::query(sql, &[self.source_cell(), Cell::text(xid)])
    }

    fn clear_prepared(&mut self) {
        self.is_dirty = true;
        spi::query("DELETE FROM mysql_cdc.prepared WHERE source_id = $1", &[self.source_cell()]);
    }

    fn save(&mut self, state: &CaptureState<'_>) {
        self.flush_changes();
        self.flush_entries();
        self.transactions.flush();
        self.segments.flush();
        self.statements.flush();
        let json = serde_json::to_string(state).unwrap_or_default();
        let notifies = Cell::Bool(self.added_changes > 0);
        spi::query("SELECT mysql_cdc._save($1, $2::jsonb, $3)", &[self.source_cell(), Cell::text(json), notifies]);
        self.is_dirty = false;
    }
}

impl TransactionalWriter for PostgresWriter {
    fn begin(&mut self) {
        transaction::begin();
    }

    fn is_dirty(&self) -> bool {
        self.is_dirty
    }

    fn added_changes(&self) -> u64 {
        self.added_changes
    }

    fn commit(&mut self) {
        debug_assert!(!self.is_dirty, "rows commit only together with their watermark");
        self.stored_keys = None;
        self.stored_entries = None;
        self.fail_point("before_commit");
        transaction::commit();
        self.fail_point("after_commit");
        self.added_changes = 0;
    }
}
