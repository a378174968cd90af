//! What a script's reader must be told beyond its counts.

use model::error::{Error, ErrorCode};

use crate::query::Source;

/// A script's opening comment has at most so many notes, and as many warnings.
const MOST_NOTES: usize = 40;

#[derive(Default)]
pub struct ScriptNotes {
    warnings: NoteList,
    notes: NoteList,
}

#[derive(Default)]
struct NoteList {
    lines: Vec<String>,
    has_more: bool,
}

impl NoteList {
    /// Returns whether the note is new, and has room.
    fn add(&mut self, note: String) -> bool {
        if self.lines.contains(&note) {
            return false;
        }
        self.has_more = self.lines.len() == MOST_NOTES;
        if !self.has_more {
            self.lines.push(note);
        }
        !self.has_more
    }

    fn lines(&self, kind: &str) -> impl Iterator<Item = String> {
        self.lines.iter().cloned().chain(self.has_more.then(|| format!("More {kind} are left out.")))
    }
}

impl ScriptNotes {
    pub fn add(&mut self, note: String) {
        self.notes.add(note);
    }

    /// Adds a note of something that the script cannot bring back. The caller is warned of it too.
    pub fn warn(&mut self, source: &Source, note: String, hint: &str) {
        if self.warnings.add(note.clone()) {
            source.caller.warn(Error::new(ErrorCode::Refused, "the script may not bring everything back", note, hint));
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.warnings.lines("warnings").chain(self.notes.lines("notes"))
    }
}
