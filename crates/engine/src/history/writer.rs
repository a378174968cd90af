//! How capture appends to a source's history.

use std::sync::Arc;

use model::account::AccountRange;
use model::change::{Change, Seq};
use model::layout::Layout;
use model::ledger::Ledger;
use model::position::Time;
use model::progress::{Commit, HistoryPoint, Progress};
use model::span::Span;
use model::version::{TableId, VersionId};
use serde::{Deserialize, Serialize};

use super::catalog_state::CatalogState;

/// All calls happen in one open transaction, and reads see its writes. A failure of the database does not return: it
/// ends the transaction, and the run of capture with it.
pub trait HistoryWriter {
    /// Changes come in the order of their seqs.
    fn add_change(&mut self, change: Change<&[u8]>);
    /// Adds a transaction under its first seq, before its changes.
    fn add_transaction(&mut self, first: Seq, commit: &Commit);
    /// Adds the text of the statement that made the changes from `first` to `last`.
    fn add_statement(&mut self, first: Seq, last: Seq, text: &str);
    /// Adds a new version of a table, which holds from that seq on.
    fn add_version(&mut self, layout: &Layout, since: Seq);

    /// Gives the seq of the key's last change. The index may still have that of a change which was freed.
    fn last_seq(&mut self, key: &[u8]) -> Option<Seq>;
    /// Gives `None` if the change was freed.
    fn change(&mut self, key: &[u8], seq: Seq) -> Option<Change<Vec<u8>>>;
    fn last_change(&mut self, key: &[u8]) -> Option<Change<Vec<u8>>> {
        // If the last change was freed, so were all before it.
        let seq = self.last_seq(key)?;
        self.change(key, seq)
    }
    /// Gives, for some of the next keys after `after` that start with `prefix` and have a row at the moment, the change
    /// that left that row. It gives none only if there are none.
    fn live_rows(&mut self, prefix: &[u8], after: &[u8], moment: Seq) -> Vec<Change<Vec<u8>>>;
    fn layout(&mut self, version: VersionId) -> Arc<Layout>;

    /// Adds to the lookup entries, which are an ordered set of byte strings that only capture uses.
    fn add_entry(&mut self, entry: &[u8]);
    fn remove_entry(&mut self, entry: &[u8]);
    /// Gives the first `limit` entries from `from` on that start with `prefix`.
    fn entries(&mut self, prefix: &[u8], from: &[u8], limit: usize) -> Vec<Vec<u8>>;
    /// Removes all entries that start with the prefix.
    fn clear_entries(&mut self, prefix: &[u8]);

    /// Adds the next part of an XA transaction whose fate is not known yet.
    fn add_prepared(&mut self, xid: &str, part: &[u8]);
    /// Removes and returns the first part that is left.
    fn take_prepared(&mut self, xid: &str) -> Option<Vec<u8>>;
    /// Removes the parts of all XA transactions.
    fn clear_prepared(&mut self);

    /// Writes the watermark and all that goes with it. It is the last write before each commit.
    fn save(&mut self, state: CaptureState<'_>);
}

/// A writer whose transactions the session begins and ends. Dropping it rolls the open one back.
pub trait TransactionalWriter: HistoryWriter {
    /// Opens a transaction, unless one is open.
    fn begin(&mut self);
    /// Whether anything was written since the last [save](HistoryWriter::save).
    fn is_dirty(&self) -> bool;
    /// The number of changes that the open transaction has added.
    fn added_changes(&self) -> u64;
    /// Commits the open transaction, if there is one. The writer must not be dirty.
    fn commit(&mut self);
}

/// What the last commit left, from which capture goes on.
pub struct StoredState {
    pub progress: Progress,
    /// This is `None` if the stored ledger cannot be read.
    pub ledger: Option<Ledger>,
    /// These are the current version and the last span of each table.
    pub tables: Vec<Arc<Layout>>,
    pub spans: Vec<Span>,
    pub sizes: Vec<TableSize>,
}

/// The counts of a [`TableStatus`] that capture goes on from.
#[derive(Deserialize)]
pub struct TableSize {
    pub table_id: TableId,
    pub rows: i64,
    pub changes: u64,
}

/// All that is written once for each commit.
#[derive(Serialize)]
pub struct CaptureState<'a> {
    pub watermark: HistoryPoint,
    pub progress: &'a Progress,
    /// This and `skips` are given only if they have changed.
    pub catalog: Option<CatalogState>,
    pub skips: Option<&'a Ledger>,
    /// This counts the skips and gaps since the last commit.
    pub incidents: u64,
    pub gap: Option<String>,
    /// These versions have ended, each at that seq.
    pub ended: Vec<(VersionId, Seq)>,
    /// These spans are new, or replace those that were opened at the same seq.
    pub spans: Vec<Span>,
    /// These ranges are new, or replace those of the same connection that begin at the same seq.
    pub accounts: Vec<AccountRange>,
    pub tables: Vec<TableStatus>,
}

/// One row of the table `table_status`.
#[derive(Clone, Serialize)]
pub struct TableStatus {
    pub table_id: TableId,
    pub changes: u64,
    pub last_change_at: Option<Time>,
    pub state: &'static str,
    pub copied_percent: Option<f32>,
    pub seconds_left: Option<f32>,
    pub error: Option<String>,
    /// This estimates the rows that the table has.
    pub rows: i64,
}
