//! Which options there are, and where each belongs.

use model::error::Error;

use super::values::bad_option;

/// These options name a file or socket on the Postgres machine.
pub const FILE_OPTIONS: &[&str] =
    &["socket", "sslrootcert", "sslcert", "sslkey", "password_file", "path", "schema_file", "dump"];

/// These options say how to reach a server, and nothing about capture.
pub const CONNECTION_OPTIONS: &[&str] =
    &["host", "port", "socket", "sslmode", "sslrootcert", "sslcert", "sslkey", "user", "password", "password_file"];

const SERVER_OPTIONS: &[&str] = &[
    "host",
    "port",
    "socket",
    "include",
    "exclude",
    "exclude_columns",
    "start_at",
    "stop_at",
    "snapshot",
    "dump",
    "dump_losses",
    "server_id",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "password_file",
    "retention",
    "verify_every",
    "binlog_filters",
    "on_gap",
    "statements",
    "path",
    "schema_file",
    "lower_case_table_names",
];

/// A scope is the Postgres object that holds an option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Server,
    UserMapping,
}

impl Scope {
    /// Returns `None` if there is no such option.
    pub fn of(option: &str) -> Option<Self> {
        match option {
            "user" | "password" => Some(Self::UserMapping),
            _ => SERVER_OPTIONS.contains(&option).then_some(Self::Server),
        }
    }

    pub fn require(option: &str) -> Result<Self, Error> {
        Self::of(option).ok_or_else(|| {
            let hint =
                format!("The options are {}; and in the user mapping, user and password.", SERVER_OPTIONS.join(", "));
            bad_option(format!("unknown option \"{option}\""), "mysql_cdc has no option of that name.", hint)
        })
    }
}
