//! Time travel for MySQL and MariaDB, inside PostgreSQL. `docs/architecture.md` is the map.
//!
//! Imports point one way: `pg` → `source`, `render`, `sink` → `capture` → `binlog`, `ddl` → `model`.

#![deny(unsafe_code)]

pub mod binlog;
pub mod capture;
pub mod ddl;
pub mod model;
#[cfg(feature = "pg")]
mod pg;
pub mod render;
pub mod sink;
pub mod source;
