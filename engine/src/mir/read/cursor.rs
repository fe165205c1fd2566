//! The tokens that instructions and IR metadata are made of.

use std::borrow::Cow;

use memchr::{memchr, memchr2};

use crate::mir::error::{Parsed, fail};
use crate::mir::words::is_name_byte;

/// How deep brackets may nest in text that is skipped.
const MAX_NESTING: usize = 256;

const WORD: u8 = 1;
const NAME: u8 = 2;

/// For each byte, the tokens that it can be part of. No token ends inside a UTF-8 sequence.
const CLASSES: [u8; 256] = {
    let mut classes = [0; 256];
    let mut index = 0;
    while index < 256 {
        let byte = index as u8;
        if byte.is_ascii_alphanumeric() || byte == b'_' {
            classes[index] = WORD | NAME;
        } else if is_name_byte(byte) || !byte.is_ascii() {
            classes[index] = NAME;
        }
        index += 1;
    }
    classes
};

/// A place in the file. `text` runs from the file's start to the end of the part being read, so
/// offsets are the file's.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cursor<'a> {
    pub text: &'a str,
    pub at: usize,
}

impl<'a> Cursor<'a> {
    /// A cursor over `start..end` of the same file.
    #[inline]
    pub fn within(&self, start: usize, end: usize) -> Self {
        Self { text: &self.text[..end], at: start }
    }

