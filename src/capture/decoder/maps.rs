//! Which table a row event is for, and whether its rows can be read.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Decoder, Outside, offline};
use crate::binlog::rows::{RowReader, RowsEvent, RowsKind, TableMap, table_id};
use crate::capture::batch::Step;
use crate::model::bookmark::Bookmark;
use crate::model::layout::Layout;
use crate::model::ledger::{Skip, SkipReason};
use crate::model::server::Server;
use crate::model::version::Standing;

/// A server numbers a table anew each time it opens it, so old numbers pile up.
const MAX_MAPS: usize = 100_000;

enum Target {
    Ignored,
    Skipped(Arc<Layout>, Skip),
    Read(Arc<Layout>, RowReader),
}

struct Map {
    bytes: Vec<u8>,
    /// With the count of schema changes at which it was worked out.
    target: Option<(u64, Rc<Target>)>,
}

#[derive(Default)]
pub(super) struct Maps {
    maps: FxHashMap<u64, Map>,
    pub schema_changes: u64,
}

impl Maps {
    pub fn remember(&mut self, body: &[u8]) {
        if let Some(id) = table_id(body).filter(|id| self.maps.get(id).is_none_or(|map| map.bytes != body)) {
            self.maps.insert(id, Map { bytes: body.to_vec(), target: None });
        }
    }

    /// Only between transactions, as each one maps its tables again.
    pub fn trim(&mut self) {
        if self.maps.len() > MAX_MAPS {
            self.maps.clear();
        }
    }
}

impl<O: Outside> Decoder<O> {
    pub(super) fn rows(
        &mut self,
        event_type: u8,
        body: &[u8],
        undone: bool,
        server: Server,
        at: &Bookmark,
    ) -> Result<(), O::Error> {
        let unhandled =
            |detail: &dyn ToString| Skip::new(SkipReason::UnhandledRowEvent).with_detail(detail.to_string());
        let Some(target) = self.target(body, server, at)? else {
            self.skip_all(unhandled(&"rows came without a readable table map"));
            return Ok(());
        };
        if !O::HAS_CATALOGUE && !matches!(&*target, Target::Read(layout, _) if offline::is_whole(layout)) {
            self.miss_unseen_cascades(event_type, body);
        }
        match &*target {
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
                    if let Err(detail) = self.changes(layout, reader, &event) {
                        self.skip(layout, unhandled(&detail));
                    }
                }
                Err(damage) => self.skip(layout, unhandled(&damage)),
            },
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

    fn target(&mut self, body: &[u8], server: Server, at: &Bookmark) -> Result<Option<Rc<Target>>, O::Error> {
        let Some((id, map)) = table_id(body).and_then(|id| Some((id, self.maps.maps.get(&id)?))) else {
            return Ok(None);
        };
        let changes = self.maps.schema_changes;
        if let Some((_, target)) = map.target.as_ref().filter(|(known_at, _)| *known_at == changes) {
            return Ok(Some(target.clone()));
        }
        let Ok(parsed) = TableMap::parse(&map.bytes, server) else { return Ok(None) };
        let target = Rc::new(self.work_out(parsed, at)?);
        self.maps.maps.entry(id).and_modify(|map| map.target = Some((changes, target.clone())));
        Ok(Some(target))
    }

    fn work_out(&mut self, map: TableMap, at: &Bookmark) -> Result<Target, O::Error> {
        let mut name = map.name.clone();
        if self.catalog.lower_case_names {
            (name.database, name.table) = (name.database.to_lowercase(), name.table.to_lowercase());
        }
        if !O::HAS_CATALOGUE {
            self.doubt_namesakes(&name, at)?;
            self.finish_creation(&name, &map);
        }
        if !self.filter.captures(&name) && !self.tables.descendants(&name).iter().any(|child| child.version.captured) {
            return Ok(Target::Ignored);
        }
        let tracked = self.tables.named(&name);
        let is_new = tracked.is_none() && O::HAS_CATALOGUE;
        let layout = tracked.map_or_else(|| self.meet(name, at), Ok)?;
        let layout = if O::HAS_CATALOGUE { layout } else { self.adopt_metadata(layout, &map) };
        let skip = match &layout.version.standing {
            Standing::Sequence => return Ok(Target::Ignored),
            Standing::Unknown if !O::HAS_CATALOGUE && !self.knows_any_table() => Skip::new(SkipReason::NoResolver),
            Standing::Unknown => Skip::new(SkipReason::TableNotInSnapshot),
            Standing::Unreadable(why) => Skip::new(SkipReason::TableExcludedFromSnapshot).with_detail(why),
            // What was done to it off the log, and so its schema here, is anyone's guess.
            Standing::Known if is_new => Skip::new(SkipReason::TableNotInSnapshot),
            Standing::Known => match RowReader::new(&map, &layout.version.definition) {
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
