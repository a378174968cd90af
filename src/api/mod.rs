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

use client::Cancel;
use model::error::{Error, Result};

use super::errand::BlockingTask;
use super::ffi::call::{Call, required};
use super::read::moment::FixedMoment;
use super::storage::meta::Source;

fn source(call: &Call, index: usize) -> Result<Source> {
    Source::named(call.text(index).as_deref())
}

fn target(call: &Call, index: usize, name: &str) -> Result<FixedMoment> {
    FixedMoment::parse(&required(call.text(index), name)?)
}

fn aside<T: Send + 'static>(work: impl FnOnce(&Cancel) -> std::result::Result<T, Error> + Send + 'static) -> Result<T> {
    BlockingTask::default().run(work, || ())
}
