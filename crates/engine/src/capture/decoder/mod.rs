//! The first stage: transactions to batches of steps. It knows the schema of the log's own time, and no stored row.

mod changes;
mod generated;
mod maps;
mod offline;
mod schema;
mod statements;
mod unlogged;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use binlog::events::{Damage, Event, Fate, Transaction};
use model::formulas::Formulas;
use model::jsonb::Cells;
use model::layout::Layout;
use model::ledger::{Skip, SkipReason};
use model::pattern::Filter;
use model::position::Time;
use model::progress::{Commit, LogPoint};
use model::resume_point::ResumePoint;
use model::schema::{Definition, TableName};
use model::version::{SchemaState, TableId};
pub use statements::context;
pub(super) use statements::parse;

use super::batch::{Batch, Checkpoint, Outage, Step};
use super::inspection::Inspection;
use super::survey::CatalogSnapshot;
use super::tables::Tables;
use crate::history::CatalogState;

/// A batch is sent at the end of the transaction that fills it, and inside one at four times this.
const BATCH_BYTES: usize = 256 << 10;

/// What the decoder may have to wait for.
pub trait DecoderHost {
    type Error: From<Damage>;
    /// Files have none. Only their first survey tells anything, and the later ones are [blind](Survey::blind).
    const HAS_CATALOGUE: bool = true;

    /// Lists the catalogue, with the tables `also`, and scans the log from the resume point up to the listing.
    fn survey(&mut self, from: &ResumePoint, also: &[TableName]) -> Result<CatalogSnapshot, Self::Error>;
    fn send(&mut self, batch: Batch) -> Result<(), Self::Error>;

    /// The definition that the table has now, if that can be asked.
    fn definition(&mut self, _table: &TableName) -> Result<Option<Definition>, Self::Error> {
        Ok(None)
    }

    /// Asks about one table, and scans the log from the resume point up to the answer.
    fn inspect(&mut self, _from: &ResumePoint, _table: &TableName) -> Result<Option<Inspection>, Self::Error> {
        Ok(None)
    }

    /// Has the server compute the generated columns of each row from its inputs, both in the order of the formulas.
    fn compute(&mut self, _formulas: &Formulas, _inputs: &[Cells]) -> Result<Option<Vec<Cells>>, Self::Error> {
        Ok(None)
    }

    /// Whether the server's machine is known to keep UTC, which is then what the time zone `SYSTEM` means.
    fn system_keeps_utc(&mut self) -> Result<bool, Self::Error> {
        Ok(false)
    }
}

pub struct Decoder<O: DecoderHost> {
    outside: O,
    filter: Filter,
    keeps_statements: bool,
    tables: Tables,
    catalog: CatalogState,
    catalog_changed: bool,
    survey: Option<CatalogSnapshot>,
    unknown: BTreeSet<TableId>,
    /// Each is kept until the stream meets a statement that it could not know of.
    inspections: BTreeMap<TableName, Inspection>,
    maps: maps::Maps,
    offline: offline::Offline,
    /// The count of schema changes when the unknown tables were last looked at.
    settled: u64,
    scratch: changes::Scratch,
    place: LogPoint,
    time: Time,
    /// Begins the transaction at its first step, so that one with no steps leaves no trace.
    unbegun: Option<Commit>,
    /// The XA transaction whose steps are to be stored, and not applied.
    preparing: Option<String>,
    /// Whether the batch before this one ended inside a transaction.
    continued: bool,
    batch: Batch,
    sent: Option<ResumePoint>,
}

