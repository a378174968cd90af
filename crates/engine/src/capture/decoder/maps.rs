//! Which table a row event is for, and whether its rows can be read.

use std::rc::Rc;
use std::sync::Arc;

use binlog::rows::{RowReader, RowsEvent, RowsKind, TableMap, kind_of, table_id};
use model::layout::Layout;
use model::ledger::{Skip, SkipReason};
use model::resume_point::ResumePoint;
use model::schema::TableName;
use model::server::Server;
use model::version::{SchemaState, TableId};
use rustc_hash::FxHashMap;

use super::{Decoder, DecoderHost, offline};
use crate::capture::batch::Step;

/// A server numbers a table anew each time it opens it, so old numbers pile up.
const MAX_MAPS: usize = 100_000;

/// What becomes of the rows that follow a table map.
pub(super) struct Route {
    target: Target,
    pub name: TableName,
    pub is_referred_to: bool,
    /// If it is a MERGE table, the tables that may hold its rows.
    members: Vec<TableId>,
}

enum Target {
    Ignored,
    Skipped(Arc<Layout>, Skip),
    Read(Arc<Layout>, RowReader),
}

struct Map {
    bytes: Vec<u8>,
    /// With the count of schema changes at which it was worked out.
    route: Option<(u64, Rc<Route>)>,
}

#[derive(Default)]
pub(super) struct Maps {
    maps: FxHashMap<u64, Map>,
    pub schema_changes: u64,
    /// The maps that the present statement began with, in order. MariaDB maps the tables of its cascades too.
    pub of_statement: Vec<u64>,
    /// Whether rows have come since the last map, so that the next map begins another statement.
    has_rows: bool,
}

impl Maps {
    pub fn remember(&mut self, body: &[u8]) {
        let Some(id) = table_id(body) else { return };
        if std::mem::take(&mut self.has_rows) {
            self.of_statement.clear();
        }
        self.of_statement.push(id);
        if self.maps.get(&id).is_none_or(|map| map.bytes != body) {
            self.maps.insert(id, Map { bytes: body.to_vec(), route: None });
        }
    }

    /// Maps may be forgotten here, as each transaction maps its tables again.
    pub fn end_transaction(&mut self) {
        self.of_statement.clear();
        if self.maps.len() > MAX_MAPS {
            self.maps.clear();
        }
    }
}

impl<O: DecoderHost> Decoder<O> {
    pub(super) fn rows(
        &mut self,
        event_type: u8,
        body: &[u8],
        undone: bool,
        server: Server,
        at: &ResumePoint,
    ) -> Result<(), O::Error> {
        let unhandled =
            |detail: &dyn ToString| Skip::new(SkipReason::UnhandledRowEvent).with_detail(detail.to_string());
        self.maps.has_rows = true;
        let Some(route) = table_id(body).map_or(Ok(None), |id| self.route(id, server, at))? else {
            self.skip_all(unhandled(&"rows came without a readable table map"));
            return Ok(());
        };
        let may_cascade = || {
            kind_of(event_type) != Some(RowsKind::Insert)
                && RowsEvent::parse(event_type, body).ok().is_none_or(|event| event.cascades_unlogged())
        };
        let is_whole = matches!(&route.target, Target::Read(layout, _) if offline::is_whole(layout));
        if !O::HAS_CATALOGUE && !is_whole && may_cascade() {
            self.miss_cascades_through_unknown_tables();
        }
        self.miss_members(&route.members);
        match &route.target {
            Target::Ignored => {}
            Target::Skipped(layout, skip) => self.skip(layout, skip.clone()),
            Target::Read(layout, _) if undone && layout.version.definition.is_transactional() => {}
            Target::Read(layout, _) if undone => {
                self.skip(layout, unhandled(&"a rollback in a table without transactions"))
            }
            Target::Read(layout, reader) => match RowsEvent::parse(event_type, body) {
                Ok(event)
                    if !layout.version.captured && (event.kind == RowsKind::Insert || !event.cascades_unlogged()) => {}
                Ok(event) => {
                    let computed = self.compute_generated(layout, reader, &event, server, at)?;
                    if let Err(detail) = self.changes(layout, reader, &event, &computed) {
                        self.skip(layout, unhandled(&detail));
                    }
                }
                Err(damage) => self.skip(layout, unhandled(&damage)),
            },
        }
        if (route.is_referred_to || self.maps.of_statement.len() > 1) && !undone && may_cascade() {
            self.miss_cascades_by_unknown_keys(&route, server, at)?;
        }
        Ok(())
    }

