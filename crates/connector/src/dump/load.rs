//! Decodes a dump's rows, and sends them to the recorder with the progress from which a new worker can go on.

use std::mem;
use std::path::Path;
use std::sync::Arc;

use client::Cancel;
use client::options::SourceOptions;
use ddl::{DumpContents, DumpInsert, DumpRowDecoder};
use engine::capture::{Decoder, DecoderHost, DumpPart, RowBuffer};
use model::dump::DumpProgress;
use model::error::{Error, ErrorCode, Result};
use model::layout::Layout;
use model::resume_point::ResumePoint;
use model::schema::TableName;
use model::server::Server;
use model::version::TableId;

use super::file;

/// Rows are sent once they take so many bytes.
const PART_BYTES: usize = 1 << 20;

/// Loads what is left of the dump. The decoder has started at `at`, which is where the dump was made unless it lies
/// `after_gap`. Then the dump is of no use, and the tables are left to be copied. So they are if the option is gone.
pub fn load_dump<H: DecoderHost<Error = Error>>(
    options: &SourceOptions,
    progress: DumpProgress,
    decoder: &mut Decoder<H>,
    at: &ResumePoint,
    server: Server,
    after_gap: bool,
    cancel: &Cancel,
) -> Result<()> {
    let Some(dump) = options.dump.as_ref().filter(|_| !after_gap) else {
        return decoder.load_dump(vec![DumpPart::End { whole: Vec::new(), accepts_losses: false }], at);
    };
    let failed = |error| file::reading_error(&dump.path, error);
    let settings = file::settings(options, server, decoder.lower_case_names());
    let (mut reader, length) = file::open(&dump.path, settings, cancel)?;
    if length != progress.length {
        return Err(replaced(&dump.path));
    }
    let accepts_losses = dump.accepts_losses;
    let mut loader = DumpLoader { decoder, at, accepts_losses, progress, table: None, rows: RowBuffer::default() };
    let mut count = 0;
    let mut checksum = crc32fast::Hasher::new();
    while let Some(insert) = reader.next_insert().map_err(failed)? {
        count += 1;
        checksum.update(insert.text());
        if count == progress.begun_inserts && checksum.clone().finalize() != progress.begun_checksum {
            return Err(replaced(&dump.path));
        }
        if count > progress.inserts {
            loader.progress.begun_inserts = count;
            loader.progress.begun_checksum = checksum.clone().finalize();
            loader.load(&insert)?;
        }
    }
    let (contents, input) = reader.finish().map_err(failed)?;
    if file::checksum(input) != progress.checksum {
        return Err(replaced(&dump.path));
    }
    loader.end(&contents)
}

fn replaced(path: &Path) -> Error {
    let message = format!("the dump \"{}\" has changed", path.display());
    let detail = "The file was changed or replaced after the source was added, and before it was fully loaded.";
    let hint = "Put the original file back and call mysql_cdc.resume(). If the error stays, changed rows were \
        loaded: drop the source and add it again.";
    Error::new(ErrorCode::BadArgument, message, detail, hint)
}

struct DumpLoader<'a, H: DecoderHost> {
    decoder: &'a mut Decoder<H>,
    at: &'a ResumePoint,
    accepts_losses: bool,
    /// This counts the rows that are sent or wait in `rows`.
    progress: DumpProgress,
    table: Option<LoadingTable>,
    rows: RowBuffer,
}

/// The table that the last `INSERT` was for.
struct LoadingTable {
    name: TableName,
    /// This is `None` if the table is not captured, or has shown a flaw.
    layout: Option<Arc<Layout>>,
    row_decoder: Option<DumpRowDecoder>,
}

/// Why the rows of an `INSERT` were not all loaded.
enum LoadFailure {
    /// The text completes "The table cannot be taken from the dump, because …".
    Flaw(String),
    Sending(Error),
}

impl<H: DecoderHost<Error = Error>> DumpLoader<'_, H> {
    fn load(&mut self, insert: &DumpInsert<'_>) -> Result<()> {
        let mut table = match self.table.take() {
            Some(table) if table.name == *insert.table => table,
            earlier => {
                self.send_rows_of(earlier)?;
                let layout = self.decoder.recorded_table(insert.table);
                LoadingTable { name: insert.table.clone(), layout, row_decoder: None }
            }
        };
        if let Some(layout) = table.layout.clone() {
            match self.load_rows(insert, &layout, &mut table.row_decoder) {
                Ok(()) => {}
                Err(LoadFailure::Sending(error)) => return Err(error),
                Err(LoadFailure::Flaw(why)) => {
                    self.rows = RowBuffer::default();
                    self.decoder.load_dump(vec![DumpPart::Flaw(layout.version.table, why)], self.at)?;
                    table.layout = None;
                }
            }
        }
        self.progress.inserts += 1;
        self.progress.rows = 0;
        self.table = Some(table);
        Ok(())
    }

    fn load_rows(
        &mut self,
        insert: &DumpInsert<'_>,
        layout: &Layout,
        cached: &mut Option<DumpRowDecoder>,
    ) -> std::result::Result<(), LoadFailure> {
        let flaw = |error: &dyn ToString| LoadFailure::Flaw(error.to_string());
        let row_decoder = match cached.take().filter(|decoder| decoder.fits(insert)) {
            Some(decoder) => decoder,
            None => DumpRowDecoder::new(insert, layout, self.accepts_losses).map_err(|error| flaw(&error))?,
        };
        let row_decoder = cached.insert(row_decoder);
        let mut tuples = insert.tuples();
        let mut count = 0;
        while let Some(cells) = row_decoder.next_row(&mut tuples, layout).map_err(|error| flaw(&error))? {
            count += 1;
            if count <= self.progress.rows {
                continue;
            }
            self.rows.push_with(|out| layout.write_row(cells, out)).map_err(|error| flaw(&error))?;
            self.progress.rows = count;
            if self.rows.size() > PART_BYTES {
                self.send_rows(layout.version.table).map_err(LoadFailure::Sending)?;
            }
        }
        Ok(())
    }

    fn send_rows_of(&mut self, table: Option<LoadingTable>) -> Result<()> {
        match table.and_then(|table| table.layout) {
            Some(layout) => self.send_rows(layout.version.table),
            None => Ok(()),
        }
    }

    fn send_rows(&mut self, table: TableId) -> Result<()> {
        let parts = vec![DumpPart::Rows(table, mem::take(&mut self.rows)), DumpPart::Progress(self.progress)];
        self.decoder.load_dump(parts, self.at)
    }

    fn end(mut self, contents: &DumpContents) -> Result<()> {
        let last = self.table.take();
        self.send_rows_of(last)?;
        let mut parts = Vec::new();
        let mut whole = Vec::new();
        for (name, dumped) in &contents.tables {
            let Some(layout) = self.decoder.recorded_table(name) else { continue };
            match contents.flaw(dumped) {
                Some(why) => parts.push(DumpPart::Flaw(layout.version.table, why.into())),
                None => whole.push(layout.version.table),
            }
        }
        parts.push(DumpPart::End { whole, accepts_losses: self.accepts_losses });
        self.decoder.load_dump(parts, self.at)
    }
}
