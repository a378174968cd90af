//! The feed: a source's changes in a range of seqs, each with all that users are shown of it.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;

use model::change::{Change, Seq};
use model::error::Result;
use model::jsonb::Container;
use model::layout::Layout;
use model::progress::Commit;
use model::version::VersionId;
use rustc_hash::FxHashMap;

use super::paging::PageLimit;
use super::selection::Selection;
use super::source::Source;
use crate::history::{CommitLog, Direction, SeqRange};

/// One row of the feed. The rows and the key that its methods give are `jsonb` objects.
pub struct FeedEntry {
    pub change: Change<Vec<u8>>,
    /// This is the table's version at the time.
    pub layout: Arc<Layout>,
    /// It is `None` for a change from before the horizon, which is kept only for its row.
    pub commit: Option<Rc<Commit>>,
    pub statement: Option<Rc<str>>,
}

impl FeedEntry {
    pub fn key(&self) -> Result<Option<Vec<u8>>> {
        if self.change.image.is_empty() {
            return Ok(None);
        }
        Ok(self.layout.key_object(&self.change.image)?)
    }

    pub fn before(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.change.borrowed().before()?.map(Cow::into_owned))
    }

    pub fn after(&self) -> Option<&[u8]> {
        self.change.borrowed().after()
    }

    /// The columns that an update changed, in the table's order.
    pub fn changed_columns(&self) -> Option<Vec<String>> {
        if self.change.previous.is_empty() {
            return None;
        }
        let previous = Container(&self.change.previous);
        let changed = self.layout.table_order().filter(|column| previous.get(&column.name).is_some());
        Some(changed.map(|column| column.name.clone()).collect())
    }
}

/// Makes entries of changes, and reads the facts of each transaction only once.
pub struct Annotator {
    commit_log: Box<dyn CommitLog>,
    /// This is the transaction of the last change, by its first seq.
    last: Option<(Seq, Rc<Commit>)>,
}

impl Annotator {
    pub fn open(source: &Source) -> Self {
        Self { commit_log: source.history.commit_log(), last: None }
    }

    pub fn entry(&mut self, change: Change<Vec<u8>>, layout: Arc<Layout>) -> FeedEntry {
        if self.last.as_ref().is_none_or(|(first, _)| *first != change.txn) {
            let stored = self.commit_log.holding(change.txn).filter(|stored| stored.first_seq == change.txn);
            self.last = stored.map(|stored| (stored.first_seq, Rc::new(stored.commit)));
        }
        let commit = self.last.as_ref().map(|(_, commit)| commit.clone());
        let statement = self.commit_log.statement(change.seq);
        FeedEntry { change, layout, commit, statement }
    }
}

/// Shows `visit` the stored changes of a range as they are. Once it breaks, only those with the same seq follow. It
/// returns the last seq that was passed.
pub fn visit_changes(
    source: &Source,
    range: SeqRange,
    mut visit: impl FnMut(Change<&[u8]>) -> Result<ControlFlow<()>>,
) -> Result<Seq> {
    let mut end = range.last;
    let mut failure = None;
    source.history.scan(range, Direction::Forward, &mut |change| {
        if change.seq > end {
            return ControlFlow::Break(());
        }
        match visit(change) {
            Ok(ControlFlow::Continue(())) => {}
            Ok(ControlFlow::Break(())) => end = change.seq,
            Err(error) => {
                failure = Some(error);
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    });
    if let Some(error) = failure {
        return Err(error);
    }
    source.require_kept(range.after)?;
    Ok(end)
}

/// Tells, and remembers, which versions belong to the selected tables.
pub(super) struct SelectedVersions {
    tables: Selection,
    layouts: FxHashMap<VersionId, Option<Arc<Layout>>>,
}

impl SelectedVersions {
    pub fn new(tables: Selection) -> Self {
        Self { tables, layouts: FxHashMap::default() }
    }

    /// The layout of a change, if the feed of these tables shows it.
    pub fn layout_of(&mut self, source: &Source, change: Change<&[u8]>) -> Option<&Arc<Layout>> {
        if !change.op.is_in_feed() {
            return None;
        }
        let selected = self.layouts.entry(change.version).or_insert_with(|| {
            let layout = source.history.layout(change.version);
            self.tables.has(&layout.version.name).then_some(layout)
        });
        selected.as_ref()
    }
}

pub struct Feed {
    pub source: Source,
    /// These seqs have not been read yet.
    range: SeqRange,
    direction: Direction,
    versions: SelectedVersions,
    limit: PageLimit,
    page: VecDeque<FeedEntry>,
}

impl Feed {
    pub fn new(source: &Source, range: SeqRange, direction: Direction, tables: Selection) -> Self {
        Self {
            source: source.clone(),
            range,
            direction,
            versions: SelectedVersions::new(tables),
            limit: PageLimit::first(),
            page: VecDeque::new(),
        }
    }

    pub fn peek(&mut self) -> Result<Option<&FeedEntry>> {
        if self.page.is_empty() && !self.range.is_empty() {
            self.read_page()?;
        }
        Ok(self.page.front())
    }

    fn read_page(&mut self) -> Result<()> {
        let range = self.range;
        let mut annotator = Annotator::open(&self.source);
        let mut bytes = 0;
        let mut stopped_at = None;
        self.source.history.scan(range, self.direction, &mut |change| {
            let Some(layout) = self.versions.layout_of(&self.source, change) else { return ControlFlow::Continue(()) };
            bytes += change.image.len() + change.previous.len();
            self.page.push_back(annotator.entry(change.owned(), layout.clone()));
            let flow = self.limit.flow(self.page.len(), bytes);
            stopped_at = flow.is_break().then_some(change.seq);
            flow
        });
        self.limit.grow();
        self.range = match (stopped_at, self.direction) {
            (None, _) => SeqRange::new(range.last, range.last),
            (Some(seq), Direction::Forward) => SeqRange::new(seq, range.last),
            (Some(seq), Direction::Backward) => SeqRange::new(range.after, seq.previous()),
        };
        self.source.require_kept(range.after)
    }
}

impl Iterator for Feed {
    type Item = Result<FeedEntry>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Err(error) = self.peek() {
            return Some(Err(error));
        }
        self.page.pop_front().map(Ok)
    }
}

/// The feeds of several sources as one, by the time of commit.
pub struct MergedFeed {
    feeds: Vec<Feed>,
}

impl MergedFeed {
    pub fn new(feeds: Vec<Feed>) -> Self {
        Self { feeds }
    }

    /// The next entry, with its source.
    pub fn next_entry(&mut self) -> Result<Option<(&Source, FeedEntry)>> {
        let mut earliest = None;
        for (index, feed) in self.feeds.iter_mut().enumerate() {
            let Some(entry) = feed.peek()? else { continue };
            let candidate = (entry.commit.as_ref().map(|commit| commit.time), index);
            if earliest.is_none_or(|earliest| candidate < earliest) {
                earliest = Some(candidate);
            }
        }
        let Some((_, index)) = earliest else { return Ok(None) };
        let feed = &mut self.feeds[index];
        Ok(feed.page.pop_front().map(|entry| (&feed.source, entry)))
    }
}
