//! Register classes and banks.

use super::rows::{ABSENT, ClassPartRow, has_bit};
use super::{PhysReg, RegBank, RegClass, SubRegIndex, Target};

impl Target {
    /// How many register classes there are.
    #[inline]
    pub const fn class_count(&self) -> usize {
        self.classes.len()
    }

    /// The class's name in MIR.
    #[inline]
    pub fn class_name(&self, class: RegClass) -> &'static str {
        self.class_names.name(class.index())
    }

    /// The register class with this name.
    #[inline]
    pub fn class_by_name(&self, name: impl AsRef<[u8]>) -> Option<RegClass> {
        self.class_names.find(name.as_ref()).map(RegClass)
    }

    /// The class with this name, for constants. Panics if there is none.
    pub const fn expect_class(&self, name: &str) -> RegClass {
        RegClass(self.class_names.find(name.as_bytes()).expect("no such class"))
    }

    /// The class's registers, in LLVM's order.
    #[inline]
    pub fn class_members(&self, class: RegClass) -> &'static [PhysReg] {
        self.classes[class.index()].members.of(self.reg_pool)
    }

    /// Whether `reg` belongs to `class`.
    #[inline]
    pub fn class_contains(&self, class: RegClass, reg: PhysReg) -> bool {
        has_bit(self.member_bits(class), reg.index())
    }

    /// The class's registers as a bit array, which may stop after the last.
    #[inline]
    pub fn member_bits(&self, class: RegClass) -> &'static [u32] {
        self.classes[class.index()].member_bits.of(self.bit_pool)
    }

    /// The width of the class's registers; the least, if they are scalable.
    #[inline]
    pub fn class_bits(&self, class: RegClass) -> u32 {
        self.classes[class.index()].bits.into()
    }

    /// The size of a spill slot for the class.
    #[inline]
    pub fn class_spill_bytes(&self, class: RegClass) -> u32 {
        self.classes[class.index()].spill_bytes.into()
    }

    /// Whether a virtual register may have this class.
    #[inline]
    pub fn is_allocatable(&self, class: RegClass) -> bool {
        self.classes[class.index()].allocatable != 0
    }

    /// The smallest class that holds `reg`.
    #[inline]
    pub fn minimal_class(&self, reg: PhysReg) -> Option<RegClass> {
        Some(RegClass(self.regs[reg.index()].minimal_class)).filter(|class| class.0 != ABSENT)
    }

    /// The largest class that a virtual register of `class` could be widened to.
    #[inline]
    pub fn largest_legal_superclass(&self, class: RegClass) -> RegClass {
        self.classes[class.index()].largest_super
    }

    /// Whether `sub` is `class` or one of its subclasses.
    #[inline]
    pub fn is_subclass(&self, sub: RegClass, class: RegClass) -> bool {
        has_bit(self.subclass_bits(class), sub.index())
    }

    /// The largest class that is a subclass of both.
    pub fn common_subclass(&self, a: RegClass, b: RegClass) -> Option<RegClass> {
        // Classes are numbered before their subclasses.
        let common = self.subclass_bits(a).iter().zip(self.subclass_bits(b)).map(|(a, b)| a & b);
        let (word, bits) = common.enumerate().find(|&(_, bits)| bits != 0)?;
        Some(RegClass(word as u16 * 32 + bits.trailing_zeros() as u16))
    }

    /// The largest subclass of `class` whose registers all have the part `index`.
    #[inline]
    pub fn subclass_with_sub_reg(&self, class: RegClass, index: SubRegIndex) -> Option<RegClass> {
        if index == SubRegIndex::NONE {
            return Some(class);
        }
        self.class_part(class, index).map(|part| part.subclass)
    }

    /// A class that holds the `index` parts of the registers of `class`.
    #[inline]
    pub fn sub_reg_class(&self, class: RegClass, index: SubRegIndex) -> Option<RegClass> {
        if index == SubRegIndex::NONE {
            return Some(class);
        }
        Some(RegClass(self.class_part(class, index)?.part_class)).filter(|class| class.0 != ABSENT)
    }

    /// The largest subclass of `class` whose registers' `index` parts all lie in `part_class`.
    pub fn matching_superclass(
        &self,
        class: RegClass,
        index: SubRegIndex,
        part_class: RegClass,
    ) -> Option<RegClass> {
        let first = self.subclass_with_sub_reg(class, index)?;
        let part_fits = |&reg| {
            self.sub_reg(reg, index).is_some_and(|part| self.class_contains(part_class, part))
        };
        (first.0..self.class_count() as u16)
            .map(RegClass)
            .filter(|&sub| self.is_subclass(sub, class))
            .find(|&sub| self.class_members(sub).iter().all(part_fits))
    }

    /// How many register banks there are.
    #[inline]
    pub const fn bank_count(&self) -> usize {
        self.bank_names.len()
    }

    /// The bank's name in MIR.
    #[inline]
    pub fn bank_name(&self, bank: RegBank) -> &'static str {
        self.bank_names.name(bank.index())
    }

    /// The register bank with this name.
    #[inline]
    pub fn bank_by_name(&self, name: impl AsRef<[u8]>) -> Option<RegBank> {
        self.bank_names.find(name.as_ref()).map(|id| RegBank(id as u8))
    }

    /// The class and its subclasses, as a bit array.
    #[inline]
    pub fn subclass_bits(&self, class: RegClass) -> &'static [u32] {
        self.classes[class.index()].subclass_bits.of(self.bit_pool)
    }

    #[inline]
    fn class_part(&self, class: RegClass, index: SubRegIndex) -> Option<&'static ClassPartRow> {
        let parts = self.classes[class.index()].by_index.of(self.class_parts);
        parts.iter().find(|part| part.index == index)
    }
}
