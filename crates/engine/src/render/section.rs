//! The part of a script that writes one table, and the counts that the script prints at its end.

use model::value::text_literal;

use super::batch::BatchWindow;
use super::batch_sql::BatchRenderer;
use super::row::{RowValues, settable_slots};
use super::session::{Fault, ScriptWriter};
use super::step::{RestoredProbe, RowStep, ScriptTable, Triggers};
use super::triggers::TriggerWatch;
use super::unrenderable::Unrenderable;

/// One query prints the counts of at most so many tables, since a server's stack limits a `UNION`.
const TABLES_IN_A_QUERY: usize = 100;

pub struct TableSection<'a> {
    table: &'a ScriptTable,
    window: BatchWindow,
    triggers: TriggerWatch,
}

impl<'a> TableSection<'a> {
    pub fn open(table: &'a ScriptTable, writer: &mut ScriptWriter) -> Result<Self, Unrenderable> {
        let name = &table.layout.version.name;
        let mut assignments = vec![
            format!("{} = 0", table.variable("written")),
            format!("{} = 0", table.variable("skipped")),
            // MariaDB may take an empty literal for NULL.
            format!("{} = SPACE(0)", table.variable("keys")),
        ];
        assignments.extend(TriggerWatch::opening(table));
        let mut faults = Vec::new();
        if let Some(probe) = &table.restored_probe {
            let is_back = is_back(table, probe)?;
            if table.triggers == Triggers::Bypass {
                faults.push(Fault {
                    condition: is_back,
                    message: text_literal(&format!("{name}: its rows are back already")),
                });
            } else {
                assignments.push(format!("{} = {is_back}", table.variable("back")));
            }
        }
        writer.comment(&[format!("The rows of {name}.")]);
        writer.step(&assignments, &faults);
        Ok(Self { table, window: BatchWindow::default(), triggers: TriggerWatch::default() })
    }

    /// Takes the steps in an order in which they work one by one.
    pub fn add(&mut self, step: RowStep, writer: &mut ScriptWriter) -> Result<(), Unrenderable> {
        self.window.add(self.table, step)?;
        if self.window.is_full() { self.write_batches(writer) } else { Ok(()) }
    }

    pub fn close(mut self, writer: &mut ScriptWriter) -> Result<(), Unrenderable> {
        self.write_batches(writer)?;
        if let Some(fault) = TriggerWatch::closing(self.table) {
            writer.step(&[], &[fault]);
        }
        Ok(())
    }

    fn write_batches(&mut self, writer: &mut ScriptWriter) -> Result<(), Unrenderable> {
        for batch in self.window.take(&self.table.layout) {
            BatchRenderer::new(self.table, &batch, writer, &mut self.triggers).render()?;
        }
        Ok(())
    }
}

fn is_back(table: &ScriptTable, probe: &RestoredProbe) -> Result<String, Unrenderable> {
    let name = table.layout.version.name.quoted();
    let sample = RowValues::new(&table.layout, &probe.sample).matching(&settable_slots(&table.layout))?.condition;
    Ok(format!("(SELECT COUNT(*) >= {} AND MAX({sample}) IS TRUE FROM {name})", probe.rows))
}

/// Appends the queries that print, if the script has committed, what it did to each table.
pub fn tally(tables: &[ScriptTable], writer: &mut ScriptWriter) {
    let guard = writer.guard();
    let line = |table: &ScriptTable| {
        format!(
            "SELECT {} AS table_name, {} AS written, {} AS skipped, SUBSTRING({}, 2) AS skipped_keys FROM DUAL WHERE {guard}",
            text_literal(&table.layout.version.name.to_string()),
            table.variable("written"),
            table.variable("skipped"),
            table.variable("keys"),
        )
    };
    for some in tables.chunks(TABLES_IN_A_QUERY) {
        writer.push(Vec::from_iter(some.iter().map(line)).join("\nUNION ALL ") + ";");
    }
}
