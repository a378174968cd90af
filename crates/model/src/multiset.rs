//! Counts rows that come and go, so that equal ones cancel out, in bounded memory.
//!
//! When the counts outgrow their budget they are spread over temporary files by a hash of the row. Equal rows so meet
//! in one file, and each file is then counted in the same way, with another hash.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::PathBuf;

use xxhash_rust::xxh3::xxh3_64_with_seed;

const FILES: u64 = 16;
/// The map takes about so much for an entry, besides its bytes.
const ENTRY_BYTES: usize = 128;

/// This is a row whose comings and goings do not cancel out.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Counted {
    pub row: Vec<u8>,
    pub count: i64,
    /// This was given along with one of the row's occurrences. It is empty if nothing was.
    pub note: Vec<u8>,
}

#[derive(Default)]
struct Occurrences {
    count: i64,
    note: Vec<u8>,
}

type CountedRows = Box<dyn Iterator<Item = io::Result<Counted>>>;

pub struct Multiset {
    folder: PathBuf,
    budget: usize,
    /// These rows were spread over files so many times already.
    depth: u64,
    counts: BTreeMap<Vec<u8>, Occurrences>,
    bytes: usize,
    files: Vec<BufWriter<File>>,
}

impl Multiset {
    pub fn new(folder: PathBuf, budget: usize) -> Self {
        Self { folder, budget, depth: 0, counts: BTreeMap::new(), bytes: 0, files: Vec::new() }
    }

    pub fn add(&mut self, Counted { row, count, note }: Counted) -> io::Result<()> {
        if !self.counts.contains_key(&row) {
            self.bytes += ENTRY_BYTES + row.len() + note.len();
        }
        let entry = self.counts.entry(row).or_default();
        entry.count += count;
        if entry.note.is_empty() {
            entry.note = note;
        }
        if self.bytes > self.budget && self.counts.len() > 1 { self.spill() } else { Ok(()) }
    }

    fn take_counts(&mut self) -> impl Iterator<Item = Counted> + use<> {
        self.bytes = 0;
        let counts = std::mem::take(&mut self.counts).into_iter();
        counts
            .map(|(row, Occurrences { count, note })| Counted { row, count, note })
            .filter(|counted| counted.count != 0)
    }

    /// Moves the counts to the files. A record is the count, then the row and the note, each after its length.
    fn spill(&mut self) -> io::Result<()> {
        while (self.files.len() as u64) < FILES {
            self.files.push(BufWriter::new(tempfile::tempfile_in(&self.folder)?));
        }
        for Counted { row, count, note } in self.take_counts() {
            let hash = xxh3_64_with_seed(&row, self.depth);
            let file = &mut self.files[(hash % FILES) as usize];
            file.write_all(&count.to_ne_bytes())?;
            for bytes in [row, note] {
                file.write_all(&bytes.len().to_ne_bytes())?;
                file.write_all(&bytes)?;
            }
        }
        Ok(())
    }

    /// Gives each row whose count is not zero, in no particular order.
    pub fn finish(mut self) -> io::Result<CountedRows> {
        if self.files.is_empty() {
            return Ok(Box::new(self.take_counts().map(Ok)));
        }
        self.spill()?;
        let files = std::mem::take(&mut self.files);
        let counted = move |file| self.count_file(file).unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
        Ok(Box::new(files.into_iter().flat_map(counted)))
    }

    fn count_file(&self, file: BufWriter<File>) -> io::Result<CountedRows> {
        let mut file = BufReader::new(file.into_inner()?);
        file.rewind()?;
        let mut part = Self { depth: self.depth + 1, ..Self::new(self.folder.clone(), self.budget) };
        while !file.fill_buf()?.is_empty() {
            let count = i64::from_ne_bytes(read_array(&mut file)?);
            part.add(Counted { count, row: read_bytes(&mut file)?, note: read_bytes(&mut file)? })?;
        }
        part.finish()
    }
}

fn read_array<const N: usize>(file: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn read_bytes(file: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; usize::from_ne_bytes(read_array(file)?)];
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counts_are_the_same_whatever_the_budget() {
        let counted = |budget| {
            let mut set = Multiset::new(std::env::temp_dir(), budget);
            let mut dice = fastrand::Rng::with_seed(1);
            for _ in 0..3000 {
                let row = dice.u32(..500).to_be_bytes().to_vec();
                set.add(Counted { note: row.clone(), row, count: if dice.bool() { 1 } else { -1 } }).unwrap();
            }
            let mut all: Vec<_> = set.finish().unwrap().map(Result::unwrap).collect();
            all.sort();
            all
        };
        let in_memory = counted(usize::MAX);
        assert!(in_memory.len() > 300 && in_memory.iter().all(|counted| counted.count != 0));
        assert_eq!(counted(1000), in_memory);
    }
}
