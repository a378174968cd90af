//! The live binlog of a server.
