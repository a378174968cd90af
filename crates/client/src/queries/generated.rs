//! Has MariaDB compute generated columns from given values.
//!
//! An anonymous block declares a variable for each column, of the column's own name and type. The catalogue's
//! expressions then run as they stand, and an assignment converts as a column would. It needs no grant.

use model::error::Result;
use model::formulas::Formulas;
use model::jsonb::Cells;
use model::schema::{Column, Definition, TableName, Type, quote};
use model::value::{self, selection};

use super::connection::Record;
use super::plan::decode_columns;
use super::session::{QuerySession, USE_UTC};
use super::sql::is_table;

/// A block takes rows until it is this long.
const BLOCK_BYTES: usize = 64 << 10;

/// Returns `None` if the table has no generated column, or one whose value a session's own time zone decided.
pub fn formulas(session: &mut QuerySession, name: &TableName, definition: Definition) -> Result<Option<Formulas>> {
    let records = session.connection.records(&format!(
        "SELECT column_name, generation_expression, extra FROM information_schema.columns \
         WHERE {} AND extra LIKE '% GENERATED%' \
         AND generation_expression NOT IN ('ROW START', 'ROW END') ORDER BY ordinal_position",
        is_table(name)
    ))?;
    let mut expressions = Vec::new();
    let mut has_stored = false;
    for record in records {
        let [column_name, expression, extra] = record.texts();
        has_stored |= extra.contains("STORED");
        if let Some(index) = definition.columns.iter().position(|column| column.name == column_name) {
            expressions.push((index, expression));
        }
    }
    let mut inputs = Vec::new();
    for (index, column) in definition.columns.iter().enumerate() {
        let quoted = quote(&column.name);
        if !column.generated && expressions.iter().any(|(_, expression)| expression.contains(&quoted)) {
            inputs.push(index);
        }
    }
    let formulas = Formulas { definition, expressions, inputs };
    if formulas.expressions.is_empty() || (has_stored && reads_timestamp(&formulas)) {
        return Ok(None);
    }
    Ok(Some(formulas))
}

/// Returns `None` if the server refuses, or a value cannot be written or read.
pub fn compute(session: &mut QuerySession, formulas: &Formulas, inputs: &[Cells]) -> Result<Option<Vec<Cells>>> {
    let statements: Option<Vec<String>> = inputs.iter().map(|row| row_statements(formulas, row)).collect();
    let Some(statements) = statements else { return Ok(None) };
    let declarations = declarations(formulas);
    let mut records = Vec::new();
    let mut statements = statements.into_iter().peekable();
    while statements.peek().is_some() {
        let mut block = format!("BEGIN NOT ATOMIC {declarations}");
        while let Some(row) = statements.next_if(|_| block.len() < BLOCK_BYTES + declarations.len()) {
            block += &row;
        }
        let results = session.connection.attempt(&format!("{block} END"))?;
        if reads_timestamp(formulas) {
            session.connection.run(USE_UTC)?;
        }
        let Some(results) = results else { return Ok(None) };
        records.extend(results);
    }
    if records.len() != inputs.len() {
        return Ok(None);
    }
    Ok(records.iter().map(|record| decode_outputs(formulas, record)).collect())
}

fn decode_outputs(formulas: &Formulas, record: &Record) -> Option<Cells> {
    let mut values = Cells::default();
    decode_columns(outputs(formulas), record, &mut values)?;
    Some(values)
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

/// Writes the statements for one row. Like a copy, they compute in the server's own time zone.
fn row_statements(formulas: &Formulas, row: &Cells) -> Option<String> {
    let set_zone = |zone| if reads_timestamp(formulas) { format!("SET @@time_zone = {zone}; ") } else { String::new() };
    let mut sql = String::new();
    for (column, value) in inputs(formulas).zip(row.iter()) {
        sql += &format!("SET {} = {}; ", quote(&column.name), value::literal(&column.kind, value)?);
    }
    sql += &set_zone("@@global.time_zone");
    for (column, (_, expression)) in outputs(formulas).zip(&formulas.expressions) {
        sql += &format!("SET {} = ({expression}); ", quote(&column.name));
    }
    sql += &set_zone("'+00:00'");
    Some(format!("{sql}SELECT {}; ", Vec::from_iter(outputs(formulas).map(selection)).join(", ")))
}
