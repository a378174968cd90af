//! Scripts that create tables as they were at a moment: `create_table_sql`, and with their rows, `dump_sql`.
//!
//! Every reason to refuse is found before the first statement, except a value that no literal can hold. A dump goes in
//! this order:
//!
//! ```text
//! settings ─▶ check that no table exists ─▶ databases ─▶ tables ─▶ rows, table by table ─▶ triggers ─▶ settings
//! ```
//!
//! It holds one `INSERT` and one page of rows at a time, whatever the size of the tables.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::layout::Layout;
use model::pattern::TableRef;
use model::schema::{ForeignKey, TableName, quote};
use model::value::{literal, text_literal};

use super::definition::{
    DefinitionSql, IfExists, create_database, enter_definition_session, in_definition_session, leave_definition_session,
};
use crate::history::VersionSearch;
use crate::query::table_at::schema_at;
use crate::query::{FixedMoment, Selection, Source, TableAt, TableRows, names};

/// An `INSERT` ends with the row that reaches this size, which is well below any server's `max_allowed_packet`.
const INSERT_BYTES: usize = 512 << 10;
/// MySQL allows a database's name so many characters.
const MAX_NAME_CHARACTERS: usize = 64;

/// Returns the statements that create a table, and its triggers, as they were at the moment.
pub fn create_table_script(source: &Source, name: &TableRef, at: &FixedMoment) -> Result<Vec<String>> {
    let layout = schema_at(source, name, at).map_err(|error| with_last_moment(source, name, error))?;
    let definition = DefinitionSql::new(&layout.version);
    let unknowns = definition.unknowns();
    warn_of(source, &unknowns);
    let mut statements = vec![
        create_database(&layout.version.name.database, definition.database_encoding()),
        commented(&unknowns, &definition.create_table(IfExists::Fail)),
    ];
    statements.extend(definition.create_triggers());
    Ok(in_definition_session(statements))
}

/// Whoever asks for a table that is gone wants to know when it was last there.
fn with_last_moment(source: &Source, name: &TableRef, error: Error) -> Error {
    let newest = names::versions(source, name).ok().and_then(|mut versions| versions.find(|version| version.captured));
    match newest {
        Some(version) if error.code == ErrorCode::NoTable && !version.is_current() => {
            let hint = format!(
                "The table last existed at {}. Pass that moment in the argument at.",
                source.describe(version.until.previous())
            );
            Error { hint, ..error }
        }
        _ => error,
    }
}

/// A script's comments are easily missed, so the caller is told that there are some.
fn warn_of(source: &Source, unknowns: &[String]) {
    if let Some(first) = unknowns.first() {
        let hint = "The comments in the script list everything that is missing.";
        source.caller.warn(Error::new(ErrorCode::Refused, "the script may be incomplete", first, hint));
    }
}

/// Puts comments before a statement. No name in a comment can end it.
fn commented(comments: &[String], statement: &str) -> String {
    let lines = comments.iter().map(|comment| format!("-- {}\n", comment.replace(char::is_control, " ")));
    String::from_iter(lines) + statement
}

/// A table of the dump.
struct DumpedTable {
    layout: Arc<Layout>,
    /// The dump gives the table this name.
    name: TableName,
    /// It is `None` if the table's engine keeps no rows of its own.
    rows: Option<TableAt>,
    /// The dump leaves these out.
    stray_keys: Vec<ForeignKey>,
}

impl DumpedTable {
    fn find(source: &Source, layout: Arc<Layout>, moment: Seq, when: &str, database: Option<&str>) -> Result<Self> {
        let mut rows = None;
        if layout.version.definition.holds_logged_rows() {
            let refused = |error: Error| {
                let hint = format!("{} To dump the other tables, name them in tables => '{{…}}'.", error.hint);
                Error { hint, ..error }
            };
            rows = Some(TableAt::of(source, layout.clone(), moment, when).map_err(refused)?);
        }
        let original = &layout.version.name;
        let name = TableName::new(database.unwrap_or(&original.database), &original.table);
        Ok(Self { layout, name, rows, stray_keys: Vec::new() })
    }

