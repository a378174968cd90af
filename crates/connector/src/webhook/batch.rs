//! Cuts a webhook's entries into the bodies of requests.
//!
//! A body ends only between two of MySQL's transactions, or between any two rows of a copy. It stays within the limit of
//! size unless its first transaction alone is larger. What goes beyond the limit is then kept in a temporary file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::Path;

use engine::query::export::ChangeEncoder;
use engine::query::{FeedEntry, Source};
use model::change::{Op, Seq};
use model::error::{Error, Result};

use super::entries::EntryReader;
use super::progress::{StoredTables, WebhookProgress};

const FILE_BUFFER_BYTES: usize = 256 << 10;

/// Says whether changes of a kind are left out.
pub type OpFilter = Box<dyn Fn(Op) -> bool>;

/// A body is a JSON array, whose text is that of the file and then that of `tail`.
#[derive(Default)]
pub struct BatchBody {
    file: Option<File>,
    bytes_in_file: u64,
    tail: Vec<u8>,
}

impl BatchBody {
    pub fn bytes(&self) -> u64 {
        self.bytes_in_file + self.tail.len() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.bytes() == 0
    }

    /// Reads the body from its start.
    pub fn reader(&self) -> io::Result<Box<dyn BufRead + '_>> {
        let Some(mut file) = self.file.as_ref() else { return Ok(Box::new(&self.tail[..])) };
        file.rewind()?;
        Ok(Box::new(BufReader::with_capacity(FILE_BUFFER_BYTES, file).chain(&self.tail[..])))
    }

    fn push(&mut self, encoder: &ChangeEncoder, entry: &FeedEntry) -> Result<()> {
        let start = self.tail.len();
        self.tail.push(if self.is_empty() { b'[' } else { b',' });
        encoder.write(entry, &mut self.tail)?;
        if self.tail.len() == start + 1 {
            self.tail.pop();
        }
        Ok(())
    }

    fn spill(&mut self, folder: &Path) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile_in(folder)?),
        };
        file.write_all(&self.tail)?;
        self.bytes_in_file += self.tail.len() as u64;
        self.tail.clear();
        Ok(())
    }

    fn closed(mut self) -> Self {
        if !self.is_empty() {
            self.tail.push(b']');
        }
        self
    }
}

pub struct WebhookBatch {
    /// It is empty if none of the changes is for the receiver.
    pub body: BatchBody,
    /// This is the progress once the receiver has the body.
    pub end: WebhookProgress,
    /// Cut again towards this moment, the batch comes out the same.
    pub cut_towards: Seq,
}

/// This is a place at which a body may end.
struct BatchCut {
    tail_bytes: usize,
    last_entry: FeedEntry,
}

pub struct BatchCutter {
    source: Source,
    encoder: ChangeEncoder,
    skips: OpFilter,
    wanted: StoredTables,
    max_bytes: usize,
    /// The next batch starts here.
    next: WebhookProgress,
    entries: Option<EntryReader>,
}

impl BatchCutter {
    pub fn new(
        source: Source,
        encoder: ChangeEncoder,
        skips: OpFilter,
        wanted: StoredTables,
        max_bytes: usize,
        start: WebhookProgress,
    ) -> Self {
        Self { source, encoder, skips, wanted, max_bytes, next: start, entries: None }
    }

    /// Forgets all that was read, and goes on from there.
    pub fn rewind(&mut self, progress: WebhookProgress) {
        self.next = progress;
        self.entries = None;
    }

    /// Whether the last batch was full.
    pub fn has_backlog(&self) -> bool {
        self.entries.is_some()
    }

    /// Returns the next batch, or `None` if all up to `last` is cut.
    pub fn cut(&mut self, last: Seq) -> Result<Option<WebhookBatch>> {
        let entries = match self.entries.take() {
            Some(entries) => Some(entries),
            None => EntryReader::after(&self.source, &self.next, &self.wanted, last)?,
        };
        let Some(mut entries) = entries else { return Ok(None) };
        let cut_towards = entries.last;
        let mut body = BatchBody::default();
        match self.fill(&mut body, &mut entries)? {
            Some(last_entry) => {
                self.next = entries.progress_after(&last_entry);
                self.entries = Some(entries);
            }
            None => self.next = entries.final_progress(),
        }
        Ok(Some(WebhookBatch { body: body.closed(), end: self.next.clone(), cut_towards }))
    }

    /// Returns the body's last entry if the body is full, and `None` if it has the rest of the stretch.
    fn fill(&self, body: &mut BatchBody, entries: &mut EntryReader) -> Result<Option<FeedEntry>> {
        let mut cut: Option<BatchCut> = None;
        // These entries came after the cut. Until there is a cut, only the last one is kept.
        let mut uncut: Vec<FeedEntry> = Vec::new();
        while let Some(entry) = entries.take()? {
            if !body.is_empty()
                && let Some(last_entry) = uncut.pop_if(|last| may_end_between(last, &entry))
            {
                cut = Some(BatchCut { tail_bytes: body.tail.len(), last_entry });
                uncut.clear();
            }
            if (self.skips)(entry.change.op) {
                continue;
            }
            body.push(&self.encoder, &entry)?;
            if cut.is_none() {
                uncut.clear();
            }
            uncut.push(entry);
            // The closing bracket is yet to come.
            if body.bytes() < self.max_bytes as u64 {
                continue;
            }
            if let Some(cut) = cut {
                body.tail.truncate(cut.tail_bytes);
                entries.put_back(uncut);
                return Ok(Some(cut.last_entry));
            }
            if body.tail.len() >= self.max_bytes.max(FILE_BUFFER_BYTES) {
                body.spill(&self.source.caller.temporary_folder()).map_err(Error::no_temporary_room)?;
            }
        }
        Ok(None)
    }
}

fn may_end_between(last: &FeedEntry, next: &FeedEntry) -> bool {
    last.change.txn != next.change.txn || (last.change.origin.is_copy() && next.change.origin.is_copy())
}