impl<O: DecoderHost> Decoder<O> {
    pub fn new(
        outside: O,
        mut filter: Filter,
        keeps_statements: bool,
        catalog: CatalogState,
        tables: &[Arc<Layout>],
        at: &ResumePoint,
    ) -> Self {
        if catalog.lower_case_names {
            filter.fold_case();
        }
        let unknown = tables.iter().filter(|layout| layout.version.schema_state == SchemaState::Unknown);
        Self {
            outside,
            filter,
            keeps_statements,
            unknown: unknown.map(|layout| layout.version.table).collect(),
            tables: Tables::new(tables),
            catalog,
            catalog_changed: false,
            survey: None,
            inspections: BTreeMap::new(),
            maps: maps::Maps::default(),
            offline: offline::Offline::default(),
            settled: u64::MAX,
            scratch: changes::Scratch::default(),
            place: LogPoint::new(at, None),
            time: Time(0),
            unbegun: None,
            preparing: None,
            continued: false,
            batch: Batch::default(),
            sent: None,
        }
    }

    /// Brings the tables into line with the patterns. After a gap nothing about them is trusted.
    pub fn start(&mut self, at: &ResumePoint, patterns: String, after_gap: bool) -> Result<(), O::Error> {
        self.move_to(at);
        self.between(at, |decoder| {
            let unreadable = |layout: &Arc<Layout>| matches!(layout.version.schema_state, SchemaState::Unreadable(_));
            if after_gap
                || decoder.catalog.partly_visible.is_none()
                || decoder.catalog.patterns.as_ref() != Some(&patterns)
                || decoder.tables.all().iter().any(unreadable)
            {
                let columns = |patterns: &str| patterns.rsplit('\n').next().map(str::to_owned);
                if decoder.catalog.patterns.as_deref().is_some_and(|old| columns(old) != columns(&patterns)) {
                    decoder.reconsider_columns();
                }
                decoder.relist(at, after_gap.then_some("changes are missing"))?;
                decoder.catalog_mut().patterns = Some(patterns);
            }
            Ok(())
        })
    }

    /// Goes on at a place whose position does not compare with those before it.
    pub fn move_to(&mut self, at: &ResumePoint) {
        self.place = LogPoint::new(at, None);
        self.survey = None;
        self.inspections.clear();
    }

    /// The server was down just before the resume point, until `time`.
    ///
    /// The step is taken twice: at the time that the history had reached, and at the outage's end. The moments between
    /// the two are then refused for each table that turns out to differ.
    pub fn outage(&mut self, at: &ResumePoint, outage: Outage, time: Time) -> Result<(), O::Error> {
        self.place.pass(at, None);
        for time in [Time(0), time] {
            let commit = Commit { time, ..Commit::synthetic(self.place.clone()) };
            self.batch.steps.extend([Step::Begin(commit), Step::Outage(outage), Step::End]);
        }
        self.between(at, |_| Ok(()))
    }

    /// Looks again at a table that a copy found to differ from its tracked schema.
    pub fn review(&mut self, table: TableId, at: &ResumePoint) -> Result<(), O::Error> {
        self.survey = None;
        self.between(at, |decoder| decoder.tables.get(table).map_or(Ok(()), |layout| decoder.recheck(&layout, at)))
    }

    /// Sends what there is. To be called when nothing more can be read at once.
    pub fn pause(&mut self, at: &ResumePoint) -> Result<(), O::Error> {
        if (self.unknown.is_empty() || !O::HAS_CATALOGUE) && self.sent.as_ref() == Some(at) {
            return Ok(());
        }
        self.between(at, |_| Ok(()))
    }

    /// Takes steps that belong to no transaction of the log.
    fn between(
        &mut self,
        at: &ResumePoint,
        act: impl FnOnce(&mut Self) -> Result<(), O::Error>,
    ) -> Result<(), O::Error> {
        self.place.pass(at, None);
        self.unbegun = Some(Commit::synthetic(self.place.clone()));
        act(self)?;
        self.end(at)?;
        self.send(Some(at))
    }

