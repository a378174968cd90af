//! What the recorder needs of the database. All of it happens in the caller's transaction, and reads see its writes.

use std::sync::Arc;

use model::change::{Change, Seq};
use model::layout::Layout;
use model::ledger::Ledger;
use model::position::Time;
use model::progress::{Commit, HistoryPoint, LogPoint, Progress};
use model::span::Span;
use model::stripe::Stripe;
use model::version::{TableId, VersionId};
use serde::Serialize;

use super::catalog_state::CatalogState;

/// A failure of the database does not return: it ends the transaction, and the recorder with it.
pub trait HistoryWriter {
    fn add_change(&mut self, change: Change<&[u8]>, stripe: Stripe);
    fn add_transaction(&mut self, first: Seq, segment: u32, commit: &Commit);
    /// The file and GTID run that transactions share.
    fn add_segment(&mut self, segment: u32, place: &LogPoint);
    fn add_statement(&mut self, first: Seq, last: Seq, text: &str);

    /// A new version of a table, which holds from that `Seq` on.
    fn add_version(&mut self, layout: &Layout, since: Seq);

    fn last_change(&mut self, key: &[u8]) -> Option<Change<Vec<u8>>>;
    /// For some of the next keys after `after` that start with `prefix` and have a row, their last change.
    fn live_rows(&mut self, prefix: &[u8], after: &[u8]) -> Vec<Change<Vec<u8>>>;
    fn layout(&mut self, version: VersionId) -> Arc<Layout>;

    /// Entries are an ordered set of byte strings.
    fn add_entry(&mut self, entry: &[u8]);
    fn remove_entry(&mut self, entry: &[u8]);
    /// The first `limit` from `from` on that start with `prefix`.
    fn entries(&mut self, prefix: &[u8], from: &[u8], limit: usize) -> Vec<Vec<u8>>;
    fn clear_entries(&mut self, prefix: &[u8]);

    fn add_prepared(&mut self, xid: &str, part: &[u8]);
    /// Removes and returns the first part that is left.
    fn take_prepared(&mut self, xid: &str) -> Option<Vec<u8>>;
    fn clear_prepared(&mut self);

    fn save(&mut self, save: &CaptureState<'_>);
}

/// All that is written once for each commit.
#[derive(Serialize)]
pub struct CaptureState<'a> {
    pub watermark: HistoryPoint,
    pub progress: &'a Progress,
    pub catalog: Option<CatalogState>,
    pub skips: Option<&'a Ledger>,
    /// Skips and gaps since the last commit.
    pub incidents: u64,
    pub gap: Option<String>,
    /// Versions, and where they end.
    pub ended: Vec<(VersionId, Seq)>,
    pub spans: Vec<Span>,
    pub tables: Vec<TableStatus>,
}

#[derive(Serialize)]
pub struct TableStatus {
    pub table_id: TableId,
    pub changes: u64,
    pub last_change_at: Option<Time>,
    pub state: &'static str,
    pub copied_percent: Option<f32>,
    pub seconds_left: Option<f32>,
    pub error: Option<String>,
    pub rows: i64,
    pub added: u64,
}
