//! Knows each table's schema as it was at the stream's position.
//!
//! # The schema comes from the log's own time
//!
//! A rows event does not name its columns, so it can be read only with the definition that its table had when the event
//! was written. The server's catalogue has today's definition, and the stream may be hours behind. So the tracker reads
//! the catalogue once, and from then on the log's own DDL is applied to what it holds.
//!
//! Sometimes the log does not tell: at the first start, after a gap, or after DDL that was not understood. The tracker
//! then takes a [`CatalogSnapshot`], which is a listing of the catalogue together with a scan of the log, from the
//! stream's position up to the listing, for DDL. A listed definition counts only from its table's last DDL on:
//!
//! ```text
//!            stream                 ALTER TABLE b              listing
//! log    ──────●──────────────────────────●──────────────────────●────▶
//! table a      ├─ Known: no DDL lies between here and the listing ────▶
//! table b      ├─ Unknown: rows skipped ──┼─ Known, as listed ────────▶
//! ```
//!
//! The listing shows `b` as the `ALTER` left it. If the `ALTER` lost nothing, the snapshot reads it backwards, and a dump
//! may tell the definition too. Otherwise nothing sure is known of the rows before. Then `b` is `Unknown`, and its rows
//! are skipped and counted, never guessed at. After each transaction the tracker looks whether the stream has passed
//! the DDL that hides an unknown table, and if so adopts its definition. DDL that ran while the catalogue was being
//! read may or may not be in the listing, so its table waits for the next snapshot. A snapshot is dropped once the
//! stream reaches it, because its scan says nothing of later DDL.
//!
//! DDL that was kept out of the log escapes all this. Therefore each table map is checked against the tracked
//! definition, and a mismatch has the table [rechecked](SchemaTracker::recheck).
//!
//! A table's [details](model::details) come with its definition. Where they are lacking or in doubt, as after an update
//! from 0.1.0, they are taken from the next snapshot, once the stream has passed the last DDL that changed them.
//!
//! Every change to a table makes a new version, and a `Define` or `Drop` step that tells the recorder of it.

mod catalog_lookups;

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use model::change::Op;
use model::layout::Layout;
use model::listing::{Listed, Listing, PackedListed};
use model::pattern::{Filter, is_system_database};
use model::position::Position;
use model::schema::{Encoding, TableName};
use model::version::{KeySpace, SchemaState, TableId, Version, VersionId};

use super::batch_builder::BatchBuilder;
use super::draft::VersionDraft;
use crate::capture::batch::{ContentsAfterDdl, Step};
use crate::capture::catalog_snapshot::CatalogSnapshot;
use crate::capture::tables::Tables;
use crate::history::CatalogState;

pub(super) struct SchemaTracker {
    filter: Filter,
    has_catalog: bool,
    tables: Tables,
    /// The tables whose state is `Unknown`.
    unknown: BTreeSet<TableId>,
    /// The tables whose details the snapshot is to complete.
    incomplete: BTreeSet<TableId>,
    catalog: CatalogState,
    /// Whether `catalog` has changed since the last checkpoint.
    catalog_changed: bool,
    snapshot: Option<CatalogSnapshot>,
    generation: u64,
    /// The generation at which the unknown tables were last looked at.
    resolved_generation: Option<u64>,
}

impl SchemaTracker {
    pub fn new(mut filter: Filter, has_catalog: bool, catalog: CatalogState, tables: &[Arc<Layout>]) -> Self {
        if catalog.lower_case_names {
            filter.fold_case();
        }
        let unknown = tables.iter().filter(|layout| layout.version.schema_state == SchemaState::Unknown);
        Self {
            filter,
            has_catalog,
            tables: Tables::new(tables),
            unknown: unknown.map(|layout| layout.version.table).collect(),
            incomplete: BTreeSet::new(),
            catalog,
            catalog_changed: false,
            snapshot: None,
            generation: 0,
            resolved_generation: None,
        }
    }

    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    pub fn tables(&self) -> &Tables {
        &self.tables
    }

    pub fn lower_case_names(&self) -> bool {
        self.catalog.lower_case_names
    }

    /// The generation grows with each change of schema. What was derived from the schema holds while it stays the same.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn has_snapshot(&self) -> bool {
        self.snapshot.is_some()
    }

    pub fn has_unknown_tables(&self) -> bool {
        !self.unknown.is_empty()
    }

    pub fn knows_any_table(&self) -> bool {
        self.tables.iter().any(|layout| layout.version.schema_state == SchemaState::Known)
    }

    pub fn is_tracked(&self, name: &TableName) -> bool {
        self.tables.named(name).is_some()
    }

    /// Returns the table if it is tracked and its definition is known.
    pub fn known_table(&self, name: &TableName) -> Option<Arc<Layout>> {
        self.tables.named(name).filter(|layout| layout.version.schema_state == SchemaState::Known)
    }

    /// Whether a table of this name is to be tracked, even if it is not captured.
    pub fn follows(&self, name: &TableName) -> bool {
        if self.filter.may_capture_in(&name.database) || !self.tables.children(name).is_empty() {
            return true;
        }
        // Without a catalogue, nobody could be asked about the table later, when the patterns have changed.
        !self.has_catalog && !is_system_database(&name.database)
    }

    /// Whether a change of this table can cascade into a captured one.
    pub fn cascades_into_captured(&self, name: &TableName) -> bool {
        self.tables.descendants(name).iter().any(|child| child.version.captured)
    }

    /// Returns the database's default character set and collation, if the database is known.
    pub fn database(&self, name: &str) -> Option<&Encoding> {
        self.catalog.databases.get(name)
    }

    /// Whether the database is known, and can have no table that the MySQL user does not see.
    pub fn sees_whole_database(&self, name: &str) -> bool {
        let is_partly_visible = self.catalog.partly_visible.as_ref().is_some_and(|names| names.contains(name));
        self.database(name).is_some() && !is_partly_visible
    }

    /// Returns the tracked schema as a listing at `at`. A database with a table that is not known is left out.
    pub fn listing(&self, at: &Position) -> Listing {
        let mut listing = Listing::empty(at.clone(), at.clone(), self.catalog.lower_case_names);
        listing.databases.clone_from(&self.catalog.databases);
        for layout in self.tables.all() {
            let version = &layout.version;
            let listed = match version.schema_state {
                SchemaState::Known => Listed::Table(version.definition.clone()),
                SchemaState::Sequence => Listed::Sequence,
                SchemaState::Unknown | SchemaState::Unreadable(_) => {
                    listing.databases.remove(&version.name.database);
                    continue;
                }
            };
            listing.tables.push((version.name.clone(), PackedListed::new(&listed)));
        }
        listing
    }
}

