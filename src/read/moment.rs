//! From the way a user names a moment to the `Seq` that ends a transaction.

use std::time::{Duration, Instant};

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::gtid::GtidSet;
use model::moment::{Moment, as_postgres_reads_it};
use model::position::{Position, Time};
use model::progress::{Commit, HistoryPoint, Progress};

use super::refuse;
use crate::ffi::datum::{parse_ago, parse_time, show_time};
use crate::ffi::{process, settings};
use crate::registry::WorkerSlot;
use crate::storage::SourceId;
use crate::storage::commit_log::CommitLog;
use crate::storage::meta::Source;

const FORMS: &str = "A moment is a timestamp, an interval such as '10 minutes ago', a seq, a binlog position such as \
                     'binlog.000007:1234', a GTID, 'before <seq or GTID>', 'earliest' or 'latest'.";

/// A moment whose clock time, if it has one, is fixed.
#[derive(Clone, Debug)]
pub struct FixedMoment {
    pub text: String,
    pub moment: Moment,
    pub time: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    At(Seq),
    BeforeStart,
    NotReached,
}

impl FixedMoment {
    pub fn parse(text: &str) -> Result<Self> {
        let invalid =
            |why: String| Error::new(ErrorCode::BadArgument, format!("invalid moment \"{text}\""), why, FORMS);
        let moment = Moment::parse(text).map_err(|why| invalid(format!("The trouble is that {why}.")))?;
        let time = match &moment {
            Moment::Clock(clock)
                if clock.contains(':') && clock.chars().all(|c| c.is_ascii_digit() || ":.".contains(c)) =>
            {
                return Err(invalid(format!(
                    "It could be a time of day or an interval: write 'today {clock}' or '{clock} ago'."
                )));
            }
            Moment::Clock(clock) => {
                let read = |text: &str| parse_time(text).or_else(|| parse_ago(text));
                let time = read(clock).or_else(|| read(&as_postgres_reads_it(clock)));
                Some(time.ok_or_else(|| invalid("It is neither a timestamp nor an interval.".into()))?)
            }
            _ => None,
        };
        Ok(Self { text: time.map_or_else(|| text.trim().to_owned(), show_time), moment, time })
    }

    pub fn time(time: Time) -> Self {
        let text = show_time(time);
        Self { moment: Moment::Clock(text.clone()), text, time: Some(time) }
    }

    pub fn seq(seq: Seq) -> Self {
        Self { text: seq.to_string(), moment: Moment::Seq(seq.0), time: None }
    }

    /// Written so that a time means the same in any session, at any time.
    pub fn fixed(&self) -> String {
        let time = self.time.and_then(|time| chrono::DateTime::from_timestamp_micros(time.0));
        time.map_or_else(|| self.text.clone(), |time| time.to_rfc3339())
    }

    /// Waits for capture to reach it, for as long as there is a chance.
    pub fn await_in(&self, source: &Source, patience: Duration) -> Result<Found> {
        let (started, mut asked) = (Instant::now(), false);
        loop {
            let found = self.find(source)?;
            if found != Found::NotReached || started.elapsed() >= patience {
                return Ok(found);
            }
            if !std::mem::replace(&mut asked, true)
                && !process::is_standby()
                && WorkerSlot::here(source.id).served().is_some()
            {
                WorkerSlot::here(source.id).request();
            }
            process::sleep(poll_interval(started), None);
        }
    }

    /// Refuses a moment outside the history.
    pub fn resolve(&self, source: &Source) -> Result<Seq> {
        let found = self.await_in(source, settings::wait())?;
        self.require_clear(source)?;
        self.settle(source, found)
    }

    /// Refuses a time at which the source's commits could not be dated.
    pub fn require_clear(&self, source: &Source) -> Result<()> {
        let Some(time) = self.time else { return Ok(()) };
        let Some((start, end)) = source.id.progress()?.unclear_times.around(time) else { return Ok(()) };
        let end = end.min(source.id.watermark()?.clock);
        refuse(Error::new(
            ErrorCode::Refused,
            format!("source \"{}\" cannot tell which commits lie before {}", source.name, self.text),
            format!(
                "MySQL's clock jumped, so its commits from {} to {} have no true time.",
                show_time(start),
                show_time(end)
            ),
            "Name the moment by seq, binlog position or GTID, or choose a time outside that period.",
        ))
    }

