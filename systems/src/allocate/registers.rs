//! A target's registers and classes as regalloc2 sees them: one bank of general and one of vector registers.

use std::sync::LazyLock;

use mirecs_engine::ir::{Block, FrameIndex, Function, InstRow};
use mirecs_engine::target::{Arch, PhysReg, RegClass, Target};
use regalloc2::{MachineEnv, PReg, PRegSet};

use super::{aarch64, x86};

pub(super) use regalloc2::RegClass as Bank;

/// The most registers in a bank.
const BANK_SIZE: usize = 32;

/// What allocation needs from a target. A register's width says which instruction is meant.
pub(super) struct Machine {
    /// The classes whose members can be allocated: general, then vector.
    pub banks: [RegClass; 2],
    /// Members that never are, beside those which the target reserves.
    pub withheld: &'static [PhysReg],
    /// The register that frame layout may overwrite between any two instructions.
    pub scratch: Option<PhysReg>,
    pub copy: fn(&mut Function, Transfer, PhysReg) -> InstRow,
    pub spill: fn(&mut Function, Transfer, FrameIndex) -> InstRow,
    pub reload: fn(&mut Function, Transfer, FrameIndex) -> InstRow,
    pub jump: fn(&mut Function, Block) -> InstRow,
    pub trap: fn(&mut Function) -> InstRow,
}

/// The register that a move writes or a spill reads, and how much of it matters.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub reg: PhysReg,
    pub bank: Bank,
    pub bytes: u8,
}

/// Bytes of a register that can be allocated.
#[derive(Clone, Copy, Debug)]
pub(super) struct Part {
    pub preg: PReg,
    pub offset: u8,
    pub bytes: u8,
}

/// What it means for an instruction to name a physical register.
#[derive(Clone, Copy, Debug)]
pub(super) enum Role {
    /// Nothing: the flags, the stack pointer and their like.
    Unmanaged,
    /// A value must be there, or arrives there.
    Managed(Part),
    /// It keeps no value from one instruction to the next.
    Scratch,
    /// It spans several managed registers, or has no fixed size.
    Unsupported,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Class {
    pub bank: Bank,
    /// The width of its registers.
    pub bytes: u8,
    /// The width of its values, which is less for a scalar in an x86 vector register.
    pub value_bytes: u8,
    /// It lacks some of its bank's registers.
    pub is_narrow: bool,
    pub members: RegSet,
}

/// A set of managed registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct RegSet(pub u64);

impl RegSet {
    pub(super) const CAPACITY: usize = 2 * BANK_SIZE;

    /// A dense number for a managed register.
    #[inline]
    pub(super) fn index(preg: PReg) -> usize {
        (preg.index() / (PReg::MAX + 1) * BANK_SIZE + preg.hw_enc()) % Self::CAPACITY
    }

    #[inline]
    pub(super) fn contains(self, preg: PReg) -> bool {
        self.0 >> Self::index(preg) & 1 == 1
    }

    /// Says whether the register is new.
    #[inline]
    pub(super) fn insert(&mut self, preg: PReg) -> bool {
        let is_new = !self.contains(preg);
        self.0 |= 1 << Self::index(preg);
        is_new
    }

    #[inline]
    pub(super) fn remove(&mut self, preg: PReg) {
        self.0 &= !(1 << Self::index(preg));
    }

    #[inline]
    pub(super) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// The [`Self::index`] of each member.
    #[inline(always)]
    pub(super) fn indices(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let index = (self.0 != 0).then(|| self.0.trailing_zeros() as usize)?;
            self.0 &= self.0 - 1;
            Some(index)
        })
    }

    #[inline]
    pub(super) fn iter(self) -> impl Iterator<Item = PReg> {
        self.indices().map(|index| {
            PReg::new(index % BANK_SIZE, if index < BANK_SIZE { Bank::Int } else { Bank::Float })
        })
    }
}

impl FromIterator<PReg> for RegSet {
    fn from_iter<I: IntoIterator<Item = PReg>>(pregs: I) -> Self {
        Self(pregs.into_iter().fold(0, |bits, preg| bits | 1 << Self::index(preg)))
    }
}

pub(super) struct Registers {
    pub machine: &'static Machine,
    roles: Vec<Role>,
    classes: Vec<Option<Class>>,
    /// By the logarithm of a width, and then by [`RegSet::index`].
    sized: [[PhysReg; RegSet::CAPACITY]; 7],
    /// Each managed register, with its bit among the target's roots.
    roots: Vec<(PReg, u128)>,
    /// The managed registers that a function need not save.
    pub volatile: RegSet,
    /// Every managed register, the volatile ones being preferred.
    pub full_environment: MachineEnv,
    pub volatile_environment: MachineEnv,
}

