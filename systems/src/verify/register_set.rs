//! Sets of physical registers, numbered so that a register and its parts nearly always share a word.

use std::sync::{LazyLock, OnceLock};

use mirecs_engine::target::{Arch, PhysReg, RegClass, RegMaskId, Target};

use super::aarch64;

/// Bits for the registers that some functions reserve and others allocate.
pub(super) mod role {
    pub const FRAME_POINTER: u8 = 1;
    pub const BASE_POINTER: u8 = 2;
    pub const PLATFORM: u8 = 4;
}

const WORDS: usize = 16;

/// A bit for each register, at its [`Place`].
pub(super) type RegisterSet = [u64; WORDS];

#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    /// Its own bit, and those of its parts in the same word.
    pub(super) with_parts: u64,
    word: u8,
    bit: u8,
    /// Some parts lie in other words, as a tuple's do.
    pub(super) is_scattered: bool,
    /// It is in a class that registers are allocated from.
    pub(super) is_allocatable: bool,
    /// Every platform of the architecture reserves it.
    pub(super) is_reserved: bool,
    /// The [`role`] of the register that it overlaps, or 0.
    pub(super) role: u8,
}

impl Place {
    #[inline(always)]
    pub(super) fn word(self) -> usize {
        usize::from(self.word) % WORDS
    }
}

/// Where one target's registers stand in a [`RegisterSet`].
pub(super) struct Layout {
    target: &'static Target,
    places: Vec<Place>,
    /// The registers that stand alone and are never allocated, such as the flags. They fill word 0 from bit 0.
    pub(super) status_registers: Vec<PhysReg>,
    /// What each named mask destroys.
    masks: Vec<OnceLock<RegisterSet>>,
}

impl Layout {
    pub(super) fn of(arch: Arch) -> &'static Self {
        static X86_64: LazyLock<Layout> = LazyLock::new(|| Layout::new(Target::X86_64));
        static AARCH64: LazyLock<Layout> = LazyLock::new(|| Layout::new(Target::AARCH64));
        match arch {
            Arch::X86_64 => &X86_64,
            Arch::AArch64 => &AARCH64,
        }
    }

    fn new(target: &'static Target) -> Self {
        let mut places = vec![Place::default(); target.reg_count()];
        let classes = (0..target.class_count() as u16).map(RegClass);
        for class in classes.filter(|&class| target.is_allocatable(class)) {
            for reg in target.class_members(class) {
                places[reg.index()].is_allocatable = true;
            }
        }
        let roles = [
            (target.frame_pointer(), role::FRAME_POINTER),
            (target.base_pointer(), role::BASE_POINTER),
        ];
        let platform = (aarch64::PLATFORM_REGISTER, role::PLATFORM);
        for (reg, role) in
            roles.into_iter().chain((target.arch() == Arch::AArch64).then_some(platform))
        {
            target.aliases(reg).iter().for_each(|alias| places[alias.index()].role |= role);
        }
        let is_status = |reg: &PhysReg| {
            let is_ordinary = places[reg.index()].is_allocatable || target.is_reserved(*reg);
            !is_ordinary && target.aliases(*reg).len() == 1
        };
        let (status_registers, mut others): (Vec<_>, Vec<_>) = target.regs().partition(is_status);
        assert!(status_registers.len() < 64 && target.reg_count() <= WORDS * 64);
        // Tuples come last, and the rest are grouped by the root that they lie in.
        others.sort_unstable_by_key(|&reg| {
            let roots = target.written_roots(reg);
            (roots.count_ones() != 1, roots.trailing_zeros() as u8)
        });
        for (position, reg) in status_registers.iter().chain(&others).enumerate() {
            let place = &mut places[reg.index()];
            (place.word, place.bit) = ((position / 64) as u8, (position % 64) as u8);
        }
        for reg in target.regs() {
            let mut place = Place { is_reserved: target.is_reserved(reg), ..places[reg.index()] };
            for part in target.sub_regs(reg).iter().chain([&reg]).map(|part| places[part.index()]) {
                place.is_scattered |= part.word != place.word;
                place.with_parts |= u64::from(part.word == place.word) << part.bit;
            }
            places[reg.index()] = place;
        }
        Self { target, places, status_registers, masks: vec![OnceLock::new(); target.mask_count()] }
    }

    #[inline(always)]
    pub(super) fn place(&self, reg: PhysReg) -> Place {
        self.places[reg.index()]
    }

    /// The place of a register that may not exist.
    #[inline(always)]
    pub(super) fn find(&self, reg: PhysReg) -> Option<Place> {
        self.places.get(reg.index()).copied()
    }

    /// Adds a register and its parts.
    #[inline(always)]
    pub(super) fn insert(&self, set: &mut RegisterSet, reg: PhysReg) {
        let place = self.place(reg);
        set[place.word()] |= place.with_parts;
        if place.is_scattered {
            self.insert_each(set, self.target.sub_regs(reg).iter().copied());
        }
    }

    #[cold]
    fn insert_each(&self, set: &mut RegisterSet, regs: impl Iterator<Item = PhysReg>) {
        regs.map(|reg| self.place(reg)).for_each(|place| set[place.word()] |= 1 << place.bit);
    }

    /// Whether a register or any part of it is in the set.
    #[inline(always)]
    pub(super) fn holds_any_of(&self, set: &RegisterSet, reg: PhysReg) -> bool {
        let holds = |place: Place| set[place.word()] & place.with_parts != 0;
        holds(self.place(reg))
            || self.place(reg).is_scattered
                && self.target.sub_regs(reg).iter().any(|&part| holds(self.place(part)))
    }

    /// The registers that a mask, given as LLVM's bit array, destroys.
    pub(super) fn destroyed_by(&self, mask: &[u32]) -> RegisterSet {
        let mut set = RegisterSet::default();
        let is_preserved =
            |reg: &PhysReg| reg.index() < mask.len() * 32 && reg.is_preserved_by(mask);
        self.insert_each(&mut set, self.target.regs().filter(|reg| !is_preserved(reg)));
        set
    }

    /// The registers that a named mask destroys.
    pub(super) fn destroyed_by_named(&self, mask: RegMaskId) -> &RegisterSet {
        self.masks[mask.index()].get_or_init(|| self.destroyed_by(self.target.mask_bits(mask)))
    }
}
