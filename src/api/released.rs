//! The functions that only an older version's SQL declares. A dump of that version is restored under its SQL and then
//! updated, and Postgres creates no function whose symbol it cannot find.

use model::error::Result;

use crate::ffi::call::{Reply, export};
use crate::ffi::catalog;

export!(resolve(), redactions());

fn resolve() -> Result<Reply> {
    Err(catalog::version_mismatch("0.1.0"))
}

fn redactions() -> Result<Reply> {
    Err(catalog::version_mismatch("0.1.0"))
}
