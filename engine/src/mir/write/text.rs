//! Spellings that need no function: numbers, quoted names and expressions.

use std::fmt::Write;

use crate::debug::{Op, dw};
use crate::mir::words::{
    ENCODINGS, OPERATION_FAMILIES, OPERATIONS, argument_count, is_plain_name, word,
};

/// Something that can be appended to the output.
pub(super) trait Piece {
    fn put(self, out: &mut Vec<u8>);
}

impl Piece for &str {
    #[inline(always)]
    fn put(self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.as_bytes());
    }
}

impl Piece for bool {
    fn put(self, out: &mut Vec<u8>) {
        if self { "true" } else { "false" }.put(out);
    }
}

macro_rules! numbers {
    ($($number:ty),+) => {$(
        impl Piece for $number {
            #[inline]
            fn put(self, out: &mut Vec<u8>) {
                if (0..10).contains(&self) {
                    out.push(b'0' + self as u8);
                } else {
                    itoa::Buffer::new().format(self).put(out);
                }
            }
        }
    )+};
}

numbers!(u16, u32, u64, u128, usize, i64);

/// Appends each piece to a buffer.
macro_rules! put {
    ($out:expr, $($piece:expr),+ $(,)?) => {{
        $($crate::mir::write::text::Piece::put($piece, $out);)+
    }};
}

pub(super) use put;

/// A number as `0x` and a fixed count of digits.
pub(super) struct Hex(pub u64, pub u32);

impl Piece for Hex {
    fn put(self, out: &mut Vec<u8>) {
        put!(out, "0x");
        let digit = |place: u32| b"0123456789abcdef"[(self.0 >> (4 * place) & 15) as usize];
        out.extend((0..self.1).rev().map(digit));
    }
}

/// Any text as a YAML scalar.
pub(super) struct Scalar<'a>(pub &'a str);

impl Piece for Scalar<'_> {
    fn put(self, out: &mut Vec<u8>) {
        let text = self.0;
        if is_plain_name(text) && !text.starts_with(['-', '.']) && !text.contains('$') {
            put!(out, text);
        } else if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'\'') {
            put!(out, "'", text, "'");
        } else {
            put!(out, "\"");
            for next in text.chars() {
                match next {
                    '"' => put!(out, "\\\""),
                    '\\' => put!(out, "\\\\"),
                    _ if next.is_control() => put!(out, &*format!("\\x{:02X}", next as u32)),
                    _ => put!(out, &*next.encode_utf8(&mut [0; 4])),
                }
            }
            put!(out, "\"");
        }
    }
}

/// Appends any text as an IR name or string, in quotes.
pub(in crate::mir) fn quote_ir_name(name: &str, out: &mut String) {
    out.push('"');
    for byte in name.bytes() {
        match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => out.push(byte.into()),
            _ => drop(write!(out, "\\{byte:02X}")),
        }
    }
    out.push('"');
}

/// Any text as an IR name or string, in quotes.
pub(super) fn quoted(name: &str) -> String {
    let mut text = String::new();
    quote_ir_name(name, &mut text);
    text
}

/// A global's name as it stands after `@`: in quotes, unless it is a plain identifier.
pub(crate) fn global_spelling(name: &str) -> std::borrow::Cow<'_, str> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte))
        && !name.starts_with(|first: char| first.is_ascii_digit());
    if is_plain { name.into() } else { quoted(name).into() }
}

/// What `print` appends to an empty buffer.
pub(in crate::mir) fn to_string(print: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = Vec::new();
    print(&mut out);
    String::from_utf8(out).expect("only text is printed")
}

pub(super) fn expression(ops: &[Op], out: &mut Vec<u8>) {
    put!(out, "!DIExpression(");
    for (index, &Op { code, args }) in ops.iter().enumerate() {
        if index > 0 {
            put!(out, ", ");
        }
        let mut families = OPERATION_FAMILIES.iter();
        if let Some(name) = word(OPERATIONS, code) {
            put!(out, "DW_OP_", name);
        } else if let Some(&(family, first)) = families.find(|it| (it.1..it.1 + 32).contains(&code))
        {
            put!(out, "DW_OP_", family, code - first);
        } else {
            put!(out, code);
        }
        match (code, word(ENCODINGS, args[1])) {
            (dw::LLVM_CONVERT, Some(encoding)) => put!(out, ", ", args[0], ", DW_ATE_", encoding),
            _ => args[..argument_count(code)].iter().for_each(|&arg| put!(out, ", ", arg)),
        }
    }
    put!(out, ")");
}
