//! Works out which table a rows event is for, and whether its rows can be read.
//!
//! A rows event names a table map by its number. The map's *route* is worked out when it is first needed, and is kept
//! until the map or any schema changes.

use std::mem;
use std::rc::Rc;
use std::sync::Arc;

use binlog::rows::{RowReader, TableMap, TableMapCache};
use model::layout::Layout;
use model::ledger::{Skip, SkipReason};
use model::schema::TableName;
use model::server::Server;
use model::version::{SchemaState, TableId};

use super::decode_context::DecodeContext;
use super::file_inference::{self, FileInference};
use super::host::DecoderHost;
use super::merge_tables;
use super::schema_tracker::SchemaTracker;

/// The cache is emptied between transactions once it holds more maps than this.
const MAX_MAPS: usize = 100_000;

/// A route says what becomes of the rows that follow a table map.
pub(super) struct TableRoute {
    pub name: TableName,
    pub action: RouteAction,
    /// Whether the map says that a foreign key refers to the table.
    pub is_referred_to: bool,
    /// If the table is a MERGE table, these are the tables that may hold its rows.
    pub merge_members: Vec<TableId>,
    /// The schema's generation just before the route was worked out.
    generation: u64,
}

pub(super) enum RouteAction {
    /// The rows matter to no captured table.
    Ignore,
    /// The rows matter, and cannot be read.
    Skip(Arc<Layout>, Skip),
    Read(Arc<Layout>, RowReader),
}

pub(super) struct TableRouter {
    maps: TableMapCache<Option<Rc<TableRoute>>>,
    statement_maps: Vec<u64>,
    /// Whether rows have come since the last map, so that the next map begins another statement.
    statement_has_rows: bool,
}

impl TableRouter {
    pub fn new() -> Self {
        Self { maps: TableMapCache::new(MAX_MAPS), statement_maps: Vec::new(), statement_has_rows: false }
    }

    pub fn note_map(&mut self, body: &[u8]) {
        let Some(id) = self.maps.remember(body, || None) else { return };
        if mem::take(&mut self.statement_has_rows) {
            self.statement_maps.clear();
        }
        self.statement_maps.push(id);
    }

    pub fn note_rows(&mut self) {
        self.statement_has_rows = true;
    }

    pub fn end_transaction(&mut self) {
        self.statement_maps.clear();
        self.maps.trim();
    }

    /// Returns the numbers of the maps that the present statement began with, in order. MariaDB maps the tables of the
    /// statement's cascades too.
    pub fn statement_maps(&self) -> &[u64] {
        &self.statement_maps
    }

    /// Returns the route of the map with this number, or `None` if that map is missing or cannot be read.
    pub fn route<H: DecoderHost>(
        &mut self,
        schema: &mut SchemaTracker,
        inference: &mut FileInference,
        cx: &mut DecodeContext<'_, H>,
        id: u64,
        server: Server,
    ) -> Result<Option<Rc<TableRoute>>, H::Error> {
        let generation = schema.generation();
        if let Some(Some(route)) = self.maps.get(id)
            && route.generation == generation
        {
            return Ok(Some(route.clone()));
        }
        let Some(body) = self.maps.body(id) else { return Ok(None) };
        let Ok(map) = TableMap::parse(body, server) else { return Ok(None) };

        let mut name = map.name.clone();
        if schema.lower_case_names() {
            name.database = name.database.to_lowercase();
            name.table = name.table.to_lowercase();
        }
        if !H::HAS_CATALOG {
            file_inference::distrust_namesakes(schema, cx, &name)?;
            inference.finish_creation(schema, cx.batch, &name, &map);
        }
        let action = choose_action(schema, cx, &name, &map)?;
        let merge_members = merge_tables::possible_members(schema, cx.host, &name, Some(&map))?;

        let route = Rc::new(TableRoute { name, action, is_referred_to: map.is_referred_to, merge_members, generation });
        if let Some(cached) = self.maps.get_mut(id) {
            *cached = Some(route.clone());
        }
        Ok(Some(route))
    }
}

/// Checks a map against the tracked schema, which may learn of the table, or of a change to it, on the way.
fn choose_action<H: DecoderHost>(
    schema: &mut SchemaTracker,
    cx: &mut DecodeContext<'_, H>,
    name: &TableName,
    map: &TableMap,
) -> Result<RouteAction, H::Error> {
    if !schema.filter().captures(name) && !schema.cascades_into_captured(name) {
        return Ok(RouteAction::Ignore);
    }
    let tracked = schema.tables().named(name);
    let appeared_unlogged = H::HAS_CATALOG && tracked.is_none();
    let mut layout = match tracked {
        Some(layout) => layout,
        None => schema.discover(cx, name.clone())?,
    };
    if !H::HAS_CATALOG {
        layout = file_inference::adopt_row_metadata(schema, cx.batch, layout, map);
    }
    let skip = match &layout.version.schema_state {
        SchemaState::Sequence => return Ok(RouteAction::Ignore),
        SchemaState::Unknown if !H::HAS_CATALOG && !schema.knows_any_table() => Skip::new(SkipReason::NoResolver),
        SchemaState::Unknown => Skip::new(SkipReason::TableNotInSnapshot),
        SchemaState::Unreadable(why) => Skip::new(SkipReason::TableExcludedFromSnapshot).with_detail(why),
        // Nobody knows what else was done to the table off the log, so the listed schema may not be that of these rows.
        SchemaState::Known if appeared_unlogged => Skip::new(SkipReason::TableNotInSnapshot),
        SchemaState::Known => match RowReader::new(map, &layout.version.definition) {
            Ok(reader) => return Ok(RouteAction::Read(layout, reader)),
            Err(mismatch) => {
                schema.recheck(cx, &layout)?;
                Skip::new(SkipReason::ColumnCountMismatch).with_detail(mismatch)
            }
        },
    };
    Ok(RouteAction::Skip(layout, skip))
}
