//! Tracks a database's tables from the text of its statements, with the server as the oracle.

use std::collections::BTreeMap;

use ddl::{Altered, Context, RowEffect, Statement, TableBody};
use model::charset::Charset;
use model::jsonb::{Value, write_json};
use model::schema::{Column, ColumnId, Definition, Encoding, IndexKind, TableName};
use model::server::Server;
use model::value::{selection, write_selected};

use crate::{Session, sessions};

const MODES: [(&str, u32); 9] = [
    ("REAL_AS_FLOAT", 0),
    ("ANSI_QUOTES", 2),
    ("NO_BACKSLASH_ESCAPES", 20),
    ("STRICT_TRANS_TABLES", 21),
    ("STRICT_ALL_TABLES", 22),
    ("NO_ZERO_IN_DATE", 23),
    ("ALLOW_INVALID_DATES", 25),
    ("NO_ENGINE_SUBSTITUTION", 30),
    ("PAD_CHAR_TO_FULL_LENGTH", 31),
];

type Row = BTreeMap<ColumnId, String>;

pub struct Follower {
    session: Session,
    server: Server,
    sql_mode: String,
    explicit_defaults: bool,
    encoding: Option<Encoding>,
    pub tables: BTreeMap<TableName, Definition>,
    /// How many alterations were derived with no rewrite.
    pub derived: usize,
    faults: Vec<String>,
}

