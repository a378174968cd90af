//! Binlog files as a table, and writing new ones.

use std::ffi::CStr;
use std::time::Duration;

use connector::files::{self, EventRow, Events, WriteRequest};
use connector::pipeline::contained;
use crossbeam_channel::{RecvTimeoutError, bounded};
use model::error::{Error, ErrorCode, Result};
use model::pattern::Filter;
use model::position::Time;

use crate::errand as blocking;
use crate::errand::BlockingTask;
use crate::fault::Reportable;
use crate::ffi::call::{Reply, export};
use crate::ffi::datum::Cell;
use crate::ffi::{catalog, process};

export!(binlog_events(path), write_binlog(output, inputs, include, exclude, skip_statements, since, until));

const PAGE_ROWS: usize = 256;
const PAGE_BYTES: usize = 1 << 20;

fn require(role: &CStr) -> Result<()> {
    let hint = format!("Ask for membership in {}.", role.to_string_lossy());
    let denied = || {
        Error::new(
            ErrorCode::Forbidden,
            "permission denied for files on the Postgres server",
            "Binlog files hold every row.",
            hint,
        )
    };
    catalog::has_role(role).then_some(()).ok_or_else(denied)
}

fn warn(warning: String) {
    Error::new(ErrorCode::Damaged, warning, "", "").warn();
}

enum Page {
    Rows(Vec<EventRow>),
    End(Option<String>),
}

/// The file is read on a thread, a few pages ahead.
fn binlog_events(path: String) -> Result<Reply> {
    require(c"pg_read_server_files")?;
    let (path, (pages, read)) = (path, bounded(4));
    let reader = BlockingTask::default();
    reader.spawn(move |cancel| {
        let read = contained(|| {
            let mut events = Events::open(&path)?;
            events.cancel = cancel.clone();
            let (mut page, mut bytes) = (Vec::new(), 0);
            for event in events.by_ref() {
                let event = event?;
                bytes += event.statement.as_ref().map_or(0, String::len);
                page.push(event);
                if page.len() == PAGE_ROWS || bytes > PAGE_BYTES {
                    _ = pages.send(Ok(Page::Rows(std::mem::take(&mut page))));
                    bytes = 0;
                    cancel.check()?;
                }
            }
            _ = pages.send(Ok(Page::Rows(page)));
            Ok(Page::End(events.warning()))
        });
        _ = pages.send(read);
    })?;
    let mut page = Vec::new().into_iter();
    let mut next = move || loop {
        let _reading = &reader;
        if let Some(event) = page.next() {
            return Ok(Some(row(event)));
        }
        match read.recv_timeout(Duration::from_millis(20)) {
            Ok(found) => match found? {
                Page::Rows(rows) => page = rows.into_iter(),
                Page::End(warning) => warning.into_iter().for_each(warn),
            },
            Err(RecvTimeoutError::Timeout) => process::check_interrupts(),
            Err(RecvTimeoutError::Disconnected) => return Ok(None),
        }
    };
    Ok(Reply::Rows(Box::new(std::iter::from_fn(move || next().transpose()))))
}

fn row(event: EventRow) -> Vec<Cell<'static>> {
    let [gtid, table_name, statement] =
        [event.gtid, event.table_name, event.statement].map(|text| Cell::optional(text, Cell::text));
    let [pos, end_pos, server_id] =
        [event.pos, event.end_pos, event.server_id.into()].map(|number| Cell::BigInt(number as i64));
    let rows = Cell::optional(event.rows, |rows| Cell::BigInt(rows as i64));
    vec![pos, end_pos, Cell::Time(event.at), Cell::text(event.event_type), server_id, gtid, table_name, statement, rows]
}

fn write_binlog(
    output: String,
    inputs: Vec<String>,
    include: Option<Vec<String>>,
    exclude: Option<Vec<String>>,
    skip_statements: Option<Vec<String>>,
    since: Option<Time>,
    until: Option<Time>,
) -> Result<Reply> {
    require(c"pg_read_server_files")?;
    require(c"pg_write_server_files")?;
    let filter = Filter::new(&include.unwrap_or_default(), &exclude.unwrap_or_default(), &[]).map_err(|why| {
        Error::new(ErrorCode::BadArgument, "invalid pattern", why, "Write db.table, with * as a wildcard.")
    })?;
    let request = WriteRequest {
        output: output.into(),
        inputs: inputs.into_iter().map(Into::into).collect(),
        filter,
        skip_statements: skip_statements.unwrap_or_default(),
        since,
        until,
    };
    let written = blocking::run(move |cancel| files::write_binlog(&request, cancel))?;
    written.warnings.into_iter().for_each(warn);
    Ok(Reply::Value(Cell::BigInt(written.transactions as i64)))
}
