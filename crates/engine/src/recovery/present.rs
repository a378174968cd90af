//! A script runs on the tables as they are now, so each stored change is read with today's name and columns.

use std::rc::Rc;
use std::sync::Arc;

use model::change::{Change, Seq};
use model::error::Result;
use model::layout::Layout;
use model::projection::Projection;
use model::version::VersionId;
use rustc_hash::FxHashMap;

use super::request::ScriptRequest;
use crate::history::{Side, VersionSearch};
use crate::query::Source;

/// What has become of one version of a table.
pub struct PresentTable {
    /// This is the table's last captured version.
    pub layout: Arc<Layout>,
    projection: Projection,
    pub exists: bool,
    /// Whether another table has taken the name that the version had.
    pub is_displaced: bool,
    /// Whether a column was added since, with values that MySQL computed.
    pub has_unknown_fill: bool,
}

impl PresentTable {
    fn of(source: &Source, version: VersionId, since: Seq) -> Self {
        let history = &source.history;
        let then = history.layout(version);
        let table = then.version.table;
        let newest = history.versions(VersionSearch::Of(table)).find(|version| version.captured);
        let layout = newest.as_ref().map_or_else(|| then.clone(), |newest| history.layout(newest.id));

        let name = then.version.name.to_string();
        let mut namesakes = history.versions(VersionSearch::Named(&then.version.name.table));
        let holder = namesakes.find(|version| version.is_current() && version.name == name);

        // A new column whose values cannot be derived ends the span.
        let has_new_column =
            layout.columns().any(|column| !column.generated && column.fill.is_none() && then.slot(column.id).is_none());
        let has_unknown_fill = has_new_column && history.spans(table, Side::After, since).next().is_some();
        Self {
            projection: Projection::new(&then, &layout),
            layout,
            exists: newest.is_some_and(|newest| newest.is_current()),
            is_displaced: holder.is_some_and(|holder| holder.table != table),
            has_unknown_fill,
        }
    }
}

/// A row before and after a change, with today's columns.
pub struct PresentRows {
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
}

pub struct PresentTables {
    source: Source,
    since: Seq,
    by_version: FxHashMap<VersionId, Rc<PresentTable>>,
}

impl PresentTables {
    pub fn new(request: &ScriptRequest) -> Self {
        Self { source: request.source.clone(), since: request.range.after, by_version: FxHashMap::default() }
    }

    pub fn get(&mut self, version: VersionId) -> Rc<PresentTable> {
        let new = || Rc::new(PresentTable::of(&self.source, version, self.since));
        self.by_version.entry(version).or_insert_with(new).clone()
    }

    pub fn rows(&mut self, change: &Change<Vec<u8>>) -> Result<PresentRows> {
        let present = self.get(change.version);
        let project = |row| present.projection.row(row, &present.layout).map(|row| row.into_owned());
        let before = change.borrowed().before()?.map(project).transpose()?;
        let after = change.borrowed().after().map(|row| project(row.into())).transpose()?;
        Ok(PresentRows { before, after })
    }

    /// The statements that undo or replay one change.
    pub fn statements(&mut self, request: &ScriptRequest, change: &Change<Vec<u8>>) -> Result<Vec<String>> {
        let layout = &self.get(change.version).layout;
        let PresentRows { before, after } = self.rows(change)?;
        let (from, to) = if request.is_replay() { (before, after) } else { (after, before) };
        let mut statements = Vec::new();
        match request.renderer().change(layout, from.as_deref(), to.as_deref(), &mut statements) {
            Ok(()) => Ok(statements),
            Err(why) => Err(request.refusal(layout, format!("The trouble is that {why}."))),
        }
    }
}
