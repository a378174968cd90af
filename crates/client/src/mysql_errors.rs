//! The errors that MySQL itself sends, on either kind of connection, by what is to be done about them.

use std::ops::RangeInclusive;

use binlog::events::DAMAGE_HINT;
use model::error::{Error, ErrorCode};
use mysql_async::ServerError;

use crate::endpoint::Endpoint;

pub const UNREADABLE_FOLDER: u16 = 1018;
pub const DATABASE_DENIED: u16 = 1044;
const ACCESS_DENIED: u16 = 1045;
pub const NO_SUCH_DATABASE: u16 = 1049;
const NO_SUCH_COLUMN: u16 = 1054;
const HOST_BLOCKED: u16 = 1129;
const HOST_NOT_ALLOWED: u16 = 1130;
pub const TABLE_DENIED: u16 = 1142;
pub const COLUMN_DENIED: u16 = 1143;
pub const NO_SUCH_TABLE: u16 = 1146;
pub const NO_SUCH_INDEX: u16 = 1176;
const TOO_MANY_USER_CONNECTIONS: u16 = 1203;
const LOCK_TIMEOUT: u16 = 1205;
const DEADLOCK: u16 = 1213;
const USER_LIMIT_REACHED: u16 = 1226;
pub const GRANT_MISSING: u16 = 1227;
/// This is the sender's one error, for a purged file, a damaged one, and on MySQL an evicted reader too.
const CANNOT_SEND_LOG: u16 = 1236;
pub const READ_ONLY: u16 = 1290;
pub const INTERRUPTED: u16 = 1317;
pub const NO_BINLOG: u16 = 1381;
const TABLE_DEFINITION_CHANGED: u16 = 1412;
const PASSWORD_EXPIRED: u16 = 1820;
const PASSWORD_EXPIRED_AT_LOGIN: u16 = 1862;
const MYSQL_ACCOUNT_LOCKED: u16 = 3118;
const TLS_REQUIRED: u16 = 3159;
const LOCK_NOWAIT: u16 = 3572;
const LOCKED_AFTER_FAILED_LOGINS: u16 = 3955;
const MARIADB_SAME_SERVER_ID: u16 = 4052;
const MARIADB_ACCOUNT_LOCKED: u16 = 4151;

/// These errors mean that the server has too many connections, or lacks memory or threads for another.
const BUSY: &[u16] = &[1040, 1041, 1135, TOO_MANY_USER_CONNECTIONS, USER_LIMIT_REACHED];
/// These errors mean that the server is shutting down, offline or not yet available.
const UNAVAILABLE: &[u16] = &[1053, 3032, 3168];
/// These errors mean that the session was killed, or was idle for too long.
const SESSION_ENDED: &[u16] = &[1927, 3169, 4031];
/// These errors mean that a statement did not get a lock.
const LOCK_FAILED: &[u16] = &[LOCK_TIMEOUT, DEADLOCK, LOCK_NOWAIT];
/// A client library has these numbers for a failed connection, and a proxy may pass them on.
const CONNECTION_FAILED: RangeInclusive<u16> = 2002..=2013;
const NETWORK_FAULT_SQLSTATE: &str = "08S01";

pub const LOST: &str = "lost the connection to MySQL";
const REACH_HINT: &str = "Check that MySQL runs, and that its host and port can be reached from the Postgres machine.";
pub const LOG_BIN_HINT: &str = "Set log_bin and server_id in MySQL's configuration, and restart MySQL.";
pub const PLUGIN_HINT: &str = "Let the MySQL user log in with caching_sha2_password, mysql_native_password or ed25519.";
/// A source has connections for the stream and its watch, the probe, a copy and its lock, and a question to the
/// catalogue and its scan of the log.
pub const CONNECTIONS_NEEDED: u64 = 7;
const PASSWORD_HINT: &str =
    "Give the MySQL user a new password, and set it in the user mapping with mysql_cdc.alter_source().";

