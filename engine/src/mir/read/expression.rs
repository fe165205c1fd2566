//! `!DIExpression(...)`, in the IR or in a function.

use super::cursor::Cursor;
use crate::debug::Op;
use crate::mir::error::{Parsed, fail};
use crate::mir::words::{ENCODINGS, OPERATION_FAMILIES, OPERATIONS, argument_count, meaning};

/// A numbered expression is printed in full at each use, so a longer one could make the output quadratic.
const MAX_OPERATIONS: usize = 4096;

/// Appends the operations of the list in parentheses at the cursor.
pub(super) fn operations(cursor: &mut Cursor, ops: &mut Vec<Op>, may_wrap: bool) -> Parsed {
    let limit = ops.len() + MAX_OPERATIONS;
    cursor.list(|cursor| {
        let start = cursor.at;
        if ops.len() == limit {
            return fail(start, format_args!("more than {MAX_OPERATIONS} operations"));
        }
        let Ok(code) = u16::try_from(element(cursor, may_wrap)?) else {
            return cursor.reject(start, "unknown DWARF operation");
        };
        let mut op = Op::new(code);
        for argument in &mut op.args[..argument_count(code)] {
            if !cursor.eat_mark(",") {
                return cursor.reject(start, "too few arguments in");
            }
            *argument = element(cursor, may_wrap)?;
        }
        ops.push(op);
        Ok(())
    })
}

fn element(cursor: &mut Cursor, may_wrap: bool) -> Parsed<u64> {
    cursor.skip_while(|byte| may_wrap && byte.is_ascii_whitespace());
    let start = cursor.at;
    let value = if cursor.eat("DW_OP_") {
        operation_code(cursor.word()).map(u64::from)
    } else if cursor.eat("DW_ATE_") {
        meaning(ENCODINGS, cursor.word())
    } else {
        return cursor.unsigned();
    };
    value.map_or_else(|| cursor.reject(start, "unknown DWARF operation"), Ok)
}

fn operation_code(name: &str) -> Option<u16> {
    meaning(OPERATIONS, name).or_else(|| {
        let (family, member) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
        let member = member.parse::<u16>().ok().filter(|&member| member < 32)?;
        Some(meaning(OPERATION_FAMILIES, family)? + member)
    })
}
