//! AArch64's pseudo-instructions that last until code is emitted.

#![allow(non_upper_case_globals, reason = "opcodes have LLVM's names")]

use mirecs_engine::ir::{Inst, Operand, Referent};
use mirecs_engine::table::Id;
use mirecs_engine::target::aarch64::encoding::form;
use mirecs_engine::target::{Opcode, PhysReg};
use mirecs_engine::{opcodes, registers};

use super::{TARGET, emit};
use crate::Diagnostic;
use crate::encode::data::TableFormat;
use crate::encode::draft::{Draft, Fault, MISSING, physical};
use crate::encode::{Destination, Relocation, RelocationKind, rejection};

opcodes!(AARCH64:
    TCRETURNdi, TCRETURNri, TCRETURNriALL, TCRETURNrix16x17, TCRETURNrix17, TCRETURNrinotx16,
    BLRNoIP, FMOVH0, FMOVS0, FMOVD0, MRS_FPCR, MSR_FPCR, MRS_FPSR, MSR_FPSR, TLSDESC_CALLSEQ,
    SpeculationBarrierISBDSBEndBB, SpeculationBarrierSBEndBB,
    JumpTableDest8, JumpTableDest16, JumpTableDest32,
    B, BR, BLR, ADR, ADRP, ADDXri, ADDXrs, LDRXui, LDRSWroX, MOVID, MRS, MSR, DSB, ISB, SB,
);
registers!(AARCH64: X0, X1);

const FPCR: Operand = Operand::Imm(0xda20);
const FPSR: Operand = Operand::Imm(0xda21);
const FULL_SYSTEM: Operand = Operand::Imm(15);
const ZERO: Operand = Operand::Imm(0);

fn put(draft: &mut Draft, opcode: Opcode, operands: &[Operand]) -> Result<(), Fault> {
    let form = form(opcode).expect("pseudo-instructions stand for real ones");
    emit(draft, form, |index| operands.get(index).copied())
}

/// Returns whether the opcode is one of these.
pub(super) fn encode(draft: &mut Draft, inst: Inst, opcode: Opcode) -> Result<bool, Fault> {
    let first = draft.function.operand(inst, 0).ok_or(MISSING);
    match opcode {
        TCRETURNdi => put(draft, B, &[first?])?,
        TCRETURNri | TCRETURNriALL | TCRETURNrix16x17 | TCRETURNrix17 | TCRETURNrinotx16 => {
            put(draft, BR, &[first?])?;
        }
        BLRNoIP => put(draft, BLR, &[first?])?,
        FMOVH0 | FMOVS0 | FMOVD0 => {
            put(draft, MOVID, &[Operand::def(double_register(physical(first?)?)?), ZERO])?;
        }
        MRS_FPCR => put(draft, MRS, &[first?, FPCR])?,
        MRS_FPSR => put(draft, MRS, &[first?, FPSR])?,
        MSR_FPCR => put(draft, MSR, &[FPCR, first?])?,
        MSR_FPSR => put(draft, MSR, &[FPSR, first?])?,
        SpeculationBarrierISBDSBEndBB => {
            put(draft, DSB, &[FULL_SYSTEM])?;
            put(draft, ISB, &[FULL_SYSTEM])?;
        }
        SpeculationBarrierSBEndBB => put(draft, SB, &[])?,
        TLSDESC_CALLSEQ => descriptor_call(draft, first?)?,
        JumpTableDest8 | JumpTableDest16 | JumpTableDest32 => dispatch(draft, inst)?,
        _ => return Ok(false),
    }
    Ok(true)
}

/// The 64-bit register that is or holds a floating-point one.
fn double_register(reg: PhysReg) -> Result<PhysReg, Fault> {
    let class = TARGET.descriptor(MOVID).operands()[0].class().expect("it defines a register");
    let mut holders = [reg].into_iter().chain(TARGET.super_regs(reg).iter().copied());
    holders.find(|&holder| TARGET.class_contains(class, holder)).ok_or(MISSING)
}

