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
/// Each entry is the first value and the number of values of a byte in gb18030's four-byte form.
const PLACES: [(u8, u32); 4] = [(0x81, 126), (0x30, 10), (0x81, 126), (0x30, 10)];
const NO_CODE: u32 = u32::MAX;

pub static TABLES: Lazy<Vec<CharsetTable>> = Lazy::new(|| {
    let mut rest: &[u8] = include_bytes!("tables.bin");
    std::iter::from_fn(|| CharsetTable::read(&mut rest)).collect()
});

#[derive(Debug)]
pub struct CharsetTable {
    pub name: &'static str,
    pub max_bytes: u8,
    collations: &'static [[u8; 2]],
    packed_decoding: &'static [u8],
    packed_encoding: &'static [u8],
    decoding: OnceCell<Decoding>,
    /// This holds each character's code, by code point.
    codes: OnceCell<Vec<u32>>,
}

#[derive(Debug)]
struct Decoding {
    runs: Vec<CodeRun>,
    /// This holds the characters of one or two bytes, by code.
    short: Vec<Option<char>>,
    extends_ascii: bool,
}

/// A run maps `key` to `value`, and so many `more` keys after it to the values after that.
#[derive(Clone, Copy, Debug)]
struct CodeRun {
    key: u32,
    value: u32,
    more: u32,
}

impl CharsetTable {
    /// Takes the next table off the front of `rest`.
    fn read(rest: &mut &'static [u8]) -> Option<Self> {
        Some(Self {
            name: str::from_utf8(take_part(rest)?).ok()?,
            max_bytes: *take_part(rest)?.first()?,
            collations: take_part(rest)?.as_chunks().0,
            packed_decoding: take_part(rest)?,
            packed_encoding: take_part(rest)?,
            decoding: OnceCell::new(),
            codes: OnceCell::new(),
        })
    }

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
            let (character, rest) = (1..=self.max_bytes.into()).find_map(|length| {
                let (head, rest) = bytes.split_at_checked(length)?;
                Some((decoding.character(code(head)?)?, rest))
            })?;
            emit(character);
            bytes = rest;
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
            // The code 0 still takes one byte.
            let leading_zero_bytes = (code | 1).leading_zeros() as usize / 8;
            out.extend(&code.to_be_bytes()[leading_zero_bytes..]);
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
            // Later entries win, so a character gets its preferred code, or else its lowest.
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
        if let Some(character) = self.short.get(code as usize) {
            return *character;
        }
        let run = self.runs.get(self.runs.partition_point(|run| run.key + run.more < code))?;
        char::from_u32(run.value + code.checked_sub(run.key)?)
    }
}

fn take_part<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, tail) = rest.split_first_chunk()?;
    let (part, after) = tail.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    *rest = after;
    Some(part)
}

fn code(bytes: &[u8]) -> Option<u32> {
    if bytes.len() < PLACES.len() {
        return Some(bytes.iter().fold(0, |code, byte| code << 8 | u32::from(*byte)));
    }
    let mut index = 0;
    for (byte, (first, count)) in bytes.iter().zip(PLACES) {
        let digit = u32::from(byte.checked_sub(first)?);
        if digit >= count {
            return None;
        }
        index = index * count + digit;
    }
    Some(FOUR_BYTES + index)
}

fn pairs(runs: &[CodeRun]) -> impl DoubleEndedIterator<Item = (u32, u32)> {
    runs.iter().flat_map(|run| (0..=run.more).map(|step| (run.key + step, run.value + step)))
}

fn unpack(packed: &[u8]) -> Vec<CodeRun> {
    let mut bytes = Vec::new();
    ZlibDecoder::new(packed).read_to_end(&mut bytes).expect("the built-in tables inflate");
    let (words, _) = bytes.as_chunks::<4>();
    let (triples, _) = words.as_chunks::<3>();
    let mut runs = Vec::with_capacity(triples.len());
    let mut last = CodeRun { key: 0, value: 0, more: 0 };
    for triple in triples {
        let [key_step, value_step, more] = triple.map(u32::from_le_bytes);
        let key = last.key + last.more + key_step;
        let value = (last.value + last.more).wrapping_add(value_step);
        last = CodeRun { key, value, more };
        runs.push(last);
    }
    runs
}
