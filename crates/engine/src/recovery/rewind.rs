//! Works out the step that takes one chosen change back, and what stands in its way.
//!
//! The chosen changes are taken newest first. A step finds its row as the later changes have left it, less those that
//! the script has undone by then:
//!
//! ```text
//!           chosen          other           chosen          other
//! history   total 9 → 0     status → paid   total 0 → 5     note → x
//! steps     total 0 → 9  ◀── finds (0, paid, x) ──  total 5 → 0  ◀── finds (5, paid, x)
//! ```
//!
//! So the search goes along the row's later changes only as far as the next chosen one. What that one's step leaves is
//! the row from before it, unless other changes came later still. Only then is the result kept in memory.

use std::rc::Rc;

use model::change::{Change, Op, Seq};
use model::error::Result;
use model::jsonb::Container;
use model::layout::object;
use model::value::read_alike;
use model::version::VersionId;
use rustc_hash::FxHashMap;

use super::chosen::ChosenChanges;
use super::notes::ScriptNotes;
use super::request::ScriptOptions;
use super::routes::{Route, Routes};
use crate::history::Side;
use crate::query::row_cursor::KeyCursor;
use crate::render::{Foresight, OnConflict, RowStep, StepKind, Triggers, updates_itself};

/// This is a row as a step will find it, and how it came to be so.
#[derive(Clone, Default)]
struct FoundRow {
    row: Option<Vec<u8>>,
    /// This has the last change that set each slot, of those that stay.
    set_by: FxHashMap<usize, LaterChange>,
    /// This is the last of those changes that inserted or deleted the row.
    replaced_by: Option<Seq>,
    /// These are the row's later changes that the script undoes.
    undone: Vec<Seq>,
    follows_another: bool,
    is_skipped: bool,
}

#[derive(Clone, Copy)]
struct LaterChange {
    seq: Seq,
    /// A copy only found the value, which may be far older.
    is_copy: bool,
}

impl FoundRow {
    fn has_changed(&self) -> bool {
        self.replaced_by.is_some() || !self.set_by.is_empty()
    }

    fn observe(&mut self, row: Option<Vec<u8>>, by: LaterChange) {
        match (&self.row, &row) {
            (Some(old), Some(new)) => {
                self.set_by.extend(reading_otherwise(old, new).into_iter().map(|slot| (slot, by)))
            }
            (None, None) => {}
            _ => self.replaced_by = Some(by.seq),
        }
        self.row = row;
    }

    fn blame(&self, slot: Option<usize>) -> Option<Seq> {
        slot.and_then(|slot| self.set_by.get(&slot)).map(|change| change.seq).max(self.replaced_by)
    }
}

/// This is a value, or a whole row, that is not as a step expects. The rows have the columns of the destination.
pub struct RowConflict {
    pub slot: Option<usize>,
    pub expected: Option<Vec<u8>>,
    pub found: Option<Vec<u8>>,
    pub seq: Option<Seq>,
}

#[derive(Default)]
pub struct Rewound {
    pub step: Option<RowStep>,
    pub conflicts: Vec<RowConflict>,
    /// The steps of these later changes are to be skipped with this one.
    pub cancelled: Vec<Seq>,
}

/// This names a chosen change, or a loss, of the row that had a stored key just before it.
#[derive(PartialEq, Eq, Hash)]
struct RowMoment {
    key: Vec<u8>,
    seq: Seq,
}

pub struct Rewinder<'a, 'r> {
    chosen: &'a ChosenChanges,
    options: ScriptOptions,
    pub routes: &'r mut Routes<'a>,
    pub notes: &'r mut ScriptNotes,
    cursor: KeyCursor,
    /// This has what a step leaves, where that is not simply the row from before its change.
    left_by: FxHashMap<RowMoment, FoundRow>,
}

impl<'a, 'r> Rewinder<'a, 'r> {
    pub fn new(
        chosen: &'a ChosenChanges,
        options: ScriptOptions,
        routes: &'r mut Routes<'a>,
        notes: &'r mut ScriptNotes,
    ) -> Self {
        Self { chosen, options, routes, notes, cursor: KeyCursor::open(&chosen.source), left_by: FxHashMap::default() }
    }

