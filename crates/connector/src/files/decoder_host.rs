//! The host of a decoder that reads binlog files, and so has no server to ask.

use engine::capture::{Batch, CatalogSnapshot, DecoderHost};
use model::error::{Error, Result};
use model::listing::Listing;
use model::resume_point::ResumePoint;
use model::schema::TableName;

pub struct FileDecoderHost<'a> {
    /// These are the tables at the start. The decoder's first snapshot takes them, and later ones learn nothing.
    pub listing: Option<Listing>,
    /// These are the tables of the source's dump.
    pub dumped: Option<Listing>,
    pub lower_case_names: bool,
    pub send: &'a dyn Fn(Batch) -> Result<()>,
}

impl DecoderHost for FileDecoderHost<'_> {
    type Error = Error;
    const HAS_CATALOG: bool = false;

    fn snapshot_catalog(&mut self, from: &ResumePoint, also: &[TableName]) -> Result<CatalogSnapshot> {
        let snapshot = match self.listing.take() {
            Some(listing) => CatalogSnapshot::new(listing, also),
            None => CatalogSnapshot::blind(self.lower_case_names),
        };
        Ok(snapshot.with_dump(self.dumped.take(), &from.position))
    }

    fn send(&mut self, batch: Batch) -> Result<()> {
        (self.send)(batch)
    }
}
