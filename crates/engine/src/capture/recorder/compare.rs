//! Compares what a copy read with the history. A copy stores the differences, and `verify` only counts them.

use std::borrow::Cow;

use model::change::{Op, Origin, Seq};
use model::jsonb::{Container, TooLarge};
use model::layout::{Layout, merge, object};

use super::Recorder;
use super::changes::Row;
use super::lookup::{Lookup, Purpose};
use crate::capture::batch::RowBuffer;
use crate::history::HistoryWriter;

const PAGE: usize = 1000;

/// A value that was erased on purpose is no difference, and is not brought back.
pub(super) fn keeping_redactions<'a>(read: &'a [u8], stored: Option<&Row>) -> Result<Cow<'a, [u8]>, TooLarge> {
    let Some(stored) = stored.filter(|stored| stored.image != read) else { return Ok(read.into()) };
    Ok(merge(read, &object(Container(&stored.image).pairs().filter(|(_, value)| value.is_redacted()))?)?.into())
}

/// Whether two rows differ in more than generated columns that each session computes by its own time zone.
fn differ_for_certain(layout: &Layout, stored: &[u8], read: &[u8]) -> bool {
    if stored == read || !layout.version.definition.may_depend_on_time_zone() {
        return stored != read;
    }
    let values = Container(stored).values().zip(Container(read).values());
    layout.columns().zip(values).any(|(column, (stored, read))| !column.generated && stored != read)
}

impl<S: HistoryWriter> Recorder<S> {
    pub(super) fn was_seen(&mut self, layout: &Layout, key: &[u8]) -> bool {
        let started = self.span(layout.version.table).is_some_and(|span| span.copy.cursor.is_some());
        started && self.has_seen_entry(layout, key)
    }

    fn has_seen_entry(&mut self, layout: &Layout, key: &[u8]) -> bool {
        let entry = [&Purpose::Seen.prefix(layout), key].concat();
        !self.store.entries(&entry, &entry, 1).is_empty()
    }

    /// `more` is `None` for the last piece, and otherwise holds the cursor after this one.
    pub(super) fn compare(
        &mut self,
        layout: &Layout,
        rows: &RowBuffer,
        more: Option<Option<serde_json::Value>>,
    ) -> Result<(), TooLarge> {
        let mut result = Ok(());
        self.on_its_own(|recorder| result = recorder.compare_piece(layout, rows, more));
        result
    }

    fn compare_piece(
        &mut self,
        layout: &Layout,
        rows: &RowBuffer,
        more: Option<Option<serde_json::Value>>,
    ) -> Result<(), TooLarge> {
        let table = layout.version.table;
        let Some(span) = self.span(table) else { return Ok(()) };
        let checking = self.checks.running.as_ref().map(|check| check.since);
        let (since, has_past) = (checking.unwrap_or(span.since), checking.is_some() || span.copy.has_past);
        let origin = if span.copy.heals { Origin::Repair } else { Origin::Snapshot };
        let unclaimed = Lookup::by_content(layout, Purpose::Unclaimed);
        let scratch = if layout.has_key() { Purpose::Seen } else { Purpose::Unclaimed }.prefix(layout);
        if !std::mem::replace(&mut self.copier.begun, true) {
            self.clear(&scratch);
            if checking.is_none() {
                self.edit_span(table, |span| span.copy.rows = 0);
            }
            if !layout.has_key() {
                self.build(layout, &unclaimed)?;
            }
        }
        let track = self.track(table);
        track.pace.progressed();
        let direct = track.pristine && track.lookups.is_empty() && checking.is_none();
        let (mut count, mut doubted, mut key) = (0, false, Vec::new());
        for row in rows.iter() {
            count += 1;
            if direct {
                key.clear();
                layout.write_key(|slot| Container(row).value(slot), &mut key);
                self.append(layout, Op::Snapshot, Origin::Snapshot, [&key, row, &[]]);
            } else if layout.has_key() {
                doubted |= !self.compare_keyed(layout, row, since, has_past, origin)?;
            } else if let Some((entry, ..)) = self.find_equal(layout, &unclaimed, row) {
                self.store.remove_entry(&entry);
            } else {
                self.differ(layout, origin, None, Some(row))?;
            }
        }
        self.track(table).rows += if direct { count as i64 } else { 0 };
        if doubted {
            // The same rows are read again, after the cascades. Those that were stored are then passed over.
            self.track(table).pristine = false;
            self.interrupt(table);
            return Ok(());
        }
        match &mut self.checks.running {
            Some(check) => check.findings.checked += count as i64,
            None => self.edit_span(table, |span| {
                span.copy.rows += count;
                span.copy.cursor = more.clone().flatten();
            }),
        }
        if more.is_none() {
            match layout.has_key() {
                true if has_past => self.sweep_unseen(layout, since)?,
                true => {}
                false => self.sweep_unclaimed(layout, &unclaimed)?,
            }
            self.clear(&scratch);
            let copy =
                self.span(table).filter(|_| checking.is_none()).map(|span| span.copy.clone()).unwrap_or_default();
            if copy.again || (copy.orphans && self.has_orphans(layout)?) {
                self.expose(table);
                self.break_table(layout, "a foreign key cascaded past its copy");
            } else {
                self.finish(layout);
            }
        }
        Ok(())
    }

