//! How x86-64 spells each [`Shape`].

use super::{RAX, RCX, RDI, RDX, RSI, RSP};
use crate::ir::Operand::{self, Imm};
use crate::ir::{Reg, RegFlags};
use crate::target::shapes::{Palette, Shape, Spelling, by_size};
use crate::target::{Opcode, Target};

crate::registers!(X86_64: R12, R13, R14, R15, XMM0, XMM1, XMM2);
crate::opcodes!(X86_64:
    MOV8rr, MOV16rr, MOV32rr, MOV64rr, MOVAPSrr, MOV64toPQIrr, MOVPQIto64rr, XCHG64rr,
    MOVZX32rr8, MOVZX32rr16, MOVSX32rr8, MOVSX32rr16, MOVSX64rr32,
    MOV8ri, MOV16ri, MOV32ri, MOV64ri32, MOV32r0, MOV32ri64,
    ADD32rr, ADD64rr, ADD64ri32, SUB64ri32, SUB64rr, AND64ri32, LEA64r, LEA64_32r,
    MOVZX32rm8, MOV16rm, MOV32rm, MOV64rm, MOVSSrm, MOVSDrm, MOVUPSrm,
    MOV8mr, MOV16mr, MOV32mr, MOV64mr, MOVSSmr, MOVSDmr, MOVUPSmr, MOV64mi32, ADD64mr,
    PUSH64r, POP64r, CALL64pcrel32, TEST64rr, JCC_1, JMP_1, JMP64r, RET, RET64,
);

/// The condition code for "equal".
const EQUAL: i64 = 4;

pub fn palette(target: &Target) -> Palette {
    Palette {
        arguments: [RDI, RSI, RDX],
        scratch: RCX,
        saved: [R12, R13, R14, R15],
        vectors: [XMM0, XMM1, XMM2],
        link: None,
        push_bytes: 8,
        class: target.class_by_name("gr64").expect("x86-64 has the class"),
    }
}

/// An instruction with a memory operand between `before` and `after`.
fn access(
    out: &mut Spelling,
    opcode: Opcode,
    before: Option<Operand>,
    (base, index, offset): (Reg, Option<Reg>, i32),
    after: Option<Operand>,
) {
    let index = index.map_or(Operand::NO_REG, Operand::read);
    let [a, b, c, d, e] = [Operand::read(base), Imm(1), index, Imm(offset.into()), Operand::NO_REG];
    match (before, after) {
        (Some(first), _) => out.push(opcode, &[first, a, b, c, d, e]),
        (_, Some(last)) => out.push(opcode, &[a, b, c, d, e, last]),
        _ => out.push(opcode, &[a, b, c, d, e]),
    }
}

