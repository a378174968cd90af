//! Makes a backup the first copy of a source. The file is read twice:
//!
//! - When the source is added, `survey` reads it through without decoding a row. So a dump that is cut short is refused
//!   before anything is stored. That also finds the tables, and where in the log the dump was made.
//! - The worker then has `load` decode the rows, before the stream starts.

mod file;
mod load;
mod survey;

pub use load::load_dump;
pub use survey::DumpSurvey;
