//! Stores changed rows: as they come where nothing else is needed, or with the help of the rows already stored.

use std::borrow::Cow;
use std::sync::Arc;

use model::change::{Change, Op, Origin, Seq};
use model::jsonb::{Container, TooLarge};
use model::layout::{Layout, difference, merge};
use model::projection::Projection;
use model::stripe::Stripe;
use model::version::KeySpace;

use super::Recorder;
use crate::capture::batch::LoggedChange;
use crate::history::HistoryWriter;

/// A row as it stands, with the columns of the table's present version.
pub(super) struct Row {
    pub key: Vec<u8>,
    pub image: Vec<u8>,
    /// Of its last change, where that was looked up.
    pub seq: Seq,
}

/// Why a change cannot be stored.
pub(super) struct Incomplete(pub &'static str);

impl From<TooLarge> for Incomplete {
    fn from(_: TooLarge) -> Self {
        Self("a row is too large for jsonb")
    }
}

impl<S: HistoryWriter> Recorder<S> {
    pub(super) fn rows<'a>(
        &mut self,
        layout: &Arc<Layout>,
        changes: impl Iterator<Item = LoggedChange<'a>>,
        cascades: bool,
    ) {
        let table = layout.version.table;
        let links = cascades.then(|| self.links(layout)).filter(|links| !links.is_empty());
        let plain = layout.version.captured && self.track(table).lookups.is_empty() && !self.is_in_doubt(table);
        let (mut count, mut growth) = (0, 0);
        for change in changes {
            match change.op {
                // Only an excluded column has changed, which matters to nothing but a foreign key.
                Some(Op::Update) if links.is_none() && Container(change.previous).is_empty() => {}
                Some(Op::Delete) if !plain && !cascades && self.is_just_deleted(change.key) => {}
                Some(op @ (Op::Insert | Op::Update | Op::Delete)) if plain && (links.is_none() || op == Op::Insert) => {
                    if count == 0 {
                        self.expose(table);
                    }
                    self.append(layout, op, Origin::Binlog, [change.key, change.image, change.previous]);
                    count += 1;
                    growth += i64::from(op == Op::Insert) - i64::from(op == Op::Delete);
                }
                _ => {
                    if let Err(Incomplete(why)) = self.complete(layout, change, links.as_deref().unwrap_or_default()) {
                        self.unhandled(layout, why);
                    }
                    self.tally(layout, std::mem::take(&mut count));
                }
            }
        }
        self.tally(layout, count);
        self.track(table).rows += growth;
    }

    /// MySQL 9.6 logs the delete of a row twice if its cascade leads back to it.
    fn is_just_deleted(&mut self, key: &[u8]) -> bool {
        let first = self.transaction();
        !key.is_empty() && self.store.last_change(key).is_some_and(|last| last.op == Op::Delete && last.txn == first)
    }

    fn complete(
        &mut self,
        layout: &Arc<Layout>,
        change: LoggedChange<'_>,
        links: &[super::cascade::Link],
    ) -> Result<(), Incomplete> {
        let captured = layout.version.captured;
        if captured {
            self.expose(layout.version.table);
        }
        let logged = |key: &[u8], image| Row { key: key.to_vec(), image, seq: Seq::NONE };
        let (mut before, after) = match change.op {
            Some(Op::Insert) => (None, Some(Cow::from(change.image))),
            Some(Op::Delete) => (Some(logged(change.key, change.image.to_vec())), None),
            Some(op) => {
                let key = if op == Op::Rekey { change.old_key } else { change.key };
                (Some(logged(key, merge(change.image, change.previous)?)), Some(change.image.into()))
            }
            None => {
                let row = self.stored_row(layout, change.key)?.filter(|row| self.is_certain(layout, row));
                let row = row.ok_or(Incomplete("a minimal row image was logged for a row that is not known"))?;
                let after = (!change.image.is_empty()).then(|| merge(&row.image, change.image)).transpose()?;
                (Some(row), after.map(Cow::from))
            }
        };
        if let Some(before) = before.as_mut().filter(|_| captured && !layout.has_key()) {
            self.identify(layout, before)?;
        }
        if captured {
            if self.is_in_doubt(layout.version.table) {
                self.check_doubted_change(layout, before.as_ref(), after.as_deref())?;
            }
            if matches!(change.op, Some(Op::Insert | Op::Rekey) | None) {
                after.iter().for_each(|row| self.watch_orphans(layout, row));
            }
            self.change(layout, Origin::Binlog, before.as_ref(), after.as_deref())?;
        }
        before.iter().for_each(|before| self.cascade(links, &before.image, after.as_deref(), 0));
        Ok(())
    }

    /// Stores a change of one row, and keeps the table's lookups true.
    pub(super) fn change(
        &mut self,
        layout: &Layout,
        origin: Origin,
        before: Option<&Row>,
        after: Option<&[u8]>,
    ) -> Result<(), TooLarge> {
        let key = match (before, after) {
            (_, Some(after)) if layout.has_key() => layout.key_of(after),
            (Some(before), _) if !before.key.is_empty() => before.key.clone(),
            _ => layout.version.keyspace.row_id(self.progress.seq.next()),
        };
        let seq = match (before, after) {
            (None, None) => return Ok(()),
            (None, Some(after)) => {
                let op = if origin == Origin::Snapshot { Op::Snapshot } else { Op::Insert };
                self.append(layout, op, origin, [&key, after, &[]]).seq
            }
            (Some(before), None) => self.append(layout, Op::Delete, origin, [&key, &before.image, &[]]).seq,
            (Some(before), Some(after)) => {
                let Some(previous) = difference(&before.image, after)? else { return Ok(()) };
                let rekeyed = layout.has_key() && key != before.key;
                let change =
                    self.append(layout, if rekeyed { Op::Rekey } else { Op::Update }, origin, [&key, after, &previous]);
                if rekeyed {
                    let (key, image) = (before.key.as_slice(), before.image.as_slice());
                    self.add(layout, Change { op: Op::Vacate, key, image, previous: &[], ..change });
                }
                change.seq
            }
        };
        self.index(layout, before, after.map(|after| (key.as_slice(), after, seq)));
        self.track(layout.version.table).rows += i64::from(after.is_some()) - i64::from(before.is_some());
        if origin != Origin::Snapshot {
            self.tally(layout, 1);
        }
        Ok(())
    }

    pub(super) fn append<'a>(
        &mut self,
        layout: &Layout,
        op: Op,
        origin: Origin,
        fields: [&'a [u8]; 3],
    ) -> Change<&'a [u8]> {
        let ((seq, txn), [key, image, previous]) = (self.next_seq(), fields);
        let change = Change { seq, txn, version: layout.version.id, op, origin, key, image, previous };
        self.add(layout, change);
        change
    }

    fn add(&mut self, layout: &Layout, change: Change<&[u8]>) {
        let track = self.track(layout.version.table);
        track.added += u64::from(matches!(change.op, Op::Insert | Op::Snapshot | Op::Carry));
        let stripe = Stripe::after(track.changes, track.added);
        self.store.add_change(change, stripe);
    }

    fn tally(&mut self, layout: &Layout, count: u64) {
        if count > 0 {
            let (table, time) = (layout.version.table, self.progress.clock);
            let track = self.track(table);
            (track.last_change, track.pristine) = (Some(time), false);
            track.changes += count;
            self.unsaved.tables.insert(table);
        }
    }

    /// What the key's last change left.
    pub(super) fn stored_row(&mut self, layout: &Layout, key: &[u8]) -> Result<Option<Row>, TooLarge> {
        let last = self.store.last_change(key).filter(|last| last.op.leaves_row());
        last.map(|last| self.project(last, layout)).transpose()
    }

    pub(super) fn project(&mut self, change: Change<Vec<u8>>, to: &Layout) -> Result<Row, TooLarge> {
        let mut image = change.image;
        if change.version != to.version.id {
            let projection = self.projections.entry((change.version, to.version.id));
            let projection = projection.or_insert_with(|| {
                let from = self.unsaved.layout(change.version).unwrap_or_else(|| self.store.layout(change.version));
                Arc::new(Projection::new(&from, to))
            });
            image = projection.row(image.into(), to)?.into_owned();
        }
        Ok(Row { key: change.key, image, seq: change.seq })
    }

    /// Until a heal has confirmed it, a row from before the break may be out of date.
    pub(super) fn is_certain(&mut self, layout: &Layout, row: &Row) -> bool {
        let table = layout.version.table;
        self.span(table).is_some_and(|span| span.has_base() || row.seq > span.since) || self.was_seen(layout, &row.key)
    }

    /// Visits the table's stored rows in key order, a page at a time.
    pub(super) fn each_row(
        &mut self,
        layout: &Layout,
        visit: impl FnMut(&mut Self, Row) -> Result<(), TooLarge>,
    ) -> Result<(), TooLarge> {
        self.each_row_in(layout.version.keyspace, layout, visit)
    }

    /// Visits the rows of a key space, which may be an earlier one, with the columns of `layout`.
    pub(super) fn each_row_in(
        &mut self,
        keyspace: KeySpace,
        layout: &Layout,
        mut visit: impl FnMut(&mut Self, Row) -> Result<(), TooLarge>,
    ) -> Result<(), TooLarge> {
        let prefix = keyspace.prefix();
        let mut page = self.store.live_rows(&prefix, &prefix);
        while let Some(after) = page.last().map(|last| last.key.clone()) {
            for change in page {
                let row = self.project(change, layout)?;
                visit(self, row)?;
            }
            page = self.store.live_rows(&prefix, &after);
        }
        Ok(())
    }
}
