//! A pack's directory says what the pack holds, and where in its two bodies each frame lies.

use std::ops::Range;

use model::change::Seq;
use model::key::KeySpace;
use model::version::VersionId;

use super::batch::PackSize;
use super::strings::ByteStrings;
use super::wire::{Corrupt, Unpacked, WireReader, WireWriter};
use crate::history::ranges::SeqRange;

/// Where a frame lies in a body, or a block among the numbers of its pack.
#[derive(Clone, Copy, Default)]
pub struct FrameExtent {
    pub offset: usize,
    pub length: usize,
}

impl FrameExtent {
    pub fn range(self) -> Range<usize> {
        self.offset..self.offset + self.length
    }

    /// The extent of this length that follows it.
    fn next(self, length: usize) -> Self {
        Self { offset: self.offset + self.length, length }
    }

    fn write(self, out: &mut Vec<u8>) {
        out.put_size(self.offset);
        out.put_size(self.length);
    }

    fn read(reader: &mut WireReader<'_>) -> Unpacked<Self> {
        Ok(Self { offset: reader.size()?, length: reader.size()? })
    }
}

/// A sheet is one frame with the numbers of several row blocks. To set zstd up for each block would take longer than to
/// unpack it, and a scan of numbers fetches no text this way.
#[derive(Clone, Copy)]
pub struct SheetPlace {
    /// The sheet ends here, among the pack's numbers.
    pub end: usize,
    pub frame: FrameExtent,
}

#[derive(Clone)]
pub struct RowBlockPlace {
    /// This is the seq of the block's last entry.
    pub last_seq: Seq,
    /// It lies within one sheet.
    pub numbers: FrameExtent,
    /// Its length is 0 if the block has no text.
    pub text: FrameExtent,
    pub text_memory: usize,
}

/// A pack's changes of one version of a table. Those without a key, such as DDL, are a run of their own.
#[derive(Clone)]
pub struct RowRun {
    pub keyspace: Vec<u8>,
    pub version: VersionId,
    pub seqs: SeqRange,
    /// This counts the run's text, its share of the sheets, and the large values that it was the first to use.
    pub stored_bytes: u64,
    /// These are the last keys of its blocks.
    pub last_keys: ByteStrings,
    pub blocks: Vec<RowBlockPlace>,
}

impl RowRun {
    /// The only block that can have this change.
    pub fn block_for(&self, key: &[u8], seq: Seq) -> Option<usize> {
        let block = self.last_keys.partition_point(|block, _| self.ends_before(block, key, seq));
        (block < self.blocks.len()).then_some(block)
    }

    /// Whether all entries of the block come before this change.
    #[inline]
    fn ends_before(&self, block: usize, key: &[u8], seq: Seq) -> bool {
        (self.last_keys.get(block), self.blocks[block].last_seq) < (key, seq)
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.put_bytes(&self.keyspace);
        out.put_number(self.version.0.into());
        out.put_seqs(self.seqs);
        out.put_number(self.stored_bytes);
        self.last_keys.write(out);
        out.put_size(self.blocks.first().map_or(0, |first| first.numbers.offset));
        out.put_size(self.blocks.first().map_or(0, |first| first.text.offset));
        for block in &self.blocks {
            out.put_delta(block.last_seq.0, self.seqs.after.0);
            out.put_size(block.numbers.length);
            out.put_size(block.text.length);
            out.put_size(block.text_memory);
        }
    }

    fn read(reader: &mut WireReader<'_>) -> Unpacked<Self> {
        let keyspace = reader.bytes()?.to_vec();
        let version = VersionId(reader.small()?);
        let seqs = reader.seqs()?;
        let stored_bytes = reader.number()?;
        let last_keys = ByteStrings::read(reader)?;
        let mut numbers = FrameExtent { offset: reader.size()?, length: 0 };
        let mut text = FrameExtent { offset: reader.size()?, length: 0 };
        let mut blocks = Vec::with_capacity(last_keys.len());
        for _ in 0..last_keys.len() {
            let last_seq = Seq(reader.delta(seqs.after.0)?);
            numbers = numbers.next(reader.size()?);
            text = text.next(reader.size()?);
            blocks.push(RowBlockPlace { last_seq, numbers, text, text_memory: reader.size()? });
        }
        Ok(Self { keyspace, version, seqs, stored_bytes, last_keys, blocks })
    }
}

#[derive(Clone)]
pub struct LogBlockPlace {
    pub seqs: SeqRange,
    /// The block's last transaction begins at this seq.
    pub last_begun: Seq,
    pub has_statements: bool,
    pub frame: FrameExtent,
}

