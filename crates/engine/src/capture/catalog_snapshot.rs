//! Makes today's catalogue fit for reading yesterday's log.
//!
//! A listing of the catalogue comes from the stream's future. A scan of the log up to the listing notes the DDL in
//! between, and a table's listed definition holds from its last DDL on. The decoder's schema tracker has a timeline.
//! For the time before that there are two more sources: the source's dump, and the DDL read backwards.

use std::cell::OnceCell;

use std::collections::{BTreeMap, BTreeSet};

use binlog::events::{Damage, Event, Transaction};
use ddl::{Statement, TriggerChange};
use model::listing::{Listed, Listing, PackedListed};
use model::position::Position;
use model::schema::{ColumnId, Definition, Encoding, Label, TableName, Type};

use super::query_context::{context, parse_statement};
use super::schema_rewind::{PastDefinitions, SchemaEvent};

/// With more steps of DDL than this, the older half is no longer read backwards. That bounds the memory.
const MAX_SCHEMA_EVENTS: usize = 100_000;

/// A snapshot is a listing of the catalogue, with the DDL that lies between the stream and that listing.
pub struct CatalogSnapshot {
    /// The server's position just before the catalogue was read.
    from: Position,
    /// The server's position just after the catalogue was read.
    to: Position,
    lower_case_names: bool,
    /// The tables that were listed, and those outside the source's databases that were looked for.
    looked_for: BTreeSet<TableName>,
    partly_visible: BTreeSet<String>,
    tables: BTreeMap<TableName, PackedListed>,
    databases: BTreeMap<String, Encoding>,
    ddl: ScannedDdl,
    events: Vec<SchemaEvent>,
    /// These are worked out from the events when they are first needed, which is after the scan.
    past: OnceCell<PastDefinitions>,
    dump: Option<DumpedCatalog>,
}

/// This is what the source's dump says of the position at which it was made.
struct DumpedCatalog {
    at: Position,
    tables: BTreeMap<TableName, PackedListed>,
    databases: BTreeMap<String, Encoding>,
}

/// What a snapshot can tell of a table at one position of the stream.
pub(super) enum SnapshotAnswer {
    Present(Box<Listed>),
    Absent,
    /// DDL that concerns the table lies ahead of the stream, or ran while the catalogue was being read.
    NotYet,
}

impl CatalogSnapshot {
    /// Starts a snapshot, which must then [scan](Self::scan) the log up to its [end](Self::end). `also` are the tables
    /// outside the source's databases that the listing looked for.
    pub fn new(listing: Listing, also: &[TableName]) -> Self {
        let Listing { from, to, lower_case_names, databases, partly_visible, tables } = listing;
        let listed_names = tables.iter().map(|(name, _)| name);
        Self {
            from,
            to,
            lower_case_names,
            looked_for: also.iter().chain(listed_names).cloned().collect(),
            partly_visible,
            tables: tables.into_iter().collect(),
            databases,
            ddl: ScannedDdl::default(),
            events: Vec::new(),
            past: OnceCell::new(),
            dump: None,
        }
    }

    /// Adds the definitions of a dump that was made at `at`. A dump may leave out any table, and does not say so.
    pub fn with_dump(mut self, dump: Option<Listing>, at: &Position) -> Self {
        let Some(dump) = dump else { return self };
        let unlisted = dump.databases.keys().filter(|name| !self.databases.contains_key(*name));
        self.partly_visible.extend(unlisted.cloned());
        let is_understood = |(_, packed): &(TableName, PackedListed)| !matches!(packed.unpack(), Listed::Unreadable(_));
        let tables = dump.tables.into_iter().filter(is_understood).collect();
        self.dump = Some(DumpedCatalog { at: at.clone(), tables, databases: dump.databases });
        self
    }

    /// Makes a snapshot that can never tell anything, of any table.
    pub fn blind(lower_case_names: bool) -> Self {
        let listing = Listing::empty(never(), never(), lower_case_names);
        Self::new(listing, &[]).blinded()
    }

    /// Gives up on a scan that cannot reach its end. The snapshot then names the tables, and tells nothing of them.
    pub fn blinded(mut self) -> Self {
        self.from = never();
        self.to = never();
        self.ddl.last_unknown_statement = Some(never());
        self.events.clear();
        self
    }

