//! What is stored about the dump that is a source's first copy.

use serde::{Deserialize, Serialize};

/// This is part of the watermark until the dump is loaded. It commits with the rows, so a new worker goes on from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DumpProgress {
    /// The file had so many bytes when the source was added.
    pub length: u64,
    /// This is the CRC-32 of the text that it then had.
    pub checksum: u32,
    /// So many `INSERT` statements are loaded.
    pub inserts: u64,
    /// So many rows of the next one are.
    pub rows: u64,
    /// The loaded rows came from so many statements.
    pub begun_inserts: u64,
    /// This is the CRC-32 of their rows' text. It tells whether they came from the file that is read now.
    pub begun_checksum: u32,
}

impl DumpProgress {
    pub fn has_begun(&self) -> bool {
        self.inserts > 0 || self.rows > 0
    }
}

/// This is what a table's first span has from the dump.
///
/// ```text
///               the dump ends                a comparison with MySQL
///   Loading ──────────────────▶ Unconfirmed ─────────────────────────▶ (no state)
///      │
///      └──▶ Unusable            the table waits for a copy, like any other
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DumpState {
    Loading,
    /// The dump gave the span its base. Each logged change is held against the stored rows.
    Unconfirmed,
    /// The text completes "The table cannot be taken from the dump, because …".
    Unusable(String),
}