    pub fn route(&mut self, version: VersionId) -> Result<Rc<Route>> {
        self.routes.of(version, self.notes)
    }

    pub fn change(&mut self, route: &Route, change: &Change<Vec<u8>>) -> Result<Rewound> {
        let (before, after) = (route.before(change)?, route.after(change)?);
        let old_key = self.cursor.other_half(change).map(|half| half.key);
        let mut rewound = Rewound::default();
        if let Some(old_key) = &old_key {
            let holder = self.find(route, old_key, change.seq, None, before.as_deref())?;
            let seq = holder.replaced_by;
            rewound.conflicts.extend(holder.row.map(|row| RowConflict {
                slot: None,
                expected: None,
                found: Some(row),
                seq,
            }));
        }
        let found = self.find(route, &change.key, change.seq, after.clone(), before.as_deref())?;
        let moment = RowMoment { key: old_key.unwrap_or_else(|| change.key.clone()), seq: change.seq };
        self.take_back(route, StepKind::Change, moment, (before, after), found, rewound)
    }

    /// Takes back what DDL did to the whole row with this stored key: it removed `before`, or made `after`.
    pub fn row(&mut self, route: &Route, kind: StepKind, key: &[u8], seq: Seq, rows: RowPairing) -> Result<Rewound> {
        let (before, after) = &rows;
        let found = self.find(route, key, seq, after.clone(), before.as_deref())?;
        if kind == StepKind::LostRow
            && found.row.as_ref().zip(before.as_ref()).is_some_and(|(row, lost)| read_alike(row, lost))
        {
            return Ok(Rewound::default());
        }
        self.take_back(route, kind, RowMoment { key: key.to_vec(), seq }, rows, found, Rewound::default())
    }

    fn take_back(
        &mut self,
        route: &Route,
        kind: StepKind,
        moment: RowMoment,
        (before, after): RowPairing,
        mut found: FoundRow,
        mut rewound: Rewound,
    ) -> Result<Rewound> {
        let target = &route.target;
        let moves_itself = |slot: &usize| updates_itself(target.column(*slot));
        let is_bypassed = self.options.triggers == Triggers::Bypass;
        // A BINLOG statement takes generated values as given, and they are known only for the whole old row.
        let is_whole = is_bypassed && target.columns().any(|column| column.generated);
        let mut concerned = match (&before, &after) {
            (Some(old), Some(new)) if !is_whole => differing(old, new),
            _ => Vec::from_iter(
                (0..target.indexes.len()).filter(|slot| route.is_mapped[*slot] || !route.unknown.contains(slot)),
            ),
        };
        if found.has_changed() {
            concerned.retain(|slot| !moves_itself(slot));
        }

        let conflict =
            |slot| RowConflict { slot, expected: after.clone(), found: found.row.clone(), seq: found.blame(slot) };
        match (&after, &found.row) {
            (Some(expected), Some(row)) => {
                let counts =
                    |slot: &usize| concerned.contains(slot) && !target.column(*slot).generated && !moves_itself(slot);
                rewound.conflicts.extend(
                    reading_otherwise(expected, row).into_iter().filter(counts).map(|slot| conflict(Some(slot))),
                );
            }
            (None, None) => {}
            _ => rewound.conflicts.push(conflict(None)),
        }

        let overwrites = self.options.on_conflict == OnConflict::Overwrite;
        let mut from = match (&after, &found.row) {
            (Some(expected), Some(row)) => Some(blend(row, expected, &concerned)?),
            _ => after.clone(),
        };
        let to = match (&before, &from) {
            (Some(old), Some(row)) => Some(blend(row, old, &concerned)?),
            _ => before.clone(),
        };
        // These steps cannot find their row by its key alone, so they overwrite it as the history has it.
        if overwrites && (is_bypassed || (!target.has_key() && found.row.is_some())) {
            from.clone_from(&found.row);
        }

        found.is_skipped |= !overwrites && !rewound.conflicts.is_empty();
        let foresight = if found.is_skipped { Foresight::Conflict } else { Foresight::Clear };
        let may_lack_parent =
            self.options.on_conflict == OnConflict::Skip && !target.version.definition.foreign_keys.is_empty();
        rewound.step = Some(RowStep {
            kind,
            from,
            to: to.clone(),
            follows_another: found.follows_another,
            precedes_another: may_lack_parent && self.has_earlier_step(&moment)?,
            foresight,
        });
        if found.is_skipped {
            // A step after the last change in the way still serves: it goes back to what that change wrote.
            let last_in_the_way = rewound.conflicts.iter().filter_map(|conflict| conflict.seq).max();
            rewound.cancelled = found.undone.extract_if(.., |seq| Some(*seq) < last_in_the_way).collect();
        } else {
            found.row = to;
            found.undone.extend((kind == StepKind::Change).then_some(moment.seq));
        }
        self.remember(moment, found)?;
        Ok(rewound)
    }

