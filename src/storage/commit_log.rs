//! Reads the stored transactions, with their segments and statements.

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use engine::history::{CommitLog, Direction, Side, SourceId, StoredCommit};
use model::change::Seq;
use model::gtid::{Gtid, GtidOrigin, GtidSet};
use model::position::Position;
use model::progress::{Commit, GtidRun, LogPoint};

use super::columns::{segment, statement, transaction};
use super::partitions::{bound, damaged, scan_partition};
use crate::ffi::datum::Cell;
use crate::ffi::scan::{Compare, Scan, Visibility};

/// The binlog file and the run of GTIDs that many transactions share.
struct Segment {
    id: i32,
    file: Arc<str>,
    run: Arc<GtidRun>,
}

/// Some seqs, and the text of the statement behind them, if one is stored.
struct StatementRange {
    seqs: RangeInclusive<Seq>,
    text: Option<Rc<str>>,
}

/// It keeps the last segment and statement that it read, as the next seq most likely has the same.
pub struct PostgresCommitLog {
    source: SourceId,
    transactions: Scan,
    last_segment: Option<Segment>,
    last_statement: Option<StatementRange>,
}

impl PostgresCommitLog {
    pub fn open(source: SourceId) -> Self {
        let transactions = scan_partition(source, "transaction", "seq", Visibility::Fresh);
        Self { source, transactions, last_segment: None, last_statement: None }
    }
}

impl CommitLog for PostgresCommitLog {
    fn holding(&mut self, seq: Seq) -> Option<StoredCommit> {
        let row = self.transactions.seek(&[], &[bound(Side::AtOrBefore, seq)]).next(Direction::Backward)?;
        let id = row.int(transaction::SEGMENT);
        self.last_segment.take_if(|last| last.id != id);
        let segment = self.last_segment.get_or_insert_with(|| read_segment(self.source, id));
        let number = |column| row.bigint(column).unwrap_or_default();
        let place = LogPoint {
            position: Position { file: segment.file.clone(), offset: number(transaction::BINLOG_POS) as u64 },
            run: segment.run.clone(),
            number: number(transaction::GTID_NUMBER) as u64,
        };
        let commit = Commit {
            place,
            time: row.time(transaction::COMMITTED_AT),
            has_gtid: row.int(transaction::HAS_GTID) != 0,
            connection_id: row.bigint(transaction::CONNECTION_ID).map(|id| id as u32),
        };
        Some(StoredCommit { first_seq: Seq(number(transaction::SEQ)), commit })
    }

    fn following(&mut self, seq: Seq) -> Option<Seq> {
        let row = self.transactions.seek(&[], &[bound(Side::After, seq)]).next(Direction::Forward)?;
        row.bigint(transaction::SEQ).map(Seq)
    }

    fn statement(&mut self, seq: Seq) -> Option<Rc<str>> {
        self.last_statement.take_if(|last| !last.seqs.contains(&seq));
        self.last_statement.get_or_insert_with(|| read_statement(self.source, seq)).text.clone()
    }
}

fn read_segment(source: SourceId, id: i32) -> Segment {
    let mut scan = Scan::open("segment_pkey", Visibility::Fresh);
    let row = scan.seek(&[Cell::Int(source.0), Cell::Int(id)], &[]).next(Direction::Forward);
    let row = row.unwrap_or_else(|| damaged("A transaction has no segment."));
    let origin = row.text(segment::GTID_PREFIX).and_then(|prefix| GtidOrigin::from_prefix(&prefix));
    let number = row.bigint(segment::GTID_NUMBER);
    let run = GtidRun {
        executed: row.text(segment::GTID_SET).and_then(|set| GtidSet::parse(&set)),
        first: origin.zip(number).map(|(origin, number)| Gtid { origin, number: number as u64 }),
    };
    Segment { id, file: row.text(segment::BINLOG_FILE).unwrap_or_default().into(), run: Arc::new(run) }
}

fn read_statement(source: SourceId, seq: Seq) -> StatementRange {
    let mut scan = Scan::open("statement_pkey", Visibility::Fresh);
    scan.seek(&[Cell::Int(source.0)], &[(Compare::AtLeast, Cell::BigInt(seq.0))]);
    let Some(next) = scan.next(Direction::Forward) else { return StatementRange { seqs: seq..=Seq::MAX, text: None } };
    let first = Seq(next.bigint(statement::FIRST_SEQ).unwrap_or_default());
    let last = Seq(next.bigint(statement::LAST_SEQ).unwrap_or_default());
    if first > seq {
        return StatementRange { seqs: seq..=first.previous(), text: None };
    }
    StatementRange { seqs: first..=last, text: next.text(statement::TEXT).map(Rc::from) }
}
