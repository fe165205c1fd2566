//! A short way through instructions like one that has already passed.
//!
//! Most rules for operands depend only on the opcode and on the operands' kinds and flags, and a program has few such
//! patterns. The first instruction of a pattern meets every rule; if it passes, what can differ in the next is written
//! down. Nothing here finds fault: any doubt sends the instruction the long way.

use mirecs_engine::debug::{DebugLoc, Node};
use mirecs_engine::ir::{Function, Inst, Operand, OperandPattern, PackedOperands, Reg, RegFlags};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Arch, Opcode, OpcodeFlags, PhysReg, RegClass, SubRegIndex};
use rustc_hash::FxHashMap;

use super::debug::DebugInstructions;
use super::rules::Check;

/// Keeps a long-lived verifier small, whatever it is given.
const MOST_PATTERNS: usize = 1 << 14;

/// What is asked of one register operand.
#[derive(Clone, Copy, Default)]
pub(super) struct Slot {
    pub(super) index: u8,
    /// The operand that must be the same register, or its own index.
    twin: u8,
    /// The one register that it may be, or `$noreg` for any.
    only: PhysReg,
    pub(super) class: Option<RegClass>,
}

impl Slot {
    /// Whether a physical register, given by its number, is whole and is the one that the opcode or a tie asks for.
    #[inline(always)]
    pub(super) fn admits(self, operands: &PackedOperands) -> bool {
        let (number, sub, _) = operands.register(self.index.into());
        (sub == SubRegIndex::NONE)
            & (operands.id(self.index.into()) == operands.id(self.twin.into()))
            & ((self.only == PhysReg::NONE) | (number == self.only.0.into()))
    }
}

/// What remains to be checked in an instruction of one pattern.
#[derive(Default)]
pub(super) struct Remainder {
    /// The physical registers, then the virtual ones.
    slots: [Slot; PackedOperands::MOST],
    physical_count: u8,
    register_count: u8,
    /// A bit for each other operand that is an id.
    pub(super) ids: u8,
    pub(super) is_terminator: bool,
    /// Rules that are particular to its opcode apply.
    pub(super) has_own_rules: bool,
    /// For a debug value, the index of its variable and how many values it has.
    pub(super) assignment: Option<(u8, u8)>,
}

impl Remainder {
    /// For an instruction that has passed every rule; `None` if its like must always go the long way.
    fn of(function: &Function, inst: Inst) -> Option<Self> {
        let descriptor = function.target().descriptor(function.opcode(inst));
        let (flags, explicit) = (descriptor.flags(), descriptor.operands());
        let mut new =
            Self { is_terminator: flags.contains(OpcodeFlags::TERMINATOR), ..Self::default() };
        if let Some(value) = function.debug_value(inst) {
            new.assignment =
                Some((if value.is_variadic { 0 } else { 2 }, value.values.len() as u8));
        } else if super::debug::is_debug(function.opcode(inst)) {
            return None;
        }
        for (index, operand) in (0..).zip(function.operands(inst)) {
            let info = explicit.get(usize::from(index));
            match operand {
                Operand::Reg(register) if register.tied_def.is_none() => {
                    let is_physical =
                        |at| function.operand(inst, at).and_then(Operand::as_physical).is_some();
                    let tie = info.and_then(|info| info.tied_to()).filter(|&def| is_physical(def));
                    let (twin, class) =
                        (tie.map_or(index, |def| def as u8), info.and_then(|info| info.class()));
                    new.slots[usize::from(new.register_count)] =
                        Slot { index, twin, only: PhysReg::NONE, class };
                    new.register_count += 1;
                    if let Reg::Physical(_) = register.reg {
                        new.slots[new.physical_count.into()..new.register_count.into()]
                            .rotate_right(1);
                        new.physical_count += 1;
                    }
                }
                Operand::Reg(_) | Operand::Mask(_) | Operand::CustomMask(_) => return None,
                // Only a label may be extra.
                Operand::Symbol(_) if info.is_none() => return None,
                Operand::Imm(_) | Operand::ValueRef(_) | Operand::Opaque(_) => {}
                Operand::Metadata(_) | Operand::Expression(_) if new.assignment.is_some() => {}
                _ => new.ids |= 1 << index,
            }
        }
        for (regs, role) in [
            (descriptor.implicit_defs(), RegFlags::IMPLICIT | RegFlags::DEF),
            (descriptor.implicit_uses(), RegFlags::IMPLICIT),
        ] {
            for &reg in regs {
                let is_it = |slot: &&mut Slot| {
                    function.operand(inst, slot.index.into()).and_then(Operand::as_reg).is_some_and(
                        |it| {
                            it.reg == reg.into()
                                && it.flags & (RegFlags::IMPLICIT | RegFlags::DEF) == role
                        },
                    )
                };
                new.slots[..new.physical_count.into()].iter_mut().find(is_it)?.only = reg;
            }
        }
        Some(new)
    }

