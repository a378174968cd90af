//! Finds the changes that a chosen change cascaded into.
//!
//! They are its neighbours in its transaction, and each follows its own parent. The one exception is the change that set
//! the cascade off: MySQL 9.6, which logs cascades itself, puts that last.
//!
//! ```text
//! derived   customer  order 1  item 1a  item 1b  order 2
//! logged    order 1  item 1a  item 1b  order 2  customer
//! ```

use std::sync::Arc;

use model::change::{Change, Op, Origin, Seq};
use model::error::Result;
use model::jsonb::{Container, Value};
use model::layout::Layout;
use model::schema::{Action, ForeignKey, TableName};
use rustc_hash::{FxHashMap, FxHashSet};

use super::stored::{changes_row, stored_changes};
use crate::history::{Direction, SeqRange, SeqSet, VersionRange, VersionSearch};
use crate::query::Source;
use crate::query::lookalike::fold;

/// This is a foreign key that acts on the rows of one version of a table.
pub struct CascadeEdge {
    pub range: VersionRange,
    pub child: Arc<Layout>,
    key: ForeignKey,
}

impl CascadeEdge {
    /// What the change of a row of the parent does to its children.
    fn action(&self, parent: &Change<Vec<u8>>) -> Action {
        let is_changed =
            |name: &String| Container(&parent.previous).pairs().any(|(set, _)| set.eq_ignore_ascii_case(name));
        match parent.op {
            _ if !self.range.holds(parent.seq) => Action::Nothing,
            Op::Delete => self.key.on_delete,
            Op::Update | Op::Rekey if self.key.parent_columns.iter().any(is_changed) => self.key.on_update,
            _ => Action::Nothing,
        }
    }

    fn leads(&self, parent: &CascadeParent, child: &Change<Vec<u8>>) -> Result<bool> {
        let deletes = parent.change.op == Op::Delete && self.action(&parent.change) == Action::Cascade;
        if child.version != self.range.id || (child.op == Op::Delete) != deletes {
            return Ok(false);
        }
        let (Some(old_parent), Some(old_child)) = (parent.change.borrowed().before()?, child.borrowed().before()?)
        else {
            return Ok(false);
        };
        let is_linked = |(id, name): (_, &String)| {
            let referenced = parent.layout.slot(parent.layout.version.definition.column_named(name)?.id)?;
            let slot = self.child.slot(id)?;
            let is_set = deletes
                || self.key.columns.len() > 1
                || Container(&child.image).value(slot) != Container(&old_child).value(slot);
            Some(is_set && may_be_equal(Container(&old_parent).value(referenced), Container(&old_child).value(slot)))
        };
        Ok(self.key.columns.iter().copied().zip(&self.key.parent_columns).all(|pair| is_linked(pair) == Some(true)))
    }
}

fn may_be_equal(one: Value<'_>, other: Value<'_>) -> bool {
    match one.shown().as_str().zip(other.shown().as_str()) {
        Some((one, other)) => fold(one.trim_end()) == fold(other.trim_end()),
        None => one == other && !one.is_null(),
    }
}

struct CascadeParent {
    change: Change<Vec<u8>>,
    layout: Arc<Layout>,
}

/// This is a chosen change, while the search goes back through the logged cascades that may lie before it.
struct CascadeRoot {
    parent: CascadeParent,
    /// These are the tables that its cascade can reach.
    reach: FxHashSet<TableName>,
    /// These changes were met since its last child, the latest first. They may belong to the next one.
    unplaced: Vec<Change<Vec<u8>>>,
}

/// These are the foreign keys that could cascade during a range, by the name of their parent.
pub struct CascadeGraph(FxHashMap<TableName, Vec<CascadeEdge>>);

impl CascadeGraph {
    pub fn during(source: &Source, range: SeqRange) -> Self {
        let mut edges: FxHashMap<_, Vec<_>> = FxHashMap::default();
        let overlaps = |version: &VersionRange| version.since <= range.last && version.until > range.after;
        for range in Vec::from_iter(source.history.versions(VersionSearch::All).filter(overlaps)) {
            let child = source.history.layout(range.id);
            for key in &child.version.definition.foreign_keys {
                if key.on_delete != Action::Nothing || key.on_update != Action::Nothing {
                    let edge = CascadeEdge { range: range.clone(), child: child.clone(), key: key.clone() };
                    edges.entry(key.parent.clone()).or_default().push(edge);
                }
            }
        }
        Self(edges)
    }

