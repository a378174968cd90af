//! Shows a file as a table, with a row for each event.

use std::path::Path;

use binlog::events::Query;
use binlog::events::header::kind;
use binlog::rows::{RowCounter, RowsEvent, TableMap, TableMapCache, table_id};
use client::Cancel;
use ddl::{Subject, outline};
use engine::capture::context;
use model::error::Error;
use model::position::Time;
use model::server::Server;

use super::groups::EventGroups;
use super::raw_events::{MAX_TABLE_MAPS, RawEvent, RawEvents};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventRow {
    /// The events inside a compressed transaction all have the offsets of that transaction.
    pub pos: u64,
    pub end_pos: u64,
    /// When the event's transaction was committed. An event outside a transaction has its own time.
    pub at: Time,
    pub event_type: &'static str,
    pub server_id: u32,
    /// The GTID of the event's transaction.
    pub gtid: Option<String>,
    /// For a statement, this is the first table that it changes.
    pub table_name: Option<String>,
    /// The text never holds a NUL.
    pub statement: Option<String>,
    /// How many rows a rows event holds, unless it takes the schema to count them.
    pub rows: Option<u64>,
}

/// Iterates over the rows of one file. It ends after an error.
pub struct Events {
    groups: EventGroups,
    events: RawEvents,
    maps: TableMapCache<CountedTable>,
    /// The commit time and the GTID of the present group, if it is a transaction.
    committed: Option<Time>,
    gtid: Option<String>,
    ended: bool,
    warning: Option<String>,
    /// This can stop the search for the end of a large transaction, which happens between two rows.
    pub cancel: Cancel,
}

/// What is kept of a table map for the rows events that follow it.
struct CountedTable {
    name: String,
    counter: Option<RowCounter>,
}

impl CountedTable {
    fn new(map: &TableMap) -> Self {
        Self { name: without_nuls(map.name.to_string()), counter: RowCounter::new(map) }
    }

    fn count_rows(&self, event: &RawEvent<'_>) -> Option<u64> {
        let counter = self.counter.as_ref()?;
        counter.count(&RowsEvent::parse(event.header.kind, event.body).ok()?)
    }
}

impl Events {
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self {
            groups: EventGroups::open(path.as_ref())?,
            events: RawEvents::open(path.as_ref())?,
            maps: TableMapCache::new(MAX_TABLE_MAPS),
            committed: None,
            gtid: None,
            ended: false,
            warning: None,
            cancel: Cancel::default(),
        })
    }

    /// After the last row, this returns a warning if a transaction was left out because the file cuts it short.
    pub fn warning(&self) -> Option<String> {
        self.warning.clone()
    }

    fn advance(&mut self) -> Result<Option<EventRow>, Error> {
        loop {
            if let Some(row) = self.next_in_group()? {
                return Ok(Some(row));
            }
            let Some(group) = self.groups.advance(&self.cancel)? else {
                self.warning = self.groups.warning();
                return Ok(None);
            };
            self.committed = group.end.as_ref().map(|end| end.time);
            self.gtid = group.end.and_then(|end| end.gtid).map(|gtid| gtid.to_string());
            self.maps.trim();
            self.events.enter(&group.range)?;
        }
    }

    fn next_in_group(&mut self) -> Result<Option<EventRow>, Error> {
        let server = self.events.format.server;
        let Some(event) = self.events.advance()? else { return Ok(None) };
        let mut row = EventRow {
            pos: event.range.start,
            end_pos: event.range.end,
            at: self.committed.unwrap_or(Time::from_seconds(event.header.seconds)),
            event_type: kind::name(event.header.kind),
            server_id: event.header.server_id,
            gtid: self.gtid.clone(),
            table_name: None,
            statement: None,
            rows: None,
        };
        match event.header.kind {
            kind::TABLE_MAP => {
                let table = self.maps.remember_parsed(event.body, server, CountedTable::new);
                let table = table.map_err(|cause| event.damage(cause))?;
                row.table_name = Some(table.name.clone());
            }
            code if kind::is_rows(code) => {
                if let Some(table) = table_id(event.body).and_then(|id| self.maps.get(id)) {
                    row.table_name = Some(table.name.clone());
                    row.rows = table.count_rows(&event);
                }
            }
            kind::QUERY | kind::COMPRESSED_QUERY | kind::EXECUTE_LOAD_QUERY => {
                describe_query(&event, server, &mut row)?
            }
            // The first byte of this event is a length, which overflows and so is of no use.
            kind::ROWS_QUERY => row.statement = event.body.get(1..).map(printable),
            kind::ANNOTATE_ROWS => row.statement = Some(printable(event.body)),
            _ => {}
        }
        Ok(Some(row))
    }
}

impl Iterator for Events {
    type Item = Result<EventRow, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return None;
        }
        let row = self.advance().transpose();
        self.ended = !matches!(row, Some(Ok(_)));
        row
    }
}

/// Fills in the statement of a query event, and the first table that it changes.
fn describe_query(event: &RawEvent<'_>, server: Server, row: &mut EventRow) -> Result<(), Error> {
    let mut plain = Vec::new();
    let query = Query::read(&event.header, event.body, server, &mut plain).map_err(|cause| event.damage(cause))?;
    let context = if query.is_transaction_control() { None } else { context(&query, server, false) };
    let Some(context) = context else {
        row.statement = Some(printable(query.text));
        return Ok(());
    };
    if let Subject::Tables { changed: names, .. } | Subject::Dropped(names) = outline(query.text, &context).subject {
        row.table_name = names.first().map(|name| without_nuls(name.to_string()));
    }
    row.statement = Some(match context.charset.decode(query.text) {
        Some(decoded) => printable(decoded.as_bytes()),
        None => printable(query.text),
    });
    Ok(())
}

/// Returns text that Postgres can hold, with the replacement character for NULs and for bytes that are not UTF-8.
fn printable(bytes: &[u8]) -> String {
    without_nuls(String::from_utf8_lossy(bytes).into_owned())
}

fn without_nuls(text: String) -> String {
    if text.contains('\0') { text.replace('\0', "\u{fffd}") } else { text }
}
