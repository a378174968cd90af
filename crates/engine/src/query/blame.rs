//! Finds the change that last set each column of a row.

use std::collections::BTreeMap;
use std::rc::Rc;

use model::change::{Change, Op};
use model::error::Result;
use model::jsonb::Container;
use model::schema::{Column, ColumnId};

use super::coverage::require_unbroken;
use super::feed::{Annotator, FeedEntry};
use super::key::stored_key;
use super::row_cursor::KeyCursor;
use super::rows::row_with_key;
use super::table_at::TableAt;
use crate::history::{AsOfRule, SeqRange, Side, VersionSearch};

pub struct Blame {
    pub column: String,
    /// This is a whole `jsonb` document.
    pub value: Vec<u8>,
    /// It is `None` if the value is older than the history.
    pub entry: Option<Rc<FeedEntry>>,
}

/// `key` is the user's argument as `jsonb`. A key without a row has no columns.
pub fn blame(table: &TableAt, key: &[u8]) -> Result<Vec<Blame>> {
    let TableAt { source, layout, rule } = table;
    let Some(row) = row_with_key(table, key)? else { return Ok(Vec::new()) };
    let mut cursor = KeyCursor::open(source);
    let mut annotator = Annotator::open(source);
    let mut setters: BTreeMap<ColumnId, Option<Rc<FeedEntry>>> = BTreeMap::new();
    let mut oldest = rule.moment;
    let mut next = newest_change(&mut cursor, &stored_key(source, layout, key)?, rule);
    while let Some(change) = next {
        oldest = oldest.min(change.seq);
        let then = source.history.layout(change.version);
        let entry = Rc::new(annotator.entry(change, then));
        for column in layout.columns() {
            if setters.contains_key(&column.id) {
                continue;
            }
            match entry.layout.version.definition.column(column.id) {
                Some(then) if sets(&entry.change, then) => setters.insert(column.id, Some(entry.clone())),
                Some(_) => continue,
                None => setters.insert(column.id, ddl_that_added(table, column, &mut annotator)),
            };
        }
        let unexplained =
            Vec::from_iter(layout.columns().map(|column| column.id).filter(|id| !setters.contains_key(id)));
        // In a version that lacks such a column, any change shows that DDL added it since.
        let matters = |version, name: &[u8]| {
            let then = source.history.layout(version);
            let definition = &then.version.definition;
            unexplained.iter().any(|id| definition.column(*id).is_none_or(|column| column.name.as_bytes() == name))
        };
        let change = &entry.change;
        next = match change.op {
            _ if unexplained.is_empty() => None,
            Op::Update => cursor
                .nearest_that_matters(&change.key, Side::Before, change.seq, &matters, &mut |seq| {
                    oldest = oldest.min(seq)
                })
                .filter(|earlier| earlier.op.leaves_row()),
            _ => cursor.earlier(change),
        };
    }
    require_unbroken(source, layout, SeqRange::new(oldest.max(source.horizon()), rule.moment))?;

    let mut blames = Vec::new();
    for column in layout.table_order() {
        let mut value = Vec::new();
        if let Some(found) = Container(&row).get(&column.name) {
            found.shown().write_document(&mut value)?;
        }
        blames.push(Blame { column: column.name.clone(), value, entry: setters.remove(&column.id).flatten() });
    }
    Ok(blames)
}

/// The last change that left the row, or the copy that ran later if that is what tells the row at the moment.
fn newest_change(cursor: &mut KeyCursor, key: &[u8], rule: &AsOfRule) -> Option<Change<Vec<u8>>> {
    let last = cursor.nearest(key, Side::AtOrBefore, rule.moment).filter(|last| last.op.leaves_row());
    if last.as_ref().is_some_and(|last| rule.is_in_span(last.seq)) {
        return last;
    }
    let later = cursor.nearest(key, Side::After, rule.moment);
    later.filter(|later| later.origin.is_copy() && rule.is_before_copy_end(later.seq)).or(last)
}

/// An update sets the columns that it changed, and any other change sets them all.
fn sets(change: &Change<Vec<u8>>, column: &Column) -> bool {
    change.previous.is_empty() || Container(&change.previous).get(&column.name).is_some()
}

fn ddl_that_added(table: &TableAt, column: &Column, annotator: &mut Annotator) -> Option<Rc<FeedEntry>> {
    let history = &table.source.history;
    let newest_first = history.versions(VersionSearch::Of(table.layout.version.table));
    let first = newest_first.filter(|version| history.layout(version.id).slot(column.id).is_some()).last()?;
    let ddl = history.changes_at(first.since).pop()?;
    Some(Rc::new(annotator.entry(ddl, history.layout(first.id))))
}
