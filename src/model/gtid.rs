//! GTIDs and their sets.
