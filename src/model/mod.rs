//! The words that all other modules share.

pub mod bookmark;
pub mod charset;
pub mod gtid;
pub mod jsonb;
pub mod listing;
pub mod moment;
pub mod pattern;
pub mod position;
pub mod schema;
pub mod server;
pub mod value;
