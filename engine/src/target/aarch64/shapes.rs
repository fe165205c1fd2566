//! How AArch64 spells each [`Shape`].

use super::{LR, SP, WZR, XZR};
use crate::ir::Operand::{self, Imm};
use crate::ir::{Reg, RegFlags};
use crate::target::shapes::{Palette, Shape, Spelling, by_size};
use crate::target::{Opcode, Target};

crate::registers!(AARCH64: X0, X1, X2, X8, X16, X20, X21, X22, X23, Q0, Q1, Q8);
crate::opcodes!(AARCH64:
    ORRWrs, ORRXrs, ORRv16i8, FMOVSr, FMOVDr, FMOVXDr, FMOVDXr, UBFMWri, SBFMWri, SBFMXri,
    MOVZWi, MOVZXi, MOVNWi, MOVNXi, MOVKXi, MOVi32imm, MOVi64imm,
    ADDWrs, ADDXrs, ADDWrr, ADDXrr, ADDXri, SUBXri, SUBXrx64, ANDXri,
    LDRBBui, LDRHHui, LDRWui, LDRXui, LDRBui, LDRHui, LDRSui, LDRDui, LDRQui,
    LDURBBi, LDURHHi, LDURWi, LDURXi, LDURBi, LDURHi, LDURSi, LDURDi, LDURQi,
    STRBBui, STRHHui, STRWui, STRXui, STRBui, STRHui, STRSui, STRDui, STRQui,
    STURBBi, STURHHi, STURWi, STURXi, STURBi, STURHi, STURSi, STURDi, STURQi,
    LDPXi, STPXi, STRXroX, STRXpre, LDRXpost, BL, CBZX, B, BR, RET, RET_ReallyLR,
);

/// The logical immediate that clears the low five bits.
const CLEAR_LOW_FIVE: i64 = 0x1efa;
/// The extension `uxtx`.
const UXTX: i64 = 24;

pub fn palette(target: &Target) -> Palette {
    Palette {
        arguments: [X0, X1, X2],
        scratch: X8,
        saved: [X20, X21, X22, X23],
        vectors: [Q0, Q1, Q8],
        link: Some(LR),
        push_bytes: 16,
        class: target.class_by_name("gpr64common").expect("AArch64 has the class"),
    }
}

/// A load or store, by the scaled or the unscaled opcode. An offset that fits neither goes through `$x16`.
fn access(
    out: &mut Spelling,
    [scaled, unscaled]: [Opcode; 2],
    data: Operand,
    (base, offset, bytes): (Reg, i32, u8),
) -> Option<()> {
    let size = i32::from(bytes);
    let (opcode, base, field) = if offset % size == 0 && (0..4096).contains(&(offset / size)) {
        (scaled, base, offset / size)
    } else if (-256..256).contains(&offset) {
        (unscaled, base, offset)
    } else {
        let rest = if offset % size == 0 { offset & 0xfff } else { 0 };
        spell(out, Shape::Offset { to: X16.into(), from: base, amount: offset - rest })?;
        (scaled, X16.into(), rest / size)
    };
    out.push(opcode, &[data, Operand::read(base), Imm(field.into())]);
    Some(())
}

fn pair(out: &mut Spelling, opcode: Opcode, [a, b]: [Operand; 2], base: Reg, offset: i32) {
    if offset % 8 == 0 && (-512..512).contains(&offset) {
        out.push(opcode, &[a, b, Operand::read(base), Imm((offset / 8).into())]);
    }
}

fn copy(out: &mut Spelling, to: Reg, from: Reg, bytes: u8) {
    let (opcode, bytes) = match (out.is_vector(to), out.is_vector(from), bytes) {
        (false, false, 8..) => (ORRXrs, 8),
        (false, false, _) => (ORRWrs, 4),
        (true, true, 16..) => (ORRv16i8, 16),
        (true, true, 8) => (FMOVDr, 8),
        (true, true, _) => (FMOVSr, 4),
        (true, false, _) => (FMOVXDr, 8),
        (false, true, _) => (FMOVDXr, 8),
    };
    let (to, from) = (out.def(to, bytes), out.read(from, bytes));
    let zero = Operand::read(if bytes == 8 { XZR } else { WZR });
    if out.uses_pseudos {
        out.push(Opcode::COPY, &[to, from]);
    } else if opcode == ORRXrs || opcode == ORRWrs {
        out.push(opcode, &[to, zero, from, Imm(0)]);
    } else if opcode == ORRv16i8 {
        out.push(opcode, &[to, from, from]);
    } else {
        out.push(opcode, &[to, from]);
    }
}

