//! The first half of a round makes the target's tables be as the source's were at the round's end: `naming` drops and
//! renames them, and then each is created or reshaped, loaded if it is empty, and indexed.

use std::collections::BTreeSet;

use model::change::Seq;
use model::error::Result;
use model::layout::Layout;
use model::version::TableId;

use super::errors::stopped;
use super::indexes::secondary_indexes;
use super::naming::{TableNamer, forget_to_reload, inherited, shape_for};
use super::reshape::reshape;
use super::round::{DeliveryRound, TableLayouts};
use super::sink::SinkId;
use super::target::TableCreation;
use super::target_table::{TargetContents, TargetTable};
use super::tracked_target::TrackedTarget;
use super::transfer::{contents_after_break, empty, finish_load, load};

const TABLE_IS_GONE: &str = "Its table in the target is gone.";

pub struct TableArranger<'a> {
    pub round: DeliveryRound<'a>,
    pub target: &'a mut TrackedTarget,
    pub sink: SinkId,
    /// The first round of a run checks that the target still has its tables.
    pub is_first_round: bool,
    /// The target lacks a row of each of these tables, so they are loaded again.
    pub damaged: BTreeSet<TableId>,
}

impl TableArranger<'_> {
    /// Arranges these tables, and returns those of them that are ready for their changes.
    pub fn arrange(mut self, tables: &BTreeSet<TableId>) -> Result<TableLayouts> {
        let mut wanted = TableLayouts::new();
        for &table in tables {
            wanted.extend(self.round.wanted(table).map(|layout| (table, layout)));
            if !self.round.may_touch(table, self.target.find(table)) {
                self.target.postpone(self.round, table)?;
            } else {
                self.target.attend(table);
                finish_load(self.round, self.target, table)?;
            }
        }
        TableNamer { round: self.round, target: self.target, sink: self.sink }.assign(tables, &mut wanted)?;
        let mut ready = TableLayouts::new();
        for (table, layout) in wanted {
            if !self.is_waiting(table) {
                self.target.attend(table);
                self.set_up(&layout)?;
            }
            if !self.is_waiting(table) {
                ready.insert(table, layout);
            }
        }
        Ok(ready)
    }

    fn is_waiting(&self, table: TableId) -> bool {
        self.target.record.waiting.contains(&table)
    }

    /// Gives the table its shape, rows of some moment, and its indexes. Otherwise it postpones the table.
    fn set_up(&mut self, layout: &Layout) -> Result<()> {
        let table = layout.version.table;
        if self.is_first_round || self.target.record.troubled.contains(&table) {
            self.reload_if_gone(table)?;
        }
        if !self.round.is_known(layout, self.target.find(table)) {
            return self.target.postpone(self.round, table);
        }
        let name = match self.target.find(table) {
            Some(noted) => noted.shape.name.clone(),
            None => shape_for(self.round, self.target, layout).name,
        };
        if !self.target.admit(self.round, table, &name)? {
            return Ok(());
        }
        if self.target.find(table).is_none() {
            self.create(layout)?;
        }
        let Some(mut noted) = self.target.find(table).cloned() else { return Ok(()) };
        if noted.is_left() && self.round.options.keeps_history() {
            return self.resume_history(noted);
        }
        if self.damaged.contains(&table) && self.round.options.is_exact() {
            noted = empty(self.round, self.target, noted)?;
        }
        reshape(self.round, self.target, noted, layout)?;
        self.load_and_index(layout)
    }

    fn reload_if_gone(&mut self, table: TableId) -> Result<()> {
        if let Some(noted) = self.target.find(table).cloned()
            && !self.target.backend.exists(&noted)?
        {
            forget_to_reload(self.round, self.target, table, TABLE_IS_GONE)?;
        }
        Ok(())
    }

    /// If a table that several source tables share is gone, all of them have lost their rows. Once it is made again,
    /// nothing would show that.
    fn reload_partners_if_gone(&mut self, new: &TargetTable) -> Result<()> {
        let shares_table = |other: &&TargetTable| other.shape.name == new.shape.name;
        let Some(partner) = self.target.tables().find(shares_table).cloned() else { return Ok(()) };
        if self.target.backend.exists(&partner)? {
            return Ok(());
        }
        for table in Vec::from_iter(self.target.tables().filter(shares_table).map(|other| other.table)) {
            forget_to_reload(self.round, self.target, table, TABLE_IS_GONE)?;
            self.target.postpone(self.round, table)?;
        }
        self.target.record.has_more_to_do = true;
        Ok(())
    }

    fn create(&mut self, layout: &Layout) -> Result<()> {
        let options = self.round.options;
        let mut noted = TargetTable {
            table: layout.version.table,
            origin: layout.version.name.clone(),
            shape: shape_for(self.round, self.target, layout),
            contents: if options.snapshot { TargetContents::Empty } else { TargetContents::InStep },
            made: false,
            copied: Seq::NONE,
            former_name: None,
            is_inexact: !options.is_exact(),
        };
        self.reload_partners_if_gone(&noted)?;
        match self.target.touch(&noted.shape.name).create(&mut noted)? {
            TableCreation::Ready => self.target.remember(noted),
            TableCreation::Inherited(old) => self.adopt(old, layout),
            // With no load to make up for them, the changes that pass meanwhile would be lost.
            TableCreation::Refused(error) if !options.snapshot => Err(error),
            TableCreation::Refused(error) => {
                self.target.record.refused.push((noted.table, error));
                self.target.postpone(self.round, noted.table)
            }
        }
    }

    /// Takes over a table of a sink that was dropped. An exact sink loads it anew, since anybody may have changed it
    /// meanwhile, or in history mode goes on where the other ended. Any other sink keeps the rows that are there.
    fn adopt(&mut self, old: TargetTable, layout: &Layout) -> Result<()> {
        let options = self.round.options;
        let moment = old.moment(self.round.from);
        let noted = if options.keeps_history() && old.table == layout.version.table {
            TargetTable { contents: moment.map_or(TargetContents::Empty, TargetContents::Left), ..old }
        } else if options.is_exact() {
            let contents = moment.map_or(TargetContents::Empty, TargetContents::At);
            let taken = inherited(self.round, self.target, TargetTable { contents, is_inexact: true, ..old }, layout);
            empty(self.round, self.target, taken)?
        } else {
            let contents = contents_after_break(options, &old.shape);
            inherited(self.round, self.target, TargetTable { contents, ..old }, layout)
        };
        self.target.remember(noted)
    }

    /// Has a table of history mode that was left out get the versions that it has missed, in later rounds.
    fn resume_history(&mut self, noted: TargetTable) -> Result<()> {
        let moment = noted.moment(self.round.from).unwrap_or(self.round.from);
        if moment > self.round.from {
            // The sink starts before the moment that the table has, so the table waits for it.
            return self.target.postpone(self.round, noted.table);
        }
        if self.round.timeline.source.require_kept(moment).is_err() {
            return Err(stopped(
                format!("cannot go on with the versions in {}", noted.shape.name),
                format!("They end at {moment}, and the history after that has been pruned."),
                "Rename that table in the target to keep it. The sink then makes a new one.",
            ));
        }
        let table = noted.table;
        self.target.remember(TargetTable { contents: TargetContents::At(moment), ..noted })?;
        self.target.record.has_more_to_do = true;
        self.target.postpone(self.round, table)
    }

    /// An index that is no longer wanted could refuse a row of the load, and a new one would slow it down.
    fn load_and_index(&mut self, layout: &Layout) -> Result<()> {
        let noted = self.target.table(layout.version.table).clone();
        let indexes = if self.round.options.indexes { secondary_indexes(&noted.shape, layout) } else { Vec::new() };
        let has_dropped = self.target.backend.drop_indexes(&noted, layout, &indexes)?;
        if noted.contents == TargetContents::Empty && self.round.options.snapshot {
            load(self.round, self.target, noted.table, self.round.to, None)?;
        }
        if self.target.backend.add_indexes(&noted, layout, &indexes)? || has_dropped {
            self.target.touch(&noted.shape.name);
        }
        Ok(())
    }
}
