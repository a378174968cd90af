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

use super::paging::{PageUnit, SeqPager};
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

/// The parts of an entry that take work to get. One that is not asked for is left empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct FeedDetails {
    /// These are the change's key, image and previous values.
    pub values: bool,
    pub commit: bool,
    pub statement: bool,
}

impl FeedDetails {
    pub const ALL: Self = Self { values: true, commit: true, statement: true };

    pub(super) fn copy(self, change: Change<&[u8]>) -> Change<Vec<u8>> {
        if self.values {
            return change.owned();
        }
        let nothing: &[u8] = &[];
        Change { key: nothing, image: nothing, previous: nothing, ..change }.owned()
    }
}

/// Makes entries of changes, and reads the facts of each transaction only once.
pub struct Annotator {
    details: FeedDetails,
    commit_log: Box<dyn CommitLog>,
    /// This is the transaction of the last change, by its first seq.
    last: Option<(Seq, Rc<Commit>)>,
}

impl Annotator {
    pub fn open(source: &Source) -> Self {
        Self { details: FeedDetails::ALL, commit_log: source.history.commit_log(), last: None }
    }

    pub fn entry(&mut self, change: Change<Vec<u8>>, layout: Arc<Layout>) -> FeedEntry {
        if self.details.commit && self.last.as_ref().is_none_or(|(first, _)| *first != change.txn) {
            let stored = self.commit_log.holding(change.txn).filter(|stored| stored.first_seq == change.txn);
            self.last = stored.map(|stored| (stored.first_seq, Rc::new(stored.commit)));
        }
        let commit = self.last.as_ref().map(|(_, commit)| commit.clone());
        let statement = if self.details.statement { self.commit_log.statement(change.seq) } else { None };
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
    pager: SeqPager,
    versions: SelectedVersions,
    details: FeedDetails,
    page: VecDeque<FeedEntry>,
}

impl Feed {
    pub fn new(source: &Source, range: SeqRange, direction: Direction, tables: Selection) -> Self {
        Self {
            source: source.clone(),
            pager: SeqPager::new(range, direction, PageUnit::Seq),
            versions: SelectedVersions::new(tables),
            details: FeedDetails::ALL,
            page: VecDeque::new(),
        }
    }

    pub fn with_details(self, details: FeedDetails) -> Self {
        Self { details, ..self }
    }

    fn peek(&mut self) -> Result<Option<&FeedEntry>> {
        while self.page.is_empty() && !self.pager.is_done() {
            self.read_page()?;
        }
        Ok(self.page.front())
    }

    fn read_page(&mut self) -> Result<()> {
        let mut annotator = Annotator { details: self.details, ..Annotator::open(&self.source) };
        let tables = self.versions.tables.clone();
        let mut is_wanted = |version| tables.has(&self.source.history.layout(version).version.name);
        let read = self.pager.read_page(&*self.source.history, &mut is_wanted, |change| {
            let layout = self.versions.layout_of(&self.source, change)?;
            let entry = annotator.entry(self.details.copy(change), layout.clone());
            let last_statement = self.page.back().and_then(|last| last.statement.as_ref());
            let own_statement =
                entry.statement.as_ref().filter(|text| last_statement.is_none_or(|last| !Rc::ptr_eq(last, text)));
            let bytes =
                entry.change.image.len() + entry.change.previous.len() + own_statement.map_or(0, |text| text.len());
            self.page.push_back(entry);
            Some(bytes)
        });
        self.source.require_kept(read.after)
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
