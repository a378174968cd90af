//! Reads the definition of a column, with the keys that are written inside it.

use model::charset::Charset;
use model::details::{ColumnDetails, IndexDetails};
use model::schema::{IndexKind, Type, quote};

use super::cursor::TokenCursor;
use super::datatype::datatype;
use super::keys::{check, constraint_prefix, references};
use super::literal::literal;
use super::options::encoding_option;
use super::spelling::{spell, spell_bytes, spelled};
use crate::dialect::SqlDialect;
use crate::syntax::{
    Clause, ColumnSpec, DetailChange, EncodingSpec, ForeignKeySpec, IndexSpec, Literal, PartSpec, Place, TableChanges,
    TypeSpec,
};

/// These attributes say what holds anyway.
const NEEDLESS: &[&str] = &["VIRTUAL", "VISIBLE", "GENERATED ALWAYS", "NOT ENFORCED", "ENFORCED", "SIGNED", "UNSIGNED"];

/// These attributes take no value, and are kept as they are written.
const FLAGS: &[&str] = &["NOT SECONDARY", "WITHOUT SYSTEM VERSIONING"];

/// These attributes take a value, and are kept as they are written.
const OPTIONS: &[&str] =
    &["COMMENT", "COLUMN_FORMAT", "STORAGE", "SRID", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE"];

/// In the catalogue, a default ends before any of these.
const AFTER_DEFAULT: &[&str] = &[
    "ON UPDATE",
    "AUTO_INCREMENT",
    "INVISIBLE",
    "CHECK",
    "NOT SECONDARY",
    "WITHOUT SYSTEM VERSIONING",
    "COMMENT",
    "COLUMN_FORMAT",
    "STORAGE",
    "SRID",
    "ENGINE_ATTRIBUTE",
    "SECONDARY_ENGINE_ATTRIBUTE",
];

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
            let parts = vec![PartSpec::whole(column)];
            let details = IndexDetails::default();
            Clause::AddIndex(IndexSpec { name: None, kind, parts, details, if_not_exists: false })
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
    let at_type = *cursor;
    let is_serial = cursor.eat("SERIAL");
    let datatype = if is_serial {
        TypeSpec::Fixed { kind: Type::Integer { bytes: 8, unsigned: true }, declared: "bigint unsigned".into() }
    } else {
        datatype(cursor, &mut encoding)?
    };
    let details = implied_details(at_type, &name, &datatype);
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
        details,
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
            changes.details.push(DetailChange::Doubt("it is not known which columns are system-versioned"));
        } else if cursor.eat("CHECK") {
            match check(cursor, constraint.name)? {
                DetailChange::AddCheck { condition, .. } if cursor.dialect.server.is_mariadb() => {
                    column.details.check = Some(condition);
                }
                check => changes.details.push(check),
            }
        } else if cursor.is_any(&["REFERENCES"]) {
            keys.reference = Some(references(cursor, constraint.name, vec![column.name.clone()])?);
        } else if cursor.attempt(|ahead| attribute(ahead, &mut column)).is_none() {
            if !cursor.dialect.catalog {
                return None;
            }
            // The catalogue puts all that is tracked before the attributes that newer servers add.
            column.details.attributes.push(spelled(cursor, TokenCursor::skip_item)?);
        }
    }
    if let Some(Literal::Text { bytes, .. }) = &column.default
        && column.encoding.charset.as_ref().is_some_and(|charset| charset.name() == "binary")
    {
        // The client's bytes are not converted for a binary column.
        column.details.default = Some(spell_bytes(bytes));
    }
    let keys = keys.into_clauses(&column.name, cursor.dialect);
    Some(ColumnWithKeys { column, keys })
}

