//! Queries to a server.
