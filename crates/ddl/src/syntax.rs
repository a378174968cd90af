//! What a statement says about a table, before any default or earlier definition is applied to it.

use model::charset::Charset;
use model::details::{ColumnDetails, IndexDetails, Partition, Partitioning};
use model::schema::{Action, Encoding, IndexKind, TableName, Type};
use model::server::Server;

use crate::dialect::SqlDialect;

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    /// The number is kept as it was written, with its minus sign.
    Number(String),
    /// `text` is `None` if the bytes are not valid in the literal's character set.
    Text {
        bytes: Vec<u8>,
        text: Option<String>,
    },
    /// The literal was written in hexadecimal or in bits.
    Bytes(Vec<u8>),
    /// The server has to compute the value.
    Expression,
}

impl Literal {
    pub fn number(&self) -> Option<&str> {
        match self {
            Self::Number(number) => Some(number),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text { text, .. } => text.as_deref(),
            _ => None,
        }
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Text { bytes, .. } | Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }
}

/// This holds `CHARACTER SET`, `COLLATE` and `BINARY`, each if it was written.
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

    /// Returns `None` if the result depends on an inherited encoding that is not known.
    pub fn resolve(&self, inherited: Option<&Encoding>, server: Server) -> Option<Encoding> {
        if self.is_empty() {
            return inherited.cloned();
        }
        let charset = match (&self.charset, self.collation.as_deref()) {
            (Some(charset), _) => charset.clone(),
            (None, Some(collation)) if !names_no_charset(collation) => Charset::of_collation(collation),
            (None, _) => inherited?.charset.clone(),
        };
        let collation = self.collation_in(&charset, server);
        Some(Encoding { charset, collation })
    }

    /// Returns the collation's full name, if it is known.
    fn collation_in(&self, charset: &Charset, server: Server) -> Option<String> {
        if charset.name() == "binary" {
            return Some("binary".into());
        }
        match self.collation.as_deref() {
            Some(name) if names_no_charset(name) => Some(format!("{}_{name}", charset.name())),
            Some(name) => match name.strip_prefix("utf8_") {
                Some(rest) => Some(format!("utf8mb3_{rest}")),
                None => Some(name.into()),
            },
            None if self.binary => Some(format!("{}_bin", charset.name())),
            None => default_collation(charset, server),
        }
    }
}