pub fn on_each_server(database: &str, test: impl Fn(&mut Follower) + Sync) {
    let run = |session| {
        let mut follower = Follower::new(session);
        test(&mut follower);
        follower.session.run(&format!("DROP DATABASE {database}"));
        follower.faults
    };
    let faults: Vec<String> = std::thread::scope(|scope| {
        let threads = Vec::from_iter(sessions(database).into_iter().map(|session| scope.spawn(|| run(session))));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn text(value: &Option<Vec<u8>>) -> String {
    String::from_utf8_lossy(value.as_deref().unwrap()).into()
}

impl Follower {
    fn new(mut session: Session) -> Self {
        let server = Server::parse(&text(&session.rows("SELECT VERSION()")[0][0])).unwrap();
        session.run("SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'STRICT_TRANS_TABLES'");
        let shown = session.rows(&format!("SHOW CREATE DATABASE {}", session.database));
        let encoding = ddl::parse_database(shown[0][1].as_ref().unwrap(), server);
        let (sql_mode, tables, faults) = Default::default();
        let mut follower =
            Self { session, server, sql_mode, explicit_defaults: true, encoding, tables, derived: 0, faults };
        follower.read_settings();
        follower
    }

    fn read_settings(&mut self) {
        let row = self.session.rows("SELECT @@sql_mode, @@explicit_defaults_for_timestamp + 0").remove(0);
        (self.sql_mode, self.explicit_defaults) = (text(&row[0]), text(&row[1]) == "1");
    }

    fn parse(&self, sql: &str) -> Statement {
        let context = Context {
            server: self.server,
            database: &self.session.database,
            sql_mode: MODES.iter().filter(|(name, _)| self.sql_mode.contains(name)).map(|(_, bit)| 1 << bit).sum(),
            charset: Charset::named("utf8mb4"),
            server_encoding: None,
            explicit_defaults_for_timestamp: Some(self.explicit_defaults),
            lower_case_names: false,
            used_temporary_table: false,
            uses_shifting_zone: false,
            uses_local_time: false,
        };
        ddl::parse(sql.as_bytes(), &context)
    }

    pub fn step(&mut self, line: &str) {
        let sql = line.trim_start_matches(['?', '~', '!', '<', ' ']);
        let marks = &line[..line.len() - sql.len()];
        if let Err(fault) = self.follow(sql, marks) {
            self.faults.push(format!("{}: {sql:.250}\n    {fault}", self.session.flavor));
        }
    }

    fn follow(&mut self, sql: &str, marks: &str) -> Result<(), String> {
        let mut statement = self.parse(sql);
        let before = match &statement {
            Statement::AlterTable { name, .. } => self.tables.get(name).cloned().map(|old| self.rows(name, &old)),
            _ => None,
        };
        let start = marks.contains('<').then(|| self.log_position());
        if let Err(error) = self.session.try_rows(sql) {
            return if marks.contains('?') { Ok(()) } else { Err(error.to_string()) };
        }
        if let Some(start) = start {
            let logged = self.logged_since(&start);
            statement = self.parse(&logged);
        }
        match statement {
            Statement::CreateTable { name, body, .. } => {
                let definition = match body {
                    TableBody::Columns(spec) => ddl::create(&spec, &name, self.encoding.as_ref()),
                    TableBody::Like(original) => Some(ddl::create_like(&self.tables[&original], &name, self.server)),
                    TableBody::Selected | TableBody::Unknown => None,
                };
                self.adopt(&name, definition, marks)
            }
            Statement::AlterTable { name, rename, alteration } => {
                let old = self.tables.remove(&name).unwrap();
                let new_name = rename.unwrap_or_else(|| name.clone());
                let Some(mut altered) = ddl::alter(&old, &name, &alteration, self.encoding.as_ref()) else {
                    return self.adopt(&new_name, None, marks);
                };
                ddl::rename(&mut altered.definition, &name, &new_name, self.server);
                self.adopt(&new_name, Some(altered.definition.clone()), marks)?;
                match altered.effect {
                    RowEffect::Rewritten(reason) if !marks.contains('~') => Err(format!("rewrites: {reason}")),
                    RowEffect::Rewritten(_) | RowEffect::Doubtful(_) => Ok(()),
                    RowEffect::Kept => self.check_rows(&new_name, &altered, before.unwrap()),
                }
            }
            Statement::RenameTables(pairs) => {
                for (from, to) in &pairs {
                    let mut definition = self.tables.remove(from).unwrap();
                    ddl::rename(&mut definition, from, to, self.server);
                    self.tables.insert(to.clone(), definition);
                }
                let (_, last) = pairs.last().unwrap();
                self.adopt(last, self.tables.get(last).cloned(), marks)
            }
            Statement::DropTables(names) => {
                self.tables.retain(|name, _| !names.contains(name));
                Ok(())
            }
            Statement::AlterDatabase { change, .. } => {
                self.encoding = change.applied_to(self.encoding.as_ref());
                Ok(())
            }
            Statement::Unknown { verb } if verb == "SET" => {
                self.read_settings();
                Ok(())
            }
            Statement::Unknown { .. } => Err("not understood".into()),
            _ => Ok(()),
        }
    }

    fn log_position(&mut self) -> String {
        let status = self.session.try_rows("SHOW MASTER STATUS");
        let row = status.unwrap_or_else(|_| self.session.rows("SHOW BINARY LOG STATUS")).remove(0);
        format!("IN '{}' FROM {}", text(&row[0]), text(&row[1]))
    }

    fn logged_since(&mut self, start: &str) -> String {
        let prefix = format!("use `{}`; ", self.session.database);
        let events = self.session.rows(&format!("SHOW BINLOG EVENTS {start}"));
        events.iter().find_map(|event| text(&event[5]).strip_prefix(&prefix).map(Into::into)).unwrap()
    }

    fn plain_rows(&mut self, sql: &str, results: &str) -> Vec<Vec<Option<Vec<u8>>>> {
        self.session.run(&format!("SET sql_mode = '', character_set_results = {results}"));
        let rows = self.session.rows(sql);
        self.session.run(&format!("SET sql_mode = '{}', character_set_results = utf8mb4", self.sql_mode));
        rows
    }

    /// Keeps the derived definition if the catalogue agrees with it, and the catalogue's otherwise.
    fn adopt(&mut self, name: &TableName, derived: Option<Definition>, marks: &str) -> Result<(), String> {
        let shown = self.plain_rows(&format!("SHOW CREATE TABLE {}", name.quoted()), "utf8mb4").remove(0).remove(1);
        let read = ddl::parse_definition(shown.as_ref().unwrap(), name, self.server, false)
            .unwrap_or_else(|| panic!("{}: cannot read {}", self.session.flavor, text(&shown)));
        let expected = facts(&read);
        self.tables.insert(name.clone(), read);
        let Some(derived) = derived else {
            return if marks.contains('!') { Ok(()) } else { Err("the definition is in doubt".into()) };
        };
        let found = facts(&derived);
        if found != expected {
            let only = |a: &[String], b: &[String]| Vec::from_iter(a.iter().filter(|x| !b.contains(x)).cloned());
            return Err(format!("derived {:?}\n    server  {:?}", only(&found, &expected), only(&expected, &found)));
        }
        self.tables.insert(name.clone(), derived);
        Ok(())
    }

    fn rows(&mut self, name: &TableName, definition: &Definition) -> Vec<Row> {
        let list = Vec::from_iter(definition.columns.iter().map(selection)).join(", ");
        let rows = self.plain_rows(&format!("SELECT {list} FROM {}", name.quoted()), "NULL");
        let cell = |(column, selected): (&Column, Option<Vec<u8>>)| {
            let mut bytes = Vec::new();
            let kind = selected.map(|selected| write_selected(&column.kind, &selected, &mut bytes).unwrap());
            (column.id, kind.map_or(Value::NULL, |kind| Value { kind, bytes: &bytes }).to_json())
        };
        rows.into_iter().map(|row| definition.columns.iter().zip(row).map(cell).collect()).collect()
    }

    fn check_rows(&mut self, name: &TableName, altered: &Altered, before: Vec<Row>) -> Result<(), String> {
        self.derived += 1;
        let after = self.rows(name, &altered.definition);
        for column in &altered.definition.columns {
            let is_old = before.first().is_some_and(|row| row.contains_key(&column.id));
            let mut bytes = Vec::new();
            let kind = write_json(column.fill.as_deref().unwrap_or("null"), &mut bytes).unwrap();
            let fill = Value { kind, bytes: &bytes }.to_json();
            let values = |rows: &[Row]| {
                let values = rows.iter().map(|row| row.get(&column.id).unwrap_or(&fill));
                let mut values =
                    Vec::from_iter(values.map(|value| if is_old { unpadded(value) } else { value.clone() }));
                values.sort();
                values
            };
            if values(&before) != values(&after) {
                return Err(format!("{}: derived {:?}, server {:?}", column.name, values(&before), values(&after)));
            }
        }
        Ok(())
    }
}

/// A number or a time without the zeros that a wider type adds.
fn unpadded(value: &str) -> String {
    let bare = value.trim_end_matches(['"', 'Z']);
    let bare = if bare.contains('.') { bare.trim_end_matches('0').trim_end_matches('.') } else { bare };
    bare.into()
}

/// All that the catalogue can confirm, by names in place of ids.
fn facts(table: &Definition) -> Vec<String> {
    let name = |id: &ColumnId| table.column(*id).unwrap().name.as_str();
    let names = |ids: &[ColumnId]| Vec::from_iter(ids.iter().map(name));
    let mut facts = vec![
        format!("{} {:?} {}", table.engine, table.encoding, table.versioning.is_some()),
        format!("key {:?}", names(&table.key)),
    ];
    facts.extend(table.columns.iter().enumerate().map(|(at, column)| {
        let flags = (column.nullable, column.generated, column.auto_increment);
        format!("{at} {} {} {:?} {:?} {flags:?}", column.name, column.declared, column.kind, column.collation)
    }));
    facts.extend(table.foreign_keys.iter().map(|key| {
        let parent = (key.parent.to_string(), &key.parent_columns, key.on_delete, key.on_update);
        format!("foreign key {} {:?} {parent:?}", key.name, names(&key.columns))
    }));
    facts.extend(table.indexes.iter().map(|index| match index.kind {
        IndexKind::Plain | IndexKind::Implicit | IndexKind::Search => format!("index {}", index.name),
        kind => {
            let parts = index.parts.iter().map(|part| (part.column.as_ref().map(name), part.prefix, part.descending));
            format!("{kind:?} {} {:?}", index.name, Vec::from_iter(parts))
        }
    }));
    facts.sort();
    facts
}
