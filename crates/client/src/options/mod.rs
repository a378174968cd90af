//! The options of a source's server and user mapping: their names, their values, and the URL that stands for them.

mod endpoint;
mod names;
mod postgres;
mod source;
mod url;
mod values;

pub use names::{CONNECTION_OPTIONS, FILE_OPTIONS, Scope};
pub use postgres::{PostgresEndpoint, parse_postgres_url};
pub use source::{BinlogFilters, DumpOptions, FileOptions, OnGap, SourceOptions};
pub use url::parse_url;
pub use values::{boolean, has_ambiguous_unit, is_off, parse_size};
