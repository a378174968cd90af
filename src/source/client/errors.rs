//! The driver's errors, by what is to be done about them.

use std::io;
use std::time::Duration;

use mysql_async::{DriverError, Error, IoError, ServerError};

use crate::source::{Endpoint, ErrorClass, SourceError};

pub const DATABASE_DENIED: u16 = 1044;
pub const NO_SUCH_DATABASE: u16 = 1049;
pub const TABLE_DENIED: u16 = 1142;
pub const COLUMN_DENIED: u16 = 1143;
pub const NO_SUCH_TABLE: u16 = 1146;
pub const NO_SUCH_INDEX: u16 = 1176;
pub const LOCK_TIMEOUT: u16 = 1205;
pub const DEADLOCK: u16 = 1213;
pub const GRANT_MISSING: u16 = 1227;
pub const LOCK_NOWAIT: u16 = 3572;

const REACH_HINT: &str = "Check that MySQL runs, and that its host and port can be reached from the Postgres machine.";
const TLS_HINT: &str = "Check sslmode, sslrootcert, sslcert and sslkey. MySQL must offer TLS 1.2 or later, and for \
                        verify_identity its certificate must have the host among its alternative names.";

/// Whether MySQL turned one statement down, and the session goes on.
pub fn is_refusal(error: &SourceError) -> bool {
    error.code.is_some() && matches!(error.class, ErrorClass::Query | ErrorClass::Setup)
}

pub fn has_code(error: &SourceError, codes: &[u16]) -> bool {
    error.code.is_some_and(|code| codes.contains(&code))
}

/// Too many connections, a shutdown, a killed or idle session, or a fault of the network (SQLSTATE class 08).
fn is_passing(error: &ServerError) -> bool {
    matches!(error.code, 1040 | 1041 | 1053 | 1135 | 1203 | 1226 | 1927 | 3032 | 3168 | 3169 | 4031 | 2002..=2013)
        || error.state == "08S01"
}

fn from_server(error: &ServerError, class: ErrorClass, message: String, hint: &str) -> SourceError {
    let detail = format!("MySQL error {} ({}): {}", error.code, error.state, error.message);
    SourceError { code: Some(error.code), ..SourceError::new(class, message, detail, hint) }
}

/// Without the layers of prefixes that the driver adds.
fn cause(error: &Error) -> String {
    match error {
        Error::Io(IoError::Io(error)) => error.to_string(),
        Error::Io(IoError::Tls(error)) => error.to_string(),
        Error::Driver(error) => error.to_string(),
        other => other.to_string(),
    }
}

pub fn is_about_tls(error: &Error) -> bool {
    match error {
        Error::Driver(DriverError::NoClientSslFlagFromServer) => true,
        Error::Io(IoError::Io(error)) => {
            error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>())
                || error.kind() == io::ErrorKind::UnexpectedEof && error.to_string().contains("tls handshake")
        }
        _ => false,
    }
}

fn address(endpoint: &Endpoint) -> String {
    match &endpoint.socket {
        Some(socket) => socket.display().to_string(),
        None if endpoint.host.contains(':') => format!("[{}]:{}", endpoint.host, endpoint.port),
        None => format!("{}:{}", endpoint.host, endpoint.port),
    }
}

pub fn unreachable(endpoint: &Endpoint, detail: String) -> SourceError {
    SourceError::new(
        ErrorClass::Unreachable,
        format!("cannot reach MySQL at {}", address(endpoint)),
        detail,
        REACH_HINT,
    )
}

pub fn at_login(error: &Error, endpoint: &Endpoint) -> SourceError {
    let refused = format!("MySQL at {} refuses the login", address(endpoint));
    match error {
        Error::Server(error) if is_passing(error) => {
            from_server(error, ErrorClass::Unreachable, refused, "MySQL is busy or shutting down. Try again later.")
        }
        Error::Server(error) => {
            let hint = match error.code {
                1129 => "Empty MySQL's host cache, with mysqladmin flush-hosts.",
                1130 => "Create the MySQL user for the address of the Postgres machine.",
                1820 | 1862 => "Give the MySQL user a new password, and put it in the user mapping.",
                3118 | 3955 | 4151 => "Unlock the MySQL user, with ALTER USER … ACCOUNT UNLOCK.",
                3159 => "Set sslmode to required or stricter.",
                _ => "Check the user and the password, and whether the account requires TLS or a client certificate.",
            };
            from_server(error, ErrorClass::Login, refused, hint)
        }
        Error::Io(IoError::Tls(_)) | Error::Driver(DriverError::NoKeyFound) => {
            SourceError::new(ErrorClass::Setup, "a certificate or key cannot be used", cause(error), TLS_HINT)
        }
        _ if is_about_tls(error) => {
            let message = format!("cannot agree on TLS with MySQL at {}", address(endpoint));
            SourceError::new(ErrorClass::Login, message, cause(error), TLS_HINT)
        }
        Error::Driver(
            DriverError::UnknownAuthPlugin { .. }
            | DriverError::MysqlOldPasswordDisabled
            | DriverError::CleartextPluginDisabled,
        ) => {
            let hint = "Let the MySQL user log in with caching_sha2_password or mysql_native_password.";
            SourceError::new(ErrorClass::Login, refused, cause(error), hint)
        }
        _ => unreachable(endpoint, cause(error)),
    }
}

pub fn in_query(error: &Error) -> SourceError {
    let lost = "lost the connection to MySQL";
    let Error::Server(error) = error else {
        return SourceError::new(ErrorClass::Unreachable, lost, cause(error), REACH_HINT);
    };
    if is_passing(error) {
        return from_server(error, ErrorClass::Unreachable, lost.into(), REACH_HINT);
    }
    let (class, hint) = match error.code {
        1820 => (ErrorClass::Login, "Give the MySQL user a new password, and put it in the user mapping."),
        GRANT_MISSING => (ErrorClass::Setup, "GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* to the user."),
        DATABASE_DENIED | TABLE_DENIED | COLUMN_DENIED => {
            (ErrorClass::Query, "GRANT SELECT on the table to the MySQL user, or exclude the table.")
        }
        LOCK_TIMEOUT | DEADLOCK => (ErrorClass::Query, "Look in MySQL for a long transaction or DDL on the table."),
        NO_SUCH_DATABASE | NO_SUCH_TABLE | 1054 | 1412 => {
            (ErrorClass::Query, "The table was dropped or altered. Capture follows once it reaches that statement.")
        }
        _ => (ErrorClass::Query, "MySQL's error log may say more."),
    };
    from_server(error, class, "MySQL refused a query".into(), hint)
}

pub fn silent(patience: Duration) -> SourceError {
    let detail = format!("Nothing came for {} seconds.", patience.as_secs());
    SourceError::new(ErrorClass::Unreachable, "MySQL does not answer", detail, REACH_HINT)
}

pub fn closed() -> SourceError {
    SourceError::new(ErrorClass::Unreachable, "lost the connection to MySQL", "An earlier error closed it.", REACH_HINT)
}

pub fn unexpected(question: &str) -> SourceError {
    let hint = "Connect to a MySQL or MariaDB server itself, not through a proxy.";
    let detail = format!("The answer for {question} is not one that MySQL gives.");
    SourceError::new(ErrorClass::Setup, "the server is not understood", detail, hint)
}
