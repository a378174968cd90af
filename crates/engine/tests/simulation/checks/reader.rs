//! A user who reads the history, with the model at hand.

use engine::query::{FixedMoment, Source, TableAt, names};
use fastrand::Rng;
use model::error::{ErrorCode, Result};
use model::moment::Moment;

use super::knowledge::Knowledge;
use crate::mysql::database::DATABASE;
use crate::mysql::events::SERVER_UUID;
use crate::mysql::server::ModelServer;
use crate::tally::SimulationTally;

pub struct ModelReader<'a> {
    pub source: Source,
    pub server: &'a ModelServer,
    pub knowledge: &'a Knowledge,
    pub tally: &'a SimulationTally,
}

/// Returns `None` for a refusal. Any other error is a failure.
#[track_caller]
pub fn unless_refused<T>(result: Result<T>) -> Option<T> {
    match result {
        Ok(answer) => Some(answer),
        Err(error) if error.code == ErrorCode::Refused => {
            trace!("refused: {error}");
            None
        }
        Err(error) => panic!("{error}"),
    }
}

impl ModelReader<'_> {
    /// The last moment that capture has committed.
    pub fn reached(&self) -> usize {
        self.server.moment_at(&self.source.history.progress().unwrap().resume_point.position)
    }

    /// Most often this is a moment that is kept, and sometimes one just outside.
    pub fn any_moment(&self, dice: &mut Rng) -> usize {
        let last = self.server.now().min(self.reached() + 1);
        dice.usize(self.knowledge.earliest.saturating_sub(1).min(last)..=last)
    }

    pub fn by_position(&self, moment: usize) -> FixedMoment {
        self.parse(&self.server.log[moment].end.to_string())
    }

    /// Names the moment by its position, its time or its GTID, or as `latest`.
    pub fn by_any_name(&self, moment: usize, dice: &mut Rng) -> FixedMoment {
        let entry = &self.server.log[moment];
        // The top of a file shares its GTIDs with the entry before it, and a crash may have made their rows differ.
        let has_own_gtid = self.server.log[moment..].iter().take(2).all(|entry| !entry.begins_file());
        match dice.u8(..4) {
            0 => FixedMoment::at_time(entry.time, &*self.source.caller),
            1 if has_own_gtid => self.parse(&format!("{SERVER_UUID}:{}", entry.gtids)),
            2 if moment == self.reached() => FixedMoment::latest(),
            _ => self.by_position(moment),
        }
    }

    fn parse(&self, text: &str) -> FixedMoment {
        let moment = FixedMoment::parse(text, &*self.source.caller).unwrap();
        assert!(!matches!(moment.moment, Moment::Clock(_)), "{text} was taken for a time");
        moment
    }

    /// Returns `None` if the table is refused, or is rightly said not to exist.
    pub fn find(&self, name: &str, moment: usize, named: &FixedMoment) -> Option<TableAt> {
        let exists = self.server.log[moment].database.named(name).is_some();
        match TableAt::find(&self.source, &names::parse(&format!("{DATABASE}.{name}")).unwrap(), named) {
            Err(error) if error.code == ErrorCode::NoTable => {
                assert!(!exists, "{name} existed at moment {moment}, and the engine says: {error}");
                None
            }
            found => {
                assert!(exists || found.is_err(), "{name} is answered at moment {moment}, where it did not exist");
                unless_refused(found)
            }
        }
    }
}
