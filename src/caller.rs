//! The Postgres session of the user who asks, as the engine needs it.

use std::path::PathBuf;
use std::time::Duration;

use engine::query::{Caller, FixedMoment};
use model::error::{Error, Result};
use model::position::Time;

use crate::fault::Reportable;
use crate::ffi::call::{Argument, RawArgument};
use crate::ffi::{datum, process, settings};

pub struct PostgresCaller;

impl Caller for PostgresCaller {
    fn wants_exact(&self) -> bool {
        settings::exact()
    }

    fn wait_limit(&self) -> Duration {
        settings::wait()
    }

    fn warn(&self, warning: Error) {
        warning.warn();
    }

    fn show_time(&self, time: Time) -> String {
        datum::show_time(time)
    }

    fn parse_time(&self, text: &str) -> Option<Time> {
        datum::parse_time(text)
    }

    fn parse_ago(&self, text: &str) -> Option<Time> {
        datum::parse_ago(text)
    }

    fn temporary_folder(&self) -> PathBuf {
        process::temporary_folder()
    }
}

pub fn parse_moment(text: &str) -> Result<FixedMoment> {
    FixedMoment::parse(text, &PostgresCaller)
}

impl Argument for FixedMoment {
    fn read(argument: &RawArgument) -> Result<Self> {
        parse_moment(&String::read(argument)?)
    }
}
