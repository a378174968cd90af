//! The packed format: how changes, transactions and lookup entries lie in a [`BlockStore`]. This comment has the ideas,
//! and each module lays out its own kind of record.
//!
//! # Packs
//!
//! A *pack* holds all changes, transactions and statements of a range of seqs, and the packs of a source follow each
//! other without a hole. Its changes are sorted by table and key, and cut into *row blocks* that are laid out by column
//! and compressed. A backlog gives full packs at once. A small commit gives a small pack, and those form the *tail*.
//!
//! # The key index
//!
//! The index tells the seqs of each key's changes, and the seq tells the pack. It is a row of sorted *index runs*, each
//! for a range of seqs. The keys after the last run are few, and each process reads them from the packs into memory.
//!
//! ```text
//! seq      ──────────────────────────────────────────────────────────────────▶
//! packs    │ survivors │  full   │  full   │  full   │  full   │▪│▪│▪│▪│▪│▪│▪│
//! index    │          merged run           │   run   │   run   │ run │ memory │
//! ```
//!
//! The lookup entries, which only capture reads, are a second index of the same make.
//!
//! # Who writes what
//!
//! Capture only appends: packs, and runs. It takes no lock, so nothing can hold it up. All else is a rewrite that leaves
//! the history's meaning alone, or that removes what was given up, and is done under one lock:
//!
//! | rewrite | does |
//! |---|---|
//! | [`TailPacker`] | joins small packs |
//! | [`RunMerge`] | joins index runs |
//! | [`Sweep`] | frees the changes before the horizon |
//! | [`erase`] | redacts values |
//!
//! What is rewritten gets a new id, so a cached block is never out of date. Each rewrite also starts a new *epoch*,
//! which tells readers to look again at which packs and runs there are. A reader sees all of it under one snapshot.

mod address;
mod batch;
mod cache;
mod change_fetcher;
mod column;
mod commit_log;
mod deciding_change;
mod directory;
mod erasure;
mod frame;
mod index_block;
mod index_run;
mod key_reader;
mod key_scan;
mod key_walk;
mod limits;
mod log_block;
mod lookup_set;
mod merge;
mod outline;
mod pack_encoder;
mod recent;
mod rewrite;
mod row_block;
mod row_block_encoder;
mod seq_scan;
mod state;
mod store;
mod strings;
mod sweep;
mod tail;
#[cfg(test)]
mod tests;
mod timestamp;
mod untrusted;
mod view;
mod wire;
mod writer;

pub use cache::PackCache;
pub use commit_log::PackedCommitLog;
pub use deciding_change::DecidingChange;
pub use erasure::{Erasures, erase};
pub use key_reader::KeyReader;
pub use key_scan::scan_keys;
pub use limits::PackLimits;
pub use merge::RunMerge;
pub use rewrite::PackEditor;
pub use seq_scan::{scan, scan_streaks};
pub use store::{BlockStore, StoredRecord};
pub use sweep::{Sweep, SweepProgress};
pub use tail::TailPacker;
pub use untrusted::read_untrusted;
pub use view::PackView;
pub use writer::PackWriter;
