//! One x86-64 instruction, from its form and its operands.

use mirecs_engine::ir::{Inst, Operand, OperandList};
use mirecs_engine::registers;
use mirecs_engine::target::PhysReg;
use mirecs_engine::target::x86::RIP;
use mirecs_engine::target::x86::encoding::{
    Form, FormFlags, NO_OPERAND, RegCode, Shortcut, reg_code, shortcut_form,
};

use super::symbols::{self, Site};
use crate::encode::RelocationKind;
use crate::encode::draft::{
    Draft, Fault, MISSING, NO_RELOCATION, NOT_PHYSICAL, OUT_OF_RANGE, physical,
};

registers!(X86_64: AL, AX, EAX, RAX, CS, SS, DS, ES, FS, GS);

const BAD_ADDRESS: Fault = "its address has no encoding";

/// In ModRM's `r/m`: a SIB byte follows. In the SIB byte's index: there is none.
const ESCAPE: u8 = 4;
/// In place of a base, when there is no displacement size: a 32-bit displacement alone.
const NO_BASE: u8 = 5;

/// The operands of an instruction, by the indices that a form gives.
#[derive(Clone, Copy)]
struct Operands<'a>(OperandList<'a>);

impl Operands<'_> {
    #[inline(always)]
    fn get(self, index: u8) -> Result<Operand, Fault> {
        self.0.get(index.into()).ok_or(MISSING)
    }

    /// A register, which may be `$noreg`.
    #[inline(always)]
    fn physical(self, index: u8) -> Result<PhysReg, Fault> {
        self.0.physical(index.into()).map_or_else(|| self.not_physical(index), Ok)
    }

    #[cold]
    fn not_physical(self, index: u8) -> Result<PhysReg, Fault> {
        physical(self.get(index)?)
    }

    /// An integer, or `None` for any other operand.
    #[inline(always)]
    fn imm(self, index: u8) -> Option<i64> {
        self.0.imm(index.into())
    }

    /// A register, or the code of none if the form has no such part.
    #[inline(always)]
    fn code(self, index: u8) -> Result<RegCode, Fault> {
        if index == NO_OPERAND {
            return Ok(RegCode::empty());
        }
        match self.physical(index)? {
            PhysReg::NONE => Err(NOT_PHYSICAL),
            reg => Ok(reg_code(reg)),
        }
    }

    /// A number below `limit`.
    #[inline(always)]
    fn small(self, index: u8, limit: u8) -> Result<u8, Fault> {
        let value = self.imm(index).ok_or(MISSING)?;
        u8::try_from(value).ok().filter(|&value| value < limit).ok_or(OUT_OF_RANGE)
    }
}

/// The registers of an instruction, by where they go.
struct Registers {
    reg: RegCode,
    /// The register in `r/m`, or the base of the address.
    rm: RegCode,
    index: RegCode,
    vvvv: RegCode,
}

/// Encodes an instruction in the best form for its operands.
#[inline(always)]
pub(super) fn encode(draft: &mut Draft, mut form: &'static Form, inst: Inst) -> Result<(), Fault> {
    let operands = Operands(draft.function.operand_list(inst));
    for shortcut in form.shortcuts {
        if shortcut.when == 0 {
            break;
        } else if applies(draft, inst, shortcut, form, operands)? {
            form = shortcut_form(shortcut);
            break;
        }
    }
    emit(draft, form, operands)
}

/// Encodes a form that has no operands.
pub(super) fn encode_bare(draft: &mut Draft, form: &Form) -> Result<(), Fault> {
    emit(draft, form, Operands(draft.function.operand_list(Inst(0))))
}

