//! Writes a new binlog file from others. The file gets its name only once it is whole, and never replaces another.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use binlog::events::writer::EventWriter;
use client::Cancel;
use model::error::Error;
use tempfile::NamedTempFile;

use super::errors::unwritable;
use super::inputs;
use super::merge::LogMerge;
use super::request::{WriteRequest, Written};
use super::rules::FilterRules;
use super::transaction_filter::TransactionFilter;

const BUFFER_SIZE: usize = 256 << 10;
/// A server's own binlogs have these permissions.
const MODE: u32 = 0o640;

pub fn write_binlog(request: &WriteRequest, cancel: &Cancel) -> Result<Written, Error> {
    request.check_window()?;
    let rules = FilterRules::new(&request.filter, &request.skip_statements)?;
    let output = request.output.as_path();
    let failed = |error| unwritable(output, error);
    if fs::symlink_metadata(output).is_ok() {
        return Err(failed(io::ErrorKind::AlreadyExists.into()));
    }

    let mut warnings = Vec::new();
    let logs = inputs::sort_into_logs(&request.inputs, &mut warnings)?;
    // The new file has the format of the newest server, and the creation time of the oldest input.
    let formats = || logs.iter().flatten().map(|input| &input.format);
    let format = formats().max_by_key(|format| format.server.version);
    let created = formats().map(|format| format.header.seconds).min();
    let (Some(format), Some(created)) = (format, created) else {
        return Err(failed(io::ErrorKind::InvalidInput.into()));
    };

    let folder = folder_of(output);
    let draft = create_draft(folder).map_err(failed)?;
    let buffered = BufWriter::with_capacity(BUFFER_SIZE, draft.as_file());
    let writer = EventWriter::new(buffered, format, created).map_err(failed)?;
    let filter = TransactionFilter::new(&rules, output, folder);
    let written = LogMerge::new(request, cancel, writer, filter, warnings).run(&logs)?;

    draft.as_file().sync_all().map_err(failed)?;
    cancel.check()?;
    draft.persist_noclobber(output).map_err(|error| failed(error.error))?;
    // Not every file system can sync a folder, so a failure is ignored.
    _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(written)
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Creates a hidden file, which is deleted unless it is given its final name.
fn create_draft(folder: &Path) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".mysql_cdc-").suffix(".part").permissions(Permissions::from_mode(MODE));
    builder.tempfile_in(folder)
}