/// These methods change the tracked schema as they are told.
impl SchemaTracker {
    /// Makes the draft its table's current version. `ddl` is the kind of statement that did so, if one did.
    pub fn define(
        &mut self,
        batch: &mut BatchBuilder,
        mut draft: VersionDraft,
        ddl: Option<Op>,
        mut contents: ContentsAfterDdl,
    ) -> Arc<Layout> {
        draft.exclude_columns(&self.filter);
        if let Some(details) = &mut draft.definition.details {
            let database = &draft.name.database;
            let encoding = self.database(database).or_else(|| self.snapshot.as_ref()?.database(database));
            details.database_encoding = encoding.cloned().or(details.database_encoding.take());
        }
        if matches!(contents, ContentsAfterDdl::Kept | ContentsAfterDdl::Doubtful(_)) && draft.reveals_column() {
            contents = ContentsAfterDdl::Changed("a column is no longer excluded".into());
        }
        let version = self.assign_ids(draft, &contents);
        if version.schema_state == SchemaState::Unknown {
            self.unknown.insert(version.table);
        } else {
            self.unknown.remove(&version.table);
        }
        if self.snapshot.is_some() && self.lacks_details(&version) {
            self.incomplete.insert(version.table);
        }
        let layout = Arc::new(Layout::new(version));
        self.tables.insert(layout.clone());
        self.publish(batch, Step::Define { layout: layout.clone(), ddl, contents }, ddl.is_some());
        layout
    }

    /// Stops tracking a table. `by_ddl` says whether a statement dropped it.
    pub fn remove(&mut self, batch: &mut BatchBuilder, table: TableId, by_ddl: bool) {
        self.tables.remove(table);
        self.unknown.remove(&table);
        self.publish(batch, Step::Drop { table, ddl: by_ddl }, by_ddl);
    }

    /// Sets a database's defaults. With `None`, the database is no longer known.
    pub fn set_database(&mut self, name: String, encoding: Option<Encoding>) {
        let databases = &mut self.catalog_mut().databases;
        match encoding {
            Some(encoding) => databases.insert(name, encoding),
            None => databases.remove(&name),
        };
    }

    /// Makes all that was derived from the schema stale.
    pub fn advance_generation(&mut self) {
        self.generation += 1;
    }

    pub fn forget_snapshot(&mut self) {
        self.snapshot = None;
    }

    /// Returns the state for a checkpoint to store, if it has changed since the last call.
    pub fn take_changed_catalog(&mut self) -> Option<CatalogState> {
        mem::take(&mut self.catalog_changed).then(|| self.catalog.clone())
    }

    /// Whether the catalogue could tell more of how the table was declared.
    fn lacks_details(&self, version: &Version) -> bool {
        let definition = &version.definition;
        self.has_catalog && version.is_recorded() && definition.granted.is_none() && definition.lacks_details()
    }

    fn catalog_mut(&mut self) -> &mut CatalogState {
        self.catalog_changed = true;
        &mut self.catalog
    }

    /// A table keeps its id for life. It keeps its key space until it is emptied, or its key changes.
    fn assign_ids(&mut self, draft: VersionDraft, contents: &ContentsAfterDdl) -> Version {
        let VersionDraft { previous, name, schema_state, definition, omitted } = draft;
        let previous = previous.as_ref().map(|layout| &layout.version);
        let captured = schema_state != SchemaState::Sequence && !name.is_unlisted() && self.filter.captures(&name);
        let catalog = self.catalog_mut();
        let id = VersionId(next_id(&mut catalog.versions));
        let table = match previous {
            Some(previous) => previous.table,
            None => TableId(next_id(&mut catalog.tables)),
        };
        let keyspace = match previous {
            Some(previous) if previous.definition.key == definition.key && *contents != ContentsAfterDdl::Empty => {
                previous.keyspace
            }
            _ => KeySpace(next_id(&mut catalog.keyspaces)),
        };
        Version { id, table, name, keyspace, captured, schema_state, definition, omitted }
    }

    /// Tells the recorder of a change, after the text of the DDL that made it.
    fn publish(&mut self, batch: &mut BatchBuilder, step: Step, by_ddl: bool) {
        if by_ddl {
            batch.push_statement(true);
        }
        self.advance_generation();
        batch.push(step);
    }
}

fn next_id(counter: &mut u32) -> u32 {
    *counter += 1;
    *counter
}
