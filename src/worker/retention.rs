//! Runs the engine's pruning in the worker's transactions, and catches its errors so that capture goes on.

use engine::history::SourceId;
use engine::upkeep::prune;
use model::error::Error;

use super::settings;
use crate::ffi::datum::parse_ago;
use crate::ffi::statement::catching;
use crate::ffi::transaction;
use crate::storage::{PostgresUpkeep, sources};

const LOCK_NOT_AVAILABLE: &str = "55P03";

pub struct Retention {
    source: SourceId,
    /// This is the option `retention`, if it is set and valid.
    interval: Option<String>,
    /// This is why the option cannot be applied. An earlier version may have accepted it.
    option_error: Option<Error>,
}

impl Retention {
    /// It must be called within a transaction.
    pub fn new(source: SourceId, interval: Option<String>) -> Self {
        let option_error = interval.as_deref().and_then(|text| settings::period("retention", text).err());
        Self { source, interval: interval.filter(|_| option_error.is_none()), option_error }
    }

    /// Says whether more is left to free, or why the history is not being pruned.
    pub fn step(&self, applies_interval: bool) -> Result<bool, String> {
        let outcome = match catching(|| self.prune(applies_interval)) {
            Ok(outcome) => outcome.map_err(|error| error.to_string()),
            Err(raised) if raised.sqlstate == LOCK_NOT_AVAILABLE => Ok(false),
            Err(raised) => Err(format!("Postgres error {}: {}", raised.sqlstate, raised.message)),
        };
        // A step that failed has left its transaction open.
        transaction::abort();
        match (outcome, &self.option_error) {
            (Ok(false), Some(error)) => Err(error.to_string()),
            (outcome, _) => outcome,
        }
    }

    /// The horizon commits first, so that its lock is held only briefly.
    fn prune(&self, applies_interval: bool) -> Result<bool, Error> {
        let mut upkeep = PostgresUpkeep(self.source);
        transaction::begin();
        let source = sources::open(self.source)?;
        let before = self.interval.as_deref().filter(|_| applies_interval).and_then(parse_ago);
        prune::apply_retention(&source, &mut upkeep, before)?;
        transaction::commit();

        transaction::begin();
        let has_more = prune::free(&*source.history, &mut upkeep, prune::STEP)?;
        transaction::commit();
        Ok(has_more)
    }
}
