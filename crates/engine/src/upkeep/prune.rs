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
//! A delete is freed together with the change before it, or that row would come back. So freeing must not run beside a
//! redaction, whose rewriting of that change would make it miss it. Nor may it run beside a copy, which needs to see the
//! keys that were deleted under it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use model::change::Seq;
use model::error::Result;
use model::position::Time;

use crate::history::{ChangeId, Direction, History, HistoryUpkeep, SeqRange, Side, VersionRange, VersionSearch};
use crate::query::{FixedMoment, Located, Source};

/// One step of freeing passes so many changes.
pub const STEP: usize = 10_000;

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

/// Frees about `step` changes from before the horizon, and says whether more are left.
pub fn free(history: &dyn History, upkeep: &mut dyn HistoryUpkeep, step: usize) -> Result<bool> {
    let horizon = history.state()?.horizon;
    let freed = upkeep.freed();
    if freed >= horizon || !upkeep.try_lock_for_freeing() {
        return Ok(false);
    }
    let range = SeqRange::new(freed, Seq(freed.0 + step as i64).min(horizon));
    if range.last == horizon {
        if free_ended_keyspaces(history, upkeep, horizon, step).is_break() {
            return Ok(true);
        }
        upkeep.delete_spans_before(horizon);
    }
    upkeep.delete_changes(&superseded(history, range));
    upkeep.set_freed(range.last);
    Ok(range.last < horizon)
}

/// Each change of the range frees its key's change before it, and is freed itself unless it leaves a row. So the work
/// is that of the changes given up, whatever the size of the tables.
fn superseded(history: &dyn History, range: SeqRange) -> Vec<ChangeId> {
    let mut index = history.key_index();
    let mut superseded = Vec::new();
    history.scan(range, Direction::Forward, &mut |change| {
        if !change.key.is_empty()
            && let Some(earlier) = index.nearest(change.key, Side::Before, change.seq)
            && earlier.op.leaves_row()
        {
            superseded.push(ChangeId { seq: earlier.seq, op: earlier.op });
        }
        if !change.op.leaves_row() {
            superseded.push(ChangeId { seq: change.seq, op: change.op });
        }
        ControlFlow::Continue(())
    });
    superseded
}

/// Frees all that is left of the key spaces that a `TRUNCATE`, a `DROP` or a new key ended before the horizon. It breaks
/// off when the step's work is done.
fn free_ended_keyspaces(
    history: &dyn History,
    upkeep: &mut dyn HistoryUpkeep,
    horizon: Seq,
    step: usize,
) -> ControlFlow<()> {
    let mut by_keyspace: BTreeMap<Vec<u8>, Vec<VersionRange>> = BTreeMap::new();
    for version in history.versions(VersionSearch::All) {
        by_keyspace.entry(version.key_prefix.clone()).or_default().push(version);
    }
    let has_ended = |versions: &[VersionRange]| versions.iter().all(|version| version.until <= horizon);
    let lasting = by_keyspace.values().filter(|versions| !has_ended(versions));
    let lasting_tables: BTreeSet<_> = lasting.flatten().map(|version| version.table).collect();

    for (prefix, versions) in by_keyspace.iter().filter(|(_, versions)| has_ended(versions)) {
        if upkeep.delete_keys(prefix, step) == step {
            return ControlFlow::Break(());
        }
        upkeep.delete_versions(&Vec::from_iter(versions.iter().map(|version| version.id)));
        let tables: BTreeSet<_> = versions.iter().map(|version| version.table).collect();
        for &table in tables.difference(&lasting_tables) {
            upkeep.delete_table(table);
        }
    }
    ControlFlow::Continue(())
}