/// MariaDB's UCA 14 collations may be named without a character set.
fn names_no_charset(collation: &str) -> bool {
    collation.starts_with("uca1400_")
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

/// This is a type before its character set is known. The binary types are the text types in the character set `binary`.
#[derive(Clone, Debug, PartialEq)]
pub enum TypeSpec {
    /// The type does not depend on a character set. `declared` is its spelling in the catalogue.
    Fixed {
        kind: Type,
        declared: String,
    },
    Char(u32),
    VarChar(u32),
    Text {
        length_bytes: u8,
    },
    /// This stands for the smallest `TEXT` that holds so many characters.
    TextFor(u32),
    Enum(Vec<Literal>),
    Set(Vec<Literal>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ColumnSpec {
    pub name: String,
    pub datatype: TypeSpec,
    pub encoding: EncodingSpec,
    /// It is `None` if the column says neither `NULL` nor `NOT NULL`.
    pub nullable: Option<bool>,
    pub default: Option<Literal>,
    pub auto_increment: bool,
    pub generated: bool,
    /// The column is the end of the period of system versioning.
    pub row_end: bool,
    pub place: Option<Place>,
    pub details: ColumnDetails,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    First,
    After(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct PartSpec {
    /// It is `None` for an expression or a period.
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
    pub details: IndexDetails,
    pub if_not_exists: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ForeignKeySpec {
    pub name: Option<String>,
    /// This is the name after `FOREIGN KEY`, whereas `name` follows `CONSTRAINT`.
    pub index_name: Option<String>,
    pub columns: Vec<String>,
    /// `None` means the child's database, whatever the session's is.
    pub parent_database: Option<String>,
    pub parent_table: String,
    pub parent_columns: Vec<String>,
    pub on_delete: Action,
    pub on_update: Action,
    pub restrictions: Vec<String>,
    pub if_not_exists: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Object {
    Column,
    Index,
    ForeignKey,
    /// It may be a unique key, a foreign key or a check.
    Constraint,
}

/// A clause is one item of a `CREATE TABLE` or an `ALTER TABLE`. Items that change only details have none.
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
    /// The columns of an application-time period become `NOT NULL`.
    AddPeriod(Vec<String>),
    Drop {
        object: Object,
        name: String,
        if_exists: bool,
    },
}

/// This is an item or option that changes only the table's details.
#[derive(Clone, Debug, PartialEq)]
pub enum DetailChange {
    SetDefault {
        column: String,
        default: Option<String>,
    },
    SetColumnVisibility {
        column: String,
        invisible: bool,
    },
    SetIndexUse {
        index: String,
        unused: Option<String>,
    },
    AddCheck {
        name: Option<String>,
        condition: String,
        enforced: bool,
    },
    EnforceCheck {
        name: String,
        enforced: bool,
    },
    DropCheck(String),
    /// `columns` is `None` if the period is dropped.
    SetPeriod {
        name: String,
        columns: Option<String>,
    },
    SetOption {
        name: String,
        value: String,
    },
    Partitions(PartitionChange),
    /// The statement did something to the details that cannot be followed.
    Doubt(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub enum PartitionChange {
    Replace(Option<Partitioning>),
    Add(Vec<Partition>),
    Grow(u32),
    Shrink(u32),
    /// The new partitions, if there are any, take the place of the old ones.
    Reorganize {
        old: Vec<String>,
        new: Vec<Partition>,
    },
}

/// The body of a `CREATE TABLE` is held as an alteration of a table with nothing in it.
#[derive(Clone, Debug, PartialEq)]
pub struct TableSpec(pub(super) Box<TableChanges>);

/// This is all that one `CREATE TABLE` or `ALTER TABLE` says about its table.
#[derive(Clone, Debug, PartialEq)]
pub struct TableChanges {
    pub dialect: SqlDialect,
    pub clauses: Vec<Clause>,
    pub details: Vec<DetailChange>,
    pub engine: Option<String>,
    pub encoding: EncodingSpec,
    /// This is the target of `CONVERT TO CHARACTER SET`.
    pub convert: Option<EncodingSpec>,
    pub versioned: bool,
    pub sequence: bool,
    /// The statement has an item for which even InnoDB copies every row.
    pub copies: bool,
    /// If the statement may change or remove rows whatever the table's definition is, this phrase says why.
    pub rewrites: Option<&'static str>,
    /// The statement does more than rename the table.
    pub has_items: bool,
}

impl TableChanges {
    pub fn new(dialect: SqlDialect) -> Self {
        Self {
            dialect,
            clauses: Vec::new(),
            details: Vec::new(),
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

    /// Returns the names that the statement drops as such objects, each with whether it may be missing.
    pub fn drops(&self, wanted: Object) -> impl Iterator<Item = (&str, bool)> {
        self.clauses.iter().filter_map(move |clause| match clause {
            Clause::Drop { object, name, if_exists } if *object == wanted => Some((name.as_str(), *if_exists)),
            _ => None,
        })
    }

    /// Returns the definition with which the statement adds a column of this name.
    pub fn added_column(&self, name: &str) -> Option<&ColumnSpec> {
        self.clauses.iter().find_map(|clause| match clause {
            Clause::AddColumn { column, .. } if column.name == name => Some(column),
            _ => None,
        })
    }

    /// Whether the statement defines anew the column that has this name afterwards.
    pub fn redefines_column(&self, name: &str) -> bool {
        self.clauses.iter().any(|clause| matches!(clause, Clause::ChangeColumn { column, .. } if column.name == name))
    }
}

/// An alteration is what an `ALTER TABLE` does, apart from renaming the table.
#[derive(Clone, Debug, PartialEq)]
pub struct Alteration {
    /// It is `None` if the statement's items could not be read.
    pub(super) changes: Option<Box<TableChanges>>,
    pub(super) other_tables: Vec<TableName>,
}

impl Alteration {
    /// Returns the tables whose rows or existence change too, by trading places with a partition.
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
