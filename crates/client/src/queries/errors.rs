//! The driver's own errors, by what is to be done about them.

use std::time::Duration;

use model::error::{Error, ErrorCode};
use mysql_async::{DriverError, IoError};

use crate::Endpoint;
use crate::denial::{self, LOST, PLUGIN_HINT, REACH_HINT};

/// Without the layers of prefixes that the driver adds.
fn cause(error: &mysql_async::Error) -> String {
    match error {
        mysql_async::Error::Io(IoError::Io(error)) => error.to_string(),
        mysql_async::Error::Driver(error) => error.to_string(),
        other => other.to_string(),
    }
}

pub fn unreachable(endpoint: &Endpoint, detail: String) -> Error {
    Error::new(ErrorCode::Unreachable, format!("cannot reach MySQL at {}", endpoint.address()), detail, REACH_HINT)
}

pub fn at_login(error: &mysql_async::Error, endpoint: &Endpoint) -> Error {
    match error {
        mysql_async::Error::Server(error) => denial::at_login(error, endpoint),
        mysql_async::Error::Driver(DriverError::CleartextPluginDisabled) => denial::cleartext_refused(),
        mysql_async::Error::Driver(DriverError::UnknownAuthPlugin { .. } | DriverError::MysqlOldPasswordDisabled) => {
            Error::new(ErrorCode::Login, denial::login_refused(endpoint), cause(error), PLUGIN_HINT)
        }
        _ => unreachable(endpoint, cause(error)),
    }
}

pub fn in_query(error: &mysql_async::Error) -> Error {
    match error {
        mysql_async::Error::Server(error) => denial::in_query(error),
        _ => Error::new(ErrorCode::Unreachable, LOST, cause(error), REACH_HINT),
    }
}

pub fn silent(patience: Duration) -> Error {
    let detail = format!("Nothing came for {} seconds.", patience.as_secs());
    Error::new(ErrorCode::Unreachable, "MySQL does not answer", detail, REACH_HINT)
}

pub fn closed() -> Error {
    Error::new(ErrorCode::Unreachable, LOST, "An earlier error closed it.", REACH_HINT)
}

pub fn unexpected(question: &str) -> Error {
    let hint = "Connect to a MySQL or MariaDB server itself, not through a proxy.";
    let detail = format!("The answer for {question} is not one that MySQL gives.");
    Error::new(ErrorCode::BadArgument, "the server is not understood", detail, hint)
}
