//! Logs built by hand, for what no server writes on request.
