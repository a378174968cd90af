//! What a statement says about a table, before any default or earlier definition is applied to it.

use model::charset::Charset;
use model::schema::{Action, Encoding, IndexKind, TableName, Type};
use model::server::Server;

/// The bits of `sql_mode` that bear on DDL.
pub mod mode {
    pub const REAL_AS_FLOAT: u64 = 1;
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
    pub const NO_ENGINE_SUBSTITUTION: u64 = 1 << 30;
    pub const PAD_CHAR_TO_FULL_LENGTH: u64 = 1 << 31;
    /// MariaDB only.
    pub const EMPTY_STRING_IS_NULL: u64 = 1 << 32;
}

/// The settings that decide what a statement means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dialect {
    pub server: Server,
    pub sql_mode: u64,
    pub explicit_defaults_for_timestamp: Option<bool>,
    /// The text is `SHOW CREATE`'s: it leaves nothing implied, and may have lost characters.
    pub catalogue: bool,
    /// The statement converted times by the session's zone, and that zone may set its clocks back.
    pub uses_shifting_zone: bool,
}

impl Dialect {
    pub fn has(self, modes: u64) -> bool {
        self.sql_mode & modes != 0
    }

    /// Whether a copy of a table turns dates such as `2020-02-31` or `2020-00-01` into zero, in silence.
    pub fn zeroes_odd_dates(self) -> bool {
        let refuses_some =
            self.has(mode::NO_ZERO_IN_DATE) || !(self.server.is_mariadb() || self.has(mode::ALLOW_INVALID_DATES));
        refuses_some && !self.has(mode::STRICT_TRANS_TABLES | mode::STRICT_ALL_TABLES)
    }

    pub fn mysql_since(self, version: u32) -> bool {
        !self.server.is_mariadb() && self.server.version >= version
    }

    pub fn mariadb_since(self, version: u32) -> bool {
        self.server.is_mariadb() && self.server.version >= version
    }
}

/// Whether two names of columns, indexes or constraints are one to the server.
pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    /// As written, with its minus sign.
    Number(String),
    /// `text` is `None` if the bytes are not valid in the literal's character set.
    Text {
        bytes: Vec<u8>,
        text: Option<String>,
    },
    /// Written in hexadecimal or in bits.
    Bytes(Vec<u8>),
    /// Anything that the server has to compute.
    Expression,
}

/// `CHARACTER SET`, `COLLATE` and `BINARY`, each where it is written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EncodingSpec {
    pub charset: Option<Charset>,
    pub collation: Option<String>,
    pub binary: bool,
}

impl EncodingSpec {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// `None` if it depends on an inherited encoding that is not known.
    pub fn resolve(&self, inherited: Option<&Encoding>, server: Server) -> Option<Encoding> {
        if self.is_empty() {
            return inherited.cloned();
        }
        // MariaDB's UCA 14 collations may be named without a character set.
        let shared = |collation: &str| collation.starts_with("uca1400_");
        let of_collation = self.collation.as_deref().filter(|name| !shared(name)).map(Charset::of_collation);
        let charset = self.charset.clone().or(of_collation).or_else(|| Some(inherited?.charset.clone()))?;
        let collation = match self.collation.as_deref() {
            _ if charset.name() == "binary" => Some("binary".into()),
            Some(name) if shared(name) => Some(format!("{}_{name}", charset.name())),
            Some(name) => {
                Some(name.strip_prefix("utf8_").map_or_else(|| name.into(), |rest| format!("utf8mb3_{rest}")))
            }
            None if self.binary => Some(format!("{}_bin", charset.name())),
            None => default_collation(&charset, server),
        };
        Some(Encoding { charset, collation })
    }
}

fn default_collation(charset: &Charset, server: Server) -> Option<String> {
    let language = match charset.name() {
        // There the setting `character_set_collations` decides.
        _ if server.is_mariadb() && server.version >= 110_200 => return None,
        "utf8mb4" if !server.is_mariadb() && server.version >= 80_000 => "0900_ai",
        "latin1" | "dec8" | "swe7" => "swedish",
        "big5" | "gb2312" | "gbk" | "gb18030" => "chinese",
        "ujis" | "sjis" | "cp932" | "eucjpms" => "japanese",
        "hp8" => "english",
        "tis620" => "thai",
        "euckr" => "korean",
        "latin5" => "turkish",
        _ => "general",
    };
    Some(format!("{}_{language}_ci", charset.name()))
}

