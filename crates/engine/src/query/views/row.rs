//! The kinds of row that a view can have.

use model::change::{Change, Seq};
use model::error::Result;

use super::condition::ViewField;
use crate::history::{Direction, SeqRange};
use crate::query::feed::{Feed, FeedDetails, FeedEntry};
use crate::query::paging::{PageUnit, SeqPager};
use crate::query::selection::Selection;
use crate::query::source::Source;

pub type ViewRows<Row> = Box<dyn Iterator<Item = Result<Row>>>;

/// How one source is to be read.
pub struct SourceRead {
    pub source: Source,
    /// The view shows these seqs of the source.
    pub whole: SeqRange,
    pub direction: Direction,
    pub tables: Selection,
    pub details: FeedDetails,
}

pub trait ViewRow: Sized + 'static {
    /// One row is expected to stand for so many changes.
    const CHANGES_PER_ROW: f64 = 1.0;

    /// The seqs that the view shows, of those that are kept and that the caller's snapshot has.
    fn whole(kept: SeqRange) -> SeqRange {
        kept
    }

    /// The rows whose seqs are in the range.
    fn read(read: &SourceRead, range: SeqRange) -> ViewRows<Self>;

    /// The value of a field that [rises](ViewField::rises).
    fn rank(&self, field: ViewField) -> i64;
}

/// This is a row of `changes`.
impl ViewRow for FeedEntry {
    fn read(read: &SourceRead, range: SeqRange) -> ViewRows<Self> {
        Box::new(Feed::new(&read.source, range, read.direction, read.tables.clone()).with_details(read.details))
    }

    fn rank(&self, field: ViewField) -> i64 {
        match field {
            ViewField::Time => self.commit.as_ref().map_or(i64::MIN, |commit| commit.time.0),
            ViewField::Txn => self.change.txn.0,
            _ => self.change.seq.0,
        }
    }
}

/// This is a row of `history`, which has every stored change: also those that the feed hides, those that are kept from
/// before the horizon, and those beyond the watermark.
pub struct StoredChange(pub Change<Vec<u8>>);

impl ViewRow for StoredChange {
    fn whole(_kept: SeqRange) -> SeqRange {
        SeqRange::new(Seq::NONE, Seq::MAX)
    }

    fn read(read: &SourceRead, range: SeqRange) -> ViewRows<Self> {
        let history = read.source.history.clone();
        let details = read.details;
        Box::new(SeqPager::new(range, read.direction, PageUnit::Seq).rows(move |pager| {
            let mut page = Vec::new();
            pager.read_page(&*history, &mut |_| true, |change| {
                let copy = details.copy(change);
                let bytes = copy.image.len() + copy.previous.len();
                page.push(Self(copy));
                Some(bytes)
            });
            Ok(page)
        }))
    }

    fn rank(&self, field: ViewField) -> i64 {
        if field == ViewField::Txn { self.0.txn.0 } else { self.0.seq.0 }
    }
}
