//! Computes generated columns, which MySQL's dump leaves out.
//!
//! Only expressions are computed whose result depends on no collation, setting or floating-point rounding:
//!
//! - `+`, `-` and `*` of integers and decimals;
//! - `CONCAT` of text and integers;
//! - `IFNULL` and `COALESCE` of either kind;
//! - `column->>'$.key'`, where that is a string or is missing.
//!
//! An expression is read as `SHOW CREATE TABLE` prints it, with parentheses round each operation.

use std::borrow::Cow;

use model::schema::{Column, Definition, Type, same_name};

use super::value::{DumpedValue, ValueLoss, ValueReader};
use crate::context::Context;
use crate::parse::{Token, TokenCursor};

const MAX_DEPTH: usize = 32;
const MAX_ARGUMENTS: usize = 64;
/// The server drops the decimals of a product beyond these.
const MAX_SCALE: u32 = 30;

#[derive(Clone, Debug)]
pub struct ColumnFormula {
    /// This is the index of the generated column.
    pub column: usize,
    expression: FormulaExpression,
}

#[derive(Clone, Debug)]
enum FormulaExpression {
    Number(NumberExpression),
    Text(TextExpression),
}

#[derive(Clone, Debug)]
enum NumberExpression {
    Literal(ExactNumber),
    Column(usize),
    Operation(u8, Box<[NumberExpression; 2]>),
    Coalesce(Vec<NumberExpression>),
}

#[derive(Clone, Debug)]
enum TextExpression {
    Literal(String),
    Column(usize),
    Concat(Vec<TextExpression>),
    Coalesce(Vec<TextExpression>),
    /// This is the string that the keys lead to, in a `JSON` column.
    Member(usize, Vec<String>),
}

/// The number is `units` / 10 ^ `scale`.
#[derive(Clone, Copy, Debug)]
struct ExactNumber {
    units: i128,
    scale: u32,
}

/// Returns the formulas of those generated columns that can be computed, in the table's order.
pub fn read_formulas(create_table: &[u8], context: &Context, definition: &Definition) -> Vec<ColumnFormula> {
    let mut formulas = Vec::new();
    if !definition.columns.iter().any(|column| column.generated) {
        return formulas;
    }
    let mut cursor = TokenCursor::for_catalogue(create_table, context);
    while !cursor.at_end() && cursor.advance() != Token::Symbol(b'(') {}
    loop {
        formulas.extend(FormulaParser { cursor, columns: &definition.columns }.column());
        if cursor.skip_item().is_none() || !cursor.eat_symbol(b',') {
            return formulas;
        }
    }
}

struct FormulaParser<'a> {
    cursor: TokenCursor<'a>,
    columns: &'a [Column],
}

