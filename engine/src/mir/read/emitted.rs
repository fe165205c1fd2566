//! The meaning of text that matters only when code is emitted: names, constants and jump tables.

use std::borrow::Cow;

use super::cursor::{Cursor, unquote};
use super::operand::{literal_bits, type_width};
use crate::ir::Function;

/// The largest constant that [`append_constant`] accepts, in bytes.
const LARGEST_CONSTANT: usize = 4096;

/// An IR name, spelt as after an `@` or `&`, without its quotes and escapes.
pub fn unquoted_name(spelling: &str) -> Cow<'_, str> {
    unquote(spelling)
}

/// The `kind` of a function's jump tables, such as `label-difference32`.
pub fn jump_table_kind(function: &Function) -> &str {
    match &function.strings[function.kept.jump_table_kind] {
        "" => "block-address",
        kind => kind,
    }
}

/// Appends the bytes of a constant-pool entry: a scalar, or a vector or array of scalars.
/// `pointer` is told the offset in `bytes` and the spelling of each global whose address belongs there.
///
/// Returns `None`, perhaps after appending, if `text` is no such constant.
pub fn append_constant<'a>(
    text: &'a str,
    bytes: &mut Vec<u8>,
    mut pointer: impl FnMut(usize, &'a str),
) -> Option<()> {
    let cursor = &mut Cursor { text, at: 0 };
    let closer = [("<", ">"), ("[", "]")].into_iter().find(|(opener, _)| cursor.eat_mark(opener));
    let mut count = 1;
    if closer.is_some() {
        count = cursor.unsigned().ok()?;
        cursor.expect("x").ok()?;
    }
    let ty = token(cursor);
    let width = if ty == "ptr" { 64 } else { type_width(ty)? } as usize;
    let size = width.div_ceil(8).next_power_of_two();
    // The lanes of a vector are packed, so those of an odd width do not start at bytes.
    let is_packed = closer.is_some() && size * 8 != width;
    if is_packed || size > 16 || count > LARGEST_CONSTANT / size {
        return None;
    }
    let mut append = |value: &'a str| {
        let bits = match value {
            "undef" | "poison" | "zeroinitializer" | "null" => 0,
            _ if ty == "ptr" => {
                pointer(bytes.len(), value.strip_prefix('@')?);
                0
            }
            _ => literal_bits(ty, value)? & u128::MAX >> (128 - width),
        };
        bytes.extend_from_slice(&bits.to_le_bytes()[..size]);
        Some(())
    };
    let element = |cursor: &mut Cursor<'a>| (token(cursor) == ty).then(|| token(cursor));

    if let Some((_, closer)) = closer {
        cursor.expect(closer).ok()?;
    }
    match closer {
        Some((opener, closer)) if cursor.eat_mark(opener) => {
            for index in 1..=count {
                append(element(cursor)?)?;
                cursor.expect(if index < count { "," } else { closer }).ok()?;
            }
        }
        Some(_) if cursor.eat_keyword("splat") => {
            cursor.expect("(").ok()?;
            let value = element(cursor)?;
            (0..count).try_for_each(|_| append(value))?;
            cursor.expect(")").ok()?;
        }
        _ => {
            let value = token(cursor);
            (0..count).try_for_each(|_| append(value))?;
        }
    }
    cursor.spaces();
    cursor.is_done().then_some(())
}

/// A type or a scalar value.
fn token<'a>(cursor: &mut Cursor<'a>) -> &'a str {
    cursor.spaces();
    let start = cursor.at;
    if !(cursor.eat("@") && cursor.ir_name().is_ok()) {
        cursor.skip_while(|byte| !b" ,>])".contains(&byte));
    }
    cursor.since(start)
}