    /// Returns the position that the scan must reach.
    pub fn end(&self) -> &Position {
        &self.to
    }

    /// Notes the DDL in the log's next transaction.
    pub fn scan(&mut self, mut transaction: Transaction<'_>) -> Result<(), Damage> {
        let at = &transaction.resume_point.position;
        let server = transaction.server;
        while let Some(logged) = transaction.next_event()? {
            if let Event::Query(query) = logged.event {
                let context = context(&query, server, self.lower_case_names);
                let statement = parse_statement(&query, context.as_ref());
                // DDL that failed, may have meant a temporary table, or ran beside the listing may have left no trace.
                let is_sure = query.error_code == 0 && !query.thread_specific && *at <= self.from;
                self.add_events(SchemaEvent::all_of(&statement, is_sure, server, at));
                self.ddl.note(statement, at);
            }
        }
        Ok(())
    }

    fn add_events(&mut self, events: Vec<SchemaEvent>) {
        if self.events.len() > MAX_SCHEMA_EVENTS {
            self.events.drain(..MAX_SCHEMA_EVENTS / 2);
            if let Some(oldest) = self.events.first_mut() {
                oldest.make_unknown();
            }
        }
        self.events.extend(events);
    }

    /// Returns the last scanned statement that may have changed the table's definition or any trigger.
    pub fn last_change(&self, name: &TableName) -> Option<Position> {
        let own = self.ddl.last_on_table(name);
        own.max(self.ddl.last_unknown_statement.as_ref()).max(self.ddl.last_trigger.as_ref()).cloned()
    }

    pub(super) fn lower_case_names(&self) -> bool {
        self.lower_case_names
    }

    /// Returns the databases that may have tables which the MySQL user cannot see.
    pub(super) fn partly_visible(&self) -> &BTreeSet<String> {
        &self.partly_visible
    }

    pub(super) fn looked_for(&self, name: &TableName) -> bool {
        self.looked_for.contains(name)
    }

    pub(super) fn table_at(&self, name: &TableName, at: &Position) -> SnapshotAnswer {
        if let Some(dumped) = self.dump_at(at).and_then(|dump| dump.tables.get(name)) {
            return SnapshotAnswer::Present(Box::new(dumped.unpack()));
        }
        let listed = self.tables.get(name).map(PackedListed::unpack);
        let mut last_ddl = self.ddl.last_on_table(name);
        // The rename of a parent changes the foreign keys of its children.
        if let Some(Listed::Table(definition)) = &listed {
            for key in &definition.foreign_keys {
                last_ddl = last_ddl.max(self.ddl.last_rename_to(&key.parent));
            }
        }
        let mut listed = if self.is_past(last_ddl, at) {
            let Some(listed) = listed else { return SnapshotAnswer::Absent };
            listed
        } else {
            let past = self.past.get_or_init(|| PastDefinitions::rewind(&self.tables, &self.events));
            let Some(listed) = past.at(name, at) else { return SnapshotAnswer::NotYet };
            listed
        };
        if let Listed::Table(definition) = &mut listed
            && !self.has_details_at(name, at)
        {
            definition.doubt_details("its indexes, defaults, options or triggers may be those of a later moment");
        }
        SnapshotAnswer::Present(Box::new(listed))
    }

    /// Whether the table's listed details hold at `at`. DDL that leaves the rows' layout alone may still lie ahead.
    pub(super) fn has_details_at(&self, name: &TableName, at: &Position) -> bool {
        let own = self.ddl.last_on_details.get(name);
        self.is_past(own.max(self.ddl.last_dropped_trigger.get(&name.database)), at)
    }

    pub(super) fn database(&self, name: &str) -> Option<&Encoding> {
        self.databases.get(name)
    }

    fn dump_at(&self, at: &Position) -> Option<&DumpedCatalog> {
        self.dump.as_ref().filter(|dump| dump.at == *at)
    }

