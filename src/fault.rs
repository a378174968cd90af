//! Reports errors and warnings to Postgres.

use model::error::{Error, ErrorCode};
use pgrx::PgLogLevel;
use pgrx::PgSqlErrorCode::{self, *};
use pgrx::pg_sys::panic::ErrorReport;

/// This stands in our reports where Postgres's own name a C function.
pub const REPORTER: &str = "mysql_cdc";

fn sqlstate(code: ErrorCode) -> PgSqlErrorCode {
    match code {
        ErrorCode::Refused | ErrorCode::Gap => ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        ErrorCode::NoTable => ERRCODE_UNDEFINED_TABLE,
        ErrorCode::NoColumn => ERRCODE_UNDEFINED_COLUMN,
        ErrorCode::NoObject => ERRCODE_UNDEFINED_OBJECT,
        ErrorCode::Duplicate => ERRCODE_DUPLICATE_OBJECT,
        ErrorCode::BadArgument | ErrorCode::Query => ERRCODE_INVALID_PARAMETER_VALUE,
        ErrorCode::Unreachable | ErrorCode::Login => ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION,
        ErrorCode::TimedOut | ErrorCode::Cancelled => ERRCODE_QUERY_CANCELED,
        ErrorCode::Forbidden => ERRCODE_INSUFFICIENT_PRIVILEGE,
        ErrorCode::Damaged => ERRCODE_DATA_CORRUPTED,
        ErrorCode::TooLarge => ERRCODE_PROGRAM_LIMIT_EXCEEDED,
    }
}

pub trait Reportable {
    /// Ends the statement with the error.
    fn raise(self) -> !;
    fn warn(self);
}

impl Reportable for Error {
    fn raise(self) -> ! {
        report(self, PgLogLevel::ERROR);
        unreachable!("an error does not return")
    }

    fn warn(self) {
        report(self, PgLogLevel::WARNING);
    }
}

/// Sends the caller a NOTICE.
pub fn notify(message: String, detail: String) {
    ErrorReport::new(ERRCODE_SUCCESSFUL_COMPLETION, message, REPORTER).set_detail(detail).report(PgLogLevel::NOTICE);
}

fn report(error: Error, level: PgLogLevel) {
    let without_nul = |text: String| text.replace('\0', "\u{FFFD}");
    let mut report = ErrorReport::new(sqlstate(error.code), without_nul(error.message), REPORTER);
    if !error.detail.is_empty() {
        report = report.set_detail(without_nul(error.detail));
    }
    if !error.hint.is_empty() {
        report = report.set_hint(without_nul(error.hint));
    }
    report.report(level);
}

/// Reads what the extension itself stored.
pub fn stored<T: serde::de::DeserializeOwned>(json: &[u8]) -> T {
    serde_json::from_slice(json).unwrap_or_else(|error| {
        let detail = format!("Its JSON is not as expected, at line {}, column {}.", error.line(), error.column());
        let hint = "Restore the schema mysql_cdc from a backup.";
        Error::new(ErrorCode::Damaged, "mysql_cdc cannot read its own stored state", detail, hint).raise()
    })
}
