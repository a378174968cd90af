//! The first pass over a script's range. It finds every reason to refuse, and counts what the script will do.

use std::collections::{BTreeMap, BTreeSet};

use model::change::{Op, Seq};
use model::error::Result;
use model::span::Span;
use rustc_hash::FxHashSet;

use super::conflicts::ConflictFinder;
use super::present::{PresentTable, PresentTables};
use super::request::{ScriptKind, ScriptRequest, changes_row};
use crate::history::{Direction, SeqRange, VersionRange, VersionSearch};
use crate::query::FeedEntry;
use crate::query::coverage::through_cleared_doubts;

/// The summary names at most so many tables.
const MOST_NAMED: usize = 20;

#[derive(Default)]
pub struct RangeSurvey {
    /// These are the stored keys of the rows that have changed since, and that the script leaves alone.
    pub skipped_keys: FxHashSet<Vec<u8>>,
    changes_by_table: BTreeMap<String, u64>,
    without_transactions: BTreeSet<String>,
}

impl RangeSurvey {
    pub fn take(request: &ScriptRequest, present: &mut PresentTables) -> Result<Self> {
        require_all_changes(request)?;
        let mut survey = Self::default();
        let mut conflicts = ConflictFinder::open(request);
        for entry in request.feed(Direction::Forward) {
            let entry = entry?;
            if !changes_row(&entry) {
                require_crossable(request, &entry)?;
                continue;
            }
            let table = present.get(entry.change.version);
            survey.count(&table);
            require_table(request, &entry, &table)?;
            // A change that has no exact statement is refused here, before the script has begun.
            present.statements(request, &entry.change)?;
            if request.kind.guards_later_changes() {
                conflicts.examine(&entry, present)?;
            }
            if conflicts.has_seen_enough() {
                break;
            }
        }
        survey.skipped_keys = conflicts.finish()?;
        Ok(survey)
    }

    fn count(&mut self, table: &PresentTable) {
        let version = &table.layout.version;
        let count = self.changes_by_table.entry(version.name.to_string()).or_default();
        *count += 1;
        if *count == 1 && !version.definition.is_transactional() {
            self.without_transactions.insert(version.name.to_string());
        }
    }

    /// The text of the script's first comment.
    pub fn summary(&self, request: &ScriptRequest) -> String {
        let verb = if request.is_replay() { "Replays" } else { "Undoes" };
        let total: u64 = self.changes_by_table.values().sum();
        let since = request.source.describe(request.range.after);
        let until = request.source.describe(request.range.last);
        let mut summary = format!("{verb} {total} change(s) after {since}, up to {until}");
        if total > 0 {
            let named = self.changes_by_table.iter().take(MOST_NAMED);
            let counts: Vec<_> = named.map(|(name, count)| format!("{count} in {name}")).collect();
            let more = if self.changes_by_table.len() > MOST_NAMED { ", and more" } else { "" };
            summary += &format!(": {}{more}", counts.join(", "));
        }
        summary.push('.');
        if !self.skipped_keys.is_empty() {
            summary += &format!(" Those of {} row(s) that have changed since are skipped.", self.skipped_keys.len());
        }
        if !self.without_transactions.is_empty() {
            let names = Vec::from_iter(self.without_transactions.iter().cloned()).join(", ");
            summary += &format!(" No transaction protects {names}: what is changed there stays.");
        }
        summary
    }
}

/// Every change of each table must be known throughout the range. The table need never have been copied.
fn require_all_changes(request: &ScriptRequest) -> Result<()> {
    let ScriptRequest { source, range, .. } = request;
    if range.is_empty() {
        return Ok(());
    }
    let last_break_of_all = source.history.progress()?.broken;
    let overlaps = |version: &VersionRange| version.since <= range.last && version.until > range.after;
    let versions = source.history.versions(VersionSearch::All);
    let newest_first: Vec<_> = versions.filter(|version| version.captured && overlaps(version)).collect();
    let mut seen = BTreeSet::new();
    for version in newest_first.iter().rev().filter(|version| seen.insert(version.table)) {
        let from = version.since.max(range.after);
        let span = source.history.span_at(version.table, from).filter(|span| span.since <= from);
        let span = span.map(|span| through_cleared_doubts(source, span));
        let Some(cause) = why_incomplete(span, from, *range, last_break_of_all) else { continue };
        let layout = source.history.layout(version.id);
        if request.tables.has(&layout.version.name) {
            source.refuse(request.refusal(&layout, cause))?;
        }
    }
    Ok(())
}

/// `span` holds the moment `from`, which is the range's start or the table's first moment within it.
fn why_incomplete(span: Option<Span>, from: Seq, range: SeqRange, last_break_of_all: Seq) -> Option<String> {
    const MAY_BE_MISSING: &str = "Some of its changes in the range may be missing.";
    let Some(span) = span else { return Some(MAY_BE_MISSING.into()) };
    let began_empty = span.copied == Some(span.opened);
    if from > range.after && !began_empty {
        return Some("It was not captured at the start of the range.".into());
    }
    if !span.holds(range.last) {
        return Some(format!("Its history ends within the range, because {}.", span.ended_by.unwrap_or_default()));
    }
    // A break of all tables is not written into an open span that has no base.
    let may_hide_break = !span.has_base() && span.until.is_none() && last_break_of_all > range.after;
    may_hide_break.then(|| MAY_BE_MISSING.into())
}

/// DDL is not undone, and may be crossed only where it lost nothing.
fn require_crossable(request: &ScriptRequest, entry: &FeedEntry) -> Result<()> {
    let source = &request.source;
    let version = &entry.layout.version;
    let drops_column = || {
        let mut versions = source.history.versions(VersionSearch::Of(version.table));
        let Some(old) = versions.find(|older| older.id < version.id) else { return false };
        source.history.layout(old.id).columns().any(|column| version.definition.column(column.id).is_none())
    };
    let what = match entry.change.op {
        Op::Gap => "a gap in its changes",
        Op::Truncate => "a TRUNCATE",
        Op::Drop => "a DROP",
        Op::Alter | Op::Rename if drops_column() => "DDL that dropped a column",
        _ => return Ok(()),
    };
    let detail = format!("The range holds {what}, at {}.", source.describe(entry.change.seq));
    source.refuse(request.refusal(&entry.layout, detail))
}

/// The table must still be one that the change can be undone or replayed in.
fn require_table(request: &ScriptRequest, entry: &FeedEntry, table: &PresentTable) -> Result<()> {
    let now = &table.layout.version;
    let has_other_rows = now.keyspace != entry.layout.version.keyspace && request.kind != ScriptKind::UndoAndOverwrite;
    if !request.is_replay() && (!table.exists || has_other_rows) {
        let detail = "The table has since been dropped, truncated, excluded or given another key.";
        return Err(request.refusal(&entry.layout, detail));
    }
    if table.is_displaced {
        let detail = format!("Another table has taken its name, and it is now {}.", now.name);
        return Err(request.refusal(&entry.layout, detail));
    }
    let brings_row_back = entry.change.op == if request.is_replay() { Op::Insert } else { Op::Delete };
    if table.has_unknown_fill && brings_row_back {
        let detail = "A column was added since, and what it would hold in a row that is brought back is not known.";
        request.source.refuse(request.refusal(&entry.layout, detail))?;
    }
    Ok(())
}
