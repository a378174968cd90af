//! How stored history is deleted and erased. [`crate::upkeep`] decides what goes.
//!
//! All calls happen in the caller's transaction, and the locks last until that ends.

use model::change::{Op, Seq};
use model::version::{TableId, VersionId};

/// Names one stored change. The two halves of a change of key share a seq, and differ in their op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChangeId {
    pub seq: Seq,
    pub op: Op,
}

/// How far a source's history is pruned, and how far it is to be.
#[derive(Clone, Copy, Debug)]
pub struct Horizon {
    /// Earlier moments are refused.
    pub first_kept: Seq,
    /// Users have given up the history before this moment.
    pub given_up: Seq,
    /// The earliest moment after which a consumer or sink has yet to read.
    pub slowest_reader: Option<Seq>,
}

pub trait HistoryUpkeep {
    /// Keeps others from moving the horizon or adding a reader. Without `wait`, it gives `None` if someone else is at
    /// it, or if the horizon has reached both `wanted` and all that was given up before.
    fn lock_horizon(&mut self, wanted: Seq, wait: bool) -> Option<Horizon>;
    fn set_horizon(&mut self, first_kept: Seq, given_up: Seq);

    /// Keeps redactions out. It says no at once if one is under way.
    fn try_lock_for_freeing(&mut self) -> bool;
    /// Keeps freeing out, and waits for a step of it that is under way. Other redactions may go on.
    fn lock_for_redaction(&mut self);

    /// The seq up to which the changes before the horizon have been freed.
    fn freed(&mut self) -> Seq;
    /// Records that, and deletes the statements, accounts and transactions up to it. The transaction that holds it
    /// stays, as it tells the time and position of the horizon.
    fn set_freed(&mut self, freed: Seq);

    /// It may miss a change that another transaction is rewriting.
    fn delete_changes(&mut self, changes: &[ChangeId]);
    /// Deletes at most `limit` changes whose keys have this prefix, and returns how many.
    fn delete_keys(&mut self, prefix: &[u8], limit: usize) -> usize;
    fn delete_versions(&mut self, versions: &[VersionId]);
    /// Deletes the spans and the status of a table that has no version left.
    fn delete_table(&mut self, table: TableId);
    /// Deletes each span that ended at or before the moment, unless it is its table's last one that was opened by then.
    fn delete_spans_before(&mut self, moment: Seq);

    /// Replaces the values of these columns with the mark of redaction, wherever the change with this seq holds them,
    /// and deletes the text of its statement.
    fn erase(&mut self, seq: Seq, columns: &[String]);
}
