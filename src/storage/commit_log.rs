//! The facts about stored transactions: time, position, GTID and statement.
//!
//! Times, positions and executed GTIDs all rise with `Seq`, so the one index on it serves to search by each.

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use model::change::Seq;
use model::gtid::{Gtid, GtidOrigin, GtidSet};
use model::position::Position;
use model::progress::{Commit, GtidRun, LogPoint};

use super::{SourceId, damaged};
use crate::ffi::datum::Cell;
use crate::ffi::scan::Compare::{Above, AtLeast, AtMost, Equal};
use crate::ffi::scan::{Direction, Scan, Visibility};

pub struct CommitLog {
    source: SourceId,
    transactions: Scan,
    segment: Option<(i32, Arc<str>, Arc<GtidRun>)>,
    /// The last answer, and the `Seq`s for which it holds.
    statement: Option<(RangeInclusive<Seq>, Option<Rc<str>>)>,
}

impl CommitLog {
    pub fn open(source: SourceId) -> Self {
        Self {
            source,
            transactions: source.scan("transaction", "seq", Visibility::Fresh),
            segment: None,
            statement: None,
        }
    }

    /// The transaction that holds the `Seq`, with its first.
    pub fn holding(&mut self, seq: Seq) -> Option<(Seq, Commit)> {
        let row = self.transactions.seek(&[(0, AtMost, Cell::BigInt(seq.0))]).next(Direction::Backward)?;
        let number = |column| row.bigint(column).unwrap_or_default();
        let (first, time, offset, number) = (Seq(number(0)), row.time(1), number(2) as u64, number(3) as u64);
        let (connection_id, segment, has_gtid) = (row.bigint(4).map(|id| id as u32), row.int(6), row.int(7) != 0);
        let (file, run) = self.segment(segment);
        Some((
            first,
            Commit {
                place: LogPoint { position: Position { file, offset }, run, number },
                time,
                has_gtid,
                connection_id,
            },
        ))
    }

    /// The first `Seq` of the next transaction.
    pub fn following(&mut self, seq: Seq) -> Option<Seq> {
        self.transactions.seek(&[(0, Above, Cell::BigInt(seq.0))]).next(Direction::Forward)?.bigint(0).map(Seq)
    }

    /// The first transaction that begins in the range and is `beyond`, which must hold for all after it too.
    pub fn first(&mut self, range: RangeInclusive<Seq>, beyond: impl Fn(&Commit) -> bool) -> Option<(Seq, Commit)> {
        let (mut low, mut high, mut found) = (*range.start(), *range.end(), None);
        while low <= high {
            let middle = Seq(low.0 + (high.0 - low.0) / 2);
            match self.holding(middle).filter(|(first, commit)| first >= range.start() && beyond(commit)) {
                Some((first, commit)) => (high, found) = (first.previous(), Some((first, commit))),
                None => low = middle.next(),
            }
        }
        found
    }

    fn segment(&mut self, id: i32) -> (Arc<str>, Arc<GtidRun>) {
        let known = self.segment.take().filter(|(known, ..)| *known == id).unwrap_or_else(|| {
            let mut scan = Scan::open("segment_pkey", Visibility::Fresh);
            let row =
                scan.seek(&[(0, Equal, Cell::Int(self.source.0)), (1, Equal, Cell::Int(id))]).next(Direction::Forward);
            let row = row.unwrap_or_else(|| damaged("A transaction has no segment."));
            let origin = row.text(3).and_then(|prefix| GtidOrigin::from_prefix(&prefix));
            let first = origin.zip(row.bigint(4)).map(|(origin, number)| Gtid { origin, number: number as u64 });
            let executed = row.text(5).and_then(|set| GtidSet::parse(&set));
            (id, row.text(2).unwrap_or_default().into(), Arc::new(GtidRun { executed, first }))
        });
        let (_, file, run) = self.segment.insert(known);
        (file.clone(), run.clone())
    }

    pub fn statement(&mut self, seq: Seq) -> Option<Rc<str>> {
        let known = self.statement.take().filter(|(range, _)| range.contains(&seq)).unwrap_or_else(|| {
            let mut scan = Scan::open("statement_pkey", Visibility::Fresh);
            let row = scan
                .seek(&[(0, Equal, Cell::Int(self.source.0)), (1, AtLeast, Cell::BigInt(seq.0))])
                .next(Direction::Forward);
            match row.as_ref().and_then(|row| Some((row, Seq(row.bigint(2)?), Seq(row.bigint(1)?)))) {
                Some((row, first, last)) if first <= seq => (first..=last, row.text(3).map(Rc::from)),
                next => (seq..=next.map_or(Seq::MAX, |(_, first, _)| first.previous()), None),
            }
        });
        self.statement.insert(known).1.clone()
    }
}
