//! What a scan by key shows its visitor. Nothing of a row is unpacked until it is asked for.

use std::borrow::Cow;

use model::jsonb::{TooLarge, Value};
use model::version::VersionId;

use super::row_block::{ChangeBuffers, EntryHeader, WantedParts};
use super::view::{OpenBlock, PackView};
use crate::history::as_of_rule::AsOfRule;

/// This is the change that has the greatest claim on a key, under an as-of rule.
pub struct DecidingChange<'a> {
    pub key: &'a [u8],
    pub(super) rule: &'a AsOfRule,
    pub(super) view: &'a PackView,
    pub(super) block: &'a OpenBlock,
    pub(super) entry: usize,
    pub(super) header: EntryHeader,
    pub(super) buffers: &'a mut ChangeBuffers,
}

impl DecidingChange<'_> {
    /// The row has the columns of this version.
    #[inline]
    pub fn version(&self) -> VersionId {
        self.block.rows.version
    }

    /// The whole row that the key had at the moment, if it had one.
    pub fn row(&mut self) -> Result<Option<Cow<'_, [u8]>>, TooLarge> {
        let is_later = self.header.seq > self.rule.moment;
        let wanted = if is_later { WantedParts::All } else { WantedParts::Image };
        self.rule.row(self.block.change_of(self.view, self.entry, self.key, wanted, self.buffers))
    }

    /// Whether there is a row whose values can be read one by one. `width` is the number of its version's slots.
    #[inline]
    pub fn has_values(&self, width: usize) -> bool {
        let header = self.header;
        let is_image_the_row = header.op.leaves_row() && (header.seq <= self.rule.moment || header.origin.is_copy());
        is_image_the_row && self.block.rows.has_image_in_columns(header, width)
    }

    /// The value in a slot, if it is stored as a whole number. The change must [have values](Self::has_values).
    #[inline]
    pub fn integer(&self, slot: usize) -> Option<i64> {
        self.block.or_lost(self.view, self.block.rows.image_integer(self.entry, slot))
    }

    /// Shows `take` the value in a slot. The change must [have values](Self::has_values).
    #[inline]
    pub fn with_value<T>(&mut self, slot: usize, take: impl FnOnce(Value<'_>) -> T) -> T {
        let taken = self.block.rows.with_image_value(self.entry, slot, &(self.view, self.block), self.buffers, take);
        self.block.or_lost(self.view, taken)
    }
}
