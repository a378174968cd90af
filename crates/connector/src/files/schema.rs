//! Finds the schema at a source's start. It is that of the schema file, with the DDL before the start applied to it.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use client::Cancel;
use client::options::FileOptions;
use ddl::{DumpContents, DumpError, DumpSettings, read_schema_dump};
use engine::capture::Decoder;
use engine::history::CatalogState;
use model::error::{Error, ErrorCode};
use model::listing::Listing;
use model::pattern::Filter;
use model::position::Position;
use model::server::Server;

use super::decoder_host::FileDecoderHost;
use super::errors::unreadable;
use super::folder::Folder;
use super::series::{FileSeries, Reached};

/// This leaves room for some 200,000 tables.
const MAX_SCHEMA_BYTES: u64 = 256 << 20;

/// Returns the tables as they were at `start`.
pub fn listing_at(files: &FileOptions, folder: &Folder, start: &Position) -> Result<Listing, Error> {
    let mut series = FileSeries::at_top(folder, &folder.first()?, None)?.statements_only();
    let top = series.resume_point().clone();
    let listing = read_schema(files, series.format.server, &top.position)?;
    if top.position >= *start {
        return Ok(Listing { from: start.clone(), to: start.clone(), ..listing });
    }
    let lower_case_names = files.lower_case_names;
    let discard = |_batch| Ok(());
    let host = FileDecoderHost { listing: Some(listing), dumped: None, lower_case_names, send: &discard };
    let mut decoder = Decoder::new(host, Filter::default(), false, CatalogState::default(), &[], &top);
    decoder.start(&top, String::new(), false)?;
    while series.resume_point().position < *start {
        match series.advance()? {
            Reached::Transaction => decoder.transaction(series.transaction())?,
            Reached::Other => {}
            Reached::End => break,
            Reached::Gap(gap) => {
                let (after_gap, _) = FileSeries::after_gap(folder, &gap, &top.server)?;
                series = after_gap.statements_only();
                decoder.start(series.resume_point(), String::new(), true)?;
            }
        }
    }
    Ok(decoder.listing(start))
}

/// Returns the tables as they were at the start of the first file.
pub fn listing_in_schema_file(files: &FileOptions, cancel: &Cancel) -> Result<Listing, Error> {
    let (server, first) = server_of_files(files, cancel)?;
    read_schema(files, server, &first)
}

/// Returns the server that wrote the first file, and the top of that file.
pub fn server_of_files(files: &FileOptions, cancel: &Cancel) -> Result<(Server, Position), Error> {
    let folder = Folder { path: files.path.clone(), spool_folder: std::env::temp_dir(), cancel: cancel.clone() };
    let first = folder.first()?;
    Ok((FileSeries::at_top(&folder, &first, None)?.format.server, first))
}

/// Reads the schema file as a listing at this position. With no schema file, the listing is empty.
pub(super) fn read_schema(files: &FileOptions, server: Server, at: &Position) -> Result<Listing, Error> {
    let dump = match &files.schema_file {
        Some(path) => read_dump_file(path, server, files.lower_case_names)?,
        None => DumpContents::default(),
    };
    Ok(dump.into_listing(at, files.lower_case_names))
}

fn read_dump_file(path: &Path, server: Server, lower_case_names: bool) -> Result<DumpContents, Error> {
    let failed = |error| unreadable(path, error);
    let invalid = |detail: String| {
        let message = format!("\"{}\" is not a dump of a schema", path.display());
        Error::new(
            ErrorCode::BadArgument,
            message,
            detail,
            "Make the schema_file with mysqldump --no-data --databases.",
        )
    };
    let metadata = fs::metadata(path).map_err(failed)?;
    if !metadata.is_file() || metadata.len() > MAX_SCHEMA_BYTES {
        return Err(invalid(format!(
            "A schema_file must be a regular file of at most {} MiB.",
            MAX_SCHEMA_BYTES >> 20
        )));
    }
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(failed)?;
    file.take(MAX_SCHEMA_BYTES).read_to_end(&mut bytes).map_err(failed)?;
    let settings = DumpSettings { server, lower_case_names, database: String::new() };
    read_schema_dump(&bytes, settings).map_err(|error| match error {
        DumpError::NoDatabase { .. } => invalid(format!("{error} Put a USE statement first.")),
        _ => invalid(error.to_string()),
    })
}
