//! Moves the horizon as the option `retention` says, and frees what lies before it, a little at a time.
//!
//! It is housekeeping. When it fails, health says so, it is tried again later, and capture goes on meanwhile.

use std::time::{Duration, Instant};

use model::change::Seq;
use model::error::Result;
use model::position::Time;

use super::settings;
use crate::ffi::datum::{Cell, parse_ago};
use crate::ffi::statement::catching;
use crate::ffi::{spi, transaction};
use crate::read::moment::{FixedMoment, Found};
use crate::storage::SourceId;

const LOOK_EVERY: Duration = Duration::from_secs(5);
const LOCK_NOT_AVAILABLE: &str = "55P03";

pub struct Retention {
    source: SourceId,
    interval: Option<String>,
    /// When the interval was last applied.
    looked: Instant,
    may_have_more: bool,
    /// Why the option cannot be applied. An earlier version may have accepted it.
    option_error: Option<String>,
    /// Why the last step failed.
    error: Option<String>,
}

impl Retention {
    /// Must be called within a transaction.
    pub fn new(source: SourceId, interval: Option<String>) -> Self {
        let option_error = interval.as_deref().and_then(|text| settings::period("retention", text).err());
        Self {
            source,
            interval: interval.filter(|_| option_error.is_none()),
            looked: Instant::now(),
            may_have_more: true,
            option_error: option_error.map(|error| error.to_string()),
            error: None,
        }
    }

    pub fn look_again(&mut self) {
        self.may_have_more = true;
    }

    pub fn is_due(&self) -> bool {
        self.may_have_more || self.looked.elapsed() >= LOOK_EVERY
    }

    pub fn trouble(&self) -> Option<&str> {
        self.error.as_deref().or(self.option_error.as_deref())
    }

    fn last_before(&self, time: Time) -> Result<Option<Seq>> {
        Ok(match FixedMoment::time(time).find(&self.source.source()?)? {
            Found::At(seq) => Some(seq),
            Found::NotReached => Some(self.source.watermark()?.seq),
            Found::BeforeStart => None,
        })
    }

    /// In transactions of its own. Not while a copy runs, which needs to see the keys that were deleted under it.
    pub fn step(&mut self) {
        let applies_interval = self.looked.elapsed() >= LOOK_EVERY;
        if applies_interval {
            self.looked = Instant::now();
        }
        let outcome = catching(|| self.prune(applies_interval));
        self.may_have_more = outcome.as_ref().is_ok_and(|has_more| *has_more);
        if outcome.is_err() {
            transaction::abort();
        }
        let failure = outcome.err().filter(|raised| raised.sqlstate != LOCK_NOT_AVAILABLE);
        self.error = failure.map(|raised| format!("Postgres error {}: {}", raised.sqlstate, raised.message));
    }

    /// Returns whether more is left to free.
    fn prune(&self, applies_interval: bool) -> bool {
        let source = Cell::Int(self.source.0);
        transaction::begin();
        let time = self.interval.as_deref().filter(|_| applies_interval).and_then(parse_ago);
        let seq = time.and_then(|time| self.last_before(time).ok()?).unwrap_or_default();
        spi::query("SELECT mysql_cdc._give_up($1, $2, false)", &[source.clone(), Cell::BigInt(seq.0)]);
        transaction::commit();
        transaction::begin();
        let has_more = spi::text("SELECT mysql_cdc._free($1)::text", &[source]).is_some_and(|more| more == "true");
        transaction::commit();
        has_more
    }
}
