//! Decides which table of the target stands for which of the source's, and under what name.
//!
//! A table of the target usually follows its source table through a rename. But views, indexes and grants that users
//! have built on it belong to its *name*. So where another source table, the *heir*, takes that name, the target's table
//! is handed over to the heir, and gets the heir's rows in the same transaction.
//!
//! ```text
//! in MySQL                            the target's table t, on which users have built
//! RENAME t TO old, new TO t           is handed over to new; old is loaded anew
//! RENAME t TO old; RENAME new TO t    is called old for a while, and then comes back to be handed over
//! DROP t; CREATE t                    is vacant for a while, and is then handed over
//! ```

use std::collections::{BTreeMap, BTreeSet};

use model::change::{Op, Seq};
use model::error::Result;
use model::layout::Layout;
use model::schema::TableName;
use model::version::TableId;

use super::errors::stopped;
use super::round::{DeliveryRound, TableLayouts};
use super::shape::TargetShape;
use super::sink::SinkId;
use super::target_table::{TargetContents, TargetTable};
use super::tracked_target::TrackedTarget;
use super::transfer::empty;

pub struct TableNamer<'a> {
    pub round: DeliveryRound<'a>,
    pub target: &'a mut TrackedTarget,
    pub sink: SinkId,
}

struct TableMove {
    table: TableId,
    to: TableName,
}

struct HandOver {
    from: TableId,
    heir: TableId,
}

/// Returns the shape that the version is to have, under the name that the sink's rules give it.
pub fn shape_for(round: DeliveryRound<'_>, target: &TrackedTarget, layout: &Layout) -> TargetShape {
    target.backend.shape(layout, round.options.rename.target_of(&layout.version.name))
}

/// Returns the note under which a table of the target stands for another source table than it did.
pub fn inherited(
    round: DeliveryRound<'_>,
    target: &TrackedTarget,
    mut noted: TargetTable,
    heir: &Layout,
) -> TargetTable {
    let heirs_shape = target.backend.shape(heir, noted.shape.name.clone());
    noted.shape.match_by_name(&heirs_shape);
    noted.shape.tenant = heirs_shape.tenant;
    let rule = round.timeline.rule_at(heir.version.table, round.to);
    TargetTable {
        table: heir.version.table,
        origin: heir.version.name.clone(),
        copied: rule.map_or(round.to, |rule| rule.copied_up_to()),
        former_name: None,
        ..noted
    }
}

/// Has the table created and loaded anew.
pub fn forget_to_reload(round: DeliveryRound<'_>, target: &mut TrackedTarget, table: TableId, why: &str) -> Result<()> {
    if !round.options.snapshot
        && let Some(noted) = target.find(table)
    {
        return Err(stopped(
            format!("cannot go on with {}", noted.shape.name),
            format!("{why} The sink loads no tables, as its option snapshot is off."),
            "Put the table right in the target, or drop the sink and add it again.",
        ));
    }
    target.forget(table)
}

