//! Tells statements apart, and reads those that name tables or databases and little else.

mod alter;
mod column;
mod cursor;
mod datatype;
mod dml;
mod lexer;
mod outline;
mod rewritten;
mod script;
mod table;

use self::cursor::Cursor;
pub use self::dml::tables_read;
pub use self::outline::{Outline, Subject, outline};
pub use self::script::{Command, next_command};
use super::syntax::{Alteration, Changes, EncodingSpec};
use super::{Context, Encoding, Statement};

/// The most tables that one statement may list. Reading them takes linear time.
const MAX_TABLES: usize = 1 << 20;

/// What may follow `CREATE`, `ALTER` or `DROP` and is no table. The first three begin a view or a stored program.
const OTHER_OBJECTS: &[&str] = &[
    "ALGORITHM",
    "DEFINER",
    "SQL SECURITY",
    "AGGREGATE",
    "EVENT",
    "FUNCTION",
    "INSTANCE",
    "JSON",
    "LIBRARY",
    "LOGFILE",
    "MASKING POLICY",
    "PACKAGE",
    "PROCEDURE",
    "RESOURCE",
    "ROLE",
    "SERVER",
    "SPATIAL REFERENCE",
    "TABLESPACE",
    "TEMPORARY",
    "TRIGGER",
    "UNDO",
    "USER",
    "VIEW",
];

const HARMLESS: &[&str] = &[
    "GRANT",
    "REVOKE",
    "FLUSH",
    "INSTALL",
    "UNINSTALL",
    "ANALYZE TABLE",
    "ANALYZE TABLES",
    "ANALYZE LOCAL",
    "ANALYZE NO_WRITE_TO_BINLOG",
    "RENAME USER",
    "SET PASSWORD",
    "SET DEFAULT ROLE",
    "ALTER SEQUENCE",
];

/// Only these are reported, since any other first word may be a user's.
const VERBS: &[&str] = &[
    "CREATE",
    "ALTER",
    "DROP",
    "RENAME",
    "TRUNCATE",
    "REPAIR",
    "ANALYZE",
    "SET",
    "IMPORT",
    "WITH",
    "BEGIN",
    "START",
    "COMMIT",
    "ROLLBACK",
    "SAVEPOINT",
    "RELEASE",
    "XA",
    "BINLOG",
    "EXECUTE",
    "HANDLER",
    "LOCK",
    "UNLOCK",
];

/// Reads a logged statement, in time and memory linear in its length.
pub fn parse(text: &[u8], context: &Context) -> Statement {
    let mut cursor = Cursor::new(text, context, false);
    if cursor.eat("SET STATEMENT") {
        // The log has the `sql_mode` that this sets, though the text was read under the session's.
        let depends_on_mode = text.iter().any(|byte| b"\\\"".contains(byte));
        while !cursor.eat("FOR") {
            if (depends_on_mode && cursor.is_any(&["sql_mode"])) || cursor.skip().is_none() {
                return Statement::Unknown { verb: "SET".into() };
            }
        }
    }
    rewritten::distrust(cursor.statement_or_unknown(), text, context)
}

pub fn parse_catalogue(text: &[u8], context: &Context) -> Statement {
    Cursor::new(text, context, true).statement_or_unknown()
}