/// Returns the details that the spelling of the type implies. The cursor is at the type.
fn implied_details(mut cursor: TokenCursor, column: &str, datatype: &TypeSpec) -> ColumnDetails {
    let mut details = ColumnDetails::default();
    if cursor.is_any(&["BOOL", "BOOLEAN"]) {
        details.display_width = Some(1);
    } else if cursor.is_any(&["JSON"]) && cursor.dialect.server.is_mariadb() {
        details.check = Some(format!("(json_valid({}))", quote(column)));
    } else if matches!(datatype, TypeSpec::Fixed { kind: Type::Integer { .. }, .. }) {
        cursor.advance();
        details.display_width = cursor.enclosed(1, TokenCursor::integer).and_then(|mut sizes| sizes.pop());
    }
    details
}

/// This is what follows `DEFAULT`.
pub struct DefaultValue {
    /// It is `None` in the catalogue, where no row gets its value from it.
    literal: Option<Literal>,
    /// It is `None` for NULL, which is the default of a column that has none.
    pub sql: Option<String>,
}

pub fn default_value(cursor: &mut TokenCursor) -> Option<DefaultValue> {
    let start = *cursor;
    let mut value = None;
    if cursor.dialect.catalog {
        // MariaDB prints some expressions without parentheses.
        cursor.skip()?;
        cursor.skip_until(AFTER_DEFAULT)?;
    } else {
        value = Some(literal(cursor)?);
    }
    let sql = Some(spell(start, cursor)).filter(|sql| !sql.eq_ignore_ascii_case("NULL"));
    Some(DefaultValue { literal: value, sql })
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
        "STORED",
        "PERSISTENT",
        "INVISIBLE",
        "FIRST",
        "AFTER",
    ];
    let start = *cursor;
    match cursor.eat_any(&known) {
        Some("NOT NULL") => {
            column.nullable = Some(false);
            cursor.eat("ENABLE");
        }
        Some("NULL") => column.nullable = Some(true),
        Some("DEFAULT") => {
            let default = default_value(cursor)?;
            column.default = default.literal;
            column.details.default = default.sql;
        }
        Some("ON UPDATE") => column.details.on_update = Some(spelled(cursor, literal)?),
        Some("AUTO_INCREMENT") => {
            column.auto_increment = true;
            // The catalogue says `NOT NULL` wherever that holds.
            if !cursor.dialect.catalog {
                column.nullable = Some(false);
            }
        }
        Some("AS") => {
            let expression = spelled(cursor, TokenCursor::skip_parentheses)?;
            column.details.generation = Some(format!("GENERATED ALWAYS AS {expression}"));
            column.generated = true;
        }
        Some("STORED" | "PERSISTENT") => column.details.generation.as_mut()?.push_str(" STORED"),
        Some("INVISIBLE") => column.details.invisible = true,
        Some(period @ ("AS ROW START" | "AS ROW END")) => {
            column.generated = true;
            column.nullable = Some(false);
            column.row_end = period == "AS ROW END";
            column.details.generation = Some(format!("GENERATED ALWAYS {period}"));
        }
        Some("BINARY") => column.encoding.binary = true,
        Some("BYTE") => column.encoding.charset = Some(Charset::named("binary")),
        Some("ASCII") => column.encoding.charset = Some(Charset::named("latin1")),
        Some("UNICODE") => column.encoding.charset = Some(Charset::named("ucs2")),
        Some("COMPRESSED") => {
            column.details.compressed = true;
            if cursor.is_symbol(b'=') {
                cursor.skip_value()?;
            }
        }
        Some("FIRST") => column.place = Some(Place::First),
        Some("AFTER") => column.place = Some(Place::After(cursor.name()?)),
        Some(_) => return None,
        None if cursor.eat_any(NEEDLESS).is_some() => {}
        None if cursor.eat_any(OPTIONS).is_some() => {
            cursor.skip_value()?;
            column.details.attributes.push(spell(start, cursor));
        }
        None if cursor.eat_any(FLAGS).is_some() || cursor.eat_engine_option() => {
            column.details.attributes.push(spell(start, cursor));
        }
        None => encoding_option(cursor, &mut column.encoding)?,
    }
    Some(())
}
