//! From the way a user names a moment to the seq that ends a transaction.

use std::time::Duration;

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::moment::{Moment, as_postgres_reads_it};
use model::position::Time;

use super::locate::{self, FORMS, Located};
use super::source::{Caller, Source};

/// A moment whose time on the clock, if it has one, no longer depends on when or by whom it is read.
#[derive(Clone, Debug)]
pub struct FixedMoment {
    /// Messages show the moment as this.
    pub text: String,
    pub moment: Moment,
    pub time: Option<Time>,
}

impl FixedMoment {
    pub fn parse(text: &str, caller: &dyn Caller) -> Result<Self> {
        let invalid = |why| Error::new(ErrorCode::BadArgument, format!("invalid moment \"{text}\""), why, FORMS);
        let moment = Moment::parse(text).map_err(|why| invalid(format!("The trouble is that {why}.")))?;
        let Moment::Clock(clock) = &moment else {
            return Ok(Self { text: text.trim().to_owned(), moment, time: None });
        };
        let time = read_clock(clock, caller).map_err(invalid)?;
        Ok(Self { text: caller.show_time(time), moment, time: Some(time) })
    }

    pub fn at_time(time: Time, caller: &dyn Caller) -> Self {
        let text = caller.show_time(time);
        Self { moment: Moment::Clock(text.clone()), text, time: Some(time) }
    }

    pub fn latest() -> Self {
        Self { text: "latest".into(), moment: Moment::Latest, time: None }
    }

    /// The moment as a text that means the same in any session, at any time.
    pub fn fixed(&self) -> String {
        let time = self.time.and_then(|time| chrono::DateTime::from_timestamp_micros(time.0));
        time.map_or_else(|| self.text.clone(), |time| time.to_rfc3339())
    }

    /// Waits for capture to reach the moment, and refuses one that lies outside the history.
    pub fn resolve(&self, source: &Source) -> Result<Seq> {
        let located = self.await_in(source, source.caller.wait_limit())?;
        self.require_datable(source)?;
        self.seq_or_refusal(source, located)
    }

    /// Says where the moment lies in the history as it stands.
    pub fn locate(&self, source: &Source) -> Result<Located> {
        let watermark = source.history.watermark()?;
        let last = watermark.seq;
        let located = match (&self.moment, self.time) {
            _ if last == Seq::NONE => Located::NotReached,
            (_, Some(time)) => locate::by_time(source, time, watermark),
            (Moment::Latest, _) => Located::At(source.history.end_in_snapshot().unwrap_or(source.horizon())),
            (Moment::Earliest | Moment::Seq(0) | Moment::Clock(_), _) => Located::At(source.horizon()),
            (&Moment::Seq(seq), _) => locate::after_seq(source, Seq(seq), last),
            (&Moment::BeforeSeq(seq), _) => locate::before_seq(source, Seq(seq), last),
            (Moment::Position(position), _) => locate::by_position(source, position, &self.text)?,
            (Moment::Gtids(gtids), _) => locate::by_gtids(source, gtids, locate::Edge::After, &self.text)?,
            (Moment::BeforeGtids(gtids), _) => locate::by_gtids(source, gtids, locate::Edge::Before, &self.text)?,
        };
        Ok(match located {
            Located::At(seq) if seq < source.horizon() => Located::BeforeStart,
            located => located,
        })
    }

    /// Like [`Self::locate`], but waits for a moment that capture has not reached.
    pub fn await_in(&self, source: &Source, timeout: Duration) -> Result<Located> {
        let mut located = Ok(Located::NotReached);
        source.history.wait_until(timeout, &mut || {
            located = self.locate(source);
            !matches!(located, Ok(Located::NotReached))
        });
        located
    }

    /// Refuses a time at which the source's commits could not be dated.
    pub fn require_datable(&self, source: &Source) -> Result<()> {
        let Some(time) = self.time else { return Ok(()) };
        let Some((start, end)) = source.history.progress()?.unclear_times.around(time) else { return Ok(()) };
        let start = source.caller.show_time(start);
        let end = source.caller.show_time(end.min(source.history.watermark()?.clock));
        source.refuse(Error::new(
            ErrorCode::Refused,
            format!("source \"{}\" cannot tell which commits lie before {}", source.name(), self.text),
            format!("MySQL's clock jumped, so its commits from {start} to {end} have no true time."),
            "Name the moment by seq, binlog position or GTID, or choose a time outside that period.",
        ))
    }

    /// A caller who does not want exactness gets the nearest moment in place of a refusal.
    pub fn seq_or_refusal(&self, source: &Source, located: Located) -> Result<Seq> {
        match located {
            Located::At(seq) => Ok(seq),
            Located::BeforeStart => {
                source.refuse(source.no_history_at(&self.text))?;
                Ok(source.horizon())
            }
            Located::NotReached => {
                source.refuse(self.not_reached(source)?)?;
                Ok(source.history.watermark()?.seq)
            }
        }
    }

    /// The refusal of a moment that lies beyond the watermark.
    pub fn not_reached(&self, source: &Source) -> Result<Error> {
        let clock = source.caller.show_time(source.history.watermark()?.clock);
        let progress = source.history.progress()?;
        let cause = if progress.stopped.is_some() {
            "The source's stop_at lies before it."
        } else if source.state.failure.is_some() {
            "The source has failed."
        } else if source.state.paused {
            "The source is paused."
        } else {
            "It lies in the future, or capture is behind."
        };
        Ok(Error::new(
            ErrorCode::Refused,
            format!("source \"{}\" has not reached {}", source.name(), self.text),
            format!("{cause} The history reaches {}, at {clock}.", progress.watermark().position),
            "The nearest moment is 'latest'. See mysql_cdc.capture_health(), or raise mysql_cdc.wait.",
        ))
    }
}

/// Reads a timestamp or an interval. The error is a sentence that says why it is neither.
fn read_clock(text: &str, caller: &dyn Caller) -> std::result::Result<Time, String> {
    let is_bare_time = text.contains(':') && text.chars().all(|c| c.is_ascii_digit() || ":.".contains(c));
    if is_bare_time {
        return Err(format!("It could be a time of day or an interval: write 'today {text}' or '{text} ago'."));
    }
    let read = |text: &str| caller.parse_time(text).or_else(|| caller.parse_ago(text));
    let time = read(text).or_else(|| read(&as_postgres_reads_it(text)));
    time.ok_or_else(|| "It is neither a timestamp nor an interval.".into())
}
