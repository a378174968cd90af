//! Schemas where there is no catalogue to ask: what a table map can tell, and what must be doubted for want of one.

use std::sync::Arc;

use binlog::events::Query;
use binlog::rows::{RowReader, TableMap};
use ddl::{Statement, Subject, TableSpec};
use model::layout::Layout;
use model::listing::{Listed, Listing, PackedListed};
use model::position::Position;
use model::resume_point::ResumePoint;
use model::schema::{Definition, Encoding, TableName};
use model::server::Server;
use model::version::{SchemaState, TableId, VersionId};
use rustc_hash::FxHashMap;

use super::schema::Draft;
use super::{Decoder, DecoderHost, context};
use crate::capture::batch::{Contents, Step};
use crate::capture::tables::acting_keys;

#[derive(Default)]
pub(super) struct Offline {
    /// Tables that are still empty, and whose `CREATE TABLE` may lack only their database's character set.
    pub unfinished: FxHashMap<TableId, (VersionId, TableSpec)>,
    /// The children of tables whose own foreign keys are not known, as of a count of schema changes.
    at_risk: (u64, Vec<TableId>),
}

/// Whether its foreign keys are known too.
pub(super) fn is_whole(layout: &Layout) -> bool {
    layout.version.schema_state == SchemaState::Known && layout.version.definition.knows_foreign_keys()
}

/// An empty table is a base only if every later change of it will be seen.
pub(super) fn emptied(definition: &Definition) -> Contents {
    if definition.is_from_table_map() {
        Contents::Changed("its foreign keys are not known".into())
    } else {
        Contents::Empty
    }
}

impl<O: DecoderHost> Decoder<O> {
    /// The schema as it was followed up to here, for another decoder to start from.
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

    pub(super) fn knows_any_table(&self) -> bool {
        self.tables.all().iter().any(|layout| layout.version.schema_state == SchemaState::Known)
    }

    /// Weakens a statement to what is sure. A database is in the catalog only while all its tables are followed.
    pub(super) fn vet(
        &mut self,
        mut statement: Statement,
        query: &Query<'_>,
        server: Server,
        at: &ResumePoint,
    ) -> Result<Statement, O::Error> {
        match &mut statement {
            Statement::CreateDatabase { if_not_exists, .. } if query.atomic => *if_not_exists = false,
            Statement::CreateDatabase { if_not_exists: true, .. } => statement = Statement::Harmless,
            Statement::AlterDatabase { name, .. } if !self.catalog.databases.contains_key(name) => {
                statement = Statement::Harmless;
            }
            Statement::CreateTable { .. } | Statement::Dml { .. } | Statement::Trigger | Statement::Harmless => {}
            _ => {
                let outline = context(query, server, false).map(|context| ddl::outline(query.text, &context).subject);
                if let Some(Subject::Tables { changed: names, .. } | Subject::Dropped(names)) = outline {
                    names.iter().try_for_each(|name| self.doubt_namesakes(name, at))?;
                }
            }
        }
        Ok(statement)
    }

    /// A log does not say whether its server ignored the case of names.
    pub(super) fn doubt_namesakes(&mut self, name: &TableName, at: &ResumePoint) -> Result<(), O::Error> {
        if self.catalog.lower_case_names || self.tables.named(name).is_some() {
            return Ok(());
        }
        let same = |a: &str, b: &str| a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase));
        let mut namesakes = self.tables.all();
        namesakes.retain(|layout| {
            let version = &layout.version;
            version.schema_state == SchemaState::Known
                && same(&version.name.table, &name.table)
                && same(&version.name.database, &name.database)
        });
        let cause = "the log also spells its name in another case; see the option lower_case_table_names";
        self.doubt(namesakes.iter().map(|layout| layout.version.name.clone()), cause, at)
    }

    /// At a table's first rows. From 8.0 on, MySQL's maps name each column's character set, and at most one of those
    /// can be the inherited one and fit them all.
    pub(super) fn finish_creation(&mut self, name: &TableName, map: &TableMap) {
        let Some(layout) = self.tables.named(name) else { return };
        let unfinished = self.offline.unfinished.remove(&layout.version.table);
        let Some((_, spec)) = unfinished.filter(|(version, _)| *version == layout.version.id) else { return };
        let mut tried = Vec::new();
        for charset in map.charsets() {
            if tried.contains(&charset) {
                continue;
            }
            tried.push(charset);
            let definition = ddl::create(&spec, name, Some(&Encoding { charset: charset.clone(), collation: None }));
            if let Some(definition) = definition.filter(|definition| RowReader::new(map, definition).is_ok()) {
                self.define(
                    Draft { definition, schema_state: SchemaState::Known, ..Draft::of(&layout) },
                    None,
                    Contents::Empty,
                );
                return;
            }
        }
    }

    /// Takes an unknown table's definition from full row metadata.
    pub(super) fn adopt_metadata(&mut self, layout: Arc<Layout>, map: &TableMap) -> Arc<Layout> {
        let Some(logged) = (layout.version.schema_state == SchemaState::Unknown).then(|| map.definition()).flatten()
        else {
            return layout;
        };
        let definition = Definition { engine: String::new(), ..logged.with_ids_of(&layout.version.definition) };
        let draft = Draft { definition, schema_state: SchemaState::Known, ..Draft::of(&layout) };
        self.define(draft, None, Contents::Changed("only its rows tell its schema".into()))
    }

    /// Rows of a table that is not wholly known may cascade, through another such table, into one that is.
    pub(super) fn miss_cascades_through_unknown_tables(&mut self) {
        if self.offline.at_risk.0 != self.maps.schema_changes {
            let mut children = self.tables.all();
            children.retain(|child| {
                acting_keys(child).any(|key| !self.tables.named(&key.parent).is_some_and(|parent| is_whole(&parent)))
            });
            self.offline.at_risk =
                (self.maps.schema_changes, children.iter().map(|child| child.version.table).collect());
        }
        for child in self.offline.at_risk.1.clone() {
            self.push(Step::Miss(child, "a change may have cascaded through a table whose schema is not known".into()));
        }
    }
}
