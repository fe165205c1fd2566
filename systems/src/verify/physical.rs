//! Physical registers: each use reads something live, and live-in lists make sense.
//!
//! A register counts as live when any part of it is, since LLVM's passes copy and save whole
//! registers of which only a part matters.

use mirecs_engine::ir::{Block, Function, Inst, InstFlags, ObjectKind, Operand, RegFlags};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Arch, PhysReg};

use super::aarch64;
use super::register_set::{Layout, RegisterSet};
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
    /// What the function may reserve for itself, worked out when first needed.
    own_reserved: Option<RegisterSet>,
    status: Vec<Status>,
}

impl Default for Liveness {
    fn default() -> Self {
        let (live, ended, defined, untouched) = Default::default();
        let layout = Layout::of(Arch::X86_64);
        Self { layout, live, ended, defined, untouched, own_reserved: None, status: Vec::new() }
    }
}

impl Liveness {
    pub(super) fn begin(&mut self, function: &Function) {
        self.layout = Layout::of(function.triple.arch);
        (self.ended, self.defined, self.untouched, self.own_reserved) = Default::default();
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

    pub(super) fn enter(&mut self, check: &mut Check, block: Block) {
        let function = check.function;
        let live_ins = function.block_live_ins(block);
        self.live = self.untouched;
        live_ins.iter().for_each(|live_in| self.layout.insert(&mut self.live, live_in.reg));
        let status_bits = (1 << self.layout.status_registers.len()) - 1;
        self.status.push(Status { needed: self.live[0] & status_bits, provided: 0 });

        if function.properties.no_phis || !function.properties.tracks_liveness {
            return;
        }
        let attributes = function.attributes(block);
        if block.index() == 0 || attributes.is_landing_pad || attributes.is_inline_asm_target {
            return;
        }
        for reg in live_ins.iter().map(|live_in| live_in.reg) {
            if self.layout.place(reg).is_allocatable && !self.may_be_reserved(function, reg) {
                check.report(Rule::LiveIn, block, |check| {
                    let reg = check.reg(reg);
                    format!("{reg} is live into an inner block of a function that may have PHIs")
                });
            }
        }
    }

    pub(super) fn leave(&mut self) {
        self.status.last_mut().expect("the block was entered").provided = self.live[0];
    }

    #[inline(always)]
    pub(super) fn note(&mut self, check: &mut Check, inst: Inst, reg: PhysReg, flags: RegFlags) {
        let is_reserved = self.layout.place(reg).is_reserved;
        if is_reserved & flags.contains(RegFlags::RENAMABLE) {
            check.report(Rule::OperandFlags, inst, move |check| {
                format!("{} is reserved, so it cannot be renamable", check.reg(reg))
            });
        }
        let reads = !flags.intersects(RegFlags::DEF | RegFlags::UNDEF | RegFlags::INTERNAL);
        if reads & !is_reserved & !self.layout.holds_any_of(&self.live, reg) {
            self.check_undefined(check, inst, reg);
        }
        if flags & (RegFlags::DEF | RegFlags::LAST) == RegFlags::DEF {
            self.layout.insert(&mut self.defined, reg);
        } else if flags.contains(RegFlags::LAST) && (reads || flags.contains(RegFlags::DEF)) {
            self.layout.insert(&mut self.ended, reg);
        }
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

    #[cold]
    fn check_undefined(&mut self, check: &mut Check, inst: Inst, reg: PhysReg) {
        let (function, target) = (check.function, check.target);
        // The wider operand is checked in its turn.
        let stands_in = |operand: Operand| {
            let is_implicit =
                operand.as_reg().is_some_and(|other| other.flags.contains(RegFlags::IMPLICIT));
            let covers = |other: PhysReg| {
                other != reg
                    && check.has_reg(other)
                    && target.units(reg).iter().all(|unit| target.units(other).contains(unit))
            };
            is_implicit && operand.as_physical().is_some_and(covers)
        };
        if function.properties.tracks_liveness
            && !self.may_be_reserved(function, reg)
            && !function.operands(inst).any(stands_in)
        {
            check.report(Rule::UndefinedPhysical, inst, |check| {
                format!("{} is used, but is not live here", check.reg(reg))
            });
        }
    }

    fn may_be_reserved(&mut self, function: &Function, reg: PhysReg) -> bool {
        let own = self.own_reserved.get_or_insert_with(|| own_reserved(self.layout, function));
        function.triple.is_reserved(reg) || self.layout.holds_any_of(own, reg)
    }

    /// Only status registers are checked along edges: LLVM lists others whose values are undefined.
    pub(super) fn judge(&self, check: &mut Check) {
        let function = check.function;
        if !function.properties.tracks_liveness {
            return;
        }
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

/// The frame pointer, base pointer and platform register, unless the code shows them to be ordinary.
/// MIR does not say which a function reserves.
fn own_reserved(layout: &Layout, function: &Function) -> RegisterSet {
    let target = function.target();
    let (mut renamable, mut set_up) = Default::default();
    for inst in function.all_insts() {
        let is_prologue = function.flags(inst).contains(InstFlags::FRAME_SETUP);
        for operand in function.operands(inst) {
            let reg = operand.as_physical().filter(|reg| reg.index() < target.reg_count());
            let Some((reg, register)) = reg.zip(operand.as_reg()) else { continue };
            if register.flags.contains(RegFlags::RENAMABLE) {
                layout.insert(&mut renamable, reg);
            } else if is_prologue && register.is_def() {
                layout.insert(&mut set_up, reg);
            }
        }
    }
    let may_have_base = layout.holds_any_of(&set_up, target.base_pointer())
        || function.frame.objects.iter().any(|object| object.kind == ObjectKind::VariableSized);
    let candidates = [
        Some(target.frame_pointer()),
        may_have_base.then_some(target.base_pointer()),
        (target.arch() == Arch::AArch64).then_some(aarch64::PLATFORM_REGISTER),
    ];
    let mut reserved = RegisterSet::default();
    for reg in candidates.into_iter().flatten() {
        if !layout.holds_any_of(&renamable, reg) {
            layout.insert(&mut reserved, reg);
        }
    }
    reserved
}