#[inline]
fn applies(
    draft: &Draft,
    inst: Inst,
    shortcut: Shortcut,
    form: &Form,
    operands: Operands,
) -> Result<bool, Fault> {
    let immediate = || operands.imm(form.immediate);
    let lowers_rm = || -> Result<bool, Fault> {
        let better = shortcut_form(shortcut);
        Ok(operands.code(form.rm)?.number() >= 8 && operands.code(better.rm)?.number() < 8)
    };
    Ok(match shortcut.when {
        Shortcut::SMALL_IMMEDIATE => immediate().is_some_and(|value| i8::try_from(value).is_ok()),
        Shortcut::IMMEDIATE_IS => immediate() == Some(shortcut.value.into()),
        Shortcut::ACCUMULATOR => (0..shortcut.value)
            .all(|index| matches!(operands.physical(index), Ok(AL | AX | EAX | RAX))),
        Shortcut::LOW_RM => lowers_rm()?,
        Shortcut::LOW_RM_IF_SYMMETRIC => {
            immediate().is_some_and(|value| matches!(value & 7, 0 | 3 | 4 | 7)) && lowers_rm()?
        }
        Shortcut::SYMBOL => immediate().is_none(),
        _ => super::has_dead_flags(draft, inst),
    })
}

fn emit(draft: &mut Draft, form: &Form, operands: Operands) -> Result<(), Fault> {
    let has_address = form.address != NO_OPERAND;
    let (mut base, mut index) = (PhysReg::NONE, PhysReg::NONE);
    let mut registers = Registers {
        reg: operands.code(form.reg)?,
        rm: operands.code(form.rm)?,
        index: RegCode::empty(),
        vvvv: operands.code(form.vvvv)?,
    };
    let bytes = &mut draft.code.bytes;
    if form.segment != NO_OPERAND {
        let segment = operands.physical(form.segment)?;
        if segment != PhysReg::NONE && (segment != DS || form.pointer == NO_OPERAND) {
            bytes.push(segment_prefix(segment)?);
        }
    }
    if has_address {
        (base, index) = (operands.physical(form.address)?, operands.physical(form.address + 2)?);
        (registers.rm, registers.index) = (reg_code(base), reg_code(index));
        if (registers.rm | registers.index).contains(RegCode::GENERAL32) {
            bytes.push(0x67);
        }
    } else if operands.code(form.pointer)?.contains(RegCode::GENERAL32) {
        bytes.push(0x67);
    }
    form.prefixes.iter().take_while(|&&prefix| prefix != 0).for_each(|&prefix| bytes.push(prefix));

    let has_rex = if form.flags.intersects(FormFlags::VEX | FormFlags::XOP | FormFlags::EVEX) {
        vector_prefix(bytes, form, operands, &registers)?;
        false
    } else {
        rex_and_escape(bytes, form, &registers)?
    };

    let condition =
        if form.condition == NO_OPERAND { 0 } else { operands.small(form.condition, 16)? };
    let (opcode, rm) = (form.opcode + condition, registers.rm.number() & 7);
    let modrm = form.modrm | (registers.reg.number() & 7) << 3;
    if has_address {
        bytes.push(opcode);
        let address = Address { base, index, registers: &registers, has_rex };
        address.emit(draft, form, operands, modrm)?;
    } else if form.flags.contains(FormFlags::MODRM) {
        bytes.extend_from_slice(&[opcode, modrm | rm]);
    } else {
        bytes.push(opcode | rm);
    }
    if form.immediate_bytes != 0 { immediates(draft, form, operands) } else { Ok(()) }
}

#[inline(never)]
fn segment_prefix(segment: PhysReg) -> Result<u8, Fault> {
    Ok(match segment {
        ES => 0x26,
        CS => 0x2e,
        SS => 0x36,
        DS => 0x3e,
        FS => 0x64,
        GS => 0x65,
        _ => return Err(BAD_ADDRESS),
    })
}

impl Registers {
    #[inline]
    fn all(&self) -> RegCode {
        self.reg | self.rm | self.index | self.vvvv
    }

    /// The `R`, `X` and `B` bits, as REX has them.
    #[inline]
    fn high_bits(&self) -> u8 {
        (self.reg.number() & 8) >> 1 | (self.index.number() & 8) >> 2 | (self.rm.number() & 8) >> 3
    }

    #[inline]
    fn require_low_numbers(&self) -> Result<(), Fault> {
        if self.all().number() < 16 { Ok(()) } else { Err("it cannot name a register above 15") }
    }
}