impl Registers {
    pub(super) fn of(arch: Arch) -> &'static Self {
        static X86_64: LazyLock<Registers> =
            LazyLock::new(|| Registers::new(Target::X86_64, &x86::MACHINE));
        static AARCH64: LazyLock<Registers> =
            LazyLock::new(|| Registers::new(Target::AARCH64, &aarch64::MACHINE));
        match arch {
            Arch::X86_64 => &X86_64,
            Arch::AArch64 => &AARCH64,
        }
    }

    fn new(target: &Target, machine: &'static Machine) -> Self {
        let mut roots = Vec::new();
        for (class, bank) in machine.banks.into_iter().zip([Bank::Int, Bank::Float]) {
            for &reg in target.class_members(class) {
                if !target.is_reserved(reg) && !machine.withheld.contains(&reg) {
                    let preg = PReg::new(target.reg_encoding(reg).into(), bank);
                    roots.push((preg, target.written_roots(reg)));
                }
            }
        }
        let scratch = machine.scratch.map_or(0, |reg| target.written_roots(reg));
        let mut sized = [[PhysReg::NONE; RegSet::CAPACITY]; 7];
        let mut roles = vec![Role::Unmanaged; target.reg_count()];
        for reg in target.regs() {
            let written = target.written_roots(reg);
            let managed = roots.iter().find(|(_, root)| root & written != 0);
            roles[reg.index()] = match (managed, target.reg_part(reg)) {
                (Some(&(preg, _)), Some(part)) => {
                    if part.offset == 0 {
                        sized[part.bytes.ilog2() as usize][RegSet::index(preg)] = reg;
                    }
                    Role::Managed(Part { preg, offset: part.offset, bytes: part.bytes })
                }
                (Some(_), None) => Role::Unsupported,
                (None, _) if written & scratch != 0 => Role::Scratch,
                (None, _) => Role::Unmanaged,
            };
        }
        let saved =
            target.callee_saved().iter().fold(0, |all, &reg| all | target.written_roots(reg));
        let all: RegSet = roots.iter().map(|root| root.0).collect();
        let volatile = roots.iter().filter(|root| root.1 & saved == 0).map(|root| root.0).collect();
        let classes = (0..target.class_count() as u16).map(RegClass);
        Self {
            machine,
            classes: classes.map(|class| describe_class(target, class, &roles, all)).collect(),
            roles,
            sized,
            roots,
            volatile,
            full_environment: environment(volatile, all.without(volatile)),
            volatile_environment: environment(volatile, RegSet::default()),
        }
    }

    #[inline]
    pub(super) fn role(&self, reg: PhysReg) -> Role {
        self.roles[reg.index()]
    }

    /// What is known of a class, if its registers can be allocated.
    #[inline]
    pub(super) fn class(&self, class: RegClass) -> Option<&Class> {
        self.classes.get(class.index())?.as_ref()
    }

    /// The register that is the low `bytes` of `preg`.
    #[inline]
    pub(super) fn sized(&self, preg: PReg, bytes: u8) -> PhysReg {
        self.sized[bytes.trailing_zeros() as usize][RegSet::index(preg)]
    }

    /// The managed registers among a set of the target's roots.
    pub(super) fn among(&self, roots: u128) -> RegSet {
        self.roots.iter().filter(|root| root.1 & roots != 0).map(|root| root.0).collect()
    }
}

fn describe_class(target: &Target, class: RegClass, roles: &[Role], all: RegSet) -> Option<Class> {
    let parts = target.class_members(class).iter().filter_map(|reg| match roles[reg.index()] {
        Role::Managed(part) if part.offset == 0 => Some(part),
        _ => None,
    });
    let Part { preg, bytes, .. } = parts.clone().next()?;
    let (bank, members): (_, RegSet) = (preg.class(), parts.map(|part| part.preg).collect());
    let is_narrow = all.without(members).iter().any(|other| other.class() == bank);
    let value_bytes = target.class_spill_bytes(class).min(bytes.into()) as u8;
    Some(Class { bank, bytes, value_bytes, is_narrow, members })
}

fn environment(preferred: RegSet, others: RegSet) -> MachineEnv {
    let by_bank = |set: RegSet| {
        [Bank::Int, Bank::Float, Bank::Vector]
            .map(|bank| set.iter().filter(|preg| preg.class() == bank).collect::<PRegSet>())
    };
    MachineEnv {
        preferred_regs_by_class: by_bank(preferred),
        non_preferred_regs_by_class: by_bank(others),
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}
