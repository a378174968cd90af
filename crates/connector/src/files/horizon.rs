//! How far the files reach, and up to what time: what a server would be asked.

use binlog::events::header::FIRST_OFFSET;
use model::error::{Error, ErrorCode};
use model::position::{Position, Time};

use super::frames::seconds;
use super::series::{Folder, Reached, Series};

pub struct Horizon {
    /// After the last whole transaction, and the events that follow it.
    pub position: Position,
    /// Of the latest commit, or with none of the oldest file.
    pub time: Time,
    folder: Folder,
    /// In the last file.
    scout: Option<Series>,
}

impl Horizon {
    pub fn new(folder: Folder, position: Position) -> Self {
        Self { position, time: Time(0), folder, scout: None }
    }

    /// Reads only what is new of the last file, or of the last few if they have no commit.
    pub fn look(&mut self) -> Result<(), Error> {
        let mut files = self.folder.after(&self.position)?;
        files.insert(0, self.position.clone());
        let (mut oldest, mut old_scout) = (None, self.scout.take());
        for file in files.iter().rev() {
            let scout = old_scout.take_if(|scout| scout.resume_point().position.file == file.file);
            let known = scout.is_some();
            let mut sound = Position::new(&file.file, FIRST_OFFSET);
            let committed = match self.scan(file, scout, &mut sound, &mut oldest) {
                // The reader is to deliver what lies before the fault, and is not done until it has met it.
                Err(error) if matches!(error.code, ErrorCode::Damaged | ErrorCode::BadArgument) => {
                    self.position = self.position.clone().max(Position { offset: sound.offset + 1, ..sound });
                    false
                }
                scanned => scanned?,
            };
            if committed || known {
                return Ok(());
            }
        }
        self.time = self.time.max(oldest.unwrap_or_default());
        Ok(())
    }

    /// True if it met a commit. `sound` is how far it came.
    fn scan(
        &mut self,
        file: &Position,
        scout: Option<Series>,
        sound: &mut Position,
        created: &mut Option<Time>,
    ) -> Result<bool, Error> {
        let mut scout = match scout {
            Some(scout) => scout,
            None if self.folder.open(file)?.is_none() => return Ok(false),
            None => Series::at_top(&self.folder, file, None)?.statements_only(),
        };
        *created = Some(seconds(scout.format.header.seconds));
        let mut committed = false;
        loop {
            sound.clone_from(&scout.resume_point().position);
            match scout.advance()? {
                Reached::Transaction => (committed, self.time) = (true, self.time.max(scout.transaction().time)),
                Reached::Other => {}
                Reached::End | Reached::Gap(_) => break,
            }
        }
        if self.scout.is_none() {
            self.position = self.position.clone().max(scout.resume_point().position.clone());
            self.scout = Some(scout);
        }
        Ok(committed)
    }
}