    /// In a new database, a key to a third one would tie the table to live rows, or to a namesake of its parent.
    fn drop_stray_keys(&mut self, dumped: &BTreeSet<TableName>) {
        let home = self.layout.version.name.database.clone();
        let is_stray = |key: &ForeignKey| key.parent.database != home && !dumped.contains(&key.parent);
        if self.name.database != home && self.layout.version.definition.foreign_keys.iter().any(is_stray) {
            let keys = &mut Arc::make_mut(&mut self.layout).version.definition.foreign_keys;
            self.stray_keys = keys.extract_if(.., |key| is_stray(key)).collect();
        }
    }

    fn definition(&self) -> DefinitionSql<'_> {
        DefinitionSql::new(&self.layout.version).renamed(self.name.clone())
    }

    /// Returns a sentence for each thing that the dump lacks of the table.
    fn unknowns(&self) -> Vec<String> {
        let version = &self.layout.version;
        let table = &version.name;
        let mut unknowns = self.definition().unknowns();
        if self.rows.is_none() {
            unknowns.push(format!(
                "The rows of {table} are left out, because its engine is not known to store the \
                rows that the binlog shows."
            ));
        }
        for column in version.omitted.iter().filter_map(|id| version.definition.column(*id)) {
            unknowns.push(format!("Column {} of {table} is in exclude_columns, and gets its default.", column.name));
        }
        for key in &self.stray_keys {
            unknowns.push(format!(
                "The foreign key {} of {table} is left out, since the dump lacks {}.",
                key.name, key.parent
            ));
        }
        unknowns
    }
}

/// This yields the statements of a dump, one by one.
pub struct DumpStatements {
    source: Source,
    /// These come before anything else that is left.
    ready: VecDeque<String>,
    /// These tables are yet to be created, then filled, and then given their triggers.
    to_create: VecDeque<DumpedTable>,
    to_fill: VecDeque<DumpedTable>,
    filling: Option<InsertWriter>,
    to_finish: VecDeque<DumpedTable>,
    is_closed: bool,
}

impl DumpStatements {
    pub fn new(source: &Source, at: &FixedMoment, selection: &Selection, database: Option<&str>) -> Result<Self> {
        if let Some(database) = database {
            check_database_name(database)?;
        }
        let moment = at.resolve(source)?;
        let mut tables = VecDeque::new();
        for layout in chosen_tables(source, moment, &at.text, selection)? {
            tables.push_back(DumpedTable::find(source, layout, moment, &at.text, database)?);
        }
        check_names_differ(&tables)?;
        let dumped = BTreeSet::from_iter(tables.iter().map(|table| table.layout.version.name.clone()));
        for table in &mut tables {
            table.drop_stray_keys(&dumped);
        }
        warn_of(source, &Vec::from_iter(tables.iter().flat_map(DumpedTable::unknowns).take(1)));

        let summary = [
            format!("A dump of source {} at moment {}.", source.name(), source.describe(moment)),
            format!("It creates {} tables, and changes nothing if one of them exists.", tables.len()),
        ];
        let mut ready = VecDeque::from(enter_definition_session());
        if let Some(first) = ready.front_mut() {
            *first = commented(&summary, first);
        }
        ready.extend(stop_if_any_exists(&tables));
        let databases = tables.iter().map(|table| (&table.name.database, table.definition().database_encoding()));
        ready
            .extend(BTreeMap::from_iter(databases).into_iter().map(|(name, encoding)| create_database(name, encoding)));
        Ok(Self {
            source: source.clone(),
            ready,
            to_create: tables,
            to_fill: VecDeque::new(),
            filling: None,
            to_finish: VecDeque::new(),
            is_closed: false,
        })
    }

