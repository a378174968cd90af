//! Compares what a copy read with the history. A copy stores the differences, and `verify` only counts them.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::Recorder;
use super::changes::Row;
use super::lookup::{Lookup, Purpose};
use crate::capture::batch::Rows;
use crate::capture::store::Store;
use crate::model::change::{Op, Origin, Seq};
use crate::model::jsonb::{Container, TooLarge};
use crate::model::layout::{Layout, merge, object};
use crate::model::version::TableId;

const PAGE: usize = 1000;

/// One row of `verify`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    pub table_name: String,
    pub checked: i64,
    /// In MySQL and not in the history.
    pub missing: i64,
    pub extra: i64,
    pub different: i64,
    /// Why the table could not be compared.
    pub error: Option<String>,
}

impl Findings {
    pub(super) fn of(layout: &Layout) -> Self {
        Self { table_name: layout.version.name.to_string(), ..Self::default() }
    }
}

/// A value that was erased on purpose is no difference, and is not brought back.
fn keeping_redactions<'a>(read: &'a [u8], stored: Option<&Row>) -> Result<Cow<'a, [u8]>, TooLarge> {
    let Some(stored) = stored.filter(|stored| stored.image != read) else { return Ok(read.into()) };
    Ok(merge(read, &object(Container(&stored.image).pairs().filter(|(_, value)| value.is_redacted()))?)?.into())
}

impl<S: Store> Recorder<S> {
    /// Queues the captured tables that `chosen` picks. [`take_findings`](Self::take_findings) has the result.
    pub fn verify(&mut self, chosen: impl Fn(&Layout) -> bool, repair: bool) {
        let tables = self.tables.all().into_iter().filter(|layout| layout.version.captured && chosen(layout));
        self.copier.unchecked = tables.map(|layout| (layout.version.table, repair)).collect();
        self.copier.findings.clear();
        self.copier.look_again();
    }

    pub fn take_findings(&mut self) -> Vec<Findings> {
        std::mem::take(&mut self.copier.findings)
    }

    pub(super) fn is_comparable(&self, table: TableId) -> bool {
        let patient = self.tracks.get(&table).is_some_and(|track| !track.pace.is_hopeless());
        patient && self.span(table).is_some_and(|span| span.has_base() || span.copy.diverged)
    }

    /// Gives up on the next table to verify if no copy is going to make it whole.
    pub(super) fn drop_impossible_checks(&mut self) {
        while let Some(&(table, _)) = self.copier.unchecked.front().filter(|(table, _)| !self.is_comparable(*table)) {
            let layout = self.tables.get(table).filter(|layout| layout.version.captured);
            if let Some(layout) = layout {
                let Some(error) = self.obstacle(&layout) else { return };
                self.copier.findings.push(Findings { error: Some(error), ..Findings::of(&layout) });
            }
            self.copier.unchecked.pop_front();
        }
    }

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
        rows: &Rows,
        more: Option<Option<serde_json::Value>>,
    ) -> Result<(), TooLarge> {
        let mut result = Ok(());
        self.on_its_own(|recorder| result = recorder.compare_piece(layout, rows, more));
        result
    }

    fn compare_piece(
        &mut self,
        layout: &Layout,
        rows: &Rows,
        more: Option<Option<serde_json::Value>>,
    ) -> Result<(), TooLarge> {
        let table = layout.version.table;
        let Some(span) = self.span(table) else { return Ok(()) };
        let checking = self.copier.check.as_ref().map(|check| check.since);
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
            self.copier.interrupt(table);
            return Ok(());
        }
        match &mut self.copier.check {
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
        let pristine = self.track(layout.version.table).pristine && self.copier.check.is_none();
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
        let same = stored.as_ref().is_some_and(|stored| stored.image == row);
        if has_past && stored.is_some() && (same || self.copier.check.is_some()) {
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
        let Some(check) = &mut self.copier.check else {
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
            from = crate::model::key::successor(last);
            for entry in &entries {
                let row = self.stored_row(layout, unclaimed.key_in(entry))?;
                row.map_or(Ok(()), |row| self.differ(layout, Origin::Repair, Some(&row), None))?;
            }
        }
    }

    fn finish(&mut self, layout: &Layout) {
        let table = layout.version.table;
        let check = self.copier.check.take();
        self.copier.interrupt(table);
        let now = self.now();
        let Some(check) = check else {
            self.unbased.remove(&table);
            return self.edit_span(table, |span| (span.copied, span.verified) = (Some(now), Some(now)));
        };
        let repair = self.copier.unchecked.pop_front().is_some_and(|(_, repair)| repair);
        let Findings { missing, extra, different, .. } = check.findings;
        let differs = missing + extra + different > 0;
        self.copier.findings.push(check.findings);
        let Some(span) = self.span(table).cloned() else { return };
        if span.has_base() && !differs {
            return self.edit_span(table, |span| span.verified = Some(now));
        }
        self.break_table(layout, "verify found changes that were never logged");
        // When they were made is not known, so no moment since the last clean comparison can be trusted.
        if let (Some(verified), Some(ended)) = (span.verified, self.unsaved.spans.get_mut(&(table, span.opened))) {
            ended.until = Some(verified);
        }
        self.edit_span(table, |span| span.copy.diverged = differs && !repair);
        self.track(table).pace = super::pace::Pace::default();
    }
}
