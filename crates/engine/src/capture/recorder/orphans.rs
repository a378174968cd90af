//! Finds out whether a cascade within a tree missed rows while the tree was being copied.
//!
//! A delete cascades from a row to its children, and on to theirs. If a child is not stored yet, the cascade stops
//! there, though a grandchild may be stored. That grandchild is then an *orphan*: it names a parent that no chunk will
//! ever bring. So a copy that ends with no orphan has missed nothing.

use model::jsonb::TooLarge;
use model::layout::Layout;

use super::cascade_links::CascadeLinks;
use super::history_editor::HistoryEditor;
use super::lookup::values_at;
use super::present_rows::PresentRowScan;
use crate::history::HistoryWriter;

/// Whether the copy that has just ended left a stored row without the parent that it names.
pub(super) fn exist(
    history: &mut HistoryEditor<'_, impl HistoryWriter>,
    links: &mut CascadeLinks,
    layout: &Layout,
) -> Result<bool, TooLarge> {
    let links = links.of(&history.schemas.tables, layout);
    let mut found = false;
    let mut scan = PresentRowScan::new(layout);
    while let Some(row) = history.next_row(&mut scan)? {
        for link in links.iter().filter(|link| link.is_within_tree(layout.version.table)) {
            let Some(lookup) = &link.lookup else { continue };
            let values = lookup.values(&row.image);
            if values.iter().any(|value| value.is_null()) {
                continue;
            }
            let key_types = layout.key.iter().map(|&slot| &layout.column(slot).kind);
            let mut parent_key = Vec::new();
            layout.version.keyspace.write_key(key_types.zip(values.iter().copied()), &mut parent_key);
            let has_parent = history.store.last_change(&parent_key).is_some_and(|last| last.op.leaves_row());
            if !has_parent {
                found = true;
            }
        }
    }
    Ok(found)
}

/// Looks at a row whose key may be new. If stored rows already name it as their parent, it would hide that they are
/// orphans, so the copy must be followed by another.
pub(super) fn check_new_parent(
    history: &mut HistoryEditor<'_, impl HistoryWriter>,
    links: &mut CascadeLinks,
    layout: &Layout,
    row: &[u8],
) {
    let table = layout.version.table;
    let may_have_orphans = history.coverage.open_span(table).is_some_and(|span| span.copy.orphans && !span.has_base());
    if !may_have_orphans {
        return;
    }
    let key = values_at(row, &layout.key);
    let links = links.of(&history.schemas.tables, layout);
    for link in links.iter().filter(|link| link.is_within_tree(table)) {
        if let Some(lookup) = &link.lookup
            && let Some(bucket) = lookup.bucket(layout, &key)
            && history.has_entry_starting_with(&bucket)
        {
            history.coverage.edit_span(table, |span| span.copy.again = true);
        }
    }
}
