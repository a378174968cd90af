//! A target, with the planner's own copy of the notes that the target keeps on its tables.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use model::change::Seq;
use model::error::Result;
use model::layout::Layout;
use model::version::TableId;

use super::net::Writes;
use super::sink::{SinkHost, SinkWatermark};
use super::target::SinkTarget;
use super::target_table::{TargetContents, TargetTable};

pub struct TrackedTarget {
    /// Notes must be changed through [`Self::remember`] and [`Self::forget`], so that both copies stay alike.
    pub backend: Box<dyn SinkTarget>,
    host: Rc<dyn SinkHost>,
    tables: BTreeMap<TableId, TargetTable>,
    /// These tables could not be brought to the end of the round.
    waiting: BTreeSet<TableId>,
}

impl TrackedTarget {
    pub fn new(backend: Box<dyn SinkTarget>, tables: Vec<TargetTable>, host: Rc<dyn SinkHost>) -> Self {
        let tables = tables.into_iter().map(|noted| (noted.table, noted)).collect();
        Self { backend, host, tables, waiting: BTreeSet::new() }
    }

    pub fn tables(&self) -> impl Iterator<Item = &TargetTable> {
        self.tables.values()
    }

    pub fn find(&self, table: TableId) -> Option<&TargetTable> {
        self.tables.get(&table)
    }

    /// Returns the note on a table that must have one.
    pub fn table(&self, table: TableId) -> &TargetTable {
        &self.tables[&table]
    }

    /// Writes the note in the target's transaction, unless it is there already.
    pub fn remember(&mut self, noted: TargetTable) -> Result<()> {
        if self.find(noted.table) != Some(&noted) {
            self.backend.remember(&noted)?;
            self.tables.insert(noted.table, noted);
        }
        Ok(())
    }

    pub fn forget(&mut self, table: TableId) -> Result<()> {
        if self.tables.remove(&table).is_some() {
            self.backend.forget(table)?;
        }
        Ok(())
    }

    pub fn waiting(&self) -> &BTreeSet<TableId> {
        &self.waiting
    }

    pub fn take_waiting(&mut self) -> BTreeSet<TableId> {
        std::mem::take(&mut self.waiting)
    }

    /// Leaves the table as it is, to be looked at again in the next round. `now` is the sink's moment before this one.
    pub fn postpone(&mut self, table: TableId, now: Seq) -> Result<()> {
        self.waiting.insert(table);
        match self.find(table) {
            Some(noted) if noted.contents == TargetContents::InStep => {
                self.remember(TargetTable { contents: TargetContents::At(now), ..noted.clone() })
            }
            _ => Ok(()),
        }
    }

    pub fn heartbeat(&self) {
        self.host.heartbeat();
    }

    pub fn write(&mut self, table: TableId, layout: &Layout, writes: Writes) -> Result<()> {
        self.heartbeat();
        if writes == Writes::default() {
            return Ok(());
        }
        self.backend.write(&self.tables[&table].shape, layout, &writes)
    }

    /// Commits in the target first, and then has the host save the same watermark.
    pub fn commit(&mut self, seq: Seq) -> Result<()> {
        self.backend.commit(seq)?;
        let earliest_waiting = self.waiting.iter().filter_map(|&table| self.find(table)?.moment(seq)).min();
        self.host.save(&SinkWatermark { seq, kept: earliest_waiting.unwrap_or(seq), waiting: &self.waiting });
        Ok(())
    }
}
