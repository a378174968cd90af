//! Finds out whether a cascade within a tree missed rows while the tree was being copied.
//!
//! A delete cascades from a row to its children, and on to theirs. If a child is not stored yet, the cascade stops
//! there, though a grandchild may be stored. That grandchild is then an *orphan*: it names a parent that no chunk will
//! ever bring. So a copy that ends with no orphan has missed nothing, unless a logged change has hidden one: by
//! bringing a new row with its parent's key, or by taking the orphan's own place.

use model::jsonb::{TooLarge, Value};
use model::layout::Layout;

use super::cascade_links::CascadeLinks;
use super::history_editor::HistoryEditor;
use super::lookup::values_at;
use super::lookup_index::has_entry;
use super::present_rows::{PresentRow, RowPass};
use super::snapshots::Snapshots;
use crate::history::HistoryWriter;

/// This is the cause of the break when a copy has missed a cascade.
pub(super) const CASCADED_PAST_COPY: &str = "a foreign key cascaded into the table while it was being copied";

/// Whether the copy that has just ended left a stored row without the parent that it names.
pub(super) fn exist(
    history: &mut HistoryEditor<'_, impl HistoryWriter>,
    links: &mut CascadeLinks,
    layout: &Layout,
) -> Result<bool, TooLarge> {
    let links = links.of(&history.schemas.tables, layout);
    let within_tree = links.iter().filter(|link| link.is_within_tree(layout.version.table));
    let lookups = Vec::from_iter(within_tree.filter_map(|link| link.lookup.as_ref()));
    let mut pass = RowPass::new(layout.version.keyspace);
    while !pass.is_done() {
        for row in history.next_rows(&mut pass, layout)? {
            if lookups.iter().any(|lookup| lacks_parent(history, layout, &lookup.values(&row.image))) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Whether these values of a foreign key name a row that is not stored.
fn lacks_parent(history: &mut HistoryEditor<'_, impl HistoryWriter>, layout: &Layout, values: &[Value<'_>]) -> bool {
    if values.iter().any(|value| value.is_null()) {
        return false;
    }
    let key_types = layout.key.iter().map(|&slot| &layout.column(slot).kind);
    let mut parent_key = Vec::new();
    layout.version.keyspace.write_key(key_types.zip(values.iter().copied()), &mut parent_key);
    !history.store.last_change(&parent_key).is_some_and(|last| last.op.leaves_row())
}

/// Looks at a logged change that is not stored yet. Returns whether it would hide an orphan, so that the copy must start
/// over.
///
/// A chunk that was read earlier may still bring such an orphan, so this also has the children of a new key read again.
pub(super) fn guard_against_hiding(
    history: &mut HistoryEditor<'_, impl HistoryWriter>,
    snapshots: &mut Snapshots,
    links: &mut CascadeLinks,
    layout: &Layout,
    before: Option<&PresentRow>,
    after: Option<&[u8]>,
) -> Result<bool, TooLarge> {
    let table = layout.version.table;
    let may_have_orphans = history.coverage.open_span(table).is_some_and(|span| span.copy.orphans && !span.has_base());
    if !may_have_orphans || !layout.has_key() {
        return Ok(false);
    }
    let mut hides_orphan = false;
    if let Some(before) = before
        && let Some(stored) = certain_row(history, layout, &before.key)?
    {
        // The cascade that was missed has set a column of the row to NULL.
        hides_orphan |= *stored.redact_alike(&before.image)? != stored.image;
    }
    if let Some(after) = after {
        let key = layout.key_of(after);
        if before.is_none_or(|before| before.key != key) {
            hides_orphan |= certain_row(history, layout, &key)?.is_some();
            history.complete_lookups(layout)?;
            for bucket in buckets_of_children(history, links, layout, after) {
                hides_orphan |= has_entry(history.store, &bucket);
                snapshots.note_cascade(table, &bucket);
            }
        }
    }
    Ok(hides_orphan)
}

/// The key's stored row, unless it is from before a break and the copy has yet to confirm it.
fn certain_row(
    history: &mut HistoryEditor<'_, impl HistoryWriter>,
    layout: &Layout,
    key: &[u8],
) -> Result<Option<PresentRow>, TooLarge> {
    Ok(history.stored_row(layout, key)?.filter(|row| history.is_certain(layout, row)))
}

fn buckets_of_children(
    history: &HistoryEditor<'_, impl HistoryWriter>,
    links: &mut CascadeLinks,
    layout: &Layout,
    row: &[u8],
) -> Vec<Vec<u8>> {
    let key = values_at(row, &layout.key);
    let links = links.of(&history.schemas.tables, layout);
    let within_tree = links.iter().filter(|link| link.is_within_tree(layout.version.table));
    within_tree.filter_map(|link| link.lookup.as_ref()?.bucket(layout, &key)).collect()
}
