//! Holds records in a temporary file, so that a script of any size takes little memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;

use model::error::{Error, Result};

/// The sections together keep at most so many bytes in memory.
const BUFFERED_BYTES: usize = 4 << 20;

#[derive(Default)]
struct SpoolSection {
    /// These parts of the file hold the section's older records.
    extents: Vec<Range<u64>>,
    newest: Vec<u8>,
}

/// A record is a list of fields. Each section gives its records back in the order in which they came.
pub struct RecordSpool {
    folder: PathBuf,
    file: Option<File>,
    sections: Vec<SpoolSection>,
    buffered: usize,
}

/// This is a reader's place in one section.
pub struct SpoolPlace {
    section: usize,
    /// So many extents have been loaded. The newest records count as one more.
    loaded: usize,
    chunk: io::Cursor<Vec<u8>>,
}

impl SpoolPlace {
    pub fn start_of(section: usize) -> Self {
        Self { section, loaded: 0, chunk: io::Cursor::default() }
    }
}

impl RecordSpool {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, file: None, sections: Vec::new(), buffered: 0 }
    }

    pub fn append<const N: usize>(&mut self, section: usize, fields: [&[u8]; N]) -> Result<()> {
        if self.sections.len() <= section {
            self.sections.resize_with(section + 1, SpoolSection::default);
        }
        let newest = &mut self.sections[section].newest;
        for field in fields {
            newest.extend(field.len().to_ne_bytes());
            newest.extend(field);
            self.buffered += size_of::<usize>() + field.len();
        }
        if self.buffered > BUFFERED_BYTES { self.write_out().map_err(Error::no_temporary_room) } else { Ok(()) }
    }

    fn write_out(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&self.folder)?),
        };
        for section in self.sections.iter_mut().filter(|section| !section.newest.is_empty()) {
            let start = file.seek(SeekFrom::End(0))?;
            let bytes = std::mem::take(&mut section.newest);
            file.write_all(&bytes)?;
            section.extents.push(start..start + bytes.len() as u64);
        }
        self.buffered = 0;
        Ok(())
    }

    /// Reads the next record, which must have as many fields as it was given. Nothing may be appended meanwhile.
    pub fn read<const N: usize>(&self, place: &mut SpoolPlace) -> Result<Option<[Vec<u8>; N]>> {
        self.read_fields(place).map_err(Error::no_temporary_room)
    }

    fn read_fields<const N: usize>(&self, place: &mut SpoolPlace) -> io::Result<Option<[Vec<u8>; N]>> {
        while place.chunk.position() == place.chunk.get_ref().len() as u64 {
            let section = self.sections.get(place.section).filter(|section| place.loaded <= section.extents.len());
            let Some(section) = section else { return Ok(None) };
            place.chunk = io::Cursor::new(match section.extents.get(place.loaded).zip(self.file.as_ref()) {
                Some((extent, mut file)) => {
                    let mut bytes = vec![0; (extent.end - extent.start) as usize];
                    file.seek(SeekFrom::Start(extent.start))?;
                    file.read_exact(&mut bytes)?;
                    bytes
                }
                None => section.newest.clone(),
            });
            place.loaded += 1;
        }
        let mut fields = [const { Vec::new() }; N];
        for field in &mut fields {
            let mut length = [0; size_of::<usize>()];
            place.chunk.read_exact(&mut length)?;
            field.resize(usize::from_ne_bytes(length), 0);
            place.chunk.read_exact(field)?;
        }
        Ok(Some(fields))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_section_keeps_its_order_through_the_file() {
        let mut spool = RecordSpool::new(std::env::temp_dir());
        let padding = vec![7; 100_000];
        for number in 0..200_u8 {
            spool.append(usize::from(number % 2), [&[number], &padding]).unwrap();
        }
        assert!(spool.file.is_some() && spool.buffered <= BUFFERED_BYTES);
        let mut place = SpoolPlace::start_of(1);
        let numbers =
            Vec::from_iter(std::iter::from_fn(|| spool.read(&mut place).unwrap()).map(|[number, _]| number[0]));
        assert_eq!(numbers, Vec::from_iter((1..200).step_by(2)));
        assert!(spool.read::<2>(&mut SpoolPlace::start_of(2)).unwrap().is_none());
    }
}