impl Cursor<'_> {
    fn statement_or_unknown(mut self) -> Statement {
        self.attempt(Self::statement)
            .unwrap_or_else(|| Statement::Unknown { verb: self.eat_any(VERBS).unwrap_or("OTHER").into() })
    }

    fn statement(&mut self) -> Option<Statement> {
        if self.at_end() || self.is_any(HARMLESS) {
            return Some(Statement::Harmless);
        }
        if self.eat("OPTIMIZE") {
            return self.optimize();
        }
        let Some(verb) =
            self.eat_any(&["CREATE OR REPLACE", "CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE", "REPAIR"])
        else {
            return self.dml();
        };
        let statement = match verb {
            "TRUNCATE" => {
                self.eat("TABLE");
                Statement::Truncate(self.table_name()?)
            }
            "RENAME" => self.rename_tables()?,
            "REPAIR" => {
                self.eat_any(&["NO_WRITE_TO_BINLOG", "LOCAL"]);
                if self.eat_any(&["TABLE", "TABLES", "VIEW"])? == "VIEW" {
                    return Some(Statement::Harmless);
                }
                return Some(Statement::Rewrite(self.list(MAX_TABLES, Self::table_name)?));
            }
            _ if self.is_any(&["TRIGGER", "DEFINER"]) && self.names_trigger() => return Some(Statement::Trigger),
            _ if self.is_any(OTHER_OBJECTS) => return Some(Statement::Harmless),
            "ALTER" if self.eat_any(&["DATABASE", "SCHEMA"]).is_some() => self.alter_database()?,
            "ALTER" => return self.alter_table(),
            "DROP" if self.eat("INDEX") => return self.drop_index(),
            "DROP" => self.drop()?,
            _ => return self.create(verb != "CREATE"),
        };
        self.skip_wait();
        self.at_end().then_some(statement)
    }

    fn optimize(&mut self) -> Option<Statement> {
        self.eat_any(&["NO_WRITE_TO_BINLOG", "LOCAL"]);
        self.eat_any(&["TABLE", "TABLES"])?;
        let tables = self.list(MAX_TABLES, Self::table_name)?;
        let changes = Some(Box::new(Changes::new(self.dialect)));
        Some(Statement::Optimize(tables, Alteration { changes, other_tables: Vec::new() }))
    }

    /// Looks past a `DEFINER` clause. The server writes that clause itself, with the user and the host in quotes.
    fn names_trigger(mut self) -> bool {
        const MOST_TOKENS: usize = 8;
        for _ in 0..MOST_TOKENS {
            if self.is_any(&["TRIGGER"]) {
                return true;
            }
            self.advance();
        }
        false
    }

    /// MariaDB's limit on the wait for a lock.
    fn skip_wait(&mut self) {
        if self.eat_any(&["WAIT", "NOWAIT"]) == Some("WAIT") {
            self.advance();
        }
    }

    fn create(&mut self, or_replace: bool) -> Option<Statement> {
        let Some(object) = self.eat_any(&["TABLE", "SEQUENCE", "DATABASE", "SCHEMA"]) else {
            return self.create_index(or_replace);
        };
        let if_not_exists = self.eat("IF NOT EXISTS");
        match object {
            "TABLE" => self.create_table(if_not_exists, or_replace),
            "SEQUENCE" => self.table_name().map(Statement::CreateSequence),
            _ => {
                let name = self.stored_name()?;
                let default = self.context.server_charset.clone().map(|charset| Encoding { charset, collation: None });
                let encoding =
                    self.database_options().and_then(|spec| spec.resolve(default.as_ref(), self.dialect.server));
                Some(Statement::CreateDatabase { name, if_not_exists, or_replace, encoding })
            }
        }
    }

    fn alter_database(&mut self) -> Option<Statement> {
        let (name, spec) = match self.attempt(Self::database_options) {
            Some(spec) => (self.default_database()?, spec),
            None => (self.stored_name()?, self.database_options()?),
        };
        Some(Statement::AlterDatabase { name, encoding: spec.resolve(None, self.dialect.server) })
    }

    fn database_options(&mut self) -> Option<EncodingSpec> {
        let mut encoding = EncodingSpec::default();
        while !self.at_end() {
            self.eat("DEFAULT");
            match self.eat_any(&["ENCRYPTION", "READ ONLY", "COMMENT"]) {
                Some(_) => self.skip_value()?,
                None => self.encoding_option(&mut encoding)?,
            }
        }
        Some(encoding)
    }

    fn drop(&mut self) -> Option<Statement> {
        let object = self.eat_any(&["TABLE", "TABLES", "SEQUENCE", "DATABASE", "SCHEMA"])?;
        self.eat("IF EXISTS");
        if matches!(object, "DATABASE" | "SCHEMA") {
            return self.stored_name().map(Statement::DropDatabase);
        }
        let tables = self.list(MAX_TABLES, Self::table_name)?;
        self.skip_wait();
        self.eat_any(&["RESTRICT", "CASCADE"]);
        Some(Statement::DropTables(tables))
    }

    fn rename_tables(&mut self) -> Option<Statement> {
        self.eat_any(&["TABLE", "TABLES"])?;
        self.eat("IF EXISTS");
        let pair = |cursor: &mut Self| {
            let from = cursor.table_name()?;
            cursor.skip_wait();
            cursor.expect("TO")?;
            Some((from, cursor.table_name()?))
        };
        self.list(MAX_TABLES, pair).map(Statement::RenameTables)
    }
}
