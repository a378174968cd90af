//! How stored history is deleted and erased. [`crate::upkeep`] decides what goes.
//!
//! All calls happen in the caller's transaction, and the locks last until that ends.

use model::change::Seq;
use model::version::{TableId, VersionId};

use super::packed::PackEditor;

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

    /// Keeps all others from rewriting packs. It says no at once if someone is at it.
    fn try_lock_packs(&mut self) -> bool;
    /// Does the same, but waits for its turn.
    fn lock_packs(&mut self);
    /// Opens the packs as they are now. The lock must be held.
    fn edit_packs(&mut self) -> PackEditor;

    /// Records that the changes up to this seq have been freed, and deletes the accounts of their transactions.
    fn set_freed(&mut self, freed: Seq);
    /// The versions that something outside the history may refer to: a foreign table, or a prepared XA transaction.
    fn pinned_versions(&mut self) -> Vec<VersionId>;
    fn delete_versions(&mut self, versions: &[VersionId]);
    /// Deletes the spans and the status of a table that has no version left.
    fn delete_table(&mut self, table: TableId);
    /// Deletes each span that ended at or before the moment, unless it is its table's last one that was opened by then.
    fn delete_spans_before(&mut self, moment: Seq);
}
