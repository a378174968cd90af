//! Between a character set's bytes and Unicode, as MySQL converts.

use std::borrow::Cow;

use super::table::{TABLES, Table};

/// A known character set, looked up once for many values.
#[derive(Clone, Copy, Debug)]
pub struct Codec(Form);

#[derive(Clone, Copy, Debug)]
enum Form {
    Utf8mb4,
    Utf8mb3,
    Ucs2,
    Utf16,
    Utf16Le,
    Utf32,
    Table(&'static Table),
}

impl Codec {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(Self(match name {
            // MySQL relabels binary bytes in place of converting them.
            "utf8mb4" | "binary" => Form::Utf8mb4,
            "utf8mb3" => Form::Utf8mb3,
            "ucs2" => Form::Ucs2,
            "utf16" => Form::Utf16,
            "utf16le" => Form::Utf16Le,
            "utf32" => Form::Utf32,
            _ => Form::Table(TABLES.iter().find(|table| table.name == name)?),
        }))
    }

    /// Whether the bytes are plain ASCII with no NUL, and mean just that.
    #[inline]
    pub fn is_plain(self, bytes: &[u8]) -> bool {
        let extends_ascii = match self.0 {
            Form::Utf8mb4 | Form::Utf8mb3 => true,
            Form::Table(table) => table.extends_ascii(),
            _ => false,
        };
        // With no early exit, this compiles to vector instructions.
        extends_ascii && bytes.iter().fold(true, |plain, byte| plain & (byte.cast_signed() > 0))
    }

    /// The bytes of a space, with which `CHAR` is padded.
    pub fn space(self) -> &'static [u8] {
        match self.0 {
            Form::Ucs2 | Form::Utf16 => b"\0 ",
            Form::Utf16Le => b" \0",
            Form::Utf32 => b"\0\0\0 ",
            _ => b" ",
        }
    }

    /// Appends the text in UTF-8. `None`, with part of it appended, if the character set does not define all bytes.
    pub fn decode_into(self, bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let mut emit = |character: char| out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        match self.0 {
            // No utf8mb3 column holds a character of four bytes. If one comes, the column was declared as `utf8` in a
            // MariaDB session whose `old_mode` made that mean utf8mb4, which the log does not record.
            Form::Utf8mb4 | Form::Utf8mb3 => str::from_utf8(bytes).ok().map(|_| out.extend_from_slice(bytes)),
            Form::Ucs2 => {
                units(bytes, u16::from_be_bytes)?.try_for_each(|unit| char::from_u32(unit.into()).map(&mut emit))
            }
            Form::Utf16 => {
                char::decode_utf16(units(bytes, u16::from_be_bytes)?).try_for_each(|c| c.ok().map(&mut emit))
            }
            Form::Utf16Le => {
                char::decode_utf16(units(bytes, u16::from_le_bytes)?).try_for_each(|c| c.ok().map(&mut emit))
            }
            Form::Utf32 => units(bytes, u32::from_be_bytes)?.try_for_each(|unit| char::from_u32(unit).map(&mut emit)),
            Form::Table(table) => table.decode(bytes, emit),
        }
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
        Some(Cow::Owned(match self.0 {
            Form::Utf8mb4 | Form::Utf8mb3 => return self.as_utf8(text.as_bytes()).map(|text| text.as_bytes().into()),
            Form::Ucs2 if text.chars().any(|character| character.len_utf16() > 1) => return None,
            Form::Ucs2 | Form::Utf16 => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Form::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Form::Utf32 => text.chars().flat_map(|character| u32::from(character).to_be_bytes()).collect(),
            Form::Table(table) => {
                let mut bytes = Vec::with_capacity(text.len());
                text.chars().try_for_each(|character| table.encode(character, &mut bytes))?;
                bytes
            }
        }))
    }

    /// The text, if it needs no conversion.
    fn as_utf8(self, bytes: &[u8]) -> Option<&str> {
        let same = match self.0 {
            Form::Utf8mb4 => true,
            Form::Utf8mb3 => bytes.iter().all(|byte| *byte < 0xF0),
            _ => self.is_plain(bytes),
        };
        same.then(|| str::from_utf8(bytes).ok()).flatten()
    }
}

fn units<const N: usize, Unit>(bytes: &[u8], read: fn([u8; N]) -> Unit) -> Option<impl Iterator<Item = Unit>> {
    let (units, rest) = bytes.as_chunks();
    rest.is_empty().then(|| units.iter().copied().map(read))
}