impl FormulaParser<'_> {
    /// Reads the definition of one column.
    fn column(mut self) -> Option<ColumnFormula> {
        let (column, Column { kind, .. }) = self.column_name()?;
        let is_number = is_exact_number(kind);
        while !self.cursor.eat("AS") {
            if self.cursor.at_item_end() {
                return None;
            }
            self.cursor.skip()?;
        }
        self.cursor.expect_symbol(b'(')?;
        let expression =
            if is_number { FormulaExpression::Number(self.number(0)?) } else { FormulaExpression::Text(self.text(0)?) };
        self.cursor.expect_symbol(b')')?;
        Some(ColumnFormula { column, expression })
    }

    fn column_name(&mut self) -> Option<(usize, &Column)> {
        let name = self.cursor.name()?;
        self.columns.iter().enumerate().find(|(_, column)| same_name(&column.name, &name))
    }

    fn number(&mut self, depth: usize) -> Option<NumberExpression> {
        if depth > MAX_DEPTH {
            return None;
        }
        if self.cursor.eat_symbol(b'(') {
            let mut expression = self.number(depth + 1)?;
            if let Token::Symbol(operator @ (b'+' | b'-' | b'*')) = self.cursor.token {
                self.cursor.advance();
                expression = NumberExpression::Operation(operator, Box::new([expression, self.number(depth + 1)?]));
            }
            return self.cursor.eat_symbol(b')').then_some(expression);
        }
        if self.cursor.eat_symbol(b'-') {
            let zero = NumberExpression::Literal(ExactNumber { units: 0, scale: 0 });
            return Some(NumberExpression::Operation(b'-', Box::new([zero, self.number(depth + 1)?])));
        }
        if self.cursor.eat_any(&["IFNULL", "COALESCE"]).is_some() {
            return self.arguments(|parser| parser.number(depth + 1)).map(NumberExpression::Coalesce);
        }
        if let Token::Number(digits) = self.cursor.token {
            self.cursor.advance();
            return ExactNumber::parse(digits).map(NumberExpression::Literal);
        }
        let (index, column) = self.column_name()?;
        is_exact_number(&column.kind).then_some(NumberExpression::Column(index))
    }

    fn text(&mut self, depth: usize) -> Option<TextExpression> {
        if depth > MAX_DEPTH {
            return None;
        }
        match self.cursor.eat_any(&["CONCAT", "IFNULL", "COALESCE", "JSON_UNQUOTE"]) {
            Some("CONCAT") => self.arguments(|parser| parser.text(depth + 1)).map(TextExpression::Concat),
            Some("JSON_UNQUOTE") => self.member(),
            Some(_) => self.arguments(|parser| parser.text(depth + 1)).map(TextExpression::Coalesce),
            None if matches!(self.cursor.token, Token::Name(..)) => {
                let (index, column) = self.column_name()?;
                let is_plain_integer =
                    matches!(column.kind, Type::Integer { .. }) && !column.declared.contains("zerofill");
                (is_plain_integer || is_text(&column.kind)).then_some(TextExpression::Column(index))
            }
            None => self.literal().map(TextExpression::Literal),
        }
    }

    /// Reads quoted text, if it is plain ASCII and so means the same in each of these character sets.
    fn literal(&mut self) -> Option<String> {
        self.cursor.eat_any(&["_utf8mb4", "_utf8mb3", "_utf8", "_latin1", "_ascii"]);
        let Token::Text(_, raw) = self.cursor.advance() else { return None };
        let is_plain = raw.iter().all(|byte| matches!(byte, b' '..=b'~') && !b"\\'?".contains(byte));
        is_plain.then(|| String::from_utf8_lossy(raw).into())
    }

    /// Reads `(JSON_EXTRACT(column, '$.key.key'))`.
    fn member(&mut self) -> Option<TextExpression> {
        self.cursor.expect_symbol(b'(')?;
        self.cursor.expect("JSON_EXTRACT")?;
        self.cursor.expect_symbol(b'(')?;
        let (index, _) = self.column_name().filter(|(_, column)| column.kind == Type::Json)?;
        self.cursor.expect_symbol(b',')?;
        let keys: Vec<String> = self.literal()?.strip_prefix("$.")?.split('.').map(Into::into).collect();
        self.cursor.expect_symbol(b')')?;
        self.cursor.expect_symbol(b')')?;
        let is_word = |key: &String| key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        keys.iter().all(is_word).then_some(TextExpression::Member(index, keys))
    }

    fn arguments<T>(&mut self, mut argument: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        self.cursor.expect_symbol(b'(')?;
        let mut arguments = vec![argument(self)?];
        while arguments.len() < MAX_ARGUMENTS && self.cursor.eat_symbol(b',') {
            arguments.push(argument(self)?);
        }
        self.cursor.eat_symbol(b')').then_some(arguments)
    }
}

fn is_exact_number(kind: &Type) -> bool {
    matches!(kind, Type::Integer { .. } | Type::Decimal { .. })
}

fn is_text(kind: &Type) -> bool {
    matches!(kind, Type::Char { .. } | Type::VarChar { .. } | Type::Text { .. })
}

/// This is a row from which formulas are computed. Each list has an entry for each column.
pub struct FormulaInputs<'a> {
    pub columns: &'a [Column],
    pub readers: &'a [ValueReader],
    pub values: &'a [DumpedValue<'a>],
}

/// The result of an expression is `None` for NULL.
type Computed<T> = Result<Option<T>, ValueLoss>;

