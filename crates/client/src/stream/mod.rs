//! Reads a server's binlog as a replica does.
//!
//! The connection is our own: mysql_async's stream unpacks compressed transactions whole, and allocates by length
//! fields. The log is always asked for by file and offset. GTIDs serve to find those, on this side, so that one
//! mechanism covers both flavours and every resume point names a real place.

mod catalog;
mod connection;
mod errors;
mod follow;
mod locate;
mod login;
mod resume;
mod watch;
mod wire;

use std::path::PathBuf;

pub use follow::{BinlogStream, Next};
pub use locate::Start;
pub use resume::Opened;

use super::{Cancel, Endpoint};

#[derive(Clone)]
pub struct BinlogReader {
    pub endpoint: Endpoint,
    /// The server ends any other reading that goes by the same id.
    pub server_id: u32,
    /// Where large transactions are held.
    pub spool_folder: PathBuf,
    pub cancel: Cancel,
    /// Asks MariaDB for the statements behind row changes.
    pub annotations: bool,
}
