//! One row through time: its changes, and who last set each of its columns.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use model::change::{Change, Op, Seq};
use model::error::Result;
use model::jsonb::Container;
use model::layout::Layout;
use model::schema::Column;

use super::feed::{Annotator, Feed, FeedEntry};
use super::key::stored_key;
use super::lookalike;
use super::names::Selection;
use super::rows::row_with_key;
use super::table::{TableAt, require_unbroken};
use crate::fault::Reportable;
use crate::ffi::process::check_interrupts;
use crate::ffi::scan::Compare::{self, Above, AtMost, Below};
use crate::ffi::scan::{Direction, Visibility};
use crate::storage::keys::Keys;
use crate::storage::meta::{Source, VersionRange};
use crate::storage::{SourceId, change};

/// Steps along a row's changes, from key to key.
pub struct KeyCursor {
    source: SourceId,
    keys: Keys,
}

impl KeyCursor {
    pub fn open(source: SourceId) -> Self {
        Self { source, keys: Keys::open(source, Visibility::Fresh) }
    }

    pub fn nearest(&mut self, key: &[u8], compare: Compare, seq: Seq) -> Option<Change<Vec<u8>>> {
        check_interrupts();
        self.keys.nearest(key, compare, seq).map(|row| change(&row).owned())
    }

    /// The other row of a change of key.
    pub fn twin(&mut self, half: &Change<Vec<u8>>) -> Option<Change<Vec<u8>>> {
        self.source.changes_at(half.seq).into_iter().find(|other| other.op != half.op)
    }

    fn earlier(&mut self, change: &Change<Vec<u8>>) -> Option<Change<Vec<u8>>> {
        let key = match change.op {
            Op::Rekey => self.twin(change)?.key,
            Op::Update | Op::Delete => change.key.clone(),
            _ => return None,
        };
        self.nearest(&key, Below, change.seq).filter(|earlier| earlier.op.leaves_row())
    }

    fn later(&mut self, change: &Change<Vec<u8>>) -> Option<Change<Vec<u8>>> {
        match self.nearest(&change.key, Above, change.seq).filter(|_| change.op.leaves_row())? {
            later if later.op == Op::Vacate => self.twin(&later),
            later => Some(later).filter(|later| matches!(later.op, Op::Update | Op::Delete)),
        }
    }
}

/// The versions of the table, and of every table that has had its name: an online schema change swaps in a new one.
pub fn kin(id: SourceId, layout: &Layout) -> Vec<(VersionRange, Arc<Layout>)> {
    let name = layout.version.name.to_string();
    let namesakes = id.versions_named(&layout.version.name.table).filter(|held| held.name == name);
    let tables = BTreeSet::from_iter(namesakes.map(|held| id.layout(held.id).version.table));
    let versions =
        Vec::from_iter(tables.into_iter().flat_map(|table| id.versions_of(table)).filter(|held| held.captured));
    versions.into_iter().map(|held| (id.layout(held.id), held)).map(|(layout, held)| (held, layout)).collect()
}

/// What a column of `layout` is in a version of its kin.
pub fn counterpart<'a>(layout: &Layout, column: &Column, other: &'a Layout) -> Option<&'a Column> {
    let definition = &other.version.definition;
    if other.version.table == layout.version.table {
        definition.column(column.id)
    } else {
        definition.column_named(&column.name)
    }
}

pub fn has_key_of(layout: &Layout, other: &Layout) -> bool {
    let counterparts =
        layout.key.iter().map(|&slot| counterpart(layout, layout.column(slot), other).map(|column| column.id));
    counterparts.eq(other.version.definition.key.iter().copied().map(Some))
}

/// Every change of every row that has had the key, under whatever key it was made.
pub fn seqs(id: SourceId, layout: &Layout, key: &[u8]) -> Result<BTreeSet<Seq>> {
    let suffix = stored_key(layout, key)?.split_off(layout.version.keyspace.prefix().len());
    let alike = kin(id, layout).into_iter().filter(|(_, other)| has_key_of(layout, other));
    let (mut trail, mut seqs) = (KeyCursor::open(id), BTreeSet::new());
    for key in BTreeSet::from_iter(alike.map(|(_, other)| [other.version.keyspace.prefix(), suffix.clone()].concat())) {
        let mut after = Seq::NONE;
        while let Some(own) = trail.nearest(&key, Above, after) {
            after = own.seq;
            seqs.insert(own.seq);
            let (mut step, forwards) = match own.op {
                Op::Vacate => (trail.twin(&own), true),
                Op::Rekey => (Some(own), false),
                _ => continue,
            };
            while let Some(next) =
                step.and_then(|step| if forwards { trail.later(&step) } else { trail.earlier(&step) })
            {
                step = seqs.insert(next.seq).then_some(next);
            }
        }
    }
    Ok(seqs)
}