pub fn spell(out: &mut Spelling, shape: Shape) -> Option<()> {
    let sp = Reg::from(RSP);
    let is_in_place = |to, from| to == from || matches!(to, Reg::Virtual(_));
    match shape {
        Shape::Copy { to, from, bytes } => {
            let (opcode, bytes) = match (out.is_vector(to), out.is_vector(from)) {
                (false, false) => (by_size(bytes, [MOV8rr, MOV16rr, MOV32rr, MOV64rr])?, bytes),
                (true, true) => (MOVAPSrr, 16),
                (true, false) => (MOV64toPQIrr, 8),
                (false, true) => (MOVPQIto64rr, 8),
            };
            let opcode = if out.uses_pseudos { Opcode::COPY } else { opcode };
            out.push(opcode, &[out.def(to, bytes), out.read(from, bytes)]);
        }
        Shape::Extend { to, from, bytes, is_signed } => {
            let opcode = match is_signed {
                true => by_size(bytes, [MOVSX32rr8, MOVSX32rr16, MOVSX64rr32])?,
                false => by_size(bytes, [MOVZX32rr8, MOVZX32rr16, MOV32rr])?,
            };
            let width = if opcode == MOVSX64rr32 { 8 } else { 4 };
            out.push(opcode, &[out.def(to, width), out.read(from, bytes)]);
        }
        Shape::Swap { a, b } => {
            out.push(XCHG64rr, &[out.def(a, 8), out.def(b, 8), out.read(a, 8), out.read(b, 8)]);
        }
        Shape::Constant { to, value, bytes } => match (out.uses_pseudos, to, value) {
            (true, Reg::Physical(_), 0) => out.push(MOV32r0, &[out.def(to, 4)]),
            (true, _, 0..) => out.push(MOV32ri64, &[out.def(to, 8), Imm(value.into())]),
            _ if bytes == 8 => out.push(MOV64ri32, &[out.def(to, 8), Imm(value.into())]),
            _ => out.push(MOV32ri, &[out.def(to, 4), Imm(value.into())]),
        },
        Shape::Patch { to, value, lane } => {
            let bytes = 1 + lane % 2;
            out.push(by_size(bytes, [MOV8ri, MOV16ri])?, &[out.def(to, bytes), Imm(value.into())]);
        }
        Shape::Add { to, from, other, bytes } => {
            let bytes = bytes.max(4);
            let [add, lea] = if bytes == 8 { [ADD64rr, LEA64r] } else { [ADD32rr, LEA64_32r] };
            if is_in_place(to, from) {
                out.push(add, &[out.def(to, bytes), out.read(from, bytes), out.read(other, bytes)]);
            } else {
                access(out, lea, Some(out.def(to, bytes)), (from, Some(other), 0), None);
            }
        }
        Shape::Offset { to, from, amount } if is_in_place(to, from) => {
            let opcode = if amount < 0 { SUB64ri32 } else { ADD64ri32 };
            out.push(opcode, &[out.def(to, 8), out.read(from, 8), Imm(amount.abs().into())]);
        }
        Shape::Offset { to, from, amount: 0 } => {
            out.push(MOV64rr, &[out.def(to, 8), out.read(from, 8)]);
        }
        Shape::Offset { to, from, amount } => {
            access(out, LEA64r, Some(out.def(to, 8)), (from, None, amount), None);
        }
        Shape::Load { to, base, offset, bytes } => {
            let opcode = match out.is_vector(to) {
                true => by_size(bytes / 4, [MOVSSrm, MOVSDrm, MOVUPSrm])?,
                false => by_size(bytes, [MOVZX32rm8, MOV16rm, MOV32rm, MOV64rm])?,
            };
            let def = out.def(to, if opcode == MOVZX32rm8 { 4 } else { bytes });
            access(out, opcode, Some(def), (base, None, offset), None);
        }
        Shape::Store { from, base, offset, bytes } => {
            let opcode = match out.is_vector(from) {
                true => by_size(bytes / 4, [MOVSSmr, MOVSDmr, MOVUPSmr])?,
                false => by_size(bytes, [MOV8mr, MOV16mr, MOV32mr, MOV64mr])?,
            };
            access(out, opcode, None, (base, None, offset), Some(out.read(from, bytes)));
        }
        Shape::LoadPair { .. } | Shape::StorePair { .. } => return None,
        Shape::StoreZero { base, offset } => {
            access(out, MOV64mi32, None, (base, None, offset), Some(Imm(0)));
        }
        Shape::StoreIndexed { from, base, index } => {
            access(out, MOV64mr, None, (base, Some(index), 0), Some(out.read(from, 8)));
        }
        Shape::AddToMemory { from, base, offset } => {
            access(out, ADD64mr, None, (base, None, offset), Some(out.read(from, 8)));
        }
        Shape::Push(reg) => out.push_with(PUSH64r, &[out.read(reg, 8)], RegFlags::empty(), &[]),
        Shape::Pop(reg) => out.push_with(POP64r, &[out.def(reg, 8)], RegFlags::empty(), &[]),
        Shape::Realign { bytes } => {
            out.push(AND64ri32, &[out.def(sp, 8), out.read(sp, 8), Imm(-32)]);
            spell(out, Shape::Offset { to: sp, from: sp, amount: -bytes })?;
        }
        Shape::Allocate(size) => {
            out.push(SUB64rr, &[out.def(sp, 8), out.read(sp, 8), out.read(size, 8)]);
        }
        Shape::Call(callee) => out.push_call(CALL64pcrel32, callee, "csr_64", RAX),
        Shape::BranchIfZero(reg, to) => {
            out.push_with(TEST64rr, &[out.read(reg, 8); 2], RegFlags::empty(), &[]);
            out.push(JCC_1, &[Operand::Block(to), Imm(EQUAL)]);
        }
        Shape::Jump(to) => out.push(JMP_1, &[Operand::Block(to)]),
        Shape::JumpTo(reg) => out.push(JMP64r, &[out.read(reg, 8)]),
        Shape::Return if out.uses_pseudos => out.push(RET, &[Imm(0)]),
        Shape::Return => out.push(RET64, &[]),
    }
    Some(())
}
