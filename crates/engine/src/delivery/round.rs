//! A round takes a target from one moment to a later one.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::change::Seq;
use model::layout::Layout;
use model::version::TableId;

use super::options::SinkOptions;
use super::timeline::TableTimeline;
use crate::history::{History, SeqRange};

/// A round takes so many changes, and the rest of the last one's transaction.
const ROUND_CHANGES: i64 = 200_000;

/// These are tables with the versions that they have at a round's end.
pub type TableLayouts = BTreeMap<TableId, Arc<Layout>>;

/// This is all that stays the same throughout a round.
#[derive(Clone, Copy)]
pub struct DeliveryRound<'a> {
    pub timeline: &'a TableTimeline,
    pub options: &'a SinkOptions,
    /// This is the sink's moment before the round.
    pub from: Seq,
    pub to: Seq,
}

impl DeliveryRound<'_> {
    pub fn range(&self) -> SeqRange {
        SeqRange::new(self.from, self.to)
    }

    /// Whether the round's own changes take a table from its rows at that moment to those at the round's end. They do
    /// not for a table that has waited, since it also lacks the changes of earlier rounds.
    pub fn leads_on_from(&self, table: TableId, moment: Seq) -> bool {
        self.from <= moment && self.timeline.is_unbroken(table, moment, self.to)
    }
}

/// Returns where the round after `from` ends. It ends before a transaction with DDL, which gets a round of its own.
///
/// The end depends on nothing but the history, so that a round which a crash cut short is not made shorter.
pub fn end_of_round(history: &dyn History, from: Seq, last: Seq) -> Seq {
    let mut commit_log = history.commit_log();
    let end = commit_log.end_of_transaction(Seq(from.0 + ROUND_CHANGES), last).max(from);
    let Some(ddl) = history.schema_changes(from).next().filter(|ddl| ddl.seq <= end) else { return end };
    match commit_log.holding(ddl.seq).map(|transaction| transaction.first_seq.previous()) {
        Some(before_ddl) if before_ddl > from => before_ddl,
        _ => commit_log.end_of_transaction(ddl.seq, end),
    }
}
