//! Turns a batch into a pack. It needs no store until the pack is written, so any thread can do it.

use model::change::{Change, Seq};
use model::key::{KeyHead, KeySpace};
use model::version::VersionId;

use super::address::{self, PackPart, RecordSeries};
use super::batch::{PackBatch, PackRow};
use super::column::{ColumnEncoder, put_value};
use super::directory::{FrameExtent, LogBlockPlace, PackDirectory, RowBlockPlace, RowRun, SheetPlace, digest};
use super::frame::{FramePlace, plain_record, put_frame};
use super::limits::PackLimits;
use super::log_block::{encode_log, shares_segment};
use super::outline::encode_outline;
use super::row_block_encoder::encode_rows;
use super::store::BlockStore;
use super::strings::ByteStrings;
use crate::history::ranges::SeqRange;

/// Bodies up to this size go into the directory's own record.
const LONGEST_INLINE: usize = 1500;
/// A transaction counts as so many bytes of a log block, and as four times that if it starts a segment.
const COMMIT_WEIGHT: usize = 32;
const CACHE_LINE_BYTES: usize = 64;

/// The frames of one part of a pack.
struct PackBody {
    place: FramePlace,
    bytes: Vec<u8>,
}

impl PackBody {
    fn new(pack: u64, part: PackPart) -> Self {
        Self { place: FramePlace::record(&address::body(pack, part)), bytes: Vec::new() }
    }

    fn add_unless_empty(&mut self, content: &[u8]) -> FrameExtent {
        if content.is_empty() { FrameExtent { offset: self.bytes.len(), length: 0 } } else { self.add(content) }
    }

    fn add(&mut self, content: &[u8]) -> FrameExtent {
        let offset = self.bytes.len();
        put_frame(self.place.within(offset), content, &mut self.bytes);
        FrameExtent { offset, length: self.bytes.len() - offset }
    }
}

/// A change of the batch, with what it is sorted by.
struct SortedChange {
    version: VersionId,
    head: KeyHead,
    seq: Seq,
    index: u32,
}

impl SortedChange {
    #[inline]
    fn key<'a>(&self, batch: &'a PackBatch) -> &'a [u8] {
        batch.key(self.index as usize)
    }
}

pub struct EncodedPack {
    directory: PackDirectory,
    bodies: [Vec<u8>; 2],
}

impl EncodedPack {
    pub fn new(id: u64, seqs: SeqRange, batch: &PackBatch, limits: &PackLimits) -> Self {
        let mut rows = PackBody::new(id, PackPart::Rows);
        // Rows seldom take more than half their size, and room that is never used costs nothing.
        rows.bytes.reserve(batch.size().bytes / 2);
        let mut log = PackBody::new(id, PackPart::Log);
        let large_values = encode_large_values(batch, &mut rows);
        let sorted = sort(batch);
        let mut uncounted_large = Vec::from_iter(large_values.iter().map(|extent| extent.length));
        let mut runs = Vec::new();
        let mut numbers = Vec::new();
        let mut rest = &sorted[..];
        while let Some(first) = rest.first() {
            let changes;
            (changes, rest) = rest.split_at(rest.partition_point(|change| is_same_run(batch, first, change)));
            runs.push(encode_run(batch, changes, limits, &mut uncounted_large, &mut numbers, &mut rows));
        }
        let sheets = encode_sheets(&numbers, &mut runs, limits, &mut rows);
        runs.sort_by(|a, b| a.keyspace.cmp(&b.keyspace));
        let mut directory = PackDirectory {
            id,
            seqs,
            size: batch.size(),
            digest: digest(sorted.iter().map(|change| change.seq)),
            runs,
            sheets,
            large_values,
            logs: encode_logs(batch, seqs, limits, &mut log),
            outline: (!batch.commits.is_empty()).then(|| log.add(&encode_outline(batch))),
            inline: None,
        };
        let mut bodies = [rows.bytes, log.bytes];
        if bodies.iter().map(Vec::len).sum::<usize>() <= LONGEST_INLINE.min(2 * limits.row_block_bytes) {
            directory.inline = Some(std::mem::take(&mut bodies));
        }
        Self { directory, bodies }
    }

    pub fn write(&self, store: &dyn BlockStore) {
        for part in [PackPart::Rows, PackPart::Log] {
            let body = &self.bodies[part as usize];
            if !body.is_empty() {
                store.insert(&address::body(self.directory.id, part), body);
            }
        }
        write_directory(store, &self.directory);
    }
}

pub fn write_directory(store: &dyn BlockStore, directory: &PackDirectory) {
    let address = RecordSeries::DIRECTORIES.at(directory.seqs.last);
    store.insert(&address, &plain_record(&address, &directory.to_bytes()));
}

fn encode_large_values(batch: &PackBatch, body: &mut PackBody) -> Vec<FrameExtent> {
    let mut encode = |number| {
        let mut content = vec![0];
        content[0] = put_value(batch.large_value(number), &mut content);
        body.add(&content)
    };
    (0..batch.large_values.len() as u32).map(&mut encode).collect()
}

fn sort(batch: &PackBatch) -> Vec<SortedChange> {
    let mut sorted = Vec::from_iter(batch.heads().iter().enumerate().map(|(index, &head)| {
        let Change { version, seq, .. } = batch.extents(index);
        SortedChange { version, head, seq, index: index as u32 }
    }));
    sorted.sort_by(|a, b| {
        let by_key = || a.head.order(b.head, || a.key(batch).cmp(b.key(batch)));
        a.version.cmp(&b.version).then_with(by_key).then(a.seq.cmp(&b.seq))
    });
    sorted
}

fn is_same_run(batch: &PackBatch, a: &SortedChange, b: &SortedChange) -> bool {
    a.version == b.version && KeySpace::prefix_of(a.key(batch)) == KeySpace::prefix_of(b.key(batch))
}

