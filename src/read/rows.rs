//! A table's rows at a moment, in key order.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};
use std::rc::Rc;

use model::change::Seq;
use model::error::Result;
use model::key::successor;
use model::projection::Projection;
use model::version::VersionId;
use rustc_hash::FxHashMap;

use super::key::stored_key;
use super::moment::FixedMoment;
use super::table::TableAt;
use super::{PageSize, lookalike};
use crate::fault::Reportable;
use crate::ffi::scan::Visibility;
use crate::storage::SourceId;
use crate::storage::keys::{KeyRange, Keys, Used, just_after};

/// A row as it is stored, and how to read it with the columns of the moment.
pub struct StoredRow<'a> {
    pub key: &'a [u8],
    pub image: &'a [u8],
    pub projection: &'a Projection,
}

pub struct TableRows {
    pub table: TableAt,
    ranges: VecDeque<KeyRange>,
    used: Option<Used>,
    size: PageSize,
    /// Each row's version, and where its key and image lie in `images`.
    page: VecDeque<(VersionId, usize, Range<usize>)>,
    images: Vec<u8>,
    projections: FxHashMap<VersionId, Rc<Projection>>,
}

pub fn exactly(key: Vec<u8>) -> KeyRange {
    let end = just_after(&key);
    (key, end)
}

/// `prune` moves the horizon before it frees anything, so what was read before this check was whole.
pub fn still_kept(source: SourceId, moment: Seq) -> Result<()> {
    let source = source.source()?;
    if moment < source.horizon { Err(FixedMoment::seq(moment).before_start(&source)) } else { Ok(()) }
}

/// The row with that key, which is the argument as `jsonb`. If there is none, a warning names any that looks alike.
pub fn row_with_key(table: &TableAt, key: &[u8]) -> Result<Option<Vec<u8>>> {
    let row_at = |stored: &[u8]| TableRows::within(table.clone(), vec![exactly(stored.to_vec())]).next_row();
    let row = row_at(&stored_key(&table.layout, key)?)?;
    if row.is_none()
        && let Some(warning) =
            lookalike::find(table.source.id, &table.layout, key, |other| Ok(row_at(other)?.is_some()))?
    {
        warning.warn();
    }
    Ok(row)
}

impl TableRows {
    pub fn all(table: TableAt) -> Self {
        let prefix = table.layout.version.keyspace.prefix();
        let end = successor(&prefix);
        Self::within(table, vec![(prefix, end)])
    }

    /// The ranges must be in order, and not overlap.
    pub fn within(table: TableAt, ranges: Vec<KeyRange>) -> Self {
        let (page, images, projections) = Default::default();
        Self { table, ranges: ranges.into(), used: None, size: PageSize::new(), page, images, projections }
    }

    pub fn restart(&mut self, ranges: Vec<KeyRange>) {
        self.page.clear();
        (self.ranges, self.size) = (ranges.into(), PageSize::new());
    }

    pub fn next_stored(&mut self) -> Result<Option<StoredRow<'_>>> {
        while self.page.is_empty() && !self.ranges.is_empty() {
            self.read_page()?;
        }
        let Some((version, key, range)) = self.page.pop_front() else { return Ok(None) };
        let TableAt { source, layout, .. } = &self.table;
        let projection = self
            .projections
            .entry(version)
            .or_insert_with(|| Rc::new(Projection::new(&source.id.layout(version), layout)));
        Ok(Some(StoredRow { key: &self.images[key..range.start], image: &self.images[range], projection }))
    }

    /// With the columns of the moment.
    pub fn next_row(&mut self) -> Result<Option<Vec<u8>>> {
        let layout = self.table.layout.clone();
        let row = self.next_stored()?.map(|row| row.projection.row(row.image.into(), &layout).map(Cow::into_owned));
        Ok(row.transpose()?)
    }

    fn read_page(&mut self) -> Result<()> {
        let (rule, rows) = (self.table.rule, self.size.grow());
        let mut keys = Keys::open(self.table.source.id, Visibility::Fresh);
        let used = *self.used.get_or_insert_with(|| keys.used(&self.table.layout.version.keyspace.prefix()));
        let (page, images, mut failure) = (&mut self.page, &mut self.images, None);
        images.clear();
        while let Some(range) = self.ranges.pop_front() {
            let rest = keys.walk(&range, used, rule, |change| {
                match if change.seq <= rule.moment { Ok(change.after().map(Cow::from)) } else { change.found() } {
                    Ok(Some(image)) => {
                        let key = images.len();
                        images.extend_from_slice(change.key);
                        page.push_back((change.version, key, images.len()..images.len() + image.len()));
                        images.extend_from_slice(&image);
                    }
                    Ok(None) => {}
                    Err(error) => failure = Some(error),
                }
                if page.len() < rows && images.len() < PageSize::BYTES {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            });
            rest.into_iter().for_each(|from| self.ranges.push_front((from, range.1.clone())));
            if page.len() >= rows || images.len() >= PageSize::BYTES {
                break;
            }
        }
        failure.map_or_else(|| still_kept(self.table.source.id, rule.moment), |error| Err(error.into()))
    }
}
