//! Choosing the relocation for a symbol in an AArch64 instruction.

use mirecs_engine::ir::Symbol;
use mirecs_engine::target::aarch64::encoding::Field;

use crate::encode::RelocationKind::*;
use crate::encode::draft::{Draft, Fault, NO_RELOCATION};

// LLVM's target operand flags. Those in `PART` say which part of the address is meant.
const PART: u32 = 7;
const WHOLE: u32 = 0;
const PAGE: u32 = 1;
const PAGE_OFFSET: u32 = 2;
const G3: u32 = 3;
const G2: u32 = 4;
const G1: u32 = 5;
const G0: u32 = 6;
const HIGH12: u32 = 7;
const DIRECT: u32 = 0;
const GOT: u32 = 16;
const NO_CHECK: u32 = 32;
const TLS: u32 = 64;

/// In `add`: its immediate is shifted left by 12.
const SHIFTED: u32 = 1 << 22;

/// Makes a field of the instruction that starts here refer to `symbol`, and returns any bits that the instruction then needs.
pub(super) fn refer(draft: &mut Draft, symbol: Symbol, field: &Field) -> Result<u32, Fault> {
    let flags = symbol.target_flags;
    let is_checked = flags & NO_CHECK == 0;
    let kind = match (field.fixup, flags & PART, flags & !(PART | NO_CHECK)) {
        (Field::CALL, WHOLE, DIRECT) => A64Call,
        (Field::JUMP, WHOLE, DIRECT) => A64Jump,
        (Field::CONDITION, WHOLE, DIRECT) => A64Condition,
        (Field::TEST, WHOLE, DIRECT) => A64Test,
        (Field::ADDRESS, WHOLE, DIRECT) => A64Address,
        (Field::LITERAL, WHOLE, DIRECT) => A64Literal,
        (Field::LITERAL, WHOLE, GOT) => A64GotLiteral,
        (Field::PAGE, PAGE, DIRECT) => A64Page,
        (Field::PAGE, PAGE, GOT) => A64GotPage,
        (Field::PAGE, PAGE, TLS) => A64TlsGotPage,
        (Field::ADD, PAGE_OFFSET, DIRECT) => A64Add,
        (Field::ADD, PAGE_OFFSET, TLS) if is_checked => A64TlsOffset,
        (Field::ADD, PAGE_OFFSET, TLS) => A64TlsOffsetLow,
        (Field::ADD, HIGH12, TLS) => A64TlsOffsetHigh,
        (Field::ACCESS, PAGE_OFFSET, DIRECT) => {
            [A64Access8, A64Access16, A64Access32, A64Access64, A64Access128]
                [usize::from(field.scale)]
        }
        (Field::ACCESS, PAGE_OFFSET, GOT) if field.scale == 3 => A64GotLoad,
        (Field::ACCESS, PAGE_OFFSET, TLS) if field.scale == 3 => A64TlsGotLoad,
        (Field::MOVE, G0, DIRECT) if !is_checked => A64Move0,
        (Field::MOVE, G1, DIRECT) if !is_checked => A64Move1,
        (Field::MOVE, G2, DIRECT) if !is_checked => A64Move2,
        (Field::MOVE, G3, DIRECT) => A64Move3,
        _ => return Err(NO_RELOCATION),
    };
    draft.refer(symbol, kind, 0)?;
    Ok(if kind == A64TlsOffsetHigh { SHIFTED } else { 0 })
}
