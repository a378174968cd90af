//! The functions that `sql/` declares. Each reads its arguments, and leaves the work to the modules below.

mod altering;
mod delivering;
mod erasing;
mod files;
mod options;
mod querying;
mod reading;
mod setup;
mod verifying;
mod waiting;

use super::errand::Errand;
use super::fault::Result;
use super::ffi::call::{Call, required};
use super::read::moment::Target;
use super::store::meta::Source;
use crate::source::{Cancel, SourceError};

fn source(call: &Call, index: usize) -> Result<Source> {
    Source::named(call.text(index).as_deref())
}

fn target(call: &Call, index: usize, name: &str) -> Result<Target> {
    Target::parse(&required(call.text(index), name)?)
}

fn aside<T: Send + 'static>(
    work: impl FnOnce(&Cancel) -> std::result::Result<T, SourceError> + Send + 'static,
) -> Result<T> {
    Ok(Errand::default().run(work, || ())?)
}
