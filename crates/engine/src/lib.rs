//! All of mysql_cdc's logic that needs neither a network nor Postgres. `docs/architecture.md` is the map.

pub mod capture;
pub mod clock;
pub mod delivery;
pub mod history;
pub mod render;
