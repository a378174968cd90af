//! Reads a server's binlog as a replica does.
//!
//! The connection is our own: mysql_async's stream unpacks compressed transactions whole, and allocates by length
//! fields. The log is always asked for by file and offset. GTIDs serve to find those, on this side, so that one
//! mechanism covers both flavours and every resume point names a real place.
//!
//! Each module uses only those above it:
//!
//! | module | job |
//! |---|---|
//! | `wire` | packets over a socket |
//! | `handshake` | TLS and the login |
//! | `connection` | small queries, and the request for the binlog |
//! | `server` | the server's binlog files and GTIDs |
//! | `watch` | noticing a binlog that is reset while it is read |
//! | `follow` | [`BinlogStream`], which turns events into transactions |
//! | `search` | finding a file, and a place in it |
//! | `locate`, `resume` | where capture starts, and where it goes on |
//! | `reader` | [`BinlogReader`], which other crates call |

mod connection;
mod errors;
mod follow;
mod handshake;
mod locate;
mod reader;
mod resume;
mod search;
mod server;
mod watch;
mod wire;

pub use follow::{BinlogStream, StreamItem};
pub use locate::Start;
pub use reader::BinlogReader;
pub use resume::ResumeOutcome;
pub use server::ReplicaSettings;
