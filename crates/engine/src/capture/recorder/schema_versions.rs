//! The present version of each table, the versions that are not stored yet, and the way from an old version to a new.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use model::change::Seq;
use model::layout::Layout;
use model::projection::Projection;
use model::version::{TableId, VersionId};
use rustc_hash::FxHashMap;

use crate::capture::tables::Tables;
use crate::history::{CatalogState, HistoryWriter};

/// With more projections than this in the cache, the next commit empties it.
const MAX_PROJECTIONS: usize = 10_000;

struct AddedVersion {
    layout: Arc<Layout>,
    since: Seq,
}

#[derive(Default)]
pub(super) struct SchemaVersions {
    pub tables: Tables,
    /// The versions that began since the last commit.
    added: BTreeMap<VersionId, AddedVersion>,
    /// The versions that ended since the last commit, and where.
    ended: Vec<(VersionId, Seq)>,
    /// The decoder's state, if it changed since the last commit.
    catalog: Option<CatalogState>,
    /// A cache, by the version that a row has and the version that it is to get.
    projections: FxHashMap<(VersionId, VersionId), Projection>,
}

impl SchemaVersions {
    pub fn new(layouts: &[Arc<Layout>]) -> Self {
        Self { tables: Tables::new(layouts), ..Self::default() }
    }

    pub fn add_version(&mut self, layout: Arc<Layout>, since: Seq) {
        self.added.insert(layout.version.id, AddedVersion { layout, since });
    }

    pub fn end_version(&mut self, layout: &Layout, at: Seq) {
        self.ended.push((layout.version.id, at));
    }

    pub fn set_catalog(&mut self, catalog: CatalogState) {
        self.catalog = Some(catalog);
    }

    /// What gives a row of the version `from` the columns of `to`.
    pub fn projection(&mut self, store: &mut impl HistoryWriter, from: VersionId, to: &Layout) -> &Projection {
        match self.projections.entry((from, to.version.id)) {
            Entry::Occupied(cached) => cached.into_mut(),
            Entry::Vacant(vacant) => {
                let from = match self.added.get(&from) {
                    Some(added) => added.layout.clone(),
                    None => store.layout(from),
                };
                vacant.insert(Projection::new(&from, to))
            }
        }
    }

    pub fn trim_cache(&mut self) {
        if self.projections.len() > MAX_PROJECTIONS {
            self.projections.clear();
        }
    }

    pub fn has_unsaved(&self) -> bool {
        !self.added.is_empty() || self.catalog.is_some()
    }

    /// The tables that got a version since the last commit.
    pub fn unsaved_tables(&self) -> impl Iterator<Item = TableId> {
        self.added.values().map(|added| added.layout.version.table)
    }

    pub fn store_added_versions(&mut self, store: &mut impl HistoryWriter) {
        for added in std::mem::take(&mut self.added).into_values() {
            store.add_version(&added.layout, added.since);
        }
    }

    pub fn take_ended_versions(&mut self) -> Vec<(VersionId, Seq)> {
        std::mem::take(&mut self.ended)
    }

    pub fn take_catalog(&mut self) -> Option<CatalogState> {
        self.catalog.take()
    }
}
