//! The decoder as its callers see it. It hands each event to a handler, and sends the batches that result.

use std::sync::Arc;

use binlog::events::{Event, Transaction, TransactionOutcome};
use model::layout::Layout;
use model::ledger::{Skip, SkipReason};
use model::listing::Listing;
use model::pattern::Filter;
use model::position::{Position, Time};
use model::resume_point::ResumePoint;
use model::schema::TableName;
use model::server::Server;
use model::version::TableId;

use super::batch_builder::BatchBuilder;
use super::decode_context::DecodeContext;
use super::file_inference::FileInference;
use super::host::DecoderHost;
use super::inspection_cache::InspectionCache;
use super::query_handler::QueryHandler;
use super::router::TableRouter;
use super::row_encoder::RowEncoder;
use super::rows_handler::RowsHandler;
use super::schema_tracker::SchemaTracker;
use crate::capture::batch::{DumpPart, Outage, Step};
use crate::history::CatalogState;

/// The decoder turns the log's transactions into batches of steps, which it sends to the recorder through its host.
pub struct Decoder<H: DecoderHost> {
    host: H,
    /// Whether the history keeps the text of the statement behind each change of rows.
    keeps_statements: bool,
    batch: BatchBuilder,
    schema: SchemaTracker,
    inspections: InspectionCache,
    inference: FileInference,
    router: TableRouter,
    encoder: RowEncoder,
}

impl<H: DecoderHost> Decoder<H> {
    /// Makes a decoder that resumes at `at`, with the catalogue state and the tables that were stored there.
    pub fn new(
        host: H,
        filter: Filter,
        keeps_statements: bool,
        catalog: CatalogState,
        tables: &[Arc<Layout>],
        at: &ResumePoint,
    ) -> Self {
        Self {
            host,
            keeps_statements,
            batch: BatchBuilder::new(at),
            schema: SchemaTracker::new(filter, H::HAS_CATALOG, catalog, tables),
            inspections: InspectionCache::default(),
            inference: FileInference::default(),
            router: TableRouter::new(),
            encoder: RowEncoder::default(),
        }
    }

    /// Brings the tables into line with the patterns. After a gap nothing about them is trusted.
    pub fn start(&mut self, at: &ResumePoint, patterns: String, after_gap: bool) -> Result<(), H::Error> {
        self.move_to(at);
        self.between_transactions(at, |schema, cx| schema.start(cx, patterns, after_gap))
    }

    pub fn lower_case_names(&self) -> bool {
        self.schema.lower_case_names()
    }

    /// Returns the table's present version, if its rows go into the history.
    pub fn recorded_table(&self, name: &TableName) -> Option<Arc<Layout>> {
        self.schema.tables().named(name).filter(|layout| layout.version.is_recorded())
    }

    /// Sends parts of the dump that was made at `at`, to be committed together. No transaction may be decoded before
    /// the dump's end is sent.
    pub fn load_dump(&mut self, parts: Vec<DumpPart>, at: &ResumePoint) -> Result<(), H::Error> {
        self.between_transactions(at, |_, cx| {
            for part in parts {
                cx.batch.push(Step::Dump(part));
            }
            Ok(())
        })
    }

    /// Goes on at a point whose position does not compare with those before it.
    pub fn move_to(&mut self, at: &ResumePoint) {
        self.batch.move_to(at);
        self.schema.forget_snapshot();
        self.inspections.clear();
    }

    /// Reports that the server was down just before the resume point, until `time`.
    ///
    /// The step is taken twice: at the time that the history had reached, and at the outage's end. The moments between
    /// the two are then refused for each table that turns out to differ.
    pub fn outage(&mut self, at: &ResumePoint, outage: Outage, time: Time) -> Result<(), H::Error> {
        self.batch.advance_to(at);
        self.batch.push_outage(outage, Time(0));
        self.batch.push_outage(outage, time);
        self.checkpoint(at)
    }

    /// Looks again at a table that a copy found to differ from its tracked schema.
    pub fn recheck_table(&mut self, table: TableId, at: &ResumePoint) -> Result<(), H::Error> {
        self.schema.forget_snapshot();
        self.between_transactions(at, |schema, cx| match schema.tables().get(table) {
            Some(layout) => schema.recheck(cx, &layout),
            None => Ok(()),
        })
    }

    /// Sends what has been decoded. The caller pauses whenever nothing more can be read at once.
    pub fn pause(&mut self, at: &ResumePoint) -> Result<(), H::Error> {
        let may_resolve_tables = H::HAS_CATALOG && self.schema.has_unknown_tables();
        if self.batch.has_checkpoint_at(at) && !may_resolve_tables {
            return Ok(());
        }
        self.checkpoint(at)
    }