impl TableNamer<'_> {
    /// Gives each of the tables its name at the round's end, and lets go of those that are not `wanted` then. A table
    /// that gave its place to an heir is added to `wanted`, to be created again.
    pub fn assign(mut self, tables: &BTreeSet<TableId>, wanted: &mut TableLayouts) -> Result<()> {
        if !self.round.is_partway() {
            let hand_overs = self.find_hand_overs(wanted)?;
            self.hand_over(&hand_overs, wanted)?;
        }
        for &table in tables.iter().filter(|table| !wanted.contains_key(table)) {
            if let Some(noted) = self.target.find(table).cloned()
                && !self.is_waiting(table)
            {
                self.target.attend(table);
                self.release(noted)?;
            }
        }
        // Partway, another table may hold the name that this one had then.
        if self.round.is_partway() { Ok(()) } else { self.rename(wanted) }
    }

    fn is_waiting(&self, table: TableId) -> bool {
        self.target.record.waiting.contains(&table)
    }

    /// Returns the hand-overs that can take place. The two tables of any other are postponed.
    fn find_hand_overs(&mut self, wanted: &TableLayouts) -> Result<Vec<HandOver>> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let mut claimants: BTreeMap<TableName, Vec<TableId>> = BTreeMap::new();
        for noted in self.target.tables() {
            claimants.entry(noted.shape.name.clone()).or_default().push(noted.table);
        }
        for noted in self.target.tables() {
            if let Some(name) = &noted.former_name {
                claimants.entry(name.clone()).or_insert_with(|| vec![noted.table]);
            }
        }
        let mut hand_overs: Vec<HandOver> = Vec::new();
        for (&heir, layout) in wanted {
            let name = shape_for(self.round, self.target, layout).name;
            let Some(claimants) = claimants.get(&name) else { continue };
            let Some(from) = self.predecessor(layout, &name, claimants)? else { continue };
            if hand_overs.iter().any(|earlier| earlier.from == from) {
                continue;
            }
            let is_possible = !self.is_waiting(heir)
                && self.round.may_touch(from, self.target.find(from))
                && self.round.is_known(layout, self.target.find(heir));
            if is_possible {
                hand_overs.push(HandOver { from, heir });
            } else {
                self.target.postpone(self.round, heir)?;
                if !self.target.table(from).is_vacant() {
                    self.target.postpone(self.round, from)?;
                }
            }
        }
        // In a swap each table is also an heir, so one that has to wait holds up the other.
        while let Some(index) = hand_overs.iter().position(|one| self.is_waiting(one.from) || self.is_waiting(one.heir))
        {
            let HandOver { from, heir } = hand_overs.swap_remove(index);
            self.target.postpone(self.round, heir)?;
            if !self.target.table(from).is_vacant() {
                self.target.postpone(self.round, from)?;
            }
        }
        Ok(hand_overs)
    }

    /// Returns the table whose place in the target the heir is to take. `claimants` have that name, or once had it.
    fn predecessor(&mut self, heir: &Layout, name: &TableName, claimants: &[TableId]) -> Result<Option<TableId>> {
        let options = self.round.options;
        let heirs_note = self.target.find(heir.version.table);
        if heirs_note.is_some_and(|noted| noted.shape.name == *name || options.skips(Op::Rename)) {
            return Ok(None);
        }
        let is_heir_new = heirs_note.is_none();
        let notes = claimants.iter().map(|&table| self.target.table(table));
        let mut others = notes.filter(|noted| noted.table != heir.version.table);
        let found = others.find(|noted| claimants.len() == 1 || noted.origin == heir.version.name);
        let Some(noted) = found.cloned() else { return Ok(None) };
        if noted.is_vacant() {
            return Ok((options.is_exact() || is_heir_new).then_some(noted.table));
        }
        let now = self.round.timeline.layout_at(noted.table, self.round.to);
        let has_left_name = now.as_ref().is_none_or(|now| now.version.name != noted.origin);
        let is_back_for_name = noted.shape.name != *name;
        if !is_back_for_name && (!has_left_name || noted.origin != heir.version.name) {
            return Ok(None);
        }
        if is_heir_new && !is_back_for_name && self.round.wanted(noted.table).is_none() {
            return Ok(Some(noted.table));
        }
        self.target.record.attended = Some(heir.version.table);
        let is_worth_a_load = options.is_exact()
            && !noted.is_left()
            && self.is_in_use(&noted)?
            && self.target.backend.partners(&noted)?.is_empty();
        Ok(is_worth_a_load.then_some(noted.table))
    }

    /// The versions in a table of history mode would be lost with it, too.
    fn is_in_use(&mut self, noted: &TargetTable) -> Result<bool> {
        Ok(self.target.backend.exists(noted)?
            && (self.round.options.keeps_history() || self.target.backend.is_in_use(noted)?))
    }

    fn hand_over(&mut self, hand_overs: &[HandOver], wanted: &mut TableLayouts) -> Result<()> {
        let mut notes = Vec::new();
        for &HandOver { from, heir } in hand_overs {
            self.target.attend(heir);
            if let Some(own) = self.target.find(heir).cloned()
                && hand_overs.iter().all(|other| other.from != heir)
            {
                self.vacate(own)?;
            }
            let mut noted = self.target.table(from).clone();
            if self.target.backend.exists(&noted)? {
                let name = shape_for(self.round, self.target, &wanted[&heir]).name;
                if noted.shape.name != name && self.target.touch(&name).rename(&noted, &name)? {
                    noted.shape.name = name;
                    self.target.remember(noted.clone())?;
                }
                if self.round.options.is_exact() || noted.is_vacant() {
                    noted = empty(self.round, self.target, noted)?;
                }
                notes.push(inherited(self.round, self.target, noted, &wanted[&heir]));
            }
        }
        // No DDL comes between these writes, so they commit together in any target.
        for &HandOver { from, .. } in hand_overs {
            self.target.forget(from)?;
            wanted.extend(self.round.wanted(from).map(|layout| (from, layout)));
        }
        notes.into_iter().try_for_each(|noted| self.target.remember(noted))
    }

    /// Deals with a table of the target whose table in the source is no longer wanted.
    fn release(&mut self, noted: TargetTable) -> Result<()> {
        let now = self.round.timeline.layout_at(noted.table, self.round.to);
        if noted.is_left() || noted.is_vacant() {
            // What became of the table after it was left out is nothing to this sink.
            Ok(())
        } else if now.is_some_and(|now| now.version.name == noted.origin) {
            // MySQL still has the table, so the target must not lose its rows.
            let contents = noted.moment(self.round.from).map_or(TargetContents::Empty, TargetContents::Left);
            self.target.remember(TargetTable { contents, ..noted })
        } else if self.round.options.skips(Op::Drop) {
            self.target.remember(TargetTable { contents: TargetContents::Left(self.round.from), ..noted })
        } else if self.target.admit(self.round, noted.table, &noted.shape.name)? {
            self.vacate(noted)
        } else {
            Ok(())
        }
    }

    /// Takes a source table out of the target. Of a table that others write to, or that was there before, only the
    /// sink's own rows go. A table on which users have built is kept vacant, and any other is dropped.
    fn vacate(&mut self, noted: TargetTable) -> Result<()> {
        let table = noted.table;
        let is_exact = self.round.options.is_exact();
        if !self.target.backend.exists(&noted)? {
            return self.target.forget(table);
        }
        if !noted.made || !self.target.backend.partners(&noted)?.is_empty() {
            if is_exact {
                empty(self.round, self.target, noted)?;
            }
        } else if is_exact && self.is_in_use(&noted)? {
            let noted = empty(self.round, self.target, noted)?;
            let spare = self.target.spare_id();
            self.target.remember(TargetTable {
                table: spare,
                contents: TargetContents::Vacant,
                copied: Seq::NONE,
                ..noted
            })?;
        } else {
            self.target.touch(&noted.shape.name).drop_table(&noted.shape)?;
        }
        self.target.forget(table)
    }

    fn rename(&mut self, wanted: &TableLayouts) -> Result<()> {
        let mut moves = Vec::new();
        for (&table, layout) in wanted {
            let Some(noted) = self.target.find(table).filter(|_| !self.is_waiting(table)).cloned() else { continue };
            let shape = shape_for(self.round, self.target, layout);
            if self.round.options.skips(Op::Rename)
                || (&shape.name, &shape.tenant) == (&noted.shape.name, &noted.shape.tenant)
            {
                self.target.remember(TargetTable { origin: layout.version.name.clone(), ..noted })?;
            } else if shape.tenant != noted.shape.tenant {
                self.target.attend(table);
                self.move_by_loading(noted, &shape.name)?;
            } else {
                moves.push(TableMove { table, to: shape.name });
            }
        }
        while !moves.is_empty() {
            let TableMove { table, to } = self.next_move(&mut moves);
            let noted = self.target.table(table).clone();
            self.target.attend(table);
            let holder =
                self.target.tables().find(|other| other.shape.name == to && other.shape.tenant == noted.shape.tenant);
            if holder.is_some_and(|holder| self.is_waiting(holder.table)) {
                // The table that has the name may yet give it up.
                self.target.postpone(self.round, table)?;
                moves.retain(|other| other.table != table);
            } else if !self.target.admit(self.round, table, &noted.shape.name)?
                || !self.move_table(noted, &wanted[&table], to)?
            {
                moves.retain(|other| other.table != table);
            }
        }
        Ok(())
    }

    /// Returns false if the table could not be renamed, and is to be loaded under its new name.
    fn move_table(&mut self, mut noted: TargetTable, layout: &Layout, to: TableName) -> Result<bool> {
        let is_renamed_in_source = noted.origin != layout.version.name;
        let may_come_back = is_renamed_in_source && self.round.options.may_skip_ahead() && self.is_in_use(&noted)?;
        if !self.target.touch(&to).rename(&noted, &to)? {
            self.move_by_loading(noted, &to)?;
            return Ok(false);
        }
        let old_name = std::mem::replace(&mut noted.shape.name, to);
        let former_name = noted.former_name.take().or(may_come_back.then_some(old_name));
        noted.former_name = former_name.filter(|former| *former != noted.shape.name);
        noted.origin = layout.version.name.clone();
        self.target.remember(noted)?;
        Ok(true)
    }

    fn move_by_loading(&mut self, noted: TargetTable, to: &TableName) -> Result<()> {
        if !self.round.options.snapshot {
            return forget_to_reload(self.round, self.target, noted.table, &format!("It cannot be renamed to {to}."));
        }
        // The table may hold rows that the source no longer has, and that no load would bring back.
        let is_archive = !self.round.options.is_exact() && noted.made;
        if is_archive && self.target.backend.exists(&noted)? && self.target.backend.partners(&noted)?.is_empty() {
            return Err(stopped(
                format!("cannot rename {} to {to}", noted.shape.name),
                "That name is taken. The table is not loaded anew there, since it holds what skip_statements has kept.",
                "Rename the other table in the target, or choose another name with mysql_cdc.alter_sink(rename => …).",
            ));
        }
        self.vacate(noted)
    }

    /// Takes a move whose new name is free. If there is none, the names go round in a circle, and one table is moved
    /// aside to a passing name, while its own move stays in the list.
    fn next_move(&self, moves: &mut Vec<TableMove>) -> TableMove {
        let name_of = |table| &self.target.table(table).shape.name;
        let holder_of = |name: &TableName| moves.iter().map(|other| other.table).find(|&table| name_of(table) == name);
        if let Some(index) = moves.iter().position(|candidate| holder_of(&candidate.to).is_none()) {
            return moves.remove(index);
        }
        let table = holder_of(&moves[0].to).unwrap_or(moves[0].table);
        let passing_name = format!("mysql_cdc_moved_{}_{}", self.sink.0, table.0);
        TableMove { table, to: TableName::new(&name_of(table).database, passing_name) }
    }
}
