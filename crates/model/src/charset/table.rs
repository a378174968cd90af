//! The conversion tables that `tools/charsets.py` took from real servers.
//!
//! `tables.bin` has five parts for each character set, each after its 32-bit length: the name, the most bytes of a
//! character, the 16-bit numbers of its collations, the runs from codes to characters, and the runs from characters to
//! codes where that is not the lowest code of the character. All is little-endian. Runs are deflated triples: the steps
//! from the last key and value, and how many more follow one by one.
//!
//! A code is a character's bytes as a big-endian number. Those of four bytes are counted off from `FOUR_BYTES`.

use std::io::Read;

use flate2::read::ZlibDecoder;
use once_cell::sync::{Lazy, OnceCell};

const FOUR_BYTES: u32 = 1 << 24;
/// The first value and the number of values of each byte in gb18030's four-byte form.
const PLACES: [(u8, u32); 4] = [(0x81, 126), (0x30, 10), (0x81, 126), (0x30, 10)];
const NO_CODE: u32 = u32::MAX;

pub static TABLES: Lazy<Vec<Table>> = Lazy::new(|| {
    let mut rest: &[u8] = include_bytes!("tables.bin");
    let mut part = || {
        let (length, tail) = rest.split_first_chunk()?;
        let part;
        (part, rest) = tail.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some(part)
    };
    std::iter::from_fn(|| {
        Some(Table {
            name: str::from_utf8(part()?).ok()?,
            max_bytes: *part()?.first()?,
            collations: part()?.as_chunks().0,
            packed_decoding: part()?,
            packed_encoding: part()?,
            decoding: OnceCell::new(),
            codes: OnceCell::new(),
        })
    })
    .collect()
});

#[derive(Debug)]
pub struct Table {
    pub name: &'static str,
    pub max_bytes: u8,
    collations: &'static [[u8; 2]],
    packed_decoding: &'static [u8],
    packed_encoding: &'static [u8],
    decoding: OnceCell<Decoding>,
    /// By code point.
    codes: OnceCell<Vec<u32>>,
}

#[derive(Debug)]
struct Decoding {
    runs: Vec<Run>,
    /// By code, for those of one or two bytes.
    short: Vec<Option<char>>,
    extends_ascii: bool,
}

#[derive(Clone, Copy, Debug)]
struct Run {
    key: u32,
    value: u32,
    more: u32,
}

impl Table {
    pub fn has_collation(&self, id: u16) -> bool {
        self.collations.contains(&id.to_le_bytes())
    }

    pub fn extends_ascii(&self) -> bool {
        self.decoding().extends_ascii
    }

    pub fn decode(&self, mut bytes: &[u8], mut emit: impl FnMut(char)) -> Option<()> {
        let decoding = self.decoding();
        while !bytes.is_empty() {
            // No character's bytes begin another's, so the shortest match is the only one.
            let character;
            (character, bytes) = (1..=self.max_bytes.into()).find_map(|length| {
                let (head, rest) = bytes.split_at_checked(length)?;
                Some((decoding.character(code(head)?)?, rest))
            })?;
            emit(character);
        }
        Some(())
    }

    pub fn encode(&self, character: char, out: &mut Vec<u8>) -> Option<()> {
        let code = *self.codes().get(character as usize).filter(|code| **code != NO_CODE)?;
        if let Some(mut index) = code.checked_sub(FOUR_BYTES) {
            let mut bytes = [0; 4];
            for (byte, (first, count)) in bytes.iter_mut().zip(PLACES).rev() {
                *byte = first + (index % count) as u8;
                index /= count;
            }
            out.extend(bytes);
        } else {
            out.extend(&code.to_be_bytes()[(code | 1).leading_zeros() as usize / 8..]);
        }
        Some(())
    }

    fn decoding(&self) -> &Decoding {
        self.decoding.get_or_init(|| {
            let runs = unpack(self.packed_decoding);
            let mut short = Vec::new();
            for (code, point) in pairs(&runs).take_while(|(code, _)| *code <= u16::MAX.into()) {
                short.resize(code as usize, None);
                short.push(char::from_u32(point));
            }
            let extends_ascii = (0..128_u8).all(|byte| short.get(usize::from(byte)) == Some(&Some(byte.into())));
            Decoding { runs, short, extends_ascii }
        })
    }

    fn codes(&self) -> &[u32] {
        self.codes.get_or_init(|| {
            let preferred = unpack(self.packed_encoding);
            let inverse = pairs(&self.decoding().runs).rev().map(|(code, point)| (point, code));
            let mut codes = Vec::new();
            for (point, code) in inverse.chain(pairs(&preferred)) {
                codes.resize(codes.len().max(point as usize + 1), NO_CODE);
                codes[point as usize] = code;
            }
            codes
        })
    }
}

impl Decoding {
    fn character(&self, code: u32) -> Option<char> {
        self.short.get(code as usize).copied().unwrap_or_else(|| {
            let run = self.runs.get(self.runs.partition_point(|run| run.key + run.more < code))?;
            char::from_u32(run.value + code.checked_sub(run.key)?)
        })
    }
}

fn code(bytes: &[u8]) -> Option<u32> {
    if bytes.len() < PLACES.len() {
        return Some(bytes.iter().fold(0, |code, byte| code << 8 | u32::from(*byte)));
    }
    let index = bytes.iter().zip(PLACES).try_fold(0, |index, (byte, (first, count))| {
        byte.checked_sub(first).map(u32::from).filter(|digit| *digit < count).map(|digit| index * count + digit)
    });
    Some(FOUR_BYTES + index?)
}

fn pairs(runs: &[Run]) -> impl DoubleEndedIterator<Item = (u32, u32)> {
    runs.iter().flat_map(|run| (0..=run.more).map(|step| (run.key + step, run.value + step)))
}

fn unpack(packed: &[u8]) -> Vec<Run> {
    let mut bytes = Vec::new();
    ZlibDecoder::new(packed).read_to_end(&mut bytes).expect("the built-in tables inflate");
    let mut last = Run { key: 0, value: 0, more: 0 };
    let next = |triple: &[[u8; 4]; 3]| {
        let [key, value, more] = triple.map(u32::from_le_bytes);
        last = Run { key: last.key + last.more + key, value: (last.value + last.more).wrapping_add(value), more };
        last
    };
    bytes.as_chunks().0.as_chunks().0.iter().map(next).collect()
}
