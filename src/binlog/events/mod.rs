//! Events to whole transactions.
