//! The one interface to a source's stored history.

mod catalog_state;
mod writer;

pub use catalog_state::CatalogState;
pub use writer::{CaptureState, HistoryWriter, TableStatus};
