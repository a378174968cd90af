//! What a script's reader must be told beyond its counts.

use model::error::{Error, ErrorCode};

use crate::query::Source;

/// A script's opening comment has at most so many notes.
const MOST_NOTES: usize = 40;

#[derive(Default)]
pub struct ScriptNotes {
    lines: Vec<String>,
    has_more: bool,
}

impl ScriptNotes {
    /// Returns whether the note is new, and has room.
    pub fn add(&mut self, note: String) -> bool {
        if self.lines.contains(&note) {
            return false;
        }
        self.has_more = self.lines.len() == MOST_NOTES;
        if !self.has_more {
            self.lines.push(note);
        }
        !self.has_more
    }

    /// Adds a note of something that the script cannot bring back. The caller is warned of it too.
    pub fn warn(&mut self, source: &Source, note: String, hint: &str) {
        if self.add(note.clone()) {
            source.caller.warn(Error::new(ErrorCode::Refused, "the script may not bring everything back", note, hint));
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.lines.iter().cloned().chain(self.has_more.then(|| "More notes are left out.".into()))
    }
}
