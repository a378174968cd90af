//! What the planner asks the history about tables at given moments.

use std::collections::BTreeSet;
use std::sync::Arc;

use model::change::{Op, Seq};
use model::error::Result;
use model::layout::Layout;
use model::span::Span;
use model::version::TableId;

use super::errors::stopped;
use super::target_table::TargetTable;
use crate::history::{AsOfRule, SeqRange, VersionSearch};
use crate::query::{Source, TableAt};

pub struct TableTimeline {
    pub source: Source,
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

    /// Returns the seq up to which the table's rows at the moment include what copies found.
    pub fn copied_at(&self, table: TableId, moment: Seq) -> Seq {
        self.source.history.span_at(table, moment).and_then(|span| span.copied).unwrap_or(moment)
    }

    /// Returns the table as the sink read it at a moment, even if `verify` has since found that moment to be in doubt.
    /// It fails only if the history was changed by hand.
    pub fn table_at(&self, table: TableId, moment: Seq) -> Result<TableAt> {
        if let Some(layout) = self.layout_at(table, moment)
            && let Some(span) = self.source.history.span_at(table, moment)
        {
            return Ok(TableAt { source: self.source.clone(), layout, rule: AsOfRule::of(&span, moment) });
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
