//! Physical registers: each use reads something live, and live-in lists make sense.
//!
//! A register counts as live when any part of it is, since LLVM's passes copy and save whole
//! registers of which only a part matters.

use std::cell::LazyCell;
use std::hint::select_unpredictable;

use mirecs_engine::ir::{
    Block, Function, Inst, InstFlags, LiveIn, ObjectKind, Operand, Reg, RegFlags,
};
use mirecs_engine::table::Id;
use mirecs_engine::target::{PhysReg, RegPlace, RegisterSet, Target};

use super::mentions::{Mention, Mentions};
use super::rules::{Check, Rule};
use super::{Known, operands};
use crate::window::BlockCursor;

/// The status registers that a block lists as live-in, and those that are live where it ends.
#[derive(Clone, Copy)]
struct Status {
    needed: u64,
    provided: u64,
}

/// What an operand does to its register. Each is all ones or 0.
#[derive(Clone, Copy)]
struct Effect {
    ends: u64,
    defines: u64,
    reads_nothing: u64,
    renames: u64,
}

impl Effect {
    const fn of(flags: RegFlags) -> Self {
        const fn ones(condition: bool) -> u64 {
            if condition { u64::MAX } else { 0 }
        }
        let (is_def, is_last) = (flags.contains(RegFlags::DEF), flags.contains(RegFlags::LAST));
        let reads = !is_def && !flags.intersects(RegFlags::UNDEF.union(RegFlags::INTERNAL));
        Self {
            ends: ones(is_last && (reads || is_def)),
            defines: ones(is_def && !is_last),
            reads_nothing: ones(!reads),
            renames: ones(flags.contains(RegFlags::RENAMABLE)),
        }
    }

    const BY_FLAGS: [Self; 256] = {
        let (mut effects, mut bits) = ([Self::of(RegFlags::empty()); 256], 0);
        while bits < effects.len() {
            effects[bits] = Self::of(RegFlags::from_bits_retain(bits as u8));
            bits += 1;
        }
        effects
    };
}

/// The live registers. Each word remembers what it held before the step that last changed it,
/// so a step's operands can come in any order.
#[derive(Default)]
struct Live {
    now: RegisterSet,
    steps: RegisterSet,
    before: RegisterSet,
    /// What that step has defined, and so cannot also end.
    defined: RegisterSet,
}

impl Live {
    /// Changes one word, and returns what it held before `step`.
    #[inline(always)]
    fn change(&mut self, word: usize, step: u32, ended: u64, defined: u64) -> u64 {
        let (now, is_same_step) = (self.now[word], self.steps[word] == step.into());
        let before = select_unpredictable(is_same_step, self.before[word], now);
        let defined = select_unpredictable(is_same_step, self.defined[word], 0) | defined;
        (self.steps[word], self.before[word], self.defined[word]) = (step.into(), before, defined);
        self.now[word] = now & !ended | defined;
        before
    }
}

#[derive(Default)]
pub(super) struct Liveness {
    blocks: BlockCursor,
    live: Live,
    /// Callee-saved registers that the function does not save, and so never changes.
    untouched: RegisterSet,
    /// The roles of the registers that are marked renamable, and so are not reserved.
    allocated: u8,
    /// Uses of what is not live. Most are of a register that turns out to be reserved.
    suspects: Vec<(Inst, PhysReg)>,
    status: Vec<Status>,
}

impl Liveness {
    pub(super) fn begin(&mut self, function: &Function) {
        let target = function.target();
        (self.blocks, self.live.steps, self.untouched, self.allocated) = Default::default();
        self.suspects.clear();
        self.status.clear();
        let mut saved = RegisterSet::default();
        for reg in function.frame.objects.iter().filter_map(|object| object.saves) {
            insert(target, &mut saved, reg);
        }
        if saved != RegisterSet::default() {
            for &reg in function.triple.callee_saved() {
                if target.pieces(reg).all(|(word, bits)| saved[word] & bits == 0) {
                    insert(target, &mut self.untouched, reg);
                }
            }
        }
    }

    /// Leaves the current block and enters the next. Says whether there is one.
    #[inline(never)]
    fn advance(&mut self, function: &Function) -> Known<bool> {
        if let Some(left) = self.status.last_mut() {
            left.provided = self.live.now[0];
        }
        let Some(block) = self.blocks.advance(function) else { return Some(false) };
        self.enter(function, block).map(|()| true)
    }