    /// Returns the databases whose defaults are known to hold at `at`. Those of the dump come first.
    pub(super) fn databases_at(&self, at: &Position) -> impl Iterator<Item = (&String, &Encoding)> {
        let dumped = self.dump_at(at).into_iter().flat_map(|dump| &dump.databases);
        dumped.chain(self.databases.iter().filter(move |(name, _)| self.is_past(self.ddl.databases.get(*name), at)))
    }

    /// Returns the tables that may have existed where the scan began. The tables of a database that was dropped since
    /// cannot be named, so one [unlisted](TableName::unlisted) name stands for them.
    pub(super) fn table_names(&self) -> BTreeSet<TableName> {
        let mut names = BTreeSet::new();
        for name in self.tables.keys().chain(self.ddl.tables.keys()) {
            let is_created_later = self.ddl.tables.get(name).is_some_and(|ddl| ddl.is_created_by_first);
            if !is_created_later {
                names.insert(name.clone());
            }
        }
        if let Some(dump) = &self.dump {
            names.extend(dump.tables.keys().cloned());
        }
        for database in self.ddl.dropped_databases.keys() {
            names.insert(TableName::unlisted(database));
        }
        names
    }

    /// Whether some DDL, and every statement that was not understood, lies behind both the stream and the listing.
    fn is_past(&self, ddl: Option<&Position>, at: &Position) -> bool {
        let last = ddl.max(self.ddl.last_unknown_statement.as_ref());
        last.is_none_or(|last| last <= at && *last <= self.from)
    }
}

/// Returns a position that no stream reaches.
fn never() -> Position {
    Position::new(&format!(".{}", u64::MAX), u64::MAX)
}

/// The DDL that a scan has met. Each position is the end of the last transaction of its kind.
#[derive(Default)]
struct ScannedDdl {
    tables: BTreeMap<TableName, ScannedTableDdl>,
    /// The last statement that created, altered or dropped each database.
    databases: BTreeMap<String, Position>,
    dropped_databases: BTreeMap<String, Position>,
    /// The last statement that was not understood, and so may have changed any table.
    last_unknown_statement: Option<Position>,
    /// The last statement that created or dropped a trigger.
    last_trigger: Option<Position>,
    /// The last statement that changed only each table's details, such as its triggers or plain indexes.
    last_on_details: BTreeMap<TableName, Position>,
    /// The last statement that dropped a trigger in each database. It does not name the table.
    last_dropped_trigger: BTreeMap<String, Position>,
}

struct ScannedTableDdl {
    /// Whether the table cannot have existed before its first DDL.
    is_created_by_first: bool,
    last: Position,
    /// The last time that a table got this name, which foreign keys then followed.
    last_rename: Option<Position>,
}

impl ScannedDdl {
    fn note(&mut self, statement: Statement, at: &Position) {
        match statement {
            Statement::CreateTable { name, if_not_exists, or_replace, .. } => {
                self.note_table(name, !if_not_exists && !or_replace, at);
            }
            Statement::CreateSequence(name) => {
                self.note_table(name, true, at);
            }
            Statement::AlterTable { name, rename: None, alteration } if alteration.keeps_definition() => {
                self.last_on_details.insert(name, at.clone());
            }
            Statement::AlterTable { name, rename, alteration } => {
                for other in alteration.other_tables() {
                    self.note_table(other.clone(), false, at);
                }
                if let Some(to) = rename {
                    self.note_rename(name, to, at);
                } else {
                    self.note_table(name, false, at);
                }
            }
            Statement::RenameTables(pairs) => {
                for (from, to) in pairs {
                    self.note_rename(from, to, at);
                }
            }
            Statement::DropTables(names) => {
                for name in names {
                    self.note_table(name, false, at);
                }
            }
            Statement::DropDatabase(name) | Statement::CreateDatabase { name, or_replace: true, .. } => {
                self.dropped_databases.insert(name.clone(), at.clone());
                self.databases.insert(name, at.clone());
            }
            Statement::CreateDatabase { name, .. } | Statement::AlterDatabase { name, .. } => {
                self.databases.insert(name, at.clone());
            }
            Statement::Unknown { .. } => self.last_unknown_statement = Some(at.clone()),
            Statement::Trigger(change) => {
                self.last_trigger = Some(at.clone());
                match change {
                    TriggerChange::Create { table, .. } => self.last_on_details.insert(table, at.clone()),
                    TriggerChange::Drop { database, .. } => self.last_dropped_trigger.insert(database, at.clone()),
                    TriggerChange::Unknown => None,
                };
            }
            Statement::Truncate(_) | Statement::Rewrite(_) | Statement::Optimize(..) => {}
            Statement::Dml { .. } | Statement::Harmless => {}
        }
    }

