//! A round takes a target's tables from the moments that they have to one later moment.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use model::change::Seq;
use model::error::Result;
use model::layout::Layout;
use model::version::{SchemaState, TableId};
use rustc_hash::FxHashSet;

use super::options::SinkOptions;
use super::row_versions::VersionBound;
use super::target_table::{TargetContents, TargetTable};
use super::timeline::{TableTimeline, bound_at};
use crate::history::{Direction, History, SeqRange};
use crate::query::{Selection, Source};

/// A round takes so many changes, and the rest of the last one's transaction.
const ROUND_CHANGES: i64 = 200_000;

/// These are tables with the versions that they have at a round's end.
pub type TableLayouts = BTreeMap<TableId, Arc<Layout>>;

/// This is all that stays the same throughout a round.
#[derive(Clone, Copy)]
pub struct DeliveryRound<'a> {
    pub timeline: &'a TableTimeline,
    pub options: &'a SinkOptions,
    pub selection: &'a Selection,
    /// These tables stay as they are.
    pub stopped: &'a BTreeSet<TableId>,
    /// This is the sink's moment before the round.
    pub from: Seq,
    /// It is no later than `from` in a round that is only for tables which are behind.
    pub to: Seq,
}

impl DeliveryRound<'_> {
    /// Whether the round's end is a halt on the way to the sink's own moment.
    pub fn is_partway(&self) -> bool {
        self.to < self.from
    }

    /// Returns the transaction with which the round ends.
    pub fn last_transaction(&self) -> VersionBound {
        bound_at(&mut *self.timeline.source.history.commit_log(), self.to)
    }

    /// Returns the table's version at the round's end, if the target is to have the table then.
    pub fn wanted(&self, table: TableId) -> Option<Arc<Layout>> {
        let is_wanted = |layout: &Arc<Layout>| layout.version.captured && self.selection.has(&layout.version.name);
        self.timeline.layout_at(table, self.to).filter(is_wanted)
    }

    /// Returns the furthest moment to which one round may take the table.
    pub fn next_halt(&self, noted: &TargetTable) -> Seq {
        match noted.moment(self.from) {
            Some(moment) if !self.options.may_skip_ahead() && !noted.is_left() => {
                self.timeline.next_halt(noted.table, moment, self.options.is_exact())
            }
            _ => Seq::MAX,
        }
    }

    /// Returns where the table's span began, if the sink has gone past that break without bringing the table across. A
    /// table that is only in doubt has no change, so no round looks at it.
    fn unnoticed_break(&self, noted: &TargetTable) -> Option<Seq> {
        let moment = noted.moment(self.from).filter(|_| !noted.is_left())?;
        let span = self.timeline.source.history.span_at(noted.table, moment)?;
        (span.opened > noted.copied && !span.copy.cleared).then_some(span.opened)
    }

    /// Returns the moment to which a table of history mode must go back. What its heal finds dates from the break, and so
    /// must the versions.
    pub fn before_unnoticed_break(&self, noted: &TargetTable) -> Option<Seq> {
        if !self.options.keeps_history() {
            return None;
        }
        let source = &self.timeline.source;
        let before = source.history.commit_log().holding(self.unnoticed_break(noted)?)?.first_seq.previous();
        (Some(before) < noted.moment(self.from) && source.require_kept(before).is_ok()).then_some(before)
    }

    /// Whether the table's changes do not lead from its rows at `from` to those at the round's end.
    pub fn has_break(&self, noted: &TargetTable, from: Seq) -> bool {
        !self.timeline.is_unbroken(noted.table, from, self.to) || self.unnoticed_break(noted).is_some()
    }

    /// Whether anything may be done to the table in this round. `noted` is its note, if it has one.
    pub fn may_touch(&self, table: TableId, noted: Option<&TargetTable>) -> bool {
        !self.stopped.contains(&table)
            && noted
                .is_none_or(|noted| self.to <= self.next_halt(noted) && self.before_unnoticed_break(noted).is_none())
    }

    /// Whether the history knows enough of the table at the round's end: its rows, or for mere changes its schema.
    pub fn is_known(&self, layout: &Layout, noted: Option<&TargetTable>) -> bool {
        let is_loaded = noted.is_some_and(|noted| noted.contents != TargetContents::Empty);
        if self.options.is_exact() || (self.options.snapshot && !is_loaded) {
            self.timeline.answering_span(layout.version.table, self.to).is_some()
        } else {
            layout.version.schema_state == SchemaState::Known
        }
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

/// Returns the end of the last transaction of the range up to which at most so many tables change. If the very first
/// changes more, it returns the end of that one.
pub fn end_within_tables(source: &Source, range: SeqRange, most_tables: usize) -> Result<Seq> {
    let mut versions = FxHashSet::default();
    let mut overflowing = None;
    source.history.scan_streaks(range, Direction::Forward, &mut |streak| {
        versions.insert(streak.effect.version);
        if versions.len() <= most_tables {
            return ControlFlow::Continue(());
        }
        overflowing = Some(streak.txn);
        ControlFlow::Break(())
    });
    source.require_kept(range.after)?;
    Ok(match overflowing {
        None => range.last,
        Some(txn) if txn.previous() > range.after => txn.previous(),
        Some(txn) => source.history.commit_log().end_of_transaction(txn, range.last),
    })
}