/// Linkers rewrite this sequence in place, so the ABI fixes its every instruction.
fn descriptor_call(draft: &mut Draft, variable: Operand) -> Result<(), Fault> {
    let variable = draft.symbol(variable).ok_or(MISSING)?;
    // The offsets that follow it are spelt as those of the local-exec model are, and mean something else.
    if matches!(variable.referent, Referent::External(name) if &draft.function.strings[name] == "_TLS_MODULE_BASE_")
    {
        return Err("the local-dynamic model of thread-local storage is not supported");
    }
    let (x0, x1) = (Operand::read(X0), Operand::read(X1));
    for (kind, opcode, operands) in [
        (RelocationKind::A64TlsDescriptorPage, ADRP, &[x0, ZERO][..]),
        (RelocationKind::A64TlsDescriptorLoad, LDRXui, &[x1, x0, ZERO]),
        (RelocationKind::A64TlsDescriptorAdd, ADDXri, &[x0, x0, ZERO, ZERO]),
        (RelocationKind::A64TlsDescriptorCall, BLR, &[x1]),
    ] {
        draft.refer(variable, kind, 0)?;
        put(draft, opcode, operands)?;
    }
    Ok(())
}

/// Works out a jump's target from a table of 32-bit distances from here.
fn dispatch(draft: &mut Draft, inst: Inst) -> Result<(), Fault> {
    let operand = |index| draft.function.operand(inst, index).ok_or(MISSING);
    let [target, scratch, table, entry] = [operand(0)?, operand(1)?, operand(2)?, operand(3)?];
    match draft.symbol(operand(4)?).map(|symbol| symbol.referent) {
        Some(Referent::JumpTable(index)) if (index as usize) < draft.function.jump_tables.len() => {
            draft.scratch.dispatches.push((inst, index));
        }
        _ => return Err(MISSING),
    }
    put(draft, ADR, &[target, ZERO])?;
    put(draft, LDRSWroX, &[scratch, table, entry, ZERO, Operand::Imm(1)])?;
    put(draft, ADDXrs, &[target, target, scratch, ZERO])
}

/// Chooses each dispatched table's format from the final layout, and completes the dispatches.
/// Where the targets lie close together, an entry counts instructions from the first, in one or two bytes.
pub(in crate::encode) fn shrink_dispatches(draft: &mut Draft) -> Result<(), Diagnostic> {
    let Draft { function, code, scratch } = draft;
    for &(inst, table) in &scratch.dispatches {
        let (offset, format) = (code.offset(inst), &mut scratch.table_formats[table as usize]);
        if let TableFormat::AsStated = format {
            let blocks = function.jump_tables[table as usize].blocks.iter();
            let targets = blocks.map(|block| code.block_offsets[block.index()]);
            let (first, last) =
                (targets.clone().min().unwrap_or(offset), targets.max().unwrap_or(offset));
            *format = match (last - first) / 4 {
                span @ ..=0xffff if first.abs_diff(offset) < 1 << 20 => TableFormat::Distances {
                    base: first,
                    shift: 2,
                    size: if span > 0xff { 2 } else { 1 },
                },
                _ => TableFormat::Distances { base: offset, shift: 0, size: 4 },
            };
        }
        let TableFormat::Distances { base, shift, size } = *format else { continue };
        let (kind, destination) = (RelocationKind::A64Address, Destination::Code);
        let address = Relocation { offset, kind, destination, addend: base.into() };
        let too_far = |_| rejection(function, inst, "another use of its table is too far away");
        address.patch(&mut code.bytes, 0, 0).map_err(too_far)?;
        if size < 4 {
            let (words, _) = code.bytes[offset as usize..].as_chunks_mut();
            /// The load's three registers.
            const REGISTERS: u32 = 0x001f_03ff;
            let load = if size == 1 { 0x3860_6800 } else { 0x7860_7800 };
            words[1] = (u32::from_le_bytes(words[1]) & REGISTERS | load).to_le_bytes();
            words[2] = (u32::from_le_bytes(words[2]) | u32::from(shift) << 10).to_le_bytes();
        }
    }
    Ok(())
}
