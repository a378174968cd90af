//! Cuts bytes into tokens, one at a time, in the statement's own character set and `sql_mode`.

use model::charset::Charset;

use crate::dialect::{SqlDialect, mode};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// A word is a keyword or a bare name.
    Word(&'a [u8]),
    /// This is certainly a name. It holds the quote and what lies between the quotes.
    Name(u8, &'a [u8]),
    Text(u8, &'a [u8]),
    Number(&'a [u8]),
    Hex(&'a [u8]),
    Bits(&'a [u8]),
    Symbol(u8),
    /// A quote or comment is never closed. Nothing follows it.
    Broken,
    End,
}

/// In these character sets, a character's second byte can look like a backslash or a backtick.
#[derive(Clone, Copy)]
pub enum DoubleByteCharset {
    None,
    ShiftJis,
    Gbk,
    Big5,
}

impl DoubleByteCharset {
    pub fn of(charset: &Charset) -> Self {
        match charset.name() {
            "sjis" | "cp932" => Self::ShiftJis,
            "gbk" | "gb18030" => Self::Gbk,
            "big5" => Self::Big5,
            _ => Self::None,
        }
    }

    /// Returns how many bytes to step over at once, which is never 0.
    pub fn width(self, bytes: &[u8]) -> usize {
        match (self, bytes) {
            (Self::ShiftJis, [0x81..=0x9F | 0xE0..=0xFC, 0x40..=0x7E | 0x80..=0xFC, ..])
            | (Self::Gbk, [0x81..=0xFE, 0x40..=0x7E | 0x80..=0xFE, ..])
            | (Self::Big5, [0xA1..=0xF9, 0x40..=0x7E | 0xA1..=0xFE, ..]) => 2,
            _ => 1,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Lexer<'a> {
    rest: &'a [u8],
    /// This is the text from the start of the last token on.
    from_last_token: &'a [u8],
    dialect: SqlDialect,
    double_byte: DoubleByteCharset,
    in_version_comment: bool,
    /// The last token was a name, so a dot right after it starts no number.
    after_name: bool,
    /// The last token was such a dot, so digits and keywords right after it are a name.
    after_dot: bool,
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || byte >= 0x80
}

fn leading_digits(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8], dialect: SqlDialect, charset: &Charset) -> Self {
        let double_byte = DoubleByteCharset::of(charset);
        Self {
            rest: text,
            from_last_token: text,
            dialect,
            double_byte,
            in_version_comment: false,
            after_name: false,
            after_dot: false,
        }
    }

    pub fn next(&mut self) -> Token<'a> {
        self.try_next().unwrap_or_else(|| {
            self.rest = &[];
            Token::Broken
        })
    }

    fn try_next(&mut self) -> Option<Token<'a>> {
        let length_before = self.rest.len();
        self.skip_blanks()?;
        self.from_last_token = self.rest;
        let is_adjacent = self.rest.len() == length_before;
        let after_name = self.after_name && is_adjacent;
        let after_dot = self.after_dot && is_adjacent;
        let token = self.token(after_name, after_dot)?;
        self.after_name = matches!(token, Token::Word(_) | Token::Name(..));
        self.after_dot = after_name && token == Token::Symbol(b'.');
        Some(token)
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn text_from_last_token(&self) -> &'a [u8] {
        self.from_last_token
    }

    /// Returns the bytes that a [`Token::Name`] stands for.
    pub fn unquote_name(&self, quote: u8, raw: &[u8]) -> Vec<u8> {
        self.unquote(quote, raw, false)
    }

    /// Returns the bytes that a [`Token::Text`] stands for.
    pub fn unquote_text(&self, quote: u8, raw: &[u8]) -> Vec<u8> {
        self.unquote(quote, raw, !self.dialect.has(mode::NO_BACKSLASH_ESCAPES))
    }

    fn unquote(&self, quote: u8, mut raw: &[u8], escapes: bool) -> Vec<u8> {
        let mut out = Vec::with_capacity(raw.len());
        while let Some((character, rest)) = raw.split_at_checked(self.double_byte.width(raw)) {
            raw = rest;
            match (character, rest) {
                ([b'\\'], [escaped, rest @ ..]) if escapes => {
                    raw = rest;
                    match escaped {
                        b'0' => out.push(0),
                        b'b' => out.push(8),
                        b'n' => out.push(b'\n'),
                        b'r' => out.push(b'\r'),
                        b't' => out.push(b'\t'),
                        b'Z' => out.push(26),
                        b'%' | b'_' => out.extend([b'\\', *escaped]),
                        _ => out.push(*escaped),
                    }
                }
                ([byte], [_, rest @ ..]) if *byte == quote => {
                    raw = rest;
                    out.push(quote);
                }
                _ => out.extend_from_slice(character),
            }
        }
        out
    }

    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }

    fn skip_blanks(&mut self) -> Option<()> {
        loop {
            match self.rest {
                [b' ' | b'\t'..=b'\r', rest @ ..] => self.rest = rest,
                [b'#', ..] | [b'-', b'-'] | [b'-', b'-', 0..=b' ' | 0x7F, ..] => {
                    self.take(self.rest.iter().take_while(|&&byte| byte != b'\n').count())?;
                }
                [b'*', b'/', rest @ ..] if self.in_version_comment => {
                    self.rest = rest;
                    self.in_version_comment = false;
                }
                [b'/', b'*', b'!', rest @ ..] => self.version_comment(rest, false)?,
                [b'/', b'*', b'M', b'!', rest @ ..] if self.dialect.server.is_mariadb() => {
                    self.version_comment(rest, true)?;
                }
                [b'/', b'*', rest @ ..] => self.skip_comment(rest)?,
                _ => return Some(()),
            }
        }
    }

    fn skip_comment(&mut self, body: &'a [u8]) -> Option<()> {
        let end = body.windows(2).position(|pair| pair == b"*/")?;
        self.rest = body.get(end + 2..)?;
        Some(())
    }

    /// Enters a comment such as `/*!50100 … */` if this server runs what it holds, and otherwise steps over it.
    fn version_comment(&mut self, body: &'a [u8], for_mariadb: bool) -> Option<()> {
        let server = self.dialect.server;
        let allows_six_digits =
            server.is_mariadb() || (server.version >= 80_034 && body.get(6).is_some_and(u8::is_ascii_whitespace));
        let length = match leading_digits(body) {
            0..=4 => 0,
            6.. if allows_six_digits => 6,
            _ => 5,
        };
        let (number, rest) = body.split_at_checked(length)?;
        let version = number.iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
        // MariaDB takes these numbers for versions of MySQL whose syntax it lacks.
        let foreign = server.is_mariadb() && !for_mariadb && (50_700..100_000).contains(&version);
        if version > server.version || foreign {
            return self.skip_comment(rest);
        }
        self.rest = rest;
        self.in_version_comment = true;
        Some(())
    }

    fn token(&mut self, after_name: bool, after_dot: bool) -> Option<Token<'a>> {
        Some(match *self.rest {
            [] => Token::End,
            [first, ..] if after_dot && is_word_byte(first) => Token::Name(b'`', self.word()?),
            [b'`', ..] => Token::Name(b'`', self.quoted(false)?),
            [b'"', ..] if self.dialect.has(mode::ANSI_QUOTES) => Token::Name(b'"', self.quoted(false)?),
            [quote @ (b'\'' | b'"'), ..] => {
                Token::Text(quote, self.quoted(!self.dialect.has(mode::NO_BACKSLASH_ESCAPES))?)
            }
            [b'x' | b'X', b'\'', ..] => Token::Hex(self.quoted_after_letter()?),
            [b'b' | b'B', b'\'', ..] => Token::Bits(self.quoted_after_letter()?),
            [b'0'..=b'9', ..] => self.number_or_word()?,
            [b'.', b'0'..=b'9', ..] if !after_name => self.number_or_word()?,
            [first, ..] if is_word_byte(first) => Token::Word(self.word()?),
            [first, ..] => {
                self.take(1)?;
                Token::Symbol(first)
            }
        })
    }

    fn word(&mut self) -> Option<&'a [u8]> {
        let mut length = 0;
        while let Some(rest @ [first, ..]) = self.rest.get(length..)
            && is_word_byte(*first)
        {
            length += self.double_byte.width(rest);
        }
        self.take(length)
    }

    /// A name may start with digits.
    fn number_or_word(&mut self) -> Option<Token<'a>> {
        let whole = leading_digits(self.rest);
        let mut length = whole;
        if let [b'.', fraction @ ..] = self.rest.get(length..)? {
            length += 1 + leading_digits(fraction);
        }
        length += match self.rest.get(length..)? {
            [b'e' | b'E', b'+' | b'-', exponent @ ..] if leading_digits(exponent) > 0 => 2 + leading_digits(exponent),
            [b'e' | b'E', exponent @ ..] if leading_digits(exponent) > 0 => 1 + leading_digits(exponent),
            _ => 0,
        };
        if length > whole || !self.rest.get(length).copied().is_some_and(is_word_byte) {
            return self.take(length).map(Token::Number);
        }
        Some(match self.word()? {
            [b'0', b'x', hex @ ..] if !hex.is_empty() && hex.iter().all(u8::is_ascii_hexdigit) => Token::Hex(hex),
            [b'0', b'b', bits @ ..] if !bits.is_empty() && bits.iter().all(|bit| b"01".contains(bit)) => {
                Token::Bits(bits)
            }
            word => Token::Word(word),
        })
    }

    fn quoted_after_letter(&mut self) -> Option<&'a [u8]> {
        self.take(1)?;
        self.quoted(false)
    }

    /// Steps over a quoted token, and returns what lies between the quotes.
    fn quoted(&mut self, escapes: bool) -> Option<&'a [u8]> {
        let quote = *self.take(1)?.first()?;
        let mut length = 0;
        loop {
            length += match self.rest.get(length..)? {
                [] => return None,
                [b'\\', ..] if escapes => 2,
                [first, second, ..] if *first == quote && *second == quote => 2,
                [first, ..] if *first == quote => break,
                rest => self.double_byte.width(rest),
            };
        }
        self.take(length + 1)?.get(..length)
    }
}
