//! x86-64's prologue, epilogue and frame addresses.

use mirecs_engine::ir::Operand::{self, Imm};
use mirecs_engine::ir::{CfiKind, Function, Inst};
use mirecs_engine::opcodes;
use mirecs_engine::target::x86::{RBP, RSP};
use mirecs_engine::target::{Opcode, PhysReg};

use super::Architecture;
use super::layout::{Layout, MAX_FRAME_BYTES, RECORD_BYTES};
use super::writer::Writer;

opcodes!(X86_64:
    ADJCALLSTACKDOWN64, ADJCALLSTACKUP64, PUSH64r, POP64r, LEAVE64, MOV64rr, MOV64mi32, LEA64r,
    ADD64ri32, SUB64ri32, AND64ri32,
);

/// Where the other parts of an address stand after its base.
const SCALE: usize = 1;
const INDEX: usize = 2;
const DISPLACEMENT: usize = 3;

pub(super) struct X86;

#[inline(always)]
fn displacement(function: &Function, inst: Inst, base: usize) -> Option<i64> {
    function.operand_list(inst).imm(base + DISPLACEMENT)
}

fn change_stack_pointer(out: &mut Writer, opcode: Opcode, operand: i64) {
    out.emit(opcode, &[Operand::def(RSP), Operand::read(RSP), Imm(operand)]);
}

impl Architecture for X86 {
    const CALL_FRAME: [Opcode; 2] = [ADJCALLSTACKDOWN64, ADJCALLSTACKUP64];
    const RECORD: &[PhysReg] = &[RBP];
    const SAVED_TOGETHER: usize = 1;
    // An address in `$rsp` takes a byte more.
    const PREFERS_FRAME_POINTER: bool = true;

    fn enter(out: &mut Writer, layout: &Layout) {
        out.emit(PUSH64r, &[Operand::read(RBP)]);
        out.cfi(CfiKind::DefCfaOffset, PhysReg::NONE, RECORD_BYTES);
        out.cfi(CfiKind::Offset, RBP, -RECORD_BYTES);
        out.emit(MOV64rr, &[Operand::def(RBP), Operand::read(RSP)]);
        out.cfi(CfiKind::DefCfaRegister, RBP, 0);
        layout.saves.iter().for_each(|save| out.emit(PUSH64r, &[Operand::read(save.reg)]));
        layout.saves.iter().for_each(|save| out.cfi(CfiKind::Offset, save.reg, save.offset));
    }

    fn lower(out: &mut Writer, bytes: u32) {
        change_stack_pointer(out, SUB64ri32, bytes.into());
    }

    fn probe(out: &mut Writer) {
        let none = Operand::NO_REG;
        out.emit(MOV64mi32, &[Operand::read(RSP), Imm(1), none, Imm(0), none, Imm(0)]);
    }

    fn realign(out: &mut Writer, alignment: u32) {
        change_stack_pointer(out, AND64ri32, -i64::from(alignment));
    }

    /// The popped registers stay readable in the red zone, so their rules still hold.
    fn leave(out: &mut Writer, layout: &Layout, _: bool) {
        let is_lowered = layout.realignment.is_some() || layout.local_bytes != 0;
        if is_lowered && layout.saves.is_empty() {
            out.emit(LEAVE64, &[]);
        } else {
            if layout.realignment.is_some() {
                let (none, saves) = (Operand::NO_REG, Imm(-i64::from(layout.saved_bytes)));
                out.emit(
                    LEA64r,
                    &[Operand::def(RSP), Operand::read(RBP), Imm(1), none, saves, none],
                );
            } else if is_lowered {
                change_stack_pointer(out, ADD64ri32, layout.local_bytes.into());
            }
            layout.saves.iter().rev().for_each(|save| out.emit(POP64r, &[Operand::def(save.reg)]));
            out.emit(POP64r, &[Operand::def(RBP)]);
        }
        out.cfi(CfiKind::DefCfa, RSP, 8);
    }

    fn resume(out: &mut Writer) {
        out.cfi(CfiKind::DefCfa, RBP, RECORD_BYTES);
    }

    #[inline]
    fn is_base(function: &Function, inst: Inst, index: usize) -> bool {
        let reach = u64::from(i32::MAX as u32 - 2 * MAX_FRAME_BYTES);
        let operands = function.operand_list(inst);
        operands.imm(index + SCALE).is_some()
            && operands.physical(index + INDEX).is_some()
            && displacement(function, inst, index).is_some_and(|own| own.unsigned_abs() < reach)
    }

    #[inline]
    fn address(function: &mut Function, inst: Inst, index: usize, base: PhysReg, offset: i64) {
        let total = displacement(function, inst, index).unwrap_or(0) + offset;
        function
            .set_operands(inst, [(index, Operand::read(base)), (index + DISPLACEMENT, Imm(total))]);
    }
}