    /// The foreign keys that a change of a row of this table sets off.
    pub fn set_off<'a>(
        &'a self,
        table: &TableName,
        change: &'a Change<Vec<u8>>,
    ) -> impl Iterator<Item = &'a CascadeEdge> + use<'a> {
        self.0.get(table).into_iter().flatten().filter(|edge| edge.action(change) != Action::Nothing)
    }

    /// Returns the chosen changes together with their cascades.
    pub fn complete(&self, source: &Source, chosen: SeqSet) -> Result<SeqSet> {
        let mut found = Vec::new();
        if !self.0.is_empty() {
            let whole = SeqRange::new(source.horizon(), source.history.watermark()?.seq);
            for scan in chosen.scans(Direction::Forward) {
                let onward = stored_changes(source, SeqRange::new(scan.after, whole.last), Direction::Forward);
                self.follow_onward(source, &chosen, scan, onward, &mut found)?;
                let back = stored_changes(source, SeqRange::new(whole.after, scan.last), Direction::Backward);
                self.follow_back(source, &chosen, scan, back, &mut found)?;
            }
        }
        Ok(chosen.with(found))
    }

    /// Reads through `scan`, and on for as long as cascades follow.
    fn follow_onward(
        &self,
        source: &Source,
        chosen: &SeqSet,
        scan: SeqRange,
        changes: impl Iterator<Item = Result<Change<Vec<u8>>>>,
        found: &mut Vec<SeqRange>,
    ) -> Result<()> {
        let mut ancestors = Vec::new();
        for change in changes {
            let change = change?;
            if ancestors.is_empty() && !scan.contains(change.seq) {
                break;
            }
            self.descend(source, chosen, &mut ancestors, change, found)?;
        }
        Ok(())
    }

    /// Takes the next change in the order of the log. Each of the `ancestors` is a child of the one before it.
    fn descend(
        &self,
        source: &Source,
        chosen: &SeqSet,
        ancestors: &mut Vec<CascadeParent>,
        change: Change<Vec<u8>>,
        found: &mut Vec<SeqRange>,
    ) -> Result<()> {
        if change.op == Op::Gap {
            return Ok(());
        }
        while let Some(parent) = ancestors.last() {
            if change.txn == parent.change.txn && self.is_child(parent, &change)? {
                break;
            }
            ancestors.pop();
        }
        let is_chosen = chosen.contains(change.seq);
        if !is_chosen && !ancestors.is_empty() {
            extend(found, change.seq);
        }
        if is_chosen || !ancestors.is_empty() {
            ancestors.extend(self.as_parent(source, change));
        }
        Ok(())
    }

    /// Returns `None` if the change sets no cascade off.
    fn as_parent(&self, source: &Source, change: Change<Vec<u8>>) -> Option<CascadeParent> {
        let layout = source.history.layout(change.version);
        let cascades = changes_row(&change) && self.set_off(&layout.version.name, &change).next().is_some();
        cascades.then_some(CascadeParent { change, layout })
    }

    /// Reads back through `scan`, and on for as long as logged cascades may come.
    fn follow_back(
        &self,
        source: &Source,
        chosen: &SeqSet,
        scan: SeqRange,
        changes: impl Iterator<Item = Result<Change<Vec<u8>>>>,
        found: &mut Vec<SeqRange>,
    ) -> Result<()> {
        // There is at most one for each table.
        let mut roots: Vec<CascadeRoot> = Vec::new();
        for change in changes {
            let change = change?;
            if roots.is_empty() && !scan.contains(change.seq) {
                break;
            }
            let layout = source.history.layout(change.version);
            let table = &layout.version.name;
            let is_logged = change.origin == Origin::Binlog;
            roots.retain(|root| is_logged && change.txn == root.parent.change.txn && root.reach.contains(table));

            let is_chosen = chosen.contains(change.seq);
            let mut is_cascaded = false;
            for root in &mut roots {
                if self.is_child(&root.parent, &change)? {
                    is_cascaded = true;
                    self.take_branch(source, chosen, root, change.clone(), found)?;
                } else if !is_chosen || self.set_off(table, &change).next().is_some() {
                    root.unplaced.push(change.clone());
                }
            }
            if is_chosen
                && is_logged
                && !is_cascaded
                && let Some(parent) = self.as_parent(source, change)
            {
                roots.retain(|root| root.parent.layout.version.name != *table);
                roots.push(CascadeRoot { parent, reach: self.reach_of(table), unplaced: Vec::new() });
            }
        }
        Ok(())
    }

    /// Takes a child of the root, and those of the changes after it that it cascaded into.
    fn take_branch(
        &self,
        source: &Source,
        chosen: &SeqSet,
        root: &mut CascadeRoot,
        child: Change<Vec<u8>>,
        found: &mut Vec<SeqRange>,
    ) -> Result<()> {
        if !chosen.contains(child.seq) {
            extend(found, child.seq);
        }
        let mut ancestors = Vec::from_iter(self.as_parent(source, child));
        while let Some(change) = root.unplaced.pop() {
            self.descend(source, chosen, &mut ancestors, change, found)?;
        }
        Ok(())
    }

    fn reach_of(&self, table: &TableName) -> FxHashSet<TableName> {
        let mut reach = FxHashSet::default();
        let mut waiting = vec![table];
        while let Some(parent) = waiting.pop() {
            for edge in self.0.get(parent).into_iter().flatten() {
                let child = &edge.child.version.name;
                if reach.insert(child.clone()) {
                    waiting.push(child);
                }
            }
        }
        reach
    }

    fn is_child(&self, parent: &CascadeParent, change: &Change<Vec<u8>>) -> Result<bool> {
        for edge in self.set_off(&parent.layout.version.name, &parent.change) {
            // A derived cascade may have passed through a table whose rows are not stored.
            let may_lead_unseen = change.origin == Origin::Cascade && !edge.range.captured;
            if may_lead_unseen || edge.leads(parent, change)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn extend(ranges: &mut Vec<SeqRange>, seq: Seq) {
    match ranges.last_mut() {
        Some(last) if last.last.next() == seq => last.last = seq,
        Some(last) if last.after == seq => last.after = seq.previous(),
        _ => ranges.push(SeqRange::only(seq)),
    }
}
