//! Reads rows back from the history as they stand now, by key or in a pass over the table.

use std::borrow::Cow;

use model::change::{Change, Seq};
use model::jsonb::{Container, TooLarge, Value};
use model::layout::{Layout, merge, object};
use model::value::read_alike;
use model::version::KeySpace;

use super::schema_versions::SchemaVersions;
use crate::history::HistoryWriter;

/// A row as it stands, with the columns of the table's present version.
pub(super) struct PresentRow {
    /// This is empty for a logged row of a table without a key, until an equal stored row is found.
    pub key: Vec<u8>,
    pub image: Vec<u8>,
    /// The `Seq` of its last change, or `Seq::NONE` if that was not looked up.
    pub seq: Seq,
}

impl PresentRow {
    /// A row as the binlog shows it before a change.
    pub fn logged(key: &[u8], image: Vec<u8>) -> Self {
        Self { key: key.to_vec(), image, seq: Seq::NONE }
    }

    /// The row that the key's last change left, if it left one.
    pub fn read(
        store: &mut impl HistoryWriter,
        schemas: &mut SchemaVersions,
        layout: &Layout,
        key: &[u8],
    ) -> Result<Option<Self>, TooLarge> {
        match store.last_change(key) {
            Some(last) if last.op.leaves_row() => Self::left_by(store, schemas, layout, last).map(Some),
            _ => Ok(None),
        }
    }

    /// The row that a stored change left, with the columns of `layout`.
    pub fn left_by(
        store: &mut impl HistoryWriter,
        schemas: &mut SchemaVersions,
        layout: &Layout,
        change: Change<Vec<u8>>,
    ) -> Result<Self, TooLarge> {
        let mut image = change.image;
        if change.version != layout.version.id {
            let projection = schemas.projection(store, change.version, layout);
            image = projection.row(image.into(), layout)?.into_owned();
        }
        Ok(Self { key: change.key, image, seq: change.seq })
    }

    /// Redacts in an image from MySQL what is redacted in this row. A value that was erased on purpose is no
    /// difference, and is not brought back.
    pub fn redact_alike<'a>(&self, image: &'a [u8]) -> Result<Cow<'a, [u8]>, TooLarge> {
        if self.image == image {
            return Ok(Cow::Borrowed(image));
        }
        Ok(Cow::Owned(merge(image, &self.redactions()?)?))
    }

    pub fn is_redacted(&self) -> bool {
        Container(&self.image).values().any(Value::is_redacted)
    }

    /// Returns an object of the columns that are redacted in this row.
    pub fn redactions(&self) -> Result<Vec<u8>, TooLarge> {
        object(Container(&self.image).pairs().filter(|(_, value)| value.is_redacted()))
    }
}

/// A step reads two pages, so that it finds the end of a small table at once.
const PAGES_PER_STEP: usize = 2;

/// Goes through the rows of a key space in key order, in short steps. Between two steps the store may be written and
/// committed, so a pass over a large table need not hold up the stream.
pub(super) struct RowPass {
    prefix: Vec<u8>,
    /// The next step starts after this key.
    after: Vec<u8>,
    moment: Seq,
    is_done: bool,
}

impl RowPass {
    /// Each step gives the rows as they stand when it is taken.
    pub fn new(keyspace: KeySpace) -> Self {
        Self::at(keyspace, Seq::MAX)
    }

    /// All steps give the rows as they stood at the moment. Nothing may be freed meanwhile.
    pub fn at(keyspace: KeySpace, moment: Seq) -> Self {
        let prefix = keyspace.prefix();
        Self { after: prefix.clone(), prefix, moment, is_done: false }
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// Returns the next rows, with the columns of `layout`.
    pub fn step(
        &mut self,
        store: &mut impl HistoryWriter,
        schemas: &mut SchemaVersions,
        layout: &Layout,
    ) -> Result<Vec<PresentRow>, TooLarge> {
        let mut rows = Vec::new();
        for _ in 0..PAGES_PER_STEP {
            let page = store.live_rows(&self.prefix, &self.after, self.moment);
            let Some(last) = page.last() else {
                self.is_done = true;
                break;
            };
            self.after.clone_from(&last.key);
            for change in page {
                rows.push(PresentRow::left_by(store, schemas, layout, change)?);
            }
        }
        Ok(rows)
    }
}

/// Whether two rows differ in more than generated columns that each session computes by its own time zone.
pub(super) fn differ_for_certain(layout: &Layout, stored: &[u8], read: &[u8]) -> bool {
    if read_alike(stored, read) {
        return false;
    }
    if !layout.version.definition.may_depend_on_time_zone() {
        return true;
    }
    let values = Container(stored).values().zip(Container(read).values());
    layout.columns().zip(values).any(|(column, (stored, read))| !column.generated && stored.shown() != read.shown())
}
