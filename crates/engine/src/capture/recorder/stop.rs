//! The option `stop_at`, and how each of its forms compares with a place in the log.

use model::gtid::GtidSet;
use model::position::{Position, Time};
use model::progress::{Commit, HistoryPoint, Progress};

/// The last moment that readers are to see.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StopAt {
    Position(Position),
    Time(Time),
    After(GtidSet),
    Before(GtidSet),
}

impl StopAt {
    /// Whether the transaction lies beyond the stop.
    pub(super) fn excludes(&self, commit: &Commit) -> bool {
        let has_executed = |gtids| commit.place.executed().is_some_and(|executed| executed.contains_all(gtids));
        match self {
            Self::Position(last) => is_beyond(&commit.place.position, last),
            Self::Time(last) => commit.time > *last,
            Self::Before(gtids) => has_executed(gtids),
            Self::After(gtids) => {
                let is_one_of_them = commit.gtid().is_some_and(|own| gtids.contains(&own));
                !is_one_of_them && has_executed(gtids)
            }
        }
    }

    /// Whether the last checkpoint lies beyond the stop.
    pub(super) fn is_passed_by(&self, progress: &Progress) -> bool {
        let resume_point = &progress.resume_point;
        match self {
            Self::Position(last) => is_beyond(&resume_point.position, last),
            Self::Time(last) => progress.clock > *last,
            Self::After(gtids) | Self::Before(gtids) => {
                resume_point.gtids.as_ref().is_some_and(|executed| executed.contains_all(gtids))
            }
        }
    }

    pub(super) fn is_exactly_at(&self, position: &Position) -> bool {
        matches!(self, Self::Position(last) if last == position)
    }

    /// Moves the end of the history on to the stop itself. The caller knows that no transaction lies between the two.
    pub(super) fn extend(&self, end: &mut HistoryPoint) {
        match self {
            Self::Position(last) => end.position = last.clone(),
            Self::Time(last) => end.clock = Time(last.0 + 1),
            Self::After(gtids) => end.gtids.get_or_insert_default().insert_all(gtids),
            Self::Before(_) => {}
        }
    }
}

fn is_beyond(position: &Position, last: &Position) -> bool {
    position.has_reached(last) && position != last
}