    /// Takes back what an `ALTER` did to the values of one row. A value that was written since stays, and so does a row
    /// that was deleted or replaced.
    pub fn values(&mut self, route: &Route, key: &[u8], seq: Seq, before: &[u8], after: Vec<u8>) -> Result<Rewound> {
        let mut lost = reading_otherwise(before, &after);
        lost.extend(&route.unknown);
        lost.retain(|&slot| route.is_mapped[slot]);
        let mut found = self.find(route, key, seq, Some(after.clone()), None)?;
        let mut rewound = Rewound::default();
        if let Some(row) = found.row.clone().filter(|_| found.replaced_by.is_none()) {
            let is_written = |slot: &mut usize| {
                let by = found.set_by.get(slot).filter(|by| !by.is_copy || !route.unknown.contains(slot));
                by.is_some() && !route.target.column(*slot).generated
            };
            for slot in Vec::from_iter(lost.extract_if(.., is_written)).into_iter().map(Some) {
                rewound.conflicts.push(RowConflict {
                    slot,
                    expected: Some(after.clone()),
                    found: Some(row.clone()),
                    seq: found.blame(slot),
                });
            }
            if !lost.is_empty() {
                found.row = Some(blend(&row, before, &lost)?);
                // A BINLOG statement would keep generated values that no longer fit the row.
                let is_unsafe = self.options.triggers == Triggers::Bypass
                    && found.has_changed()
                    && route.target.columns().any(|column| column.generated);
                let foresight = if is_unsafe { Foresight::Cancelled } else { Foresight::Clear };
                let to = found.row.clone();
                rewound.step = Some(RowStep {
                    kind: StepKind::LostValues,
                    from: Some(row),
                    to,
                    follows_another: false,
                    precedes_another: false,
                    foresight,
                });
            }
        }
        self.remember(RowMoment { key: key.to_vec(), seq }, found)?;
        Ok(rewound)
    }

