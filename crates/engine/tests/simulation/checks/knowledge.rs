//! What capture could know, judged by the model alone: where it may be wrong, and where it has no cause to refuse.
//!
//! # Where it may be wrong
//!
//! A change that is not logged cannot be seen until the table is compared, so its row is left out of the checks until
//! a `verify` that was called after it has answered. From then on every moment must again be exact or refused, the
//! past included. The exception is a change that a copy may have met first, since a copy cannot tell when a row changed.
//! A comparison sees only present rows, so the workload leaves the row and its table's definition alone meanwhile.
//!
//! # What is knowable
//!
//! A *break* is an entry whose changes capture never sees. A table is knowable at a moment if it has a base, and no
//! break lies between the two:
//!
//! ```text
//!          created or truncated         break        DDL or a cascade          a sync returns
//! ──────────────────●─────────────────────╳──────────────────●────────────────────────●──────────▶
//!                   ├───── knowable ──────┤                  ├───────────── knowable ────────────▶
//! ```
//!
//! A sync has waited for the copies, and a copy reaches back for as long as each change tells the row before it.

use std::collections::BTreeSet;

use crate::mysql::database::{ID, ModelChange, ModelDatabase, ModelTable, ModelValue, TableNumber};
use crate::mysql::server::ModelServer;

pub struct UnloggedChange {
    pub table: TableNumber,
    pub id: ModelValue,
    /// This is the first moment that has the change.
    pub moment: usize,
    pub may_meet_copy: bool,
    /// A `verify` of the table answered at this moment.
    pub compared_at: Option<usize>,
    /// A `verify` that repairs answered at this moment.
    pub repaired_at: Option<usize>,
}

impl UnloggedChange {
    fn excuses(&self, moment: usize) -> bool {
        match self.compared_at {
            None => self.may_meet_copy || moment >= self.moment,
            Some(compared_at) => self.may_meet_copy && moment <= compared_at,
        }
    }
}

#[derive(Default)]
pub struct Knowledge {
    /// Capture started at this moment, or users have given up what lies before it.
    pub earliest: usize,
    start: usize,
    breaks: BTreeSet<usize>,
    /// A sync returned at each of these moments.
    pub synced: BTreeSet<usize>,
    pub unlogged: Vec<UnloggedChange>,
    pub has_redacted: bool,
}

impl Knowledge {
    pub fn starting_at(start: usize) -> Self {
        Self { earliest: start, start, ..Self::default() }
    }

    pub fn add_break(&mut self, moment: usize) {
        self.breaks.insert(moment);
        for change in self.unlogged.iter_mut().filter(|change| change.compared_at.is_none()) {
            change.may_meet_copy = true;
        }
    }

    pub fn is_break(&self, moment: usize) -> bool {
        self.breaks.contains(&moment)
    }

    /// The ids of the rows that may be wrong at the moment.
    pub fn excused_ids(&self, table: TableNumber, moment: usize) -> Vec<ModelValue> {
        let excusing = self.unlogged.iter().filter(|change| change.table == table && change.excuses(moment));
        excusing.map(|change| change.id).collect()
    }

    /// Whether the next entry, which makes these changes and leaves this database, could hide an unlogged change.
    pub fn would_hide_unlogged(&self, changes: &[ModelChange], database: &ModelDatabase, moment: usize) -> bool {
        self.unlogged.iter().filter(|unlogged| unlogged.compared_at.is_none()).any(|unlogged| {
            let of_table = changes.iter().filter(|change| change.table == unlogged.table);
            let mut rows = of_table.flat_map(|change| change.before.iter().chain(&change.after));
            let is_redefined = database.get(unlogged.table).is_none_or(|table| table.defined_at == moment);
            is_redefined || rows.any(|row| row[ID] == unlogged.id)
        })
    }

    /// Whether capture may have had to give the table up at the moment, though its log is whole.
    ///
    /// Nothing tells when an unlogged change was made. And without a key, a redacted row cannot be recognised.
    pub fn is_suspect(&self, server: &ModelServer, table: TableNumber, moment: usize) -> bool {
        let is_unrepaired = |change: &UnloggedChange| change.repaired_at.is_none_or(|repaired_at| moment < repaired_at);
        let mut versions = server.log[..=moment].iter().filter_map(|entry| entry.database.get(table));
        self.unlogged.iter().any(|change| change.table == table && is_unrepaired(change))
            || (self.has_redacted && versions.any(|version| version.key.is_empty()))
    }

    pub fn is_knowable(&self, server: &ModelServer, table: &ModelTable, moment: usize) -> bool {
        if moment < self.earliest || self.is_suspect(server, table.number, moment) {
            return false;
        }
        let last_break = self.breaks.range(..=moment).next_back().map_or(self.start, |&last| last.max(self.start));
        if table.emptied_at > last_break || self.synced.range(last_break..=moment).next().is_some() {
            return true;
        }
        let Some(&next_sync) = self.synced.range(moment..).next() else { return false };
        (moment + 1..=next_sync).all(|later| {
            let entry = &server.log[later];
            let keeps_definition = entry.database.get(table.number).is_some_and(|then| then.defined_at <= moment);
            let has_cascade = entry.changes().iter().any(|change| change.is_cascade && change.table == table.number);
            keeps_definition && !has_cascade && !self.is_break(later)
        })
    }
}
