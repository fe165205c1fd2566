//! Sets of physical registers, numbered so that any register but a tuple shares a word with its parts.

use super::rows::destroyed_by;
use super::{MOST_REGISTERS, PhysReg, RegMaskId, RegPlace, RegisterSet, Target};

impl RegPlace {
    /// The word of a set that holds it.
    #[inline(always)]
    pub fn word(&self) -> usize {
        usize::from(self.word) % (MOST_REGISTERS / 64)
    }

    /// Whether some of its parts lie in other words, as a tuple's do, or it does not exist.
    #[inline(always)]
    pub fn is_scattered(&self) -> bool {
        self.scattered != 0
    }

    /// Whether it can be read although nothing wrote it: it is reserved, or `$noreg`.
    #[inline(always)]
    pub fn is_always_live(&self) -> bool {
        self.always_live != 0
    }

    /// Whether it is in a class that registers are allocated from.
    pub fn is_allocatable(&self) -> bool {
        self.allocatable != 0
    }
}

impl Target {
    /// Each register's place, by its number.
    #[inline(always)]
    pub fn places(&self) -> &'static [RegPlace; MOST_REGISTERS] {
        self.places
    }

    /// The registers that are not scattered, as a bit array by number.
    pub fn compact_regs(&self) -> &'static [u32] {
        self.compact_regs
    }

    /// The registers that stand alone and are never allocated, such as the flags. They fill a set from its first bit.
    #[inline]
    pub fn status_regs(&self) -> &'static [PhysReg] {
        self.status_regs
    }

    /// Words of a set, each with some bits, that together are a register and all its parts.
    #[inline]
    pub fn pieces(&self, reg: PhysReg) -> impl Iterator<Item = (usize, u64)> + use<> {
        let places = self.places;
        let parts = if places[reg.index()].is_scattered() { self.sub_regs(reg) } else { &[] };
        let all = std::iter::once(reg).chain(parts.iter().copied());
        all.map(|reg| (places[reg.index()].word(), places[reg.index()].with_parts))
    }

    /// The registers that a named mask destroys.
    #[inline]
    pub fn destroyed_by(&self, mask: RegMaskId) -> &'static RegisterSet {
        &self.destroyed_sets[mask.index()]
    }

    /// The registers that a mask, given as LLVM's bit array, destroys.
    pub fn destroyed_by_custom(&self, mask: &[u32]) -> RegisterSet {
        destroyed_by(&self.places[..self.reg_count()], mask)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pieces_of_a_register_are_itself_and_its_parts() {
        for target in [Target::X86_64, Target::AARCH64] {
            for reg in target.regs() {
                let mut set = RegisterSet::default();
                target.pieces(reg).for_each(|(word, bits)| set[word] |= bits);
                let mut expected =
                    Vec::from_iter(target.sub_regs(reg).iter().copied().chain([reg]));
                expected.sort();
                let is_in_set = |other: &PhysReg| {
                    let place = target.places()[other.index()];
                    set[place.word()] >> place.bit & 1 != 0
                };
                assert_eq!(Vec::from_iter(target.regs().filter(is_in_set)), expected);
            }
            let roles = |reg: PhysReg| target.places()[reg.index()].roles;
            assert_eq!(roles(target.frame_pointer()), RegPlace::FRAME_POINTER);
            assert_eq!(roles(target.base_pointer()), RegPlace::BASE_POINTER);
            assert_eq!(roles(target.stack_pointer()), RegPlace::RESERVED);
        }
    }
}
