//! The second half of a round: brings each table's rows from the moment that it has to the round's end. An empty table
//! is loaded, one in an unbroken span gets its net changes, and any other the difference between the two moments.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use engine::delivery::held::{TargetContents, TargetTable};
use engine::delivery::net::{Net, Writes};
use model::change::{Change, Origin, Seq};
use model::error::Error;
use model::key::successor;
use model::layout::Layout;
use model::projection::Projection;
use model::version::{TableId, VersionId};
use rustc_hash::FxHashMap;

use super::arrange::Layouts;
use super::target::stopped;
use super::{Delivery, Result};
use crate::read::diff::diff;
use crate::read::feed::visit_changes;
use crate::read::rows::TableRows;
use crate::read::table::TableAt;
use crate::storage::SourceId;
use crate::storage::keys::just_after;

/// The changes that are netted at once, and the rows of a load that are written at once.
const NET_BYTES: usize = 48 << 20;
const CHUNK_BYTES: usize = 8 << 20;

/// A table whose changes lead to its rows at the round's end.
struct Following {
    layout: Arc<Layout>,
    from: Seq,
    copied: Seq,
    net: Net,
}

impl Following {
    fn add(&mut self, source: SourceId, change: Change<&[u8]>) -> Result<usize> {
        let is_known = change.origin == Origin::Snapshot || (change.origin.is_copy() && change.seq <= self.copied);
        if change.key.is_empty() || change.seq <= self.from || is_known {
            return Ok(0);
        }
        let layout = &self.layout;
        let projection =
            (change.version != layout.version.id).then(|| Projection::new(&source.layout(change.version), layout));
        let added = self.net.add(change, |row| match &projection {
            Some(projection) => projection.row(row, layout).map(Into::into),
            None => Ok(row.into()),
        });
        added.map_err(Error::from)
    }
}

impl Delivery {
    pub(super) fn write_rows(&mut self, mut tables: Layouts, to: Seq) -> Result<()> {
        // Loads come first, as they may commit.
        for &table in tables.keys() {
            if self.held[&table].contents == TargetContents::Empty && self.sink.options.snapshot {
                self.load(table, to, None)?;
            }
        }
        tables.append(&mut self.follow(to)?);
        for (table, layout) in tables {
            let (from, span) = (self.held[&table].moment(self.seq).unwrap_or(to), self.span_at(table, to));
            let mut held = TargetTable { contents: TargetContents::InStep, ..self.held[&table].clone() };
            if self.sink.options.is_exact() && !self.is_unbroken(table, from, to) {
                let Some(copied) = span.filter(|span| span.answers(to)).and_then(|span| span.copied) else {
                    self.postpone(table)?;
                    continue;
                };
                self.write_difference(&layout, from, to)?;
                held.copied = copied;
            }
            self.hold(held)?;
        }
        Ok(())
    }

    fn write(&mut self, table: TableId, layout: &Layout, writes: Writes) -> Result<()> {
        (self.pulse)();
        if writes == Writes::default() { Ok(()) } else { self.target.write(&self.held[&table].shape, layout, &writes) }
    }

