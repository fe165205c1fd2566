//! Turns an opcode's steps and an instruction's operands into effects.

use super::aarch64::{self, immediates};
use super::effects::{Address, Effect, Stored};
use super::steps::{Index, Number, Place, Reg, Step, Upper};
use super::{Arch, PhysReg, RegPart, Target, x86};
use crate::ir::{Function, Inst, Operand, OperandList, RegFlags};

/// The low `bytes` of `value`.
#[inline]
fn truncate(value: i64, bytes: u8) -> u64 {
    value as u64 & u64::MAX >> (64 - 8 * bytes.min(8))
}

#[inline]
fn linear(value: i64, scale: i8, add: i8) -> i64 {
    value.wrapping_mul(scale.into()).wrapping_add(add.into())
}

/// Some of an instruction's operands.
#[derive(Clone, Copy)]
pub(super) struct Operands<'a> {
    target: &'static Target,
    list: OperandList<'a>,
}

impl<'a> Operands<'a> {
    #[inline]
    pub fn of(function: &'a Function, inst: Inst) -> Self {
        Self { target: function.target(), list: function.operand_list(inst) }
    }

    /// It calls `each` in one place, so that a caller's `match` is inlined and folds into the one on the step.
    #[inline(always)]
    pub fn run(&self, steps: &[Step], mut each: impl FnMut(Effect)) {
        let (mut steps, mut enabled) = (steps, true);
        let mut asm_groups = None;
        while let [step, rest @ ..] = steps {
            let whole = std::mem::replace(&mut steps, rest);
            let effect = match *step {
                Step::IfZero(at) => {
                    enabled &= self.is_zero(at);
                    continue;
                }
                Step::IfNonZero(at) => {
                    enabled &= self.immediate(at).is_some_and(|value| value != 0);
                    continue;
                }
                Step::IfSame(a, b) => {
                    enabled &= self.are_same(a, b);
                    continue;
                }
                _ if !std::mem::replace(&mut enabled, true) => continue,
                // The step is repeated for each store.
                Step::InlineAsm => self.next_asm_store(&mut asm_groups).inspect(|_| steps = whole),
                _ => self.effect(step),
            };
            if let Some(effect) = effect {
                each(effect);
            }
        }
    }

    #[inline(always)]
    fn effect(&self, step: &Step) -> Option<Effect> {
        match *step {
            Step::Move { to, from, bytes, upper } => self.copy(to, self.reg(from)?, bytes, upper),
            Step::Mask { to, from, mask, bytes, upper } => {
                self.mask(to, self.reg(from)?, mask, bytes, upper)
            }
            Step::Sum { to, place, bytes } => match self.address(place)? {
                Address { indexed: true, .. } | Address { base: PhysReg::NONE, .. } => None,
                Address { base, offset: 0, .. } => self.copy(to, base, bytes, Upper::Zero),
                Address { base: from, offset: amount, .. } => {
                    Some(Effect::Offset { to: self.destination(to, 8)?.0, from, amount })
                }
            },
            Step::Set { to, value, bytes, upper } => {
                self.constant(to, truncate(self.number(value)?, bytes), bytes, upper)
            }
            Step::SetHalfword { bytes } => {
                let (to, _) =
                    self.destination(Reg::Operand(0), bytes).filter(|_| self.are_same(0, 1))?;
                let field = 0xffff << self.shift(3)?;
                let value = self.number(Number::Shifted { at: 2, scale: 1, add: 0 })? & field;
                Some(Effect::Insert {
                    to,
                    keep: truncate(!field, bytes),
                    value: truncate(value, bytes),
                })
            }
            Step::Load { to, place, bytes, upper } => {
                let (to, part) = self.destination(to, bytes)?;
                let upper = self.upper(part, bytes, upper);
                Some(Effect::Load { to, address: self.address(place)?, bytes, upper })
            }
            Step::StoreReg { from, place, bytes } => {
                let value = match self.reg(from) {
                    Some(reg) if self.is_zero_reg(reg) => Stored::Constant(0),
                    Some(reg) if self.part(reg, bytes).is_some() => Stored::Register(reg),
                    _ => Stored::Unknown,
                };
                Some(self.store(value, place, bytes))
            }
            Step::StoreNumber { value, place, bytes } => {
                let value =
                    self.number(value).map(|value| Stored::Constant(truncate(value, bytes)));
                Some(self.store(value.unwrap_or(Stored::Unknown), place, bytes))
            }
            Step::Overwrite { place, bytes } => Some(self.store(Stored::Unknown, place, bytes)),
            Step::Transfer { to, from } => self.transfer(to, from),
            Step::IfZero(_) | Step::IfNonZero(_) | Step::IfSame(..) | Step::InlineAsm => None,
        }
    }

