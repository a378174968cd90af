//! Answers the decoder's questions from the server's catalogue, and passes its batches on.

use std::sync::Arc;
use std::time::{Duration, Instant};

use client::mysql_errors::is_other_gtid_mode;
use client::queries::Client;
use client::stream::StreamItem;
use crossbeam_channel::Sender;
use engine::capture::{Batch, CatalogSnapshot, DecoderHost, Inspection};
use engine::session::{StreamMessage, same_server};
use model::error::{Error, Result};
use model::formulas::Formulas;
use model::jsonb::Cells;
use model::listing::{Listed, Listing};
use model::resume_point::ResumePoint;
use model::schema::{Definition, TableName};

use super::{CatalogSeed, PipelineState};

/// The connection is closed after this long without a question.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct LiveDecoderHost<'a> {
    shared: &'a PipelineState,
    out: &'a Sender<StreamMessage>,
    /// This is the server whose log is being decoded.
    server: String,
    seed: Option<CatalogSeed>,
    /// These are the tables of the source's dump.
    dumped: Option<Listing>,
    /// The connection comes with the time of its last use.
    client: Option<(Client, Instant)>,
}

impl<'a> LiveDecoderHost<'a> {
    pub fn new(
        shared: &'a PipelineState,
        out: &'a Sender<StreamMessage>,
        server: String,
        seed: Option<CatalogSeed>,
        dumped: Option<Listing>,
    ) -> Self {
        Self { shared, out, server, seed, dumped, client: None }
    }

    fn close_idle_client(&mut self) {
        self.client.take_if(|(_, used)| used.elapsed() > IDLE_TIMEOUT);
    }

    fn client(&mut self) -> Result<&mut Client> {
        self.close_idle_client();
        let client = match self.client.take() {
            Some((client, _)) => client,
            None => {
                let mut client = self.shared.connect()?;
                same_server(&self.server, &client.probe()?.server)?;
                client
            }
        };
        Ok(&mut self.client.insert((client, Instant::now())).0)
    }

    /// Notes the DDL between the resume point and the listing. The result is blind if the way there leads through
    /// another series of files, or through a part of the log that MySQL does not send.
    fn scan(&mut self, from: &ResumePoint, mut snapshot: CatalogSnapshot) -> Result<CatalogSnapshot> {
        if from.position.has_reached(snapshot.end()) {
            return Ok(snapshot);
        }
        let mut log = self.shared.reader(self.client()?.free_server_id()?).reopen(from)?;
        log.statements_only();
        while !log.resume_point().position.has_reached(snapshot.end()) {
            if log.resume_point().position.series() != snapshot.end().series() {
                return Ok(snapshot.blinded());
            }
            match log.next(true) {
                Ok(StreamItem::Transaction(transaction)) => snapshot.scan(transaction)?,
                Ok(StreamItem::Restart(_) | StreamItem::Idle) => {}
                Err(error) if is_other_gtid_mode(&error) => return Ok(snapshot.blinded()),
                Err(error) => return Err(error),
            }
        }
        Ok(snapshot)
    }
}

impl DecoderHost for LiveDecoderHost<'_> {
    type Error = Error;

    fn snapshot_catalog(&mut self, from: &ResumePoint, also: &[TableName]) -> Result<CatalogSnapshot> {
        let is_ahead =
            |seed: &CatalogSeed| from.position == seed.listing.from || !from.position.has_reached(&seed.listing.from);
        let filter = &self.shared.options.filter;
        let listing = match self.seed.take().filter(|seed| also.is_empty() && is_ahead(seed)) {
            Some(seed) => seed.listing,
            None => self.client()?.catalog(filter, also)?,
        };
        let snapshot = self.scan(from, CatalogSnapshot::new(listing, also))?;
        // The dump tells of the start, where the decoder may need more than one snapshot.
        self.dumped.take_if(|dumped| dumped.from != from.position);
        Ok(snapshot.with_dump(self.dumped.clone(), &from.position))
    }

    fn definition(&mut self, table: &TableName) -> Result<Option<Definition>> {
        let listed = self.client()?.show_create(table)?;
        Ok(if let Some(Listed::Table(definition)) = listed { Some(definition) } else { None })
    }

    fn inspect(&mut self, from: &ResumePoint, table: &TableName) -> Result<Option<Inspection>> {
        let client = self.client()?;
        let asked_at = client.position()?;
        let behaviour = client.behaviour(table)?;
        let listing = Listing::empty(asked_at.clone(), client.position()?, client.lower_case_names());
        let snapshot = self.scan(from, CatalogSnapshot::new(listing, &[]))?;
        Ok(Some(Inspection {
            is_inert: behaviour.is_table && behaviour.lacks_triggers,
            is_table: behaviour.is_table,
            formulas: behaviour.formulas.map(Arc::new),
            last_change: snapshot.last_change(table),
            asked_at,
        }))
    }

    fn compute(&mut self, formulas: &Formulas, inputs: &[Cells]) -> Result<Option<Vec<Cells>>> {
        self.client()?.compute(formulas, inputs)
    }

    fn system_keeps_utc(&mut self) -> Result<bool> {
        self.client()?.system_keeps_utc()
    }

    fn send(&mut self, batch: Batch) -> Result<()> {
        self.close_idle_client();
        self.shared.send_batch(self.out, batch)
    }
}
