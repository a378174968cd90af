//! What the tests of several crates need in order to read a history in memory: a caller, and a way to store changes
//! without capture.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use model::change::{Change, Seq};
use model::error::Error;
use model::layout::Layout;
use model::position::{Position, Time};
use model::progress::{Commit, LogPoint, Progress};
use model::resume_point::ResumePoint;

use crate::history::memory::{MemoryHistory, MemoryWriter};
use crate::history::{CaptureState, HistoryWriter, SourceId, TransactionalWriter};
use crate::query::{Caller, Source};

/// A user with the default settings, who types no times and never waits.
#[derive(Default)]
pub struct RecordingCaller {
    pub warnings: RefCell<Vec<Error>>,
}

impl Caller for RecordingCaller {
    fn wants_exact(&self) -> bool {
        true
    }

    fn wait_limit(&self) -> Duration {
        Duration::ZERO
    }

    fn warn(&self, warning: Error) {
        self.warnings.borrow_mut().push(warning);
    }

    fn show_time(&self, time: Time) -> String {
        format!("time {}", time.0)
    }

    fn parse_time(&self, _text: &str) -> Option<Time> {
        None
    }

    fn parse_ago(&self, _text: &str) -> Option<Time> {
        None
    }

    fn temporary_folder(&self) -> PathBuf {
        std::env::temp_dir()
    }
}

/// Opens a history for a new [`RecordingCaller`].
pub fn open_source(id: SourceId, history: &MemoryHistory) -> Source {
    let caller = Rc::new(RecordingCaller::default());
    Source::open(id, Rc::new(history.clone()), caller).expect("a history in memory is never dropped")
}

/// Stores the transactions and changes that it is given, in one commit.
pub struct HistoryBuilder {
    history: MemoryHistory,
    writer: MemoryWriter,
    progress: Progress,
    place: LogPoint,
}

impl HistoryBuilder {
    /// The tables exist from the start of capture.
    pub fn new(tables: &[Layout]) -> Self {
        let resume_point = ResumePoint {
            server: "server".into(),
            position: Position::new("binlog.000001", 4),
            gtids: None,
            read_elsewhere: None,
            fingerprint: Default::default(),
        };
        let place = LogPoint::new(&resume_point, None);
        let progress = Progress { seq: Seq(0), ..Progress::starting_at(resume_point, Time(0)) };
        let history = MemoryHistory::new(progress.clone());
        let mut writer = MemoryWriter::new(&history);
        writer.begin();
        for table in tables {
            writer.add_version(table, Seq(0));
        }
        writer.add_transaction(Seq(0), &Commit::synthetic(place.clone()));
        Self { history, writer, progress, place }
    }

    /// Begins a transaction at the next seq, and returns that.
    pub fn begin_transaction(&mut self, time: Time, connection_id: Option<u32>) -> Seq {
        let txn = self.progress.seq.next();
        self.progress.clock = time;
        self.writer.add_transaction(txn, &Commit { time, connection_id, ..Commit::synthetic(self.place.clone()) });
        txn
    }

    pub fn next_seq(&mut self) -> Seq {
        self.progress.seq = self.progress.seq.next();
        self.progress.seq
    }

    pub fn add_change(&mut self, change: Change<&[u8]>) {
        self.writer.add_change(change);
    }

    pub fn commit(mut self) -> MemoryHistory {
        self.writer.save(CaptureState {
            watermark: self.progress.watermark(),
            progress: &self.progress,
            catalog: None,
            skips: None,
            incidents: 0,
            gap: None,
            ended: Vec::new(),
            spans: Vec::new(),
            accounts: Vec::new(),
            tables: Vec::new(),
        });
        self.writer.commit();
        self.history
    }
}