    /// The next byte, or a line end if there is none.
    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.peek_ahead(0)
    }

    #[inline(always)]
    pub fn peek_ahead(&self, distance: usize) -> u8 {
        self.text.as_bytes().get(self.at + distance).copied().unwrap_or(b'\n')
    }

    #[inline(always)]
    pub fn is_done(&self) -> bool {
        self.at >= self.text.len()
    }

    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// The text from `start` up to the cursor.
    #[inline(always)]
    pub fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.at]
    }

    #[inline(always)]
    pub fn sees(&self, text: &str) -> bool {
        self.rest().starts_with(text.as_bytes())
    }

    /// Moves past `text` if it is next.
    #[inline(always)]
    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.sees(text);
        if found {
            self.at += text.len();
        }
        found
    }

    /// Moves past `word` and the spaces after it, if it is the whole of the next name.
    #[inline(always)]
    pub fn eat_keyword(&mut self, word: &str) -> bool {
        let found = self.sees(word) && CLASSES[usize::from(self.peek_ahead(word.len()))] == 0;
        if found {
            self.at += word.len();
            self.spaces();
        }
        found
    }

    /// Moves past any spaces, and past `mark` and the spaces after it if it is next.
    #[inline(always)]
    pub fn eat_mark(&mut self, mark: &str) -> bool {
        self.spaces();
        let found = self.eat(mark);
        if found {
            self.spaces();
        }
        found
    }

    /// Moves past `mark` and the spaces around it.
    #[inline(always)]
    pub fn expect(&mut self, mark: &str) -> Parsed {
        if self.eat_mark(mark) { Ok(()) } else { self.expected(format_args!("'{mark}'")) }
    }

    /// Fails here, saying what should have come.
    #[cold]
    pub fn expected<T>(&self, what: impl std::fmt::Display) -> Parsed<T> {
        fail(self.at, format_args!("expected {what}"))
    }

    /// Fails at `start`, quoting the text from there up to the cursor after `problem`.
    #[cold]
    pub fn reject<T>(&self, start: usize, problem: &str) -> Parsed<T> {
        fail(start, format_args!("{problem} '{:.80}'", self.since(start).trim_end()))
    }

    #[inline(always)]
    pub fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        let start = self.at;
        self.skip_while(wanted);
        self.since(start)
    }

    #[inline(always)]
    pub fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        let (bytes, mut at) = (self.text.as_bytes(), self.at);
        while at < bytes.len() && wanted(bytes[at]) {
            at += 1;
        }
        self.at = at;
    }

    /// Skips blanks and `/* */` comments within a line.
    #[inline(always)]
    pub fn spaces(&mut self) {
        if self.peek() == b' ' {
            self.at += 1;
        }
        if matches!(self.peek(), b' ' | b'\t' | b'\r' | b'/') {
            self.unusual_spaces();
        }
    }

    fn unusual_spaces(&mut self) {
        loop {
            self.blanks();
            if !self.sees("/*") {
                return;
            }
            let comment = &self.rest()[2..];
            let end = comment.windows(2).position(|pair| pair == b"*/" || pair[0] == b'\n');
            match end.filter(|&end| comment[end] == b'*') {
                Some(end) => self.at += end + 4,
                None => return,
            }
        }
    }

    /// Skips blanks within a line.
    #[inline(always)]
    pub fn blanks(&mut self) {
        self.skip_while(|byte| matches!(byte, b' ' | b'\t' | b'\r'));
    }

    /// Where the current line ends.
    #[inline]
    pub fn line_end(&self) -> usize {
        memchr(b'\n', self.rest()).map_or(self.text.len(), |distance| self.at + distance)
    }

    #[inline]
    pub fn next_line(&mut self) {
        self.at = (self.line_end() + 1).min(self.text.len());
    }

    /// Letters, digits and underscores.
    #[inline(always)]
    pub fn word(&mut self) -> &'a str {
        self.take_while(|byte| CLASSES[usize::from(byte)] & WORD != 0)
    }

    /// A word that may also hold `-`, `.` and `$`.
    #[inline(always)]
    pub fn name(&mut self) -> &'a str {
        self.take_while(|byte| CLASSES[usize::from(byte)] & NAME != 0)
    }

    /// An IR name, with its quotes if it has them.
    #[inline]
    pub fn ir_name(&mut self) -> Parsed<&'a str> {
        let name = if self.peek() == b'"' { self.quoted(b'"')? } else { self.name() };
        if name.is_empty() { self.expected("a name") } else { Ok(name) }
    }

    /// The text between the `quote` here and the next on its line, with both.
    pub fn quoted(&mut self, quote: u8) -> Parsed<&'a str> {
        let (start, inside) = (self.at, &self.rest()[1..]);
        match memchr2(quote, b'\n', inside).filter(|&end| inside[end] == quote) {
            Some(end) => self.at += end + 2,
            None => return fail(start, "the quotes are never closed"),
        }
        Ok(self.since(start))
    }

    /// The text between the parenthesis here and its partner, without them.
    pub fn parenthesised(&mut self, may_wrap: bool) -> Parsed<&'a str> {
        let (start, mut depth) = (self.at, 0);
        if self.peek() != b'(' {
            return self.expected("'('");
        }
        loop {
            self.skip_while(|byte| !matches!(byte, b'(' | b')' | b'"' | b'\n'));
            match self.peek() {
                b'"' => {
                    self.quoted(b'"')?;
                    continue;
                }
                b'(' if depth == MAX_NESTING => {
                    return fail(self.at, format_args!("nested more than {MAX_NESTING} deep"));
                }
                b'(' => depth += 1,
                b')' => depth -= 1,
                _ if may_wrap && !self.is_done() => {}
                _ => return fail(start, "the parenthesis is never closed"),
            }
            self.at += 1;
            if depth == 0 {
                return Ok(&self.text[start + 1..self.at - 1]);
            }
        }
    }

    /// Calls `item` for each member of a list in parentheses.
    pub fn list(&mut self, mut item: impl FnMut(&mut Self) -> Parsed) -> Parsed {
        self.expect("(")?;
        if self.peek() != b')' {
            item(self)?;
            while self.eat_mark(",") {
                item(self)?;
            }
        }
        if self.eat(")") { Ok(()) } else { self.expected("',' or ')'") }
    }

    /// A decimal number with no sign.
    #[inline(always)]
    pub fn unsigned<T: TryFrom<u64>>(&mut self) -> Parsed<T> {
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let (mut at, mut value) = (start, 0u64);
        while at < bytes.len() && bytes[at].is_ascii_digit() {
            value = value.wrapping_mul(10).wrapping_add(u64::from(bytes[at] - b'0'));
            at += 1;
        }
        self.at = at;
        if !(1..20).contains(&(at - start)) {
            value = self.long_number(start)?;
        }
        T::try_from(value).or_else(|_| self.reject(start, "number out of range"))
    }

    #[cold]
    fn long_number(&self, start: usize) -> Parsed<u64> {
        if start == self.at {
            return self.expected("a number");
        }
        self.since(start).parse().or_else(|_| self.reject(start, "number out of range"))
    }

    /// A decimal number. As in llc, one above `i64::MAX` stands for its 64 bits.
    #[inline(always)]
    pub fn signed(&mut self) -> Parsed<i64> {
        let start = self.at;
        if self.eat("-") { self.negated(start) } else { Ok(self.unsigned::<u64>()? as i64) }
    }

    fn negated(&mut self, start: usize) -> Parsed<i64> {
        let value = 0i64.checked_sub_unsigned(self.unsigned()?);
        value.map_or_else(|| self.reject(start, "number out of range"), Ok)
    }

    /// A decimal or `0x` number with no sign.
    pub fn any_base<T: TryFrom<u64>>(&mut self) -> Parsed<T> {
        let start = self.at;
        if !self.eat("0x") {
            return self.unsigned();
        }
        let value = u64::from_str_radix(self.word(), 16).ok().and_then(|bits| bits.try_into().ok());
        value.map_or_else(|| self.reject(start, "invalid number"), Ok)
    }

    /// An alignment in bytes, as its power of two.
    pub fn log_alignment(&mut self) -> Parsed<u8> {
        let start = self.at;
        match self.unsigned::<u64>()? {
            bytes if bytes.is_power_of_two() => Ok(bytes.trailing_zeros() as u8),
            _ => self.reject(start, "an alignment must be a power of two, not"),
        }
    }

    /// The `+ N` or `- N` that may follow an address.
    #[inline]
    pub fn offset(&mut self) -> Parsed<i64> {
        if self.eat_mark("+") {
            self.signed()
        } else if self.eat_mark("-") {
            self.negated(self.at)
        } else {
            Ok(0)
        }
    }
}

/// What an IR name or string means: its text without quotes, and with `\XX` escapes decoded.
pub(in crate::mir) fn unquote(name: &str) -> Cow<'_, str> {
    let Some(inside) = name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) else {
        return name.into();
    };
    if !inside.contains('\\') {
        return inside.into();
    }
    let (mut bytes, mut rest) = (Vec::new(), inside);
    while let Some((before, after)) = rest.split_once('\\') {
        bytes.extend_from_slice(before.as_bytes());
        let (byte, tail) = match after.get(..2).map(|hex| u8::from_str_radix(hex, 16)) {
            Some(Ok(byte)) => (byte, &after[2..]),
            _ => (b'\\', after.strip_prefix('\\').unwrap_or(after)),
        };
        bytes.push(byte);
        rest = tail;
    }
    bytes.extend_from_slice(rest.as_bytes());
    String::from_utf8_lossy(&bytes).into_owned().into()
}
