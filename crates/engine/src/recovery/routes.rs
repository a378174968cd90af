//! A script runs on the tables as they are now, or as it has just repaired them. Such a table is a *destination*, and
//! each version of a table has a *route* to one: the way from its columns and keys to the destination's.

use std::rc::Rc;
use std::sync::Arc;

use model::change::{Change, Op, Seq};
use model::error::{Error, Result};
use model::layout::Layout;
use model::projection::Projection;
use model::schema::{Column, ColumnId, Type};
use model::version::{SchemaState, VersionId};
use rustc_hash::FxHashMap;

use super::chosen::ChosenChanges;
use super::losses::{self, Loss, LossKind};
use super::notes::ScriptNotes;
use super::request::{ScriptOptions, advice};
use super::schema_repair::{SchemaRepair, reads_alike};
use super::stored::transaction_of;
use super::succession::TableSuccession;
use crate::history::Side;
use crate::query::lineage::LineageVersion;
use crate::render::{OnConflict, Triggers};

pub struct Destination {
    /// This is the last version on the paths that lead here.
    last: VersionId,
    pub repair: SchemaRepair,
    pub layout: Arc<Layout>,
}

impl Destination {
    pub fn unverified_slots(&self) -> Vec<usize> {
        self.repair.unverified.iter().filter_map(|&id| self.layout.slot(id)).collect()
    }
}

/// The rows of a version have other stored keys from some moment on.
#[derive(Clone, Copy)]
pub struct KeySpaceMove {
    pub moment: Seq,
    /// The rows did not come along.
    pub is_emptied: bool,
}

pub struct Route {
    /// This is the destination's place in the list of them.
    pub destination: usize,
    pub target: Arc<Layout>,
    projection: Projection,
    /// For each slot of the target, this says whether the version has that column.
    pub is_mapped: Vec<bool>,
    /// What the version's rows hold in these slots is not known, or cannot be compared.
    pub unknown: Vec<usize>,
    /// Whether the version's changes belong to the script if their seqs are chosen.
    pub is_in_script: bool,
    /// This is why none of the version's changes can be undone.
    pub obstacle: Option<Error>,
    /// A value that is written into one of these slots might be altered, for that reason.
    pub lossy: Vec<(usize, Error)>,
    /// This is why no row of the version can be brought back.
    pub unknown_fill: Option<Error>,
    /// The table's own changes matter up to here, where an heir took its place.
    pub left_at: Seq,
    pub moved: Option<KeySpaceMove>,
    /// These are the seqs of the losses on the path that the script undoes.
    pub losses: Vec<Seq>,
}

impl Route {
    pub fn row(&self, row: &[u8]) -> Result<Vec<u8>> {
        Ok(self.projection.row(row.into(), &self.target)?.into_owned())
    }

    pub fn before(&self, change: &Change<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        change.borrowed().before()?.map(|row| self.row(&row)).transpose()
    }

    pub fn after(&self, change: &Change<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        change.borrowed().after().map(|row| self.row(row)).transpose()
    }
}

pub struct Routes<'a> {
    chosen: &'a ChosenChanges,
    options: ScriptOptions,
    succession: TableSuccession,
    pub losses: Rc<[Loss]>,
    pub destinations: Vec<Destination>,
    /// This has the destination's id for each dropped column that comes back, by the last version that had it.
    restored: FxHashMap<(VersionId, ColumnId), ColumnId>,
    by_version: FxHashMap<VersionId, Rc<Route>>,
}

impl<'a> Routes<'a> {
    /// Works out the repairs that the chosen `ddl` rows call for.
    pub fn new(
        chosen: &'a ChosenChanges,
        options: ScriptOptions,
        ddl: &[Change<Vec<u8>>],
        notes: &mut ScriptNotes,
    ) -> Result<Self> {
        let source = &chosen.source;
        let revived = if options.is_replay { Default::default() } else { losses::revived_tables(source, ddl) };
        let mut succession = TableSuccession::new(source, revived);
        let found = losses::find(source, options, ddl, &mut succession, notes)?;
        let mut routes = Self {
            chosen,
            options,
            succession,
            losses: Rc::default(),
            destinations: Vec::new(),
            restored: FxHashMap::default(),
            by_version: FxHashMap::default(),
        };
        let mut undone = Vec::new();
        for loss in found.into_iter().rev() {
            let path = routes.succession.path(loss.old.range.id)?;
            if routes.is_in_script(&path, notes)? {
                routes.repair(&loss, &path)?;
                undone.push(loss);
            }
        }
        undone.reverse();
        routes.losses = undone.into();
        for destination in &mut routes.destinations {
            destination.layout = Arc::new(Layout::new(destination.repair.version.clone()));
        }
        Ok(routes)
    }