/// Returns whether there is a REX prefix.
#[inline(always)]
fn rex_and_escape(bytes: &mut Vec<u8>, form: &Form, registers: &Registers) -> Result<bool, Fault> {
    registers.require_low_numbers()?;
    let rex = u8::from(form.flags.contains(FormFlags::W)) << 3 | registers.high_bits();
    let has_rex = rex != 0 || registers.all().contains(RegCode::NEEDS_REX);
    if has_rex {
        if registers.all().contains(RegCode::HIGH_BYTE) {
            return Err("it needs a REX prefix, so it cannot name $ah, $bh, $ch or $dh");
        }
        bytes.push(0x40 | rex);
    }
    match form.map {
        0 => {}
        1 => bytes.push(0x0f),
        2 => bytes.extend_from_slice(&[0x0f, 0x38]),
        _ => bytes.extend_from_slice(&[0x0f, 0x3a]),
    }
    Ok(has_rex)
}

/// Appends a VEX, XOP or EVEX prefix. They hold their register bits inverted.
#[inline(never)]
fn vector_prefix(
    bytes: &mut Vec<u8>,
    form: &Form,
    operands: Operands,
    registers: &Registers,
) -> Result<(), Fault> {
    let bit = |flag| u8::from(form.flags.contains(flag));
    let mut high_bits = registers.high_bits();
    let second = bit(FormFlags::W) << 7 | (!registers.vvvv.number() & 15) << 3 | form.simd_prefix;
    if !form.flags.contains(FormFlags::EVEX) {
        registers.require_low_numbers()?;
        let second = second | bit(FormFlags::L) << 2;
        if form.map == 1 && high_bits & 3 == 0 && bit(FormFlags::W) == 0 {
            bytes.extend_from_slice(&[0xc5, (!high_bits & 4) << 5 | second]);
        } else {
            let escape = if form.flags.contains(FormFlags::XOP) { 0x8f } else { 0xc4 };
            bytes.extend_from_slice(&[escape, !high_bits << 5 | form.map, second]);
        }
        return Ok(());
    }
    if registers.all().contains(RegCode::APX) {
        return Err("APX's registers are not supported");
    }
    // The fifth bits: that of `r/m` borrows the index's place, and a vector index borrows `vvvv`'s.
    high_bits |= (registers.rm.number() & 16) >> 3;
    let first = !high_bits << 5 | !registers.reg.number() & 16 | form.map;
    let length = match form.rounding {
        NO_OPERAND => bit(FormFlags::L2) << 1 | bit(FormFlags::L),
        rounding => operands.small(rounding, 4)?,
    };
    let third = bit(FormFlags::ZEROING) << 7
        | length << 5
        | bit(FormFlags::BROADCAST) << 4
        | (!(registers.vvvv | registers.index).number() & 16) >> 1
        | operands.code(form.mask)?.number() & 7;
    bytes.extend_from_slice(&[0x62, first, second | 4, third]);
    Ok(())
}

struct Address<'a> {
    base: PhysReg,
    index: PhysReg,
    registers: &'a Registers,
    has_rex: bool,
}

