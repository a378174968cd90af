//! Reads the rows of an `INSERT`, and makes of each the `jsonb` that a copy from the server would give.

use std::borrow::Cow;

use model::charset::Charset;
use model::jsonb::Cells;
use model::layout::Layout;
use model::listing::Listed;
use model::schema::{Column, TableName, same_name};

use super::contents::DumpTable;
use super::formula::{ColumnFormula, FormulaInputs};
use super::value::{DumpedValue, PrintSettings, ValueReader};
use crate::parse::{Lexer, Token};

/// This is one `INSERT` or `REPLACE` of a dump.
pub struct DumpInsert<'a> {
    pub table: &'a TableName,
    /// It is `None` if the dump has not defined the table.
    pub dumped: Option<&'a DumpTable>,
    pub(super) columns: Option<&'a [String]>,
    pub(super) charset: &'a Charset,
    pub(super) prints_utc: bool,
    /// The lexer stands before the first row.
    pub(super) lexer: Lexer<'a>,
}

/// The text completes "The table cannot be taken from the dump, because …", and holds no value.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct DumpRowError(String);

impl DumpRowError {
    fn malformed() -> Self {
        Self("an INSERT of its rows was not understood".into())
    }
}

/// This goes through the rows of one `INSERT`.
pub struct DumpTuples<'a> {
    lexer: Lexer<'a>,
    is_at_end: bool,
    /// The last row's values are in the order of the table's columns.
    values: Vec<DumpedValue<'a>>,
}

impl<'a> DumpInsert<'a> {
    /// Returns the text of all its rows.
    pub fn text(&self) -> &[u8] {
        self.lexer.rest()
    }

    pub fn tuples(&self) -> DumpTuples<'a> {
        DumpTuples { lexer: self.lexer, is_at_end: false, values: Vec::new() }
    }
}

impl<'a> DumpTuples<'a> {
    /// Reads a row, and puts each value at the index that `places` has for it. Returns `None` if it is malformed.
    fn read(&mut self, places: &[usize]) -> Option<()> {
        let mut separator = b'(';
        for &place in places {
            if self.lexer.next() != Token::Symbol(separator) {
                return None;
            }
            separator = b',';
            *self.values.get_mut(place)? = self.value()?;
        }
        let end = [self.lexer.next(), self.lexer.next()];
        let [Token::Symbol(b')'), Token::Symbol(next @ (b',' | b';'))] = end else { return None };
        self.is_at_end = next == b';';
        Some(())
    }

    fn value(&mut self) -> Option<DumpedValue<'a>> {
        Some(match self.lexer.next() {
            Token::Number(digits) => DumpedValue::Text(digits.into()),
            Token::Symbol(b'-') => {
                let Token::Number(digits) = self.lexer.next() else { return None };
                DumpedValue::Text([b"-", digits].concat().into())
            }
            Token::Text(quote, raw) => DumpedValue::Text(self.unquote(quote, raw)),
            Token::Hex(digits) => DumpedValue::Bytes(hex::decode(digits).ok()?.into()),
            Token::Word(word) if word.eq_ignore_ascii_case(b"NULL") => DumpedValue::Null,
            Token::Word(b"_binary") => match self.lexer.next() {
                Token::Text(quote, raw) => DumpedValue::Bytes(self.unquote(quote, raw)),
                Token::Hex(digits) => DumpedValue::Bytes(hex::decode(digits).ok()?.into()),
                _ => return None,
            },
            _ => return None,
        })
    }

    fn unquote(&self, quote: u8, raw: &'a [u8]) -> Cow<'a, [u8]> {
        if raw.contains(&b'\\') || raw.contains(&quote) {
            return self.lexer.unquote_text(quote, raw).into();
        }
        raw.into()
    }
}

/// A decoder serves all the `INSERT`s of one table that [it fits](Self::fits).
pub struct DumpRowDecoder {
    named_columns: Option<Vec<String>>,
    /// For each value of a row, this holds the index of its column.
    places: Vec<usize>,
    readers: Vec<ValueReader>,
    /// These compute the columns that the rows leave out.
    formulas: Vec<ColumnFormula>,
    cells: Cells,
}

impl DumpRowDecoder {
    /// With `accepts_losses`, a rounded `FLOAT` and a question mark are taken as they are printed.
    pub fn new(insert: &DumpInsert<'_>, layout: &Layout, accepts_losses: bool) -> Result<Self, DumpRowError> {
        let is_defined = |dumped: &&DumpTable| matches!(dumped.listed(), Listed::Table(_));
        let undefined = || {
            DumpRowError(
                "the table's definition in the dump is missing, lacks its table options, or was not understood".into(),
            )
        };
        let dumped = insert.dumped.filter(is_defined).ok_or_else(undefined)?;
        let columns = &layout.version.definition.columns;
        let places = match insert.columns {
            Some(names) => places_of(names, columns).ok_or_else(DumpRowError::malformed)?,
            None => (0..columns.len()).collect(),
        };
        let settings = PrintSettings { charset: insert.charset, prints_utc: insert.prints_utc, accepts_losses };
        Ok(Self {
            named_columns: insert.columns.map(<[_]>::to_vec),
            readers: columns.iter().map(|column| ValueReader::new(column, settings)).collect(),
            formulas: dumped.formulas.iter().filter(|formula| !places.contains(&formula.column)).cloned().collect(),
            places,
            cells: Cells::default(),
        })
    }

    /// Whether another `INSERT` of the same table names the same columns.
    pub fn fits(&self, insert: &DumpInsert<'_>) -> bool {
        self.named_columns.as_deref() == insert.columns
    }

    /// Returns the next row's values by slot, or `None` after the last row.
    pub fn next_row(&mut self, tuples: &mut DumpTuples<'_>, layout: &Layout) -> Result<Option<&Cells>, DumpRowError> {
        if tuples.is_at_end {
            return Ok(None);
        }
        let columns = &layout.version.definition.columns;
        tuples.values.clear();
        tuples.values.resize(columns.len(), DumpedValue::Absent);
        tuples.read(&self.places).ok_or_else(DumpRowError::malformed)?;
        for formula in &self.formulas {
            let computed = FormulaInputs { columns, readers: &self.readers, values: &tuples.values }.compute(formula);
            *tuples.values.get_mut(formula.column).ok_or_else(DumpRowError::malformed)? = computed;
        }
        self.cells.clear();
        for (column, &index) in layout.columns().zip(&layout.indexes) {
            let (reader, value) =
                self.readers.get(index).zip(tuples.values.get(index)).ok_or_else(DumpRowError::malformed)?;
            let written = self.cells.push_with(|out| reader.write(value, out));
            written.map_err(|loss| DumpRowError(format!("its column {} {loss}", column.name)))?;
        }
        Ok(Some(&self.cells))
    }
}

fn places_of(names: &[String], columns: &[Column]) -> Option<Vec<usize>> {
    names.iter().map(|name| columns.iter().position(|column| same_name(&column.name, name))).collect()
}
