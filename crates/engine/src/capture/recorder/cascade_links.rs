//! The foreign keys through which each table changes other rows, in the form in which a cascade follows them.

use std::sync::Arc;

use model::change::Seq;
use model::layout::Layout;
use model::schema::{ForeignKey, Type};
use model::version::TableId;
use rustc_hash::FxHashMap;

use super::lookup::Lookup;
use crate::capture::tables::{Tables, acting_keys};

/// One foreign key, seen from the parent.
pub(super) struct CascadeLink {
    pub child: Arc<Layout>,
    pub key: ForeignKey,
    /// Where the parent's rows have the referenced columns, if they hold them all.
    pub parent_slots: Option<Vec<usize>>,
    /// This is `None` if the children cannot be found.
    pub lookup: Option<Lookup>,
    /// InnoDB writes a `CHAR` parent's padded bytes into a `VARCHAR` child.
    pub pads: bool,
}

impl CascadeLink {
    fn new(parent: &Layout, child: &Arc<Layout>, key: &ForeignKey) -> Self {
        let slot_of = |name: &String| parent.slot(parent.version.definition.column_named(name)?.id);
        let parent_slots: Option<Vec<usize>> = key.parent_columns.iter().map(slot_of).collect();
        let parent_types = || parent_slots.iter().flatten().map(|&slot| &parent.column(slot).kind);

        let all_read_alike = |lookup: &Lookup| {
            parent_types().zip(&lookup.slots).all(|(kind, &slot)| reads_alike(kind, &child.column(slot).kind))
        };
        let lookup =
            Lookup::by_foreign_key(child, key).filter(|lookup| child.version.is_recorded() && all_read_alike(lookup));

        let pads = parent_types().zip(&key.columns).any(|(parent_type, &id)| {
            let child_type = child.version.definition.column(id).map(|column| &column.kind);
            matches!((parent_type, child_type), (Type::Char { .. }, Some(Type::VarChar { .. })))
        });
        Self { child: child.clone(), key: key.clone(), parent_slots, lookup, pads }
    }

    /// Whether the link leads from the table's rows to its own key, so that the rows form a tree.
    pub fn is_within_tree(&self, table: TableId) -> bool {
        self.child.version.table == table
            && self.lookup.is_some()
            && self.parent_slots.as_ref() == Some(&self.child.key)
    }
}

/// Whether values that InnoDB finds equal also read alike.
fn reads_alike(parent: &Type, child: &Type) -> bool {
    match (parent, child) {
        (Type::Char { .. } | Type::VarChar { .. }, Type::Char { .. } | Type::VarChar { .. }) => true,
        (Type::VarBinary { .. }, Type::VarBinary { .. }) => true,
        _ => parent == child,
    }
}

#[derive(Default)]
pub(super) struct CascadeLinks {
    /// A cache, which any change of a schema empties.
    by_parent: FxHashMap<TableId, Arc<[CascadeLink]>>,
    /// By child, the last transaction whose cascades into it were incomplete.
    last_incomplete: FxHashMap<TableId, Seq>,
}

impl CascadeLinks {
    pub fn of(&mut self, tables: &Tables, parent: &Layout) -> Arc<[CascadeLink]> {
        self.by_parent.entry(parent.version.table).or_insert_with(|| find_links(tables, parent).into()).clone()
    }

    pub fn invalidate(&mut self) {
        self.by_parent.clear();
    }

    /// Notes an incomplete cascade into the child. Returns whether it is the first in this transaction.
    pub fn note_incomplete(&mut self, child: TableId, transaction: Seq) -> bool {
        self.last_incomplete.insert(child, transaction) != Some(transaction)
    }

    /// Frees what is kept of a table that was dropped.
    pub fn forget(&mut self, table: TableId) {
        self.last_incomplete.remove(&table);
    }
}

fn find_links(tables: &Tables, parent: &Layout) -> Vec<CascadeLink> {
    let definition = &parent.version.definition;
    // A foreign key may name a table of another engine, and then does nothing.
    if definition.engine != "innodb" && !definition.is_from_table_map() {
        return Vec::new();
    }
    let mut links = Vec::new();
    for child in tables.children(&parent.version.name) {
        for key in acting_keys(&child) {
            if key.parent == parent.version.name {
                links.push(CascadeLink::new(parent, &child, key));
            }
        }
    }
    links
}
