//! The register operands of a window, as flat lists. Each says what its place in the instruction demands of it.

use mirecs_engine::ir::{Function, Inst, RegFlags};
use mirecs_engine::table::{Id, Interner};
use mirecs_engine::target::{MOST_REGISTERS, PhysReg, RegClass, Target};

use crate::window::{Tally, Window};

/// Stands in [`Demand::is_met_by`] for the class of a generic register, which has a type instead.
pub(super) const NO_CLASS: u16 = MOST_REGISTERS as u16 - 1;

/// What is asked of an operand.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Terms {
    /// The class that its register must be in.
    pub(super) class: Option<RegClass>,
    /// The register that the opcode implies, for which it stands.
    pub(super) implied: Option<PhysReg>,
    pub(super) is_virtual: bool,
    /// It is a mask or has a `tied-def`, so that its row is not that of a plain register.
    pub(super) needs_decoding: bool,
}

/// The registers or classes that meet some [`Terms`], as a bit array.
pub(super) struct Demand([u32; MOST_REGISTERS / 32]);

impl Demand {
    fn new(target: &Target, terms: Terms) -> Self {
        let mut met_by = [0; MOST_REGISTERS / 32];
        let mut add = |bits: &[u32]| met_by[..bits.len()].copy_from_slice(bits);
        match terms.class {
            None => met_by.fill(u32::MAX),
            Some(class) if terms.is_virtual => add(target.subclass_bits(class)),
            Some(class) => add(target.member_bits(class)),
        }
        let anywhere = if terms.is_virtual { NO_CLASS } else { PhysReg::NONE.0 };
        if terms.implied.is_some() {
            met_by.fill(0);
        }
        let one = usize::from(terms.implied.map_or(anywhere, |reg| reg.0));
        met_by[one / 32] |= 1 << (one % 32);
        if terms.needs_decoding {
            met_by.fill(0);
        } else if !terms.is_virtual {
            let compact = target.compact_regs();
            met_by.iter_mut().zip(compact).for_each(|(bits, compact)| *bits &= compact);
        }
        Self(met_by)
    }

    /// Whether the whole physical register with this number, or a whole virtual one of the class with this number,
    /// is plainly right here. Any other needs a closer look.
    #[inline(always)]
    pub(super) fn is_met_by(&self, number: usize) -> bool {
        number < MOST_REGISTERS && self.0[number / 32] >> (number % 32) & 1 != 0
    }
}

/// A register operand. From the lowest bit: its row of the operand table, the row of its [`Demand`], flags that it
/// counts as having, and its instruction's lane. As one word, several are moved to an instruction at once.
#[derive(Clone, Copy, Default)]
pub(super) struct Mention(u64);

impl Mention {
    /// Moves a mention that [`Mentions::template`] made to an instruction.
    #[inline(always)]
    pub(super) fn at(self, inst: Inst, first_row: usize) -> Self {
        Self(self.0 + ((Window::lane(inst) as u64) << 58 | first_row as u64))
    }

    #[inline(always)]
    pub(super) fn row(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline(always)]
    pub(super) fn demand(self) -> usize {
        usize::from((self.0 >> 32) as u16)
    }

    #[inline(always)]
    pub(super) fn assumed_flags(self) -> RegFlags {
        RegFlags::from_bits_retain((self.0 >> 48) as u8)
    }

    #[inline(always)]
    pub(super) fn lane(self) -> usize {
        (self.0 >> 58) as usize
    }
}

pub(super) struct Mentions {
    pub(super) window: Window,
    /// By lane: see [`super::bundles::Bundles::find_steps`].
    pub(super) steps: [u32; Window::SIZE],
    /// Physical registers and masks, in layout order.
    pub(super) physical: Tally<Mention>,
    /// Virtual registers, in layout order.
    pub(super) virtuals: Tally<Mention>,
    /// For one target. It has too few classes and registers to make 2^16.
    pub(super) demands: Vec<Demand>,
    terms: Interner<TermsId, Terms>,
}

mirecs_engine::ids! {
    /// Also the row of their [`Demand`].
    struct TermsId;
}

impl Default for Mentions {
    fn default() -> Self {
        /// About as many as a source file has.
        const USUAL: usize = 64;
        let (window, physical, virtuals, terms) = Default::default();
        let demands = Vec::with_capacity(USUAL);
        Self { window, steps: [0; Window::SIZE], physical, virtuals, demands, terms }
    }
}

impl Mentions {
    /// The mention of operand `index`, were its instruction's operands the first of their table.
    pub(super) fn template(
        &mut self,
        target: &Target,
        index: usize,
        terms: Terms,
        assumed: RegFlags,
    ) -> Mention {
        let row = self.terms.intern(terms).index();
        if row == self.demands.len() {
            self.demands.push(Demand::new(target, terms));
        }
        Mention(u64::from(assumed.bits()) << 48 | (row as u64) << 32 | index as u64)
    }

    /// Makes way for another target.
    pub(super) fn forget_demands(&mut self) {
        self.demands.clear();
        self.terms.clear();
    }

    /// A mention's instruction, operand index and terms.
    pub(super) fn unpack(&self, function: &Function, mention: Mention) -> (Inst, usize, Terms) {
        let inst = self.window.inst(mention.lane());
        let index = mention.row() - function.columns().rows(inst).start;
        (inst, index, self.terms.values()[mention.demand()])
    }
}
