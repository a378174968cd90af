//! The model of MySQL. It uses nothing of the engine but the clock, so that the two cannot share a fault.

pub mod database;
pub mod events;
pub mod server;
pub mod workload;