    /// Returns the schema as it was followed up to here, for another decoder to start from.
    pub fn listing(&self, at: &Position) -> Listing {
        self.schema.listing(at)
    }

    /// Decodes the log's next transaction. Its steps may wait in the batch until a later call.
    pub fn transaction(&mut self, mut transaction: Transaction<'_>) -> Result<(), H::Error> {
        let at = transaction.resume_point;
        if let TransactionOutcome::Prepared(xid) = &transaction.outcome {
            self.send_partial()?;
            self.batch.start_xa_prepare(xid.to_string());
        }
        self.batch.begin(&transaction);
        self.decode_events(&mut transaction)?;
        match &transaction.outcome {
            TransactionOutcome::Committed => {}
            TransactionOutcome::Prepared(_) => {
                self.send_partial()?;
                self.batch.finish_xa_prepare();
            }
            TransactionOutcome::XaCommitted(xid) => self.batch.commit_xa(xid.to_string()),
            TransactionOutcome::XaRolledBack(xid) => self.batch.roll_back_xa(xid.to_string()),
        }
        self.end_transaction(at)?;
        if self.batch.is_due() {
            self.send_with_checkpoint(at)?;
        }
        Ok(())
    }

    fn decode_events(&mut self, transaction: &mut Transaction<'_>) -> Result<(), H::Error> {
        let at = transaction.resume_point;
        let server = transaction.server;
        let has_gtid = transaction.gtid.is_some();
        while let Some(logged) = transaction.next_event()? {
            match logged.event {
                Event::TableMap(body) => self.router.note_map(body),
                Event::Rows { event_type, body } => {
                    self.rows_handler(at, server).handle(event_type, body, logged.undone)?
                }
                Event::Query(query) => self.query_handler(at, server).handle(&query)?,
                Event::RowsText(text) if self.keeps_statements => self.batch.hold_statement(text),
                Event::RowsText(_) => {}
                Event::Incident => {
                    self.batch.pass_incident(at, has_gtid);
                    self.skip_event(
                        "MySQL logged an incident event, which means that changes are missing from its binlog",
                    );
                }
                Event::Unknown(code) => self.skip_event(&format!("unknown event type {code}")),
            }
            if self.batch.is_overfull() {
                self.send_partial()?;
            }
        }
        self.batch.forget_statement();
        self.router.end_transaction();
        Ok(())
    }

    fn rows_handler<'a>(&'a mut self, at: &'a ResumePoint, server: Server) -> RowsHandler<'a, H> {
        RowsHandler {
            cx: DecodeContext::new(&mut self.host, &mut self.batch, at),
            server,
            schema: &mut self.schema,
            inspections: &mut self.inspections,
            inference: &mut self.inference,
            router: &mut self.router,
            encoder: &mut self.encoder,
        }
    }

    fn query_handler<'a>(&'a mut self, at: &'a ResumePoint, server: Server) -> QueryHandler<'a, H> {
        QueryHandler {
            cx: DecodeContext::new(&mut self.host, &mut self.batch, at),
            server,
            schema: &mut self.schema,
            inspections: &mut self.inspections,
            inference: &mut self.inference,
        }
    }

    /// Drops an event that may have changed any table.
    fn skip_event(&mut self, detail: &str) {
        self.batch.skip_all(Skip::new(SkipReason::UnhandledRowEvent).with_detail(detail));
    }

    /// Sends the batch with a checkpoint at `at`, after resolving what unknown tables can be resolved there.
    fn checkpoint(&mut self, at: &ResumePoint) -> Result<(), H::Error> {
        self.between_transactions(at, |_, _| Ok(()))
    }

    /// Lets `act` take steps that belong to no transaction of the log, and sends them.
    fn between_transactions(
        &mut self,
        at: &ResumePoint,
        act: impl FnOnce(&mut SchemaTracker, &mut DecodeContext<'_, H>) -> Result<(), H::Error>,
    ) -> Result<(), H::Error> {
        self.batch.begin_synthetic(at);
        act(&mut self.schema, &mut DecodeContext::new(&mut self.host, &mut self.batch, at))?;
        self.end_transaction(at)?;
        self.send_with_checkpoint(at)
    }

    fn end_transaction(&mut self, at: &ResumePoint) -> Result<(), H::Error> {
        self.schema.resolve_unknown(&mut DecodeContext::new(&mut self.host, &mut self.batch, at))?;
        self.batch.end();
        Ok(())
    }

    fn send_partial(&mut self) -> Result<(), H::Error> {
        self.host.send(self.batch.take_partial())
    }

    fn send_with_checkpoint(&mut self, at: &ResumePoint) -> Result<(), H::Error> {
        let catalog = self.schema.take_changed_catalog();
        self.host.send(self.batch.take_with_checkpoint(at, catalog))
    }
}
