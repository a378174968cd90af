//! What became of a table: its later versions, and those of the tables that took its place.
//!
//! An online schema change copies the rows into a new table, and then swaps the names. Users take the new table for the
//! old one, so it is the old one's *heir*. A table that is rotated away, and whose name goes to an empty one, has none.
//!
//! ```text
//! orders ──── ALTER ──── orders ──┬─▶ _orders_del        the path of the first version of orders
//!                                 │                      goes on with its heir
//!             _orders_gho ────────┴─▶ orders ──▶ now
//! ```

use std::collections::BTreeSet;
use std::rc::Rc;

use model::change::Seq;
use model::error::Result;
use model::layout::Layout;
use model::schema::{Column, ColumnId};
use model::version::{TableId, VersionId};
use rustc_hash::FxHashMap;

use super::stored::transaction_of;
use crate::history::{AsOfRule, VersionRange, VersionSearch};
use crate::query::lineage::LineageVersion;
use crate::query::{Source, TableAt, TableRows};

pub struct TableSuccession {
    source: Source,
    /// The versions of each table are in order.
    versions: FxHashMap<TableId, Rc<[LineageVersion]>>,
    /// The script brings these dropped tables back.
    revived: BTreeSet<TableId>,
}

impl TableSuccession {
    pub fn new(source: &Source, revived: BTreeSet<TableId>) -> Self {
        Self { source: source.clone(), versions: FxHashMap::default(), revived }
    }

    pub fn is_revived(&self, table: TableId) -> bool {
        self.revived.contains(&table)
    }

    pub fn versions_of(&mut self, table: TableId) -> Rc<[LineageVersion]> {
        let history = &self.source.history;
        let load = || {
            let newest_first = Vec::from_iter(history.versions(VersionSearch::Of(table)));
            newest_first
                .into_iter()
                .rev()
                .map(|range| LineageVersion { layout: history.layout(range.id), range })
                .collect()
        };
        self.versions.entry(table).or_insert_with(load).clone()
    }

    /// The version of the same table before this one.
    pub fn previous(&mut self, layout: &Layout) -> Option<LineageVersion> {
        self.versions_of(layout.version.table).iter().rfind(|older| older.range.id < layout.version.id).cloned()
    }

    /// The version itself, and each one after it, up to the present or to a drop.
    pub fn path(&mut self, version: VersionId) -> Result<Vec<LineageVersion>> {
        let table = self.source.history.layout(version).version.table;
        let mut path = Vec::from_iter(self.versions_of(table).iter().find(|own| own.range.id == version).cloned());
        while let Some(last) = path.last().filter(|last| !last.range.is_current()) {
            let Some(next) = self.next(last)? else { break };
            path.push(next);
        }
        Ok(path)
    }

    fn next(&mut self, version: &LineageVersion) -> Result<Option<LineageVersion>> {
        let versions = self.versions_of(version.range.table);
        let own = versions.get(versions.partition_point(|older| older.range.id <= version.range.id)).cloned();
        if own.as_ref().is_some_and(|own| own.range.name == version.range.name) {
            return Ok(own);
        }
        let namesakes = self.later_namesakes(version);
        let heir = if own.is_none() && self.is_revived(version.range.table) {
            // Its rows go into the table that will have the name when the script runs.
            let will_stand = |other: &&VersionRange| other.is_current() || self.is_revived(other.table);
            namesakes.iter().find(will_stand)
        } else {
            match namesakes.last() {
                Some(first) if self.is_swapped_in(version, first)? => Some(first),
                _ => None,
            }
        };
        Ok(heir
            .map(|range| LineageVersion { layout: self.source.history.layout(range.id), range: range.clone() })
            .or(own))
    }

    /// The later versions of other tables that had the same name, the newest first.
    fn later_namesakes(&self, version: &LineageVersion) -> Vec<VersionRange> {
        let own = &version.range;
        let namesakes = self.source.history.versions(VersionSearch::Named(&version.layout.version.name.table));
        namesakes.filter(|other| other.name == own.name && other.table != own.table && other.id > own.id).collect()
    }

    /// Whether another table has the version's name now.
    pub fn is_displaced(&self, version: &LineageVersion, by_other_than: TableId) -> bool {
        self.later_namesakes(version).iter().any(|other| other.is_current() && other.table != by_other_than)
    }

    fn is_swapped_in(&mut self, old: &LineageVersion, new: &VersionRange) -> Result<bool> {
        let layout = self.source.history.layout(new.id);
        if self.previous(&layout).is_some_and(|before| is_shadow_name(&before.layout, &old.layout)) {
            return Ok(true);
        }
        let transaction = transaction_of(&self.source, new.since)?;
        if !transaction.contains(old.range.until) {
            return Ok(false);
        }
        let span =
            self.source.history.span_at(new.table, transaction.last).filter(|span| span.answers(transaction.last));
        let Some(span) = span else { return Ok(true) };
        let table = TableAt { source: self.source.clone(), layout, rule: AsOfRule::of(&span, transaction.last) };
        Ok(TableRows::all(table).next_stored()?.is_some())
    }

    /// Whether the version is that of a copy which later took the place of its original. `is_chosen` is asked about
    /// the swap.
    pub fn is_shadow(&mut self, path: &[LineageVersion], is_chosen: impl Fn(Seq) -> bool) -> Result<bool> {
        let Some([copy, renamed]) = path.array_windows().find(|[old, new]| old.range.name != new.range.name) else {
            return Ok(false);
        };
        if is_shadow_name(&copy.layout, &renamed.layout) {
            return Ok(true);
        }
        let namesakes = self.source.history.versions(VersionSearch::Named(&renamed.layout.version.name.table));
        let original = { namesakes }.find(|other| other.name == renamed.range.name && other.id < renamed.range.id);
        match original.filter(|_| is_chosen(renamed.range.since)) {
            Some(range) => self
                .is_swapped_in(&LineageVersion { layout: self.source.history.layout(range.id), range }, &renamed.range),
            None => Ok(false),
        }
    }

    /// The id that a column of one version of a path has in the next.
    pub fn follow_column(&mut self, column: &Column, from: &LineageVersion, to: &LineageVersion) -> Option<ColumnId> {
        let definition = &to.layout.version.definition;
        if from.range.table == to.range.table {
            return Some(definition.column(column.id)?.id);
        }
        // A copy starts with the columns of its original, and may then rename them.
        let versions = self.versions_of(to.range.table);
        let at_first = versions.first().and_then(|first| first.layout.version.definition.column_named(&column.name));
        at_first
            .and_then(|first| definition.column(first.id))
            .or_else(|| definition.column_named(&column.name))
            .map(|found| found.id)
    }
}

/// Whether the copy is named as gh-ost, pt-online-schema-change or Spirit names that of the original.
fn is_shadow_name(copy: &Layout, original: &Layout) -> bool {
    let (copy, original) = (&copy.version.name.table, &original.version.name.table);
    let stem = copy.strip_suffix("_gho").or_else(|| copy.strip_suffix("_new"));
    copy.starts_with('_') && stem.is_some_and(|stem| stem.trim_start_matches('_') == original.trim_start_matches('_'))
}
