//! Opens sources for reading.

use std::rc::Rc;

use engine::history::{Direction, SourceId};
use engine::query::Source;
use model::error::{Error, ErrorCode, Result};

use super::columns::{live, source};
use super::history::{PostgresHistory, read_state};
pub use super::layouts::current_layouts;
use crate::caller::PostgresCaller;
use crate::ffi::datum::Cell;
use crate::ffi::process;
use crate::ffi::scan::{Compare, Scan, Tuple, Visibility};

pub fn open(id: SourceId) -> Result<Source> {
    Source::open(id, Rc::new(PostgresHistory::new(id)), Rc::new(PostgresCaller))
}

/// All sources, in the order of their names.
pub fn all() -> Vec<Source> {
    let mut scan = Scan::open("source_name_key", Visibility::Fresh);
    scan.seek(&[], &[(Compare::AtLeast, Cell::text(""))]);
    scan.rows(Direction::Forward, read_source).collect()
}

fn read_source(row: &Tuple<'_>) -> Source {
    let id = SourceId(row.int(source::ID));
    let history = Rc::new(PostgresHistory::new(id));
    Source { id, state: Rc::new(read_state(row)), history, caller: Rc::new(PostgresCaller) }
}

/// The source with this name, or with no name, the only one.
pub fn named(name: Option<&str>) -> Result<Source> {
    let found = match name {
        Some(name) => {
            let mut scan = Scan::open("source_name_key", Visibility::Fresh);
            scan.seek(&[Cell::text(name)], &[]).next(Direction::Forward).map(|row| read_source(&row))
        }
        None => <[Source; 1]>::try_from(all()).ok().map(|[only]| only),
    };
    found.ok_or_else(|| not_found(name, &all()))
}

fn not_found(name: Option<&str>, all: &[Source]) -> Error {
    const NO_SOURCES: &str = "There are no sources.";
    let names = Vec::from_iter(all.iter().map(Source::name)).join(", ");
    match name {
        None if all.is_empty() => {
            Error::new(ErrorCode::NoObject, "there is no source", NO_SOURCES, "Add one with mysql_cdc.add_source().")
        }
        None => {
            let hint = "Name one with source => '…'.";
            Error::new(ErrorCode::BadArgument, "there are several sources", format!("The sources are {names}."), hint)
        }
        Some(name) => {
            let detail = if all.is_empty() { NO_SOURCES.to_owned() } else { format!("The sources are {names}.") };
            let hint = "Add it with mysql_cdc.add_source(), or start its server with mysql_cdc.start().";
            Error::new(ErrorCode::NoObject, format!("source \"{name}\" does not exist"), detail, hint)
        }
    }
}

/// Whether a source or sink was started in this very database, and not in one that this is a copy of.
pub fn is_live(id: i32) -> bool {
    let mut scan = Scan::open("live_pkey", Visibility::Fresh);
    let row = scan.seek(&[Cell::Int(id)], &[]).next(Direction::Forward);
    row.is_some_and(|row| row.int(live::DATABASE) as u32 == process::database())
}
