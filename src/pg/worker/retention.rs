//! Moves the horizon as the option `retention` says, and frees what lies before it, a little at a time.

use std::time::{Duration, Instant};

use crate::model::change::Seq;
use crate::model::position::Time;
use crate::pg::fault::Result;
use crate::pg::ffi::datum::{Cell, parse_ago};
use crate::pg::ffi::{spi, transaction};
use crate::pg::read::moment::{Found, Target};
use crate::pg::store::SourceId;

const LOOK_EVERY: Duration = Duration::from_secs(5);

pub struct Retention {
    source: SourceId,
    interval: Option<String>,
    /// When the interval was last applied.
    looked: Instant,
    may_have_more: bool,
}

impl Retention {
    pub fn new(source: SourceId, interval: Option<String>) -> Self {
        Self { source, interval, looked: Instant::now(), may_have_more: true }
    }

    pub fn look_again(&mut self) {
        self.may_have_more = true;
    }

    pub fn is_due(&self) -> bool {
        self.may_have_more || self.looked.elapsed() >= LOOK_EVERY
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
        transaction::begin();
        let mut time = None;
        if self.looked.elapsed() >= LOOK_EVERY {
            (time, self.looked) = (self.interval.as_deref().and_then(parse_ago), Instant::now());
        }
        let seq = time.and_then(|time| self.last_before(time).ok()?).unwrap_or_default();
        spi::query("SELECT mysql_cdc._give_up($1, $2, false)", &[source.clone(), Cell::BigInt(seq.0)]);
        transaction::commit();
        transaction::begin();
        self.may_have_more =
            spi::text("SELECT mysql_cdc._free($1)::text", &[source]).is_some_and(|more| more == "true");
        transaction::commit();
    }
}
