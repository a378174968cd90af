//! Judges a change of rows that was logged as its text, with no rows.
//!
//! Such a change cannot be captured, so the only question is which histories it harms. It may reach other tables than
//! those it names: through a foreign key, a trigger, a view or a stored function.

use binlog::events::Query;
use ddl::Context;
use model::ledger::Skip;
use model::pattern::is_system_database;
use model::schema::TableName;

use super::decode_context::DecodeContext;
use super::host::DecoderHost;
use super::inspection_cache::InspectionCache;
use super::rows_handler::UNKNOWN_KEYS;
use super::schema_tracker::SchemaTracker;
use crate::capture::batch::Step;

pub(super) struct StatementDml<'a> {
    pub query: &'a Query<'a>,
    /// This is `None` if the statement's character set is not known.
    pub context: Option<&'a Context<'a>>,
    /// The tables that the statement names as changed. There are none if they could not be told.
    pub targets: &'a [TableName],
}

impl StatementDml<'_> {
    /// Adds the steps for what the statement may have done. `skip` is counted if it may name a captured table.
    pub fn record_loss<H: DecoderHost>(
        &self,
        schema: &SchemaTracker,
        inspections: &mut InspectionCache,
        cx: &mut DecodeContext<'_, H>,
        mut skip: Skip,
    ) -> Result<(), H::Error> {
        let captured = self.targets.iter().filter(|name| schema.filter().captures(name));
        skip.tables = captured.map(TableName::to_string).collect();
        if self.targets.is_empty() || !skip.tables.is_empty() {
            cx.batch.skip_all(skip);
            return Ok(());
        }
        let Some(target) = self.targets.iter().find(|name| !is_system_database(&name.database)) else { return Ok(()) };
        if self.targets.iter().any(|name| schema.cascades_into_captured(name)) {
            cx.batch.miss_all(format!(
                "a change of {target} was logged as a statement, and its foreign keys cascade into captured tables"
            ));
            return Ok(());
        }
        for parent in schema.tables().undefined_parents() {
            cx.batch.push(Step::Break(parent.version.table, UNKNOWN_KEYS.into()));
        }
        if self.opens_nothing_captured(schema) || self.writes_only_targets(schema, inspections, cx)? {
            return Ok(());
        }
        cx.batch.doubt_all(format!(
            "a change of {target} was logged as a statement, and a trigger or function may have written to any table"
        ));
        Ok(())
    }

    /// Whether the event lists the databases that the statement opened, and none of them can have a captured table.
    fn opens_nothing_captured(&self, schema: &SchemaTracker) -> bool {
        let Some(opened) = self.query.opened_databases else { return false };
        if self.targets.iter().any(|name| schema.follows(name)) {
            return false;
        }
        let may_be_captured = |database: &[u8]| match str::from_utf8(database) {
            Ok(name) => !name.is_empty() && schema.filter().may_capture_in(name),
            Err(_) => true,
        };
        !opened.split(|byte| *byte == 0).any(may_be_captured)
    }

    /// Whether the statement calls no stored function, names no view, and fires no trigger.
    fn writes_only_targets<H: DecoderHost>(
        &self,
        schema: &SchemaTracker,
        inspections: &mut InspectionCache,
        cx: &mut DecodeContext<'_, H>,
    ) -> Result<bool, H::Error> {
        let Some(context) = self.context else { return Ok(false) };
        let Some(tables_read) = ddl::tables_read(self.query.text, context) else { return Ok(false) };
        for name in self.targets {
            let is_inert = inspections.get(cx, name)?.is_some_and(|inspection| inspection.is_inert);
            if !is_inert {
                return Ok(false);
            }
        }
        for name in &tables_read {
            let is_table =
                schema.is_tracked(name) || inspections.get(cx, name)?.is_some_and(|inspection| inspection.is_table);
            if !is_table {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