    /// The copy that an online schema change fills only repeats its original. A table that was both created and dropped
    /// by the chosen changes has nothing to go back to.
    fn is_in_script(&mut self, path: &[LineageVersion], notes: &mut ScriptNotes) -> Result<bool> {
        let (Some(first), Some(last)) = (path.first(), path.last()) else { return Ok(false) };
        let name = &first.layout.version.name;
        let seqs = &self.chosen.seqs;
        if self.succession.is_shadow(path, |swap| seqs.contains(swap))? {
            notes.add(format!(
                "{name} was the working copy of an online schema change, so its own changes are left as they are."
            ));
            return Ok(false);
        }
        let is_dropped_by_choice = !last.range.is_current()
            && seqs.contains(last.range.until)
            && self.chosen.tables.has(&last.layout.version.name);
        if is_dropped_by_choice && !self.options.is_replay && !self.succession.is_revived(last.range.table) {
            notes.add(format!("{name} was both created and dropped by the chosen changes, and stays dropped."));
            return Ok(false);
        }
        Ok(self.chosen.tables.has(name))
    }

    fn destination_of(&mut self, last: &LineageVersion) -> usize {
        self.destinations.iter().position(|destination| destination.last == last.range.id).unwrap_or_else(|| {
            let version = &last.layout.version;
            let is_created = !last.range.is_current() && self.succession.is_revived(last.range.table);
            let repair = if is_created { SchemaRepair::of_dropped(version) } else { SchemaRepair::of_present(version) };
            let layout = Arc::new(Layout::new(repair.version.clone()));
            self.destinations.push(Destination { last: last.range.id, repair, layout });
            self.destinations.len() - 1
        })
    }

    /// Returns the id that each column of the path's first version has in its destination.
    fn column_map(&mut self, path: &[LineageVersion]) -> FxHashMap<ColumnId, ColumnId> {
        let mut map = FxHashMap::default();
        for first in path.iter().take(1).flat_map(|first| &first.layout.version.definition.columns) {
            let mut id = Some(first.id);
            for [from, to] in path.array_windows() {
                let Some(column) = id.and_then(|id| from.layout.version.definition.column(id)) else { break };
                id = self.succession.follow_column(column, from, to);
                if id.is_none() {
                    id = self.restored.get(&(from.range.id, column.id)).copied();
                    break;
                }
            }
            map.extend(id.map(|id| (first.id, id)));
        }
        map
    }

    /// The losses must come newest first, so that each finds the table as the later ones have left it.
    fn repair(&mut self, loss: &Loss, path: &[LineageVersion]) -> Result<()> {
        let Some(last) = path.last() else { return Ok(()) };
        let destination = self.destination_of(last);
        if let LossKind::Triggers(triggers) = &loss.kind {
            self.destinations[destination].repair.restore_triggers(triggers);
        }
        let LossKind::Values { new, rewrote } = &loss.kind else { return Ok(()) };
        let old = &loss.old.layout;
        let definition = &new.layout.version.definition;
        let mut map = self.column_map(path);
        let repair = &mut self.destinations[destination].repair;
        let mut dropped =
            Vec::from_iter(old.version.definition.columns.iter().filter(|own| definition.column(own.id).is_none()));
        // A generated column may need any other.
        dropped.sort_by_key(|column| column.generated);
        for lost in dropped {
            if old.slot(lost.id).is_none() && !lost.generated {
                let detail = format!("The option exclude_columns left out the dropped column {}.", lost.name);
                return Err(self.options.refusal(&old.version.name, detail, advice::FROM_A_DUMP));
            }
            let namesake = repair.version.definition.column_named(&lost.name);
            if namesake.is_some_and(|namesake| map.values().any(|id| *id == namesake.id)) {
                let detail =
                    format!("Another column has since been renamed to {}, the name of a dropped one.", lost.name);
                return Err(self.options.refusal(&old.version.name, detail, advice::SIDE_BY_SIDE));
            }
            let id = repair.restore_column(old, lost, &|id| map.get(&id).copied());
            map.insert(lost.id, id);
            self.restored.insert((old.version.id, lost.id), id);
        }
        if *rewrote {
            for column in &old.version.definition.columns {
                let is_narrowed = definition.column(column.id).is_some_and(|new| !ddl::keeps_every_value(column, new));
                if let Some(&id) = map.get(&column.id).filter(|_| is_narrowed) {
                    repair.restore_type(old, column, id);
                }
            }
            repair.restore_partitions(&old.version, &new.layout.version);
        }
        if !repair.before_rows.is_empty() {
            repair.restore_constraints(&old.version.definition, definition, &|id| map.get(&id).copied());
        }
        Ok(())
    }

