//! AArch64: instructions, branches and padding.

mod pseudos;
mod symbols;

use mirecs_engine::ir::{Inst, Operand};
use mirecs_engine::target::aarch64::encoding::{Field, form};
use mirecs_engine::target::{Opcode, RegClass, Target};
pub(super) use pseudos::shrink_dispatches;

use super::draft::{Draft, Fault, MISSING, OUT_OF_RANGE, physical};
use super::layout::Reach;
use super::{InstructionSet, inline_asm};

const TARGET: &Target = Target::AARCH64;

const NOP: u32 = 0xd503_201f;
const JUMP: u32 = 0x1400_0000;
/// The condition "always". The one after it, which would be its opposite, means the same.
const ALWAYS: u32 = 14;

pub(super) struct AArch64;

impl InstructionSet for AArch64 {
    const FUNCTION_ALIGNMENT: u32 = 4;
    const INSTRUCTION_ALIGNMENT: u32 = 4;
    const COMMENT: &str = "//";

    #[inline]
    fn instruction(draft: &mut Draft, inst: Inst, opcode: Opcode) -> Result<bool, Fault> {
        let Some(form) = form(opcode) else { return pseudos::encode(draft, inst, opcode) };
        let function = draft.function;
        emit(draft, form, |index| function.operand(inst, index)).map(|()| true)
    }

    fn mnemonic(draft: &mut Draft, mnemonic: &str) -> Result<(), Fault> {
        const HINTS: [&str; 6] = ["nop", "yield", "wfe", "wfi", "sev", "sevl"];
        let word = match HINTS.iter().position(|hint| hint.eq_ignore_ascii_case(mnemonic)) {
            Some(hint) => NOP | (hint as u32) << 5,
            None if mnemonic.eq_ignore_ascii_case("isb") => 0xd503_3fdf,
            None => return Err(inline_asm::UNSUPPORTED),
        };
        push(&mut draft.code.bytes, word);
        Ok(())
    }

    #[inline]
    fn branch(bytes: &mut Vec<u8>, short: &[u8], is_long: bool, reach: Reach, distance: i32) {
        let word = u32::from_le_bytes(short.try_into().expect("a branch is one word"));
        let words = |distance: i32, bits: u8| (distance as u32 & ((1 << bits) - 1)) >> 2;
        if word == JUMP {
            push(bytes, JUMP | words(distance, JUMP_REACH.bits));
        } else if !is_long {
            push(bytes, word | words(distance, reach.bits) << 5);
        } else {
            // The opposite branch skips a jump. Those that name a condition have bit 30 set.
            let skip = match word >> 30 & 1 {
                1 if word & ALWAYS == ALWAYS => NOP,
                1 => word ^ 1 | 2 << 5,
                _ => word ^ 1 << 24 | 2 << 5,
            };
            push(bytes, skip);
            push(bytes, JUMP | words(distance - 4, JUMP_REACH.bits));
        }
    }

    fn pad(bytes: &mut Vec<u8>, count: usize) {
        (0..count / 4).for_each(|_| push(bytes, NOP));
    }
}

/// It spans the largest function, so it has no long form.
const JUMP_REACH: Reach = Reach { bits: 28, origin: 0, long_size: 4 };

#[inline]
fn push(bytes: &mut Vec<u8>, word: u32) {
    bytes.extend_from_slice(&word.to_le_bytes());
}

/// Appends an instruction, given its form and a way to get each operand.
#[inline]
fn emit(
    draft: &mut Draft,
    (mut word, fields): (u32, &[Field]),
    operands: impl Fn(usize) -> Option<Operand>,
) -> Result<(), Fault> {
    for field in fields {
        let operand = operands(field.operand.into()).ok_or(MISSING)?;
        if field.class != u16::MAX {
            let reg = physical(operand)?;
            // `$sp` and `$xzr` have one number, so the wrong one would pass for the other.
            if !TARGET.class_contains(RegClass(field.class), reg) {
                return Err("a register is not in its operand's class");
            }
            word ^= field.scatter(TARGET.reg_encoding(reg).into());
            continue;
        }
        match (operand, field.fixup) {
            (Operand::Imm(value), _) => word ^= field.immediate(value).ok_or(OUT_OF_RANGE)?,
            // A branch's target is its last field.
            (Operand::Block(to), Field::JUMP | Field::CONDITION | Field::TEST) => {
                let reach = match field.fixup {
                    Field::JUMP => JUMP_REACH,
                    Field::CONDITION => Reach { bits: 21, origin: 0, long_size: 8 },
                    _ => Reach { bits: 16, origin: 0, long_size: 8 },
                };
                draft.branch(&word.to_le_bytes(), to, reach);
                return Ok(());
            }
            _ => word |= symbols::refer(draft, draft.symbol(operand).ok_or(MISSING)?, field)?,
        }
    }
    push(&mut draft.code.bytes, word);
    Ok(())
}
