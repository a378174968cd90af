//! All that the packed format needs of a database.

use std::ops::Range;

use model::error::Error;
use model::version::VersionId;

use crate::history::ranges::{Direction, KeyRange};

pub struct StoredRecord {
    pub address: Vec<u8>,
    pub bytes: Vec<u8>,
}

/// One source's records, in the order of their addresses. A record may have any size.
///
/// A store sees what was committed when it was opened, and what its own transaction has written. It must be dropped
/// before that transaction ends.
pub trait BlockStore {
    /// The first or the last record in a range of addresses.
    fn first(&self, addresses: &KeyRange, direction: Direction) -> Option<StoredRecord>;
    /// Some bytes of a record. It gives fewer if they are not there.
    fn read(&self, address: &[u8], bytes: Range<usize>) -> Vec<u8>;

    /// Adds a record, at an address that has none.
    fn insert(&self, address: &[u8], bytes: &[u8]);
    fn delete(&self, addresses: &KeyRange);
    /// A number that was never given out before, not even to a transaction that was rolled back. It is not 0.
    fn new_id(&self) -> u64;

    /// Runs the job, on another thread if there are any.
    fn spawn(&self, job: Box<dyn FnOnce() + Send>);
    /// Long work calls this often. It may end the transaction, if the user has cancelled.
    fn keep_alive(&self);
    /// The name of the version's table, for an error.
    fn describe_version(&self, version: VersionId) -> String;
    /// Ends the transaction with an error.
    fn fail(&self, error: Error) -> !;
}
