//! The server's binlog, with the state of the database after each entry. A *moment* is the index of an entry.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use engine::clock::Clock;
use model::gtid::GtidSet;
use model::position::{Position, Time};
use model::resume_point::ResumePoint;

use super::database::{ModelChange, ModelDatabase};
use super::events::{ModelEvents, SERVER_UUID};

const START_TIME: Time = Time(1_800_000_000_000_000);
/// Each entry has a time of its own, which lies after that of any probe before it.
const COMMIT_TAKES: Duration = Duration::from_micros(1001);
const RESTART_TAKES: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub enum EntryContents {
    Rows(Vec<ModelChange>),
    Ddl(String),
    /// DML is logged as a statement, without its rows.
    Statement(String),
    NewFile(FileCause),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileCause {
    Rotation,
    Crash,
    /// The tables may have a change that the binlog has lost.
    UnsyncedCrash,
}

pub struct LogEntry {
    pub contents: EntryContents,
    pub events: Vec<Vec<u8>>,
    pub end: Position,
    pub time: Time,
    /// This counts the GTIDs up to and including this entry's.
    pub gtids: u64,
    pub database: ModelDatabase,
}

impl LogEntry {
    pub fn begins_file(&self) -> bool {
        matches!(self.contents, EntryContents::NewFile(_))
    }

    pub fn changes(&self) -> &[ModelChange] {
        match &self.contents {
            EntryContents::Rows(changes) => changes,
            _ => &[],
        }
    }

    pub fn resume_point(&self) -> ResumePoint {
        let gtids = match self.gtids {
            0 => Some(GtidSet::default()),
            last => GtidSet::parse(&format!("{SERVER_UUID}:1-{last}")),
        };
        ResumePoint { gtids, ..ResumePoint::new(SERVER_UUID, self.end.clone()) }
    }
}

pub type SharedServer = Rc<RefCell<ModelServer>>;

pub struct ModelServer {
    pub clock: Clock,
    started: Instant,
    pub log: Vec<LogEntry>,
    /// The files before this entry are purged. The model keeps them all the same.
    pub first_kept: usize,
}

impl ModelServer {
    pub fn new(clock: Clock) -> Self {
        let mut server = Self { started: clock.now(), clock, log: Vec::new(), first_kept: 0 };
        server.append(EntryContents::NewFile(FileCause::Rotation), ModelDatabase::default());
        server
    }

    pub fn time(&self) -> Time {
        Time(START_TIME.0 + self.clock.since(self.started).as_micros() as i64)
    }

    pub fn now(&self) -> usize {
        self.log.len() - 1
    }

    pub fn last(&self) -> &LogEntry {
        &self.log[self.now()]
    }

    pub fn moment_at(&self, position: &Position) -> usize {
        let found = self.log.binary_search_by(|entry| entry.end.cmp(position));
        found.unwrap_or_else(|_| panic!("{position} does not lie between two transactions"))
    }

    /// The entry that begins the file which holds this one.
    pub fn top_of_file(&self, moment: usize) -> usize {
        self.log[..=moment].iter().rposition(LogEntry::begins_file).unwrap()
    }

    pub fn append(&mut self, contents: EntryContents, database: ModelDatabase) {
        let mut file = self.log.last().map_or(0, |last| last.end.file_number().unwrap());
        let mut gtids = self.log.last().map_or(0, |last| last.gtids);
        self.clock.advance(COMMIT_TAKES);
        let events = if let EntryContents::NewFile(cause) = contents {
            let is_restart = cause != FileCause::Rotation;
            if is_restart {
                self.clock.advance(RESTART_TAKES);
            }
            file += 1;
            ModelEvents::new_file(self.time(), is_restart)
        } else {
            gtids += 1;
            self.transaction_events(gtids, &contents, &database)
        };
        let end = Position::new(&format!("binlog.{file:06}"), events.offset);
        trace!("MySQL {} at {end}: {contents:?}", self.log.len());
        self.log.push(LogEntry { contents, events: events.events, end, time: self.time(), gtids, database });
    }

    fn transaction_events(&self, gtid: u64, contents: &EntryContents, database: &ModelDatabase) -> ModelEvents {
        let mut events = ModelEvents::at(self.last().end.offset, self.time());
        events.gtid(gtid);
        if let EntryContents::Ddl(text) = contents {
            events.query(text);
            return events;
        }
        events.query("BEGIN");
        if let EntryContents::Statement(text) = contents {
            events.query(text);
        }
        if let EntryContents::Rows(changes) = contents {
            let logged = Vec::from_iter(changes.iter().filter(|change| !change.is_cascade));
            let kind = |change: &ModelChange| (change.table, change.before.is_some(), change.after.is_some());
            for statement in logged.chunk_by(|first, second| kind(first) == kind(second)) {
                events.rows(database, statement);
            }
        }
        events.commit();
        events
    }
}
