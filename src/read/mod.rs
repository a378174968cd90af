//! Answers from the history: exact, or a refusal that says why not.
//!
//! Readers fetch a page at a time and hold nothing of Postgres's in between, so a result can be abandoned anywhere.

pub mod diff;
pub mod feed;
pub mod key;
pub mod lookalike;
pub mod moment;
pub mod names;
mod references;
pub mod rows;
pub mod script;
pub mod story;
pub mod table;

use model::error::{Error, ErrorCode, Result};

use super::ffi::settings;
use crate::fault::Reportable;

/// With `mysql_cdc.exact = off`, a refusal is only a warning.
fn refuse(fault: Error) -> Result<()> {
    if settings::exact() || fault.code != ErrorCode::Refused {
        return Err(fault);
    }
    Error { message: format!("the answer may not be exact: {}", fault.message), ..fault }.warn();
    Ok(())
}

/// The size of the next page: small at first, so that `LIMIT` is quick.
struct PageSize(usize);

impl PageSize {
    const BYTES: usize = 1 << 20;

    fn new() -> Self {
        Self(4)
    }

    fn grow(&mut self) -> usize {
        self.0 = (4 * self.0).min(2048);
        self.0
    }
}
