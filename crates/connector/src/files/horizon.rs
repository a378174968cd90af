//! Finds how far the files reach, and up to what time. A live source asks its server for the same.

use binlog::events::header::FIRST_OFFSET;
use model::error::{Error, ErrorCode};
use model::position::{Position, Time};

use super::folder::Folder;
use super::series::{FileSeries, Reached};

pub struct FileHorizon {
    /// This lies after the last whole transaction, and after the events that follow that.
    pub position: Position,
    /// The time of the latest commit. If there is none, it is when the oldest file was begun.
    pub time: Time,
    folder: Folder,
    /// This reader stands at the end of the last file, so that the next look reads only what is new.
    tail: Option<FileSeries>,
}

/// What a scan of one file has learnt. It holds even if the scan then fails.
struct FileScan {
    /// The file is sound up to here.
    sound_until: Position,
    created: Option<Time>,
}

impl FileHorizon {
    pub fn new(folder: Folder, position: Position) -> Self {
        Self { position, time: Time(0), folder, tail: None }
    }

    /// Brings the horizon up to date. It reads only what is new of the last file, or of the last few if they have no
    /// commit.
    pub fn look(&mut self) -> Result<(), Error> {
        let mut files = self.folder.after(&self.position)?;
        files.insert(0, self.position.clone());
        let mut oldest_created = None;
        let mut old_tail = self.tail.take();
        for file in files.iter().rev() {
            let reader = old_tail.take_if(|tail| tail.resume_point().position.file == file.file);
            let was_scanned_before = reader.is_some();
            let mut scan = FileScan { sound_until: Position::new(&file.file, FIRST_OFFSET), created: None };
            let has_commit = match self.scan(file, reader, &mut scan) {
                Ok(has_commit) => has_commit,
                // The source's reader is to deliver what lies before the fault, and is not done until it has met the
                // fault. So the horizon lies just past the sound part.
                Err(error) if matches!(error.code, ErrorCode::Damaged | ErrorCode::BadArgument) => {
                    self.extend_to(Position { offset: scan.sound_until.offset + 1, ..scan.sound_until });
                    false
                }
                Err(error) => return Err(error),
            };
            if has_commit || was_scanned_before {
                return Ok(());
            }
            oldest_created = scan.created.or(oldest_created);
        }
        self.time = self.time.max(oldest_created.unwrap_or_default());
        Ok(())
    }

    /// Reads to the end, with `reader` if one is in the file already. Returns true if it met a commit.
    fn scan(&mut self, file: &Position, reader: Option<FileSeries>, scan: &mut FileScan) -> Result<bool, Error> {
        let mut reader = match reader {
            Some(reader) => reader,
            None if self.folder.open(file)?.is_none() => return Ok(false),
            None => FileSeries::at_top(&self.folder, file, None)?.statements_only(),
        };
        scan.created = Some(reader.file_created());
        let mut has_commit = false;
        loop {
            scan.sound_until.clone_from(&reader.resume_point().position);
            match reader.advance()? {
                Reached::Transaction => {
                    has_commit = true;
                    self.time = self.time.max(reader.transaction().time);
                }
                Reached::Other => {}
                Reached::End | Reached::Gap(_) => break,
            }
        }
        // Files are scanned from the last one back, so the first scan that gets here is the one that reaches furthest.
        if self.tail.is_none() {
            self.extend_to(reader.resume_point().position.clone());
            self.tail = Some(reader);
        }
        Ok(has_commit)
    }

    fn extend_to(&mut self, position: Position) {
        if position >= self.position {
            self.position = position;
        }
    }
}
