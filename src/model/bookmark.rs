//! A place from which a log can be read on.
