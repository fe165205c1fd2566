//! AArch64's prologue, epilogue and frame addresses.

use mirecs_engine::ir::Operand::{self, Imm};
use mirecs_engine::ir::{CfiKind, Function, Inst, RegFlags};
use mirecs_engine::target::aarch64::encoding::{Field, form};
use mirecs_engine::target::aarch64::{FP, LR, SP};
use mirecs_engine::target::{Opcode, PhysReg, RegClass, Target};
use mirecs_engine::{opcodes, registers};

use super::Architecture;
use super::layout::{Layout, RECORD_BYTES, Save};
use super::writer::Writer;

opcodes!(AARCH64:
    ADJCALLSTACKDOWN, ADJCALLSTACKUP, ADDXri, SUBXri, ANDXri, STRXui,
    STPXpre, STPDpre, STRXpre, STRDpre, LDPXpost, LDPDpost, LDRXpost, LDRDpost,
);
registers!(AARCH64: X16, XZR);

/// Holds the addresses that an instruction's own offset cannot reach. It is never allocated.
pub(crate) const SCRATCH: PhysReg = X16;

const GENERAL: RegClass = Target::AARCH64.expect_class("gpr64");
/// The largest immediate of an addition, and the largest offset of an access in units of its size.
const FIELD: i64 = 0xfff;
const RECORD: [Save; 2] = [Save { reg: FP, offset: -16 }, Save { reg: LR, offset: -8 }];

pub(super) struct AArch64;

/// `to = from + amount`, for an amount of less than 2^24 either way.
fn add(out: &mut Writer, to: PhysReg, mut from: PhysReg, amount: i64) {
    let opcode = if amount < 0 { SUBXri } else { ADDXri };
    let (high, low) = (amount.abs() >> 12, amount.abs() & FIELD);
    if high != 0 {
        out.emit(opcode, &[Operand::def(to), Operand::read(from), Imm(high), Imm(12)]);
        from = to;
    }
    if low != 0 || high == 0 {
        out.emit(opcode, &[Operand::def(to), Operand::read(from), Imm(low), Imm(0)]);
    }
}

/// The saves in ones and twos, as single instructions make them.
fn groups(layout: &Layout) -> impl DoubleEndedIterator<Item = &[Save]> {
    layout.saves.chunk_by(|low, high| high.offset == low.offset + 8)
}

/// Pushes or pops one register or two, moving the stack pointer by 16 bytes.
fn transfer(out: &mut Writer, group: &[Save], is_push: bool) {
    let writeback = Operand::register(SP, RegFlags::DEF | RegFlags::EARLY_CLOBBER);
    let data = |save: &Save| if is_push { Operand::read(save.reg) } else { Operand::def(save.reg) };
    let [single, pair] = match (is_push, Target::AARCH64.class_contains(GENERAL, group[0].reg)) {
        (true, true) => [STRXpre, STPXpre],
        (true, false) => [STRDpre, STPDpre],
        (false, true) => [LDRXpost, LDPXpost],
        (false, false) => [LDRDpost, LDPDpost],
    };
    let (stack, bytes) = (Operand::read(SP), if is_push { -16 } else { 16 });
    match group {
        [low, high] => out.emit(pair, &[writeback, data(low), data(high), stack, Imm(bytes / 8)]),
        _ => out.emit(single, &[writeback, data(&group[0]), stack, Imm(bytes)]),
    }
}

/// The offset that follows operand `index`, in bytes, and its unit, if it is one that can be added to.
#[inline]
fn own_offset(function: &Function, inst: Inst, index: usize) -> Option<(i64, i64)> {
    let opcode = function.opcode(inst);
    let own =
        function.operand(inst, index + 1)?.as_imm().filter(|own| (0..=FIELD).contains(own))?;
    if opcode == ADDXri {
        return (function.operand(inst, index + 2) == Some(Imm(0))).then_some((own, 1));
    }
    let is_offset =
        |field: &&Field| field.fixup == Field::ACCESS && usize::from(field.operand) == index + 1;
    let unit = 1 << form(opcode)?.1.iter().find(is_offset)?.scale;
    Some((own * unit, unit))
}

