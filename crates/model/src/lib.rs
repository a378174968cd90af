//! The words that all other crates share: positions, GTIDs, schemas, values, keys, spans and errors.

pub mod change;
pub mod charset;
pub mod error;
pub mod formulas;
pub mod gtid;
pub mod jsonb;
pub mod key;
pub mod layout;
pub mod ledger;
pub mod listing;
pub mod moment;
pub mod multiset;
pub mod pattern;
pub mod position;
pub mod probe;
pub mod progress;
pub mod projection;
pub mod resume_point;
pub mod schema;
pub mod server;
pub mod span;
pub mod stripe;
pub mod value;
pub mod version;