    #[inline(always)]
    fn copy(&self, to: Reg, from: PhysReg, bytes: u8, upper: Upper) -> Option<Effect> {
        if self.part(from, bytes).is_none() {
            return self.constant(to, 0, bytes, upper).filter(|_| self.is_zero_reg(from));
        }
        let (to, part) = self.destination(to, bytes)?;
        Some(Effect::Copy { to, from, bytes, upper: self.upper(part, bytes, upper) })
    }

    #[inline(always)]
    fn constant(&self, to: Reg, value: u64, bytes: u8, upper: Upper) -> Option<Effect> {
        let (to, part) = self.destination(to, bytes).filter(|(_, part)| part.offset == 0)?;
        let bytes = if upper == Upper::Zero { self.target.root_bytes(part.root) } else { bytes };
        Some(Effect::Constant { to, value, bytes })
    }

    /// A mask that keeps whole low bytes copies them, and one that drops only low bits aligns.
    fn mask(
        &self,
        to: Reg,
        from: PhysReg,
        mask: Number,
        bytes: u8,
        upper: Upper,
    ) -> Option<Effect> {
        let mask = truncate(self.number(mask)?, bytes);
        match (mask.trailing_ones() / 8) as u8 {
            0 if bytes == 8 && mask.wrapping_neg().is_power_of_two() => {
                self.part(from, 8)?;
                Some(Effect::Align { to: self.destination(to, 8)?.0, from })
            }
            0 => None,
            kept if kept == bytes => self.copy(to, from, kept, Upper::Zero),
            kept if mask == truncate(-1, kept) => self.copy(to, from, kept, upper),
            kept => self.copy(to, from, kept, Upper::Unknown),
        }
    }

    fn transfer(&self, to: Reg, from: Reg) -> Option<Effect> {
        // A copy of an undefined value expands to nothing.
        if matches!(from, Reg::Operand(at) if self.is_undef(at)) {
            return None;
        }
        let width = |reg| match self.target.reg_part_row(reg) {
            // Without AVX512BW, a mask register is moved 16 bits at a time.
            Some(_) if self.target.arch() == Arch::X86_64 && (x86::K0..=x86::K7).contains(&reg) => {
                Some(2)
            }
            Some(part) => Some(part.bytes),
            None => self.is_zero_reg(reg).then_some(8),
        };
        let from = self.reg(from)?;
        self.copy(to, from, width(self.reg(to)?)?.min(width(from)?), Upper::Unknown)
    }

    #[inline(always)]
    fn store(&self, value: Stored, place: Place, bytes: u8) -> Effect {
        let bytes = (bytes != 0).then_some(bytes.into());
        match self.address(place) {
            Some(address) => Effect::Store { value, address, bytes },
            None => Effect::Store { value: Stored::Unknown, address: Address::UNKNOWN, bytes },
        }
    }

    /// Inline assembly that may store can write anywhere, and at each of its memory operands,
    /// which may be spill slots.
    ///
    /// `groups` is the operands that are still to be read, once the first store has been given.
    #[cold]
    fn next_asm_store(&self, groups: &mut Option<Self>) -> Option<Effect> {
        const MAY_STORE: i64 = 16;
        const MEMORY_GROUP: i64 = 6;
        let Some(rest) = groups else {
            *groups = Some(self.after(2));
            let may_store = self.immediate(1).is_none_or(|flags| flags & MAY_STORE != 0);
            return may_store.then(|| self.store(Stored::Unknown, Place::ANYWHERE, 0));
        };
        loop {
            let group = rest.immediate(0)?;
            let count = (group >> 3 & 0x1fff) as usize;
            let operands = std::mem::replace(rest, rest.after(1 + count));
            if group & 7 == MEMORY_GROUP {
                let place = match count {
                    5 => Place::x86(1, 0),
                    1 => Place::exact(Reg::Operand(1), Number::Literal(0)),
                    _ => Place::near(Reg::Operand(1)),
                };
                return Some(operands.store(Stored::Unknown, place, 0));
            }
        }
    }

