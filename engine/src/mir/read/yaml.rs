//! The part of YAML that MIR uses, read in place: block and flow collections, and scalars.
//!
//! The caller says what it expects at each point, so the depth of recursion is that of MIR's schema.

use std::borrow::Cow;

use super::cursor::Cursor;
use crate::mir::error::{Parsed, fail};

/// A place just before a YAML value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Yaml<'a> {
    pub cursor: Cursor<'a>,
    /// The column of the block collection that holds the value; `None` at the top.
    indent: Option<usize>,
    in_flow: bool,
}

impl<'a> Yaml<'a> {
    /// The value that is a whole document.
    pub fn document(cursor: Cursor<'a>) -> Self {
        Self { cursor, indent: None, in_flow: false }
    }

    /// Skips blanks, comments and line ends.
    #[inline]
    pub fn skip_space(&mut self) {
        loop {
            self.cursor.skip_while(|byte| byte.is_ascii_whitespace());
            if self.cursor.peek() != b'#' {
                return;
            }
            self.cursor.next_line();
        }
    }

    /// The column of the next token, or `None` at the end.
    fn next_column(&mut self) -> Option<usize> {
        self.skip_space();
        let before = &self.cursor.text.as_bytes()[..self.cursor.at];
        let column = before.iter().rev().take_while(|&&byte| byte != b'\n').count();
        (!self.cursor.is_done()).then_some(column)
    }

    fn sees_dash(&self) -> bool {
        self.cursor.peek() == b'-' && self.cursor.peek_ahead(1).is_ascii_whitespace()
    }

    fn flow(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Parsed) -> Parsed {
        let was_in_flow = std::mem::replace(&mut self.in_flow, true);
        self.cursor.at += 1;
        self.skip_space();
        while !self.cursor.eat(close) {
            item(self)?;
            self.skip_space();
            if !self.cursor.eat(",") && !self.cursor.sees(close) {
                return self.cursor.expected(format_args!("',' or '{close}'"));
            }
            self.skip_space();
        }
        self.in_flow = was_in_flow;
        Ok(())
    }

    /// Calls `item` while it finds items at `column`, which is where the cursor stands.
    fn block(&mut self, column: usize, mut item: impl FnMut(&mut Self) -> Parsed<bool>) -> Parsed {
        let outer = self.indent.replace(column);
        while item(self)? {
            match self.next_column() {
                Some(next) if next == column => {}
                Some(next) if next > column => {
                    return fail(self.cursor.at, "unexpected text or indentation");
                }
                _ => break,
            }
        }
        self.indent = outer;
        Ok(())
    }

    /// Calls `value` with each key of a mapping. It must read or [skip](Self::skip) the value,
    /// or return false for a key that it does not know.
    pub fn mapping(&mut self, mut value: impl FnMut(&mut Self, &'a str) -> Parsed<bool>) -> Parsed {
        let mut entry = |yaml: &mut Self| {
            let start = yaml.cursor.at;
            let key = match yaml.cursor.peek() {
                quote @ (b'\'' | b'"') => yaml.cursor.quoted(quote)?.trim_matches(quote as char),
                _ => yaml.cursor.name(),
            };
            if key.is_empty() {
                return yaml.cursor.expected("a key");
            }
            let after_key = yaml.cursor;
            yaml.cursor.blanks();
            if !yaml.cursor.eat(":") {
                return yaml.cursor.expected("':'");
            }
            if value(yaml, key)? { Ok(()) } else { after_key.reject(start, "unknown key") }
        };
        self.skip_space();
        if self.cursor.peek() == b'{' {
            return self.flow("}", entry);
        } else if self.in_flow {
            return self.cursor.expected("'{'");
        }
        match self.next_column() {
            Some(column) if Some(column) > self.indent => {
                self.block(column, |yaml| entry(yaml).map(|()| true))
            }
            _ => Ok(()),
        }
    }

    /// Calls `item` for each member of a sequence, with the cursor on the member's first token.
    pub fn sequence(&mut self, mut item: impl FnMut(&mut Self) -> Parsed) -> Parsed {
        self.skip_space();
        if self.cursor.peek() == b'[' {
            return self.flow("]", item);
        } else if self.in_flow {
            // No YAML allows it, but llc prints `fwdArgRegs` with dashes inside braces.
            while self.sees_dash() {
                self.cursor.at += 1;
                self.skip_space();
                item(self)?;
                self.skip_space();
            }
            return Ok(());
        }
        match self.next_column() {
            Some(column) if Some(column) >= self.indent && self.sees_dash() => {
                self.block(column, |yaml| {
                    if !yaml.sees_dash() {
                        return Ok(false);
                    }
                    yaml.cursor.at += 1;
                    yaml.skip_space();
                    item(yaml).map(|()| true)
                })
            }
            column if column > self.indent => self.cursor.expected("a list"),
            _ => Ok(()),
        }
    }

    /// A cursor over a scalar's text, within any quotes. Escapes are left as they are.
    pub fn scalar(&mut self) -> Parsed<Cursor<'a>> {
        self.cursor.blanks();
        if matches!(self.cursor.peek(), b'\n' | b'#') {
            let here = self.cursor.at;
            if self.next_column() <= self.indent && !self.in_flow {
                self.cursor.at = here;
                return Ok(self.cursor.within(here, here));
            }
        }
        let (in_flow, cursor) = (self.in_flow, &mut self.cursor);
        let start = cursor.at;
        if matches!(cursor.peek(), b'\'' | b'"') {
            skip_quoted(cursor)?;
            return Ok(cursor.within(start + 1, cursor.at - 1));
        }
        loop {
            cursor.skip_while(|byte| match byte {
                b'\n' | b'#' => false,
                b',' | b'}' | b']' => !in_flow,
                _ => true,
            });
            if cursor.peek() != b'#' || cursor.since(start).ends_with([' ', '\t']) {
                let length = cursor.since(start).trim_ascii_end().len();
                return Ok(cursor.within(start, start + length));
            }
            cursor.at += 1;
        }
    }