    /// Takes the next step, which may make some statements ready. Returns false after the last.
    fn step(&mut self) -> Result<bool> {
        if let Some(table) = self.to_create.pop_front() {
            self.ready.push_back(commented(&table.unknowns(), &table.definition().create_table(IfExists::Fail)));
            self.to_fill.push_back(table);
        } else if let Some(writer) = &mut self.filling {
            match writer.next_insert()? {
                Some(insert) => self.ready.push_back(insert),
                None => self.end_filling(),
            }
        } else if let Some(mut table) = self.to_fill.pop_front() {
            self.filling = table.rows.take().map(|rows| InsertWriter::new(&table, rows));
            self.to_finish.push_back(table);
        } else if let Some(table) = self.to_finish.pop_front() {
            self.ready.extend(table.definition().create_triggers());
        } else if !self.is_closed {
            self.is_closed = true;
            self.ready.extend(leave_definition_session());
            self.ready.extend(run_if_taken("'SET SESSION TRANSACTION READ WRITE'"));
            self.ready.push_back(commented(&["The dump is complete.".into()], "SET @mysql_cdc_taken = NULL;"));
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// The session may have `autocommit` off.
    fn end_filling(&mut self) {
        let Some(writer) = self.filling.take() else { return };
        let table = &writer.rows.table.layout.version.name;
        let mut comments = vec![format!("{table} had {} rows.", writer.row_count)];
        if writer.redacted_count > 0 {
            let redacted =
                format!("{} values of {table} were redacted, and got their defaults.", writer.redacted_count);
            warn_of(&self.source, std::slice::from_ref(&redacted));
            comments.push(redacted);
        }
        self.ready.push_back(commented(&comments, "COMMIT AND NO CHAIN NO RELEASE;"));
    }
}

impl Iterator for DumpStatements {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            match self.step() {
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => return Some(Err(error)),
            }
        }
        self.ready.pop_front().map(Ok)
    }
}

/// Returns the captured tables that the selection has at the moment, by name.
fn chosen_tables(source: &Source, moment: Seq, when: &str, selection: &Selection) -> Result<Vec<Arc<Layout>>> {
    let mut layouts = Vec::new();
    for version in source.history.versions(VersionSearch::All).filter(|version| version.holds(moment)) {
        let layout = source.history.layout(version.id);
        let name = &layout.version.name;
        if version.captured && selection.has(name) {
            layouts.push(layout);
        } else if name.is_unlisted() && matches!(selection, Selection::All) {
            let message = format!("cannot tell which tables the database {} had at {when}", name.database);
            let detail = "The database was dropped before capture could list its tables.";
            let hint = "Take its tables from a backup. To dump the other tables, name them in tables => '{…}'.";
            source.refuse(Error::new(ErrorCode::Refused, message, detail, hint))?;
        }
    }
    layouts.sort_by(|a, b| a.version.name.cmp(&b.version.name));
    if let Selection::Only { names: wanted, .. } = selection {
        let found = BTreeSet::from_iter(layouts.iter().map(|layout| layout.version.name.to_string()));
        if let Some(absent) = wanted.difference(&found).next() {
            let name = names::parse(absent)?;
            return Err(with_last_moment(source, &name, names::missing(source, &name, &format!(" at {when}"))));
        }
    }
    if layouts.is_empty() {
        let message = format!("source \"{}\" has no table to dump at {when}", source.name());
        let detail = "No captured table existed then, or none of those that were asked for.";
        return Err(Error::new(ErrorCode::NoTable, message, detail, "Choose another moment, or other tables."));
    }
    Ok(layouts)
}

fn check_database_name(name: &str) -> Result<()> {
    let has_bad_character = name.contains(|character: char| character.is_control() || character.len_utf8() > 3);
    if name.is_empty() || name.ends_with(' ') || name.chars().count() > MAX_NAME_CHARACTERS || has_bad_character {
        let detail = "A name has 1 to 64 characters, none of them a control character, and does not end in a space.";
        let hint = "Pass the bare name, as in database => 'shop_then'.";
        return Err(Error::new(ErrorCode::BadArgument, "invalid database name", detail, hint));
    }
    Ok(())
}

/// Tables from several databases may meet in one.
fn check_names_differ(tables: &VecDeque<DumpedTable>) -> Result<()> {
    let mut originals = BTreeMap::new();
    for table in tables {
        let original = &table.layout.version.name;
        if let Some(other) = originals.insert(&table.name, original) {
            let message = format!("cannot dump two tables as {}", table.name);
            let detail = format!("Both {other} and {original} would get that name.");
            let hint = format!("Dump one database at a time, as with tables => '{{{}.*}}'.", original.database);
            return Err(Error::new(ErrorCode::BadArgument, message, detail, hint));
        }
    }
    Ok(())
}