/// Tells whether MySQL turned one statement down, and the session goes on.
pub fn is_refusal(error: &Error) -> bool {
    error.mysql_code.is_some() && matches!(error.code, ErrorCode::Query | ErrorCode::BadArgument)
}

pub fn has_code(error: &Error, codes: &[u16]) -> bool {
    error.mysql_code.is_some_and(|code| codes.contains(&code))
}

/// Tells whether the statement failed over a lock that another session holds.
pub fn met_lock(error: &Error) -> bool {
    has_code(error, LOCK_FAILED)
}

/// Tells whether a later attempt may well succeed.
fn is_passing(error: &ServerError) -> bool {
    BUSY.contains(&error.code)
        || UNAVAILABLE.contains(&error.code)
        || SESSION_ENDED.contains(&error.code)
        || CONNECTION_FAILED.contains(&error.code)
        || error.state == NETWORK_FAULT_SQLSTATE
}

/// Makes an error whose detail is MySQL's own.
fn quoting(error: &ServerError, code: ErrorCode, message: &str, hint: &str) -> Error {
    let detail = format!("MySQL error {} ({}): {}", error.code, error.state, error.message);
    Error { mysql_code: Some(error.code), ..Error::new(code, message, detail, hint) }
}

pub fn network_failure(message: impl Into<String>, detail: impl Into<String>) -> Error {
    Error::new(ErrorCode::Unreachable, message, detail, REACH_HINT)
}

pub fn cannot_log_in(detail: impl Into<String>, hint: &str) -> Error {
    Error::new(ErrorCode::Login, "cannot log in to MySQL", detail, hint)
}

pub fn login_refused(endpoint: &Endpoint) -> String {
    format!("MySQL at {} refuses the login", endpoint.address())
}

pub fn no_binlog() -> Error {
    let error = Error::new(ErrorCode::BadArgument, "MySQL writes no binlog", "log_bin is OFF.", LOG_BIN_HINT);
    Error { mysql_code: Some(NO_BINLOG), ..error }
}

pub fn cleartext_refused() -> Error {
    let detail = "The MySQL account's authentication plugin needs the password in clear text, and the connection is \
        not encrypted.";
    cannot_log_in(
        detail,
        "Set the option sslmode to required, or connect through a Unix socket with the option socket.",
    )
}

pub fn connections_hint() -> String {
    format!(
        "A source needs up to {CONNECTIONS_NEEDED} connections at once. Raise the MySQL user's MAX_USER_CONNECTIONS."
    )
}

/// MySQL does not send transactions without GTIDs while `gtid_mode` is ON, nor those with one while it is OFF.
pub fn is_other_gtid_mode(error: &Error) -> bool {
    error.mysql_code == Some(CANNOT_SEND_LOG) && blames_gtid_mode(&error.detail)
}

fn blames_gtid_mode(text: &str) -> bool {
    // Some builds of MySQL 5.7 lose the text of this one cause, and send only the positions that follow it.
    let names_no_cause = text.starts_with("; the first event") || text.contains("): ; the first event");
    text.contains("GTID_MODE") || names_no_cause
}

/// Tells whether the binlog file that was being sent ends within an event.
pub fn is_torn(error: &Error) -> bool {
    error.mysql_code == Some(CANNOT_SEND_LOG) && error.detail.contains("truncated")
}

