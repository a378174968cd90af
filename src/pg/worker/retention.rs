//! Moves the horizon as the option `retention` says, and frees what lies before it, a little at a time.

use std::time::{Duration, Instant};

use crate::model::change::Seq;
use crate::model::position::Time;
use crate::pg::fault::Result;
use crate::pg::ffi::datum::{Cell, parse_ago};
use crate::pg::ffi::{process, spi};
use crate::pg::read::moment::{Found, Target};
use crate::pg::store::SourceId;

const LOOK_EVERY: Duration = Duration::from_secs(5);

pub struct Retention {
    source: SourceId,
    interval: Option<String>,
    /// `None` while there may be more to free.
    rested: Option<Instant>,
}

impl Retention {
    pub fn new(source: SourceId, interval: Option<String>) -> Self {
        Self { source, interval, rested: None }
    }

    pub fn look_again(&mut self) {
        self.rested = None;
    }

    pub fn is_due(&self) -> bool {
        self.rested.is_none_or(|rested| rested.elapsed() >= LOOK_EVERY)
    }

    fn last_before(&self, time: Time) -> Result<Option<Seq>> {
        Ok(match Target::time(time).find(&self.source.source()?)? {
            Found::At(seq) => Some(seq),
            Found::NotReached => Some(self.source.watermark()?.seq),
            Found::BeforeStart => None,
        })
    }

    /// In transactions of its own. Not while a copy runs, which needs to see the keys that were deleted under it.
    pub fn step(&mut self) {
        let source = Cell::Int(self.source.0);
        process::begin();
        let time = self.interval.as_deref().filter(|_| self.rested.is_some()).and_then(parse_ago);
        let seq = time.and_then(|time| self.last_before(time).ok()?).unwrap_or_default();
        spi::query("SELECT mysql_cdc._give_up($1, $2, false)", &[source.clone(), Cell::BigInt(seq.0)]);
        process::commit();
        process::begin();
        let more = spi::text("SELECT mysql_cdc._free($1)::text", &[source]).is_some_and(|more| more == "true");
        process::commit();
        self.rested = (!more).then(Instant::now);
    }
}