    /// A scalar, all of which `read` must take.
    #[inline]
    pub fn parse<T>(&mut self, read: impl FnOnce(&mut Cursor<'a>) -> Parsed<T>) -> Parsed<T> {
        let mut cursor = self.scalar()?;
        let value = read(&mut cursor)?;
        if cursor.is_done() { Ok(value) } else { cursor.expected("the end of the value") }
    }

    /// As [`Self::parse`], but an empty scalar is `None`.
    #[inline]
    pub fn optional<T>(
        &mut self,
        read: impl FnOnce(&mut Cursor<'a>) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        self.parse(|cursor| if cursor.is_done() { Ok(None) } else { read(cursor).map(Some) })
    }

    pub fn unsigned<T: TryFrom<u64>>(&mut self) -> Parsed<T> {
        self.parse(Cursor::any_base)
    }

    pub fn boolean(&mut self) -> Parsed<bool> {
        self.parse(|cursor| match (cursor.at, cursor.word()) {
            (_, "true" | "True" | "TRUE" | "yes" | "on") => Ok(true),
            (_, "false" | "False" | "FALSE" | "no" | "off") => Ok(false),
            (start, _) => fail(start, "expected true or false"),
        })
    }

    /// A scalar's text with its escapes decoded.
    pub fn string(&mut self) -> Parsed<Cow<'a, str>> {
        let Cursor { text, at } = self.scalar()?;
        let (before, inside) = text.split_at(at);
        Ok(match before.as_bytes().last() {
            Some(b'\'') if inside.contains('\'') => inside.replace("''", "'").into(),
            Some(b'"') if inside.contains('\\') => match unescape(inside) {
                Some(text) => text.into(),
                None => return fail(at, "invalid escape in a string"),
            },
            _ => inside.into(),
        })
    }

    /// Moves past a value of any shape, and returns its text.
    pub fn skip(&mut self) -> Parsed<&'a str> {
        let start = self.cursor.at;
        self.cursor.blanks();
        if self.in_flow {
            self.skip_space();
        }
        if matches!(self.cursor.peek(), b'[' | b'{') {
            self.skip_flow()?;
        } else if self.in_flow {
            self.scalar()?;
        } else {
            self.skip_lines();
        }
        Ok(self.cursor.since(start))
    }

    fn skip_flow(&mut self) -> Parsed {
        let (start, mut depth) = (self.cursor.at, 0usize);
        loop {
            self.skip_space();
            match self.cursor.peek() {
                _ if self.cursor.is_done() => return fail(start, "the bracket is never closed"),
                b'\'' | b'"' => {
                    skip_quoted(&mut self.cursor)?;
                    continue;
                }
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                _ => {}
            }
            self.cursor.at += 1;
            if depth == 0 {
                return Ok(());
            }
        }
    }

    /// Moves to the end of the last line that is indented under the current key.
    fn skip_lines(&mut self) {
        self.cursor.at = self.cursor.line_end();
        let mut ahead = *self;
        while !ahead.cursor.is_done() {
            let line_start = ahead.cursor.at + 1;
            ahead.cursor.at = line_start;
            ahead.cursor.blanks();
            let column = Some(ahead.cursor.at - line_start);
            let is_blank = matches!(ahead.cursor.peek(), b'\n' | b'#');
            if !is_blank && (column < self.indent || column == self.indent && !ahead.sees_dash()) {
                return;
            }
            ahead.cursor.at = ahead.cursor.line_end();
            if !is_blank {
                self.cursor.at = ahead.cursor.at;
            }
        }
    }
}

fn skip_quoted(cursor: &mut Cursor) -> Parsed {
    let (start, quote) = (cursor.at, cursor.peek());
    cursor.at += 1;
    loop {
        cursor.skip_while(|byte| byte != quote && (byte != b'\\' || quote == b'\''));
        match cursor.rest() {
            [b'\\', _, ..] | [b'\'', b'\'', ..] => cursor.at += 2,
            [] | [b'\\'] => return fail(start, "the quotes are never closed"),
            _ => {
                cursor.at += 1;
                return Ok(());
            }
        }
    }
}

fn unescape(mut rest: &str) -> Option<String> {
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once('\\') {
        text.push_str(before);
        let (letter, after) = after.split_at_checked(1)?;
        let digit_count = match letter {
            "x" => 2,
            "u" => 4,
            "U" => 8,
            _ => 0,
        };
        let (digits, after) = after.split_at_checked(digit_count)?;
        text.push(if digits.is_empty() {
            let meanings = "\0\x07\x08\t\n\x0b\x0c\r\x1b \"/\\\u{85}\u{a0}\u{2028}\u{2029}";
            meanings.chars().nth("0abtnvfre \"/\\N_LP".find(letter)?)?
        } else {
            char::from_u32(u32::from_str_radix(digits, 16).ok()?)?
        });
        rest = after;
    }
    Some(text + rest)
}
