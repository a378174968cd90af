//! Acts as users do, and holds each answer against the model.

pub mod audit;
pub mod feed;
pub mod knowledge;
pub mod reader;
pub mod redaction;
mod rows;
pub mod sink;
pub mod tables;
mod target;
pub mod verify;