impl Address<'_> {
    /// Appends the ModRM byte, the SIB byte and the displacement.
    #[inline(always)]
    fn emit(
        &self,
        draft: &mut Draft,
        form: &Form,
        operands: Operands,
        modrm: u8,
    ) -> Result<(), Fault> {
        let value = operands.imm(form.address + 3).map(i32::try_from);
        let value = value.transpose().or(Err(OUT_OF_RANGE))?;
        let (base, has_index) = (self.registers.rm.number() & 7, self.index != PhysReg::NONE);
        let bytes = &mut draft.code.bytes;
        let mut site = Site::Signed32;
        if self.base == RIP && !has_index {
            bytes.push(modrm | NO_BASE);
            let through_got = match form.flags.contains(FormFlags::RELAXABLE) {
                true if self.has_rex => RelocationKind::X86GotRelaxableRex,
                true => RelocationKind::X86GotRelaxable,
                false => RelocationKind::X86Got,
            };
            site = Site::FromRip { trailing: form.immediate_bytes + form.extra_bytes, through_got };
        } else if self.base == PhysReg::NONE {
            bytes
                .extend_from_slice(&[modrm | ESCAPE, self.scaled_index(form, operands)? | NO_BASE]);
        } else if !self.registers.rm.intersects(RegCode::GENERAL32 | RegCode::GENERAL64) {
            return Err(BAD_ADDRESS);
        } else {
            let shift = form.displacement_shift;
            let whole_units = value.filter(|value| value.trailing_zeros() >= shift.into());
            let short = whole_units.and_then(|value| i8::try_from(value >> shift).ok());
            let mode = match short {
                Some(0) if base != NO_BASE => 0,
                Some(_) => 0x40,
                None => 0x80,
            };
            if has_index || base == ESCAPE {
                let sib = self.scaled_index(form, operands)? | base;
                bytes.extend_from_slice(&[mode | modrm | ESCAPE, sib]);
            } else {
                bytes.push(mode | modrm | base);
            }
            if let Some(short) = short {
                if mode != 0 {
                    bytes.push(short as u8);
                }
                return Ok(());
            }
        }
        match value {
            Some(value) => bytes.extend_from_slice(&value.to_le_bytes()),
            None => {
                let symbol = draft.symbol(operands.get(form.address + 3)?);
                symbols::field(draft, symbol.ok_or(MISSING)?, site)?;
            }
        }
        Ok(())
    }

    /// The SIB byte without its base.
    #[inline]
    fn scaled_index(&self, form: &Form, operands: Operands) -> Result<u8, Fault> {
        let index = self.registers.index;
        let is_general = index.intersects(RegCode::GENERAL32 | RegCode::GENERAL64);
        let number = match self.index {
            PhysReg::NONE => ESCAPE,
            _ if is_general && index.number() != ESCAPE || index.contains(RegCode::VECTOR) => {
                index.number()
            }
            _ => return Err(BAD_ADDRESS),
        };
        match operands.imm(form.address + 1) {
            Some(scale @ (1 | 2 | 4 | 8)) => Ok((scale.ilog2() as u8) << 6 | (number & 7) << 3),
            _ => Err(BAD_ADDRESS),
        }
    }
}

#[inline(always)]
fn immediates(draft: &mut Draft, form: &Form, operands: Operands) -> Result<(), Fault> {
    let bytes = &mut draft.code.bytes;
    if form.in_immediate != NO_OPERAND {
        let low =
            if form.immediate == NO_OPERAND { 0 } else { operands.small(form.immediate, 16)? };
        bytes.push(operands.code(form.in_immediate)?.number() << 4 | low);
        return Ok(());
    }
    let is_signed = form.flags.contains(FormFlags::SIGNED);
    match operands.imm(form.immediate) {
        Some(value) => integer(bytes, value, form.immediate_bytes, is_signed)?,
        None => {
            let operand = operands.get(form.immediate)?;
            let site = match form.immediate_bytes {
                4 if form.flags.contains(FormFlags::RELATIVE) => Site::Branch,
                4 if is_signed => Site::Signed32,
                4 => Site::Unsigned32,
                8 => Site::Quad,
                _ => return Err(NO_RELOCATION),
            };
            symbols::field(draft, draft.symbol(operand).ok_or(MISSING)?, site)?;
        }
    }
    if form.extra_bytes != 0 {
        let value = operands.imm(form.immediate + 1).ok_or(MISSING)?;
        integer(&mut draft.code.bytes, value, 1, false)?;
    }
    Ok(())
}

/// Appends the low bytes of `value`. Unless the processor extends its sign, it may be written as signed or unsigned.
#[inline]
fn integer(bytes: &mut Vec<u8>, value: i64, count: u8, is_signed: bool) -> Result<(), Fault> {
    // llc holds some masks of one byte as unsigned 32-bit numbers.
    let is_mask = count == 1 && !is_signed;
    let value =
        u32::try_from(value).ok().filter(|_| is_mask).map_or(value, |it| (it as i32).into());
    let high = value >> (count * 8 - 1);
    if !(matches!(high, 0 | -1) || high == 1 && !is_signed) {
        return Err(OUT_OF_RANGE);
    }
    // A copy of a fixed size needs no call.
    bytes.extend_from_slice(&value.to_le_bytes());
    bytes.truncate(bytes.len() - 8 + usize::from(count));
    Ok(())
}