    #[inline(always)]
    pub(super) fn physical(&self) -> &[Slot] {
        &self.slots[..self.physical_count.into()]
    }

    #[inline(always)]
    pub(super) fn virtuals(&self) -> &[Slot] {
        &self.slots[self.physical_count.into()..self.register_count.into()]
    }

    /// Whether the virtual registers and their subregister indices exist, and the function may have them.
    #[inline(always)]
    pub(super) fn knows_virtuals(&self, check: &Check, operands: &PackedOperands) -> bool {
        self.virtuals().iter().all(|slot| {
            let (number, sub, _) = operands.register(slot.index.into());
            ((number as usize) < check.function.virtual_registers.len())
                & (sub.index() < check.target.sub_reg_index_count())
                & !check.function.properties.no_virtual_registers
        })
    }

    /// Whether a debug value with this variable's index and count of values is right, but for [`Self::ids`].
    #[inline(always)]
    pub(super) fn accepts_assignment(
        &self,
        check: &Check,
        debug: &DebugInstructions,
        inst: Inst,
        operands: &PackedOperands,
        (first, values): (u8, u8),
    ) -> bool {
        let (function, variable) = (check.function, Node::new(operands.id(first.into()) as usize));
        let is_known = |slot: &Slot| {
            let (number, sub, _) = operands.register(slot.index.into());
            // In a `DBG_VALUE`, operand 1 can only be `$noreg`.
            let limit = if slot.index == 1 { 1 } else { check.target.reg_count() };
            ((number as usize) < limit) & (sub == SubRegIndex::NONE)
        };
        variable.index() < function.metadata.node_count()
            && function.metadata.variable(variable).is_some()
            && debug.takes_exactly(operands.id(usize::from(first) + 1), values.into())
            && function.debug_loc(inst) != DebugLoc::NONE
            && self.physical().iter().all(is_known)
            && self.knows_virtuals(check, operands)
    }
}

/// The patterns that have passed, on one target.
#[derive(Default)]
pub(super) struct Patterns {
    arch: Option<Arch>,
    rows: FxHashMap<(Opcode, OperandPattern), u16>,
    remainders: Vec<Remainder>,
}

impl Patterns {
    pub(super) fn begin(&mut self, arch: Arch) {
        /// About as many as a source file has.
        const USUAL: usize = 400;
        if self.arch != Some(arch) {
            *self = Self { arch: Some(arch), ..Self::default() };
            self.rows.reserve(USUAL);
            self.remainders.reserve(USUAL);
        }
    }

    #[inline(always)]
    pub(super) fn find(&self, opcode: Opcode, operands: &PackedOperands) -> Option<&Remainder> {
        self.remainders.get(usize::from(*self.rows.get(&(opcode, operands.pattern()))?))
    }

    /// Writes down the pattern of an instruction that has passed every rule.
    pub(super) fn learn(&mut self, function: &Function, inst: Inst, has_own_rules: bool) {
        if let Some(operands) = function.packed_operands(inst)
            && self.remainders.len() < MOST_PATTERNS
            && let key = (function.opcode(inst), operands.pattern())
            && !self.rows.contains_key(&key)
            && let Some(remainder) = Remainder::of(function, inst)
        {
            self.rows.insert(key, self.remainders.len() as u16);
            self.remainders.push(Remainder { has_own_rules, ..remainder });
        }
    }
}
