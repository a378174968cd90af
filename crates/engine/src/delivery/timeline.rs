//! What the planner asks the history about tables at given moments.

use std::collections::BTreeSet;
use std::sync::Arc;

use model::change::{Op, Seq};
use model::error::Result;
use model::layout::Layout;
use model::position::Time;
use model::span::Span;
use model::version::TableId;

use super::errors::stopped;
use super::row_versions::VersionBound;
use super::target_table::TargetTable;
use crate::history::{AsOfRule, CommitLog, SeqRange, VersionSearch};
use crate::query::coverage::{end_of_transaction, first_answerable};
use crate::query::{Source, TableAt};

pub struct TableTimeline {
    pub source: Source,
}

/// Returns the transaction that holds the seq. The start of capture is in none, and takes the time of the first.
pub fn bound_at(commit_log: &mut dyn CommitLog, seq: Seq) -> VersionBound {
    match commit_log.holding(seq) {
        Some(stored) => VersionBound { seq: stored.first_seq, time: stored.commit.time },
        None => {
            let first = commit_log.following(seq).and_then(|first| commit_log.holding(first));
            VersionBound { seq, time: first.map_or(Time(0), |stored| stored.commit.time) }
        }
    }
}

impl TableTimeline {
    /// Returns `None` if the table did not exist at the moment.
    pub fn layout_at(&self, table: TableId, moment: Seq) -> Option<Arc<Layout>> {
        let history = &self.source.history;
        let version = history.versions(VersionSearch::Of(table)).find(|version| version.since <= moment)?;
        version.holds(moment).then(|| history.layout(version.id))
    }

    /// Returns the table's span, if that can answer the moment.
    pub fn answering_span(&self, table: TableId, moment: Seq) -> Option<Span> {
        self.source.history.span_at(table, moment).filter(|span| span.answers(moment))
    }

    /// Returns the rule that gives the table's rows at the moment, whether or not that moment can be answered.
    pub fn rule_at(&self, table: TableId, moment: Seq) -> Option<AsOfRule> {
        self.source.history.span_at(table, moment).map(|span| AsOfRule::of(&span, moment))
    }

    /// Returns the table as the sink read it at a moment, even if `verify` has since found that moment to be in doubt.
    /// It fails only if the history was changed by hand.
    pub fn table_at(&self, table: TableId, moment: Seq) -> Result<TableAt> {
        if let Some(layout) = self.layout_at(table, moment)
            && let Some(rule) = self.rule_at(table, moment)
        {
            return Ok(TableAt { source: self.source.clone(), layout, rule });
        }
        let detail = format!("The history has no table {} at {moment}.", table.0);
        Err(stopped("the target does not fit the history", detail, "Drop the sink, and add it again."))
    }

    /// Returns the rows that a target holds of the table at its moment. They lack what copies have found since it was
    /// last brought across a break, though a reader of that moment is told those rows too.
    pub fn table_as_held(&self, noted: &TargetTable, moment: Seq) -> Result<TableAt> {
        let table = self.table_at(noted.table, moment)?;
        Ok(TableAt { rule: table.rule.with_copy_up_to(noted.copied), ..table })
    }

    /// Whether the table's changes in the history lead from its rows at one moment to those at another.
    pub fn is_unbroken(&self, table: TableId, from: Seq, to: Seq) -> bool {
        self.answering_span(table, to).is_some_and(|span| span.since <= from)
    }

    /// Returns the next moment at which a table with the rows of `moment` must halt, if it is to pass through all its
    /// states: the last before its next DDL statement or break, and from there the first after it that is known.
    ///
    /// With `needs_rows`, a moment is known if it can be answered. Otherwise it is enough that its changes are recorded.
    pub fn next_halt(&self, table: TableId, moment: Seq, needs_rows: bool) -> Seq {
        let history = &self.source.history;
        let version = history.versions(VersionSearch::Of(table)).find(|version| version.holds(moment));
        let Some(version) = version else { return Seq::MAX };
        let span_end = history.span_at(table, moment).and_then(|span| span.until).filter(|_| needs_rows);
        let boundary = version.until.min(span_end.unwrap_or(Seq::MAX)).max(moment.next());
        if boundary == Seq::MAX {
            return Seq::MAX;
        }
        let before = history.commit_log().holding(boundary).map_or(moment, |stored| stored.first_seq.previous());
        if before > moment && (!needs_rows || self.answering_span(table, before).is_some()) {
            return before;
        }
        let after = end_of_transaction(&self.source, boundary);
        let known =
            if needs_rows { first_answerable(&self.source, table, after) } else { self.first_recorded(table, after) };
        let dropped = || {
            let last = history.versions(VersionSearch::Of(table)).next().filter(|last| !last.is_current())?;
            Some(end_of_transaction(&self.source, last.until))
        };
        known.or_else(dropped).unwrap_or(Seq::MAX)
    }

    /// Returns the first moment from `from` on at which the table's changes are recorded.
    fn first_recorded(&self, table: TableId, from: Seq) -> Option<Seq> {
        let versions =
            self.source.history.versions(VersionSearch::Of(table)).take_while(|version| version.until > from);
        let beginnings = versions.map(|version| end_of_transaction(&self.source, version.since.max(from)));
        beginnings.filter(|&moment| self.layout_at(table, moment).is_some_and(|then| then.version.is_recorded())).min()
    }

    pub fn was_truncated(&self, table: TableId, range: SeqRange) -> bool {
        let history = &self.source.history;
        let recent = history.versions(VersionSearch::Of(table)).take_while(|version| version.since > range.after);
        let begun_in_range = recent.filter(|version| version.since <= range.last);
        let mut markers = begun_in_range.flat_map(|version| history.changes_at(version.since));
        markers.any(|marker| marker.op == Op::Truncate)
    }

    /// Returns the tables of which a version begins or ends in the range.
    pub fn tables_with_ddl(&self, range: SeqRange) -> BTreeSet<TableId> {
        let in_range = self.source.history.schema_changes(range.after).take_while(|change| change.seq <= range.last);
        in_range.map(|change| change.table).collect()
    }

    pub fn captured_tables(&self, moment: Seq) -> Vec<TableId> {
        let versions = self.source.history.versions(VersionSearch::All);
        versions.filter(|version| version.captured && version.holds(moment)).map(|version| version.table).collect()
    }
}
