//! A redaction whose transaction stays open while capture and pruning go on.

use std::ops::ControlFlow;

use engine::history::{Direction, SeqRange};
use engine::query::{Source, names};
use engine::upkeep::redact::redact;
use fastrand::Rng;
use model::change::Seq;
use model::error::ErrorCode;

use super::reader::ModelReader;
use super::rows::{decode, is_redacted, key_argument};
use crate::mysql::database::{DATABASE, TOKEN};
use crate::store::SimulatedUpkeep;

pub struct OpenRedaction {
    upkeep: SimulatedUpkeep,
    /// The key's changes up to here must lose their token.
    last_seq: Seq,
    stored_key: Vec<u8>,
}

impl OpenRedaction {
    /// Redacts the token of a row that MySQL has or had. Returns `None` if the engine does not know the row.
    pub fn begin(reader: &ModelReader<'_>, mut upkeep: SimulatedUpkeep, dice: &mut Rng) -> Option<Self> {
        let moment = if dice.bool() { reader.reached() } else { reader.any_moment(dice) };
        let table = dice.choice(reader.server.log[moment].database.tables())?;
        let row = dice.choice(&table.rows)?;
        let key = key_argument(table, row);
        let name = names::parse(&format!("{DATABASE}.{}", table.name)).unwrap();
        let source = &reader.source;
        if let Err(error) = redact(source, &mut upkeep, &name, &key, Some(&[TOKEN.to_owned()])) {
            assert!(matches!(error.code, ErrorCode::BadArgument | ErrorCode::NoTable | ErrorCode::Refused), "{error}");
            return None;
        }
        trace!("redacting {row:?} of {}", table.name);
        let layout = names::newest_table(source, &name, Seq::MAX.previous()).unwrap();
        let stored_key = engine::query::key::stored_key(source, &layout, &key).unwrap();
        Some(Self { upkeep, last_seq: source.history.watermark().unwrap().seq, stored_key })
    }

    pub fn commit(self, source: &Source) {
        trace!("the redaction commits");
        self.upkeep.commit();
        source.history.scan(SeqRange::new(Seq::NONE, self.last_seq), Direction::Forward, &mut |change| {
            if change.key == self.stored_key {
                for row in [change.image, change.previous].into_iter().filter(|row| !row.is_empty()).map(decode) {
                    assert!(is_redacted(&row) || !row.contains_key(TOKEN), "seq {} keeps its token", change.seq);
                }
            }
            ControlFlow::Continue(())
        });
    }
}
