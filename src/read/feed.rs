//! The changes of one source in a range of `Seq`s, forwards or backwards.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use model::change::{Change, Seq};
use model::error::{Error, Result};
use model::jsonb::Container;
use model::layout::Layout;
use model::progress::Commit;
use model::version::VersionId;
use rustc_hash::FxHashMap;

use super::PageSize;
use super::names::Selection;
use super::rows::still_kept;
use crate::ffi::call::Row;
use crate::ffi::datum::Cell;
use crate::ffi::process::check_interrupts;
use crate::ffi::scan::Compare::{Above, AtMost};
use crate::ffi::scan::{Direction, Visibility};
use crate::storage::commit_log::CommitLog;
use crate::storage::{SourceId, change};

/// A change with all that the feed shows of it.
pub struct FeedEntry {
    pub change: Change<Vec<u8>>,
    pub layout: Arc<Layout>,
    pub commit: Option<Rc<Commit>>,
    pub statement: Option<Rc<str>>,
}

/// Completes changes, reading the facts of each transaction once.
pub struct Annotator {
    commit_log: CommitLog,
    last: Option<(Seq, Rc<Commit>)>,
}

impl Annotator {
    pub fn open(source: SourceId) -> Self {
        Self { commit_log: CommitLog::open(source), last: None }
    }

    pub fn entry(&mut self, change: Change<Vec<u8>>, layout: Arc<Layout>) -> FeedEntry {
        if self.last.as_ref().is_none_or(|(first, _)| *first != change.txn) {
            self.last = self
                .commit_log
                .holding(change.txn)
                .filter(|(first, _)| *first == change.txn)
                .map(|(first, commit)| (first, Rc::new(commit)));
        }
        FeedEntry {
            statement: self.commit_log.statement(change.seq),
            commit: self.last.as_ref().map(|(_, commit)| commit.clone()),
            change,
            layout,
        }
    }
}

impl FeedEntry {
    /// As a row of the view `changes`.
    pub fn into_row(self, source: &str) -> Result<Row> {
        let Self { change, layout, commit, statement } = self;
        let (stored, commit) = (change.borrowed(), commit.as_deref());
        let key = if change.image.is_empty() { None } else { layout.key_object(&change.image)? };
        let previous = Container(&change.previous);
        let changed = layout
            .table_order()
            .filter(|column| previous.get(&column.name).is_some())
            .map(|column| column.name.clone());
        Ok(vec![
            Cell::text(source.to_owned()),
            Cell::text(layout.version.name.to_string()),
            Cell::BigInt(change.seq.0),
            Cell::BigInt(change.txn.0),
            Cell::optional(commit, |commit| Cell::Time(commit.time)),
            Cell::text(change.op.name()),
            Cell::text(change.origin.name()),
            Cell::optional(key, Cell::bytes),
            Cell::optional(stored.before()?.map(Cow::into_owned), Cell::bytes),
            Cell::optional(stored.after().map(<[u8]>::to_vec), Cell::bytes),
            if change.previous.is_empty() { Cell::Null } else { Cell::Texts(changed.collect()) },
            Cell::optional(commit, |commit| Cell::text(commit.place.position.to_string())),
            Cell::optional(commit.and_then(Commit::gtid), |gtid| Cell::text(gtid.to_string())),
            Cell::optional(commit.and_then(|commit| commit.connection_id), |id| Cell::BigInt(id.into())),
            Cell::optional(change.op.ddl_kind(), Cell::text),
            Cell::optional(statement, |text| Cell::text(text.to_string())),
        ])
    }
}

/// Shows `visit` the stored rows in a range, bare. Once it returns false, only those with the same `Seq` follow.
/// Returns the last `Seq` that was passed.
pub fn visit_changes<E: From<Error>>(
    source: SourceId,
    (after, last): (Seq, Seq),
    mut visit: impl FnMut(Change<&[u8]>) -> std::result::Result<bool, E>,
) -> std::result::Result<Seq, E> {
    let (mut scan, mut end) = (source.scan("history", "seq", Visibility::Fresh), last);
    scan.seek(&[(0, Above, Cell::BigInt(after.0)), (0, AtMost, Cell::BigInt(last.0))]);
    while let Some(row) = scan.next(Direction::Forward) {
        check_interrupts();
        let change = change(&row);
        if change.seq > end {
            break;
        } else if !visit(change.borrowed())? {
            end = change.seq;
        }
    }
    Ok(still_kept(source, after).map(|()| end)?)
}

pub struct Feed {
    source: SourceId,
    /// What is left to read: after the first, up to the second.
    range: (Seq, Seq),
    direction: Direction,
    tables: Selection,
    /// `None` for a table that is not selected.
    layouts: FxHashMap<VersionId, Option<Arc<Layout>>>,
    size: PageSize,
    page: VecDeque<FeedEntry>,
}

impl Feed {
    pub fn new(source: SourceId, range: (Seq, Seq), direction: Direction, tables: Selection) -> Self {
        Self {
            source,
            range,
            direction,
            tables,
            layouts: FxHashMap::default(),
            size: PageSize::new(),
            page: VecDeque::new(),
        }
    }

    pub fn peek(&mut self) -> Result<Option<&FeedEntry>> {
        if self.page.is_empty() && self.range.0 < self.range.1 {
            self.read_page()?;
        }
        Ok(self.page.front())
    }

    fn read_page(&mut self) -> Result<()> {
        let (source, (after, last)) = (self.source, self.range);
        let (rows, mut bytes) = (self.size.grow(), 0);
        let (mut scan, mut annotator) = (source.scan("history", "seq", Visibility::Fresh), Annotator::open(source));
        scan.seek(&[(0, Above, Cell::BigInt(after.0)), (0, AtMost, Cell::BigInt(last.0))]);
        while self.page.len() < rows && bytes < PageSize::BYTES {
            check_interrupts();
            let Some(row) = scan.next(self.direction) else {
                self.range = (last, last);
                break;
            };
            let change = change(&row);
            let selected =
                || Some(source.layout(change.version)).filter(|layout| self.tables.has(&layout.version.name));
            if let Some(layout) =
                self.layouts.entry(change.version).or_insert_with(selected).clone().filter(|_| change.op.is_in_feed())
            {
                self.range = if self.direction == Direction::Forward {
                    (change.seq, last)
                } else {
                    (after, change.seq.previous())
                };
                bytes += change.image.len() + change.previous.len();
                self.page.push_back(annotator.entry(change.owned(), layout));
            }
        }
        still_kept(source, after)
    }
}

impl Iterator for Feed {
    type Item = Result<FeedEntry>;

    fn next(&mut self) -> Option<Self::Item> {
        self.peek().err().map(Err).or_else(|| self.page.pop_front().map(Ok))
    }
}
