//! Reads each table at each moment, once capture has settled, and judges the refusals.
//!
//! Two kinds of refusal fail a history at once: one of the last moment, and one that follows a moment at which all
//! tables were answered, with no break since. The others are counted against what was [knowable](super::knowledge).

use super::feed::check_feed;
use super::reader::ModelReader;
use super::tables::CheckedScan;
use crate::mysql::database::TABLE_NAMES;
use crate::tally::Counter;

pub fn audit(reader: &ModelReader<'_>) {
    let ModelReader { server, knowledge, tally, .. } = *reader;
    let mut was_whole = false;
    for moment in knowledge.earliest..=server.now() {
        let named = reader.by_position(moment);
        let must_answer = was_whole && !knowledge.is_break(moment);
        was_whole = true;
        for name in TABLE_NAMES {
            let scan = CheckedScan::open(reader, name, moment, &named);
            let is_answered = scan.and_then(|scan| scan.finish(reader)).is_some();
            let Some(table) = server.log[moment].database.named(name) else { continue };
            if !is_answered {
                assert!(moment < server.now(), "{name} is refused at the end, after a sync and a repair");
                let is_suspect = knowledge.is_suspect(server, table.number, moment);
                assert!(is_suspect || !must_answer, "{name} is refused at moment {moment}, with no cause");
                was_whole = false;
            }
            let counter = match (knowledge.is_knowable(server, table, moment), is_answered) {
                (true, true) => Counter::KnowableAnswered,
                (true, false) => Counter::KnowableRefused,
                (false, true) => Counter::OtherAnswered,
                (false, false) => Counter::OtherRefused,
            };
            trace!("{name} at moment {moment}: {counter:?}");
            tally.add(counter, 1);
        }
        // A moment without tables shows nothing, as it may lie within a gap.
        was_whole &= server.log[moment].database.tables().len() > 0;
    }
    assert!(check_feed(reader, knowledge.earliest, server.now()).is_some(), "the feed of what is kept is refused");
}
