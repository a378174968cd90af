//! Finds all changes of the rows that have had some stored keys.
//!
//! A row is followed through changes of its key, and to the same key in each other key space. Where the table's key was
//! redefined, or it has none, only its values tell which row is which. A *bridge* then leads from a row in the old key
//! space to the equal one that was copied into the new, and back.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use model::change::{Change, Op, Seq};
use model::jsonb::Container;
use model::layout::Layout;
use model::projection::Projection;

use super::row_match::as_key;
use crate::history::{Direction, SeqRange, Side};
use crate::query::Source;
use crate::query::lineage::{self, LineageVersion};

type CrossingVisitor<'a> = &'a mut dyn FnMut(Change<&[u8]>, Vec<u8>);

pub(super) type StoredKeys = BTreeSet<Vec<u8>>;

/// The rows that pruning kept from before the horizon count too.
pub(super) const WHOLE_HISTORY: SeqRange = SeqRange { after: Seq::NONE, last: Seq::MAX };

pub(super) fn changes_of_rows(
    source: &Source,
    layout: &Layout,
    lineage: &[LineageVersion],
    keys: StoredKeys,
) -> BTreeSet<Seq> {
    let bridges = Vec::from_iter(successions(lineage).filter(|&(old, new)| needs_bridge(source, old, new)));
    let mut seqs = BTreeSet::new();
    let mut new_keys = in_all_keyspaces(source, lineage, keys);
    loop {
        let mut new_seqs = &lineage::changes_under(source, new_keys) - &seqs;
        if new_seqs.is_empty() {
            return seqs;
        }
        let mut copied_keys = keys_in_earlier_tables(source, layout, lineage, &new_seqs);
        seqs.append(&mut new_seqs);
        let bridged_keys = bridges.iter().flat_map(|(old, new)| across_bridge(source, lineage, old, new, &seqs));
        new_keys = in_all_keyspaces(source, lineage, bridged_keys.collect());
        new_keys.append(&mut copied_keys);
    }
}

/// Each version with the one that follows it in its table.
pub(super) fn successions(lineage: &[LineageVersion]) -> impl Iterator<Item = (&LineageVersion, &LineageVersion)> {
    // A table's versions lie side by side, the newest first.
    lineage.iter().skip(1).zip(lineage).filter(|(old, new)| old.range.table == new.range.table)
}

/// Returns the change's key as each of the versions would store it.
fn same_keys<'a>(
    source: &Source,
    versions: impl IntoIterator<Item = &'a LineageVersion>,
    change: &Change<Vec<u8>>,
) -> StoredKeys {
    let layout = source.history.layout(change.version);
    let values = Vec::from_iter(layout.key.iter().map(|&slot| Container(&change.image).value(slot)));
    lineage::same_keys(versions, &layout, &values)
}

/// Adds the same values as a key of each other key space that has the same key columns.
fn in_all_keyspaces(source: &Source, lineage: &[LineageVersion], mut keys: StoredKeys) -> StoredKeys {
    let keyspaces = BTreeMap::from_iter(lineage.iter().map(|version| (&version.range.key_prefix, version)));
    let mut index = source.history.key_index();
    for key in keys.clone() {
        if let Some(change) = index.nearest(&key, Side::After, Seq::NONE) {
            keys.append(&mut same_keys(source, keyspaces.values().copied(), &change));
        }
    }
    keys
}

/// An online schema change fills a table, which then takes the name of another. A row that first appears while its
/// table has another name, or in a copy, is taken to have come from the row with the same key in that other table.
fn keys_in_earlier_tables(
    source: &Source,
    layout: &Layout,
    lineage: &[LineageVersion],
    seqs: &BTreeSet<Seq>,
) -> StoredKeys {
    let mut keys = StoredKeys::new();
    if lineage.iter().all(|version| version.range.table == layout.version.table) {
        return keys;
    }
    for change in seqs.iter().flat_map(|&seq| source.history.changes_at(seq)) {
        let then = &source.history.layout(change.version).version;
        let is_first = matches!(change.op, Op::Insert | Op::Snapshot);
        if is_first && (change.origin.is_copy() || then.name != layout.version.name) {
            let earlier_tables = lineage.iter().filter(|version| version.range.table < then.table);
            keys.append(&mut same_keys(source, earlier_tables, &change));
        }
    }
    keys
}

fn needs_bridge(source: &Source, old: &LineageVersion, new: &LineageVersion) -> bool {
    let keeps_key = new.layout.has_key() && lineage::has_same_key(&new.layout, &old.layout);
    let is_truncation = || source.history.changes_at(new.range.since).iter().any(|ddl| ddl.op == Op::Truncate);
    old.range.key_prefix != new.range.key_prefix && !keeps_key && !is_truncation()
}

/// Returns the keys of the changes on either side of a bridge that are not among `seqs`, but equal one that is.
fn across_bridge(
    source: &Source,
    lineage: &[LineageVersion],
    old: &LineageVersion,
    new: &LineageVersion,
    seqs: &BTreeSet<Seq>,
) -> StoredKeys {
    let layout = &*new.layout;
    let is_shared = |&slot: &usize| old.layout.slot(layout.column(slot).id).is_some();
    let shared_slots = Vec::from_iter((0..layout.indexes.len()).filter(is_shared));
    let sides = [&old.range.key_prefix, &new.range.key_prefix];
    let on_bridge = lineage.iter().filter(|version| sides.contains(&&version.range.key_prefix));
    let projections =
        BTreeMap::from_iter(on_bridge.map(|version| (version.range.id, Projection::new(&version.layout, layout))));
    // This shows `visit` each change that may have crossed, with its values in the columns of both sides.
    let scan = |visit: CrossingVisitor<'_>| {
        let mut is_on_bridge = |version| projections.contains_key(&version);
        let mut scratch = Vec::new();
        source.history.scan_versions(WHOLE_HISTORY, Direction::Forward, &mut is_on_bridge, &mut |change| {
            let may_have_crossed = change.origin.is_copy() || change.key.starts_with(&old.range.key_prefix);
            if let Some(row) = change.after().filter(|_| may_have_crossed)
                && let Some(projection) = projections.get(&change.version)
            {
                let encode =
                    |&slot: &usize| as_key(&layout.column(slot).kind, projection.value(row, slot, &mut scratch));
                visit(change, shared_slots.iter().flat_map(encode).collect());
            }
            ControlFlow::Continue(())
        });
    };
    let is_old = |change: Change<&[u8]>| change.key.starts_with(&old.range.key_prefix);
    let mut found = BTreeSet::new();
    scan(&mut |change, values| {
        if seqs.contains(&change.seq) && !values.is_empty() {
            found.insert((is_old(change), values));
        }
    });
    let mut keys = StoredKeys::new();
    scan(&mut |change, values| {
        if !seqs.contains(&change.seq) && found.contains(&(!is_old(change), values)) {
            keys.insert(change.key.to_vec());
        }
    });
    keys
}