    #[inline(always)]
    fn enter(&mut self, function: &Function, block: Block) -> Known {
        let (target, places) = (function.target(), function.target().places());
        self.live.now = self.untouched;
        for &LiveIn { reg, .. } in function.block_live_ins(block) {
            let place = places.get(reg.index())?;
            self.live.now[place.word()] |= place.with_parts;
            if place.is_scattered() {
                std::hint::cold_path();
                (reg.index() < target.reg_count())
                    .then(|| insert(target, &mut self.live.now, reg))?;
            }
        }
        let status_bits = (1 << target.status_regs().len()) - 1;
        self.status.push(Status { needed: self.live.now[0] & status_bits, provided: 0 });
        Some(())
    }

    /// Goes through the blocks after the last mention.
    pub(super) fn finish(&mut self, function: &Function) -> Known {
        while self.advance(function)? {}
        Some(())
    }

    /// Checks the window's physical registers against their demands, and follows their lives.
    #[inline(never)]
    pub(super) fn follow(&mut self, check: &mut Check, mentions: &Mentions) -> Known {
        let function = check.function;
        let (columns, demands) = (function.columns(), &*mentions.demands);
        let places = check.target.places();
        for &mention in mentions.physical.items() {
            let step = mentions.steps[mention.lane()];
            while step > self.blocks.end {
                self.advance(function)?;
            }
            let operand = columns.row(mention.row());
            let effect = &Effect::BY_FLAGS[usize::from(operand.flags.bits())];
            let number = operand.whole_register();
            if !demands[mention.demand()].is_met_by(number)
                || places[number].roles & effect.renames as u8 >= RegPlace::RESERVED
            {
                self.follow_closely(check, mentions, mention)?;
                continue;
            }
            let (place, bits) = (&places[number], places[number].with_parts);
            self.allocated |= place.roles & effect.renames as u8;
            let before =
                self.live.change(place.word(), step, bits & effect.ends, bits & effect.defines);
            if before & bits | effect.reads_nothing | u64::from(place.is_always_live()) == 0 {
                self.suspect(mentions, mention, PhysReg(number as u16));
            }
        }
        Some(())
    }

    #[cold]
    #[inline(never)]
    fn suspect(&mut self, mentions: &Mentions, mention: Mention, reg: PhysReg) {
        self.suspects.push((mentions.window.inst(mention.lane()), reg));
    }

    /// Does the same for a mask, a tuple, or a register that is not plainly right.
    #[cold]
    #[inline(never)]
    fn follow_closely(
        &mut self,
        check: &mut Check,
        mentions: &Mentions,
        mention: Mention,
    ) -> Known {
        let (function, step) = (check.function, mentions.steps[mention.lane()]);
        let (inst, index, terms) = mentions.unpack(function, mention);
        check.limits.admit(function.columns().row(mention.row())).then_some(())?;
        let operand = function.operand(inst, index).expect("the pattern has an operand there");
        let Some((register, reg)) = operand.as_reg().zip(operand.as_physical()) else {
            self.apply_mask(function, operand, step);
            return Some(());
        };
        check.has_register(register).then_some(())?;
        if let Some(implied) = terms.implied {
            operands::check_implicit(check, inst, implied, register.is_def());
        }
        if reg == PhysReg::NONE {
            return Some(());
        }
        operands::check_physical(check, inst, index, reg, register, terms.class);
        let target = function.target();
        let (place, effect) = (target.places()[reg.index()], Effect::of(register.flags));
        let renamed = place.roles & effect.renames as u8;
        self.allocated |= renamed;
        if renamed & RegPlace::RESERVED != 0 {
            check.report(Rule::OperandFlags, inst, move |check| {
                format!("{} is reserved, so it cannot be renamable", check.reg(reg))
            });
        }
        let mut live = effect.reads_nothing | u64::from(place.is_always_live());
        for (word, bits) in target.pieces(reg) {
            live |= bits & self.live.change(word, step, bits & effect.ends, bits & effect.defines);
        }
        if live == 0 {
            self.suspects.push((inst, reg));
        }
        Some(())
    }

    fn apply_mask(&mut self, function: &Function, mask: Operand, step: u32) {
        let target = function.target();
        let destroyed = match mask {
            Operand::Mask(mask) => target.destroyed_by(mask),
            Operand::CustomMask(mask) => &target.destroyed_by_custom(&function.custom_masks[mask]),
            _ => unreachable!("the pattern has a physical register or a mask there"),
        };
        for (word, &destroyed) in destroyed.iter().enumerate() {
            if self.live.now[word] & destroyed != 0 {
                self.live.change(word, step, destroyed, 0);
            }
        }
    }

