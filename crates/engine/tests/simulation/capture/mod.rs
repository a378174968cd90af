//! Stands in for the connector's threads and the extension's worker, around the real decoder and the real session.

mod catalog;
mod copier;
pub mod host;
mod queues;
mod stream;
pub mod worker;
