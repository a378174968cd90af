//! Reads the definition of a column, with the keys that are written inside it.

use model::charset::Charset;
use model::schema::{IndexKind, Type};

use super::cursor::Cursor;
use crate::syntax::{Changes, Clause, ColumnSpec, EncodingSpec, IndexSpec, PartSpec, Place, Shape};

/// Attributes that change nothing that is tracked.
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
const OPTIONS: &[&str] =
    &["COMMENT", "COLUMN_FORMAT", "STORAGE", "SRID", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE", "CHECK"];

/// A column, and the indexes and foreign keys that its definition adds.
pub struct ColumnWithKeys {
    pub column: ColumnSpec,
    pub keys: Vec<Clause>,
}

impl Cursor<'_> {
    pub(super) fn column(&mut self, changes: &mut Changes) -> Option<ColumnWithKeys> {
        let name = self.name()?;
        let mut encoding = EncodingSpec::default();
        let serial = self.eat("SERIAL");
        let shape = match serial {
            true => {
                Shape::Fixed { kind: Type::Integer { bytes: 8, unsigned: true }, declared: "bigint unsigned".into() }
            }
            false => self.datatype(&mut encoding)?,
        };
        let mut column = ColumnSpec {
            name,
            shape,
            encoding,
            nullable: serial.then_some(false),
            default: None,
            auto_increment: serial,
            generated: false,
            row_end: false,
            place: None,
        };
        let (mut primary, mut unique, mut reference) = (false, serial, None);
        while !self.at_item_end() && !self.is_any(&["PARTITION BY", "REMOVE PARTITIONING"]) {
            let constraint = self.constraint_name()?;
            if self.eat_any(&["PRIMARY KEY", "KEY"]).is_some() {
                primary = true;
            } else if self.eat_any(&["UNIQUE KEY", "UNIQUE"]).is_some() {
                unique = true;
            } else if self.eat("SERIAL DEFAULT VALUE") {
                (unique, column.auto_increment, column.nullable) = (true, true, Some(false));
            } else if self.eat("WITH SYSTEM VERSIONING") {
                changes.versioned = true;
            } else if self.is_any(&["REFERENCES"]) {
                reference = Some(self.references(constraint, vec![column.name.clone()])?);
            } else if self.attempt(|ahead| ahead.attribute(&mut column)).is_none() {
                // The catalogue puts all that is tracked before the attributes that newer servers add.
                self.dialect.catalogue.then(|| self.skip_item())??;
            }
        }
        let index = |kind| {
            Clause::AddIndex(IndexSpec {
                name: None,
                kind,
                parts: vec![PartSpec::whole(&column.name)],
                if_not_exists: false,
            })
        };
        let mut keys = Vec::from_iter(primary.then(|| index(IndexKind::Primary)));
        keys.extend((unique && !(primary && self.dialect.server.is_mariadb())).then(|| index(IndexKind::Unique)));
        // Older servers read an inline `REFERENCES`, and ignore it.
        let honoured = self.dialect.mysql_since(90_000) || self.dialect.mariadb_since(100_500);
        keys.extend(reference.filter(|_| honoured).map(Clause::AddForeignKey));
        Some(ColumnWithKeys { column, keys })
    }

    fn attribute(&mut self, column: &mut ColumnSpec) -> Option<()> {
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
        match self.eat_any(&known) {
            Some("NOT NULL") => {
                column.nullable = Some(false);
                self.eat("ENABLE");
            }
            Some("NULL") => column.nullable = Some(true),
            // MariaDB prints some expressions without parentheses, and nothing that is tracked comes after them.
            Some("DEFAULT") if self.dialect.catalogue => self.skip_item()?,
            Some("DEFAULT") => column.default = Some(self.literal()?),
            Some("ON UPDATE") => _ = self.literal()?,
            // The catalogue says `NOT NULL` wherever that holds.
            Some("AUTO_INCREMENT") if self.dialect.catalogue => column.auto_increment = true,
            Some("AUTO_INCREMENT") => (column.auto_increment, column.nullable) = (true, Some(false)),
            Some("AS") => {
                self.skip_parentheses()?;
                column.generated = true;
            }
            Some(period @ ("AS ROW START" | "AS ROW END")) => {
                (column.generated, column.nullable, column.row_end) = (true, Some(false), period == "AS ROW END");
            }
            Some("BINARY") => column.encoding.binary = true,
            Some("BYTE") => column.encoding.charset = Some(Charset::named("binary")),
            Some("ASCII") => column.encoding.charset = Some(Charset::named("latin1")),
            Some("UNICODE") => column.encoding.charset = Some(Charset::named("ucs2")),
            Some("COMPRESSED") if self.is_symbol(b'=') => self.skip_value()?,
            Some("FIRST") => column.place = Some(Place::First),
            Some("AFTER") => column.place = Some(Place::After(self.name()?)),
            Some(_) => {}
            None if self.eat_any(FLAGS).is_some() => {}
            None if self.eat_any(OPTIONS).is_some() => self.skip_value()?,
            None if self.eat_engine_option() => {}
            None => self.encoding_option(&mut column.encoding)?,
        }
        Some(())
    }
}