    pub fn settle(&self, source: &Source, found: Found) -> Result<Seq> {
        let (fault, nearest) = match found {
            Found::At(seq) => return Ok(seq),
            Found::BeforeStart => (self.before_start(source), source.horizon),
            Found::NotReached => (self.not_reached(source)?, source.id.watermark()?.seq),
        };
        refuse(fault).map(|()| nearest)
    }

    pub fn before_start(&self, source: &Source) -> Error {
        let detail =
            if source.horizon > Seq(0) { "The history before that was pruned." } else { "Capture started after that." };
        let hint = format!("The earliest moment is {}.", describe(source.id, source.horizon));
        Error::new(
            ErrorCode::Refused,
            format!("source \"{}\" has no history at {}", source.name, self.text),
            detail,
            hint,
        )
    }

    pub fn not_reached(&self, source: &Source) -> Result<Error> {
        let (watermark, progress) = (source.id.watermark()?, source.id.progress()?);
        let state = match source {
            _ if progress.stopped.is_some() => "The source's stop_at lies before it.",
            Source { failure: Some(_), .. } => "The source has failed.",
            Source { paused: true, .. } => "The source is paused.",
            _ => "It lies in the future, or capture is behind.",
        };
        let detail = format!(
            "{state} The history reaches {}, at {}.",
            progress.watermark().position,
            show_time(watermark.clock)
        );
        let hint = "The nearest moment is 'latest'. See mysql_cdc.capture_health(), or raise mysql_cdc.wait.";
        Ok(Error::new(
            ErrorCode::Refused,
            format!("source \"{}\" has not reached {}", source.name, self.text),
            detail,
            hint,
        ))
    }

    pub fn find(&self, source: &Source) -> Result<Found> {
        let watermark = source.id.watermark()?;
        let last = watermark.seq;
        let commit_log = || CommitLog::open(source.id);
        let found = match (&self.moment, self.time) {
            _ if last == Seq::NONE => Found::NotReached,
            (_, Some(time)) if time >= watermark.clock => Found::NotReached,
            (_, Some(time)) => Found::At(last_before(&mut commit_log(), Seq(0), last, |commit| commit.time > time)),
            (Moment::Latest, _) => Found::At(source.id.last_in_snapshot().unwrap_or(source.horizon)),
            (Moment::Earliest | Moment::Seq(0) | Moment::Clock(_), _) => Found::At(source.horizon),
            (Moment::BeforeSeq(1), _) => Found::At(Seq(0)),
            (&(Moment::Seq(seq) | Moment::BeforeSeq(seq)), _) if Seq(seq) > last => Found::NotReached,
            (&Moment::Seq(seq), _) => {
                Found::At(commit_log().following(Seq(seq)).map_or(last, |next| next.previous().min(last)))
            }
            (&Moment::BeforeSeq(seq), _) => {
                Found::At(commit_log().holding(Seq(seq)).map_or(Seq::NONE, |(first, _)| first.previous()))
            }
            (Moment::Position(position), _) => self.by_position(source, position)?,
            (Moment::Gtids(gtids), _) => self.by_gtids(source, gtids, false)?,
            (Moment::BeforeGtids(gtids), _) => self.by_gtids(source, gtids, true)?,
        };
        Ok(if matches!(found, Found::At(seq) if seq < source.horizon) { Found::BeforeStart } else { found })
    }

    fn by_position(&self, source: &Source, position: &Position) -> Result<Found> {
        let progress = source.id.progress()?;
        let epochs = epochs(&progress);
        let alike = |mark: &HistoryPoint| mark.position.series() == position.series();
        let mut found = Vec::new();
        for (index, (first, last)) in
            epochs.iter().enumerate().filter(|(_, (first, _))| alike(first) && first.position <= *position)
        {
            let next = epochs.get(index + 1).map(|(next, _)| next);
            if *position <= last.position {
                let beyond = |commit: &Commit| commit.place.position > *position;
                found.push(Found::At(last_before(&mut CommitLog::open(source.id), first.seq.next(), last.seq, beyond)));
            } else if let Some(next) = next
                .filter(|next| alike(next) && *position < next.position && progress.gap_at(last.seq.next()).is_some())
            {
                found.push(Found::At(next.seq.previous()));
            } else if next.is_none() {
                found.push(Found::NotReached);
            }
        }
        if found.is_empty() && !epochs.iter().any(|(first, _)| alike(first)) {
            let detail = format!("The source's binlog is at {}.", progress.resume_point.position);
            return Err(Error::new(
                ErrorCode::BadArgument,
                format!("source \"{}\" has no file {}", source.name, position.file),
                detail,
                FORMS,
            ));
        }
        self.only(source, &found)
    }

