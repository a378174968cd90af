//! Derives what InnoDB does to children, and does not log, when a parent's row is deleted or its key changes.

use std::sync::Arc;

use model::change::{Op, Origin};
use model::jsonb::{Container, TooLarge, Value};
use model::key::successor;
use model::layout::{Layout, object};
use model::schema::{Action, ColumnId, ForeignKey, Type};
use model::version::TableId;

use super::Recorder;
use super::changes::Row;
use super::lookup::Lookup;
use crate::capture::tables::acting_keys;
use crate::history::HistoryWriter;

/// InnoDB gives up at 15 levels.
const MAX_DEPTH: usize = 64;
const PAGE: usize = 1000;
const CAUSE: &str = "a foreign key cascaded into rows that could not be told";

/// One foreign key, seen from the parent.
pub(super) struct Link {
    child: Arc<Layout>,
    key: ForeignKey,
    /// The referenced columns, if the parent's rows hold them all.
    parent_slots: Option<Vec<usize>>,
    /// `None` if the children cannot be found.
    lookup: Option<Lookup>,
    /// InnoDB writes a `CHAR` parent's padded bytes into a `VARCHAR` child.
    pads: bool,
}

impl Link {
    /// Whether it leads from the table's rows to its own key.
    fn is_within_tree(&self, table: TableId) -> bool {
        self.child.version.table == table
            && self.lookup.is_some()
            && self.parent_slots.as_ref() == Some(&self.child.key)
    }
}

/// The children cannot be told for certain.
struct Doubt;

impl From<TooLarge> for Doubt {
    fn from(_: TooLarge) -> Self {
        Self
    }
}

/// Whether values that InnoDB finds equal also read alike.
fn reads_alike(parent: &Type, child: &Type) -> bool {
    use Type::*;
    match (parent, child) {
        (Char { .. } | VarChar { .. }, Char { .. } | VarChar { .. }) | (VarBinary { .. }, VarBinary { .. }) => true,
        _ => parent == child,
    }
}

impl<S: HistoryWriter> Recorder<S> {
    pub(super) fn links(&mut self, parent: &Layout) -> Arc<[Link]> {
        let (tables, name) = (&self.tables, &parent.version.name);
        let link = |child: &Arc<Layout>, key: &ForeignKey| {
            let slot = |name: &String| parent.slot(parent.version.definition.column_named(name)?.id);
            let parent_slots: Option<Vec<_>> = key.parent_columns.iter().map(slot).collect();
            let alike = |lookup: &Lookup| {
                let mut pairs = parent_slots.iter().flatten().zip(&lookup.slots);
                pairs.all(|(&from, &to)| reads_alike(&parent.column(from).kind, &child.column(to).kind))
            };
            let lookup =
                Lookup::by_foreign_key(child, key).filter(|lookup| child.version.is_recorded() && alike(lookup));
            let is_padded = |(&from, &id): (&usize, &ColumnId)| {
                let to = child.version.definition.column(id).map(|column| &column.kind);
                matches!((&parent.column(from).kind, to), (Type::Char { .. }, Some(Type::VarChar { .. })))
            };
            let pads = parent_slots.iter().flatten().zip(&key.columns).any(is_padded);
            Link { child: child.clone(), key: key.clone(), parent_slots, lookup, pads }
        };
        let links = self.links.entry(parent.version.table).or_insert_with(|| {
            // A foreign key may name a table of another engine, and then does nothing.
            let definition = &parent.version.definition;
            let acts = definition.engine == "innodb" || definition.is_from_table_map();
            let children = if acts { tables.children(name) } else { Vec::new() };
            let keys = children.iter().flat_map(|child| acting_keys(child).map(move |key| (child, key)));
            keys.filter(|(_, key)| key.parent == *name).map(|(child, key)| link(child, key)).collect()
        });
        links.clone()
    }

    pub(super) fn cascade(&mut self, links: &[Link], before: &[u8], after: Option<&[u8]>, depth: usize) {
        for link in links {
            let action = if after.is_some() { link.key.on_update } else { link.key.on_delete };
            let values = |row| {
                link.parent_slots
                    .as_ref()
                    .map(|slots| Vec::from_iter(slots.iter().map(|&slot| Container(row).value(slot))))
            };
            let (old, new) = (values(before), after.and_then(values));
            if action == Action::Nothing
                || old.as_ref().is_some_and(|old| new.as_ref() == Some(old) || old.iter().any(|value| value.is_null()))
            {
                continue;
            }
            let new = match action {
                Action::Cascade => new,
                _ => Some(vec![Value::NULL; link.key.columns.len()]),
            };
            let deletes = action == Action::Cascade && after.is_none();
            let derived = match (&old, &link.lookup) {
                (Some(old), Some(lookup)) if action != Action::SetDefault && depth < MAX_DEPTH => {
                    self.apply(link, lookup, old, new.as_deref(), depth)
                }
                _ => Err(Doubt),
            };
            if derived.is_err() {
                self.break_table(&link.child, CAUSE);
                self.break_beyond(link, deletes);
            } else if self.unbased.contains(&link.child.version.table) {
                self.fall_short(link, deletes);
                self.break_beyond(link, deletes);
            }
        }
    }

