//! Infers schemas for binlog files, which come with no catalogue to ask.
//!
//! A table map can make up for some of what is missing: the character set that a new table inherited or, with full row
//! metadata, a whole definition but for its foreign keys. Whatever only a catalogue could have confirmed is doubted.

use std::sync::Arc;

use binlog::events::Query;
use binlog::rows::{RowReader, TableMap};
use ddl::{Statement, Subject, TableSpec};
use model::layout::Layout;
use model::schema::{Definition, Encoding, TableName};
use model::server::Server;
use model::version::{SchemaState, TableId, VersionId};
use rustc_hash::FxHashMap;

use super::batch_builder::BatchBuilder;
use super::decode_context::DecodeContext;
use super::draft::VersionDraft;
use super::host::DecoderHost;
use super::schema_tracker::SchemaTracker;
use crate::capture::batch::{ContentsAfterDdl, Step};
use crate::capture::query_context::context;
use crate::capture::tables::{Tables, acting_keys, is_fully_known};

#[derive(Default)]
pub(super) struct FileInference {
    pending_creations: FxHashMap<TableId, PendingCreation>,
    /// The tables with a parent that is not fully known.
    exposed_children: Vec<TableId>,
    /// The schema's generation when `exposed_children` was worked out.
    exposed_generation: Option<u64>,
}

/// A `CREATE TABLE` that may lack only its database's character set.
///
/// It can be completed while the table is still as it was created, and empty: that is, while neither of the two numbers
/// here has changed.
struct PendingCreation {
    spec: TableSpec,
    version: VersionId,
    global_losses: u64,
}

impl FileInference {
    /// Keeps a `CREATE TABLE` that gave no definition, for the table's first map to complete.
    pub fn defer_creation(&mut self, batch: &BatchBuilder, layout: &Layout, spec: TableSpec) {
        let pending = PendingCreation { spec, version: layout.version.id, global_losses: batch.global_losses() };
        self.pending_creations.insert(layout.version.table, pending);
    }

    /// Completes a deferred `CREATE TABLE` at the table's first rows.
    ///
    /// From 8.0 on, MySQL's maps name each column's character set. At most one of those can be the inherited one and
    /// fit all the columns.
    pub fn finish_creation(
        &mut self,
        schema: &mut SchemaTracker,
        batch: &mut BatchBuilder,
        name: &TableName,
        map: &TableMap,
    ) {
        let Some(layout) = schema.tables().named(name) else { return };
        let Some(pending) = self.pending_creations.remove(&layout.version.table) else { return };
        if pending.version != layout.version.id || pending.global_losses != batch.global_losses() {
            return;
        }
        if let Some(definition) = definition_fitting(&pending.spec, name, map) {
            let draft = VersionDraft::after(&layout).with_known_definition(definition);
            schema.define(batch, draft, None, ContentsAfterDdl::Empty);
        }
    }

    /// Takes an update or delete in a table that is not fully known. It may have cascaded, through another such table,
    /// into one that is.
    pub fn miss_cascades_through_unknown_tables(&mut self, schema: &SchemaTracker, batch: &mut BatchBuilder) {
        if self.exposed_generation != Some(schema.generation()) {
            self.exposed_children = children_of_unknown_parents(schema.tables());
            self.exposed_generation = Some(schema.generation());
        }
        for &child in &self.exposed_children {
            let cause = "a change may have cascaded through a table whose schema is not known";
            batch.push(Step::Break(child, cause.into()));
        }
    }
}

/// Weakens a statement to what is sure. Without a catalogue, a database is known only while all its tables are tracked.
pub(super) fn weaken_statement(schema: &SchemaTracker, statement: &mut Statement, query: &Query<'_>) {
    match statement {
        Statement::CreateDatabase { if_not_exists, .. } if query.atomic => *if_not_exists = false,
        Statement::CreateDatabase { if_not_exists: true, .. } => *statement = Statement::Harmless,
        Statement::AlterDatabase { name, .. } if schema.database(name).is_none() => *statement = Statement::Harmless,
        _ => {}
    }
}

/// Applies [`distrust_namesakes`] to each table that the statement changes or drops.
pub(super) fn distrust_namesakes_in_statement<H: DecoderHost>(
    schema: &mut SchemaTracker,
    cx: &mut DecodeContext<'_, H>,
    statement: &Statement,
    query: &Query<'_>,
    server: Server,
) -> Result<(), H::Error> {
    if matches!(
        statement,
        Statement::CreateTable { .. } | Statement::Dml { .. } | Statement::Trigger(_) | Statement::Harmless
    ) {
        return Ok(());
    }
    let Some(context) = context(query, server, false) else { return Ok(()) };
    if let Subject::Tables { changed: names, .. } | Subject::Dropped(names) = ddl::outline(query.text, &context).subject
    {
        for name in &names {
            distrust_namesakes(schema, cx, name)?;
        }
    }
    Ok(())
}

/// Distrusts the tables whose names differ from an untracked name only in case. A log does not say whether its server
/// ignored the case of names, so the name may have meant one of them.
pub(super) fn distrust_namesakes<H: DecoderHost>(
    schema: &mut SchemaTracker,
    cx: &mut DecodeContext<'_, H>,
    name: &TableName,
) -> Result<(), H::Error> {
    if schema.lower_case_names() || schema.is_tracked(name) {
        return Ok(());
    }
    let mut namesakes = Vec::new();
    for layout in schema.tables().all() {
        let version = &layout.version;
        if version.schema_state == SchemaState::Known
            && equal_ignoring_case(&version.name.table, &name.table)
            && equal_ignoring_case(&version.name.database, &name.database)
        {
            namesakes.push(version.name.clone());
        }
    }
    let cause = "the binlog also spells the table's name in another letter case; see the option lower_case_table_names";
    schema.distrust(cx, namesakes, cause)
}

/// Takes an unknown table's definition from its map, if that has full row metadata. Returns the current version.
pub(super) fn adopt_row_metadata(
    schema: &mut SchemaTracker,
    batch: &mut BatchBuilder,
    layout: Arc<Layout>,
    map: &TableMap,
) -> Arc<Layout> {
    if layout.version.schema_state != SchemaState::Unknown {
        return layout;
    }
    let Some(logged) = map.definition() else { return layout };
    let definition = logged.with_ids_of(&layout.version.definition);
    let draft = VersionDraft::after(&layout).with_known_definition(definition);
    schema.define(
        batch,
        draft,
        None,
        ContentsAfterDdl::Changed("the table's columns are known only from the metadata of its row events".into()),
    )
}

/// Tries each character set of the map as the database's default, until the definition fits the map.
fn definition_fitting(spec: &TableSpec, name: &TableName, map: &TableMap) -> Option<Definition> {
    let mut tried = Vec::new();
    for charset in map.charsets() {
        if tried.contains(&charset) {
            continue;
        }
        tried.push(charset);
        let inherited = Encoding { charset: charset.clone(), collation: None };
        if let Some(definition) = ddl::create(spec, name, Some(&inherited))
            && RowReader::new(map, &definition).is_ok()
        {
            return Some(definition);
        }
    }
    None
}

fn children_of_unknown_parents(tables: &Tables) -> Vec<TableId> {
    let is_known = |parent: &TableName| tables.named(parent).is_some_and(|layout| is_fully_known(&layout));
    let mut children = Vec::new();
    for child in tables.all() {
        if acting_keys(&child).any(|key| !is_known(&key.parent)) {
            children.push(child.version.table);
        }
    }
    children
}

fn equal_ignoring_case(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}
