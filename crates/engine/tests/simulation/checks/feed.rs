//! Checks the feed: each logged or derived change is one that MySQL made, in that transaction and only once. And where
//! a table is answered before and after a transaction, none of its changes is missing without a `gap` row.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use engine::history::{ChangeEffect, Direction, SeqRange};
use engine::query::{Feed, FeedEntry, Selection, range};
use model::change::{Change, Op, Origin, Seq};
use model::jsonb::Container;

use super::reader::{ModelReader, unless_refused};
use super::rows::{decode, is_same_row};
use crate::mysql::database::{ModelChange, ModelRow};
use crate::tally::Counter;

/// Checks the changes after one moment, up to and including another.
pub fn check_feed(reader: &ModelReader<'_>, after: usize, last: usize) -> Option<()> {
    let sources = std::slice::from_ref(&reader.source);
    let ranges = unless_refused(range::feed_ranges(sources, &reader.by_position(after), &reader.by_position(last)))?;
    check_streaks(reader, ranges[0]);
    let mut by_moment = entries_by_moment(reader, ranges[0]);
    for moment in after + 1..=last {
        check_transaction(reader, moment, &by_moment.remove(&moment).unwrap_or_default());
    }
    by_moment.retain(|_, entries| entries.iter().any(|entry| entry.change.op != Op::Gap));
    assert!(by_moment.is_empty(), "the feed from {after} to {last} has changes of {:?}", by_moment.keys());
    Some(())
}

/// The packs' outlines must tell of the very changes that the feed has.
fn check_streaks(reader: &ModelReader<'_>, range: SeqRange) {
    let mut outlined = Vec::new();
    reader.source.history.scan_streaks(range, Direction::Forward, &mut |streak| {
        let ChangeEffect { version, op, origin, changed } = streak.effect;
        for seq in streak.first_seq().0..=streak.seqs.last.0 {
            outlined.push((Seq(seq), streak.txn, *version, *op, *origin, changed.clone()));
        }
        ControlFlow::Continue(())
    });
    let stored = Feed::new(&reader.source, range, Direction::Forward, Selection::All).map(|entry| {
        let Change { seq, txn, version, op, origin, previous, .. } = entry.unwrap().change;
        let changed = Vec::from_iter(Container(&previous).pairs().map(|(name, _)| name.to_owned()));
        (seq, txn, version, op, origin, changed)
    });
    assert_eq!(outlined, Vec::from_iter(stored), "the outlines differ from the feed");
}

/// What copies found is left out, as it did not happen at its seq.
fn entries_by_moment(reader: &ModelReader<'_>, range: SeqRange) -> BTreeMap<usize, Vec<FeedEntry>> {
    let mut by_moment: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut last_seq = range.after;
    for entry in Feed::new(&reader.source, range, Direction::Forward, Selection::All) {
        let entry = entry.unwrap();
        assert!(entry.change.seq > last_seq, "the feed is out of order at seq {last_seq}");
        last_seq = entry.change.seq;
        let is_row = matches!(entry.change.op, Op::Insert | Op::Update | Op::Rekey | Op::Delete);
        if entry.change.op == Op::Gap || (is_row && !entry.change.origin.is_copy()) {
            let moment = reader.server.moment_at(&entry.commit.as_ref().unwrap().place.position);
            by_moment.entry(moment).or_default().push(entry);
        }
    }
    by_moment
}

fn check_transaction(reader: &ModelReader<'_>, moment: usize, entries: &[FeedEntry]) {
    let logged = &reader.server.log[moment];
    let name_of = |change: &ModelChange| logged.database.get(change.table).unwrap().name;
    let mut missing = Vec::from_iter(logged.changes());
    let mut tables_with_gap = Vec::new();
    for entry in entries {
        let name = &entry.layout.version.name.table;
        if entry.change.op == Op::Gap {
            tables_with_gap.push(name.as_str());
            continue;
        }
        let before = entry.before().unwrap().as_deref().map(decode);
        let after = entry.after().map(decode);
        let is_cascade = entry.change.origin == Origin::Cascade;
        let place = missing.iter().position(|change| {
            let has_same_rows = is_same_image(&change.before, &before) && is_same_image(&change.after, &after);
            name_of(change) == name && change.is_cascade == is_cascade && has_same_rows
        });
        let Some(place) = place else {
            panic!("at moment {moment} the feed has a change of {name} that MySQL never made: {before:?} to {after:?}");
        };
        missing.remove(place);
        assert_eq!(entry.commit.as_ref().unwrap().gtid().map(|gtid| gtid.number), Some(logged.gtids));
        reader.tally.add(if is_cascade { Counter::ExactCascades } else { Counter::ExactFeedChanges }, 1);
    }

    for change in missing.into_iter().filter(|change| !tables_with_gap.contains(&name_of(change))) {
        let is_answered = |moment| reader.find(name_of(change), moment, &reader.by_position(moment)).is_some();
        assert!(!(is_answered(moment - 1) && is_answered(moment)), "at moment {moment} the feed lacks {change:?}");
    }
}

fn is_same_image(expected: &Option<ModelRow>, found: &Option<ModelRow>) -> bool {
    match (expected, found) {
        (Some(expected), Some(found)) => is_same_row(expected, found),
        (expected, found) => expected.is_none() && found.is_none(),
    }
}
