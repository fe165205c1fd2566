//! Registers seen as bytes of a few wide roots, for analyses that follow values.
//!
//! The roots are the general registers (with the stack pointer) and the vector registers, and
//! on x86-64 the mask and MMX registers. Flags and zero registers hold no variable. The x87
//! registers are left out because pushes and pops rename them without saying so in operands.

use super::{MaskEffect, PhysReg, RegMaskId, RegPart, RootReg, Target};

impl Target {
    /// How many roots there are.
    #[inline]
    pub const fn root_count(&self) -> usize {
        self.roots.spans.len()
    }

    /// The registers that lie in `root`, widest first.
    #[inline]
    pub fn root_members(&self, root: RootReg) -> &'static [PhysReg] {
        self.roots.spans[root.index()].of(self.roots.members)
    }

    /// The register that is the whole of `root`.
    #[inline]
    pub fn root_reg(&self, root: RootReg) -> PhysReg {
        self.root_members(root)[0]
    }

    /// The width of `root`.
    #[inline]
    pub fn root_bytes(&self, root: RootReg) -> u8 {
        self.root_bytes[root.index()]
    }

    /// Where `reg` lies, if it is a fixed number of bytes of one root.
    #[inline]
    pub fn reg_part(&self, reg: PhysReg) -> Option<RegPart> {
        self.reg_part_row(reg).copied()
    }

    /// As [`Self::reg_part`], for hot loops: by value, its three bytes are packed and unpacked at each step.
    #[inline(always)]
    pub fn reg_part_row(&self, reg: PhysReg) -> Option<&'static RegPart> {
        Some(&self.roots.parts[reg.index()]).filter(|part| part.bytes != 0)
    }

    /// A bit for each root that `reg` overlaps. Tuples and pairs have several.
    #[inline]
    pub fn written_roots(&self, reg: PhysReg) -> u128 {
        self.written_roots[reg.index()]
    }

    /// A bit for each root that any of `regs` overlaps.
    #[inline]
    pub fn roots_of(&self, regs: impl IntoIterator<Item = PhysReg>) -> u128 {
        regs.into_iter().fold(0, |all, reg| all | self.written_roots(reg))
    }

    /// The register that is exactly these bytes of `root`.
    #[inline]
    pub fn reg_at(&self, root: RootReg, offset: u8, bytes: u8) -> Option<PhysReg> {
        let wanted = RegPart { root, offset, bytes };
        self.root_members(root).iter().copied().find(|reg| self.roots.parts[reg.index()] == wanted)
    }

    /// What a named mask does to the roots.
    #[inline]
    pub fn mask_effect(&self, mask: RegMaskId) -> MaskEffect {
        self.mask_effects[mask.index()]
    }

    /// What a mask, given as LLVM's bit array, does to the roots.
    pub fn custom_mask_effect(&self, mask: &[u32]) -> MaskEffect {
        self.roots.mask_effect(mask)
    }
}