impl Architecture for AArch64 {
    const CALL_FRAME: [Opcode; 2] = [ADJCALLSTACKDOWN, ADJCALLSTACKUP];
    const RECORD: &[PhysReg] = &[LR, FP];
    const SAVED_TOGETHER: usize = 2;
    // Offsets reach much further up than down.
    const PREFERS_FRAME_POINTER: bool = false;

    fn enter(out: &mut Writer, layout: &Layout) {
        transfer(out, &RECORD, true);
        out.cfi(CfiKind::DefCfaOffset, PhysReg::NONE, RECORD_BYTES);
        RECORD.iter().for_each(|save| out.cfi(CfiKind::Offset, save.reg, save.offset));
        add(out, FP, SP, 0);
        out.cfi(CfiKind::DefCfaRegister, FP, 0);
        groups(layout).for_each(|group| transfer(out, group, true));
        layout.saves.iter().for_each(|save| out.cfi(CfiKind::Offset, save.reg, save.offset));
    }

    fn lower(out: &mut Writer, bytes: u32) {
        add(out, SP, SP, -i64::from(bytes));
    }

    fn probe(out: &mut Writer) {
        out.emit(STRXui, &[Operand::read(XZR), Operand::read(SP), Imm(0)]);
    }

    fn realign(out: &mut Writer, alignment: u32) {
        // The logical immediate for a run of ones, rotated to leave the low bits clear.
        let zeros = i64::from(alignment.ilog2());
        let mask = 1 << 12 | (64 - zeros) << 6 | (63 - zeros);
        add(out, SCRATCH, SP, 0);
        out.emit(ANDXri, &[Operand::def(SP), Operand::read(SCRATCH), Imm(mask)]);
    }

    /// There is no red zone, so each register's rule ends as it is popped.
    fn leave(out: &mut Writer, layout: &Layout, is_last: bool) {
        if !is_last {
            out.cfi(CfiKind::RememberState, PhysReg::NONE, 0);
        }
        if layout.local_bytes != 0 || layout.realignment.is_some() {
            add(out, SP, FP, -i64::from(layout.saved_bytes));
        }
        for group in groups(layout).rev().chain([&RECORD[..]]) {
            transfer(out, group, false);
            group.iter().for_each(|save| out.cfi(CfiKind::Restore, save.reg, 0));
        }
        out.cfi(CfiKind::DefCfa, SP, 0);
    }

    fn resume(out: &mut Writer) {
        out.cfi(CfiKind::RestoreState, PhysReg::NONE, 0);
    }

    #[inline]
    fn is_base(function: &Function, inst: Inst, index: usize) -> bool {
        let info = Target::AARCH64.descriptor(function.opcode(inst)).operands().get(index);
        let class = info.filter(|info| info.tied_to().is_none()).and_then(|info| info.class());
        class.is_some_and(|class| Target::AARCH64.class_contains(class, SCRATCH))
    }

    #[inline]
    fn reaches(function: &Function, inst: Inst, index: usize, offset: i64) -> bool {
        own_offset(function, inst, index)
            .is_some_and(|(own, unit)| offset & (unit - 1) == 0 && own + offset <= FIELD * unit)
    }

    fn approach(
        out: &mut Writer,
        inst: Inst,
        index: usize,
        base: PhysReg,
        offset: i64,
    ) -> (PhysReg, i64) {
        let low = offset & FIELD;
        let left = if Self::reaches(out.function, inst, index, low) { low } else { 0 };
        add(out, SCRATCH, base, offset - left);
        (SCRATCH, left)
    }

    #[inline]
    fn address(function: &mut Function, inst: Inst, index: usize, base: PhysReg, offset: i64) {
        let base = (index, Operand::read(base));
        match own_offset(function, inst, index) {
            Some((own, unit)) => {
                function
                    .set_operands(inst, [base, (index + 1, Imm((own + offset) >> unit.ilog2()))]);
            }
            None => function.set_operands(inst, [base]),
        }
    }
}
