//! Which tables and columns a source captures.
