//! Undo and replay: a range of changes as a script for MySQL as it is now.
//!
//! A first pass over the range finds every reason to refuse, so that no script is ever cut short. The second streams
//! the statements, and a third the checks of foreign keys.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use engine::render::Script;
use model::change::{Change, Op, Seq};
use model::error::{Error, ErrorCode, Result};
use model::jsonb::{Container, Kind, Value};
use model::layout::Layout;
use model::projection::Projection;
use model::version::VersionId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::feed::{Feed, FeedEntry};
use super::moment::describe;
use super::names::Selection;
use super::references::References;
use super::refuse;
use super::story::KeyCursor;
use crate::ffi::scan::Compare::{Above, AtMost};
use crate::ffi::scan::Direction;
use crate::storage::meta::Source;

const NAMED_CONFLICTS: usize = 10;
const NAMED_TABLES: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Replay,
    UndoOrRefuse,
    UndoOrSkip,
    Overwrite,
}

/// A version's rows, as its table has them now.
struct Present {
    layout: Arc<Layout>,
    projection: Projection,
    exists: bool,
    /// Whether another table has taken the name that this version had.
    displaced: bool,
    /// Whether a column was added since, with values that MySQL computed.
    has_unknown_fill: bool,
}

pub struct Plan {
    source: Source,
    /// After the first, up to the second.
    range: (Seq, Seq),
    purpose: Purpose,
    presents: FxHashMap<VersionId, Rc<Present>>,
    /// The keys of rows that were changed again after the range.
    conflicts: FxHashSet<Vec<u8>>,
}

type Row = Option<Vec<u8>>;

