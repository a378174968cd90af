//! Runs each reader of the format on bytes that no checksum has vouched for. The fuzzer and a test call it.

use std::rc::Rc;

use model::change::Seq;
use model::version::VersionId;

use super::directory::PackDirectory;
use super::frame::decompress;
use super::index_block::{IndexBlock, SortedEntries};
use super::log_block::LogBlock;
use super::outline::PackOutline;
use super::row_block::{BlockSupply, ChangeBuffers, LargeBytes, RowBlock, WantedParts};
use super::wire::Unpacked;
use crate::history::ranges::SeqRange;

/// The same bytes stand for the block's text, and for each large value.
impl BlockSupply for &[u8] {
    fn text(&self) -> Unpacked<Vec<u8>> {
        Ok(self.to_vec())
    }

    fn large_value(&self, _number: u32) -> Unpacked<LargeBytes> {
        Ok(Rc::new(self.to_vec()))
    }
}

/// It must neither panic nor take much more memory than the bytes do. Returns how many things could be read.
pub fn read_untrusted(bytes: &[u8]) -> usize {
    let mut read = usize::from(decompress(bytes).is_ok()) + usize::from(IndexBlock::read(bytes).is_ok());
    if let Ok(rows) = RowBlock::read(VersionId(1), bytes.to_vec()) {
        let mut buffers = ChangeBuffers::default();
        for (entry, key) in rows.keys().into_iter().flat_map(|keys| keys.iter().enumerate()) {
            let found = rows.header(entry).and_then(|header| rows.find(entry, key, header.seq));
            read += usize::from(found.is_ok());
            read += usize::from(rows.change(entry, key, WantedParts::All, &bytes, &mut buffers).is_ok());
            read += usize::from(rows.with_image_value(entry, 0, &bytes, &mut buffers, |_| ()).is_ok());
        }
    }
    if let Ok(log) = LogBlock::read(bytes) {
        read += (0..log.commit_count()).filter(|&index| log.commit(index).is_ok()).count();
    }
    if let Ok(outline) = PackOutline::read(bytes) {
        read += outline.within(SeqRange::new(Seq::NONE, Seq::MAX)).count();
    }
    if let Ok(entries) = SortedEntries::read(bytes) {
        read += entries.iter().count();
    }
    if let Ok(pack) = PackDirectory::read(bytes) {
        let of_runs = pack.runs.iter().filter_map(|run| run.block_for(bytes, run.seqs.last));
        read += of_runs.count() + pack.runs_for(bytes, pack.seqs.last).count();
        read += usize::from(pack.sheet_at(bytes.len()).is_some());
    }
    read
}
