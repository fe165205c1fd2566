//! Instructions of every target whose descriptors say too little: inline assembly and subregister operations.

use mirecs_engine::ir::{Inst, Operand, Referent, Reg, RegFlags};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Opcode, OpcodeFlags, SubRegIndex};

use super::rules::{Check, Rule};

/// The bits of inline assembly's second operand.
const ASM_MAY_LOAD: i64 = 1 << 3;
const ASM_MAY_STORE: i64 = 1 << 4;
const ASM_FLAG_LIMIT: i64 = 1 << 6;

pub(super) fn is_inline_asm(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::INLINEASM | Opcode::INLINEASM_BR)
}

/// What inline assembly says that it does to memory.
pub(super) fn asm_access(check: &Check, inst: Inst) -> OpcodeFlags {
    let bits = check.function.operand(inst, 1).and_then(Operand::as_imm).unwrap_or(0);
    let mut flags = OpcodeFlags::empty();
    flags.set(OpcodeFlags::MAY_LOAD, bits & ASM_MAY_LOAD != 0);
    flags.set(OpcodeFlags::MAY_STORE, bits & ASM_MAY_STORE != 0);
    flags
}

/// The one rule for a copy, which depends only on the kinds of its operands.
pub(super) fn check_copy(check: &mut Check, inst: Inst) {
    if check.function.opcode(inst) == Opcode::COPY {
        check_register(check, inst, 1);
    }
}

/// Whether [`check`] is for this opcode.
pub(super) fn has_rules(opcode: Opcode) -> bool {
    use Opcode as O;
    is_inline_asm(opcode)
        || [O::REG_SEQUENCE, O::EXTRACT_SUBREG, O::SUBREG_TO_REG, O::INSERT_SUBREG]
            .contains(&opcode)
}

pub(super) fn check(check: &mut Check, inst: Inst) {
    match check.function.opcode(inst) {
        Opcode::INLINEASM | Opcode::INLINEASM_BR => {
            if let Err(fault) = inline_asm(check, inst) {
                check.report(Rule::InlineAsm, inst, |_| fault);
            }
        }
        Opcode::REG_SEQUENCE => check_sequence(check, inst),
        Opcode::EXTRACT_SUBREG => _ = check_index(check, inst, 2),
        Opcode::SUBREG_TO_REG => {
            check_register(check, inst, 2);
            check_index(check, inst, 3);
        }
        Opcode::INSERT_SUBREG => check_insertion(check, inst),
        _ => {}
    }
}

/// After the text and its flags come groups: a word that counts the operands which follow it.
fn inline_asm(check: &Check, inst: Inst) -> Result<(), &'static str> {
    let function = check.function;
    let mut operands = function.operands(inst).peekable();
    let is_text = |operand| matches!(operand, Operand::Symbol(id) if matches!(function.symbols[id].referent, Referent::External(_)));
    if !operands.next().is_some_and(is_text) {
        return Err("operand 0 must be the assembly text");
    } else if !matches!(operands.next(), Some(Operand::Imm(0..ASM_FLAG_LIMIT))) {
        return Err("operand 1 must be the flags, a number below 64");
    }
    while let Some(&Operand::Imm(group)) = operands.peek() {
        let count = (group & 0xffff) as usize >> 3;
        operands.nth(count).ok_or("the last group of operands is incomplete")?;
    }
    operands.next_if(|operand| matches!(operand, Operand::Metadata(_)));
    let is_implicit = |operand: Operand| {
        operand.as_reg().is_some_and(|reg| reg.flags.contains(RegFlags::IMPLICIT))
    };
    if operands.all(is_implicit) {
        Ok(())
    } else {
        Err("only implicit registers may follow the groups")
    }
}

#[inline]
fn check_register(check: &mut Check, inst: Inst, index: usize) {
    if check.function.operand(inst, index).is_some_and(|operand| operand.as_reg().is_none()) {
        check.report(Rule::OperandKind, inst, move |check| {
            format!("operand {index} of {} must be a register", check.opcode(inst))
        });
    }
}

fn check_index(check: &mut Check, inst: Inst, index: usize) -> Option<SubRegIndex> {
    let count = check.target.sub_reg_index_count() as i64;
    match check.function.operand(inst, index)? {
        Operand::SubRegIndex(sub) if sub != SubRegIndex::NONE => return Some(sub),
        Operand::Imm(sub) if (1..count).contains(&sub) => return Some(SubRegIndex(sub as u8)),
        _ => {}
    }
    check.report(Rule::SubRegister, inst, |_| {
        format!("operand {index} must be a subregister index")
    });
    None
}

fn check_sequence(check: &mut Check, inst: Inst) {
    let count = check.function.operand_count(inst);
    if count.is_multiple_of(2) {
        let message = |_: &Check| "REG_SEQUENCE takes pairs of a register and a subregister index";
        return check.report(Rule::OperandCount, inst, message);
    }
    for index in (1..count).step_by(2) {
        check_register(check, inst, index);
        check_index(check, inst, index + 1);
    }
    let result = check.function.operand(inst, 0).and_then(Operand::as_reg);
    if result.is_some_and(|result| {
        matches!(result.reg, Reg::Physical(_)) || result.sub != SubRegIndex::NONE
    }) {
        check.report(Rule::OperandKind, inst, |_| "REG_SEQUENCE defines a whole virtual register");
    }
}

fn check_insertion(check: &mut Check, inst: Inst) {
    check_register(check, inst, 2);
    let target = check.target;
    let room = check_index(check, inst, 3).and_then(|sub| target.sub_reg_size_bits(sub));
    let inserted = check.function.operand(inst, 2).and_then(Operand::as_reg);
    let bits = inserted.and_then(|inserted| match inserted.reg {
        _ if inserted.sub != SubRegIndex::NONE => target.sub_reg_size_bits(inserted.sub),
        Reg::Physical(reg) => Some(target.class_bits(target.minimal_class(reg)?)),
        Reg::Virtual(reg) => {
            Some(target.class_bits(check.function.virtual_registers[reg.index()].class?))
        }
    });
    if let Some((bits, room)) = bits.zip(room).filter(|(bits, room)| bits > room) {
        let message = |_: &Check| format!("{bits} bits do not fit in a subregister of {room}");
        check.report(Rule::SubRegister, inst, message);
    }
}
