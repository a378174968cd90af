//! The server's version and settings, as far as they decide what a statement means.

use model::server::Server;

/// The bits of `sql_mode` that bear on DDL.
pub mod mode {
    pub const REAL_AS_FLOAT: u64 = 1;
    pub const PIPES_AS_CONCAT: u64 = 1 << 1;
    pub const ANSI_QUOTES: u64 = 1 << 2;
    pub const ORACLE: u64 = 1 << 9;
    pub const MAXDB: u64 = 1 << 12;
    /// Under any of these, a `CREATE TABLE` that the server writes lacks the table's options or its columns'. They are
    /// POSTGRESQL, ORACLE, MSSQL, DB2, MAXDB, the three NO_…_OPTIONS, MYSQL323, MYSQL40 and ANSI.
    pub const HIDES_OPTIONS: u64 = 0x7FF << 8;
    pub const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;
    pub const STRICT_TRANS_TABLES: u64 = 1 << 21;
    pub const STRICT_ALL_TABLES: u64 = 1 << 22;
    pub const NO_ZERO_IN_DATE: u64 = 1 << 23;
    pub const ALLOW_INVALID_DATES: u64 = 1 << 25;
    pub const HIGH_NOT_PRECEDENCE: u64 = 1 << 29;
    pub const NO_ENGINE_SUBSTITUTION: u64 = 1 << 30;
    pub const PAD_CHAR_TO_FULL_LENGTH: u64 = 1 << 31;
    /// Only MariaDB has this mode.
    pub const EMPTY_STRING_IS_NULL: u64 = 1 << 32;
}

/// A dialect holds the settings that decide what a statement means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SqlDialect {
    pub server: Server,
    pub sql_mode: u64,
    pub explicit_defaults_for_timestamp: Option<bool>,
    /// The text is `SHOW CREATE`'s: it leaves nothing implied, and may have lost characters.
    pub catalog: bool,
    /// The statement converted times by the session's zone, and that zone may set its clocks back.
    pub uses_shifting_zone: bool,
    /// The statement converted times by the session's zone, and that zone may not be UTC.
    pub uses_local_time: bool,
}

impl SqlDialect {
    /// Whether any of these bits of `sql_mode` is set.
    pub fn has(self, modes: u64) -> bool {
        self.sql_mode & modes != 0
    }

    /// Whether a copy of a table turns dates such as `2020-02-31` or `2020-00-01` into zero, in silence.
    pub fn zeroes_odd_dates(self) -> bool {
        let refuses_some =
            self.has(mode::NO_ZERO_IN_DATE) || !(self.server.is_mariadb() || self.has(mode::ALLOW_INVALID_DATES));
        refuses_some && !self.is_strict()
    }

    pub fn is_strict(self) -> bool {
        self.has(mode::STRICT_TRANS_TABLES | mode::STRICT_ALL_TABLES)
    }

    pub fn mysql_since(self, version: u32) -> bool {
        !self.server.is_mariadb() && self.server.version >= version
    }

    pub fn mariadb_since(self, version: u32) -> bool {
        self.server.is_mariadb() && self.server.version >= version
    }
}