    pub(super) fn judge(&self, check: &mut Check) {
        let function = check.function;
        if !function.properties.tracks_liveness {
            return;
        }
        let target = function.target();
        // MIR does not say which registers a function reserves, so its code must.
        let has_frame_pointer = LazyCell::new(|| may_have_frame_pointer(function));
        let has_base_pointer = LazyCell::new(|| may_have_base_pointer(function));
        let is_reserved = |reg: PhysReg| match target.places()[reg.index()].roles
            & !(self.allocated | RegPlace::RESERVED)
        {
            RegPlace::FRAME_POINTER if *has_frame_pointer => true,
            RegPlace::BASE_POINTER if *has_base_pointer => true,
            RegPlace::PLATFORM => true,
            _ => function.triple.is_reserved(reg),
        };
        for &(inst, reg) in &self.suspects {
            if !is_reserved(reg) && !has_wider_operand(function, inst, reg) {
                check.report(Rule::UndefinedPhysical, inst, |check| {
                    format!("{} is used, but is not live here", check.reg(reg))
                });
            }
        }
        if !function.properties.no_phis {
            check_inner_live_ins(check, |reg| {
                target.places()[reg.index()].is_allocatable() && !is_reserved(reg)
            });
        }
        self.check_status_registers(check);
    }

    /// Only these are checked along edges: LLVM lists other live-ins whose values are undefined.
    fn check_status_registers(&self, check: &mut Check) {
        let function = check.function;
        if self.status.iter().all(|status| status.needed == 0) {
            return;
        }
        for (block, from) in function.blocks().zip(&self.status) {
            for edge in function.successors(block) {
                let missing = self.status[edge.to.index()].needed & !from.provided;
                if missing != 0 {
                    let reg = check.target.status_regs()[missing.trailing_zeros() as usize];
                    check.report(Rule::LiveIn, edge.to, |check| {
                        let (reg, block) = (check.reg(reg), check.block(block));
                        format!("{reg} is live-in, but is not live at the end of {block}")
                    });
                }
            }
        }
    }
}

/// Adds a register and its parts.
#[inline]
fn insert(target: &Target, set: &mut RegisterSet, reg: PhysReg) {
    target.pieces(reg).for_each(|(word, bits)| set[word] |= bits);
}

/// Before registers are allocated, values pass between blocks only in virtual ones.
fn check_inner_live_ins(check: &mut Check, is_allocatable: impl Fn(PhysReg) -> bool) {
    let function = check.function;
    for block in function.blocks().skip(1) {
        let attributes = function.attributes(block);
        if attributes.is_landing_pad || attributes.is_inline_asm_target {
            continue;
        }
        for live_in in function.block_live_ins(block).iter().filter(|it| is_allocatable(it.reg)) {
            check.report(Rule::LiveIn, block, |check| {
                let reg = check.reg(live_in.reg);
                format!("{reg} is live into an inner block of a function that may have PHIs")
            });
        }
    }
}

/// Whether an implicit operand holds all of `reg`. That operand is checked in its place.
fn has_wider_operand(function: &Function, inst: Inst, reg: PhysReg) -> bool {
    let target = function.target();
    let registers = function.operands(inst).filter_map(Operand::as_reg);
    registers.filter(|other| other.flags.contains(RegFlags::IMPLICIT)).any(|other| {
        matches!(other.reg, Reg::Physical(other) if other != reg
            && target.units(reg).iter().all(|unit| target.units(other).contains(unit)))
    })
}

fn prologue(function: &Function) -> impl Iterator<Item = Inst> {
    function.all_insts().filter(|&inst| function.flags(inst).contains(InstFlags::FRAME_SETUP))
}

fn prologue_sets(function: &Function, reg: PhysReg) -> bool {
    prologue(function).any(|inst| function.defs(inst).any(|def| def.reg == reg.into()))
}

fn may_have_frame_pointer(function: &Function) -> bool {
    prologue(function).next().is_none()
        || prologue_sets(function, function.target().frame_pointer())
}

fn may_have_base_pointer(function: &Function) -> bool {
    function.frame.objects.iter().any(|object| object.kind == ObjectKind::VariableSized)
        || prologue_sets(function, function.target().base_pointer())
}
