//! A sink that writes a line for each change to the Postgres log. The line holds no value of a row.

use std::collections::BTreeSet;

use model::change::Seq;

use super::{Deliver, Result, end_of_transaction, save};
use crate::ffi::scan::Direction;
use crate::read::feed::{Feed, FeedEntry};
use crate::read::names::Selection;
use crate::storage::commit_log::CommitLog;
use crate::storage::sink::Sink;

const ROUND: i64 = 10_000;

pub struct Log(Sink);

impl Log {
    pub fn new(sink: Sink) -> Self {
        Self(sink)
    }
}

impl Deliver for Log {
    fn seq(&self) -> Option<Seq> {
        self.0.seq
    }

    fn is_waiting(&self) -> bool {
        false
    }

    fn round(&mut self, last: Seq) -> Result<()> {
        let (sink, from) = (&self.0, self.0.seq.unwrap_or(self.0.start));
        let to = end_of_transaction(&mut CommitLog::open(sink.source), Seq(from.0 + ROUND), last).max(from);
        for entry in Feed::new(sink.source, (from, to), Direction::Forward, Selection::stored(sink.tables.as_deref())?)
        {
            let FeedEntry { change, layout, commit, .. } = entry?;
            if !sink.options.skips(change.op) {
                let (name, table) = (&sink.name, layout.version.name.to_string());
                let op = change.op.ddl_kind().unwrap_or(change.op.name());
                let position = commit.map(|commit| commit.place.position.to_string()).unwrap_or_default();
                pgrx::log!(
                    "mysql_cdc: sink {name:?}: {op} {table:?} at {}, seq {}",
                    position.escape_debug(),
                    change.seq
                );
            }
        }
        save(sink, to, to, &BTreeSet::new());
        self.0.seq = Some(to);
        Ok(())
    }

    fn ping(&mut self) -> Result<()> {
        Ok(())
    }
}
