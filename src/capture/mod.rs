//! Transactions to history, in two stages that run on two threads. No network and no Postgres: both are behind traits.
//!
//! The [`Decoder`] follows schemas and turns row events into `jsonb`. The [`Recorder`] numbers the changes, keeps the
//! spans, and does all that needs stored rows: cascades, partial images and copies.

mod batch;
mod decoder;
mod inspection;
mod recorder;
mod store;
mod survey;
mod tables;

pub use batch::{Batch, Outage, Rows};
pub use decoder::{Catalog, Decoder, Outside, context};
pub use inspection::{Formulas, Inspection};
pub use recorder::{Alert, CLOCK_TOLERANCE, Ending, Findings, Order, Piece, Recorder, Settings, Stop, Stored};
pub use store::{Save, Store, TableStatus};
pub use survey::{Survey, agrees};
