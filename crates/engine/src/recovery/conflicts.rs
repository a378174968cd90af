//! Finds the rows that an undo would take later changes from.

use model::change::{Change, Seq};
use model::error::{Error, ErrorCode, Result};
use model::jsonb::Container;
use rustc_hash::FxHashSet;

use super::present::{PresentRows, PresentTables};
use super::request::{ScriptKind, ScriptRequest};
use crate::history::{SeqRange, Side};
use crate::query::FeedEntry;
use crate::query::row_cursor::KeyCursor;

/// A refusal names at most so many rows.
const MOST_NAMED: usize = 10;

pub struct ConflictFinder {
    range: SeqRange,
    kind: ScriptKind,
    cursor: KeyCursor,
    /// These are the stored keys of the rows in conflict.
    keys: FxHashSet<Vec<u8>>,
    /// These are the first few of those rows, as a user knows them.
    named: Vec<String>,
}

impl ConflictFinder {
    pub fn open(request: &ScriptRequest) -> Self {
        let cursor = KeyCursor::open(&request.source);
        Self { range: request.range, kind: request.kind, cursor, keys: FxHashSet::default(), named: Vec::new() }
    }

    /// Is shown each change of a row in the range.
    pub fn examine(&mut self, entry: &FeedEntry, present: &mut PresentTables) -> Result<()> {
        let old_key = self.cursor.other_half(&entry.change);
        for change in old_key.iter().chain([&entry.change]) {
            if !self.has_changed_since(change, present)? {
                continue;
            }
            if self.named.len() < MOST_NAMED {
                let table = present.get(change.version);
                let key = entry.layout.key_object(&change.image)?;
                let key = key.map_or("(no key)".into(), |key| Container(&key).document().to_json());
                self.named.push(format!("{} {key}", table.layout.version.name));
            }
            self.add(change.key.clone());
        }
        Ok(())
    }

    /// Whether the undo is sure to be refused, and no more rows would be named.
    pub fn has_seen_enough(&self) -> bool {
        self.kind == ScriptKind::UndoOrRefuse && self.named.len() == MOST_NAMED
    }

    /// The stored keys of the rows to skip, or the refusal.
    pub fn finish(self) -> Result<FxHashSet<Vec<u8>>> {
        if self.kind != ScriptKind::UndoOrRefuse || self.named.is_empty() {
            return Ok(self.keys);
        }
        let more = if self.named.len() == MOST_NAMED { ", and maybe more" } else { "" };
        Err(Error::new(
            ErrorCode::Refused,
            "the undo would overwrite later changes",
            format!("These rows have changed since: {}{more}.", self.named.join(", ")),
            "Pass on_conflict => 'skip' to leave those rows alone, or 'overwrite' to lose the later changes.",
        ))
    }

    /// Whether this is its key's last change in the range, and something that the range did to the row is now otherwise.
    fn has_changed_since(&mut self, change: &Change<Vec<u8>>, present: &mut PresentTables) -> Result<bool> {
        let Some(next) = self.cursor.nearest(&change.key, Side::After, change.seq) else { return Ok(false) };
        if next.seq <= self.range.last && !next.origin.is_copy() {
            return Ok(false);
        }
        let Some(newest) = self.cursor.nearest(&change.key, Side::AtOrBefore, Seq::MAX) else { return Ok(false) };
        match (present.rows(change)?.after, present.rows(&newest)?.after) {
            (Some(expected), Some(found)) if expected != found => self.touched_any(change, &expected, &found, present),
            (expected, found) => Ok(expected != found),
        }
    }

    /// Whether the range, up to the key's change `last`, set any of the columns in which the two rows differ.
    fn touched_any(
        &mut self,
        last: &Change<Vec<u8>>,
        expected: &[u8],
        found: &[u8],
        present: &mut PresentTables,
    ) -> Result<bool> {
        let has_key = present.get(last.version).layout.has_key();
        let mut after = self.range.after;
        while let Some(change) = self.cursor.nearest(&last.key, Side::After, after).filter(|next| next.seq <= last.seq)
        {
            after = change.seq;
            if change.origin.is_copy() {
                continue;
            }
            // Only an update of a row with a key leaves some columns untouched.
            let PresentRows { before: Some(old), after: Some(new) } = present.rows(&change)? else { return Ok(true) };
            let mut columns = differing(&old, &new).zip(differing(expected, found));
            if !has_key || columns.any(|(was_set, differs_now)| was_set && differs_now) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A row is skipped whole, under each key that it had in the range.
    fn add(&mut self, key: Vec<u8>) {
        let mut waiting = vec![key];
        while let Some(key) = waiting.pop() {
            if !self.keys.insert(key.clone()) || self.kind != ScriptKind::UndoOrSkip {
                continue;
            }
            let mut after = self.range.after;
            while let Some(change) = self.cursor.nearest(&key, Side::After, after) {
                if change.seq > self.range.last {
                    break;
                }
                after = change.seq;
                waiting.extend(self.cursor.other_half(&change).map(|half| half.key));
            }
        }
    }
}

/// For each column, whether the two rows differ in it.
fn differing<'a>(one: &'a [u8], other: &'a [u8]) -> impl Iterator<Item = bool> + 'a {
    Container(one).values().zip(Container(other).values()).map(|(one, other)| one != other)
}
