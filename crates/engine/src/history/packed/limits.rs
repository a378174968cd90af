//! The sizes at which packs, blocks and runs are cut. A reader needs none of them, so they may change at any time.

#[derive(Clone, Copy, Debug)]
pub struct PackLimits {
    /// A pack is full at this many changes or transactions.
    pub pack_changes: usize,
    /// It is also full at this many bytes of rows and statements, or twice as many bytes of distinct large values.
    pub pack_bytes: usize,
    /// A lookup unpacks one block, which holds rows of about this size in all, as `jsonb`.
    pub row_block_bytes: usize,
    /// It also unpacks one sheet, which has the numbers of blocks up to about this size.
    pub sheet_bytes: usize,
    /// A value of more bytes is stored by itself, once for each pack.
    pub large_value_bytes: usize,
    pub log_block_bytes: usize,
    pub index_block_bytes: usize,
    /// A commit writes an index run once this many entries, or this many packs, are in none. Each new connection has to
    /// read those.
    pub unindexed_entries: usize,
    pub unindexed_packs: usize,
    /// Within a transaction, a run is written once the entries take this much memory.
    pub unindexed_bytes: usize,
    /// One step of upkeep passes so many index entries.
    pub step_entries: usize,
    /// A sweep holds the seqs of at most so many surviving changes in memory.
    pub sweep_survivors: usize,
    /// A sweep that passes fewer index entries than this is always worth its cost.
    pub cheap_sweep_entries: u64,
    /// So many packs are compressed at the same time.
    pub threads: usize,
}

impl PackLimits {
    pub const USUAL: Self = Self {
        pack_changes: 16_384,
        pack_bytes: 8 << 20,
        row_block_bytes: 48 << 10,
        sheet_bytes: 8 << 10,
        large_value_bytes: 8 << 10,
        log_block_bytes: 32 << 10,
        index_block_bytes: 4 << 10,
        unindexed_entries: 4096,
        unindexed_packs: 256,
        unindexed_bytes: 8 << 20,
        step_entries: 100_000,
        sweep_survivors: 4 << 20,
        cheap_sweep_entries: 100_000,
        threads: 2,
    };

    /// With these limits, a test of a few dozen changes crosses every boundary.
    pub const TINY: Self = Self {
        pack_changes: 16,
        pack_bytes: 4 << 10,
        row_block_bytes: 200,
        sheet_bytes: 150,
        large_value_bytes: 40,
        log_block_bytes: 200,
        index_block_bytes: 32,
        unindexed_entries: 5,
        unindexed_packs: 3,
        unindexed_bytes: 600,
        step_entries: 40,
        sweep_survivors: 64,
        cheap_sweep_entries: u64::MAX,
        threads: 2,
    };
}