    pub fn of(&mut self, version: VersionId, notes: &mut ScriptNotes) -> Result<Rc<Route>> {
        if let Some(route) = self.by_version.get(&version) {
            return Ok(route.clone());
        }
        let path = self.succession.path(version)?;
        let route = Rc::new(self.along(&path, notes)?);
        self.by_version.insert(version, route.clone());
        Ok(route)
    }

    fn along(&mut self, path: &[LineageVersion], notes: &mut ScriptNotes) -> Result<Route> {
        let (first, last) = path.first().zip(path.last()).expect("a version is on its own path");
        let destination = self.destination_of(last);
        let target = self.destinations[destination].layout.clone();
        let map = self.column_map(path);

        // The version's columns take the ids of the target's, and keep their slots.
        let mut own = Layout::clone(&first.layout);
        for column in &mut own.version.definition.columns {
            column.id = map.get(&column.id).copied().unwrap_or(ColumnId(u32::MAX));
        }

        let is_on_path = |loss: &&Loss| path.iter().any(|version| version.range.id == loss.old.range.id);
        let left = path.array_windows().find(|[from, to]| from.range.table != to.range.table);
        let mut route = Route {
            destination,
            projection: Projection::new(&own, &target),
            is_mapped: target.columns().map(|column| own.slot(column.id).is_some()).collect(),
            unknown: self.destinations[destination].unverified_slots(),
            is_in_script: self.is_in_script(path, notes)?,
            obstacle: None,
            lossy: Vec::new(),
            unknown_fill: None,
            left_at: left.map_or(Seq::MAX, |[from, _]| from.range.until),
            moved: self.move_on(path)?,
            losses: self
                .losses
                .iter()
                .filter(|loss| loss.took_data())
                .filter(is_on_path)
                .map(|loss| loss.seq)
                .collect(),
            target,
        };
        self.check_columns(path, &own, &mut route);
        route.obstacle = self.obstacle(path, &route).or(route.obstacle);
        Ok(route)
    }

    fn move_on(&self, path: &[LineageVersion]) -> Result<Option<KeySpaceMove>> {
        let mut moved: Option<KeySpaceMove> = None;
        for [from, to] in path.array_windows() {
            let (old, new) = (&from.layout.version, &to.layout.version);
            if old.keyspace != new.keyspace {
                let is_truncate = old.table == new.table && old.definition.key == new.definition.key;
                let is_chosen = self.losses.iter().any(|loss| loss.old.range.id == old.id);
                let is_emptied = (is_truncate && !is_chosen) || moved.is_some_and(|earlier| earlier.is_emptied);
                moved = Some(KeySpaceMove { moment: to.range.since, is_emptied });
            }
        }
        let end = |moved: KeySpaceMove| {
            Ok(KeySpaceMove { moment: transaction_of(&self.chosen.source, moved.moment)?.last, ..moved })
        };
        moved.map(end).transpose()
    }

    fn obstacle(&self, path: &[LineageVersion], route: &Route) -> Option<Error> {
        let (first, last) = path.first().zip(path.last())?;
        let source = &self.chosen.source;
        let refusal = |detail: String, hint| Some(self.options.refusal(&first.layout.version.name, detail, hint));
        let now = &last.layout.version;
        if self.succession.is_displaced(first, last.range.table) && last.range.is_current() {
            return refusal(
                format!("Another table has taken its name. The table that was changed is now called {}.", now.name),
                advice::SIDE_BY_SIDE,
            );
        }
        if self.options.is_replay {
            let is_displaced = self.succession.is_displaced(first, last.range.table);
            return refusal("Another table has taken its name.".into(), advice::LEAVE_OUT).filter(|_| is_displaced);
        }
        if !last.range.is_current() && !self.succession.is_revived(now.table) {
            return refusal(
                format!("The table was dropped at {}.", source.describe(last.range.until)),
                advice::WITH_THE_DDL,
            );
        }
        if !now.captured || now.schema_state != SchemaState::Known {
            let hint = "Include the table and call mysql_cdc.sync(), or leave it out with tables => '{…}'.";
            return refusal("The table is now excluded, or its present columns are not known.".into(), hint);
        }
        // A loss that is undone brings its own rows back, whatever became of those after it.
        let is_loss =
            |loss: &Loss| loss.old.range.id == first.range.id && !matches!(loss.kind, LossKind::Values { .. });
        let is_emptied = route.moved.is_some_and(|moved| moved.is_emptied) && !self.losses.iter().any(is_loss);
        if is_emptied && self.options.on_conflict != OnConflict::Overwrite {
            return refusal("The table has since been truncated.".into(), advice::WITH_THE_DDL);
        }
        None
    }

