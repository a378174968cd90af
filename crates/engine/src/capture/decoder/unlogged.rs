//! Changes that a logged event may have made to other tables than its own, with no rows in the log: through a
//! trigger, a MERGE table, or a foreign key that is not known.

use std::sync::Arc;

use binlog::events::Query;
use binlog::rows::{RowReader, TableMap};
use ddl::Context;
use model::layout::Layout;
use model::ledger::{Skip, SkipReason};
use model::pattern::is_system_database;
use model::resume_point::ResumePoint;
use model::schema::TableName;
use model::server::Server;
use model::version::{SchemaState, TableId};

use super::maps::Route;
use super::{Decoder, DecoderHost, offline};
use crate::capture::batch::Step;
use crate::capture::inspection::Inspection;

const MERGE: &str = "mrg_myisam";
const UNKNOWN_KEYS: &str = "a change may have cascaded by foreign keys that are not known";

impl<O: DecoderHost> Decoder<O> {
    /// Takes a change of rows that was logged as its text.
    pub(super) fn statement_change(
        &mut self,
        mut skip: Skip,
        targets: &[TableName],
        query: &Query<'_>,
        context: Option<&Context<'_>>,
        at: &ResumePoint,
    ) -> Result<(), O::Error> {
        skip.tables = targets.iter().filter(|name| self.filter.captures(name)).map(TableName::to_string).collect();
        if targets.is_empty() || !skip.tables.is_empty() {
            self.skip_all(skip);
            return Ok(());
        }
        let Some(target) = targets.iter().find(|name| !is_system_database(&name.database)) else { return Ok(()) };
        let is_parent = |name| self.tables.descendants(name).iter().any(|child| child.version.captured);
        if targets.iter().any(is_parent) {
            self.miss_all(&format!("a change of {target}, which cascades, was logged as a statement"));
        } else if !self.opens_nothing_captured(query, targets)
            && !self.writes_targets_alone(targets, query, context, at)?
        {
            self.offline.unfinished.clear();
            self.push(Step::DoubtAll(format!(
                "a change of {target} was logged as a statement, and a trigger or function may have written to any table"
            )));
        }
        Ok(())
    }

    fn opens_nothing_captured(&self, query: &Query<'_>, targets: &[TableName]) -> bool {
        let is_followed = |database: &[u8]| {
            str::from_utf8(database).map_or(true, |name| !name.is_empty() && self.filter.may_capture_in(name))
        };
        let opened = query.opened_databases.filter(|_| !targets.iter().any(|name| self.follows(name)));
        opened.is_some_and(|names| !names.split(|byte| *byte == 0).any(is_followed))
    }

    /// Whether the statement calls no stored function, names no view, and fires no trigger.
    fn writes_targets_alone(
        &mut self,
        targets: &[TableName],
        query: &Query<'_>,
        context: Option<&Context<'_>>,
        at: &ResumePoint,
    ) -> Result<bool, O::Error> {
        let Some(read) = context.and_then(|context| ddl::tables_read(query.text, context)) else { return Ok(false) };
        for name in targets {
            if !self.inspection(name, at)?.is_some_and(|found| found.is_inert) {
                return Ok(false);
            }
        }
        for name in read {
            if self.tables.named(&name).is_none() && !self.inspection(&name, at)?.is_some_and(|found| found.is_table) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `None` unless the server can be asked, and its answer holds for the time of the resume point.
    pub(super) fn inspection(&mut self, name: &TableName, at: &ResumePoint) -> Result<Option<&Inspection>, O::Error> {
        if !self.inspections.contains_key(name)
            && let Some(inspection) = self.outside.inspect(at, name)?
        {
            self.inspections.insert(name.clone(), inspection);
        }
        Ok(self.inspections.get(name).filter(|inspection| inspection.holds_at(&at.position)))
    }

    /// If the table is a MERGE table, the captured tables that may be its members: those of MyISAM that have its
    /// columns. Their changes are logged under its name. Without a map, any table of MyISAM may be one.
    pub(super) fn merge_members(&mut self, name: &TableName, map: Option<&TableMap>) -> Result<Vec<TableId>, O::Error> {
        let tracked = self.tables.named(name).filter(|layout| layout.version.schema_state == SchemaState::Known);
        if is_system_database(&name.database)
            || tracked.as_ref().is_some_and(|own| own.version.definition.engine != MERGE)
        {
            return Ok(Vec::new());
        }
        let may_be_member = |layout: &&Arc<Layout>| {
            let definition = &layout.version.definition;
            layout.version.captured
                && definition.engine == "myisam"
                && map.is_none_or(|map| RowReader::fits(map, definition))
        };
        let members = Vec::from_iter(self.tables.iter().filter(may_be_member).map(|layout| layout.version.table));
        let is_merge = !members.is_empty()
            && (tracked.is_some() || self.outside.definition(name)?.is_some_and(|present| present.engine == MERGE));
        Ok(if is_merge { members } else { Vec::new() })
    }

    pub(super) fn miss_members(&mut self, members: &[TableId]) {
        for &member in members {
            self.push(Step::Doubt(member, "rows were changed through a MERGE table that may hold it".into()));
        }
    }

    /// Takes an update or delete that may have cascaded into tables whose foreign keys are not known.
    ///
    /// MySQL flags the map of a table that a foreign key refers to, and does not say by which table. MariaDB maps each
    /// table that the statement can cascade into.
    pub(super) fn miss_cascades_by_unknown_keys(
        &mut self,
        parent: &Route,
        server: Server,
        at: &ResumePoint,
    ) -> Result<(), O::Error> {
        let mut suspects = Vec::new();
        if server.is_mariadb() {
            for id in self.maps.of_statement.clone().into_iter().skip(1) {
                suspects.extend(self.route(id, server, at)?.and_then(|route| self.tables.named(&route.name)));
            }
            // The gap in the parent's changes is what stops an undo of that table alone.
            suspects.extend(self.tables.named(&parent.name).filter(|_| !O::HAS_CATALOGUE));
        } else if parent.is_referred_to && !O::HAS_CATALOGUE {
            suspects.extend(self.tables.iter().filter(|layout| !offline::is_whole(layout)).cloned());
        }
        suspects.retain(|layout| layout.version.captured && !offline::is_whole(layout));
        suspects.sort_by_key(|layout| layout.version.table);
        if !O::HAS_CATALOGUE && !suspects.is_empty() {
            let skip =
                Skip::new(SkipReason::UnhandledRowEvent).with_detail(format!("{UNKNOWN_KEYS}; give a schema_file"));
            self.push(Step::Skip(Skip { tables: vec![parent.name.to_string()], ..skip }));
        }
        for suspect in suspects {
            self.push(Step::Miss(suspect.version.table, UNKNOWN_KEYS.into()));
        }
        Ok(())
    }
}
