//! A savepoint of the open transaction, and how its name compares with the name in a `ROLLBACK TO`.

use xxhash_rust::xxh3::xxh3_64;

/// No name of 64 characters takes more bytes than this.
const MAX_NAME_BYTES: usize = 256;

pub struct Savepoint {
    pub name: SavepointName,
    /// Where in the spool the events after the savepoint begin.
    pub spool_offset: u64,
}

/// `RELEASE` is not logged, so a transaction may pile up millions of savepoints. That is why a name is kept as a hash.
pub struct SavepointName {
    hash: u64,
    characters: usize,
    is_ascii: bool,
}

impl SavepointName {
    /// Takes the name as the statement spells it, with or without quotes.
    pub fn parse(spelled: &[u8]) -> Self {
        // The quotes depend on the session's settings, which can change between two statements.
        let (quote, mut rest) = match spelled {
            [quote @ (b'`' | b'"'), inner @ .., _] => (Some(*quote), inner),
            bare => (None, bare),
        };
        let mut name = [0; MAX_NAME_BYTES];
        let mut length = 0;
        while length < MAX_NAME_BYTES
            && let Some(&byte) = rest.split_off_first()
        {
            name[length] = byte.to_ascii_lowercase();
            length += 1;
            // MySQL 5.7 doubles a quote in `SAVEPOINT`, but not in `ROLLBACK TO`.
            if Some(byte) == quote && rest.first() == Some(&byte) {
                rest.split_off_first();
            }
        }
        let name = &name[..length];
        let characters = name.iter().filter(|&&byte| !is_utf8_continuation(byte)).count();
        Self { hash: xxh3_64(name), characters, is_ascii: name.is_ascii() }
    }

    /// Tells whether the server is sure to take the two for the same name.
    pub fn surely_equals(&self, other: &Self) -> bool {
        self.hash == other.hash
    }

    /// Tells whether the server could take the two for the same name. It compares by a collation, in which `é` is `E`.
    pub fn may_equal(&self, other: &Self) -> bool {
        let both_ascii = self.is_ascii && other.is_ascii;
        self.surely_equals(other) || (self.characters == other.characters && !both_ascii)
    }
}

fn is_utf8_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}
