//! The statements with which a sink keeps a table in MySQL or MariaDB, whichever of them the source is.

use model::jsonb::{Container, Value};
use model::layout::Layout;
use model::schema::{Column, Type, quote};
use model::value::{is_refused_when_strict, literal};

use super::compare::{ValueMatch, equality, matching};
use super::target::respell;
pub use super::target::{TargetDialect, default_literal};
use super::unrenderable::Unrenderable;

/// A condition has a text of up to so many bytes twice.
const LONGEST_REPEATED_TEXT: usize = 4096;

/// This is a part of a statement, made from one row.
pub struct SqlFragment {
    pub sql: String,
    /// Strict mode would refuse it.
    pub lax: bool,
}

/// This renders the rows of one version for a table whose columns may have other names.
pub struct TargetRowRenderer<'a> {
    layout: &'a Layout,
    /// Each entry is a slot, and its column as the target has it.
    columns: Vec<(usize, Column)>,
}

impl<'a> TargetRowRenderer<'a> {
    /// `names` has the slot and the target's name of each column that is to be written.
    pub fn new(dialect: &TargetDialect, layout: &'a Layout, names: impl Iterator<Item = (usize, String)>) -> Self {
        let column = |(slot, name)| {
            let column = layout.column(slot);
            (slot, Column { name, kind: dialect.native(&column.kind), ..column.clone() })
        };
        Self { layout, columns: names.map(column).collect() }
    }

    /// Returns the columns' names, with commas between them.
    pub fn names(&self) -> String {
        Vec::from_iter(self.columns.iter().map(|(_, column)| quote(&column.name))).join(", ")
    }

    /// Has `render` make a fragment of each column's value, where a redacted one is NULL, and joins the fragments.
    fn join(
        &self,
        row: &[u8],
        separator: &str,
        render: impl Fn(&Column, Value<'_>) -> Option<SqlFragment>,
    ) -> Result<SqlFragment, Unrenderable> {
        let values = Vec::from_iter(Container(row).values());
        let mut fragments = Vec::with_capacity(self.columns.len());
        let mut lax = false;
        for (slot, column) in &self.columns {
            let stored = values.get(*slot).copied().filter(|value| !value.is_redacted()).unwrap_or(Value::NULL);
            let respelled = respell(&self.layout.column(*slot).kind, &column.kind, stored);
            let value = respelled.as_deref().map_or(stored, Value::string);
            let Some(fragment) = render(column, value) else {
                let table = self.layout.version.name.clone();
                return Err(Unrenderable::NoLiteral { table, column: column.name.clone() });
            };
            fragments.push(fragment.sql);
            lax |= fragment.lax;
        }
        Ok(SqlFragment { sql: fragments.join(separator), lax })
    }

    /// Returns the row's values, with commas between them.
    pub fn values(&self, row: &[u8]) -> Result<SqlFragment, Unrenderable> {
        let render = |column: &Column, value: Value<'_>| {
            Some(SqlFragment { sql: literal(&column.kind, value)?, lax: is_refused_when_strict(column, value) })
        };
        self.join(row, ", ", render)
    }

    /// Returns a condition that the columns equal the row's, as an index on them compares.
    pub fn equality(&self, row: &[u8]) -> Result<SqlFragment, Unrenderable> {
        let render =
            |column: &Column, value: Value<'_>| Some(SqlFragment { sql: equality(column, value)?, lax: false });
        self.join(row, " AND ", render)
    }

    /// Returns a condition that the columns hold just the row's values.
    pub fn identity(&self, row: &[u8]) -> Result<SqlFragment, Unrenderable> {
        let render = |column: &Column, value: Value<'_>| {
            let ValueMatch { condition, lax, .. } = matching(column, value)?;
            // No index serves a comparison of the bytes, but one serves that of the text.
            let is_short_text = column.kind.charset().is_some()
                && !matches!(column.kind, Type::Enum { .. } | Type::Set { .. })
                && value.as_str().is_some_and(|text| text.len() <= LONGEST_REPEATED_TEXT);
            let sql =
                if is_short_text && !lax { format!("{} AND {condition}", equality(column, value)?) } else { condition };
            Some(SqlFragment { sql, lax })
        };
        self.join(row, " AND ", render)
    }

    /// Whether there is just one integer column, whose values can be listed in an `IN`.
    pub fn is_one_integer(&self) -> bool {
        matches!(self.columns.as_slice(), [(_, Column { kind: Type::Integer { .. }, .. })])
    }
}
