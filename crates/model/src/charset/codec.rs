//! Converts between a character set's bytes and Unicode, as MySQL does.

use std::borrow::Cow;

use super::table::{CharsetTable, TABLES};

/// A codec is a known character set, looked up once for many values.
#[derive(Clone, Copy, Debug)]
pub struct Codec {
    scheme: CodeScheme,
    has_twin_codes: bool,
}

#[derive(Clone, Copy, Debug)]
enum CodeScheme {
    Utf8mb4,
    Utf8mb3,
    Ucs2,
    Utf16,
    Utf16Le,
    Utf32,
    Table(&'static CharsetTable),
}

impl Codec {
    pub(super) fn named(name: &str) -> Option<Self> {
        let scheme = match name {
            // MySQL relabels binary bytes in place of converting them.
            "utf8mb4" | "binary" => CodeScheme::Utf8mb4,
            "utf8mb3" => CodeScheme::Utf8mb3,
            "ucs2" => CodeScheme::Ucs2,
            "utf16" => CodeScheme::Utf16,
            "utf16le" => CodeScheme::Utf16Le,
            "utf32" => CodeScheme::Utf32,
            _ => CodeScheme::Table(TABLES.iter().find(|table| table.name == name)?),
        };
        let has_twin_codes = matches!(name, "armscii8" | "big5" | "cp932" | "eucjpms" | "sjis" | "tis620" | "ujis");
        Some(Self { scheme, has_twin_codes })
    }

    /// Whether some character has two codes, so that texts which MySQL tells apart may read alike.
    pub fn has_twin_codes(self) -> bool {
        self.has_twin_codes
    }

    /// Whether the bytes are plain ASCII with no NUL, and mean just that.
    #[inline]
    pub fn is_plain(self, bytes: &[u8]) -> bool {
        let extends_ascii = match self.scheme {
            CodeScheme::Utf8mb4 | CodeScheme::Utf8mb3 => true,
            CodeScheme::Table(table) => table.extends_ascii(),
            _ => false,
        };
        // With no early exit, this compiles to vector instructions.
        extends_ascii && bytes.iter().fold(true, |plain, byte| plain & (byte.cast_signed() > 0))
    }

    /// Returns the bytes of a space, with which `CHAR` is padded.
    pub fn space(self) -> &'static [u8] {
        match self.scheme {
            CodeScheme::Ucs2 | CodeScheme::Utf16 => b"\0 ",
            CodeScheme::Utf16Le => b" \0",
            CodeScheme::Utf32 => b"\0\0\0 ",
            _ => b" ",
        }
    }

    /// Appends the text in UTF-8. Returns `None`, with part of it appended, if the character set does not define all
    /// the bytes.
    pub fn decode_into(self, bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
        match self.scheme {
            // No utf8mb3 column holds a character of four bytes. If one comes, the column was declared as `utf8` in a
            // MariaDB session whose `old_mode` made that mean utf8mb4, which the log does not record.
            CodeScheme::Utf8mb4 | CodeScheme::Utf8mb3 => {
                str::from_utf8(bytes).ok()?;
                out.extend_from_slice(bytes);
            }
            CodeScheme::Ucs2 => {
                for unit in units(bytes, u16::from_be_bytes)? {
                    push_utf8(char::from_u32(unit.into())?, out);
                }
            }
            CodeScheme::Utf16 => decode_utf16(units(bytes, u16::from_be_bytes)?, out)?,
            CodeScheme::Utf16Le => decode_utf16(units(bytes, u16::from_le_bytes)?, out)?,
            CodeScheme::Utf32 => {
                for unit in units(bytes, u32::from_be_bytes)? {
                    push_utf8(char::from_u32(unit)?, out);
                }
            }
            CodeScheme::Table(table) => table.decode(bytes, |character| push_utf8(character, out))?,
        }
        Some(())
    }

    pub fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        if let Some(text) = self.as_utf8(bytes) {
            return Some(Cow::Borrowed(text));
        }
        let mut text = Vec::with_capacity(bytes.len());
        self.decode_into(bytes, &mut text)?;
        String::from_utf8(text).ok().map(Cow::Owned)
    }

    pub fn encode(self, text: &str) -> Option<Cow<'_, [u8]>> {
        Some(Cow::Owned(match self.scheme {
            CodeScheme::Utf8mb4 | CodeScheme::Utf8mb3 => {
                return self.as_utf8(text.as_bytes()).map(|text| text.as_bytes().into());
            }
            CodeScheme::Ucs2 if text.chars().any(|character| character.len_utf16() > 1) => return None,
            CodeScheme::Ucs2 | CodeScheme::Utf16 => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            CodeScheme::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            CodeScheme::Utf32 => text.chars().flat_map(|character| u32::from(character).to_be_bytes()).collect(),
            CodeScheme::Table(table) => {
                let mut bytes = Vec::with_capacity(text.len());
                for character in text.chars() {
                    table.encode(character, &mut bytes)?;
                }
                bytes
            }
        }))
    }

    /// Returns the text, if it needs no conversion.
    fn as_utf8(self, bytes: &[u8]) -> Option<&str> {
        let same = match self.scheme {
            CodeScheme::Utf8mb4 => true,
            CodeScheme::Utf8mb3 => bytes.iter().all(|byte| *byte < 0xF0),
            _ => self.is_plain(bytes),
        };
        if same { str::from_utf8(bytes).ok() } else { None }
    }
}

#[inline]
fn push_utf8(character: char, out: &mut Vec<u8>) {
    out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
}

fn decode_utf16(units: impl Iterator<Item = u16>, out: &mut Vec<u8>) -> Option<()> {
    for character in char::decode_utf16(units) {
        push_utf8(character.ok()?, out);
    }
    Some(())
}

/// Reads code units of `N` bytes each. Returns `None` if bytes are left over.
fn units<const N: usize, Unit>(bytes: &[u8], read: fn([u8; N]) -> Unit) -> Option<impl Iterator<Item = Unit>> {
    let (units, rest) = bytes.as_chunks();
    rest.is_empty().then(|| units.iter().copied().map(read))
}