    pub fn transaction(&mut self, mut transaction: Transaction<'_>) -> Result<(), O::Error> {
        let (at, server) = (transaction.resume_point, transaction.server);
        if let Fate::Prepared(xid) = &transaction.fate {
            self.send(None)?;
            self.preparing = Some(xid.to_string());
        }
        self.place.pass(at, transaction.gtid.as_ref());
        self.time = transaction.time;
        let (has_gtid, connection_id) = (transaction.gtid.is_some(), transaction.connection_id);
        self.unbegun = Some(Commit { place: self.place.clone(), time: self.time, has_gtid, connection_id });
        while let Some(logged) = transaction.next_event()? {
            match logged.event {
                Event::TableMap(body) => self.maps.remember(body),
                Event::Rows { event_type, body } => self.rows(event_type, body, logged.undone, server, at)?,
                Event::Query(query) => self.query(&query, server, at)?,
                Event::RowsText(text) if self.keeps_statements => self.scratch.announce(text),
                Event::RowsText(_) => {}
                Event::Incident => {
                    self.place = LogPoint::new(at, self.place.last_gtid().filter(|_| has_gtid));
                    self.skip_all(
                        Skip::new(SkipReason::UnhandledRowEvent).with_detail("the server reports unlogged changes"),
                    );
                }
                Event::Unknown(code) => {
                    self.skip_all(
                        Skip::new(SkipReason::UnhandledRowEvent).with_detail(format!("unknown event type {code}")),
                    );
                }
            }
            if self.size() > 4 * BATCH_BYTES {
                self.send(None)?;
            }
        }
        self.scratch.forget_statement();
        self.maps.end_transaction();
        match &transaction.fate {
            Fate::Committed => {}
            Fate::Prepared(_) => {
                self.send(None)?;
                self.preparing = None;
            }
            Fate::XaCommitted(xid) => self.push(Step::Settle { xid: xid.to_string(), commit: true }),
            Fate::XaRolledBack(xid) => self.batch.steps.push(Step::Settle { xid: xid.to_string(), commit: false }),
        }
        self.end(at)?;
        if self.continued || self.size() > BATCH_BYTES {
            self.send(Some(at))?;
        }
        Ok(())
    }

    fn size(&self) -> usize {
        self.batch.rows.size() + self.scratch.text_size + self.batch.steps.len() * size_of::<Step>()
    }

    fn push(&mut self, step: Step) {
        if self.preparing.is_none() {
            self.batch.steps.extend(self.unbegun.take().map(Step::Begin));
        }
        self.batch.steps.push(step);
    }

    fn skip_all(&mut self, skip: Skip) {
        let cause = skip.reason.cause();
        self.push(Step::Skip(skip));
        self.miss_all(cause);
    }

    fn miss_all(&mut self, cause: &str) {
        self.offline.unfinished.clear();
        self.push(Step::MissAll(cause.into()));
    }

    fn end(&mut self, at: &ResumePoint) -> Result<(), O::Error> {
        self.settle(at)?;
        if self.unbegun.take().is_none() {
            self.batch.steps.push(Step::End);
        }
        Ok(())
    }

    /// `at` is given between transactions.
    fn send(&mut self, at: Option<&ResumePoint>) -> Result<(), O::Error> {
        let mut batch = mem::take(&mut self.batch);
        self.scratch.text_size = 0;
        if let Some(xid) = self.preparing.clone() {
            // What its rows showed of a table's schema holds whatever their fate.
            let is_schema = |step: &mut Step| matches!(step, Step::Define { .. } | Step::Drop { .. });
            let mut steps = Vec::from_iter(batch.steps.extract_if(.., is_schema));
            if !steps.is_empty() {
                steps.insert(0, Step::Begin(Commit::synthetic(self.place.clone())));
                steps.push(Step::End);
            }
            steps.push(Step::Prepare { xid, part: batch.to_part() });
            batch = Batch { steps, ..Batch::default() };
        }
        if let Some(at) = at {
            let catalog = mem::take(&mut self.catalog_changed).then(|| self.catalog.clone());
            batch.end =
                Some(Checkpoint { resume_point: at.clone(), place: self.place.clone(), time: self.time, catalog });
            self.sent = Some(at.clone());
        }
        self.continued = at.is_none();
        batch.received = Instant::now();
        self.outside.send(batch)
    }

    fn catalog_mut(&mut self) -> &mut CatalogState {
        self.catalog_changed = true;
        &mut self.catalog
    }
}
