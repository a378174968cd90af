//! A file as a table, with a row for each event.

use std::path::Path;

use binlog::events::Query;
use binlog::events::header::kind;
use binlog::rows::{RowCounter, RowsEvent};
use client::Cancel;
use ddl::{Subject, outline};
use engine::capture::context;
use model::error::Error;
use model::position::Time;

use super::frames::seconds;
use super::maps::Maps;
use super::walk::{EventGroups, RawEvents};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventRow {
    /// The events inside a compressed transaction all have its place.
    pub pos: u64,
    pub end_pos: u64,
    /// When its transaction was committed; outside one, its own time.
    pub at: Time,
    pub event_type: &'static str,
    pub server_id: u32,
    /// Of its transaction.
    pub gtid: Option<String>,
    /// Of a statement, the first that it changes.
    pub table_name: Option<String>,
    /// Never holds a NUL.
    pub statement: Option<String>,
    /// Of a rows event, unless it takes the schema to count them.
    pub rows: Option<u64>,
}

/// Ends after an error.
pub struct Events {
    passages: EventGroups,
    events: RawEvents,
    maps: Maps<(String, Option<RowCounter>)>,
    committed: Option<Time>,
    gtid: Option<String>,
    ended: bool,
    warning: Option<String>,
    /// Stops the search for the end of a large transaction, between two rows.
    pub cancel: Cancel,
}

impl Events {
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (passages, events) = (EventGroups::open(path.as_ref())?, RawEvents::open(path.as_ref())?);
        let (committed, gtid, ended, warning, cancel) = Default::default();
        Ok(Self { passages, events, maps: Maps::new(), committed, gtid, ended, warning, cancel })
    }

    /// After the last row: says so if a transaction that was cut short is left out.
    pub fn warning(&self) -> Option<String> {
        self.warning.clone()
    }

    fn advance(&mut self) -> Result<Option<EventRow>, Error> {
        loop {
            if let Some(row) = self.row()? {
                return Ok(Some(row));
            }
            let Some(passage) = self.passages.advance(&self.cancel)? else {
                self.warning = self.passages.warning();
                return Ok(None);
            };
            self.committed = passage.commit.as_ref().map(|commit| commit.time);
            self.gtid = passage.commit.and_then(|commit| commit.gtid).map(|gtid| gtid.to_string());
            self.maps.trim();
            self.events.enter(&passage.range)?;
        }
    }

    fn row(&mut self) -> Result<Option<EventRow>, Error> {
        let server = self.events.format.server;
        let Some(event) = self.events.advance()? else { return Ok(None) };
        let (mut table_name, mut statement, mut rows) = (None, None, None);
        match event.header.kind {
            kind::TABLE_MAP => {
                let (name, _) =
                    self.maps.remember(&event, server, |map| (map.name.to_string(), RowCounter::new(map)))?;
                table_name = Some(name.clone());
            }
            code if kind::is_rows(code) => {
                if let Some((name, counter)) = self.maps.get(&event) {
                    table_name = Some(name.clone());
                    rows =
                        counter.as_ref().and_then(|counter| counter.count(&RowsEvent::parse(code, event.body).ok()?));
                }
            }
            kind::QUERY | kind::COMPRESSED_QUERY | kind::EXECUTE_LOAD_QUERY => {
                let mut plain = Vec::new();
                let query = Query::read(&event.header, event.body, server, &mut plain);
                let query = query.map_err(|cause| event.damage(cause))?;
                let context = (!query.steers()).then(|| context(&query, server, false)).flatten();
                if let Some(Subject::Tables { changed: names, .. } | Subject::Dropped(names)) =
                    context.as_ref().map(|context| outline(query.text, context).subject)
                {
                    table_name = names.first().map(ToString::to_string);
                }
                let decoded = context.and_then(|context| context.charset.decode(query.text));
                statement = Some(text(decoded.as_ref().map_or(query.text, |text| text.as_bytes())));
            }
            kind::ROWS_QUERY => statement = event.body.get(1..).map(text),
            kind::ANNOTATE_ROWS => statement = Some(text(event.body)),
            _ => {}
        }
        Ok(Some(EventRow {
            pos: event.place.start,
            end_pos: event.place.end,
            at: self.committed.unwrap_or(seconds(event.header.seconds)),
            event_type: kind::name(event.header.kind),
            server_id: event.header.server_id,
            gtid: self.gtid.clone(),
            table_name: table_name.map(|name| if name.contains('\0') { text(name.as_bytes()) } else { name }),
            statement,
            rows,
        }))
    }
}

impl Iterator for Events {
    type Item = Result<EventRow, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let row = if self.ended { None } else { self.advance().transpose() };
        self.ended = !matches!(row, Some(Ok(_)));
        row
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace('\0', "\u{fffd}")
}
