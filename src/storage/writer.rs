//! Appends to one source's history.

use std::sync::Arc;

use engine::history::packed::PackWriter;
use engine::history::{CaptureState, HistoryWriter, SourceId, TransactionalWriter};
use model::change::{Change, Seq};
use model::layout::Layout;
use model::progress::{Commit, Epoch, Progress};
use model::version::VersionId;

use super::blocks::{open_pack_writer, open_packs};
use super::layouts;
use crate::ffi::datum::Cell;
use crate::ffi::process::check_interrupts;
use crate::ffi::scan::Visibility;
use crate::ffi::{settings, spi, transaction};
use crate::registry::WorkerSlot;

pub struct PostgresWriter {
    source: SourceId,
    slot: WorkerSlot,
    packs: PackWriter,
    /// These may be many and large, so they are written only when they change.
    saved_epochs: Vec<Epoch>,
    is_dirty: bool,
    added_changes: u64,
}

impl PostgresWriter {
    /// It must be called within a transaction. `slot` gets the signs of life, and the history ends at `end`.
    pub fn open(source: SourceId, slot: WorkerSlot, end: Seq) -> Self {
        open_packs(source, Visibility::Fresh).require_end(end);
        let packs = open_pack_writer(source, slot);
        Self { source, slot, packs, saved_epochs: Vec::new(), is_dirty: false, added_changes: 0 }
    }

    fn source_cell(&self) -> Cell<'static> {
        Cell::Int(self.source.0)
    }

    /// Tests of recovery make the worker fail at a commit of changes.
    fn fail_point(&self, name: &str) {
        if self.added_changes > 0 && settings::fail_point().as_deref() == Some(name) {
            pgrx::error!("mysql_cdc: the fail point {name} is set");
        }
    }
}

impl HistoryWriter for PostgresWriter {
    fn add_change(&mut self, change: Change<&[u8]>) {
        self.is_dirty = true;
        self.added_changes += 1;
        self.packs.add_change(change);
    }

    fn add_transaction(&mut self, first: Seq, commit: &Commit) {
        self.is_dirty = true;
        self.packs.add_transaction(first, commit);
    }

    fn add_statement(&mut self, first: Seq, last: Seq, text: &str) {
        self.packs.add_statement(first, last, text);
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
        check_interrupts();
        self.slot.beat();
    }

    fn last_seq(&mut self, key: &[u8]) -> Option<Seq> {
        self.packs.last_seq(key)
    }

    fn change(&mut self, key: &[u8], seq: Seq) -> Option<Change<Vec<u8>>> {
        self.packs.change(key, seq)
    }

    fn live_rows(&mut self, prefix: &[u8], after: &[u8], moment: Seq) -> Vec<Change<Vec<u8>>> {
        self.packs.live_rows(prefix, after, moment)
    }

    fn layout(&mut self, version: VersionId) -> Arc<Layout> {
        layouts::layout(self.source, version)
    }

    fn add_entry(&mut self, entry: &[u8]) {
        self.is_dirty = true;
        self.packs.set_entry(entry, true);
    }

    fn remove_entry(&mut self, entry: &[u8]) {
        self.is_dirty = true;
        self.packs.set_entry(entry, false);
    }

    fn entries(&mut self, prefix: &[u8], from: &[u8], limit: usize) -> Vec<Vec<u8>> {
        self.packs.entries(prefix, from, limit)
    }

    fn clear_entries(&mut self, prefix: &[u8]) {
        self.is_dirty |= self.packs.clear_entries(prefix);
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

    fn save(&mut self, state: CaptureState<'_>) {
        self.packs.flush(state.progress.seq);
        let mut progress: Progress = state.progress.clone();
        if progress.epochs == self.saved_epochs {
            progress.epochs.clear();
        } else {
            self.saved_epochs.clone_from(&progress.epochs);
        }
        let json = serde_json::to_string(&CaptureState { progress: &progress, ..state }).unwrap_or_default();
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
        self.packs.release();
        self.fail_point("before_commit");
        transaction::commit();
        self.fail_point("after_commit");
        self.added_changes = 0;
    }
}
