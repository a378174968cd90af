//! Puts a script together. It is written out whole before its first statement is given, so that no refusal ever cuts
//! one short.
//!
//! ```text
//! comment, settings
//! databases, tables, columns, partitions        only where DDL is undone
//! START TRANSACTION   each table's rows   checks of foreign keys   COMMIT
//! indexes, constraints, triggers                only where DDL is undone
//! counts and skipped keys, settings
//! ```

use std::collections::BTreeSet;

use model::error::{Error, Result};
use model::schema::TableName;

use super::chosen::ChosenChanges;
use super::definition::{DefinitionSql, create_database, enter_definition_session, leave_definition_session};
use super::plan::{ScriptPlan, plan};
use super::request::{ScriptOptions, ScriptRequest, advice};
use super::schema_repair::{GuardedDdl, SchemaRepair};
use super::spool::{RecordSpool, SpoolPlace};
use super::step_store::StepStore;
use super::summary::ScriptSummary;
use super::table_order::{StandingTables, writing_order};
use crate::history::AsOfRule;
use crate::query::{TableAt, TableRows};
use crate::render::{
    OnConflict, Reference, ReferenceCheck, RestoredProbe, ScriptTable, ScriptWriter, TableSection, Triggers,
    Unrenderable, tally,
};

pub struct ScriptStatements {
    spool: RecordSpool,
    place: SpoolPlace,
}

impl ScriptStatements {
    /// Fails with any reason that there is to refuse the script.
    pub fn new(ScriptRequest { source, choice, options }: ScriptRequest) -> Result<Self> {
        let folder = source.caller.temporary_folder();
        let chosen = ChosenChanges::new(source, choice)?;
        let mut steps = StepStore::new(folder.clone(), options.on_conflict);
        let plan = plan(&chosen, options, &mut |route, seq, rewound| steps.add(route, seq, rewound))?;
        steps.require_no_conflict()?;
        let order = writing_order(&plan.destinations, &steps);
        let spool = RecordSpool::new(folder);
        let mut assembly = ScriptAssembly { chosen: &chosen, options, plan, steps: &steps, order, spool };
        assembly.write()?;
        Ok(Self { spool: assembly.spool, place: SpoolPlace::start_of(0) })
    }
}

impl Iterator for ScriptStatements {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        let text = |[statement]: [Vec<u8>; 1]| String::from_utf8_lossy(&statement).into_owned();
        self.spool.read(&mut self.place).map(|record| record.map(text)).transpose()
    }
}

struct ScriptAssembly<'a> {
    chosen: &'a ChosenChanges,
    options: ScriptOptions,
    plan: ScriptPlan,
    steps: &'a StepStore,
    order: Vec<usize>,
    spool: RecordSpool,
}