    /// Follows a row from `seq` on, where it is `row`. If it is `None` there, `absent` has the key that is watched.
    fn find(
        &mut self,
        route: &Route,
        key: &[u8],
        seq: Seq,
        row: Option<Vec<u8>>,
        absent: Option<&[u8]>,
    ) -> Result<FoundRow> {
        let follows_row = row.is_some();
        let mut with_key = row.clone().or(absent.map(<[u8]>::to_vec));
        let mut found = FoundRow { row, ..FoundRow::default() };
        let mut at = RowMoment { key: key.to_vec(), seq };
        let mut left_at = route.left_at;
        let mut pending_move = route.moved;
        let next_loss = route.losses.iter().copied().find(|loss| *loss > seq);
        loop {
            let end = left_at.min(next_loss.unwrap_or(Seq::MAX));
            let Some(mut later) = self.cursor.nearest(&at.key, Side::After, at.seq).filter(|later| later.seq <= end)
            else {
                let moved = pending_move.take().filter(|moved| next_loss.is_none_or(|loss| moved.moment < loss));
                let Some(moved) = moved else {
                    return Ok(match next_loss {
                        Some(seq) => self.left_by_step(RowMoment { seq, ..at }, found),
                        None => found,
                    });
                };
                if moved.is_emptied {
                    found.observe(None, LaterChange { seq: moved.moment, is_copy: false });
                }
                let Some(row) = with_key.as_ref().filter(|_| route.target.has_key()) else { continue };
                at = RowMoment { key: route.target.key_of(row), seq: moved.moment };
                left_at = Seq::MAX;
                if let Some(arrived) = self.cursor.nearest(&at.key, Side::AtOrBefore, moved.moment) {
                    let row = self.route(arrived.version)?.after(&arrived)?;
                    found.observe(row, LaterChange { seq: arrived.seq, is_copy: true });
                }
                continue;
            };
            at.seq = later.seq;
            if self.routes.is_chosen(&later, self.notes)? {
                return Ok(self.left_by_step(at, found));
            }
            if later.op == Op::Vacate
                && follows_row
                && let Some(under_new_key) = self.cursor.other_half(&later)
            {
                later = under_new_key;
                at.key.clone_from(&later.key);
            }
            let row = self.route(later.version)?.after(&later)?;
            if follows_row && row.is_some() && pending_move.is_some() {
                with_key.clone_from(&row);
            }
            found.observe(row, LaterChange { seq: later.seq, is_copy: later.origin.is_copy() });
        }
    }

    /// Returns the row as the step of a later change leaves it. `reached` is the row just before that change.
    fn left_by_step(&mut self, moment: RowMoment, mut reached: FoundRow) -> FoundRow {
        if let Some(left) = self.left_by.remove(&moment) {
            reached.row = left.row;
            reached.set_by.extend(left.set_by);
            reached.replaced_by = left.replaced_by.or(reached.replaced_by);
            reached.undone = left.undone;
            reached.is_skipped = left.is_skipped;
        }
        FoundRow { follows_another: true, ..reached }
    }

    fn remember(&mut self, moment: RowMoment, left: FoundRow) -> Result<()> {
        if (left.has_changed() || left.is_skipped) && self.has_earlier_step(&moment)? {
            self.left_by.insert(moment, left);
        }
        Ok(())
    }

    fn has_earlier_step(&mut self, moment: &RowMoment) -> Result<bool> {
        if self.routes.losses.first().is_some_and(|loss| loss.seq < moment.seq) {
            return Ok(true);
        }
        let mut key = moment.key.clone();
        let mut seq = moment.seq;
        while seq.previous() > self.chosen.extent.after {
            let Some(earlier) = self.cursor.nearest(&key, Side::Before, seq) else { break };
            if self.routes.is_chosen(&earlier, self.notes)? {
                return Ok(true);
            }
            if earlier.op == Op::Rekey {
                key = self.cursor.other_half(&earlier).map_or(key, |half| half.key);
            }
            seq = earlier.seq;
        }
        Ok(false)
    }
}

/// These are a row before something happened to it, and after, where `None` is no row.
pub type RowPairing = (Option<Vec<u8>>, Option<Vec<u8>>);

/// Returns the slots in which two rows differ.
pub fn differing(one: &[u8], other: &[u8]) -> Vec<usize> {
    let pairs = Container(one).values().zip(Container(other).values()).enumerate();
    pairs.filter(|(_, (one, other))| one != other).map(|(slot, _)| slot).collect()
}

/// Returns the slots in which two rows differ to users. A copy may lack an annotation that the log gave a value.
fn reading_otherwise(one: &[u8], other: &[u8]) -> Vec<usize> {
    let mut slots = differing(one, other);
    slots.retain(|&slot| Container(one).value(slot).shown() != Container(other).value(slot).shown());
    slots
}

/// Returns `row`, with the values that `other` has in these slots.
fn blend(row: &[u8], other: &[u8], slots: &[usize]) -> Result<Vec<u8>> {
    let pairs = Container(row).pairs().zip(Container(other).pairs()).enumerate();
    Ok(object(pairs.map(|(slot, (own, others))| if slots.contains(&slot) { others } else { own }))?)
}