    /// An excluded table is no skip, but what it may have cascaded into is broken all the same.
    fn skip(&mut self, layout: &Layout, mut skip: Skip) {
        let cause = skip.reason.cause();
        if layout.version.captured {
            skip.tables = vec![layout.version.name.to_string()];
            self.push(Step::Skip(skip));
        }
        self.push(Step::Miss(layout.version.table, cause.into()));
    }

    /// `None` if the map with that number is missing or cannot be read.
    pub(super) fn route(&mut self, id: u64, server: Server, at: &ResumePoint) -> Result<Option<Rc<Route>>, O::Error> {
        let Some(map) = self.maps.maps.get(&id) else { return Ok(None) };
        let changes = self.maps.schema_changes;
        if let Some((_, route)) = map.route.as_ref().filter(|(known_at, _)| *known_at == changes) {
            return Ok(Some(route.clone()));
        }
        let Ok(parsed) = TableMap::parse(&map.bytes, server) else { return Ok(None) };
        let mut name = parsed.name.clone();
        if self.catalog.lower_case_names {
            (name.database, name.table) = (name.database.to_lowercase(), name.table.to_lowercase());
        }
        let route = Rc::new(Route {
            target: self.work_out(name.clone(), &parsed, at)?,
            members: self.merge_members(&name, Some(&parsed))?,
            is_referred_to: parsed.is_referred_to,
            name,
        });
        self.maps.maps.entry(id).and_modify(|map| map.route = Some((changes, route.clone())));
        Ok(Some(route))
    }

    fn work_out(&mut self, name: TableName, map: &TableMap, at: &ResumePoint) -> Result<Target, O::Error> {
        if !O::HAS_CATALOGUE {
            self.doubt_namesakes(&name, at)?;
            self.finish_creation(&name, map);
        }
        if !self.filter.captures(&name) && !self.tables.descendants(&name).iter().any(|child| child.version.captured) {
            return Ok(Target::Ignored);
        }
        let tracked = self.tables.named(&name);
        let is_new = tracked.is_none() && O::HAS_CATALOGUE;
        let layout = tracked.map_or_else(|| self.meet(name, at), Ok)?;
        let layout = if O::HAS_CATALOGUE { layout } else { self.adopt_metadata(layout, map) };
        let skip = match &layout.version.schema_state {
            SchemaState::Sequence => return Ok(Target::Ignored),
            SchemaState::Unknown if !O::HAS_CATALOGUE && !self.knows_any_table() => Skip::new(SkipReason::NoResolver),
            SchemaState::Unknown => Skip::new(SkipReason::TableNotInSnapshot),
            SchemaState::Unreadable(why) => Skip::new(SkipReason::TableExcludedFromSnapshot).with_detail(why),
            // What was done to it off the log, and so its schema here, is anyone's guess.
            SchemaState::Known if is_new => Skip::new(SkipReason::TableNotInSnapshot),
            SchemaState::Known => match RowReader::new(map, &layout.version.definition) {
                Ok(reader) => return Ok(Target::Read(layout, reader)),
                Err(mismatch) => {
                    self.recheck(&layout, at)?;
                    Skip::new(SkipReason::ColumnCountMismatch).with_detail(mismatch)
                }
            },
        };
        Ok(Target::Skipped(layout, skip))
    }
}
