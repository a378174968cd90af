//! Streams the statements of a script.

use std::collections::VecDeque;

use model::error::Result;

use super::present::PresentTables;
use super::references::ReferenceChecks;
use super::request::{ScriptRequest, changes_row};
use super::survey::RangeSurvey;
use crate::history::Direction;
use crate::query::{Feed, FeedEntry};

/// The part of the script that comes next: changes, then checks of foreign keys, then the closing.
enum ScriptPart {
    Changes(Feed),
    References(Feed),
    Ended,
}

pub struct ScriptStatements {
    request: ScriptRequest,
    present: PresentTables,
    survey: RangeSurvey,
    references: ReferenceChecks,
    part: ScriptPart,
    /// These statements have been made, and not given out yet.
    ready: VecDeque<String>,
}

impl ScriptStatements {
    /// Fails with any reason that there is to refuse the script.
    pub fn new(request: ScriptRequest) -> Result<Self> {
        let mut present = PresentTables::new(&request);
        let survey = RangeSurvey::take(&request, &mut present)?;
        let direction = if request.is_replay() { Direction::Forward } else { Direction::Backward };
        Ok(Self {
            ready: request.renderer().opening(&survey.summary(&request)).into(),
            part: ScriptPart::Changes(request.feed(direction)),
            references: ReferenceChecks::new(&request.source),
            present,
            survey,
            request,
        })
    }

    fn next_statement(&mut self) -> Result<Option<String>> {
        while self.ready.is_empty() {
            match &mut self.part {
                ScriptPart::Changes(feed) => match feed.next().transpose()? {
                    Some(entry) => self.add_change(&entry)?,
                    None if self.request.kind.guards_later_changes() && self.references.are_needed() => {
                        self.part = ScriptPart::References(self.request.feed(Direction::Backward));
                    }
                    None => self.close(),
                },
                ScriptPart::References(feed) => match feed.next().transpose()? {
                    Some(entry) => self.add_reference_checks(&entry)?,
                    None => self.close(),
                },
                ScriptPart::Ended => break,
            }
        }
        Ok(self.ready.pop_front())
    }

    fn is_in_script(&self, entry: &FeedEntry) -> bool {
        changes_row(entry) && !self.survey.skipped_keys.contains(&entry.change.key)
    }

    fn add_change(&mut self, entry: &FeedEntry) -> Result<()> {
        if self.is_in_script(entry) {
            self.ready = self.present.statements(&self.request, &entry.change)?.into();
        }
        Ok(())
    }

    fn add_reference_checks(&mut self, entry: &FeedEntry) -> Result<()> {
        if self.is_in_script(entry) {
            let rows = self.present.rows(&entry.change)?;
            let table = self.present.get(entry.change.version);
            self.ready = self.references.checks(&table.layout, rows.after.as_deref(), rows.before.as_deref()).into();
        }
        Ok(())
    }

    fn close(&mut self) {
        self.ready = self.request.renderer().closing().into();
        self.part = ScriptPart::Ended;
    }
}

impl Iterator for ScriptStatements {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_statement().transpose()
    }
}
