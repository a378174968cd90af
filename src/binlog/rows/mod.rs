//! Table maps and row events to values.
