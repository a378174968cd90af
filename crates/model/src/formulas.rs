//! The expressions of a table's generated columns, which only the server may evaluate.

use crate::schema::Definition;

/// This is what the server needs in order to compute a table's generated columns.
#[derive(Debug)]
pub struct Formulas {
    pub definition: Definition,
    /// Each entry is a generated column's index and expression, in the table's order.
    pub expressions: Vec<(usize, String)>,
    /// These are the indexes of the other columns that the expressions name.
    pub inputs: Vec<usize>,
}
