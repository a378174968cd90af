//! The decoder's interface to the server and to the recorder.

use binlog::events::Damage;
use model::formulas::Formulas;
use model::jsonb::Cells;
use model::resume_point::ResumePoint;
use model::schema::{Definition, TableName};

use crate::capture::batch::Batch;
use crate::capture::catalog_snapshot::CatalogSnapshot;
use crate::capture::inspection::Inspection;

/// The host does everything that the decoder may have to wait for.
///
/// The default methods suit a host that reads binlog files, and so has no server to ask.
pub trait DecoderHost {
    type Error: From<Damage>;

    /// Whether there is a catalogue to ask. Binlog files have none: only their first snapshot tells anything, and the
    /// later ones are [blind](CatalogSnapshot::blind).
    const HAS_CATALOG: bool = true;

    /// Lists the catalogue, and scans the log from the resume point up to the listing. The listing covers the source's
    /// databases, and the tables `also` outside them.
    fn snapshot_catalog(&mut self, from: &ResumePoint, also: &[TableName]) -> Result<CatalogSnapshot, Self::Error>;

    /// Hands a batch to the recorder.
    fn send(&mut self, batch: Batch) -> Result<(), Self::Error>;

    /// Returns the definition that the table has now, if the server can be asked.
    fn definition(&mut self, _table: &TableName) -> Result<Option<Definition>, Self::Error> {
        Ok(None)
    }

    /// Asks the server about one table, and scans the log from the resume point up to the answer.
    fn inspect(&mut self, _from: &ResumePoint, _table: &TableName) -> Result<Option<Inspection>, Self::Error> {
        Ok(None)
    }

    /// Has the server compute the generated columns of each row from its inputs, both in the order of the formulas.
    fn compute(&mut self, _formulas: &Formulas, _inputs: &[Cells]) -> Result<Option<Vec<Cells>>, Self::Error> {
        Ok(None)
    }

    /// Whether the server's machine is known to keep UTC, which is then what the time zone `SYSTEM` means.
    fn system_keeps_utc(&mut self) -> Result<bool, Self::Error> {
        Ok(false)
    }
}
