//! The instructions that allocation adds on x86-64. None changes the flags.

use mirecs_engine::ir::{FrameIndex, Operand};
use mirecs_engine::target::x86::RBP;
use mirecs_engine::target::{Opcode, Target};
use mirecs_engine::{opcodes, registers};

use super::registers::{Bank, Machine, Transfer};

opcodes!(X86_64:
    MOV64rr, MOV64rm, MOV64mr, MOVAPSrr, MOVSDrm_alt, MOVSDmr, MOVUPSrm, MOVUPSmr,
    VMOVAPSYrr, VMOVUPSYrm, VMOVUPSYmr, VMOVAPSZrr, VMOVUPSZrm, VMOVUPSZmr, JMP_1, TRAP,
);
registers!(X86_64: R16, R17, R18, R19, R20, R21, R22, R23, R24, R25, R26, R27, R28, R29, R30, R31);

pub(super) static MACHINE: Machine = Machine {
    banks: [Target::X86_64.expect_class("gr64"), Target::X86_64.expect_class("vr128")],
    withheld: &[
        RBP, R16, R17, R18, R19, R20, R21, R22, R23, R24, R25, R26, R27, R28, R29, R30, R31,
    ],
    scratch: None,
    copy: |function, to, from| {
        function.new_short_row(opcodes(to).copy, [Operand::def(to.reg), Operand::read(from)])
    },
    spill: |function, from, slot| {
        let [a, b, c, d, e] = address(slot);
        function.new_short_row(opcodes(from).store, [a, b, c, d, e, Operand::read(from.reg)])
    },
    reload: |function, to, slot| {
        let [a, b, c, d, e] = address(slot);
        function.new_short_row(opcodes(to).load, [Operand::def(to.reg), a, b, c, d, e])
    },
    jump: |function, to| function.new_row(JMP_1, &[Operand::Block(to)]),
    trap: |function| function.new_row(TRAP, &[]),
};

struct Opcodes {
    copy: Opcode,
    load: Opcode,
    store: Opcode,
}

/// Vectors go through unaligned accesses, so that no spill makes a frame need realigning.
fn opcodes(transfer: Transfer) -> Opcodes {
    let (copy, load, store) = match (transfer.bank, transfer.bytes) {
        (Bank::Int, _) => (MOV64rr, MOV64rm, MOV64mr),
        (_, 8) => (MOVAPSrr, MOVSDrm_alt, MOVSDmr),
        (_, 16) => (MOVAPSrr, MOVUPSrm, MOVUPSmr),
        (_, 32) => (VMOVAPSYrr, VMOVUPSYrm, VMOVUPSYmr),
        _ => (VMOVAPSZrr, VMOVUPSZrm, VMOVUPSZmr),
    };
    Opcodes { copy, load, store }
}

#[inline(always)]
fn address(slot: FrameIndex) -> [Operand; 5] {
    [Operand::Frame(slot), Operand::Imm(1), Operand::NO_REG, Operand::Imm(0), Operand::NO_REG]
}
