//! A log block holds the transactions of a range of seqs, and the statements that end in it.
//!
//! Each fact is a column of distances from the transaction before. The binlog file and the set of executed GTIDs are
//! stored once for each *segment*: a series of transactions that share them.

use std::cell::OnceCell;
use std::sync::Arc;

use model::change::Seq;
use model::gtid::{Gtid, GtidOrigin, GtidSet};
use model::position::{Position, Time};
use model::progress::{Commit, GtidRun, LogPoint};

use super::batch::PackedStatement;
use super::wire::{Corrupt, Unpacked, WireReader, WireWriter};
use crate::history::reader::StoredCommit;

/// These are the columns. The connection is -1 if it is not known.
const FIRST_SEQ: usize = 0;
const TIME: usize = 1;
const SEGMENT: usize = 2;
const OFFSET: usize = 3;
const GTID_NUMBER: usize = 4;
const HAS_GTID: usize = 5;
const CONNECTION: usize = 6;
const FACTS: usize = 7;

pub fn shares_segment(a: &LogPoint, b: &LogPoint) -> bool {
    a.position.file == b.position.file && (Arc::ptr_eq(&a.run, &b.run) || a.run == b.run)
}

pub fn encode_log(commits: &[StoredCommit], statements: &[PackedStatement], out: &mut Vec<u8>) {
    let mut segments: Vec<&LogPoint> = Vec::new();
    let mut rows = Vec::with_capacity(commits.len());
    for StoredCommit { first_seq, commit } in commits {
        if !segments.last().is_some_and(|last| shares_segment(last, &commit.place)) {
            segments.push(&commit.place);
        }
        let mut facts = [0; FACTS];
        facts[FIRST_SEQ] = first_seq.0;
        facts[TIME] = commit.time.0;
        facts[SEGMENT] = segments.len() as i64 - 1;
        facts[OFFSET] = commit.place.position.offset as i64;
        facts[GTID_NUMBER] = commit.place.number as i64;
        facts[HAS_GTID] = commit.has_gtid.into();
        facts[CONNECTION] = commit.connection_id.map_or(-1, i64::from);
        rows.push(facts);
    }
    out.put_size(rows.len());
    for fact in 0..FACTS {
        let mut before = 0;
        for facts in &rows {
            out.put_delta(facts[fact], before);
            before = facts[fact];
        }
    }
    out.put_size(segments.len());
    for place in segments {
        out.put_bytes(&encode_segment(place));
    }
    out.put_size(statements.len());
    let mut before = 0;
    for statement in statements {
        out.put_delta(statement.first.0, before);
        out.put_delta(statement.last.0, statement.first.0);
        out.put_bytes(statement.text.as_bytes());
        before = statement.last.0;
    }
}

fn encode_segment(place: &LogPoint) -> Vec<u8> {
    let mut out = Vec::new();
    out.put_bytes(place.position.file.as_bytes());
    out.push(place.run.first.is_some().into());
    if let Some(first) = &place.run.first {
        out.put_bytes(first.origin.prefix().as_bytes());
        out.put_number(first.number);
    }
    out.push(place.run.executed.is_some().into());
    if let Some(executed) = &place.run.executed {
        out.put_bytes(executed.to_string().as_bytes());
    }
    out
}

/// A set of GTIDs may be large, so it is parsed when it is first needed.
struct LazySegment {
    bytes: Vec<u8>,
    parsed: OnceCell<(Arc<str>, Arc<GtidRun>)>,
}

impl LazySegment {
    fn get(&self) -> Unpacked<&(Arc<str>, Arc<GtidRun>)> {
        if let Some(parsed) = self.parsed.get() {
            return Ok(parsed);
        }
        let mut reader = WireReader(&self.bytes);
        let file = reader.text()?.into();
        let mut run = GtidRun { executed: None, first: None };
        if reader.flag()? {
            let origin = GtidOrigin::from_prefix(reader.text()?).ok_or(Corrupt)?;
            run.first = Some(Gtid { origin, number: reader.number()? });
        }
        if reader.flag()? {
            run.executed = Some(GtidSet::parse(reader.text()?).ok_or(Corrupt)?);
        }
        Ok(self.parsed.get_or_init(|| (file, Arc::new(run))))
    }
}

pub struct LogBlock {
    rows: Vec<[i64; FACTS]>,
    segments: Vec<LazySegment>,
    pub statements: Vec<PackedStatement>,
    pub memory: usize,
}

impl LogBlock {
    pub fn read(bytes: &[u8]) -> Unpacked<Self> {
        let mut reader = WireReader(bytes);
        let mut rows = vec![[0; FACTS]; reader.count()?];
        for fact in 0..FACTS {
            let mut before = 0;
            for facts in &mut rows {
                before = reader.delta(before)?;
                facts[fact] = before;
            }
        }
        let segments =
            reader.list(|reader| Ok(LazySegment { bytes: reader.bytes()?.to_vec(), parsed: OnceCell::new() }))?;
        let mut before = 0;
        let statements = reader.list(|reader| {
            let first = reader.delta(before)?;
            before = reader.delta(first)?;
            Ok(PackedStatement { first: Seq(first), last: Seq(before), text: reader.text()?.into() })
        })?;
        let memory = 2 * bytes.len() + size_of_val(&rows[..]) + 200;
        Ok(Self { rows, segments, statements, memory })
    }

    pub fn commit_count(&self) -> usize {
        self.rows.len()
    }

    /// The number of transactions that begin at or before the seq.
    pub fn begun_by(&self, seq: Seq) -> usize {
        self.rows.partition_point(|facts| facts[FIRST_SEQ] <= seq.0)
    }

    pub fn first_seq(&self, index: usize) -> Option<Seq> {
        self.rows.get(index).map(|facts| Seq(facts[FIRST_SEQ]))
    }

    pub fn commit(&self, index: usize) -> Unpacked<StoredCommit> {
        let facts = self.rows.get(index).ok_or(Corrupt)?;
        let (file, run) = self.segments.get(facts[SEGMENT] as usize).ok_or(Corrupt)?.get()?;
        let place = LogPoint {
            position: Position { file: file.clone(), offset: facts[OFFSET] as u64 },
            run: run.clone(),
            number: facts[GTID_NUMBER] as u64,
        };
        let commit = Commit {
            place,
            time: Time(facts[TIME]),
            has_gtid: facts[HAS_GTID] != 0,
            connection_id: facts[CONNECTION].try_into().ok(),
        };
        Ok(StoredCommit { first_seq: Seq(facts[FIRST_SEQ]), commit })
    }
}