    /// Finds the columns of the target in which the version's rows cannot be written exactly.
    fn check_columns(&mut self, path: &[LineageVersion], own: &Layout, route: &mut Route) {
        let refusal = |detail: String, hint| self.options.refusal(&own.version.name, detail, hint);
        let goes_into_namesake = path.array_windows().any(|[from, to]| {
            from.range.table != to.range.table
                && self.succession.is_revived(from.range.table)
                && from.range.id == own.version.id
        });
        if let Some(missing) = own.columns().find(|column| goes_into_namesake && route.target.slot(column.id).is_none())
        {
            let detail = format!("Another table has taken its name, and has no column {}.", missing.name);
            route.obstacle = Some(refusal(detail, advice::SIDE_BY_SIDE));
        }
        for (slot, column) in route.target.clone().columns().enumerate() {
            let name = &column.name;
            match own.slot(column.id).map(|own_slot| own.column(own_slot)) {
                Some(old) if !fails_rather_than_alters(old, column) && !route.unknown.contains(&slot) => {
                    let detail = format!(
                        "The column {name} has since been changed to {}, which may not hold the old values.",
                        column.declared
                    );
                    route.lossy.push((slot, refusal(detail, advice::WITH_THE_DDL)));
                }
                Some(_) => {}
                None if column.generated => {
                    route.unknown.push(slot);
                    if self.options.triggers == Triggers::Bypass {
                        let detail = format!(
                            "The stored rows lack the generated column {name}, which triggers => 'bypass' needs."
                        );
                        route.unknown_fill = Some(refusal(
                            detail,
                            "Pass triggers => 'fire', or drop the table's triggers and create \
                                them again after the script has run.",
                        ));
                    }
                }
                None if route.unknown.contains(&slot) || self.has_unknown_fill(path, column) => {
                    route.unknown.push(slot);
                    let detail =
                        format!("A column was added since, {name}, and its value for a restored row is not known.");
                    route.unknown_fill = Some(refusal(detail, advice::SIDE_BY_SIDE));
                    if route.target.key.contains(&slot) {
                        let detail = format!(
                            "The table's key now includes the column {name}, which the changed rows did not have."
                        );
                        route.obstacle = Some(refusal(detail, advice::SIDE_BY_SIDE));
                    }
                }
                None => {}
            }
        }
    }

    /// Whether MySQL gave the older rows a value in the column that the history cannot tell.
    fn has_unknown_fill(&self, path: &[LineageVersion], column: &Column) -> bool {
        let Some(last) = path.last() else { return false };
        let in_last_table = path.iter().filter(|version| version.range.table == last.range.table);
        let born = in_last_table
            .filter_map(|version| Some((version, version.layout.version.definition.column(column.id)?)))
            .next();
        let Some((version, at_birth)) = born.filter(|_| column.fill.is_none()) else { return false };
        if version.layout.version.definition.details.is_some() {
            let has_default =
                at_birth.details.default.as_ref().is_some_and(|default| !default.eq_ignore_ascii_case("NULL"));
            return has_default || !at_birth.nullable || at_birth.generated;
        }
        // A new column whose values cannot be derived ends the span.
        let mut later_spans =
            self.chosen.source.history.spans(last.range.table, Side::After, version.range.since.previous());
        !at_birth.nullable || later_spans.next().is_some()
    }

    /// Whether the change belongs to the script.
    pub fn is_chosen(&mut self, change: &Change<Vec<u8>>, notes: &mut ScriptNotes) -> Result<bool> {
        let is_change = !change.origin.is_copy() && change.op != Op::Carry;
        Ok(is_change && self.chosen.seqs.contains(change.seq) && self.of(change.version, notes)?.is_in_script)
    }
}

/// Whether each value of the old column is either stored exactly in the new one, or refused in strict mode.
fn fails_rather_than_alters(old: &Column, new: &Column) -> bool {
    let is_checked = match (&old.kind, &new.kind) {
        (Type::Decimal { scale: old, .. }, Type::Decimal { scale, .. }) => old <= scale,
        (Type::Integer { .. }, _) | (Type::Enum { .. }, _) | (Type::Set { .. }, _) => true,
        (_, Type::VarChar { .. } | Type::Text { .. } | Type::VarBinary { .. } | Type::Blob { .. }) => true,
        (Type::Char { .. }, Type::Char { .. }) => true,
        _ => false,
    };
    new.generated
        || ddl::keeps_every_value(old, &Column { nullable: true, ..new.clone() })
        || (is_checked && reads_alike(&old.kind, &new.kind))
}