/// A type before its character set is known. The binary types are the text types in the character set `binary`.
#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    Fixed {
        kind: Type,
        declared: String,
    },
    Char(u32),
    VarChar(u32),
    Text {
        length_bytes: u8,
    },
    /// The smallest `TEXT` that holds so many characters.
    TextFor(u32),
    Enum(Vec<Literal>),
    Set(Vec<Literal>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ColumnSpec {
    pub name: String,
    pub shape: Shape,
    pub encoding: EncodingSpec,
    /// `None` if it says neither `NULL` nor `NOT NULL`.
    pub nullable: Option<bool>,
    pub default: Option<Literal>,
    pub auto_increment: bool,
    pub generated: bool,
    pub row_end: bool,
    pub place: Option<Place>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    First,
    After(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct PartSpec {
    /// `None` for an expression or a period.
    pub column: Option<String>,
    pub prefix: Option<u32>,
    pub descending: bool,
}

impl PartSpec {
    pub fn whole(column: &str) -> Self {
        Self { column: Some(column.into()), prefix: None, descending: false }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct IndexSpec {
    pub name: Option<String>,
    pub kind: IndexKind,
    pub parts: Vec<PartSpec>,
    pub if_not_exists: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ForeignKeySpec {
    pub name: Option<String>,
    /// The name after `FOREIGN KEY`.
    pub index_name: Option<String>,
    pub columns: Vec<String>,
    /// `None` is the child's database, whatever the session's is.
    pub parent_database: Option<String>,
    pub parent_table: String,
    pub parent_columns: Vec<String>,
    pub on_delete: Action,
    pub on_update: Action,
    pub if_not_exists: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Object {
    Column,
    Index,
    ForeignKey,
    /// A unique key, a foreign key or a check.
    Constraint,
}

/// One item of a `CREATE TABLE` or an `ALTER TABLE`. Items that change nothing that is tracked have none.
#[derive(Clone, Debug, PartialEq)]
pub enum Clause {
    AddColumn {
        column: ColumnSpec,
        if_not_exists: bool,
    },
    ChangeColumn {
        old: String,
        column: ColumnSpec,
        if_exists: bool,
    },
    RenameColumn {
        old: String,
        new: String,
        if_exists: bool,
    },
    ChangeDefault {
        column: String,
    },
    AddIndex(IndexSpec),
    RenameIndex {
        old: String,
        new: String,
        if_exists: bool,
    },
    AddForeignKey(ForeignKeySpec),
    /// An application-time period, whose columns become `NOT NULL`.
    AddPeriod(Vec<String>),
    Drop {
        object: Object,
        name: String,
        if_exists: bool,
    },
}

/// The body of a `CREATE TABLE`, which is an alteration of a table with nothing in it.
#[derive(Clone, Debug, PartialEq)]
pub struct TableSpec(pub(super) Box<Changes>);

#[derive(Clone, Debug, PartialEq)]
pub struct Changes {
    pub dialect: Dialect,
    pub clauses: Vec<Clause>,
    pub engine: Option<String>,
    pub encoding: EncodingSpec,
    /// `CONVERT TO CHARACTER SET`.
    pub convert: Option<EncodingSpec>,
    pub versioned: bool,
    pub sequence: bool,
    /// It has an item for which even InnoDB copies every row.
    pub copies: bool,
    pub rewrites: Option<&'static str>,
    /// It does more than rename the table.
    pub has_items: bool,
}

impl Changes {
    pub fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            clauses: Vec::new(),
            engine: None,
            encoding: EncodingSpec::default(),
            convert: None,
            versioned: false,
            sequence: false,
            copies: false,
            rewrites: None,
            has_items: false,
        }
    }
}

/// What an `ALTER TABLE` does, apart from renaming the table.
#[derive(Clone, Debug, PartialEq)]
pub struct Alteration {
    /// `None` if it could not be read.
    pub(super) changes: Option<Box<Changes>>,
    pub(super) other_tables: Vec<TableName>,
}

impl Alteration {
    /// Tables whose rows or existence change too, by trading places with a partition.
    pub fn other_tables(&self) -> &[TableName] {
        &self.other_tables
    }

    pub fn only_renames(&self) -> bool {
        self.changes.as_deref().is_some_and(|changes| !changes.has_items && !changes.copies)
    }

    /// Whether it leaves the columns, key and foreign keys of any table as they are, and removes no rows. It may still
    /// add an index.
    pub fn keeps_definition(&self) -> bool {
        let keeps = |clause: &Clause| match clause {
            Clause::AddIndex(index) => matches!(index.kind, IndexKind::Plain | IndexKind::Search),
            Clause::ChangeDefault { .. } | Clause::RenameIndex { .. } => true,
            _ => false,
        };
        self.changes.as_deref().is_some_and(|changes| {
            changes.clauses.iter().all(keeps)
                && changes.encoding.is_empty()
                && changes.engine.is_none()
                && changes.convert.is_none()
                && changes.rewrites.is_none()
                && !changes.versioned
        })
    }
}
