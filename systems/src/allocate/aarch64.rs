//! The instructions that allocation adds on AArch64. None changes the flags.

use mirecs_engine::ir::Operand::{self, Frame, Imm};
use mirecs_engine::target::aarch64::{FP, LR, XZR};
use mirecs_engine::target::{Opcode, Target};
use mirecs_engine::{opcodes, registers};

use super::registers::{Bank, Machine, Transfer};
use crate::frame::aarch64::SCRATCH;

opcodes!(AARCH64: ORRXrs, FMOVDr, ORRv16i8, LDRXui, STRXui, LDRDui, STRDui, LDRQui, STRQui, B, BRK);
registers!(AARCH64: X18);

pub(super) static MACHINE: Machine = Machine {
    banks: [Target::AARCH64.expect_class("gpr64common"), Target::AARCH64.expect_class("fpr128")],
    withheld: &[SCRATCH, X18, FP, LR],
    scratch: Some(SCRATCH),
    copy: |function, transfer, from| {
        let (to, from) = (Operand::def(transfer.reg), Operand::read(from));
        match (transfer.bank, transfer.bytes) {
            (Bank::Int, _) => {
                function.new_short_row(ORRXrs, [to, Operand::read(XZR), from, Imm(0)])
            }
            (_, 8) => function.new_short_row(FMOVDr, [to, from]),
            _ => function.new_short_row(ORRv16i8, [to, from, from]),
        }
    },
    spill: |function, from, slot| {
        let opcode = choose(from, [STRXui, STRDui, STRQui]);
        function.new_short_row(opcode, [Operand::read(from.reg), Frame(slot), Imm(0)])
    },
    reload: |function, to, slot| {
        let opcode = choose(to, [LDRXui, LDRDui, LDRQui]);
        function.new_short_row(opcode, [Operand::def(to.reg), Frame(slot), Imm(0)])
    },
    jump: |function, to| function.new_row(B, &[Operand::Block(to)]),
    trap: |function| function.new_row(BRK, &[Imm(1)]),
};

fn choose(transfer: Transfer, [general, double, vector]: [Opcode; 3]) -> Opcode {
    match (transfer.bank, transfer.bytes) {
        (Bank::Int, _) => general,
        (_, 8) => double,
        _ => vector,
    }
}
