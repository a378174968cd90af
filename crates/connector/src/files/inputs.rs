//! Sorts the files to be merged into the logs of their servers.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use binlog::events::Format;
use binlog::events::header::kind;
use binlog::events::writer::FRAME_LENGTH;
use model::error::{Error, ErrorCode};
use model::position::Position;

use super::frames::{Frames, unreadable};

pub struct Input {
    pub path: PathBuf,
    pub format: Format,
    name: Position,
    /// When the server went on to the next file, if the file says.
    rotated: Option<u32>,
}

/// Each server's files, in order. Never empty.
pub fn logs(paths: &[PathBuf], warnings: &mut Vec<String>) -> Result<Vec<Vec<Input>>, Error> {
    let (mut seen, mut inputs) = (BTreeSet::new(), Vec::<Input>::new());
    for path in paths {
        if !seen.insert(fs::canonicalize(path).map_err(|error| unreadable(path, error))?) {
            return Err(unmergeable(format!("{} is named twice.", path.display()), "Name each file once."));
        }
        let input = Input::open(path.clone())?;
        if let Some(other) = inputs.first().filter(|other| other.release() != input.release()) {
            let detail = format!(
                "{} is from {}, and {} from {}.",
                other.path.display(),
                other.release(),
                path.display(),
                input.release()
            );
            return Err(unmergeable(detail, "Write one file for each release: a file has one format and one dialect."));
        }
        inputs.push(input);
    }
    inputs.sort_by_key(|input| input.name.file_number());
    let mut logs: Vec<Vec<Input>> = Vec::new();
    for input in inputs {
        let lasts = || logs.iter().filter_map(|log| log.last());
        let beside = lasts().position(|last| input.shares_series(last) && input.path.parent() == last.path.parent());
        let place = beside.or_else(|| lasts().position(|last| input.shares_series(last) && input.succeeds(last)));
        let Some(log) = place.and_then(|place| logs.get_mut(place)) else {
            logs.push(vec![input]);
            continue;
        };
        if let Some(last) = log.last().filter(|last| !input.has_number_after(last)) {
            warnings.push(format!("the files between {} and {} are missing", last.path.display(), input.name.file));
        }
        log.push(input);
    }
    if logs.is_empty() {
        return Err(unmergeable("No input is named.".into(), "Name at least one binlog file."));
    }
    // Of two transactions with one time, that of the older file goes first.
    logs.sort_by_key(|log| log.first().map(|first| first.format.header.seconds));
    Ok(logs)
}

impl Input {
    fn open(path: PathBuf) -> Result<Self, Error> {
        let (mut frames, format) = Frames::open(&path)?;
        let name = Position::new(&frames.name(), 0);
        // A rotate event holds an offset, and a name as long as this file's.
        let rotate_length = FRAME_LENGTH + 8 + name.file.len() as u64 - if format.checksums { 0 } else { 4 };
        frames.seek(frames.length.saturating_sub(rotate_length))?;
        let rotate = frames.peek().ok().flatten().filter(|header| header.kind == kind::ROTATE);
        Ok(Self { path, format, name, rotated: rotate.map(|header| header.seconds) })
    }

    fn release(&self) -> String {
        let server = self.format.server;
        let flavor = if server.is_mariadb() { "MariaDB" } else { "MySQL" };
        format!("{flavor} {}.{}", server.version / 10_000, server.version / 100 % 100)
    }

    fn shares_series(&self, other: &Self) -> bool {
        other.name.file_number().is_some()
            && self.name.series() == other.name.series()
            && self.format.header.server_id == other.format.header.server_id
    }

    fn has_number_after(&self, other: &Self) -> bool {
        self.name.file_number() == other.name.file_number().and_then(|number| number.checked_add(1))
    }

    /// Shards often share a name and an id, so across folders it takes more to be the same log.
    fn succeeds(&self, other: &Self) -> bool {
        self.has_number_after(other) && other.rotated.is_some_and(|at| at.abs_diff(self.format.header.seconds) <= 1)
    }
}

fn unmergeable(detail: String, hint: &str) -> Error {
    Error::new(ErrorCode::BadArgument, "the inputs cannot be merged", detail, hint)
}
