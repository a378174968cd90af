//! Places in one server's binlog, and times on its clock.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Two times that should agree may differ by this much before a clock is taken to have jumped.
pub const CLOCK_TOLERANCE: Duration = Duration::from_secs(2);

/// A time counts microseconds since 1970, in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub i64);

impl Time {
    pub const MAX: Self = Self(i64::MAX);

    pub fn from_seconds(seconds: u32) -> Self {
        Self(i64::from(seconds) * 1_000_000)
    }

    /// Returns how much later this time is than the other, or zero if it is not later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

/// Positions are ordered by the number that ends the file's name, which outgrows its six digits, and then by offset.
///
/// The order means something only within one [series](Self::series). A server that is restarted with another base
/// name for its binlog numbers the files from 1 again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub file: Arc<str>,
    pub offset: u64,
}

impl Position {
    pub fn new(file: &str, offset: u64) -> Self {
        Self { file: file.into(), offset }
    }

    /// Reads `binlog.000007:1234`.
    pub fn parse(text: &str) -> Option<Self> {
        let (file, offset) = text.rsplit_once(':')?;
        let position = Self::new(file.trim_end(), offset.trim_start().parse().ok()?);
        position.file_number().is_some().then_some(position)
    }

    /// Returns the name that all files of this log share.
    pub fn series(&self) -> &str {
        self.file.rsplit_once('.').map_or(&self.file, |(series, _)| series)
    }

    /// Whether a reader at this position has come as far as one that the server reported. A position in another
    /// series lies ahead, since the server reports only the series that it writes now.
    pub fn has_reached(&self, reported: &Self) -> bool {
        self.series() == reported.series() && self >= reported
    }

    pub fn file_number(&self) -> Option<u64> {
        let (_, number) = self.file.rsplit_once('.')?;
        number.parse().ok()
    }
}

impl Ord for Position {
    fn cmp(&self, other: &Self) -> Ordering {
        if self.file == other.file {
            return self.offset.cmp(&other.offset);
        }
        (self.file_number(), &self.file).cmp(&(other.file_number(), &other.file))
    }
}

impl PartialOrd for Position {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.offset)
    }
}
