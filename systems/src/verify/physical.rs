//! Physical registers: each use reads something live, and live-in lists make sense.
//!
//! A register counts as live when any part of it is, since LLVM's passes copy and save whole
//! registers of which only a part matters.

use std::cell::LazyCell;

use mirecs_engine::ir::{
    Block, Function, Inst, InstFlags, ObjectKind, Operand, PackedOperands, Reg, RegFlags,
};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Arch, PhysReg, Target};

use super::patterns::Slot;
use super::register_set::{Layout, Place, RegisterSet, role};
use super::rules::{Check, Rule};

/// The status registers that a block lists as live-in, and those that are live where it ends.
#[derive(Clone, Copy)]
struct Status {
    needed: u64,
    provided: u64,
}

pub(super) struct Liveness {
    layout: &'static Layout,
    live: RegisterSet,
    /// What the current instruction or bundle does, once it has read its operands.
    ended: RegisterSet,
    defined: RegisterSet,
    /// Callee-saved registers that the function does not save, and so never changes.
    untouched: RegisterSet,
    /// The roles of the registers that are marked renamable, and so are not reserved.
    allocated: u8,
    /// Uses of what is not live. Most are of a register that turns out to be reserved.
    suspects: Vec<(Inst, PhysReg)>,
    status: Vec<Status>,
}

impl Default for Liveness {
    fn default() -> Self {
        let (live, ended, defined, untouched, suspects, status) = Default::default();
        let layout = Layout::of(Arch::X86_64);
        Self { layout, live, ended, defined, untouched, allocated: 0, suspects, status }
    }
}

impl Liveness {
    pub(super) fn begin(&mut self, function: &Function) {
        self.layout = Layout::of(function.triple.arch);
        (self.ended, self.defined, self.untouched, self.allocated) = Default::default();
        self.suspects.clear();
        self.status.clear();
        let mut saved = RegisterSet::default();
        for reg in function.frame.objects.iter().filter_map(|object| object.saves) {
            self.layout.insert(&mut saved, reg);
        }
        if saved != RegisterSet::default() {
            for &reg in function.triple.callee_saved() {
                if !self.layout.holds_any_of(&saved, reg) {
                    self.layout.insert(&mut self.untouched, reg);
                }
            }
        }
    }

    pub(super) fn enter(&mut self, function: &Function, block: Block) {
        self.live = self.untouched;
        for live_in in function.block_live_ins(block) {
            self.layout.insert(&mut self.live, live_in.reg);
        }
        let status_bits = (1 << self.layout.status_registers.len()) - 1;
        self.status.push(Status { needed: self.live[0] & status_bits, provided: 0 });
    }

    pub(super) fn leave(&mut self) {
        self.status.last_mut().expect("the block was entered").provided = self.live[0];
    }

    #[inline(always)]
    pub(super) fn note(&mut self, check: &mut Check, inst: Inst, reg: PhysReg, flags: RegFlags) {
        let place = self.layout.place(reg);
        let (is_reserved, is_renamable) = (place.is_reserved, flags.contains(RegFlags::RENAMABLE));
        self.allocated |= place.role * u8::from(is_renamable);
        if is_reserved & is_renamable {
            check.report(Rule::OperandFlags, inst, move |check| {
                format!("{} is reserved, so it cannot be renamable", check.reg(reg))
            });
        }
        let reads = !flags.intersects(RegFlags::DEF | RegFlags::UNDEF | RegFlags::INTERNAL);
        if reads & !is_reserved & !self.layout.holds_any_of(&self.live, reg) {
            self.suspects.push((inst, reg));
        }
        if flags & (RegFlags::DEF | RegFlags::LAST) == RegFlags::DEF {
            self.layout.insert(&mut self.defined, reg);
        } else if flags.contains(RegFlags::LAST) && (reads || flags.contains(RegFlags::DEF)) {
            self.layout.insert(&mut self.ended, reg);
        }
    }

