//! All of mysql_cdc's logic that needs neither a network nor Postgres. `docs/architecture.md` is the map.
//!
//! Each module imports only those below it:
//!
//! ```text
//! session    delivery    recovery       one run of capture; the sinks' planner; undo and replay
//! capture    upkeep      render         transactions to history; pruning and redaction; MySQL statements
//!            query                      moments, tables as they stood, the feed, diff and blame
//! history                               the interface to what is stored, and a store in memory
//! ```

pub mod capture;
pub mod clock;
pub mod delivery;
pub mod history;
pub mod query;
pub mod recovery;
pub mod render;
pub mod session;
pub mod testing;
pub mod upkeep;
