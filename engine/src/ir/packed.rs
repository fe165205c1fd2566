//! Operands as they are stored, for the few loops in which decoding each one is most of the cost.

use super::operand::Kind;
use super::{Function, Inst, Operand, Reg, RegFlags, RegOperand, VirtReg};
use crate::target::{PhysReg, SubRegIndex};

const LANES: usize = 8;

const fn in_every_lane(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; LANES])
}

/// The kind and the flags of each operand of an instruction, but for `killed`, `dead` and `renamable`.
/// An integer of over 32 bits, and a register with a `tied-def`, are kinds of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OperandPattern {
    kinds: u64,
    flags: u64,
}

/// A short list of operands. Its reader learns from [`Self::pattern`] what each one is.
#[derive(Clone, Copy, Debug)]
pub struct PackedOperands<'a> {
    pattern: OperandPattern,
    flags: &'a [RegFlags; LANES],
    payloads: &'a [u32; LANES],
}

impl<'a> PackedOperands<'a> {
    /// The most operands that such a list has.
    pub const MOST: usize = LANES;

    /// What it has in common with other instructions.
    #[inline(always)]
    pub fn pattern(&self) -> OperandPattern {
        self.pattern
    }

    /// The number, subregister index and flags of an operand that is a register with no `tied-def`.
    #[inline(always)]
    pub fn register(&self, index: usize) -> (u32, SubRegIndex, RegFlags) {
        let payload = self.id(index);
        (payload >> 8, SubRegIndex(payload as u8), self.flags[index % LANES])
    }

    /// The value of an operand that is an id, or an integer of 32 bits.
    #[inline(always)]
    pub fn id(&self, index: usize) -> u32 {
        self.payloads[index % LANES]
    }

    #[inline(always)]
    pub(super) fn plain_defs(self) -> Option<impl Iterator<Item = PhysReg> + 'a> {
        const DEFS: u64 = in_every_lane(RegFlags::DEF.bits());
        let mut defs = self.pattern.flags & DEFS;
        const { assert!(RegFlags::DEF.bits() == 1 && Kind::Physical as u8 == 0) };
        let are_physical = self.pattern.kinds & (defs * 0xff) == 0;
        are_physical.then_some(std::iter::from_fn(move || {
            let index = (defs != 0).then(|| defs.trailing_zeros() as usize / 8)?;
            defs &= defs - 1;
            Some(PhysReg((self.id(index) >> 8) as u16))
        }))
    }

    /// The top bit of each byte whose operand is of this kind.
    #[inline(always)]
    fn lanes_of(&self, kind: Kind) -> u64 {
        const LOW: u64 = in_every_lane(0x7f);
        let differences = (self.pattern.kinds & LOW) ^ in_every_lane(kind as u8);
        !(differences + LOW) & !LOW
    }
}

impl Function {
    /// An instruction's operands, unless there are over [`PackedOperands::MOST`] or they are the last in their table.
    #[inline(always)]
    pub fn packed_operands(&self, inst: Inst) -> Option<PackedOperands<'_>> {
        const VARYING: u64 = in_every_lane(RegFlags::LAST.union(RegFlags::RENAMABLE).bits());
        let rows = self.operand_rows(inst);
        let (kinds, flags, payloads) = self.operands.columns();
        let (flags, payloads) =
            (flags.get(rows.start..)?.first_chunk()?, payloads.get(rows.start..)?.first_chunk()?);
        let kinds = u64::from_le_bytes(kinds.get(rows.start..)?.first_chunk()?.map(|it| it as u8));
        let unused = match rows.len() {
            count @ 0..LANES => u64::MAX << (8 * count),
            LANES => 0,
            _ => return None,
        };
        let steady = u64::from_le_bytes(flags.map(|it: RegFlags| it.bits())) & !(unused | VARYING);
        let pattern = OperandPattern { kinds: kinds | unused, flags: steady };
        Some(PackedOperands { pattern, flags, payloads })
    }

    /// Calls `each` with the index, register and flags of every operand that is a virtual register.
    /// Faster than filtering [`Self::operands`].
    #[inline(always)]
    pub fn each_virtual(&self, inst: Inst, mut each: impl FnMut(usize, VirtReg, RegFlags)) {
        let Some(packed) =
            self.packed_operands(inst).filter(|it| it.lanes_of(Kind::TiedVirtual) == 0)
        else {
            for (index, operand) in self.operands(inst).enumerate() {
                if let Operand::Reg(RegOperand { reg: Reg::Virtual(reg), flags, .. }) = operand {
                    each(index, reg, flags);
                }
            }
            return;
        };
        let mut found = packed.lanes_of(Kind::Virtual);
        while found != 0 {
            let index = found.trailing_zeros() as usize / 8;
            let (number, _, flags) = packed.register(index);
            each(index, VirtReg(number), flags);
            found &= found - 1;
        }
    }
}
