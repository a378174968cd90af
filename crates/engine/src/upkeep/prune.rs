//! Pruning gives up the history before a moment, in two steps.
//!
//! First the *horizon* moves, and earlier moments are refused from then on. Later, and a little at a time, the changes
//! before the horizon are *freed*. Each key keeps its last change there if that left it a row, since every later moment
//! may read that row.
//!
//! ```text
//!                                   horizon
//! ─────────────────────────────────────┼──────────────▶ seq         ○ freed    ● kept
//! key A    insert ○     update ●       │    update ●
//! key B    insert ○     delete ○       │
//! ```
//!
//! A [`Sweep`](crate::history::packed::Sweep) does the freeing. When it has finished, the versions and spans that no
//! moment needs any more are deleted too.

use std::collections::{BTreeMap, BTreeSet};

use model::change::Seq;
use model::error::Result;
use model::position::Time;
use model::version::{TableId, VersionId};

use crate::history::{History, HistoryUpkeep, VersionRange, VersionSearch};
use crate::query::{FixedMoment, Located, Source};

/// Gives up the history before a moment that a user names.
pub fn prune(source: &Source, upkeep: &mut dyn HistoryUpkeep, before: &FixedMoment) -> Result<()> {
    let moment = match before.await_in(source, source.caller.wait_limit())? {
        Located::At(seq) => {
            before.require_datable(source)?;
            seq
        }
        Located::BeforeStart => source.horizon(),
        Located::NotReached => return Err(before.not_reached(source)?),
    };
    move_horizon(&*source.history, upkeep, moment, true);
    Ok(())
}

/// Gives up the history before a time, if there is one, and follows the readers towards all that was given up before.
/// It never waits.
pub fn apply_retention(source: &Source, upkeep: &mut dyn HistoryUpkeep, before: Option<Time>) -> Result<()> {
    let located = before.map(|time| FixedMoment::at_time(time, &*source.caller).locate(source)).transpose()?;
    let moment = match located {
        Some(Located::At(seq)) => seq,
        Some(Located::NotReached) => source.history.watermark()?.seq,
        Some(Located::BeforeStart) | None => Seq(0),
    };
    move_horizon(&*source.history, upkeep, moment, false);
    Ok(())
}

/// The horizon goes only as far as all readers have come, and never into a transaction.
fn move_horizon(history: &dyn History, upkeep: &mut dyn HistoryUpkeep, wanted: Seq, wait: bool) {
    let Some(horizon) = upkeep.lock_horizon(wanted, wait) else { return };
    let given_up = horizon.given_up.max(wanted);
    let reachable = match horizon.slowest_reader {
        Some(reader) if reader < given_up => {
            let unread = history.commit_log().holding(reader.next());
            unread.map_or(Seq::NONE, |unread| unread.first_seq.previous())
        }
        _ => given_up,
    };
    if given_up > horizon.given_up || reachable > horizon.first_kept {
        upkeep.set_horizon(reachable.max(horizon.first_kept), given_up);
    }
}

/// The prefixes of the key spaces that a `TRUNCATE`, a `DROP` or a new key ended by the horizon.
pub(super) fn ended_keyspaces(history: &dyn History, horizon: Seq) -> BTreeSet<Vec<u8>> {
    let mut ends: BTreeMap<Vec<u8>, Seq> = BTreeMap::new();
    for version in history.versions(VersionSearch::All) {
        let end = ends.entry(version.key_prefix).or_default();
        *end = version.until.max(*end);
    }
    ends.into_iter().filter(|(_, end)| *end <= horizon).map(|(prefix, _)| prefix).collect()
}

/// Deletes the versions and spans that only the freed changes needed. The changes that stay have the `used` versions.
pub(super) fn finish(history: &dyn History, upkeep: &mut dyn HistoryUpkeep, horizon: Seq, used: &BTreeSet<VersionId>) {
    let ended = ended_keyspaces(history, horizon);
    let pinned = upkeep.pinned_versions();
    let mut oldest_kept: BTreeMap<TableId, VersionRange> = BTreeMap::new();
    let mut tables = BTreeSet::new();
    let mut deleted = Vec::new();
    for version in Vec::from_iter(history.versions(VersionSearch::All)) {
        tables.insert(version.table);
        let is_unused = version.until <= horizon && !used.contains(&version.id);
        let later = oldest_kept.get(&version.table);
        // A foreign table names its columns by a version, for as long as the table exists.
        let is_pinned = later.is_some() && pinned.contains(&version.id);
        let is_superseded = || later.is_some_and(|later| has_same_names(history, &version, later));
        if is_unused && !is_pinned && (ended.contains(&version.key_prefix) || is_superseded()) {
            deleted.push(version.id);
        } else {
            oldest_kept.insert(version.table, version);
        }
    }
    upkeep.delete_versions(&deleted);
    for table in tables.into_iter().filter(|table| !oldest_kept.contains_key(table)) {
        upkeep.delete_table(table);
    }
    upkeep.delete_spans_before(horizon);
    upkeep.set_freed(horizon);
}

/// Users may name a table or a column as it was once called. So a version stays unless a later one has all its names.
fn has_same_names(history: &dyn History, earlier: &VersionRange, later: &VersionRange) -> bool {
    if earlier.name != later.name || earlier.captured != later.captured {
        return false;
    }
    let later = history.layout(later.id);
    history
        .layout(earlier.id)
        .version
        .definition
        .columns
        .iter()
        .all(|column| later.version.definition.column(column.id).is_some_and(|same| same.name == column.name))
}