impl FormulaInputs<'_> {
    /// The result is absent if an input is, and if the server would have had to cut it to fit its column.
    pub fn compute(&self, formula: &ColumnFormula) -> DumpedValue<'static> {
        let Some(column) = self.columns.get(formula.column) else { return DumpedValue::Absent };
        let stored = match &formula.expression {
            FormulaExpression::Number(expression) => {
                self.number(expression).map(|number| number.map(|number| number.stored_in(column)))
            }
            FormulaExpression::Text(expression) => {
                self.text(expression).map(|text| text.map(|text| text_stored_in(&text, column)))
            }
        };
        match stored {
            Ok(Some(Some(bytes))) => DumpedValue::Bytes(bytes.into()),
            Ok(None) if column.nullable => DumpedValue::Null,
            _ => DumpedValue::Absent,
        }
    }

    fn number(&self, expression: &NumberExpression) -> Computed<ExactNumber> {
        let number = match expression {
            NumberExpression::Literal(number) => Some(*number),
            NumberExpression::Column(index) => {
                let Some(digits) = self.input(*index)? else { return Ok(None) };
                ExactNumber::parse(digits.as_bytes())
            }
            NumberExpression::Operation(operator, operands) => {
                let [left, right] = &**operands;
                let Some((left, right)) = self.number(left)?.zip(self.number(right)?) else { return Ok(None) };
                left.combine(*operator, right)
            }
            NumberExpression::Coalesce(arguments) => {
                return arguments.iter().find_map(|argument| self.number(argument).transpose()).transpose();
            }
        };
        number.map(Some).ok_or(ValueLoss::Absent)
    }

    fn text(&self, expression: &TextExpression) -> Computed<String> {
        match expression {
            TextExpression::Literal(text) => Ok(Some(text.clone())),
            TextExpression::Column(index) => self.input(*index),
            TextExpression::Concat(arguments) => arguments.iter().map(|argument| self.text(argument)).collect(),
            TextExpression::Coalesce(arguments) => {
                arguments.iter().find_map(|argument| self.text(argument).transpose()).transpose()
            }
            TextExpression::Member(index, keys) => {
                let Some(text) = self.input(*index)? else { return Ok(None) };
                let document: serde_json::Value = serde_json::from_str(&text).map_err(|_| ValueLoss::Absent)?;
                match keys.iter().try_fold(&document, |value, key| value.get(key)) {
                    None => Ok(None),
                    Some(serde_json::Value::String(text)) => Ok(Some(text.clone())),
                    Some(_) => Err(ValueLoss::Absent),
                }
            }
        }
    }

    /// Returns the value of a column, as text.
    fn input(&self, index: usize) -> Computed<String> {
        let (reader, value) = self.readers.get(index).zip(self.values.get(index)).ok_or(ValueLoss::Absent)?;
        let Some(stored) = reader.stored_bytes(value)? else { return Ok(None) };
        let text = match self.columns.get(index).and_then(|column| column.kind.charset()) {
            Some(charset) => charset.decode(&stored),
            None => str::from_utf8(&stored).ok().map(Cow::Borrowed),
        };
        text.map(|text| Some(text.into_owned())).ok_or(ValueLoss::Invalid)
    }
}

fn text_stored_in(text: &str, column: &Column) -> Option<Vec<u8>> {
    // A formula that reads this column finds no padding in it.
    let text = if matches!(column.kind, Type::Char { .. }) { text.trim_end_matches(' ') } else { text };
    let stored = column.kind.charset()?.encode(text)?;
    let fits = match column.kind {
        Type::Char { length, .. } | Type::VarChar { length, .. } => text.chars().count() <= length as usize,
        Type::Text { length_bytes, .. } => (stored.len() as u64) < 1 << (8 * length_bytes),
        _ => false,
    };
    fits.then(|| stored.into_owned())
}

impl ExactNumber {
    /// Returns `None` for a number with an exponent, which is a double.
    fn parse(digits: &[u8]) -> Option<Self> {
        let text = str::from_utf8(digits).ok()?;
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        Some(Self { units: format!("{whole}{fraction}").parse().ok()?, scale: fraction.len().try_into().ok()? })
    }

    fn combine(self, operator: u8, other: Self) -> Option<Self> {
        if operator == b'*' {
            let scale = self.scale.checked_add(other.scale).filter(|scale| *scale <= MAX_SCALE)?;
            return Some(Self { units: self.units.checked_mul(other.units)?, scale });
        }
        let scale = self.scale.max(other.scale);
        let left = self.units_at(scale)?;
        let right = other.units_at(scale)?;
        let units = if operator == b'+' { left.checked_add(right)? } else { left.checked_sub(right)? };
        Some(Self { units, scale })
    }

    /// Returns the number in units of another scale. A half is rounded away from zero, as SQL does.
    fn units_at(self, scale: u32) -> Option<i128> {
        let factor = 10_i128.checked_pow(scale.abs_diff(self.scale))?;
        if scale >= self.scale {
            return self.units.checked_mul(factor);
        }
        Some(self.units.checked_add(self.units.signum() * (factor / 2))? / factor)
    }

    /// Returns the number as the column prints it, if it is within the column's range.
    fn stored_in(self, column: &Column) -> Option<Vec<u8>> {
        let (scale, range) = match column.kind {
            Type::Integer { bytes, unsigned: true } => (0, 0..1 << (8 * bytes)),
            Type::Integer { bytes, unsigned: false } => (0, -(1 << (8 * bytes - 1))..1 << (8 * bytes - 1)),
            Type::Decimal { precision, scale } => {
                let limit = 10_i128.saturating_pow(precision.into());
                (scale, if column.declared.contains("unsigned") { 0..limit } else { 1 - limit..limit })
            }
            _ => return None,
        };
        let units = self.units_at(scale.into()).filter(|units| range.contains(units))?;
        let mut digits = format!("{:0width$}", units.unsigned_abs(), width = usize::from(scale) + 1);
        if scale > 0 {
            digits.insert(digits.len() - usize::from(scale), '.');
        }
        let sign = if units < 0 { "-" } else { "" };
        Some(format!("{sign}{digits}").into_bytes())
    }
}
