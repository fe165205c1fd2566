//! Physical registers, subregister indices and named masks.

use super::rows::{ABSENT, has_bit};
use super::{ObjectFormat, PhysReg, RegMaskId, RegUnit, SubRegIndex, Target, Triple};

impl Target {
    /// How many registers there are, counting `$noreg`.
    #[inline]
    pub const fn reg_count(&self) -> usize {
        self.regs.len()
    }

    /// Every register but `$noreg`, in order.
    pub fn regs(&self) -> impl Iterator<Item = PhysReg> + use<> {
        (1..self.reg_count() as u16).map(PhysReg)
    }

    /// The register's name in MIR, without the `$`.
    #[inline]
    pub fn reg_name(&self, reg: PhysReg) -> &'static str {
        self.reg_names.name(reg.index())
    }

    /// The register with this name, given without the `$`. `noreg` is one.
    #[inline]
    pub fn reg_by_name(&self, name: impl AsRef<[u8]>) -> Option<PhysReg> {
        self.reg_by_bytes(name.as_ref())
    }

    /// [`Self::reg_by_name`] for constants.
    #[inline]
    pub const fn reg_by_bytes(&self, name: &[u8]) -> Option<PhysReg> {
        match self.reg_names.find(name) {
            Some(id) => Some(PhysReg(id)),
            None => None,
        }
    }

    /// How many register units there are.
    #[inline]
    pub const fn unit_count(&self) -> usize {
        self.unit_count
    }

    /// The register's units, in ascending order.
    #[inline]
    pub fn units(&self, reg: PhysReg) -> &'static [RegUnit] {
        self.regs[reg.index()].units.of(self.unit_pool)
    }

    /// The registers that share a unit with `reg`, itself included, in ascending order.
    #[inline]
    pub fn aliases(&self, reg: PhysReg) -> &'static [PhysReg] {
        self.regs[reg.index()].aliases.of(self.reg_pool)
    }

    /// Whether two registers share a unit.
    #[inline]
    pub fn overlap(&self, a: PhysReg, b: PhysReg) -> bool {
        self.aliases(a).binary_search(&b).is_ok()
    }

    /// The registers that lie within `reg`, at any depth, without itself.
    #[inline]
    pub fn sub_regs(&self, reg: PhysReg) -> &'static [PhysReg] {
        self.regs[reg.index()].subs.of(self.reg_pool)
    }

    /// The index of each of [`Self::sub_regs`].
    #[inline]
    pub fn sub_reg_indices(&self, reg: PhysReg) -> &'static [SubRegIndex] {
        self.regs[reg.index()].sub_indices.of(self.index_pool)
    }

    /// The registers that contain `reg`, without itself, smallest first.
    #[inline]
    pub fn super_regs(&self, reg: PhysReg) -> &'static [PhysReg] {
        self.regs[reg.index()].supers.of(self.reg_pool)
    }

    /// The part of `reg` that `index` selects; `reg` itself for [`SubRegIndex::NONE`].
    #[inline]
    pub fn sub_reg(&self, reg: PhysReg, index: SubRegIndex) -> Option<PhysReg> {
        if index == SubRegIndex::NONE {
            return Some(reg);
        }
        let at = self.sub_reg_indices(reg).iter().position(|&other| other == index)?;
        Some(self.sub_regs(reg)[at])
    }

    /// The index that selects `part` from `reg`; [`SubRegIndex::NONE`] if they are the same.
    #[inline]
    pub fn sub_reg_index_of(&self, reg: PhysReg, part: PhysReg) -> Option<SubRegIndex> {
        if reg == part {
            return Some(SubRegIndex::NONE);
        }
        let at = self.sub_regs(reg).iter().position(|&other| other == part)?;
        Some(self.sub_reg_indices(reg)[at])
    }

    /// The register's number in machine code.
    #[inline]
    pub fn reg_encoding(&self, reg: PhysReg) -> u16 {
        self.regs[reg.index()].encoding
    }

    /// The register's DWARF number. On x86-64, general registers have one only at 64 bits.
    #[inline]
    pub fn dwarf_number(&self, reg: PhysReg) -> Option<u16> {
        Some(self.regs[reg.index()].dwarf).filter(|&number| number != ABSENT)
    }

    /// Whether an instruction may lack `reg` although its opcode implies it. llc drops the top of the x87 stack from some.
    pub fn may_be_left_implicit(&self, reg: PhysReg) -> bool {
        self.arch() == super::Arch::X86_64 && reg == super::x86::ST0
    }

    /// The register that MIR's CFI directives use for a DWARF number.
    #[inline]
    pub fn reg_by_dwarf_number(&self, number: u16) -> Option<PhysReg> {
        self.dwarf_regs.get(usize::from(number)).copied().filter(|&reg| reg != PhysReg::NONE)
    }

    /// Whether the register always reads the same, as `$xzr` does.
    #[inline]
    pub fn is_constant(&self, reg: PhysReg) -> bool {
        self.regs[reg.index()].constant != 0
    }

    /// Whether the register exists only to give some bits a unit, as `$hax` does.
    #[inline]
    pub fn is_artificial(&self, reg: PhysReg) -> bool {
        self.regs[reg.index()].artificial != 0
    }

    /// [`Triple::is_reserved`] for ELF platforms.
    #[inline]
    pub fn is_reserved(&self, reg: PhysReg) -> bool {
        Triple { arch: self.arch, format: ObjectFormat::Elf }.is_reserved(reg)
    }

    /// [`Triple::callee_saved`] for ELF platforms.
    #[inline]
    pub fn callee_saved(&self) -> &'static [PhysReg] {
        Triple { arch: self.arch, format: ObjectFormat::Elf }.callee_saved()
    }

    /// How many subregister indices there are, counting [`SubRegIndex::NONE`].
    #[inline]
    pub const fn sub_reg_index_count(&self) -> usize {
        self.indices.len()
    }

    /// The index's name; empty for [`SubRegIndex::NONE`].
    #[inline]
    pub fn sub_reg_index_name(&self, index: SubRegIndex) -> &'static str {
        self.index_names.name(index.index())
    }

    /// The subregister index with this name.
    #[inline]
    pub fn sub_reg_index_by_name(&self, name: impl AsRef<[u8]>) -> Option<SubRegIndex> {
        let id = self.index_names.find(name.as_ref()).filter(|&id| id != 0)?;
        Some(SubRegIndex(id as u8))
    }

    /// The first bit that `index` selects, as LLVM states it. The members of a tuple of
    /// vector registers all say 0, so prefer [`Self::sub_reg`] when the register is known.
    #[inline]
    pub fn sub_reg_offset_bits(&self, index: SubRegIndex) -> Option<u32> {
        Some(self.indices[index.index()].offset_bits).filter(|&bits| bits < ABSENT.into())
    }

    /// How many bits `index` selects, if that is fixed.
    #[inline]
    pub fn sub_reg_size_bits(&self, index: SubRegIndex) -> Option<u32> {
        Some(self.indices[index.index()].size_bits).filter(|bits| (1..ABSENT.into()).contains(bits))
    }

    /// The lanes that `index` selects: two indices overlap when their lanes do.
    #[inline]
    pub fn sub_reg_lanes(&self, index: SubRegIndex) -> u64 {
        self.indices[index.index()].lanes
    }

    /// The index that selects the `inner` part of the `outer` part, if any register has one.
    #[inline]
    pub fn compose(&self, outer: SubRegIndex, inner: SubRegIndex) -> Option<SubRegIndex> {
        match (outer, inner) {
            (SubRegIndex::NONE, index) | (index, SubRegIndex::NONE) => Some(index),
            _ => Some(self.compositions[outer.index() * self.indices.len() + inner.index()])
                .filter(|&index| index != SubRegIndex::NONE),
        }
    }

    /// How many named register masks there are.
    #[inline]
    pub const fn mask_count(&self) -> usize {
        self.masks.len()
    }

    /// How many words a register mask has.
    #[inline]
    pub const fn mask_words(&self) -> usize {
        self.reg_count().div_ceil(32)
    }

    /// The mask's name.
    #[inline]
    pub fn mask_name(&self, mask: RegMaskId) -> &'static str {
        self.mask_names.name(mask.index())
    }

    /// The register mask with this name.
    #[inline]
    pub fn mask_by_name(&self, name: impl AsRef<[u8]>) -> Option<RegMaskId> {
        self.mask_names.find(name.as_ref()).map(|id| RegMaskId(id as u8))
    }

    /// The mask as LLVM's bit array, in which a set bit is a preserved register.
    #[inline]
    pub fn mask_bits(&self, mask: RegMaskId) -> &'static [u32] {
        self.masks[mask.index()].of(self.bit_pool)
    }
}

impl PhysReg {
    /// Whether a mask, given as LLVM's bit array, preserves this register.
    #[inline]
    pub fn is_preserved_by(self, mask: &[u32]) -> bool {
        has_bit(mask, self.index())
    }
}
