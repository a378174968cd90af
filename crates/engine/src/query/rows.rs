//! A table's whole rows at a moment, in key order. [`super::values`] reads some of their columns.

use std::ops::Range;

use model::error::Result;
use model::layout::Layout;
use model::projection::Projection;
use model::version::VersionId;
use rustc_hash::FxHashMap;

use super::key::stored_key;
use super::key_pager::KeyPager;
use super::lookalike;
use super::table_at::TableAt;
use crate::history::{Direction, KeyRange};

/// A row as it is stored, and how to read it with the columns of the moment.
pub struct ProjectedRow<'a> {
    pub key: &'a [u8],
    pub image: &'a [u8],
    pub projection: &'a Projection,
    pub layout: &'a Layout,
}

impl ProjectedRow<'_> {
    /// The row as a `jsonb` object with the columns of the moment.
    pub fn to_object(&self) -> Result<Vec<u8>> {
        Ok(self.projection.row(self.image.into(), self.layout)?.into_owned())
    }
}

/// A row of the page, whose key and image lie in the page's bytes.
struct PagedRow {
    version: VersionId,
    key: Range<usize>,
    image: Range<usize>,
}

pub struct TableRows {
    pub table: TableAt,
    pager: KeyPager,
    page: Vec<PagedRow>,
    page_bytes: Vec<u8>,
    projections: FxHashMap<VersionId, Projection>,
}

/// The row with that key, which is the user's argument as `jsonb`. If there is none, a warning names any key that looks
/// like it.
pub fn row_with_key(table: &TableAt, key: &[u8]) -> Result<Option<Vec<u8>>> {
    let row_at = |stored: &[u8]| TableRows::within(table.clone(), vec![KeyRange::only(stored.to_vec())]).next_row();
    let row = row_at(&stored_key(&table.source, &table.layout, key)?)?;
    if row.is_none() {
        let has_row = |other: &[u8]| Ok(row_at(other)?.is_some());
        if let Some(warning) = lookalike::find(&table.source, &table.layout, key, has_row)? {
            table.source.caller.warn(warning);
        }
    }
    Ok(row)
}

impl TableRows {
    pub fn count(table: TableAt) -> Result<u64> {
        let mut rows = Self::all(table);
        let mut count = 0;
        while rows.next_stored()?.is_some() {
            count += 1;
        }
        Ok(count)
    }

    pub fn all(table: TableAt) -> Self {
        let keyspace = KeyRange::with_prefix(table.layout.version.keyspace.prefix());
        Self::within(table, vec![keyspace])
    }

    /// The ranges must be in order, and not overlap.
    pub fn within(table: TableAt, ranges: Vec<KeyRange>) -> Self {
        Self {
            table,
            pager: KeyPager::new(ranges, Direction::Forward),
            page: Vec::new(),
            page_bytes: Vec::new(),
            projections: FxHashMap::default(),
        }
    }

    pub fn next_stored(&mut self) -> Result<Option<ProjectedRow<'_>>> {
        let row = loop {
            match self.pager.next_of_page() {
                Some(number) => break &self.page[number],
                None if self.pager.has_more_pages() => self.read_page()?,
                None => return Ok(None),
            }
        };
        let layout = &self.table.layout;
        let projection = &self.projections[&row.version];
        let key = &self.page_bytes[row.key.clone()];
        let image = &self.page_bytes[row.image.clone()];
        Ok(Some(ProjectedRow { key, image, projection, layout }))
    }

    /// The next row, with the columns of the moment.
    pub fn next_row(&mut self) -> Result<Option<Vec<u8>>> {
        self.next_stored()?.map(|row| row.to_object()).transpose()
    }

    fn read_page(&mut self) -> Result<()> {
        self.page.clear();
        self.page_bytes.clear();
        self.pager.read_page(&self.table, |deciding| {
            let version = deciding.version();
            let key = deciding.key;
            let Some(image) = deciding.row()? else { return Ok(None) };
            let key = append(&mut self.page_bytes, key);
            let image = append(&mut self.page_bytes, &image);
            let kept = size_of::<PagedRow>() + key.len() + image.len();
            self.page.push(PagedRow { version, key, image });
            Ok(Some(kept))
        })?;
        // Pruning may take the rows' versions away before the page is used up.
        for row in &self.page {
            let project = || Projection::new(&self.table.source.history.layout(row.version), &self.table.layout);
            self.projections.entry(row.version).or_insert_with(project);
        }
        Ok(())
    }
}

fn append(buffer: &mut Vec<u8>, bytes: &[u8]) -> Range<usize> {
    let start = buffer.len();
    buffer.extend_from_slice(bytes);
    start..buffer.len()
}
