//! Chooses between the two kinds of foreign table: a table of MySQL at a moment, and a view of the history.

use std::rc::Rc;

use model::error::Result;

use super::access::{Estimate, RowScan, ScanOrder};
use super::binding::ForeignTable;
use super::moment_scan::MomentScan;
use super::scan::{Moments, TableScan};
use super::view_scan;

pub fn estimate(foreign: &ForeignTable) -> Result<Estimate> {
    if foreign.is_view { view_scan::estimate(foreign) } else { foreign.estimate() }
}

/// What a scan is asked for, besides its conditions.
#[derive(Clone)]
pub struct ScanRequest {
    /// A table of MySQL is read at this moment. A view has none, and neither has a table whose moment is a
    /// column that the query uses.
    pub moment: Option<String>,
    pub moments: Moments,
    /// The query reads these attributes, which are counted from 0.
    pub needed: Vec<usize>,
    pub order: ScanOrder,
}

impl ScanRequest {
    pub fn new(foreign: &ForeignTable, moments: Moments, needed: Vec<usize>, order: ScanOrder) -> Self {
        let uses_moment_column = foreign.moment_attribute().is_some_and(|attribute| needed.contains(&attribute));
        Self { moment: (!foreign.is_view && !uses_moment_column).then(|| foreign.moment()), moments, needed, order }
    }

    /// The scan must be [restricted](RowScan::restrict) before its first row, if only by no condition.
    pub fn open(&self, foreign: Rc<ForeignTable>) -> Result<Box<dyn RowScan>> {
        match (&self.moment, foreign.moment_attribute()) {
            (Some(moment), _) => Ok(Box::new(self.open_at(foreign, moment)?)),
            (None, Some(attribute)) => Ok(Box::new(MomentScan::new(foreign, attribute, self.clone()))),
            (None, None) => view_scan::open(&foreign, &|attribute| self.needed.contains(&attribute), &self.order),
        }
    }

    pub(super) fn open_at(&self, foreign: Rc<ForeignTable>, moment: &str) -> Result<TableScan> {
        let table = foreign.at_moment(moment, &self.moments)?;
        TableScan::open(foreign, table, &self.needed, self.order.clone())
    }
}