pub fn spell(out: &mut Spelling, shape: Shape) -> Option<()> {
    let sp = Reg::from(SP);
    let writeback = Operand::register(SP, RegFlags::DEF | RegFlags::EARLY_CLOBBER);
    let wide = |bytes, [w, x]: [Opcode; 2]| if bytes == 8 { x } else { w };
    match shape {
        Shape::Copy { to, from, bytes } => copy(out, to, from, bytes),
        Shape::Extend { to, from, bytes, is_signed } => {
            let (opcode, width) = match (bytes, is_signed) {
                (8.., _) => return None,
                (4, true) => (SBFMXri, 8),
                (_, true) => (SBFMWri, 4),
                (_, false) => (UBFMWri, 4),
            };
            let last_bit = Imm(i64::from(bytes) * 8 - 1);
            out.push(opcode, &[out.def(to, width), out.read(from, width), Imm(0), last_bit]);
        }
        Shape::Constant { to, value, bytes } => {
            let (to, value) = (out.def(to, bytes), i64::from(value));
            match value {
                _ if out.uses_pseudos => {
                    out.push(wide(bytes, [MOVi32imm, MOVi64imm]), &[to, Imm(value)])
                }
                0.. => out.push(wide(bytes, [MOVZWi, MOVZXi]), &[to, Imm(value), Imm(0)]),
                _ => out.push(wide(bytes, [MOVNWi, MOVNXi]), &[to, Imm(!value), Imm(0)]),
            }
        }
        Shape::Patch { to, value, lane } => {
            let shift = Imm(i64::from(lane % 4) * 16);
            out.push(MOVKXi, &[out.def(to, 8), out.read(to, 8), Imm(value.into()), shift]);
        }
        Shape::Add { to, from, other, bytes } => {
            let all = [out.def(to, bytes), out.read(from, bytes), out.read(other, bytes), Imm(0)];
            match out.uses_pseudos {
                true => out.push(wide(bytes, [ADDWrr, ADDXrr]), &all[..3]),
                false => out.push(wide(bytes, [ADDWrs, ADDXrs]), &all),
            }
        }
        Shape::Offset { to, mut from, amount } => {
            let opcode = if amount < 0 { SUBXri } else { ADDXri };
            let (high, low) = (i64::from(amount.abs() >> 12), i64::from(amount.abs() & 0xfff));
            if high != 0 {
                out.push(opcode, &[Operand::def(to), Operand::read(from), Imm(high), Imm(12)]);
                from = to;
            }
            if low != 0 || high == 0 {
                out.push(opcode, &[Operand::def(to), Operand::read(from), Imm(low), Imm(0)]);
            }
        }
        Shape::Load { to, base, offset, bytes } => {
            let opcodes = match out.is_vector(to) {
                true => [
                    by_size(bytes, [LDRBui, LDRHui, LDRSui, LDRDui, LDRQui])?,
                    by_size(bytes, [LDURBi, LDURHi, LDURSi, LDURDi, LDURQi])?,
                ],
                false => [
                    by_size(bytes, [LDRBBui, LDRHHui, LDRWui, LDRXui])?,
                    by_size(bytes, [LDURBBi, LDURHHi, LDURWi, LDURXi])?,
                ],
            };
            access(out, opcodes, out.def(to, bytes), (base, offset, bytes))?;
        }
        Shape::Store { from, base, offset, bytes } => {
            let opcodes = match out.is_vector(from) {
                true => [
                    by_size(bytes, [STRBui, STRHui, STRSui, STRDui, STRQui])?,
                    by_size(bytes, [STURBi, STURHi, STURSi, STURDi, STURQi])?,
                ],
                false => [
                    by_size(bytes, [STRBBui, STRHHui, STRWui, STRXui])?,
                    by_size(bytes, [STURBBi, STURHHi, STURWi, STURXi])?,
                ],
            };
            access(out, opcodes, out.read(from, bytes), (base, offset, bytes))?;
        }
        Shape::LoadPair { to, base, offset } => {
            pair(out, LDPXi, to.map(Operand::def), base, offset)
        }
        Shape::StorePair { from, base, offset } => {
            pair(out, STPXi, from.map(Operand::read), base, offset);
        }
        Shape::StoreZero { base, offset } => {
            access(out, [STRXui, STURXi], Operand::read(XZR), (base, offset, 8))?;
        }
        Shape::StoreIndexed { from, base, index } => {
            let [from, base, index] = [from, base, index].map(Operand::read);
            out.push(STRXroX, &[from, base, index, Imm(0), Imm(0)]);
        }
        Shape::Swap { .. } | Shape::AddToMemory { .. } => return None,
        Shape::Push(reg) => {
            out.push(STRXpre, &[writeback, out.read(reg, 8), out.read(sp, 8), Imm(-16)])
        }
        Shape::Pop(reg) => {
            out.push(LDRXpost, &[writeback, out.def(reg, 8), out.read(sp, 8), Imm(16)])
        }
        Shape::Realign { bytes } => {
            spell(out, Shape::Offset { to: X16.into(), from: sp, amount: -bytes })?;
            out.push(ANDXri, &[out.def(sp, 8), Operand::read(X16), Imm(CLEAR_LOW_FIVE)]);
        }
        Shape::Allocate(size) => {
            out.push(SUBXrx64, &[out.def(sp, 8), out.read(sp, 8), out.read(size, 8), Imm(UXTX)]);
        }
        Shape::Call(callee) => out.push_call(BL, callee, "csr_aarch64_aapcs", X0),
        Shape::BranchIfZero(reg, to) => out.push(CBZX, &[out.read(reg, 8), Operand::Block(to)]),
        Shape::Jump(to) => out.push(B, &[Operand::Block(to)]),
        Shape::JumpTo(reg) => out.push(BR, &[out.read(reg, 8)]),
        Shape::Return if out.uses_pseudos => out.push(RET_ReallyLR, &[]),
        Shape::Return => out.push(RET, &[Operand::register(LR, RegFlags::UNDEF)]),
    }
    Some(())
}
