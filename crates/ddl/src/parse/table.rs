//! Reads `CREATE TABLE`, and the indexes, constraints and options that `ALTER TABLE` shares with it.

use model::charset::Charset;
use model::schema::{Action, IndexKind};

use super::cursor::Cursor;
use super::lexer::Token;
use crate::syntax::{Changes, Clause, EncodingSpec, ForeignKeySpec, IndexSpec, PartSpec, TableSpec};
use crate::{Statement, TableBody};

/// A table has at most 4,096 columns, and an index at most 32 parts.
pub const MAX_CLAUSES: usize = 5_000;
const MAX_PARTS: usize = 32;

pub const INDEX_KINDS: &[&str] = &["PRIMARY KEY", "UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR INDEX", "VECTOR KEY"];
const CONSTRAINTS: &[&str] = &["PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "CHECK", "REFERENCES"];

/// Options that change nothing that is tracked, and whose `=` may be left out.
const OPTIONS: &[&str] = &[
    "AUTOEXTEND_SIZE",
    "AUTO_INCREMENT",
    "AVG_ROW_LENGTH",
    "CHECKSUM",
    "COMMENT",
    "COMPRESSION",
    "CONNECTION",
    "DATA DIRECTORY",
    "DELAY_KEY_WRITE",
    "ENCRYPTION",
    "ENGINE_ATTRIBUTE",
    "INDEX DIRECTORY",
    "INSERT_METHOD",
    "KEY_BLOCK_SIZE",
    "MAX_ROWS",
    "MIN_ROWS",
    "PACK_KEYS",
    "PAGE_CHECKSUM",
    "PASSWORD",
    "ROW_FORMAT",
    "SECONDARY_ENGINE",
    "SECONDARY_ENGINE_ATTRIBUTE",
    "STATS_AUTO_RECALC",
    "STATS_PERSISTENT",
    "STATS_SAMPLE_PAGES",
    "STORAGE",
    "TABLESPACE",
    "TABLE_CHECKSUM",
    "TRANSACTIONAL",
];

impl Cursor<'_> {
    pub(super) fn create_table(&mut self, if_not_exists: bool, or_replace: bool) -> Option<Statement> {
        let name = self.table_name()?;
        let like = |ahead: &mut Self| {
            ahead.eat_symbol(b'(');
            ahead.expect("LIKE").and_then(|()| ahead.table_name())
        };
        let body = if let Some(original) = self.attempt(like) {
            TableBody::Like(original)
        } else if !self.dialect.catalogue && self.holds_query() {
            TableBody::Selected
        } else {
            match self.table_body() {
                Some(changes) if changes.sequence => return Some(Statement::CreateSequence(name)),
                Some(changes) => TableBody::Columns(TableSpec(Box::new(changes))),
                None => TableBody::Unknown,
            }
        };
        Some(Statement::CreateTable { name, if_not_exists, or_replace, body })
    }

    /// These words are reserved, and only the bounds of a partition use one of them otherwise.
    fn holds_query(mut self) -> bool {
        while !self.at_end() {
            match self.eat_any(&["VALUES LESS", "VALUES IN", "VALUES", "SELECT", "TABLE"]) {
                Some("VALUES" | "SELECT" | "TABLE") => return true,
                Some(_) => {}
                None => _ = self.advance(),
            }
        }
        false
    }

    fn table_body(&mut self) -> Option<Changes> {
        let mut changes = Changes::new(self.dialect);
        self.enclosed(MAX_CLAUSES, |cursor| cursor.element(&mut changes, false))?;
        while !self.at_end() {
            if self.eat("PARTITION BY") {
                self.partitioning(&mut changes)?;
            } else if !self.eat_symbol(b',')
                && !self.eat("START TRANSACTION")
                && self.attempt(|ahead| ahead.table_option(&mut changes)).is_none()
            {
                self.dialect.catalogue.then(|| self.skip())??;
            }
        }
        Some(changes)
    }

    /// Reads to the end. The partitions may name the engine in place of the table.
    pub(super) fn partitioning(&mut self, changes: &mut Changes) -> Option<()> {
        while !self.at_end() {
            if self.eat("ENGINE") {
                let engine = self.attempt(Self::setting).filter(|_| self.at_item_end() || self.is_any(OPTIONS));
                changes.engine = changes.engine.take().or(engine);
            } else if self.advance() == Token::Broken {
                return None;
            }
        }
        Some(())
    }

    pub(super) fn table_option(&mut self, changes: &mut Changes) -> Option<()> {
        match self.eat_any(&["ENGINE", "STORAGE ENGINE", "WITH SYSTEM VERSIONING", "SEQUENCE", "UNION"]) {
            Some("WITH SYSTEM VERSIONING") => changes.versioned = true,
            Some("SEQUENCE") => {
                self.eat_symbol(b'=');
                changes.sequence = self.integer()? != 0;
            }
            Some("UNION") => {
                changes.rewrites = Some("its merged tables were changed");
                self.skip_value()?;
            }
            Some(_) => changes.engine = Some(self.setting()?),
            None if self.eat_any(OPTIONS).is_some() => self.skip_value()?,
            None if self.is_any(&["DEFAULT", "CHARACTER", "CHAR", "CHARSET", "COLLATE"]) => {
                self.eat("DEFAULT");
                self.encoding_option(&mut changes.encoding)?;
            }
            None => self.eat_engine_option().then_some(())?,
        }
        Some(())
    }

    pub(super) fn encoding_option(&mut self, encoding: &mut EncodingSpec) -> Option<()> {
        let option = self.eat_any(&["CHARACTER SET", "CHAR SET", "CHARSET", "COLLATE"])?;
        // What `DEFAULT` stands for varies with the server and its version.
        let name = self.setting().filter(|name| name != "default")?;
        match option {
            "COLLATE" => encoding.collation = Some(name),
            _ => encoding.charset = Some(Charset::named(&name)),
        }
        Some(())
    }

    /// A column, index, constraint or period. `if_not_exists` is what was said of the list that it is in.
    pub(super) fn element(&mut self, changes: &mut Changes, if_not_exists: bool) -> Option<()> {
        let constraint = self.constraint_name()?;
        if self.eat("CHECK") {
            self.skip_parentheses()?;
            self.eat_any(&["NOT ENFORCED", "ENFORCED"]);
        } else if self.eat("FOREIGN KEY") {
            let if_not_exists = self.eat("IF NOT EXISTS");
            let index_name = if self.is_symbol(b'(') { None } else { Some(self.name()?) };
            let columns = self.enclosed(MAX_PARTS, Self::name)?;
            let key = ForeignKeySpec { index_name, if_not_exists, ..self.references(constraint, columns)? };
            changes.clauses.push(Clause::AddForeignKey(key));
        } else if self.is_any(INDEX_KINDS) || self.is_any(&["INDEX", "KEY"]) {
            let mut index = self.index_head()?;
            index.name = index.name.or(constraint);
            self.index_body(&mut index)?;
            changes.clauses.push(Clause::AddIndex(index));
        } else if self.eat("PERIOD FOR SYSTEM_TIME") {
            self.skip_parentheses()?;
        } else if self.eat("PERIOD FOR") {
            self.name()?;
            changes.clauses.push(Clause::AddPeriod(self.enclosed(2, Self::name)?));
        } else {
            let read = self.column(changes)?;
            // Whether MariaDB adds the keys of a column that it skips depends on the keys that are there.
            (!if_not_exists || read.keys.is_empty()).then_some(())?;
            changes.clauses.push(Clause::AddColumn { column: read.column, if_not_exists });
            changes.clauses.extend(read.keys);
        }
        (changes.clauses.len() <= MAX_CLAUSES).then_some(())
    }

    /// Reads `[CONSTRAINT [name]]`.
    pub(super) fn constraint_name(&mut self) -> Option<Option<String>> {
        if !self.eat("CONSTRAINT") {
            return Some(None);
        }
        // Only a check can be conditional in this place.
        self.eat("IF NOT EXISTS");
        if self.is_any(CONSTRAINTS) { Some(None) } else { self.name().map(Some) }
    }

    /// An index up to its parts or, in `CREATE INDEX`, up to `ON`.
    pub(super) fn index_head(&mut self) -> Option<IndexSpec> {
        let kind = match self.eat_any(INDEX_KINDS) {
            Some("PRIMARY KEY") => IndexKind::Primary,
            Some("UNIQUE") => IndexKind::Unique,
            Some(_) => IndexKind::Search,
            None => IndexKind::Plain,
        };
        (self.eat_any(&["INDEX", "KEY"]).is_some() || kind != IndexKind::Plain).then_some(())?;
        let if_not_exists = self.eat("IF NOT EXISTS");
        let name = if self.is_symbol(b'(') || self.is_any(&["USING"]) { None } else { Some(self.name()?) };
        let mut index = IndexSpec { name, kind, parts: Vec::new(), if_not_exists };
        self.index_method(&mut index);
        Some(index)
    }

    fn index_method(&mut self, index: &mut IndexSpec) -> bool {
        let found = self.eat_any(&["USING", "TYPE"]).is_some();
        if found && self.setting().as_deref() == Some("hash") && index.kind == IndexKind::Unique {
            index.kind = IndexKind::UniqueHash;
        }
        found
    }

    pub(super) fn index_body(&mut self, index: &mut IndexSpec) -> Option<()> {
        index.parts = self.enclosed(MAX_PARTS, Self::index_part)?;
        while !self.at_item_end() && !self.is_any(&["PARTITION BY", "REMOVE PARTITIONING"]) {
            if !self.index_method(index) {
                self.skip()?;
            }
        }
        Some(())
    }

    fn index_part(&mut self) -> Option<PartSpec> {
        let column = if self.is_symbol(b'(') { self.skip().map(|()| None)? } else { Some(self.name()?) };
        let prefix = if self.is_symbol(b'(') { self.enclosed(1, Self::integer)?.pop() } else { None };
        let column = column.filter(|_| !self.eat("WITHOUT OVERLAPS"));
        // Older servers read `DESC`, and ignore it.
        let honoured = self.dialect.mysql_since(80_000) || self.dialect.mariadb_since(100_800);
        Some(PartSpec { column, prefix, descending: self.eat_any(&["ASC", "DESC"]) == Some("DESC") && honoured })
    }

    pub(super) fn references(&mut self, name: Option<String>, columns: Vec<String>) -> Option<ForeignKeySpec> {
        self.expect("REFERENCES")?;
        let (parent_database, parent_table) = self.qualified_name()?;
        let parent_columns = if self.is_symbol(b'(') { self.enclosed(MAX_PARTS, Self::name)? } else { Vec::new() };
        self.eat_any(&["MATCH FULL", "MATCH PARTIAL", "MATCH SIMPLE"]);
        let (mut on_delete, mut on_update) = (Action::Nothing, Action::Nothing);
        while let Some(event) = self.eat_any(&["ON DELETE", "ON UPDATE"]) {
            let action = match self.eat_any(&["CASCADE", "SET NULL", "SET DEFAULT", "RESTRICT", "NO ACTION"])? {
                "CASCADE" => Action::Cascade,
                "SET NULL" => Action::SetNull,
                "SET DEFAULT" if !self.dialect.server.is_mariadb() => Action::SetDefault,
                _ => Action::Nothing,
            };
            *if event == "ON DELETE" { &mut on_delete } else { &mut on_update } = action;
        }
        Some(ForeignKeySpec {
            name,
            index_name: None,
            columns,
            parent_database,
            parent_table,
            parent_columns,
            on_delete,
            on_update,
            if_not_exists: false,
        })
    }
}
