//! What the planner and the executor ask of a foreign table, whether it shows a table of MySQL or a view of the history.

use engine::history::Direction;
use engine::query::views::{Relation, ViewEstimate};
use model::change::Seq;
use model::error::Result;

use super::pushdown::Operand;
use crate::ffi::datum::Cell;

/// A condition on the attribute with this number, from 0.
pub type Restriction = (usize, Relation, Vec<Operand>);

/// The order in which a scan must give its rows. With no attribute, any order will do.
#[derive(Clone)]
pub struct ScanOrder {
    pub attributes: Vec<usize>,
    pub direction: Direction,
}

impl ScanOrder {
    pub const ANY: Self = Self { attributes: Vec::new(), direction: Direction::Forward };
}

/// What the planner is told.
#[derive(Default)]
pub struct Estimate {
    pub rows: f64,
    /// A scan can use conditions on these attributes.
    pub key: Vec<usize>,
    /// A scan can give its rows in order by any of these attributes, as long as all go in one direction.
    pub sortable: Vec<usize>,
    pub narrowing: Narrowing,
}

/// How conditions on the key narrow a scan.
#[derive(Default)]
pub enum Narrowing {
    /// The attributes are the first columns of a table's key, in order.
    #[default]
    PartOfKey,
    /// They are all its columns.
    WholeKey,
    /// Each attribute narrows the scan by itself, and the view says how far.
    View(Box<dyn ViewAccess>),
}

pub trait RowScan {
    /// The moment at which a table is read.
    fn moment(&self) -> Option<Seq>;

    /// Starts again, with the rows that may pass. Returns the attributes by which the scan was narrowed.
    fn restrict(&mut self, restrictions: Vec<Restriction>) -> Vec<usize>;

    /// Gives `set` each attribute of the next row that is needed and exists. Returns false at the end.
    fn next(&mut self, set: &mut dyn FnMut(usize, Cell<'_>)) -> Result<bool>;
}

pub trait ViewAccess: RowScan {
    /// Returns what a pass would take, and the attributes by which it would be narrowed.
    fn estimate(&self, restrictions: Vec<Restriction>) -> (ViewEstimate, Vec<usize>);
}
