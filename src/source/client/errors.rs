//! The driver's own errors, by what is to be done about them.

use std::time::Duration;

use mysql_async::{DriverError, Error, IoError};

use crate::source::denial::{self, LOST, PLUGIN_HINT, REACH_HINT};
use crate::source::{Endpoint, ErrorClass, SourceError};

/// Without the layers of prefixes that the driver adds.
fn cause(error: &Error) -> String {
    match error {
        Error::Io(IoError::Io(error)) => error.to_string(),
        Error::Driver(error) => error.to_string(),
        other => other.to_string(),
    }
}

pub fn unreachable(endpoint: &Endpoint, detail: String) -> SourceError {
    SourceError::new(
        ErrorClass::Unreachable,
        format!("cannot reach MySQL at {}", endpoint.address()),
        detail,
        REACH_HINT,
    )
}

pub fn at_login(error: &Error, endpoint: &Endpoint) -> SourceError {
    match error {
        Error::Server(error) => denial::at_login(error, endpoint),
        Error::Driver(DriverError::CleartextPluginDisabled) => denial::cleartext_refused(),
        Error::Driver(DriverError::UnknownAuthPlugin { .. } | DriverError::MysqlOldPasswordDisabled) => {
            SourceError::new(ErrorClass::Login, denial::login_refused(endpoint), cause(error), PLUGIN_HINT)
        }
        _ => unreachable(endpoint, cause(error)),
    }
}

pub fn in_query(error: &Error) -> SourceError {
    match error {
        Error::Server(error) => denial::in_query(error),
        _ => SourceError::new(ErrorClass::Unreachable, LOST, cause(error), REACH_HINT),
    }
}

pub fn silent(patience: Duration) -> SourceError {
    let detail = format!("Nothing came for {} seconds.", patience.as_secs());
    SourceError::new(ErrorClass::Unreachable, "MySQL does not answer", detail, REACH_HINT)
}

pub fn closed() -> SourceError {
    SourceError::new(ErrorClass::Unreachable, LOST, "An earlier error closed it.", REACH_HINT)
}

pub fn unexpected(question: &str) -> SourceError {
    let hint = "Connect to a MySQL or MariaDB server itself, not through a proxy.";
    let detail = format!("The answer for {question} is not one that MySQL gives.");
    SourceError::new(ErrorClass::Setup, "the server is not understood", detail, hint)
}