    /// Returns false if a cascade may have changed the row since it was read.
    fn compare_keyed(
        &mut self,
        layout: &Layout,
        row: &[u8],
        since: Seq,
        has_past: bool,
        origin: Origin,
    ) -> Result<bool, TooLarge> {
        let key = layout.key_of(row);
        let pristine = self.track(layout.version.table).pristine && self.checks.running.is_none();
        let last = if pristine { None } else { self.store.last_change(&key) };
        if last.as_ref().is_some_and(|last| last.seq > since) {
            return Ok(true);
        }
        let lookups = self.track(layout.version.table).lookups.clone();
        let hit = self.copier.job.as_ref().map(|job| &job.cascades).filter(|cascades| !cascades.is_empty());
        let is_hit = |lookup: &Lookup| {
            let bucket = lookup.bucket(layout, &lookup.values(row));
            hit.zip(bucket).is_some_and(|(hit, bucket)| hit.contains(&bucket) || bucket == lookup.doubtful_bucket())
        };
        if hit.is_some() && lookups.iter().any(is_hit) {
            return Ok(false);
        }
        let stored = last.filter(|last| last.op.leaves_row()).map(|last| self.project(last, layout)).transpose()?;
        let row = &*keeping_redactions(row, stored.as_ref())?;
        let is_check = self.checks.running.is_some();
        let same = stored.as_ref().is_some_and(|stored| {
            if is_check { !differ_for_certain(layout, &stored.image, row) } else { stored.image == row }
        });
        if has_past && stored.is_some() && (same || is_check) {
            self.store.add_entry(&[&Purpose::Seen.prefix(layout), &key[..]].concat());
        }
        if !same {
            self.differ(layout, origin, stored.as_ref(), Some(row))?;
        }
        Ok(true)
    }

    fn differ(
        &mut self,
        layout: &Layout,
        origin: Origin,
        stored: Option<&Row>,
        read: Option<&[u8]>,
    ) -> Result<(), TooLarge> {
        let Some(check) = &mut self.checks.running else {
            self.confirm_doubt(layout);
            return self.change(layout, if stored.is_some() { Origin::Repair } else { origin }, stored, read);
        };
        match (stored, read) {
            (None, _) => check.findings.missing += 1,
            (_, None) => check.findings.extra += 1,
            _ => check.findings.different += 1,
        }
        Ok(())
    }

    /// A key that was neither seen nor changed is gone.
    fn sweep_unseen(&mut self, layout: &Layout, since: Seq) -> Result<(), TooLarge> {
        self.each_row(layout, |recorder, row| {
            if row.seq > since || recorder.has_seen_entry(layout, &row.key) {
                return Ok(());
            }
            recorder.differ(layout, Origin::Repair, Some(&row), None)
        })
    }

    fn sweep_unclaimed(&mut self, layout: &Layout, unclaimed: &Lookup) -> Result<(), TooLarge> {
        let mut from = unclaimed.prefix.clone();
        loop {
            let entries = self.store.entries(&unclaimed.prefix, &from, PAGE);
            let Some(last) = entries.last() else { return Ok(()) };
            from = model::key::successor(last);
            for entry in &entries {
                let row = self.stored_row(layout, unclaimed.key_in(entry))?;
                row.map_or(Ok(()), |row| self.differ(layout, Origin::Repair, Some(&row), None))?;
            }
        }
    }

    fn finish(&mut self, layout: &Layout) {
        let table = layout.version.table;
        let check = self.checks.running.take();
        self.interrupt(table);
        if let Some(check) = check {
            return self.finish_check(layout, check);
        }
        let (now, time) = (self.now(), self.progress.clock);
        self.unbased.remove(&table);
        self.edit_span(table, |span| {
            span.copied = Some(now);
            span.verified = Some(now);
            span.copy.verified_at = Some(time);
            if let Some(unchanged_since) = span.copy.unchanged_since.take() {
                span.since = span.since.min(unchanged_since);
                span.floor = unchanged_since;
                span.copy.cleared = unchanged_since == span.opened;
            }
        });
    }
}
