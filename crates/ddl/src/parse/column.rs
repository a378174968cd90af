//! Reads the definition of a column, with the keys that are written inside it.

use model::charset::Charset;
use model::schema::{IndexKind, Type};

use super::cursor::TokenCursor;
use super::datatype::datatype;
use super::keys::{constraint_prefix, references};
use super::literal::literal;
use super::options::encoding_option;
use crate::dialect::SqlDialect;
use crate::syntax::{
    Clause, ColumnSpec, EncodingSpec, ForeignKeySpec, IndexSpec, PartSpec, Place, TableChanges, TypeSpec,
};

/// These attributes take no value, and change nothing that is tracked.
const FLAGS: &[&str] = &[
    "VIRTUAL",
    "STORED",
    "PERSISTENT",
    "VISIBLE",
    "INVISIBLE",
    "GENERATED ALWAYS",
    "NOT SECONDARY",
    "NOT ENFORCED",
    "ENFORCED",
    "WITHOUT SYSTEM VERSIONING",
    "SIGNED",
    "UNSIGNED",
];

/// These attributes take a value, and change nothing that is tracked.
const OPTIONS: &[&str] =
    &["COMMENT", "COLUMN_FORMAT", "STORAGE", "SRID", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE", "CHECK"];

/// This holds a column, and the indexes and foreign keys that its definition adds.
pub struct ColumnWithKeys {
    pub column: ColumnSpec,
    pub keys: Vec<Clause>,
}

/// A column's definition asks for these keys.
#[derive(Default)]
struct InlineKeys {
    primary: bool,
    unique: bool,
    reference: Option<ForeignKeySpec>,
}

impl InlineKeys {
    /// Returns the keys that the server makes of them.
    fn into_clauses(self, column: &str, dialect: SqlDialect) -> Vec<Clause> {
        let index = |kind| {
            Clause::AddIndex(IndexSpec { name: None, kind, parts: vec![PartSpec::whole(column)], if_not_exists: false })
        };
        let mut clauses = Vec::new();
        if self.primary {
            clauses.push(index(IndexKind::Primary));
        }
        if self.unique && !(self.primary && dialect.server.is_mariadb()) {
            clauses.push(index(IndexKind::Unique));
        }
        // Older servers read an inline `REFERENCES`, and ignore it.
        if let Some(reference) = self.reference
            && (dialect.mysql_since(90_000) || dialect.mariadb_since(100_500))
        {
            clauses.push(Clause::AddForeignKey(reference));
        }
        clauses
    }
}

pub fn column_with_keys(cursor: &mut TokenCursor, changes: &mut TableChanges) -> Option<ColumnWithKeys> {
    let name = cursor.name()?;
    let mut encoding = EncodingSpec::default();
    let is_serial = cursor.eat("SERIAL");
    let datatype = if is_serial {
        TypeSpec::Fixed { kind: Type::Integer { bytes: 8, unsigned: true }, declared: "bigint unsigned".into() }
    } else {
        datatype(cursor, &mut encoding)?
    };
    let mut column = ColumnSpec {
        name,
        datatype,
        encoding,
        nullable: None,
        default: None,
        auto_increment: false,
        generated: false,
        row_end: false,
        place: None,
    };
    let mut keys = InlineKeys::default();
    if is_serial {
        make_serial(&mut column, &mut keys);
    }
    while !cursor.at_definition_end() {
        let constraint = constraint_prefix(cursor)?;
        if cursor.eat_any(&["PRIMARY KEY", "KEY"]).is_some() {
            keys.primary = true;
        } else if cursor.eat_any(&["UNIQUE KEY", "UNIQUE"]).is_some() {
            keys.unique = true;
        } else if cursor.eat("SERIAL DEFAULT VALUE") {
            make_serial(&mut column, &mut keys);
        } else if cursor.eat("WITH SYSTEM VERSIONING") {
            changes.versioned = true;
        } else if cursor.is_any(&["REFERENCES"]) {
            keys.reference = Some(references(cursor, constraint.name, vec![column.name.clone()])?);
        } else if cursor.attempt(|ahead| attribute(ahead, &mut column)).is_none() {
            if !cursor.dialect.catalog {
                return None;
            }
            // The catalogue puts all that is tracked before the attributes that newer servers add.
            cursor.skip_item()?;
        }
    }
    let keys = keys.into_clauses(&column.name, cursor.dialect);
    Some(ColumnWithKeys { column, keys })
}

/// `SERIAL` is short for `NOT NULL AUTO_INCREMENT UNIQUE`.
fn make_serial(column: &mut ColumnSpec, keys: &mut InlineKeys) {
    column.nullable = Some(false);
    column.auto_increment = true;
    keys.unique = true;
}

fn attribute(cursor: &mut TokenCursor, column: &mut ColumnSpec) -> Option<()> {
    let known = [
        "NOT NULL",
        "NULL",
        "DEFAULT",
        "ON UPDATE",
        "AUTO_INCREMENT",
        "AS ROW START",
        "AS ROW END",
        "AS",
        "BINARY",
        "BYTE",
        "ASCII",
        "UNICODE",
        "COMPRESSED",
        "FIRST",
        "AFTER",
    ];
    match cursor.eat_any(&known) {
        Some("NOT NULL") => {
            column.nullable = Some(false);
            cursor.eat("ENABLE");
        }
        Some("NULL") => column.nullable = Some(true),
        // MariaDB prints some expressions without parentheses, and nothing that is tracked comes after them.
        Some("DEFAULT") if cursor.dialect.catalog => cursor.skip_item()?,
        Some("DEFAULT") => column.default = Some(literal(cursor)?),
        Some("ON UPDATE") => {
            literal(cursor)?;
        }
        Some("AUTO_INCREMENT") => {
            column.auto_increment = true;
            // The catalogue says `NOT NULL` wherever that holds.
            if !cursor.dialect.catalog {
                column.nullable = Some(false);
            }
        }
        Some("AS") => {
            cursor.skip_parentheses()?;
            column.generated = true;
        }
        Some(period @ ("AS ROW START" | "AS ROW END")) => {
            column.generated = true;
            column.nullable = Some(false);
            column.row_end = period == "AS ROW END";
        }
        Some("BINARY") => column.encoding.binary = true,
        Some("BYTE") => column.encoding.charset = Some(Charset::named("binary")),
        Some("ASCII") => column.encoding.charset = Some(Charset::named("latin1")),
        Some("UNICODE") => column.encoding.charset = Some(Charset::named("ucs2")),
        Some("COMPRESSED") if cursor.is_symbol(b'=') => cursor.skip_value()?,
        Some("FIRST") => column.place = Some(Place::First),
        Some("AFTER") => column.place = Some(Place::After(cursor.name()?)),
        Some(_) => {}
        None if cursor.eat_any(FLAGS).is_some() => {}
        None if cursor.eat_any(OPTIONS).is_some() => cursor.skip_value()?,
        None if cursor.eat_engine_option() => {}
        None => encoding_option(cursor, &mut column.encoding)?,
    }
    Some(())
}