impl Plan {
    pub fn script(
        source: Source,
        range: (Seq, Seq),
        tables: Selection,
        purpose: Purpose,
    ) -> Result<impl Iterator<Item = Result<String>>> {
        let mut plan = Self { source, range, purpose, presents: FxHashMap::default(), conflicts: FxHashSet::default() };
        plan.require_spans(&tables)?;
        let summary = plan.survey(&tables)?;
        let direction = if purpose == Purpose::Replay { Direction::Forward } else { Direction::Backward };
        let mut changes = Feed::new(plan.source.id, range, direction, tables.clone());
        let guarded = matches!(purpose, Purpose::UndoOrRefuse | Purpose::UndoOrSkip);
        let mut references = References::new(plan.source.id);
        let mut again = (guarded && references.exist())
            .then(|| Feed::new(plan.source.id, range, direction, tables))
            .into_iter()
            .flatten();
        let (mut ready, mut closing) =
            (VecDeque::from(plan.renderer().opening(&summary)), plan.renderer().closing().into_iter());
        let mut next = move || loop {
            if let Some(statement) = ready.pop_front() {
                return Ok(Some(statement));
            }
            let (entry, is_made) = match changes.next() {
                Some(entry) => (entry?, false),
                None => match again.next() {
                    Some(entry) => (entry?, true),
                    None => return Ok(closing.next()),
                },
            };
            if !is_change(&entry) || plan.conflicts.contains(&entry.change.key) {
                continue;
            }
            ready = if is_made {
                let (restored, replaced) = plan.rows(&entry.change)?;
                references
                    .checks(&plan.present(entry.change.version).layout, replaced.as_deref(), restored.as_deref())
                    .into()
            } else {
                plan.render(&entry.change)?.into()
            };
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }

    fn renderer(&self) -> Script {
        Script { checked: self.purpose != Purpose::Overwrite }
    }

    fn cannot(&self, layout: &Layout, detail: impl Into<String>) -> Error {
        let verb = if self.purpose == Purpose::Replay { "replay" } else { "undo" };
        let hint =
            "Choose a narrower range, or leave the table out with tables => '{…}'. as_of may still have its rows.";
        Error::new(ErrorCode::Refused, format!("cannot {verb} the changes of {}", layout.version.name), detail, hint)
    }

    /// Every change of each table must be known throughout the range. It needs no base.
    fn require_spans(&self, tables: &Selection) -> Result<()> {
        let (id, (after, last)) = (self.source.id, self.range);
        let broken = id.progress()?.broken;
        let mut seen = BTreeSet::new();
        let during = Vec::from_iter(
            id.all_versions().filter(|held| held.captured && held.since <= last && held.until > after && after < last),
        );
        for (held, layout) in during
            .iter()
            .rev()
            .map(|held| (held, id.layout(held.id)))
            .filter(|(_, layout)| seen.insert(layout.version.table))
        {
            let from = held.since.max(after);
            let span = id.spans(layout.version.table, AtMost, from).next();
            let span = span.filter(|span| span.since <= from).map(|span| id.through_cleared_doubts(span));
            let cause = match span {
                Some(span) if from > after && span.copied != Some(span.opened) => {
                    "It was not captured at the start of the range.".to_owned()
                }
                Some(span) if !span.holds(last) => {
                    format!("Its history ends within the range, because {}.", span.ended_by.unwrap_or_default())
                }
                Some(span) if span.has_base() || span.until.is_some() || broken <= after => continue,
                _ => "Some of its changes in the range may be missing.".to_owned(),
            };
            if tables.has(&layout.version.name) {
                refuse(self.cannot(&layout, cause))?;
            }
        }
        Ok(())
    }

    /// Returns the summary for the script's first comment.
    fn survey(&mut self, tables: &Selection) -> Result<String> {
        let (id, mut trail) = (self.source.id, KeyCursor::open(self.source.id));
        let (mut counts, mut named, mut unguarded) = (BTreeMap::<String, u64>::new(), Vec::new(), BTreeSet::new());
        for entry in Feed::new(id, self.range, Direction::Forward, tables.clone()) {
            let entry = entry?;
            if !is_change(&entry) {
                self.require_crossable(&entry)?;
                continue;
            }
            let present = self.present(entry.change.version);
            let version = &present.layout.version;
            let count = counts.entry(version.name.to_string()).or_default();
            *count += 1;
            if *count == 1 && !version.definition.is_transactional() {
                unguarded.insert(version.name.to_string());
            }
            let replaced = version.keyspace != entry.layout.version.keyspace && self.purpose != Purpose::Overwrite;
            if self.purpose != Purpose::Replay && (!present.exists || replaced) {
                return Err(self.cannot(
                    &entry.layout,
                    "The table has since been dropped, truncated, excluded or given another key.",
                ));
            }
            if present.displaced {
                return Err(self.cannot(
                    &entry.layout,
                    format!("Another table has taken its name, and it is now {}.", version.name),
                ));
            }
            if present.has_unknown_fill
                && entry.change.op == if self.purpose == Purpose::Replay { Op::Insert } else { Op::Delete }
            {
                refuse(self.cannot(
                    &entry.layout,
                    "A column was added since, and what it would hold in a row that is brought back is not known.",
                ))?;
            }
            self.render(&entry.change)?;
            if matches!(self.purpose, Purpose::UndoOrRefuse | Purpose::UndoOrSkip) {
                let twin = (entry.change.op == Op::Rekey).then(|| trail.twin(&entry.change)).flatten();
                for change in twin.iter().chain([&entry.change]) {
                    if self.has_moved(&mut trail, change)? {
                        let key = entry
                            .layout
                            .key_object(&change.image)?
                            .map(|key| Value { kind: Kind::Container, bytes: &key }.to_json());
                        named.extend(
                            (named.len() < NAMED_CONFLICTS)
                                .then(|| format!("{} {}", version.name, key.unwrap_or_else(|| "(no key)".into()))),
                        );
                        self.add_conflict(&mut trail, change.key.clone());
                    }
                }
            }
            if self.purpose == Purpose::UndoOrRefuse && named.len() == NAMED_CONFLICTS {
                break;
            }
        }
        if self.purpose == Purpose::UndoOrRefuse && !named.is_empty() {
            let more = if named.len() == NAMED_CONFLICTS { ", and maybe more" } else { "" };
            let hint =
                "Pass on_conflict => 'skip' to leave those rows alone, or 'overwrite' to lose the later changes.";
            return Err(Error::new(
                ErrorCode::Refused,
                "the undo would overwrite later changes",
                format!("These rows have changed since: {}{more}.", named.join(", ")),
                hint,
            ));
        }
        Ok(self.summary(&counts, &unguarded))
    }

    fn summary(&self, counts: &BTreeMap<String, u64>, unguarded: &BTreeSet<String>) -> String {
        let (id, verb) = (self.source.id, if self.purpose == Purpose::Replay { "Replays" } else { "Undoes" });
        let listed = Vec::from_iter(counts.iter().take(NAMED_TABLES).map(|(name, count)| format!("{count} in {name}")));
        let (total, since, until) =
            (counts.values().sum::<u64>(), describe(id, self.range.0), describe(id, self.range.1));
        let mut summary = format!("{verb} {total} change(s) after {since}, up to {until}");
        summary += &if listed.is_empty() {
            ".".into()
        } else {
            format!(": {}{}.", listed.join(", "), if counts.len() > NAMED_TABLES { ", and more" } else { "" })
        };
        if !self.conflicts.is_empty() {
            summary += &format!(" Those of {} row(s) that have changed since are skipped.", self.conflicts.len());
        }
        if !unguarded.is_empty() {
            summary += &format!(
                " No transaction protects {}: what is changed there stays.",
                Vec::from_iter(unguarded.iter().cloned()).join(", ")
            );
        }
        summary
    }

    /// DDL is not undone, and may be crossed only where it lost nothing.
    fn require_crossable(&self, entry: &FeedEntry) -> Result<()> {
        let (id, version) = (self.source.id, &entry.layout.version);
        let loses_columns = || {
            let old = id.versions_of(version.table).find(|held| held.id < version.id).map(|held| id.layout(held.id));
            old.is_some_and(|old| old.columns().any(|column| version.definition.column(column.id).is_none()))
        };
        let what = match entry.change.op {
            Op::Gap => "a gap in its changes",
            Op::Truncate => "a TRUNCATE",
            Op::Drop => "a DROP",
            Op::Alter | Op::Rename if loses_columns() => "DDL that dropped a column",
            _ => return Ok(()),
        };
        refuse(self.cannot(&entry.layout, format!("The range holds {what}, at {}.", describe(id, entry.change.seq))))
    }

    fn present(&mut self, version: VersionId) -> Rc<Present> {
        let (id, after) = (self.source.id, self.range.0);
        let present = self.presents.entry(version).or_insert_with(|| {
            let then = id.layout(version);
            let newest = id.versions_of(then.version.table).find(|held| held.captured);
            let layout = newest.as_ref().map_or_else(|| then.clone(), |held| id.layout(held.id));
            let holder = id
                .versions_named(&then.version.name.table)
                .find(|held| held.until == Seq::MAX && held.name == then.version.name.to_string());
            let displaced = holder.is_some_and(|held| id.layout(held.id).version.table != then.version.table);
            let added = layout
                .columns()
                .any(|column| !column.generated && column.fill.is_none() && then.slot(column.id).is_none());
            let has_unknown_fill = added && id.spans(then.version.table, Above, after).next().is_some();
            let exists = newest.is_some_and(|held| held.until == Seq::MAX);
            Rc::new(Present {
                projection: Projection::new(&then, &layout),
                layout,
                exists,
                displaced,
                has_unknown_fill,
            })
        });
        present.clone()
    }

    /// Before and after, with today's columns.
    fn rows(&mut self, change: &Change<Vec<u8>>) -> Result<(Row, Row)> {
        let (present, change) = (self.present(change.version), change.borrowed());
        let project = |row| present.projection.row(row, &present.layout).map(|row| row.into_owned());
        Ok((change.before()?.map(project).transpose()?, change.after().map(|row| project(row.into())).transpose()?))
    }

    fn render(&mut self, change: &Change<Vec<u8>>) -> Result<Vec<String>> {
        let ((before, after), present, mut statements) = (self.rows(change)?, self.present(change.version), Vec::new());
        let (from, to) = if self.purpose == Purpose::Replay { (before, after) } else { (after, before) };
        let rendered = self.renderer().change(&present.layout, from.as_deref(), to.as_deref(), &mut statements);
        rendered.map(|()| statements).map_err(|why| self.cannot(&present.layout, format!("The trouble is that {why}.")))
    }

    /// For a key's last change in the range: whether anything that the range did to the row is now otherwise.
    fn has_moved(&mut self, trail: &mut KeyCursor, change: &Change<Vec<u8>>) -> Result<bool> {
        let (key, (after, last)) = (&change.key, self.range);
        if trail.nearest(key, Above, change.seq).is_none_or(|next| next.seq <= last && !next.origin.is_copy()) {
            return Ok(false);
        }
        let Some(newest) = trail.nearest(key, AtMost, Seq::MAX) else { return Ok(false) };
        let (expected, found) = match (self.rows(change)?.1, self.rows(&newest)?.1) {
            (Some(expected), Some(found)) if expected != found => (expected, found),
            (expected, found) => return Ok(expected != found),
        };
        let (whole, mut from) = (!self.present(change.version).layout.has_key(), after);
        while let Some(own) = trail.nearest(key, Above, from).filter(|own| own.seq <= change.seq) {
            from = own.seq;
            let moved = match self.rows(&own)? {
                _ if own.origin.is_copy() => false,
                (Some(old), Some(new)) if !whole => {
                    let touched = Container(&old).values().zip(Container(&new).values()).map(|(old, new)| old != new);
                    let differs = Container(&expected)
                        .values()
                        .zip(Container(&found).values())
                        .map(|(expected, found)| expected != found);
                    touched.zip(differs).any(|(touched, differs)| touched && differs)
                }
                _ => true,
            };
            if moved {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A row is skipped whole, under each key that it had in the range.
    fn add_conflict(&mut self, trail: &mut KeyCursor, key: Vec<u8>) {
        let mut waiting = vec![key];
        while let Some(key) = waiting.pop() {
            let mut from = self.range.0;
            if self.conflicts.insert(key.clone()) && self.purpose == Purpose::UndoOrSkip {
                while let Some(own) = trail.nearest(&key, Above, from).filter(|own| own.seq <= self.range.1) {
                    from = own.seq;
                    waiting.extend(
                        matches!(own.op, Op::Rekey | Op::Vacate)
                            .then(|| trail.twin(&own))
                            .flatten()
                            .map(|twin| twin.key),
                    );
                }
            }
        }
    }
}

/// What a copy found is no change.
fn is_change(entry: &FeedEntry) -> bool {
    !entry.change.key.is_empty() && !entry.change.origin.is_copy()
}
