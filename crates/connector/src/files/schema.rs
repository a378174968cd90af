//! The schema at a source's start: that of the schema file, with the DDL before the start applied to it.

use std::fs::{self, File};
use std::io::{self, Read};

use client::Cancel;
use client::options::Files;
use ddl::{Dump, read_dump};
use engine::capture::{Batch, CatalogSnapshot, Decoder, DecoderHost};
use engine::history::CatalogState;
use model::error::{Error, ErrorCode};
use model::listing::{Listing, PackedListed};
use model::pattern::Filter;
use model::position::Position;
use model::resume_point::ResumePoint;
use model::schema::TableName;
use model::server::Server;

use super::frames::unreadable;
use super::series::{Folder, Reached, Series};

/// Room for some 200,000 tables.
const MAX_SCHEMA_BYTES: u64 = 256 << 20;

pub fn listing_at(files: &Files, folder: &Folder, start: &Position) -> Result<Listing, Error> {
    let mut series = Series::at_top(folder, &folder.first()?, None)?.statements_only();
    let top = series.resume_point().clone();
    let listing = read_schema(files, series.format.server, &top.position)?;
    if top.position >= *start {
        return Ok(Listing { from: start.clone(), to: start.clone(), ..listing });
    }
    let outside = SchemaReplay { listing: Some(listing), lower_case_names: files.lower_case_names };
    let mut decoder = Decoder::new(outside, Filter::default(), false, CatalogState::default(), &[], &top);
    decoder.start(&top, String::new(), false)?;
    while series.resume_point().position < *start {
        match series.advance()? {
            Reached::Transaction => decoder.transaction(series.transaction())?,
            Reached::Other => {}
            Reached::End => break,
            Reached::Gap(gap) => {
                series = Series::after_gap(folder, &gap, &top.server)?.0.statements_only();
                decoder.start(series.resume_point(), String::new(), true)?;
            }
        }
    }
    Ok(decoder.listing(start))
}

/// The tables as they were at the start of the first file.
pub fn listing_in_schema_file(files: &Files, cancel: &Cancel) -> Result<Listing, Error> {
    let folder = Folder { path: files.path.clone(), spool_folder: std::env::temp_dir(), cancel: cancel.clone() };
    let first = folder.first()?;
    read_schema(files, Series::at_top(&folder, &first, None)?.format.server, &first)
}

/// Empty without a schema file.
pub(super) fn read_schema(files: &Files, server: Server, at: &Position) -> Result<Listing, Error> {
    let mut dump = Dump::default();
    if let Some(path) = &files.schema_file {
        let invalid = |detail: String| {
            let message = format!("\"{}\" is not a dump of a schema", path.display());
            Error::new(ErrorCode::BadArgument, message, detail, "Make it with mysqldump --no-data --databases.")
        };
        let metadata = fs::metadata(path).map_err(|error| unreadable(path, error))?;
        if !metadata.is_file() || metadata.len() > MAX_SCHEMA_BYTES {
            return Err(invalid(format!("It must be a regular file of at most {} MB.", MAX_SCHEMA_BYTES >> 20)));
        }
        let mut bytes = Vec::new();
        let read: io::Result<_> = File::open(path).and_then(|file| file.take(MAX_SCHEMA_BYTES).read_to_end(&mut bytes));
        read.map_err(|error| unreadable(path, error))?;
        dump = read_dump(&bytes, server, files.lower_case_names).map_err(invalid)?;
    }
    let tables = dump.tables.into_iter().map(|(name, listed)| (name, PackedListed::new(&listed))).collect();
    Ok(Listing { databases: dump.databases, tables, ..Listing::empty(at.clone(), at.clone(), files.lower_case_names) })
}

/// Lets a decoder follow the DDL, and throws its batches away.
struct SchemaReplay {
    listing: Option<Listing>,
    lower_case_names: bool,
}

impl DecoderHost for SchemaReplay {
    type Error = Error;
    const HAS_CATALOGUE: bool = false;

    fn survey(&mut self, _: &ResumePoint, also: &[TableName]) -> Result<CatalogSnapshot, Error> {
        Ok(self
            .listing
            .take()
            .map_or_else(|| CatalogSnapshot::blind(self.lower_case_names), |first| CatalogSnapshot::new(first, also)))
    }

    fn send(&mut self, _: Batch) -> Result<(), Error> {
        Ok(())
    }
}
