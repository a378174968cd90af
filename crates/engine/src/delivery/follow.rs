//! The usual way in which rows reach a target: one pass over the round's changes, gathered for each table.
//!
//! The pass begins at the earliest moment that one of the tables has, so a table that has waited catches up in it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use model::change::{Change, Origin, Seq};
use model::error::Result;
use model::layout::Layout;
use model::projection::Projection;
use model::version::{TableId, VersionId};
use rustc_hash::FxHashMap;

use super::net::NetChanges;
use super::round::{DeliveryRound, TableLayouts};
use super::timeline::bound_at;
use super::tracked_target::TrackedTarget;
use crate::history::{History, SeqRange, Side};
use crate::query::feed::visit_changes;

/// So many bytes of changes are netted at once.
const NET_BYTES: usize = 48 << 20;

/// This is what becomes of a table's changes in a round.
enum ChangeFate {
    Followed(FollowedTable),
    /// The history has a break, so the changes do not lead to the rows of this version at the round's end.
    Broken(Arc<Layout>),
    /// The target does not have the table's rows, or the table waits.
    Ignored,
}

impl ChangeFate {
    fn of(table: TableId, round: DeliveryRound<'_>, target: &TrackedTarget) -> Self {
        let Some(noted) = target.find(table) else { return Self::Ignored };
        if noted.is_left() || target.record.waiting.contains(&table) {
            return Self::Ignored;
        }
        let Some(from) = noted.moment(round.from).filter(|&from| from < round.to) else { return Self::Ignored };
        let Some(layout) = round.timeline.layout_at(table, round.to) else { return Self::Ignored };
        let is_exact = round.options.is_exact();
        if is_exact && round.has_break(noted, from) {
            return Self::Broken(layout);
        }
        let net = NetChanges::new(!noted.shape.key.is_empty(), is_exact);
        Self::Followed(FollowedTable { layout, from, copied: noted.copied, net })
    }
}

/// This is a table whose changes lead to its rows at the round's end.
struct FollowedTable {
    layout: Arc<Layout>,
    /// The target has the rows of this moment, with what copies found up to `copied`.
    from: Seq,
    copied: Seq,
    net: NetChanges,
}

impl FollowedTable {
    /// Whether the target got the change ahead of its time, as the as-of rule gives the rows of a copy. The rule does not
    /// look at a repair of a row that had changed within the span, which only a table without a key can have.
    fn was_copied_ahead(&self, history: &dyn History, change: Change<&[u8]>) -> bool {
        match change.origin {
            Origin::Snapshot => true,
            Origin::Repair if change.seq <= self.copied => {
                let earlier = history.key_index().nearest(change.key, Side::Before, change.seq);
                let span = history.span_at(self.layout.version.table, change.seq);
                earlier.zip(span).is_none_or(|(earlier, span)| earlier.seq <= span.since)
            }
            _ => false,
        }
    }

    /// Adds the change unless the target has it already, and returns the bytes that it takes.
    fn add(&mut self, history: &dyn History, change: Change<&[u8]>) -> Result<usize> {
        if change.key.is_empty() || change.seq <= self.from || self.was_copied_ahead(history, change) {
            return Ok(0);
        }
        let layout = &self.layout;
        let projection =
            (change.version != layout.version.id).then(|| Projection::new(&history.layout(change.version), layout));
        let bytes = self.net.add(change, |row| match &projection {
            Some(projection) => projection.row(row, layout).map(Into::into),
            None => Ok(row.into()),
        })?;
        Ok(bytes)
    }

    /// Writes the changes that were added, unless the table has to wait for room in the transaction.
    fn write(&mut self, round: DeliveryRound<'_>, target: &mut TrackedTarget) -> Result<()> {
        let table = self.layout.version.table;
        if self.net.is_empty() || !target.admit(round, table, &target.table(table).shape.name.clone())? {
            return Ok(());
        }
        if !round.options.keeps_history() {
            return target.write(round, table, &self.layout, self.net.take());
        }
        let mut commit_log = round.timeline.source.history.commit_log();
        let versions = self.net.take_versions(|txn| bound_at(&mut *commit_log, txn));
        drop(commit_log);
        target.write_versions(table, &self.layout, versions)
    }
}

/// This is what [`write_changes`] has done with the tables that it met.
#[derive(Default)]
pub struct ChangePass {
    /// The target now has all changes of these tables.
    pub followed: BTreeSet<TableId>,
    /// The changes of these were left out, because of a break.
    pub broken: TableLayouts,
}

/// Writes the changes of the round, and those that the `arranged` tables lack from before it.
pub fn write_changes(
    round: DeliveryRound<'_>,
    target: &mut TrackedTarget,
    arranged: &TableLayouts,
) -> Result<ChangePass> {
    let source = &round.timeline.source;
    let history = &*source.history;
    let mut table_of: FxHashMap<VersionId, TableId> = FxHashMap::default();
    let mut fates = BTreeMap::from_iter(arranged.keys().map(|&table| (table, ChangeFate::of(table, round, target))));
    let mut after = round.from;
    for fate in fates.values() {
        if let ChangeFate::Followed(followed) = fate {
            after = after.min(followed.from);
        }
    }
    while after < round.to {
        let mut bytes = 0;
        target.record.attended = None;
        after = visit_changes(source, SeqRange::new(after, round.to), |change| {
            let table = *table_of.entry(change.version).or_insert_with(|| history.layout(change.version).version.table);
            let fate = fates.entry(table).or_insert_with(|| ChangeFate::of(table, round, target));
            if let ChangeFate::Followed(followed) = fate
                && !round.options.skips(change.op)
            {
                bytes += followed.add(history, change)?;
            }
            Ok(if bytes < NET_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        for (&table, fate) in &mut fates {
            if let ChangeFate::Followed(followed) = fate {
                followed.write(round, target)?;
                if target.record.waiting.contains(&table) {
                    *fate = ChangeFate::Ignored;
                }
            }
        }
    }
    let mut pass = ChangePass::default();
    for (table, fate) in fates {
        match fate {
            ChangeFate::Followed(_) => _ = pass.followed.insert(table),
            ChangeFate::Broken(layout) => _ = pass.broken.insert(table, layout),
            ChangeFate::Ignored => {}
        }
    }
    Ok(pass)
}