/// Explains an error with which MySQL refused a login.
pub fn at_login(error: &ServerError, endpoint: &Endpoint) -> Error {
    let connections = connections_hint();
    let hint = match error.code {
        TOO_MANY_USER_CONNECTIONS | USER_LIMIT_REACHED => &connections,
        _ if is_passing(error) => "MySQL is busy or shutting down. Try again later.",
        HOST_BLOCKED => "Empty MySQL's host cache, with mysqladmin flush-hosts.",
        HOST_NOT_ALLOWED => "Create the MySQL user for the address of the Postgres machine.",
        PASSWORD_EXPIRED | PASSWORD_EXPIRED_AT_LOGIN => PASSWORD_HINT,
        MYSQL_ACCOUNT_LOCKED | MARIADB_ACCOUNT_LOCKED | LOCKED_AFTER_FAILED_LOGINS => {
            "Unlock the MySQL user, with ALTER USER … ACCOUNT UNLOCK."
        }
        TLS_REQUIRED => "MySQL requires TLS. Set the option sslmode to required, verify_ca or verify_identity.",
        _ => "Check the user and the password, and whether the account requires TLS or a client certificate.",
    };
    let code = if is_passing(error) { ErrorCode::Unreachable } else { ErrorCode::Login };
    quoting(error, code, &login_refused(endpoint), hint)
}

/// Explains an error with which MySQL answered a query.
pub fn in_query(error: &ServerError) -> Error {
    let (code, hint) = match error.code {
        _ if is_passing(error) => return quoting(error, ErrorCode::Unreachable, LOST, REACH_HINT),
        PASSWORD_EXPIRED => (ErrorCode::Login, PASSWORD_HINT),
        GRANT_MISSING => {
            (ErrorCode::BadArgument, "GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* to the MySQL user.")
        }
        DATABASE_DENIED | TABLE_DENIED | COLUMN_DENIED => {
            (ErrorCode::Query, "GRANT SELECT on the table to the MySQL user, or exclude the table.")
        }
        code if LOCK_FAILED.contains(&code) => (
            ErrorCode::Query,
            "A long transaction or DDL may hold a lock on the table. Find it with SHOW PROCESSLIST in MySQL.",
        ),
        NO_SUCH_DATABASE | NO_SUCH_TABLE | NO_SUCH_COLUMN | TABLE_DEFINITION_CHANGED => {
            (ErrorCode::Query, "The table was dropped or altered. Capture follows once it reaches that statement.")
        }
        _ => (ErrorCode::Query, "MySQL's error log may say more."),
    };
    quoting(error, code, "MySQL refused a query", hint)
}

/// Explains an error with which MySQL answered a command about the binlog, which needs `grant`.
pub fn in_log(error: &ServerError, grant: &str) -> Error {
    let says = |words: &[&str]| words.iter().any(|word| error.message.contains(word));
    match error.code {
        // Some versions refuse the log as they refuse a password.
        ACCESS_DENIED | GRANT_MISSING => {
            let hint = format!("In MySQL, GRANT {grant} ON *.* to the user that the source logs in as.");
            quoting(error, ErrorCode::BadArgument, &format!("the MySQL user lacks the {grant} grant"), &hint)
        }
        PASSWORD_EXPIRED => in_query(error),
        NO_BINLOG => no_binlog(),
        CANNOT_SEND_LOG if blames_gtid_mode(&error.message) => {
            let message = "MySQL does not send what it logged before gtid_mode was changed";
            let hint =
                "Set start_at to a moment after that change, or read copies of the binlog files with a file:// URL.";
            quoting(error, ErrorCode::BadArgument, message, hint)
        }
        CANNOT_SEND_LOG | MARIADB_SAME_SERVER_ID if says(&["same server"]) => {
            let hint = "Give each replica and each source a server_id of its own.";
            quoting(error, ErrorCode::Unreachable, "another reader uses the same server_id", hint)
        }
        CANNOT_SEND_LOG if says(&["bogus", "truncated", "crc", "checksum", "corrupt", "exceeded", "too big"]) => {
            quoting(error, ErrorCode::Damaged, "MySQL cannot read its binlog", DAMAGE_HINT)
        }
        CANNOT_SEND_LOG => {
            let hint =
                "Capture reconnects by itself. If the binlog was purged or reset, the next attempt reports that.";
            quoting(error, ErrorCode::Unreachable, "MySQL stopped sending its binlog", hint)
        }
        _ => quoting(error, ErrorCode::Unreachable, LOST, REACH_HINT),
    }
}