impl ScriptAssembly<'_> {
    fn write(&mut self) -> Result<()> {
        let standing = StandingTables::new(&self.chosen.source, &self.plan.destinations);
        let tables = (0..self.order.len()).map(|turn| self.table(turn, &standing)).collect::<Result<Vec<_>>>()?;
        let before_rows = self.ddl_before_rows()?;
        let mut writer = self.open(&before_rows);
        if tables.iter().any(|table| table.triggers == Triggers::Bypass) {
            writer.allow_row_events();
        }
        run_ddl(&before_rows.iter().collect::<Vec<_>>(), &mut writer);

        writer.begin();
        for (table, place) in tables.iter().zip(self.order.clone()) {
            self.write_rows(table, place, &mut writer)?;
        }
        if !self.options.is_replay && self.options.on_conflict != OnConflict::Overwrite {
            for (table, place) in tables.iter().zip(self.order.clone()) {
                self.check_references(table, place, standing.references(&table.layout), &mut writer)?;
            }
        }
        writer.commit();

        run_ddl(&self.ddl_after_rows(), &mut writer);
        self.create_triggers(&mut writer);
        tally(&tables, &mut writer);
        writer.close();
        self.keep(&mut writer)
    }

    fn keep(&mut self, writer: &mut ScriptWriter) -> Result<()> {
        writer.take().iter().try_for_each(|statement| self.spool.append(0, [statement.as_bytes()]))
    }

    fn open(&mut self, before_rows: &[GuardedDdl]) -> ScriptWriter {
        for unknown in self.plan.destinations.iter().flat_map(|destination| &destination.repair.unknowns) {
            self.plan.notes.warn(&self.chosen.source, unknown.clone(), "Compare the table with a dump of the schema.");
        }
        let Self { chosen, options, ref plan, steps, ref order, .. } = *self;
        ScriptWriter::open(
            &ScriptSummary { chosen, options, plan, steps, order }.lines(before_rows, &self.ddl_after_rows()),
        )
    }

    /// Returns the table that is written in this turn.
    fn table(&self, turn: usize, standing: &StandingTables) -> Result<ScriptTable> {
        let destination = &self.plan.destinations[self.order[turn]];
        // A table that the script creates gets its triggers after its rows.
        let is_new = destination.repair.created.is_some() && self.options.triggers == Triggers::Bypass;
        let triggers = if is_new { Triggers::Refuse } else { self.options.triggers };
        let mut table = ScriptTable::new(destination.layout.clone(), turn + 1, self.options.on_conflict, triggers);
        table.unverified = destination.unverified_slots();
        table.restored_probe = self.restored_probe(self.order[turn])?;

        let turn_of = |name: &TableName| {
            self.order.iter().position(|&place| self.plan.destinations[place].layout.version.name == *name)
        };
        for mut reference in standing.references(&table.layout) {
            let other_turn = turn_of(reference.other_table());
            if other_turn.is_none_or(|other| other < turn) {
                reference.parent_loses_rows =
                    other_turn.is_some_and(|other| self.steps.counts(self.order[other]).frees_keys);
                table.references.push(reference);
            }
        }
        Ok(table)
    }

    fn restored_probe(&self, place: usize) -> Result<Option<RestoredProbe>> {
        let source = &self.chosen.source;
        let destination = &self.plan.destinations[place];
        let counts = self.steps.counts(place);
        let Some(sample) = counts.lost_sample.filter(|_| !destination.layout.has_key()) else { return Ok(None) };
        let mut rows = counts.inserts;
        if destination.repair.created.is_none() {
            let layout = source.history.layout(destination.layout.version.id);
            rows += TableRows::count(TableAt { source: source.clone(), layout, rule: AsOfRule::LAST })?;
        }
        Ok(Some(RestoredProbe { rows: rows.saturating_sub(counts.deletes), sample }))
    }

    fn ddl_before_rows(&mut self) -> Result<Vec<GuardedDdl>> {
        let mut databases = BTreeSet::from_iter(self.chosen.source.history.catalog()?.databases.into_keys());
        let mut ddl = Vec::new();
        for (place, destination) in self.plan.destinations.iter_mut().enumerate() {
            let repair = &mut destination.repair;
            if let Some(created) =
                repair.created.as_ref().filter(|created| databases.insert(created.name.database.clone()))
            {
                let database = &created.name.database;
                let statement = create_database(database, DefinitionSql::new(created).database_encoding());
                let statement = statement.trim_end_matches(';').to_owned();
                ddl.push(GuardedDdl {
                    condition: "TRUE".into(),
                    statement,
                    summary: format!("creates the database {database}"),
                    fault: None,
                });
                repair.unknowns.push(format!("The views, routines and events of {database} are not recorded."));
            }
            ddl.extend(repair.creation(self.steps.counts(place).greatest_id.map(|id| id.saturating_add(1))));
            ddl.extend(repair.before_rows.iter().cloned());
        }
        Ok(ddl)
    }

    fn ddl_after_rows(&self) -> Vec<&GuardedDdl> {
        self.plan.destinations.iter().flat_map(|destination| &destination.repair.after_rows).collect()
    }

    fn write_rows(&mut self, table: &ScriptTable, place: usize, writer: &mut ScriptWriter) -> Result<()> {
        let options = self.options;
        let refusal = |why: Unrenderable| -> Error {
            let hint = match why {
                Unrenderable::NoEvent { .. } => {
                    "Pass triggers => 'fire', or drop the table's triggers and create \
                    them again after the script has run."
                }
                _ => advice::LEAVE_OUT,
            };
            options.refusal(
                &table.layout.version.name,
                format!("No exact statement can be written, because {why}."),
                hint,
            )
        };
        let mut section = TableSection::open(table, writer).map_err(refusal)?;
        for step in self.steps.steps(place) {
            section.add(step?, writer).map_err(refusal)?;
            self.keep(writer)?;
        }
        section.close(writer).map_err(refusal)
    }

    fn check_references(
        &mut self,
        table: &ScriptTable,
        place: usize,
        references: Vec<Reference>,
        writer: &mut ScriptWriter,
    ) -> Result<()> {
        let mut checks = Vec::from_iter(
            references.into_iter().map(|reference| ReferenceCheck::new(table.layout.clone(), reference)),
        );
        if checks.is_empty() {
            return Ok(());
        }
        for step in self.steps.steps(place) {
            let step = step?;
            for check in &mut checks {
                check.add(step.from.as_deref(), step.to.as_deref(), writer);
            }
            self.keep(writer)?;
        }
        for check in &mut checks {
            check.flush(writer);
        }
        Ok(())
    }

    /// `CREATE TRIGGER` cannot be prepared, so it cannot depend on the script's steps.
    fn create_triggers(&self, writer: &mut ScriptWriter) {
        let statements = Vec::from_iter(
            self.plan.destinations.iter().flat_map(|destination| destination.repair.trigger_statements()),
        );
        if !statements.is_empty() {
            let repairs = self.plan.destinations.iter().map(|destination| &destination.repair);
            writer.check(&Vec::from_iter(repairs.flat_map(SchemaRepair::trigger_faults)));
            writer.stop_if_failed();
            for statement in [enter_definition_session(), statements, leave_definition_session()].concat() {
                writer.push(statement);
            }
        }
    }
}

fn run_ddl(statements: &[&GuardedDdl], writer: &mut ScriptWriter) {
    if statements.is_empty() {
        return;
    }
    for statement in enter_definition_session() {
        writer.push(statement);
    }
    // A value that was written since must stop an ALTER, and not be cut by it.
    writer.push("SET sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES');");
    for GuardedDdl { condition, statement, summary, fault } in statements {
        writer.comment(&[format!("This {summary}.")]);
        writer.check(fault.as_slice());
        writer.run_if(condition, statement, &format!("MySQL refused the statement that {summary}"));
    }
    for statement in leave_definition_session() {
        writer.push(statement);
    }
}
