//! Puts a script's tables in order, and finds the foreign keys that bear on each.
//!
//! With foreign keys off, any order gives the same rows. But a row can be skipped for want of its parent only once the
//! parent's table is done. So parents go first, except that tables which only lose rows go last, children first.

use std::sync::Arc;

use model::layout::Layout;
use model::schema::TableName;
use rustc_hash::FxHashMap;

use super::routes::Destination;
use super::step_store::StepStore;
use crate::history::VersionSearch;
use crate::query::Source;
use crate::render::Reference;

/// Returns the places of the destinations that have steps, in the order in which they are written.
pub fn writing_order(destinations: &[Destination], steps: &StepStore) -> Vec<usize> {
    let mut waiting = FxHashMap::default();
    for (place, destination) in destinations.iter().enumerate().filter(|(place, _)| steps.counts(*place).steps() > 0) {
        waiting.insert(&destination.layout.version.name, place);
    }
    let mut names = Vec::from_iter(waiting.keys().copied());
    names.sort();
    let mut parents_first = Vec::new();
    for name in names {
        add_after_parents(name, destinations, &mut waiting, &mut parents_first);
    }
    let only_deletes = |place: &usize| steps.counts(*place).deletes == steps.counts(*place).steps();
    let (last, first): (Vec<_>, Vec<_>) = parents_first.into_iter().partition(only_deletes);
    first.into_iter().chain(last.into_iter().rev()).collect()
}

fn add_after_parents(
    name: &TableName,
    destinations: &[Destination],
    waiting: &mut FxHashMap<&TableName, usize>,
    order: &mut Vec<usize>,
) {
    let Some(place) = waiting.remove(name) else { return };
    for key in &destinations[place].layout.version.definition.foreign_keys {
        add_after_parents(&key.parent, destinations, waiting, order);
    }
    order.push(place);
}

/// These are all the tables that MySQL has when the script writes its rows.
pub struct StandingTables(std::collections::BTreeMap<TableName, Arc<Layout>>);

impl StandingTables {
    pub fn new(source: &Source, destinations: &[Destination]) -> Self {
        let current =
            Vec::from_iter(source.history.versions(VersionSearch::All).filter(|version| version.is_current()));
        let present = current.iter().map(|version| source.history.layout(version.id));
        let is_repaired = |destination: &&Destination| {
            destination.repair.created.is_some() || !destination.repair.before_rows.is_empty()
        };
        let repaired = destinations.iter().filter(is_repaired).map(|destination| destination.layout.clone());
        Self(present.chain(repaired).map(|layout| (layout.version.name.clone(), layout)).collect())
    }

    /// Returns the foreign keys from the table and to it.
    pub fn references(&self, table: &Layout) -> Vec<Reference> {
        let own_keys = table.version.definition.foreign_keys.iter().filter(|key| self.0.contains_key(&key.parent));
        let mut references = Vec::from_iter(own_keys.filter_map(|key| Reference::to_parent(table, key)));
        for child in self.0.values() {
            let keys = child.version.definition.foreign_keys.iter().filter(|key| key.parent == table.version.name);
            references.extend(keys.filter_map(|key| Reference::to_children(table, child, key)));
        }
        references
    }
}
