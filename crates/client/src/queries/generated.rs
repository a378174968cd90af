//! Has MariaDB compute generated columns from given values.
//!
//! An anonymous block declares a variable for each column, of the column's own name and type. The catalogue's
//! expressions then run as they stand, and an assignment converts as a column would. It needs no grant.

use model::formulas::Formulas;
use model::jsonb::{Cells, Value};
use model::schema::{Column, Definition, TableName, Type, quote};
use model::value::{self, selection, write_selected};

use super::{Client, Result, literal};

/// A block takes rows until it is this long.
const BLOCK_BYTES: usize = 64 << 10;

impl Client {
    /// `None` if the table has no generated column, or one whose value a session's own time zone decided.
    pub(super) fn formulas(&mut self, name: &TableName, definition: Definition) -> Result<Option<Formulas>> {
        let (database, table) = (literal(&name.database), literal(&name.table));
        let records = self.connection.records(&format!(
            "SELECT column_name, generation_expression, extra FROM information_schema.columns \
             WHERE table_schema = {database} AND table_name = {table} AND extra LIKE '% GENERATED%' \
             AND generation_expression NOT IN ('ROW START', 'ROW END') ORDER BY ordinal_position"
        ))?;
        let index_of = |name: String| definition.columns.iter().position(|column| column.name == name);
        let expressions =
            Vec::from_iter(records.iter().filter_map(|found| Some((index_of(found.text(0))?, found.text(1)))));
        let is_input = |column: &Column| {
            !column.generated && expressions.iter().any(|(_, expression)| expression.contains(&quote(&column.name)))
        };
        let inputs =
            Vec::from_iter((0..definition.columns.len()).filter(|&index| is_input(&definition.columns[index])));
        let formulas = Formulas { definition, expressions, inputs };
        let has_stored = records.iter().any(|found| found.text(2).contains("STORED"));
        if formulas.expressions.is_empty() || (has_stored && reads_timestamp(&formulas)) {
            return Ok(None);
        }
        Ok(Some(formulas))
    }

    /// `None` if the server refuses, or a value cannot be written or read.
    pub fn compute(&mut self, formulas: &Formulas, inputs: &[Cells]) -> Result<Option<Vec<Cells>>> {
        let Some(steps) = inputs.iter().map(|row| steps(formulas, row)).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let declarations = declarations(formulas);
        let mut records = Vec::new();
        let mut steps = steps.into_iter().peekable();
        while steps.peek().is_some() {
            let mut block = format!("BEGIN NOT ATOMIC {declarations}");
            while let Some(row) = steps.next_if(|_| block.len() < BLOCK_BYTES + declarations.len()) {
                block += &row;
            }
            let results = self.connection.attempt(&format!("{block} END"))?;
            if reads_timestamp(formulas) {
                self.connection.run("SET time_zone = '+00:00'")?;
            }
            let Some(results) = results else { return Ok(None) };
            records.extend(results);
        }
        let decode = |record: &super::Record| {
            let mut values = Cells::default();
            for (place, column) in outputs(formulas).enumerate() {
                match record.bytes(place) {
                    None => values.push(Value::NULL),
                    Some(text) => values.push_with(|out| write_selected(&column.kind, text, out)).ok()?,
                }
            }
            Some(values)
        };
        Ok(records.iter().map(decode).collect::<Option<Vec<_>>>().filter(|rows| rows.len() == inputs.len()))
    }
}

fn inputs(formulas: &Formulas) -> impl Iterator<Item = &Column> {
    formulas.inputs.iter().map(|&index| &formulas.definition.columns[index])
}

fn outputs(formulas: &Formulas) -> impl Iterator<Item = &Column> {
    formulas.expressions.iter().map(|(index, _)| &formulas.definition.columns[*index])
}

fn reads_timestamp(formulas: &Formulas) -> bool {
    inputs(formulas).any(|column| matches!(column.kind, Type::Timestamp { .. }))
}

fn declarations(formulas: &Formulas) -> String {
    let declare = |column: &Column| {
        let charset = column.kind.charset().map(|charset| format!(" CHARACTER SET {}", charset.name()));
        let collation = column.collation.as_ref().map(|collation| format!(" COLLATE {collation}"));
        let encoding = charset.unwrap_or_default() + &collation.unwrap_or_default();
        format!("DECLARE {} {}{encoding}; ", quote(&column.name), column.declared)
    };
    inputs(formulas).chain(outputs(formulas)).map(declare).collect()
}

/// The statements for one row. Like a copy, they compute in the server's own time zone.
fn steps(formulas: &Formulas, row: &Cells) -> Option<String> {
    let set_zone = |zone| if reads_timestamp(formulas) { format!("SET @@time_zone = {zone}; ") } else { String::new() };
    let mut steps = String::new();
    for (column, value) in inputs(formulas).zip(row.iter()) {
        steps += &format!("SET {} = {}; ", quote(&column.name), value::literal(&column.kind, value)?);
    }
    steps += &set_zone("@@global.time_zone");
    for (column, (_, expression)) in outputs(formulas).zip(&formulas.expressions) {
        steps += &format!("SET {} = ({expression}); ", quote(&column.name));
    }
    steps += &set_zone("'+00:00'");
    Some(format!("{steps}SELECT {}; ", Vec::from_iter(outputs(formulas).map(selection)).join(", ")))
}