    fn by_gtids(&self, source: &Source, gtids: &GtidSet, before: bool) -> Result<Found> {
        let progress = source.id.progress()?;
        let epochs = epochs(&progress);
        if epochs.iter().all(|(_, last)| last.gtids.is_none()) {
            let (message, hint) =
                (format!("source \"{}\" has no GTIDs", source.name), "Name the moment by time, seq or position.");
            return Err(Error::new(ErrorCode::BadArgument, message, "Its server logs none.", hint));
        }
        let has = |executed: &Option<GtidSet>| executed.as_ref().is_some_and(|executed| executed.contains_all(gtids));
        let mut found = Vec::new();
        for (index, (first, last)) in epochs.iter().enumerate() {
            // After a failover, a stretch's first mark is that of its first transaction.
            let previous = index.checked_sub(1).map(|index| &epochs[index].1);
            let start = previous.filter(|previous| progress.gap_at(previous.seq.next()).is_none()).unwrap_or(first);
            if has(&start.gtids) {
                if !before && start.gtids.as_ref() == Some(gtids) && std::ptr::eq(start, first) {
                    found.push(Found::At(first.seq));
                } else if previous.is_some_and(|previous| !has(&previous.gtids)) {
                    found.push(Found::At(first.seq.previous()));
                }
            } else if has(&last.gtids) {
                let mut commit_log = CommitLog::open(source.id);
                found.push(Found::At(
                    match commit_log.first(start.seq.next()..=last.seq, |commit| has(&commit.place.executed())) {
                        Some((own, commit)) if !before && commit.gtid().is_some_and(|gtid| gtids.contains(&gtid)) => {
                            commit_log.following(own).map_or(last.seq, |next| next.previous().min(last.seq))
                        }
                        Some((later, _)) => later.previous(),
                        None => last.seq,
                    },
                ));
            } else if index + 1 == epochs.len() {
                found.push(Found::NotReached);
            }
        }
        self.only(source, &found)
    }

    fn only(&self, source: &Source, found: &[Found]) -> Result<Found> {
        match found {
            [] => Ok(Found::BeforeStart),
            [only] => Ok(*only),
            _ => Err(Error::new(
                ErrorCode::BadArgument,
                format!("the moment {} is ambiguous", self.text),
                format!(
                    "Source \"{}\" has read more than one log, after a failover or a reset, and it fits several.",
                    source.name
                ),
                "Name the moment by time or by seq.",
            )),
        }
    }
}

/// The end of the last transaction up to `last` that is not `beyond`.
fn last_before(commit_log: &mut CommitLog, first: Seq, last: Seq, beyond: impl Fn(&Commit) -> bool) -> Seq {
    commit_log.first(first..=last, beyond).map_or(last, |(next, _)| next.previous())
}

/// Both ends of each stretch that readers see.
fn epochs(progress: &Progress) -> Vec<(HistoryPoint, HistoryPoint)> {
    let watermark = progress.watermark();
    let ends = progress.epochs.iter().filter_map(|epoch| {
        let last = epoch.last.clone().filter(|last| last.seq <= watermark.seq).unwrap_or_else(|| watermark.clone());
        Some((epoch.first.clone().filter(|first| first.seq <= watermark.seq)?, last))
    });
    ends.collect()
}

/// Short at first, for a caller who is about to be answered.
pub fn poll_interval(started: Instant) -> Duration {
    (started.elapsed() / 20).clamp(Duration::from_millis(1), Duration::from_millis(20))
}

/// As a user can give it, with its time.
pub fn describe(source: SourceId, moment: Seq) -> String {
    match CommitLog::open(source).holding(moment) {
        Some((_, commit)) => format!("{moment} ({})", show_time(commit.time)),
        None => moment.to_string(),
    }
}