    fn note_rename(&mut self, from: TableName, to: TableName, at: &Position) {
        self.note_table(from, false, at);
        let renamed = self.note_table(to, true, at);
        renamed.last_rename = Some(at.clone());
    }

    /// `creates` says that the statement would have failed if the table had existed.
    fn note_table(&mut self, name: TableName, creates: bool, at: &Position) -> &mut ScannedTableDdl {
        // A table of this name may have been dropped with its database.
        let is_created_by_first = creates && !self.dropped_databases.contains_key(&name.database);
        let first = || ScannedTableDdl { is_created_by_first, last: at.clone(), last_rename: None };
        let table = self.tables.entry(name).or_insert_with(first);
        table.last = at.clone();
        table
    }

    /// Returns the last DDL on the table itself, or the last drop of its database if that came later.
    fn last_on_table(&self, name: &TableName) -> Option<&Position> {
        let own = self.tables.get(name).map(|table| &table.last);
        own.max(self.dropped_databases.get(&name.database))
    }

    fn last_rename_to(&self, name: &TableName) -> Option<&Position> {
        self.tables.get(name)?.last_rename.as_ref()
    }
}

/// Whether the catalogue has nothing to add to a tracked definition, as far as rows and cascades go.
pub fn definitions_agree(tracked: &Definition, listed: &Definition) -> bool {
    columns_agree(tracked, listed)
        && column_indexes(tracked, &tracked.key) == column_indexes(listed, &listed.key)
        && comparable_foreign_keys(tracked) == comparable_foreign_keys(listed)
        && tracked.versioning.is_some() == listed.versioning.is_some()
        && tracked.granted == listed.granted
        && tracked.holds_logged_rows() == listed.holds_logged_rows()
}

fn columns_agree(tracked: &Definition, listed: &Definition) -> bool {
    let mut pairs = tracked.columns.iter().zip(&listed.columns);
    tracked.columns.len() == listed.columns.len()
        && pairs.all(|(tracked, listed)| tracked.name == listed.name && types_agree(&tracked.kind, &listed.kind))
}

fn types_agree(tracked: &Type, listed: &Type) -> bool {
    match (tracked, listed) {
        (Type::Enum { labels: tracked, .. }, Type::Enum { labels: listed, .. })
        | (Type::Set { labels: tracked, .. }, Type::Set { labels: listed, .. }) => labels_agree(tracked, listed),
        _ => tracked == listed,
    }
}

/// A label that the catalogue cannot show agrees with any.
fn labels_agree(tracked: &[Label], listed: &[Label]) -> bool {
    let mut pairs = tracked.iter().zip(listed);
    tracked.len() == listed.len() && pairs.all(|(tracked, listed)| listed.is_none() || tracked == listed)
}

/// Two definitions of a table may give its columns different ids, so columns are compared by their indexes.
fn column_indexes(definition: &Definition, ids: &[ColumnId]) -> Vec<Option<usize>> {
    ids.iter().map(|id| definition.columns.iter().position(|column| column.id == *id)).collect()
}

/// The parts of a foreign key that decide what it cascades into.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ComparableForeignKey<'a> {
    columns: Vec<Option<usize>>,
    parent: &'a TableName,
    /// The names are joined, and in lower case.
    parent_columns: String,
    on_delete: u8,
    on_update: u8,
}

fn comparable_foreign_keys(definition: &Definition) -> BTreeSet<ComparableForeignKey<'_>> {
    let mut keys = BTreeSet::new();
    for key in &definition.foreign_keys {
        keys.insert(ComparableForeignKey {
            columns: column_indexes(definition, &key.columns),
            parent: &key.parent,
            parent_columns: key.parent_columns.join("\0").to_lowercase(),
            on_delete: key.on_delete as u8,
            on_update: key.on_update as u8,
        });
    }
    keys
}
