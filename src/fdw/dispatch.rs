//! Chooses between the two kinds of foreign table: a table of MySQL at a moment, and a view of the history.

use model::error::Result;

use super::access::{Estimate, RowScan, ScanOrder};
use super::binding::ForeignTable;
use super::scan::Moments;
use super::view_scan;

pub fn estimate(foreign: &ForeignTable) -> Result<Estimate> {
    if foreign.is_view { view_scan::estimate(foreign) } else { foreign.estimate() }
}

/// What a scan is asked for, besides its conditions.
pub struct ScanRequest {
    /// A table of MySQL is read at this moment. A view has none.
    pub moment: Option<String>,
    pub moments: Moments,
    /// The query reads these attributes, which are counted from 0.
    pub needed: Vec<usize>,
    pub order: ScanOrder,
}

impl ScanRequest {
    pub fn new(foreign: &ForeignTable, moments: Moments, needed: Vec<usize>, order: ScanOrder) -> Self {
        Self { moment: (!foreign.is_view).then(|| foreign.moment()), moments, needed, order }
    }

    /// The scan must be [restricted](RowScan::restrict) before its first row, if only by no condition.
    pub fn open(&self, foreign: ForeignTable) -> Result<Box<dyn RowScan>> {
        let is_needed = |attribute| self.needed.contains(&attribute);
        match &self.moment {
            Some(moment) => Ok(Box::new(foreign.open(moment, &self.moments, is_needed)?)),
            None => view_scan::open(&foreign, &is_needed, &self.order),
        }
    }
}