    /// Writes the net changes of the round. Returns the tables that it met and could not follow.
    fn follow(&mut self, to: Seq) -> Result<Layouts> {
        let (id, options) = (self.source.id, self.sink.options.clone());
        let (mut astray, mut after) = (Layouts::new(), self.seq);
        let mut routes: FxHashMap<VersionId, TableId> = FxHashMap::default();
        let mut tables: BTreeMap<TableId, Option<Following>> = BTreeMap::new();
        while after < to {
            let mut bytes = 0;
            after = visit_changes(id, (after, to), |change| -> Result<bool> {
                let table = *routes.entry(change.version).or_insert_with(|| id.layout(change.version).version.table);
                let following = match tables.entry(table) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(self.following(table, to, &mut astray)),
                };
                if let Some(following) = following.as_mut().filter(|_| !options.skips(change.op)) {
                    bytes += following.add(id, change)?;
                }
                Ok(bytes < NET_BYTES)
            })?;
            for (&table, following) in &mut tables {
                following.as_mut().map_or(Ok(()), |own| self.write(table, &own.layout, own.net.take()))?;
            }
        }
        Ok(astray)
    }

    fn following(&self, table: TableId, to: Seq, astray: &mut Layouts) -> Option<Following> {
        let held = self.held.get(&table).filter(|held| !held.is_left() && !self.waiting.contains(&table))?;
        let (layout, is_exact) = (self.layout_at(table, to)?, self.sink.options.is_exact());
        let from = held.moment(self.seq)?;
        if is_exact && !self.is_unbroken(table, from, to) {
            astray.insert(table, layout);
            return None;
        }
        Some(Following { layout, from, copied: held.copied, net: Net::new(!held.shape.key.is_empty(), is_exact) })
    }

    /// Its absence means that the history was changed by hand.
    fn stored_table(&self, table: TableId, moment: Seq) -> Result<TableAt> {
        self.table_at(table, moment).ok_or_else(|| {
            let detail = format!("The history has no table {} at {moment}.", table.0);
            stopped("the target does not fit the history", detail, "Drop the sink, and add it again.")
        })
    }

    pub(super) fn finish_loads(&mut self) -> Result<()> {
        for held in Vec::from_iter(self.held.values().cloned()) {
            if let TargetContents::Loading { moment, last_key } = &held.contents
                && self.target.exists(&held)?
            {
                self.load(held.table, *moment, Some(last_key))?;
            }
        }
        Ok(())
    }

    fn load(&mut self, table: TableId, moment: Seq, after: Option<&[u8]>) -> Result<()> {
        let at = self.stored_table(table, moment)?;
        let copied = self.span_at(table, moment).and_then(|span| span.copied).unwrap_or(moment);
        self.each_chunk(at, after, |delivery, layout, inserted, last_key| {
            delivery.write(table, layout, Writes { inserted, ..Writes::default() })?;
            let contents =
                last_key.map_or(TargetContents::At(moment), |last_key| TargetContents::Loading { moment, last_key });
            delivery.hold(TargetTable { contents, copied, ..delivery.held[&table].clone() })?;
            delivery.target.checkpoint()
        })
    }

    /// Each chunk but the last comes with its last stored key.
    fn each_chunk(
        &mut self,
        table: TableAt,
        after: Option<&[u8]>,
        mut visit: impl FnMut(&mut Self, &Layout, Vec<Vec<u8>>, Option<Vec<u8>>) -> Result<()>,
    ) -> Result<()> {
        let (layout, prefix) = (table.layout.clone(), table.layout.version.keyspace.prefix());
        let mut rows = TableRows::within(table, vec![(just_after(after.unwrap_or(&prefix)), successor(&prefix))]);
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        while let Some(row) = rows.next_stored()? {
            chunk.push(row.projection.row(row.image.into(), &layout).map_err(Error::from)?.into_owned());
            bytes += row.image.len() + 64;
            if bytes >= CHUNK_BYTES {
                visit(self, &layout, std::mem::take(&mut chunk), Some(row.key.to_vec()))?;
                bytes = 0;
            }
        }
        visit(self, &layout, chunk, None)
    }

    /// Removes the rows that this sink wrote for the table.
    pub(super) fn empty(&mut self, held: TargetTable) -> Result<TargetTable> {
        let (is_alone, is_exact) = (self.target.partners(&held)?.is_empty(), self.sink.options.is_exact());
        match held.moment(self.seq) {
            None => {}
            Some(_) if is_alone && (held.made || !is_exact) => self.target.clear(&held.shape)?,
            Some(moment) if is_exact => {
                self.each_chunk(self.stored_table(held.table, moment)?, None, |delivery, layout, removed, _| {
                    delivery.write(held.table, layout, Writes { removed, ..Writes::default() })
                })?;
            }
            Some(_) => {
                let detail = "Other tables are written to it too, and this sink cannot tell which rows are its own.";
                let hint = "Add the sink again, with TRUNCATE in its option skip_statements.";
                return Err(stopped(format!("cannot empty {}", held.shape.name), detail, hint));
            }
        }
        let held =
            TargetTable { contents: if is_exact { TargetContents::Empty } else { TargetContents::InStep }, ..held };
        self.hold(held.clone()).map(|()| held)
    }

    /// Rows go before others come, since the target's collation may take two keys for one.
    fn write_difference(&mut self, layout: &Layout, from: Seq, to: Seq) -> Result<()> {
        let table = layout.version.table;
        let (old, new) = (self.stored_table(table, from)?, self.stored_table(table, to)?);
        let projection = Projection::new(&old.layout, layout);
        for is_removing in [true, false] {
            let (mut writes, mut bytes) = (Writes::default(), 0);
            for difference in diff(old.clone(), new.clone(), Projection::new)? {
                let difference = difference?;
                let (list, row) = match (difference.before, difference.after) {
                    (Some(row), None) if is_removing => {
                        (&mut writes.removed, projection.row(row.into(), layout).map_err(Error::from)?.into_owned())
                    }
                    (Some(_), Some(row)) if !is_removing => (&mut writes.replaced, row),
                    (None, Some(row)) if !is_removing => (&mut writes.inserted, row),
                    _ => continue,
                };
                bytes += row.len() + 64;
                list.push(row);
                if bytes >= CHUNK_BYTES {
                    self.write(table, layout, std::mem::take(&mut writes))?;
                    bytes = 0;
                }
            }
            self.write(table, layout, writes)?;
        }
        Ok(())
    }
}