/// Each `TRUNCATE` or `DROP` that removed a row which one of these changes had left.
fn removals(id: SourceId, layout: &Layout, seqs: &BTreeSet<Seq>) -> BTreeSet<Seq> {
    let mut trail = KeyCursor::open(id);
    let mut removals = BTreeSet::new();
    for (held, version) in kin(id, layout).into_iter().filter(|(held, _)| held.until != Seq::MAX) {
        if !id.changes_at(held.until).iter().any(|marker| matches!(marker.op, Op::Truncate | Op::Drop)) {
            continue;
        }
        let keyspace = version.version.keyspace.prefix();
        let earlier = seqs.range(..held.until).rev().flat_map(|&seq| id.changes_at(seq));
        let mut in_keyspace = earlier.filter(|change| change.key.starts_with(&keyspace) && change.op.leaves_row());
        if in_keyspace.any(|change| trail.nearest(&change.key, Above, change.seq).is_none()) {
            removals.insert(held.until);
        }
    }
    removals
}

pub fn row_history(
    source: &Source,
    layout: &Layout,
    key: &[u8],
    last: Seq,
) -> Result<impl Iterator<Item = Result<FeedEntry>> + use<>> {
    let id = source.id;
    require_unbroken(source, layout, source.horizon, last)?;
    let kept = source.horizon.next()..=last;
    let mut seqs = seqs(id, layout, key)?;
    if seqs.is_empty()
        && let Some(warning) = lookalike::find(id, layout, key, |_| Ok(true))?
    {
        warning.warn();
    }
    seqs.append(&mut removals(id, layout, &seqs));
    let seqs = seqs.into_iter().filter(move |seq| kept.contains(seq));
    Ok(seqs.flat_map(move |seq| Feed::new(id, (seq.previous(), seq), Direction::Forward, Selection::default())))
}

pub struct Blame {
    pub column: String,
    /// As a whole document.
    pub value: Vec<u8>,
    /// `None` if the value is older than the history.
    pub entry: Option<Rc<FeedEntry>>,
}

pub fn blame(table: TableAt, key: &[u8]) -> Result<Vec<Blame>> {
    let TableAt { source, layout, rule } = table.clone();
    let Some(row) = row_with_key(&table, key)? else { return Ok(Vec::new()) };
    let key = stored_key(&layout, key)?;
    let (id, mut trail, mut annotator) = (source.id, KeyCursor::open(source.id), Annotator::open(source.id));
    let (mut found, mut oldest) = (BTreeMap::new(), rule.moment);
    // A copy that ran later may be what tells the row at this moment.
    let copied =
        trail.nearest(&key, Above, rule.moment).filter(|later| later.origin.is_copy() && rule.is_decided_by(later.seq));
    let own = trail.nearest(&key, AtMost, rule.moment).filter(|last| last.op.leaves_row());
    let mut step = if own.as_ref().is_some_and(|own| rule.is_in_span(own.seq)) { own } else { copied.or(own) };
    while let Some(change) = step.take().filter(|_| found.len() < layout.indexes.len()) {
        (step, oldest) = (trail.earlier(&change), oldest.min(change.seq));
        let version = id.layout(change.version);
        let entry = Rc::new(annotator.entry(change, version.clone()));
        for column in layout.columns().filter(|column| !found.contains_key(&column.id)).collect::<Vec<_>>() {
            let set = |own: &Column| {
                entry.change.previous.is_empty() || Container(&entry.change.previous).get(&own.name).is_some()
            };
            match version.version.definition.column(column.id) {
                Some(own) if set(own) => _ = found.insert(column.id, Some(entry.clone())),
                Some(_) => {}
                None => _ = found.insert(column.id, addition(id, &layout, column, &mut annotator)),
            }
        }
    }
    require_unbroken(&source, &layout, oldest.max(source.horizon), rule.moment)?;
    let blame = |column: &Column| {
        let mut value = Vec::new();
        Container(&row).get(&column.name).map(|found| found.write_document(&mut value)).transpose()?;
        Ok(Blame { column: column.name.clone(), value, entry: found.get(&column.id).cloned().flatten() })
    };
    layout.table_order().map(blame).collect()
}

/// The DDL that added the column.
fn addition(source: SourceId, layout: &Layout, column: &Column, annotator: &mut Annotator) -> Option<Rc<FeedEntry>> {
    let versions = source.versions_of(layout.version.table).map(|held| (held.since, source.layout(held.id)));
    let (since, version): (_, Arc<Layout>) =
        versions.filter(|(_, version)| version.slot(column.id).is_some()).last()?;
    Some(Rc::new(annotator.entry(source.changes_at(since).pop()?, version)))
}
