//! The errors that MySQL itself sends, on either kind of connection, by what is to be done about them.

use mysql_async::ServerError;

use super::{Endpoint, ErrorClass, SourceError};

pub const UNREADABLE_FOLDER: u16 = 1018;
pub const DATABASE_DENIED: u16 = 1044;
const ACCESS_DENIED: u16 = 1045;
pub const NO_SUCH_DATABASE: u16 = 1049;
pub const TABLE_DENIED: u16 = 1142;
pub const COLUMN_DENIED: u16 = 1143;
pub const NO_SUCH_TABLE: u16 = 1146;
pub const NO_SUCH_INDEX: u16 = 1176;
pub const LOCK_TIMEOUT: u16 = 1205;
pub const DEADLOCK: u16 = 1213;
pub const GRANT_MISSING: u16 = 1227;
/// The sender's one error, for a purged file, a damaged one, and on MySQL an evicted reader too.
const CANNOT_SEND_LOG: u16 = 1236;
pub const NO_BINLOG: u16 = 1381;
const PASSWORD_EXPIRED: u16 = 1820;
pub const LOCK_NOWAIT: u16 = 3572;

pub const LOST: &str = "lost the connection to MySQL";
pub const REACH_HINT: &str =
    "Check that MySQL runs, and that its host and port can be reached from the Postgres machine.";
pub const LOG_BIN_HINT: &str = "Put log_bin and a server_id in MySQL's configuration, and restart it.";
pub const DAMAGE_HINT: &str = "Check the file with mysqlbinlog, and the disk that holds it.";
pub const PLUGIN_HINT: &str = "Let the MySQL user log in with caching_sha2_password, mysql_native_password or ed25519.";
/// The stream and its watch, the probe, a copy and its lock, a question to the catalogue and its scan of the log.
pub const CONNECTIONS_NEEDED: u64 = 7;
const PASSWORD_HINT: &str = "Give the MySQL user a new password, and put it in the user mapping.";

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

fn quoting(error: &ServerError, class: ErrorClass, message: &str, hint: &str) -> SourceError {
    let detail = format!("MySQL error {} ({}): {}", error.code, error.state, error.message);
    SourceError { code: Some(error.code), ..SourceError::new(class, message, detail, hint) }
}

pub fn login_refused(endpoint: &Endpoint) -> String {
    format!("MySQL at {} refuses the login", endpoint.address())
}

pub fn no_binlog() -> SourceError {
    let error = SourceError::new(ErrorClass::Setup, "MySQL writes no binlog", "log_bin is OFF.", LOG_BIN_HINT);
    SourceError { code: Some(NO_BINLOG), ..error }
}

pub fn cleartext_refused() -> SourceError {
    let detail = "The account's plugin wants the password itself, and the connection is not encrypted.";
    SourceError::new(ErrorClass::Login, "cannot log in to MySQL", detail, "Connect with TLS, or through a socket.")
}

pub fn connections_hint() -> String {
    format!(
        "A source needs up to {CONNECTIONS_NEEDED} connections at once. Raise the MySQL user's MAX_USER_CONNECTIONS."
    )
}

/// MySQL does not send transactions without GTIDs while `gtid_mode` is ON, nor those with one while it is OFF.
pub fn is_other_gtid_mode(error: &SourceError) -> bool {
    // Some builds of MySQL 5.7 lose the text of this one cause, and send only the positions that follow it.
    let names_no_cause = error.detail.contains("): ; the first event");
    error.code == Some(CANNOT_SEND_LOG) && (error.detail.contains("GTID_MODE") || names_no_cause)
}

/// The file ends within an event.
pub fn is_torn(error: &SourceError) -> bool {
    error.code == Some(CANNOT_SEND_LOG) && error.detail.contains("truncated")
}

pub fn at_login(error: &ServerError, endpoint: &Endpoint) -> SourceError {
    let connections = connections_hint();
    let hint = match error.code {
        1203 | 1226 => &connections,
        _ if is_passing(error) => "MySQL is busy or shutting down. Try again later.",
        1129 => "Empty MySQL's host cache, with mysqladmin flush-hosts.",
        1130 => "Create the MySQL user for the address of the Postgres machine.",
        PASSWORD_EXPIRED | 1862 => PASSWORD_HINT,
        3118 | 3955 | 4151 => "Unlock the MySQL user, with ALTER USER … ACCOUNT UNLOCK.",
        3159 => "Set sslmode to required or stricter.",
        _ => "Check the user and the password, and whether the account requires TLS or a client certificate.",
    };
    let class = if is_passing(error) { ErrorClass::Unreachable } else { ErrorClass::Login };
    quoting(error, class, &login_refused(endpoint), hint)
}

pub fn in_query(error: &ServerError) -> SourceError {
    let (class, hint) = match error.code {
        _ if is_passing(error) => return quoting(error, ErrorClass::Unreachable, LOST, REACH_HINT),
        PASSWORD_EXPIRED => (ErrorClass::Login, PASSWORD_HINT),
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
    quoting(error, class, "MySQL refused a query", hint)
}

/// In a command about the binlog, which needs `grant`.
pub fn in_log(error: &ServerError, grant: &str) -> SourceError {
    let says = |words: &[&str]| words.iter().any(|word| error.message.contains(word));
    match error.code {
        // Some versions refuse the log as they refuse a password.
        ACCESS_DENIED | GRANT_MISSING => {
            let hint = format!("Run on MySQL: GRANT {grant} ON *.* TO this user.");
            quoting(error, ErrorClass::Setup, &format!("the MySQL user lacks the {grant} grant"), &hint)
        }
        PASSWORD_EXPIRED => in_query(error),
        NO_BINLOG => no_binlog(),
        CANNOT_SEND_LOG if says(&["GTID_MODE"]) => {
            let message = "MySQL does not send what it logged before gtid_mode was changed";
            quoting(error, ErrorClass::Setup, message, "Start after that change, or read the files with a file source.")
        }
        CANNOT_SEND_LOG | 4052 if says(&["same server"]) => {
            let hint = "Give each replica and each source a server_id of its own.";
            quoting(error, ErrorClass::Unreachable, "another reader uses the same server_id", hint)
        }
        CANNOT_SEND_LOG if says(&["bogus", "truncated", "crc", "checksum", "corrupt", "exceeded", "too big"]) => {
            quoting(error, ErrorClass::Damaged, "MySQL cannot read its binlog", DAMAGE_HINT)
        }
        CANNOT_SEND_LOG => {
            let hint = "If the binlog was purged or reset, the next attempt will say so.";
            quoting(error, ErrorClass::Unreachable, "MySQL stopped sending its binlog", hint)
        }
        _ => quoting(error, ErrorClass::Unreachable, LOST, REACH_HINT),
    }
}