/// Returns the statements that fail with MySQL's own error if one of the tables exists. A client may go on after an
/// error, so they then make the session read-only too.
fn stop_if_any_exists(tables: &VecDeque<DumpedTable>) -> Vec<String> {
    let mut statements = vec!["SET @mysql_cdc_taken = NULL;".to_owned()];
    for DumpedTable { name, .. } in tables {
        statements.push(format!(
            "SET @mysql_cdc_taken = IF(EXISTS (SELECT 1 FROM information_schema.tables \
             WHERE table_schema = {} AND table_name = {}), {}, @mysql_cdc_taken);",
            text_literal(&name.database),
            text_literal(&name.table),
            text_literal(&name.quoted())
        ));
    }
    statements.extend(run_if_taken("CONCAT('CREATE TABLE ', @mysql_cdc_taken, ' (id INT)')"));
    statements.extend(run_if_taken("'SET SESSION TRANSACTION READ ONLY'"));
    statements
}

/// There is no `IF` statement outside a stored program, so the statement is chosen as text, and then prepared.
fn run_if_taken(statement: &str) -> [String; 4] {
    [
        format!("SET @mysql_cdc_step = IF(@mysql_cdc_taken IS NULL, 'DO 0', {statement});"),
        "PREPARE mysql_cdc_step FROM @mysql_cdc_step;".into(),
        "EXECUTE mysql_cdc_step;".into(),
        "DEALLOCATE PREPARE mysql_cdc_step;".into(),
    ]
}

/// This writes a table's rows as statements of many rows each.
struct InsertWriter {
    rows: TableRows,
    /// This is the start of each statement, up to `VALUES`.
    head: String,
    /// The columns that take a value have these slots.
    slots: Vec<usize>,
    row_count: u64,
    redacted_count: u64,
}

impl InsertWriter {
    fn new(table: &DumpedTable, rows: TableAt) -> Self {
        let layout = &table.layout;
        let definition = table.definition();
        let columns = Vec::from_iter(layout.table_order().filter(|column| !definition.is_computed(column)));
        let names = Vec::from_iter(columns.iter().map(|column| quote(&column.name)));
        Self {
            rows: TableRows::all(rows),
            head: format!("INSERT INTO {} ({}) VALUES", table.name.quoted(), names.join(", ")),
            slots: columns.iter().filter_map(|column| layout.slot(column.id)).collect(),
            row_count: 0,
            redacted_count: 0,
        }
    }

    fn next_insert(&mut self) -> Result<Option<String>> {
        let mut rows = Vec::new();
        let mut bytes = 0;
        while bytes < INSERT_BYTES
            && let Some(row) = self.next_values()?
        {
            bytes += row.len();
            rows.push(row);
        }
        Ok((!rows.is_empty()).then(|| format!("{}\n{};", self.head, rows.join(",\n"))))
    }

    /// Returns the next row's values, in parentheses.
    fn next_values(&mut self) -> Result<Option<String>> {
        let Some(row) = self.rows.next_stored()? else { return Ok(None) };
        let mut scratch = Vec::new();
        let mut values = Vec::with_capacity(self.slots.len());
        for &slot in &self.slots {
            let column = row.layout.column(slot);
            let value = row.projection.value(row.image, slot, &mut scratch);
            if value.is_redacted() {
                self.redacted_count += 1;
                values.push("DEFAULT".to_owned());
                continue;
            }
            values.push(literal(&column.kind, value).ok_or_else(|| {
                let message = format!("cannot dump {}", row.layout.version.name);
                let detail =
                    format!("A stored value of column {} is not valid for the type {}.", column.name, column.declared);
                Error::new(
                    ErrorCode::Refused,
                    message,
                    detail,
                    "Read the table with mysql_cdc.as_of(), or leave it out with the argument tables.",
                )
            })?);
        }
        self.row_count += 1;
        Ok(Some(format!("({})", values.join(","))))
    }
}
