//! Finds a binlog file by bisection, and a place in a file by reading it.

use binlog::events::Transaction;
use model::error::Result;
use model::position::{Position, Time};
use model::resume_point::ResumePoint;

use super::follow::BinlogStream;
use super::server::BinlogServer;

/// This is a resume point with the last time that is known to be logged at or before it.
#[derive(Clone)]
pub struct TimedResumePoint {
    pub resume_point: ResumePoint,
    pub time: Time,
}

impl TimedResumePoint {
    /// Returns where a stream stands, with the time of its file's creation.
    pub fn of(stream: &BinlogStream) -> Self {
        Self { resume_point: stream.resume_point().clone(), time: file_created(stream.resume_point()) }
    }
}

pub fn file_created(resume_point: &ResumePoint) -> Time {
    Time::from_seconds(resume_point.fingerprint.file_created.unwrap_or(0))
}

/// Opens a scan at the top of the last file that is `early_enough`, as all files before such a one must be.
pub fn scan_last_file(
    server: &mut BinlogServer,
    files: &[Position],
    early_enough: impl Fn(&ResumePoint) -> bool,
) -> Result<Option<BinlogStream>> {
    let mut found = None;
    let mut candidates = files;
    while let Some((earlier, [middle, later @ ..])) = candidates.split_at_checked(candidates.len() / 2) {
        if early_enough(BinlogStream::scan_file(server, middle)?.resume_point()) {
            found = Some(middle);
            candidates = later;
        } else {
            candidates = earlier;
        }
    }
    // Each scan evicts the one before, so none can be kept.
    found.map(|file| BinlogStream::scan_file(server, file)).transpose()
}

/// Reads on, and returns the last resume point that is not beyond `limit`, nor after a transaction that is `too_late`.
/// The server's list of `files` orders positions of different series. A file that the list lacks is the newest.
pub fn read_until(
    stream: &mut BinlogStream,
    limit: &Position,
    files: &[Position],
    mut too_late: impl FnMut(&Transaction) -> bool,
) -> Result<TimedResumePoint> {
    let rank = |position: &Position| files.iter().position(|file| file.file == position.file).unwrap_or(usize::MAX);
    let against_limit = |position: &Position| {
        if position.series() == limit.series() { position.cmp(limit) } else { rank(position).cmp(&rank(limit)) }
    };
    let mut last = TimedResumePoint::of(stream);
    while against_limit(&last.resume_point.position).is_lt() {
        let time = match stream.next_event()? {
            Some(transaction) if too_late(&transaction) => break,
            Some(transaction) => transaction.time,
            None => last.time,
        };
        let reached = stream.resume_point();
        if against_limit(&reached.position).is_gt() {
            break;
        }
        if reached.position != last.resume_point.position {
            last = TimedResumePoint { resume_point: reached.clone(), time };
        }
    }
    Ok(last)
}
