//! What a webhook has to send next: the rows of tables that are new to it, or else a stretch of the feed.
//!
//! A snapshot holds what a reader of the whole feed would have at its moment, which is each key's last change up to
//! then. So it never waits for a copy or a heal. The rows that those find later reach the receiver through the feed.

use std::iter;
use std::rc::Rc;

use engine::history::{AsOfRule, Direction, KeyRange, SeqRange, VersionRange, VersionSearch, just_after};
use engine::query::{Feed, FeedEntry, Source, TableAt, TableRows};
use model::change::{Change, Op, Origin, Seq};
use model::error::Result;
use model::progress::Commit;

use super::progress::{SnapshotPlace, StoredTables, WebhookProgress};

/// A stretch of the feed has so many changes, and the rest of the last one's transaction.
const STRETCH_CHANGES: i64 = 200_000;

/// These entries follow on some progress.
pub struct EntryReader {
    entries: Box<dyn Iterator<Item = Result<FeedEntry>>>,
    /// These were taken and put back. The next one is the last.
    returned: Vec<FeedEntry>,
    start: WebhookProgress,
    is_snapshot: bool,
    wanted: StoredTables,
    /// The sink is at this moment once all entries are sent.
    pub last: Seq,
}

impl EntryReader {
    /// Returns `None` if there is nothing to send up to `last`.
    pub fn after(
        source: &Source,
        progress: &WebhookProgress,
        wanted: &StoredTables,
        last: Seq,
    ) -> Result<Option<Self>> {
        let is_snapshot = progress.followed.as_ref() != Some(wanted);
        let mut end = progress.seq;
        let entries: Box<dyn Iterator<Item = Result<FeedEntry>>> = if is_snapshot {
            Box::new(snapshot(source, progress, wanted)?)
        } else if progress.seq < last {
            end = source.history.commit_log().end_of_transaction(Seq(progress.seq.0 + STRETCH_CHANGES), last);
            Box::new(Feed::new(source, SeqRange::new(progress.seq, end), Direction::Forward, wanted.selection()?))
        } else {
            return Ok(None);
        };
        let start = progress.clone();
        Ok(Some(Self { entries, returned: Vec::new(), start, is_snapshot, wanted: wanted.clone(), last: end }))
    }

    pub fn take(&mut self) -> Result<Option<FeedEntry>> {
        self.returned.pop().map(Ok).or_else(|| self.entries.next()).transpose()
    }

    /// Puts back the entries that were last taken, which are given in their order.
    pub fn put_back(&mut self, entries: Vec<FeedEntry>) {
        self.returned.extend(entries.into_iter().rev());
    }

    /// Returns the progress once the entries up to this one are sent.
    pub fn progress_after(&self, entry: &FeedEntry) -> WebhookProgress {
        if !self.is_snapshot {
            return WebhookProgress { seq: entry.change.seq, ..self.final_progress() };
        }
        let table = entry.layout.version.table;
        let place = SnapshotPlace { wanted: self.wanted.clone(), table, last_key: entry.change.key.clone() };
        WebhookProgress { snapshot: Some(place), ..self.start.clone() }
    }

    /// Returns the progress once all entries are sent.
    pub fn final_progress(&self) -> WebhookProgress {
        WebhookProgress { seq: self.last, followed: Some(self.wanted.clone()), snapshot: None }
    }
}

/// Returns the rows, not yet sent, of the tables that are wanted and not yet followed.
fn snapshot(
    source: &Source,
    progress: &WebhookProgress,
    wanted: &StoredTables,
) -> Result<impl Iterator<Item = Result<FeedEntry>> + use<>> {
    let moment = progress.seq;
    let place = progress.snapshot.clone().filter(|place| place.wanted == *wanted);
    let selected = wanted.selection()?;
    let followed = progress.followed.as_ref().map(StoredTables::selection).transpose()?;
    let is_new = |version: &VersionRange| {
        let name = &source.history.layout(version.id).version.name;
        selected.has(name) && !followed.as_ref().is_some_and(|followed| followed.has(name))
    };
    let versions = source.history.versions(VersionSearch::All);
    let mut versions = Vec::from_iter(versions.filter(|version| version.captured && version.holds(moment)));
    versions.retain(|version| is_new(version) && place.as_ref().is_none_or(|place| version.table >= place.table));
    versions.sort_by_key(|version| version.table);

    let stored = source.history.commit_log().holding(moment);
    let commit = stored.map(|stored| Rc::new(Commit { has_gtid: false, connection_id: None, ..stored.commit }));
    let source = source.clone();
    Ok(versions.into_iter().flat_map(move |version| {
        let mut keys = KeyRange::with_prefix(version.key_prefix);
        if let Some(place) = place.as_ref().filter(|place| place.table == version.table) {
            keys.from = just_after(&place.last_key);
        }
        let rule = AsOfRule::best_effort(moment).with_copy_up_to(Seq::NONE);
        let table = TableAt { source: source.clone(), layout: source.history.layout(version.id), rule };
        let mut rows = TableRows::within(table, vec![keys]);
        let commit = commit.clone();
        iter::from_fn(move || next_snapshot_entry(&mut rows, commit.clone()).transpose())
    }))
}

fn next_snapshot_entry(rows: &mut TableRows, commit: Option<Rc<Commit>>) -> Result<Option<FeedEntry>> {
    let layout = rows.table.layout.clone();
    let moment = rows.table.rule.moment;
    let Some(row) = rows.next_stored()? else { return Ok(None) };
    let change = Change {
        seq: moment,
        txn: moment,
        version: layout.version.id,
        op: Op::Snapshot,
        origin: Origin::Snapshot,
        key: row.key.to_vec(),
        image: row.to_object()?,
        previous: Vec::new(),
    };
    Ok(Some(FeedEntry { change, layout, commit, statement: None }))
}
