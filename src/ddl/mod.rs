//! The text of a statement to a change of schema. No I/O.
