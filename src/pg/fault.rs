//! An error for the person who must act: a code, a message, a detail and a hint.

use pgrx::PgLogLevel;
use pgrx::PgSqlErrorCode::{self, *};
use pgrx::pg_sys::panic::ErrorReport;

use crate::model::jsonb::TooLarge;
use crate::source::{ErrorClass, SourceError};

/// Stands in our reports where Postgres's own name a C function.
pub const REPORTER: &str = "mysql_cdc";

pub type Result<T> = std::result::Result<T, Fault>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// The answer cannot be exact, or the source is in no state to give one.
    Refused,
    NoTable,
    NoColumn,
    NoObject,
    Duplicate,
    BadArgument,
    Unreachable,
    TimedOut,
    Forbidden,
    Damaged,
    TooLarge,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Fault {
    pub code: Code,
    pub message: String,
    pub detail: String,
    pub hint: String,
}

impl Code {
    pub fn fault(self, message: impl Into<String>, detail: impl Into<String>, hint: impl Into<String>) -> Fault {
        Fault { code: self, message: message.into(), detail: detail.into(), hint: hint.into() }
    }

    fn sqlstate(self) -> PgSqlErrorCode {
        match self {
            Self::Refused => ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
            Self::NoTable => ERRCODE_UNDEFINED_TABLE,
            Self::NoColumn => ERRCODE_UNDEFINED_COLUMN,
            Self::NoObject => ERRCODE_UNDEFINED_OBJECT,
            Self::Duplicate => ERRCODE_DUPLICATE_OBJECT,
            Self::BadArgument => ERRCODE_INVALID_PARAMETER_VALUE,
            Self::Unreachable => ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION,
            Self::TimedOut => ERRCODE_QUERY_CANCELED,
            Self::Forbidden => ERRCODE_INSUFFICIENT_PRIVILEGE,
            Self::Damaged => ERRCODE_DATA_CORRUPTED,
            Self::TooLarge => ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        }
    }
}

impl Fault {
    pub fn raise(self) -> ! {
        self.report(PgLogLevel::ERROR);
        unreachable!("an error does not return")
    }

    pub fn warn(self) {
        self.report(PgLogLevel::WARNING);
    }

    fn report(self, level: PgLogLevel) {
        let text = |text: String| text.replace('\0', "\u{FFFD}");
        let mut report = ErrorReport::new(self.code.sqlstate(), text(self.message), REPORTER);
        if !self.detail.is_empty() {
            report = report.set_detail(text(self.detail));
        }
        if !self.hint.is_empty() {
            report = report.set_hint(text(self.hint));
        }
        report.report(level);
    }
}

impl From<SourceError> for Fault {
    fn from(error: SourceError) -> Self {
        let code = match error.class {
            ErrorClass::Unreachable | ErrorClass::Login => Code::Unreachable,
            ErrorClass::Setup | ErrorClass::Query => Code::BadArgument,
            ErrorClass::Damaged => Code::Damaged,
            ErrorClass::Gap => Code::Refused,
            ErrorClass::Cancelled => Code::TimedOut,
        };
        code.fault(error.message, error.detail, error.hint)
    }
}

/// For a worker, to which every fault is one that trying again will not mend.
impl From<Fault> for SourceError {
    fn from(fault: Fault) -> Self {
        Self::new(ErrorClass::Setup, fault.message, fault.detail, fault.hint)
    }
}

impl From<TooLarge> for Fault {
    fn from(error: TooLarge) -> Self {
        Code::TooLarge.fault(
            error.to_string(),
            "Its columns together exceed the limit.",
            "Leave a column out with exclude_columns.",
        )
    }
}

pub fn no_room(error: std::io::Error) -> Fault {
    Code::TooLarge.fault("cannot write a temporary file", error.to_string(), "Check the disk.")
}

/// Reads what the extension itself stored.
pub fn stored<T: serde::de::DeserializeOwned>(json: &[u8]) -> T {
    serde_json::from_slice(json).unwrap_or_else(|error| {
        let detail = format!("Its JSON is not as expected, at line {}, column {}.", error.line(), error.column());
        Code::Damaged
            .fault("mysql_cdc cannot read its own stored state", detail, "Restore the schema mysql_cdc from a backup.")
            .raise()
    })
}