    #[inline(always)]
    fn address(&self, place: Place) -> Option<Address> {
        let base = self.reg(place.base)?;
        if base != PhysReg::NONE
            && self.target.reg_part_row(base).is_none_or(|part| part.bytes != 8)
        {
            // `$rip`, or a 32-bit address.
            return Some(Address::UNKNOWN);
        }
        let is_absent = |at| self.physical(at) == Some(PhysReg::NONE);
        let indexed = match place.index {
            Index::Never => false,
            Index::Always => true,
            Index::UnlessAbsent(a, b) => !(is_absent(a) && is_absent(b)),
        };
        let offset = self.number(place.offset);
        Some(Address { base, offset: offset.unwrap_or(0), indexed: indexed || offset.is_none() })
    }

    #[inline(always)]
    fn number(&self, number: Number) -> Option<i64> {
        match number {
            Number::Linear { at, bits, scale, add } => {
                Some(linear(self.immediate(at)? << (64 - bits) >> (64 - bits), scale, add))
            }
            Number::Shifted { at, scale, add } => {
                Some(linear(self.immediate(at)? << self.shift(at + 1)?, scale, add))
            }
            _ => self.encoded_number(number),
        }
    }

    fn encoded_number(&self, number: Number) -> Option<i64> {
        let byte = |at| u8::try_from(self.immediate(at)?).ok();
        Some(match number {
            Number::Literal(value) => value.into(),
            Number::Linear { .. } | Number::Shifted { .. } => return self.number(number),
            Number::Logical { at, bytes } => {
                immediates::decode_logical(self.immediate(at)? as u64, bytes)? as i64
            }
            Number::OnesThrough { at } => (u64::MAX >> (63 - self.shift(at)?)) as i64,
            Number::Float { at, bytes } => immediates::decode_float(byte(at)?, bytes) as i64,
            Number::ByteMask { at } => immediates::decode_byte_mask(byte(at)?) as i64,
            Number::Lanes { at, bytes } => {
                let shift = if bytes == 1 { 0 } else { self.shift(at + 1)? };
                let lane = truncate(i64::from(byte(at)?) << shift, bytes);
                immediates::repeat(lane, u32::from(bytes) * 8) as i64
            }
        })
    }

    /// An operand that is a bit position.
    #[inline(always)]
    fn shift(&self, at: u8) -> Option<i64> {
        self.immediate(at).filter(|shift| (0..64).contains(shift))
    }

    #[inline(always)]
    pub fn reg(&self, reg: Reg) -> Option<PhysReg> {
        match reg {
            Reg::Operand(at) => self.physical(at),
            Reg::Fixed(reg) => Some(reg),
        }
    }

    /// Where `reg` lies, if it has at least `bytes`.
    #[inline(always)]
    fn part(&self, reg: PhysReg, bytes: u8) -> Option<&'static RegPart> {
        self.target.reg_part_row(reg).filter(|part| part.bytes >= bytes)
    }

    #[inline(always)]
    fn destination(&self, reg: Reg, bytes: u8) -> Option<(PhysReg, &'static RegPart)> {
        let reg = self.reg(reg)?;
        Some((reg, self.part(reg, bytes)?))
    }

    #[inline(always)]
    fn upper(&self, part: &RegPart, bytes: u8, upper: Upper) -> Upper {
        if upper == Upper::Unknown && bytes < self.target.root_bytes(part.root) {
            upper
        } else {
            Upper::Zero
        }
    }

    #[inline]
    fn is_zero_reg(&self, reg: PhysReg) -> bool {
        matches!(reg, aarch64::WZR | aarch64::XZR) && self.target.arch() == Arch::AArch64
    }

    #[inline(always)]
    fn is_zero(&self, at: u8) -> bool {
        self.physical(at).map_or_else(|| self.immediate(at) == Some(0), |reg| self.is_zero_reg(reg))
    }

    fn are_same(&self, a: u8, b: u8) -> bool {
        self.physical(a).is_some_and(|reg| self.physical(b) == Some(reg))
    }

    fn is_undef(&self, at: u8) -> bool {
        matches!(self.get(at), Some(Operand::Reg(reg)) if reg.flags.contains(RegFlags::UNDEF))
    }

    fn after(self, count: usize) -> Self {
        Self { list: self.list.after(count), ..self }
    }

    #[inline(always)]
    fn get(&self, at: u8) -> Option<Operand> {
        self.list.get(at.into())
    }

    #[inline(always)]
    fn immediate(&self, at: u8) -> Option<i64> {
        self.list.imm(at.into())
    }

    #[inline(always)]
    pub fn physical(&self, at: u8) -> Option<PhysReg> {
        self.list.physical(at.into())
    }
}