#[derive(Clone)]
pub struct PackDirectory {
    pub id: u64,
    pub seqs: SeqRange,
    pub size: PackSize,
    /// This is the [`digest`] of the seqs of all changes.
    pub digest: u64,
    /// The runs are in the order of their key spaces.
    pub runs: Vec<RowRun>,
    pub sheets: Vec<SheetPlace>,
    pub large_values: Vec<FrameExtent>,
    /// There are none once the transactions were freed.
    pub logs: Vec<LogBlockPlace>,
    /// It lies beside the transactions, and is freed with them.
    pub outline: Option<FrameExtent>,
    /// A small pack has its bodies here, so that it is one record.
    pub inline: Option<[Vec<u8>; 2]>,
}

/// Tells one collection of seqs from another, in whatever order they come.
pub fn digest(seqs: impl Iterator<Item = Seq>) -> u64 {
    seqs.map(|seq| xxhash_rust::xxh3::xxh3_64(&seq.0.to_le_bytes())).fold(0, u64::wrapping_add)
}

impl PackDirectory {
    /// The numbers of the runs that may have this change.
    pub fn runs_for(&self, key: &[u8], seq: Seq) -> impl Iterator<Item = usize> {
        let keyspace = KeySpace::prefix_of(key);
        let first = self.runs.partition_point(|run| *run.keyspace < *keyspace);
        let of_keyspace = (first..self.runs.len()).take_while(move |&run| self.runs[run].keyspace == keyspace);
        of_keyspace.filter(move |&run| self.runs[run].seqs.contains(seq))
    }

    /// The sheet that has the numbers from this offset on, and the offset at which it starts.
    pub fn sheet_at(&self, offset: usize) -> Option<(SheetPlace, usize)> {
        let (earlier, later) = self.sheets.split_at(self.sheets.partition_point(|sheet| sheet.end <= offset));
        let start = earlier.last().map_or(0, |sheet| sheet.end);
        later.first().filter(|_| start <= offset).map(|&sheet| (sheet, start))
    }

    pub fn memory(&self) -> usize {
        let run = |run: &RowRun| 256 + run.last_keys.memory() + size_of_val(&run.blocks[..]);
        let inline: usize = self.inline.iter().flatten().map(Vec::len).sum();
        let places = size_of_val(&self.sheets[..]) + size_of_val(&self.logs[..]);
        256 + inline + places + self.runs.iter().map(run).sum::<usize>()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = self.id.to_le_bytes().to_vec();
        out.put_seqs(self.seqs);
        for size in [self.size.changes, self.size.commits, self.size.bytes, self.size.large_bytes] {
            out.put_size(size);
        }
        out.put_number(self.digest);
        out.put_size(self.runs.len());
        for run in &self.runs {
            run.write(&mut out);
        }
        out.put_size(self.sheets.len());
        for sheet in &self.sheets {
            out.put_size(sheet.end);
            sheet.frame.write(&mut out);
        }
        out.put_size(self.large_values.len());
        for extent in &self.large_values {
            extent.write(&mut out);
        }
        out.put_size(self.logs.len());
        for log in &self.logs {
            out.put_seqs(log.seqs);
            out.put_signed(log.last_begun.0);
            out.push(log.has_statements.into());
            log.frame.write(&mut out);
        }
        out.push(self.outline.is_some().into());
        if let Some(extent) = self.outline {
            extent.write(&mut out);
        }
        out.push(self.inline.is_some().into());
        for body in self.inline.iter().flatten() {
            out.put_bytes(body);
        }
        out
    }

    pub fn read(bytes: &[u8]) -> Unpacked<Self> {
        let (id, rest) = bytes.split_first_chunk().ok_or(Corrupt)?;
        let reader = &mut WireReader(rest);
        let read_log = |reader: &mut WireReader<'_>| {
            Ok(LogBlockPlace {
                seqs: reader.seqs()?,
                last_begun: reader.seq()?,
                has_statements: reader.flag()?,
                frame: FrameExtent::read(reader)?,
            })
        };
        Ok(Self {
            id: u64::from_le_bytes(*id),
            seqs: reader.seqs()?,
            size: PackSize {
                changes: reader.size()?,
                commits: reader.size()?,
                bytes: reader.size()?,
                large_bytes: reader.size()?,
            },
            digest: reader.number()?,
            runs: reader.list(RowRun::read)?,
            sheets: reader.list(|reader| Ok(SheetPlace { end: reader.size()?, frame: FrameExtent::read(reader)? }))?,
            large_values: reader.list(FrameExtent::read)?,
            logs: reader.list(read_log)?,
            outline: if reader.flag()? { Some(FrameExtent::read(reader)?) } else { None },
            inline: if reader.flag()? { Some([reader.bytes()?.to_vec(), reader.bytes()?.to_vec()]) } else { None },
        })
    }
}