    /// The cascade reached only the children that are stored so far. Their copy goes on, but the feed has a gap, and
    /// the base cannot reach back past it.
    fn fall_short(&mut self, link: &Link, deletes: bool) {
        let (child, table) = (&link.child, link.child.version.table);
        let first = self.transaction();
        let is_first = self.track(table).short_in.replace(first) != Some(first);
        if self.is_in_doubt(table) {
            self.confirm_doubt(child);
        } else if is_first {
            self.add_marker(child, Op::Gap);
        }
        let moves = !deletes && link.key.columns.iter().any(|id| child.version.definition.key.contains(id));
        let now = self.now();
        self.edit_span(table, |span| (span.floor, span.copy.again) = (now, span.copy.again || moves));
    }

    /// Breaks what the changes of unknown children may have cascaded into.
    fn break_beyond(&mut self, link: &Link, deletes: bool) {
        let (definition, table) = (&link.child.version.definition, link.child.version.table);
        let is_set =
            |name: &String| definition.column_named(name).is_none_or(|column| link.key.columns.contains(&column.id));
        for next in self.links(&link.child).iter() {
            let acts = if deletes { next.key.on_delete } else { next.key.on_update } != Action::Nothing;
            if !acts || !(deletes || next.key.parent_columns.iter().any(is_set)) {
                continue;
            }
            // A tree that takes deletes would never be copied if each broke it. What they missed shows at the end.
            if next.is_within_tree(table) {
                self.edit_span(table, |span| span.copy.orphans = true);
            } else {
                self.miss(next.child.version.table, CAUSE);
            }
        }
    }

    /// Whether the copy that has just ended left a stored row without the parent that it names.
    pub(super) fn has_orphans(&mut self, layout: &Layout) -> Result<bool, TooLarge> {
        let (links, mut found) = (self.links(layout), false);
        self.each_row(layout, |recorder, row| {
            for link in links.iter().filter(|link| link.is_within_tree(layout.version.table)) {
                let values = link.lookup.as_ref().map(|lookup| lookup.values(&row.image)).unwrap_or_default();
                let mut parent = Vec::new();
                layout.version.keyspace.write_key(
                    layout.key.iter().map(|&slot| &layout.column(slot).kind).zip(values.iter().copied()),
                    &mut parent,
                );
                let named = !values.iter().any(|value| value.is_null());
                found |= named && !recorder.store.last_change(&parent).is_some_and(|last| last.op.leaves_row());
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// A new row that stored rows already name as their parent would hide that they are orphans.
    pub(super) fn watch_orphans(&mut self, layout: &Layout, row: &[u8]) {
        let table = layout.version.table;
        if !self.span(table).is_some_and(|span| span.copy.orphans && !span.has_base()) {
            return;
        }
        let key = Vec::from_iter(layout.key.iter().map(|&slot| Container(row).value(slot)));
        for link in self.links(layout).iter().filter(|link| link.is_within_tree(table)) {
            let bucket = link.lookup.as_ref().and_then(|lookup| lookup.bucket(layout, &key));
            if bucket.is_some_and(|bucket| !self.store.entries(&bucket, &bucket, 1).is_empty()) {
                self.edit_span(table, |span| span.copy.again = true);
            }
        }
    }

    /// Gives the children that have the values `old` the values `new`, or deletes them.
    fn apply(
        &mut self,
        link: &Link,
        lookup: &Lookup,
        old: &[Value<'_>],
        new: Option<&[Value<'_>]>,
        depth: usize,
    ) -> Result<(), Doubt> {
        let child = &link.child;
        let table = child.version.table;
        let Some(bucket) = lookup.bucket(child, old) else { return Ok(()) };
        if bucket == lookup.doubtful_bucket() || self.may_equal_unclear_text(child, lookup, old)? {
            return Err(Doubt);
        }
        if self.unbased.contains(&table) {
            self.cascaded(table, &bucket);
        }
        let links = self.links(child);
        let mut from = bucket.clone();
        loop {
            let entries = self.store.entries(&bucket, &from, PAGE);
            for entry in &entries {
                match self.stored_row(child, &entry[bucket.len()..])? {
                    Some(row) if lookup.bucket(child, &lookup.values(&row.image)).as_ref() == Some(&bucket) => {
                        self.expose(table);
                        if self.is_certain(child, &row) {
                            let after = changed_child(link, lookup, &row, old, new)?;
                            self.change(child, Origin::Cascade, Some(&row), after.as_deref())?;
                            self.cascade(&links, &row.image, after.as_deref(), depth + 1);
                        }
                    }
                    Some(row) if lookup.values(&row.image).iter().any(|value| value.is_redacted()) => {
                        return Err(Doubt);
                    }
                    _ => self.store.remove_entry(entry),
                }
            }
            match entries.last() {
                Some(last) if entries.len() == PAGE => from = successor(last),
                _ => return Ok(()),
            }
        }
    }
}

fn changed_child(
    link: &Link,
    lookup: &Lookup,
    row: &Row,
    old: &[Value<'_>],
    new: Option<&[Value<'_>]>,
) -> Result<Option<Vec<u8>>, Doubt> {
    // Only the collation knows whether text that merely folds alike is equal.
    if lookup.values(&row.image) != old || link.key.uncertain {
        return Err(Doubt);
    }
    let Some(new) = new else { return Ok(None) };
    let padded = new.iter().any(|value| value.as_str().is_some_and(|text| link.pads || text.ends_with(' ')));
    if padded || link.child.columns().any(|column| column.generated) {
        return Err(Doubt);
    }
    let pairs = Container(&row.image).pairs().enumerate().map(|(slot, (name, value))| {
        (name, lookup.slots.iter().position(|&set| set == slot).and_then(|at| new.get(at).copied()).unwrap_or(value))
    });
    Ok(Some(object(pairs)?))
}