/// The batch has its rows in seq order, so in key order each is far from the last. A tight loop lets the processor wait
/// for many of them at once, where the encoder would wait for one after the other.
fn fetch_into_cache(block: &[Change<PackRow<'_>>]) {
    let mut seen = 0;
    for row in block.iter().flat_map(|change| [change.image, change.previous]) {
        seen ^= row.bytes.iter().step_by(CACHE_LINE_BYTES).fold(0, |seen, byte| seen ^ byte);
    }
    std::hint::black_box(seen);
}

/// Adds the text to the body, and the numbers to those of the pack. `uncounted_large` has the size of each large value
/// that no run has used yet.
fn encode_run(
    batch: &PackBatch,
    sorted: &[SortedChange],
    limits: &PackLimits,
    uncounted_large: &mut [usize],
    numbers: &mut Vec<u8>,
    body: &mut PackBody,
) -> RowRun {
    let seqs = sorted.iter().map(|change| change.seq);
    let mut run = RowRun {
        keyspace: KeySpace::prefix_of(sorted[0].key(batch)).to_vec(),
        version: sorted[0].version,
        seqs: SeqRange::new(seqs.clone().min().unwrap_or_default().previous(), seqs.max().unwrap_or_default()),
        stored_bytes: 0,
        last_keys: ByteStrings::default(),
        blocks: Vec::new(),
    };
    let mut encoder = ColumnEncoder::default();
    let mut block = Vec::new();
    let mut block_bytes = 0;
    // These lie far apart as the rows do, and so are fetched in a tight loop too.
    let in_key_order = Vec::from_iter(sorted.iter().map(|change| batch.extents(change.index as usize)));
    for (position, extents) in in_key_order.iter().enumerate() {
        let change = batch.change_at(extents);
        for hole in change.image.holes.iter().chain(change.previous.holes) {
            run.stored_bytes += std::mem::take(&mut uncounted_large[hole.value as usize]) as u64;
        }
        block_bytes += size_of::<Seq>() + change.image.bytes.len() + change.previous.bytes.len();
        block.push(change);
        if block_bytes < limits.row_block_bytes && position + 1 < sorted.len() {
            continue;
        }
        let offset = numbers.len();
        fetch_into_cache(&block);
        encode_rows(&block, &mut encoder, numbers);
        let text = body.add_unless_empty(&encoder.text);
        run.stored_bytes += text.length as u64;
        run.last_keys.push(change.key.bytes);
        run.blocks.push(RowBlockPlace {
            last_seq: change.seq,
            numbers: FrameExtent { offset, length: numbers.len() - offset },
            text,
            text_memory: encoder.text.len(),
        });
        block.clear();
        block_bytes = 0;
    }
    run
}

/// Cuts the numbers of all blocks into sheets, and counts each run's share of those. The runs are in the order in which
/// they were encoded.
fn encode_sheets(numbers: &[u8], runs: &mut [RowRun], limits: &PackLimits, body: &mut PackBody) -> Vec<SheetPlace> {
    let mut sheets = Vec::new();
    let mut start = 0;
    for block in runs.iter().flat_map(|run| &run.blocks) {
        let end = block.numbers.range().end;
        if end - start >= limits.sheet_bytes || end == numbers.len() {
            sheets.push(SheetPlace { end, frame: body.add(&numbers[start..end]) });
            start = end;
        }
    }
    let stored: usize = sheets.iter().map(|sheet| sheet.frame.length).sum();
    for run in runs {
        let own: usize = run.blocks.iter().map(|block| block.numbers.length).sum();
        run.stored_bytes += (own * stored / numbers.len()) as u64;
    }
    sheets
}

/// Each block repeats the transaction that was under way at its start.
fn encode_logs(batch: &PackBatch, seqs: SeqRange, limits: &PackLimits, body: &mut PackBody) -> Vec<LogBlockPlace> {
    let PackBatch { commits, statements, .. } = batch;
    if commits.is_empty() && statements.is_empty() {
        return Vec::new();
    }
    let mut places = Vec::new();
    let mut after = seqs.after;
    for last in log_block_ends(batch, seqs, limits) {
        let under_way = commits.partition_point(|commit| commit.first_seq <= after.next()).saturating_sub(1);
        let commits = &commits[under_way..commits.partition_point(|commit| commit.first_seq <= last)];
        let ended_by = |seq| statements.partition_point(|statement| statement.last <= seq);
        let statements = &statements[ended_by(after)..ended_by(last)];
        let mut content = Vec::new();
        encode_log(commits, statements, &mut content);
        places.push(LogBlockPlace {
            seqs: SeqRange::new(after, last),
            last_begun: commits.last().map_or(Seq::NONE, |commit| commit.first_seq),
            has_statements: !statements.is_empty(),
            frame: body.add(&content),
        });
        after = last;
    }
    places
}

fn log_block_ends(batch: &PackBatch, seqs: SeqRange, limits: &PackLimits) -> Vec<Seq> {
    let mut weights = Vec::from_iter(batch.statements.iter().map(|statement| (statement.last, statement.text.len())));
    for pair in batch.commits.windows(2) {
        let factor = if shares_segment(&pair[0].commit.place, &pair[1].commit.place) { 1 } else { 4 };
        weights.push((pair[1].first_seq.previous(), factor * COMMIT_WEIGHT));
    }
    weights.sort();
    let mut ends = Vec::new();
    let mut total = 0;
    for (seq, weight) in weights {
        total += weight;
        if total >= limits.log_block_bytes && seq > ends.last().copied().unwrap_or(seqs.after) && seq < seqs.last {
            ends.push(seq);
            total = 0;
        }
    }
    ends.push(seqs.last);
    ends
}
