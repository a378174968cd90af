//! The tables that exist at one point of the stream, and the foreign keys between them. Each stage keeps its own.

use std::collections::BTreeSet;
use std::sync::Arc;

use model::layout::Layout;
use model::schema::{Action, ForeignKey, TableName};
use model::version::{SchemaState, TableId};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Tables {
    by_id: FxHashMap<TableId, Arc<Layout>>,
    by_name: FxHashMap<TableName, TableId>,
    /// The children are kept by their parent's name, as a foreign key may name a table that does not exist.
    children: FxHashMap<TableName, BTreeSet<TableId>>,
    /// These tables have no known definition, and so may have any foreign keys.
    undefined: BTreeSet<TableId>,
}

/// The foreign keys through which a parent changes this table's rows.
pub fn acting_keys(layout: &Layout) -> impl Iterator<Item = &ForeignKey> {
    let acts = |key: &&ForeignKey| key.on_delete != Action::Nothing || key.on_update != Action::Nothing;
    layout.version.definition.foreign_keys.iter().filter(acts)
}

/// Whether the table's definition is known, and its foreign keys too.
pub fn is_fully_known(layout: &Layout) -> bool {
    layout.version.schema_state == SchemaState::Known && layout.version.definition.knows_foreign_keys()
}

impl Tables {
    pub fn new(layouts: &[Arc<Layout>]) -> Self {
        let mut tables = Self::default();
        for layout in layouts {
            tables.insert(layout.clone());
        }
        tables
    }

    pub fn get(&self, table: TableId) -> Option<Arc<Layout>> {
        self.by_id.get(&table).cloned()
    }

    pub fn named(&self, name: &TableName) -> Option<Arc<Layout>> {
        self.get(*self.by_name.get(name)?)
    }

    /// The tables come in an order that means nothing, though it is the same in every run.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Layout>> {
        self.by_id.values()
    }

    /// The tables come in the order in which they became known.
    pub fn all(&self) -> Vec<Arc<Layout>> {
        let mut all: Vec<_> = self.by_id.values().cloned().collect();
        all.sort_by_key(|layout| layout.version.table);
        all
    }

    /// Makes the layout its table's present version, and returns the version that it replaces.
    pub fn insert(&mut self, layout: Arc<Layout>) -> Option<Arc<Layout>> {
        let table = layout.version.table;
        let old = self.remove(table);
        for key in &layout.version.definition.foreign_keys {
            self.children.entry(key.parent.clone()).or_default().insert(table);
        }
        if layout.version.schema_state != SchemaState::Known {
            self.undefined.insert(table);
        }
        self.by_name.insert(layout.version.name.clone(), table);
        self.by_id.insert(table, layout);
        old
    }

    pub fn remove(&mut self, table: TableId) -> Option<Arc<Layout>> {
        let old = self.by_id.remove(&table)?;
        self.by_name.remove(&old.version.name);
        self.undefined.remove(&table);
        for key in &old.version.definition.foreign_keys {
            let Some(siblings) = self.children.get_mut(&key.parent) else { continue };
            siblings.remove(&table);
            if siblings.is_empty() {
                self.children.remove(&key.parent);
            }
        }
        Some(old)
    }

    /// The tables whose definition is not known, and to which some foreign key refers.
    pub fn undefined_parents(&self) -> impl Iterator<Item = &Arc<Layout>> {
        let undefined = self.undefined.iter().filter_map(|table| self.by_id.get(table));
        undefined.filter(|layout| self.children.contains_key(&layout.version.name))
    }

    /// The tables with any foreign key to this name.
    pub fn children(&self, parent: &TableName) -> Vec<Arc<Layout>> {
        let Some(children) = self.children.get(parent) else { return Vec::new() };
        children.iter().filter_map(|&child| self.get(child)).collect()
    }

    /// The tables that a cascade from this name can reach.
    pub fn descendants(&self, parent: &TableName) -> Vec<Arc<Layout>> {
        reachable(self.acting_children(parent), |layout| self.acting_children(&layout.version.name))
    }

    /// The tables from which a cascade can reach this one.
    pub fn ancestors(&self, child: &Layout) -> Vec<Arc<Layout>> {
        reachable(self.acting_parents(child), |layout| self.acting_parents(layout))
    }

    /// Whether the table's own foreign keys are not known, or some table that can cascade into it is not.
    pub fn may_get_unknown_cascades(&self, child: &Layout) -> bool {
        let is_in_doubt = |layout: &Layout| {
            !is_fully_known(layout) || acting_keys(layout).any(|key| !self.by_name.contains_key(&key.parent))
        };
        is_in_doubt(child) || self.ancestors(child).iter().any(|ancestor| is_in_doubt(ancestor))
    }

    fn acting_parents(&self, child: &Layout) -> Vec<Arc<Layout>> {
        acting_keys(child).filter_map(|key| self.named(&key.parent)).collect()
    }

    fn acting_children(&self, parent: &TableName) -> Vec<Arc<Layout>> {
        let mut children = self.children(parent);
        children.retain(|child| acting_keys(child).any(|key| key.parent == *parent));
        children
    }
}

/// The tables in `waiting`, and all that `next` leads to from them. Each comes once, even if they form a circle.
fn reachable(mut waiting: Vec<Arc<Layout>>, next: impl Fn(&Layout) -> Vec<Arc<Layout>>) -> Vec<Arc<Layout>> {
    let mut seen = BTreeSet::new();
    let mut found = Vec::new();
    while let Some(layout) = waiting.pop() {
        if seen.insert(layout.version.table) {
            waiting.extend(next(&layout));
            found.push(layout);
        }
    }
    found
}