    /// Does for a whole instruction what [`Self::note`] and [`Self::step`] do, if its registers are plainly right.
    /// Otherwise it does nothing, and says so.
    #[inline(always)]
    pub(super) fn try_step(
        &mut self,
        target: &Target,
        inst: Inst,
        slots: &[Slot],
        operands: &PackedOperands,
    ) -> bool {
        let mut changes = [(0, 0, 0); PackedOperands::MOST];
        let (mut count, mut allocated, first_suspect) = (0, 0, self.suspects.len());
        for &slot in slots {
            let (number, _, flags) = operands.register(slot.index.into());
            let (reg, is_admitted) = (PhysReg(number as u16), slot.admits(operands));
            if is_admitted && reg == PhysReg::NONE {
                continue;
            }
            let is_renamable = flags.contains(RegFlags::RENAMABLE);
            let is_right = |place: &Place| {
                is_admitted
                    & !place.is_scattered
                    & !(place.is_reserved & is_renamable)
                    & slot.class.is_none_or(|class| target.class_contains(class, reg))
            };
            let Some(place) = self.layout.find(reg).filter(is_right) else {
                self.suspects.truncate(first_suspect);
                return false;
            };
            allocated |= place.role * u8::from(is_renamable);
            let reads = !flags.intersects(RegFlags::DEF | RegFlags::UNDEF | RegFlags::INTERNAL);
            if reads & !place.is_reserved & (self.live[place.word()] & place.with_parts == 0) {
                self.suspects.push((inst, reg));
            }
            let (is_def, is_last) = (flags.contains(RegFlags::DEF), flags.contains(RegFlags::LAST));
            let parts_if = |condition| place.with_parts * u64::from(condition);
            changes[count % PackedOperands::MOST] =
                (place.word(), parts_if(is_last & (reads | is_def)), parts_if(is_def & !is_last));
            count += 1;
        }
        self.allocated |= allocated;
        let words = self.live.len();
        changes[..count].iter().for_each(|&(word, ended, _)| self.live[word % words] &= !ended);
        changes[..count].iter().for_each(|&(word, _, defined)| self.live[word % words] |= defined);
        true
    }

    #[inline(always)]
    pub(super) fn note_mask(&mut self, function: &Function, operand: Operand) {
        let destroyed = match operand {
            Operand::Mask(mask) => self.layout.destroyed_by_named(mask),
            Operand::CustomMask(mask) => &self.layout.destroyed_by(&function.custom_masks[mask]),
            _ => return,
        };
        self.ended.iter_mut().zip(destroyed).for_each(|(ended, destroyed)| *ended |= destroyed);
    }

    /// Ends an instruction or a bundle.
    #[inline(always)]
    pub(super) fn step(&mut self) {
        for ((live, ended), defined) in self.live.iter_mut().zip(self.ended).zip(self.defined) {
            *live = *live & !ended | defined;
        }
        (self.ended, self.defined) = Default::default();
    }

    pub(super) fn judge(&self, check: &mut Check) {
        let function = check.function;
        if !function.properties.tracks_liveness {
            return;
        }
        // MIR does not say which registers a function reserves, so its code must.
        let has_frame_pointer = LazyCell::new(|| may_have_frame_pointer(function));
        let has_base_pointer = LazyCell::new(|| may_have_base_pointer(function));
        let is_reserved = |reg: PhysReg| match self.layout.place(reg).role & !self.allocated {
            role::FRAME_POINTER if *has_frame_pointer => true,
            role::BASE_POINTER if *has_base_pointer => true,
            role::PLATFORM => true,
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
                self.layout.place(reg).is_allocatable && !is_reserved(reg)
            });
        }
        self.check_status_registers(check);
    }

    /// Only these are checked along edges: LLVM lists other live-ins whose values are undefined.
    fn check_status_registers(&self, check: &mut Check) {
        let function = check.function;
        for (block, from) in function.blocks().zip(&self.status) {
            for edge in function.successors(block) {
                let missing = self.status[edge.to.index()].needed & !from.provided;
                if missing != 0 {
                    let reg = self.layout.status_registers[missing.trailing_zeros() as usize];
                    check.report(Rule::LiveIn, edge.to, |check| {
                        let (reg, block) = (check.reg(reg), check.block(block));
                        format!("{reg} is live-in, but is not live at the end of {block}")
                    });
                }
            }
        }
    }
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
