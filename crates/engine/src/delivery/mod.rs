//! What a live copy must do, whatever its target: its options, the shape of its tables, and their net changes.

pub mod held;
pub mod net;
pub mod options;
pub mod shape;
