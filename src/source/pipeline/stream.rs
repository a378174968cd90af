//! Reads the binlog and decodes it.

use crossbeam_channel::{Receiver, Sender};

use super::{Resume, Seed, Shared, Streamed, same_server};
use crate::capture::{Batch, Decoder, Outside, Survey};
use crate::model::bookmark::Bookmark;
use crate::model::listing::Listed;
use crate::model::position::Time;
use crate::model::schema::TableName;
use crate::model::version::TableId;
use crate::source::client::Client;
use crate::source::log::{Log, Next, Opened, Reader, Start};
use crate::source::options::OnGap;
use crate::source::{ErrorClass, SourceError};

struct Surroundings<'a> {
    shared: &'a Shared,
    out: &'a Sender<Streamed>,
    seed: Option<Seed>,
}

pub(super) fn run(
    shared: &Shared,
    resume: Resume,
    out: &Sender<Streamed>,
    reviews: &Receiver<TableId>,
) -> Result<(), SourceError> {
    let Resume { bookmark, catalog, tables, mut seed } = resume;
    let options = &shared.options;
    let mut client = Client::connect(&options.endpoint, &shared.cancel)?;
    let reader = shared.reader(options.server_id.map_or_else(|| client.free_server_id(), Ok)?);
    let (mut log, after_gap) = match reader.open(&bookmark)? {
        Opened::Same(log) => (log, false),
        Opened::Moved(log) => {
            seed = None;
            shared.send(out, Streamed::Moved(log.bookmark().clone()))?;
            (log, false)
        }
        Opened::Lost(cause) if options.on_gap == OnGap::Fail => {
            let hint = "Bring the missing binlog back and call mysql_cdc.resume(). To go on without it, set the server's option on_gap to 'heal' first.";
            return Err(SourceError::new(ErrorClass::Gap, "changes are missing from the binlog", cause, hint));
        }
        Opened::Lost(cause) => {
            seed = None;
            let (bookmark, time) = after_gap(&reader, &mut client, &bookmark)?;
            let log = reopen(&reader, &bookmark)?;
            shared.send(out, Streamed::Lost { cause, bookmark, time })?;
            (log, true)
        }
    };
    drop(client);
    let surroundings = Surroundings { shared, out, seed: seed.filter(|seed| seed.patterns == options.patterns) };
    let mut decoder =
        Decoder::new(surroundings, options.filter.clone(), options.statements, catalog, &tables, log.bookmark());
    decoder.start(log.bookmark(), options.patterns.clone(), after_gap)?;
    let mut wait = false;
    loop {
        wait = match log.next(wait)? {
            Next::Transaction(transaction) => {
                decoder.transaction(transaction)?;
                false
            }
            Next::Idle => {
                decoder.pause(log.bookmark())?;
                true
            }
        };
        while let Ok(table) = reviews.try_recv() {
            decoder.review(table, log.bookmark())?;
        }
    }
}

/// What is left of the same log is worth reading. Another log's past is not this history's, so it starts at its end.
fn after_gap(reader: &Reader, client: &mut Client, lost: &Bookmark) -> Result<(Bookmark, Time), SourceError> {
    const SECOND: i64 = 1_000_000;
    let (earliest, created) = reader.locate(&Start::Earliest)?;
    if earliest.server == lost.server && earliest.position.file_number() > lost.position.file_number() {
        // A file's time is rounded down.
        return Ok((earliest, Time(created.0 + SECOND).min(client.probe()?.time)));
    }
    Ok((reader.locate(&Start::Latest)?.0, client.probe()?.time))
}

fn reopen(reader: &Reader, bookmark: &Bookmark) -> Result<Log, SourceError> {
    match reader.open(bookmark)? {
        Opened::Same(log) => Ok(log),
        _ => Err(SourceError::new(
            ErrorClass::Unreachable,
            "the binlog changed while it was being read",
            "It was purged or reset.",
            "",
        )),
    }
}

impl Shared {
    fn reader(&self, server_id: u32) -> Reader {
        let (endpoint, spool_folder) = (self.options.endpoint.clone(), self.spool_folder.clone());
        Reader { endpoint, server_id, spool_folder, cancel: self.cancel.clone(), annotations: self.options.statements }
    }
}

impl Outside for Surroundings<'_> {
    type Error = SourceError;

    fn survey(&mut self, from: &Bookmark, also: &[TableName]) -> Result<Survey, SourceError> {
        let Shared { options, cancel, .. } = self.shared;
        let mut client = Client::connect(&options.endpoint, cancel)?;
        same_server(&from.server, &client.probe()?.server)?;
        let seed = self.seed.take().filter(|seed| also.is_empty() && from.position <= seed.listing.from);
        let listing = seed.map_or_else(|| client.catalog(&options.filter, also), |seed| Ok(seed.listing))?;
        let mut survey = Survey::new(listing, also);
        if from.position < *survey.end() {
            let mut log = reopen(&self.shared.reader(client.free_server_id()?), from)?;
            log.statements_only();
            while log.bookmark().position < *survey.end() {
                if let Next::Transaction(transaction) = log.next(true)? {
                    survey.scan(transaction)?;
                }
            }
        }
        Ok(survey)
    }

    fn engine(&mut self, table: &TableName) -> Result<Option<String>, SourceError> {
        let listed = Client::connect(&self.shared.options.endpoint, &self.shared.cancel)?.definition(table)?;
        Ok(if let Some(Listed::Table(definition)) = listed { Some(definition.engine) } else { None })
    }

    fn send(&mut self, batch: Batch) -> Result<(), SourceError> {
        self.shared.send_batch(self.out, batch)
    }
}
