//! Takes a rows event: has its rows encoded, or says what was lost if they cannot be.
//!
//! An event can also change other tables than its own, with no rows in the log. The recorder derives the cascades of
//! foreign keys that are known. Where they are not known, this module ends the spans that a cascade may have reached.

use std::rc::Rc;
use std::sync::Arc;

use binlog::rows::{RowReader, RowsEvent, RowsKind, kind_of, table_id};
use model::layout::Layout;
use model::ledger::{Skip, SkipReason};
use model::server::Server;

use super::decode_context::DecodeContext;
use super::file_inference::FileInference;
use super::generated::GeneratedValues;
use super::host::DecoderHost;
use super::inspection_cache::InspectionCache;
use super::merge_tables;
use super::router::{RouteAction, TableRoute, TableRouter};
use super::row_encoder::RowEncoder;
use super::schema_tracker::SchemaTracker;
use crate::capture::batch::Step;
use crate::capture::tables::is_fully_known;

pub(super) const UNKNOWN_KEYS: &str = "a change may have cascaded by foreign keys that are not known";

/// The handler borrows, for one event, the parts that rows need.
pub(super) struct RowsHandler<'a, H> {
    pub cx: DecodeContext<'a, H>,
    pub server: Server,
    pub schema: &'a mut SchemaTracker,
    pub inspections: &'a mut InspectionCache,
    pub inference: &'a mut FileInference,
    pub router: &'a mut TableRouter,
    pub encoder: &'a mut RowEncoder,
}

impl<H: DecoderHost> RowsHandler<'_, H> {
    /// `undone` says that a logged rollback took the event back.
    pub fn handle(&mut self, event_type: u8, body: &[u8], undone: bool) -> Result<(), H::Error> {
        self.router.note_rows();
        let route = match table_id(body) {
            Some(id) => self.route(id)?,
            None => None,
        };
        let Some(route) = route else {
            self.cx.batch.skip_all(unhandled("a rows event had no readable table map"));
            return Ok(());
        };

        let is_fully_read = matches!(&route.action, RouteAction::Read(layout, _) if is_fully_known(layout));
        if !H::HAS_CATALOG && !is_fully_read && may_cascade(event_type, body) {
            self.inference.miss_cascades_through_unknown_tables(self.schema, self.cx.batch);
        }
        merge_tables::doubt_members(self.cx.batch, &route.merge_members);

        match &route.action {
            RouteAction::Ignore => {}
            RouteAction::Skip(layout, skip) => self.skip(layout, skip.clone()),
            RouteAction::Read(layout, _) if undone => {
                if !layout.version.definition.is_transactional() {
                    self.skip(
                        layout,
                        unhandled("a transaction that changed a table without transactions was rolled back"),
                    );
                }
            }
            RouteAction::Read(layout, reader) => match RowsEvent::parse(event_type, body) {
                Ok(event) => self.read(layout, reader, &event)?,
                Err(damage) => self.skip(layout, unhandled(damage)),
            },
        }

        let may_have_children = route.is_referred_to || self.router.statement_maps().len() > 1;
        if may_have_children && !undone && may_cascade(event_type, body) {
            self.miss_cascades_by_unknown_keys(&route)?;
        }
        Ok(())
    }

    fn route(&mut self, id: u64) -> Result<Option<Rc<TableRoute>>, H::Error> {
        self.router.route(self.schema, self.inference, &mut self.cx, id, self.server)
    }

    fn read(&mut self, layout: &Layout, reader: &RowReader, event: &RowsEvent<'_>) -> Result<(), H::Error> {
        let version = &layout.version;
        let cascades = event.cascades_unlogged();
        // The rows of an excluded table are needed only to derive their cascades.
        if !version.captured && (event.kind == RowsKind::Insert || !cascades) {
            return Ok(());
        }
        let generated = if self.server.is_mariadb() {
            GeneratedValues::compute(self.inspections, &mut self.cx, layout, reader, event)?
        } else {
            GeneratedValues::default()
        };
        // A statement may spell out the value of an excluded column.
        self.cx.batch.push_statement(!self.schema.filter().excludes_columns());
        match self.encoder.encode(layout, reader, event, &generated, self.cx.batch.rows_mut()) {
            Ok(range) => self.cx.batch.push(Step::Rows { table: version.table, version: version.id, range, cascades }),
            Err(error) => self.skip(layout, unhandled(error)),
        }
        Ok(())
    }

    /// Drops the event. No skip is counted for an excluded table, but what it may have cascaded into is still lost.
    fn skip(&mut self, layout: &Layout, mut skip: Skip) {
        let cause = skip.reason.cause();
        if layout.version.captured {
            skip.tables = vec![layout.version.name.to_string()];
            self.cx.batch.push(Step::Skip(skip));
        }
        self.cx.batch.push(Step::Break(layout.version.table, cause.into()));
    }

    /// Takes an update or delete that may have cascaded into tables whose foreign keys are not known, and on from them.
    fn miss_cascades_by_unknown_keys(&mut self, parent: &TableRoute) -> Result<(), H::Error> {
        let mut suspects = self.possible_children(parent)?;
        let matters =
            |layout: &Layout| layout.version.captured || self.schema.cascades_into_captured(&layout.version.name);
        suspects.retain(|layout| !is_fully_known(layout) && matters(layout));
        suspects.sort_by_key(|layout| layout.version.table);
        if !H::HAS_CATALOG && !suspects.is_empty() {
            let mut skip = unhandled(format!("{UNKNOWN_KEYS}; set the option schema_file or dump"));
            skip.tables = vec![parent.name.to_string()];
            self.cx.batch.push(Step::Skip(skip));
        }
        for suspect in suspects {
            self.cx.batch.push(Step::Break(suspect.version.table, UNKNOWN_KEYS.into()));
        }
        Ok(())
    }

    /// Returns the tables that the log's own hints leave open as the targets of a cascade.
    ///
    /// MySQL flags the map of a table that a foreign key refers to, and does not say by which table. MariaDB maps each
    /// table that the statement can cascade into.
    fn possible_children(&mut self, parent: &TableRoute) -> Result<Vec<Arc<Layout>>, H::Error> {
        let mut children = Vec::new();
        if self.server.is_mariadb() {
            for index in 1..self.router.statement_maps().len() {
                if let Some(route) = self.route(self.router.statement_maps()[index])? {
                    children.extend(self.schema.tables().named(&route.name));
                }
            }
            if !H::HAS_CATALOG {
                // The gap in the parent's changes is what stops an undo of that table alone.
                children.extend(self.schema.tables().named(&parent.name));
            }
        } else if parent.is_referred_to && H::HAS_CATALOG {
            // A table without a definition is refused anyway, but its children may not be.
            children.extend(self.schema.tables().undefined_parents().cloned());
        } else if parent.is_referred_to {
            children.extend(self.schema.tables().iter().filter(|layout| !is_fully_known(layout)).cloned());
        }
        Ok(children)
    }
}

/// Whether foreign keys may have acted on the event's rows without a trace in the log. A damaged event may have.
fn may_cascade(event_type: u8, body: &[u8]) -> bool {
    if kind_of(event_type) == Some(RowsKind::Insert) {
        return false;
    }
    match RowsEvent::parse(event_type, body) {
        Ok(event) => event.cascades_unlogged(),
        Err(_) => true,
    }
}

fn unhandled(detail: impl ToString) -> Skip {
    Skip::new(SkipReason::UnhandledRowEvent).with_detail(detail)
}
