//! The constraints of an instruction's operands.

use mirecs_engine::ir::{Inst, Operand, Reg, RegFlags, RegOperand, VirtReg};
use mirecs_engine::target::{MaskEffect, OpcodeFlags, OperandInfo, PhysReg, SubRegIndex};
use regalloc2::{OperandConstraint, OperandKind, OperandPos, PReg};

use super::{Content, Outcome, Poser, Written, byte_set};
use crate::allocate::problem::{Clobbers, Constraint, Mention, Origin, StepId};
use crate::allocate::registers::{Bank, Part, RegSet, Role};

/// regalloc2 can tie a result to one of an instruction's first so many registers.
const MOST_TIED: usize = 32;

/// An operand, and where it stands.
#[derive(Clone, Copy)]
struct Site<'a> {
    inst: Inst,
    index: usize,
    info: Option<&'a OperandInfo>,
    operand: RegOperand,
    /// The step's first constraint.
    first: usize,
}

impl Site<'_> {
    #[inline]
    fn tied_to(&self) -> Option<usize> {
        self.info.and_then(|info| info.tied_to()).or(self.operand.tied_def.map(usize::from))
    }

    #[inline]
    fn is_early(&self) -> bool {
        self.operand.flags.contains(RegFlags::EARLY_CLOBBER)
            || self.info.is_some_and(|info| info.is_early_clobber())
    }
}

impl Poser<'_> {
    /// Adds the constraints of an instruction that is a step of its own, and returns that step's `clobbers`.
    #[inline(never)]
    pub(super) fn instruction(
        &mut self,
        inst: Inst,
        infos: &[OperandInfo],
        first: usize,
    ) -> Outcome<u32> {
        let (function, mut mask) = (self.function, None);
        // In AArch64's `str x0, [x1], #8` and its like, the data may not share the base's register.
        let writes_back = infos.first().is_some_and(|def| def.is_early_clobber())
            && infos.iter().any(|info| info.tied_to() == Some(0));
        self.untied_reads = if writes_back { OperandPos::Late } else { OperandPos::Early };
        function.try_each_operand(
            inst,
            #[inline(always)]
            |index, operand| {
                match operand {
                    // Mostly the flags.
                    Operand::Reg(RegOperand {
                        reg: Reg::Physical(reg), tied_def: None, ..
                    }) if index >= infos.len()
                        && matches!(self.registers.role(reg), Role::Unmanaged) => {}
                    Operand::Reg(operand) => {
                        self.register(Site {
                            inst,
                            index,
                            info: infos.get(index),
                            operand,
                            first,
                        })?;
                    }
                    Operand::Mask(named) => mask = Some(self.target.mask_effect(named)),
                    Operand::CustomMask(custom) => {
                        mask = Some(self.target.custom_mask_effect(&function.custom_masks[custom]));
                    }
                    Operand::Block(_) => return self.refuse(inst, "taking the address of a block"),
                    _ => {}
                }
                Ok(())
            },
        )?;
        let clobbers = mask.map_or(0, |mask| self.clobber(mask));
        if !self.scratch.written.is_empty() {
            self.define_written(inst);
        }
        self.close_step();
        Ok(clobbers)
    }

    /// Adds a terminator's constraints to the step that ends its block. Nothing can follow it to save a result.
    pub(super) fn terminator(&mut self, inst: Inst, flags: OpcodeFlags, first: usize) -> Outcome {
        let opcode = self.function.opcode(inst);
        let target = self.target;
        let (infos, name) = (target.descriptor(opcode).operands(), || target.opcode_name(opcode));
        self.untied_reads = OperandPos::Early;
        let returns = flags.contains(OpcodeFlags::RETURN);
        if returns && (!flags.contains(OpcodeFlags::BARRIER) || flags.contains(OpcodeFlags::BRANCH))
        {
            return self.refuse(inst, format!("{}, a conditional return", name()));
        }
        self.function.try_each_operand(inst, |index, operand| {
            let Operand::Reg(operand) = operand else { return Ok(()) };
            let is_harmless = |reg| returns || matches!(self.registers.role(reg), Role::Unmanaged);
            match operand.reg {
                _ if !operand.is_def() => {
                    self.register(Site { inst, index, info: infos.get(index), operand, first })?;
                }
                Reg::Physical(reg) if is_harmless(reg) => {}
                _ => return self.refuse(inst, format!("{}, a terminator with a result", name())),
            }
            Ok(())
        })
    }

    #[inline]
    pub(super) fn close_step(&mut self) {
        if !self.scratch.fixed.is_empty() {
            self.problem.constraints.append(&mut self.scratch.fixed);
            self.problem.named.0 |= self.read.0;
            self.read = RegSet::default();
        }
    }

    #[inline(always)]
    fn register(&mut self, site: Site) -> Outcome {
        let Site { inst, operand, .. } = site;
        match operand.reg {
            Reg::Virtual(reg) if operand.is_def() => self.define(site, reg),
            Reg::Virtual(reg) => self.read_virtual(site, reg),
            Reg::Physical(reg) => match self.registers.role(reg) {
                Role::Unmanaged => self.tie_to_physical(site, reg, None),
                Role::Managed(part) => self.physical(site, reg, part),
                Role::Scratch if operand.is_def() => Ok(()),
                Role::Scratch | Role::Unsupported => {
                    self.refuse(inst, format!("the register ${}", self.target.reg_name(reg)))
                }
            },
        }
    }

    #[inline(always)]
    fn define(&mut self, site: Site, reg: VirtReg) -> Outcome {
        let class = self.class_of(site.inst, reg)?;
        if site.operand.sub != SubRegIndex::NONE {
            return self.refuse(site.inst, "defining part of a virtual register");
        }
        let origin = Origin { inst: site.inst, operand: site.index as u16, bytes: class.bytes };
        let value = self.problem.new_value(class.bank, origin);
        let place = if class.is_narrow {
            self.narrow(site.inst, site.info, site.first, class.bank)?
        } else {
            OperandConstraint::Reg
        };
        let position = if site.is_early() { OperandPos::Early } else { OperandPos::Late };
        self.constrain(site, Constraint::new(value, place, OperandKind::Def, position));
        self.name(site.inst, reg, class, value)
    }

    #[inline(always)]
    fn read_virtual(&mut self, site: Site, reg: VirtReg) -> Outcome {
        self.require_low_part(site.inst, site.operand.sub)?;
        if site.operand.flags.contains(RegFlags::UNDEF) {
            self.problem.undefined.push((site.inst, site.index));
            return self.class_of(site.inst, reg).map(drop);
        }
        let value = self.value_of(site.inst, reg)?;
        let (place, position) = match site.tied_to() {
            Some(def) => (self.tie(site, def, value.class())?, OperandPos::Early),
            None if self.has_narrow && self.class_of(site.inst, reg)?.is_narrow => {
                (self.narrow(site.inst, site.info, site.first, value.class())?, self.untied_reads)
            }
            None => (OperandConstraint::Reg, self.untied_reads),
        };
        self.constrain(site, Constraint::new(value, place, OperandKind::Use, position));
        Ok(())
    }

    #[inline(always)]
    fn constrain(&mut self, Site { inst, index, first, .. }: Site, constraint: Constraint) {
        let problem = &mut *self.problem;
        let (step, rank) =
            (StepId::new(problem.steps.len()), (problem.constraints.len() - first) as u32);
        problem.mentions.push(Mention { inst, step, operand: index as u32, rank });
        problem.constraints.push(constraint);
    }

    /// The constraint of the virtual register that operand `def` defines.
    #[inline(always)]
    fn constraint_of_def(&mut self, first: usize, def: usize) -> Option<&mut Constraint> {
        let origins = &self.problem.origins;
        self.problem.constraints[first..].iter_mut().find(|constraint| {
            constraint.kind() == OperandKind::Def
                && usize::from(origins[constraint.vreg().vreg()].operand) == def
        })
    }

    /// Makes a definition share the register of the use that comes next, and says where that use must be.
    #[inline(always)]
    fn tie(&mut self, site: Site, def: usize, bank: Bank) -> Outcome<OperandConstraint> {
        let position = self.problem.constraints.len() - site.first;
        let Some(result) = self.constraint_of_def(site.first, def) else {
            return self.refuse(site.inst, "a virtual register that is tied to a physical one");
        };
        let place = result.constraint();
        *result = match place {
            _ if result.class() != bank => return self.refuse(site.inst, "a tie between banks"),
            OperandConstraint::FixedReg(preg) => Constraint::reg_fixed_def(result.vreg(), preg),
            OperandConstraint::Reg if position < MOST_TIED => {
                Constraint::reg_reuse_def(result.vreg(), position)
            }
            _ => return self.refuse(site.inst, "a second tie to one result, or so distant a tie"),
        };
        Ok(place)
    }

    #[inline(always)]
    fn tie_to_physical(&mut self, site: Site, reg: PhysReg, preg: Option<PReg>) -> Outcome {
        site.tied_to().map_or(Ok(()), |def| self.fix_result(site.inst, site.first, def, reg, preg))
    }

    /// Puts the result in operand `def`, if it is virtual, in the physical register that it is tied to.
    #[cold]
    fn fix_result(
        &mut self,
        inst: Inst,
        first: usize,
        def: usize,
        reg: PhysReg,
        preg: Option<PReg>,
    ) -> Outcome {
        let Some(result) = self.constraint_of_def(first, def) else { return Ok(()) };
        let Some(preg) = preg.filter(|preg| preg.class() == result.class()) else {
            let name = self.target.reg_name(reg);
            return self.refuse(inst, format!("a virtual register that is tied to ${name}"));
        };
        *result = Constraint::reg_fixed_def(result.vreg(), preg);
        self.problem.named.insert(preg);
        Ok(())
    }

    /// regalloc2 knows no subclasses, so an operand that takes only some registers is given one of them.
    #[cold]
    fn narrow(
        &mut self,
        inst: Inst,
        info: Option<&OperandInfo>,
        first: usize,
        bank: Bank,
    ) -> Outcome<OperandConstraint> {
        let wanted = info.and_then(|info| info.class());
        let Some(class) = wanted
            .and_then(|it| self.registers.class(it))
            .filter(|it| it.is_narrow && it.bank == bank)
        else {
            return Ok(OperandConstraint::Reg);
        };
        let physical = self.function.operands(inst).filter_map(Operand::as_physical);
        let named = physical.filter_map(|reg| match self.registers.role(reg) {
            Role::Managed(part) => Some(part.preg),
            _ => None,
        });
        let chosen = self.problem.constraints[first..].iter();
        let chosen = chosen.filter_map(|other| match other.constraint() {
            OperandConstraint::FixedReg(preg) => Some(preg),
            _ => None,
        });
        let free = class.members.without(named.chain(chosen).collect());
        let Some(preg) = free.iter().min_by_key(|&preg| !self.registers.volatile.contains(preg))
        else {
            let name = wanted.map_or("", |class| self.target.class_name(class));
            return self.refuse(inst, format!("so many operands in {name}"));
        };
        self.problem.named.insert(preg);
        Ok(OperandConstraint::FixedReg(preg))
    }

    #[inline(always)]
    fn physical(&mut self, site: Site, reg: PhysReg, part: Part) -> Outcome {
        self.problem.has_last_marks |= site.operand.flags.contains(RegFlags::LAST);
        if site.operand.is_def() {
            let (operand, is_early) = (site.index as u16, site.is_early());
            self.scratch.written.push(Written { part, operand, is_early });
            return Ok(());
        }
        self.tie_to_physical(site, reg, Some(part.preg))?;
        if site.operand.flags.contains(RegFlags::UNDEF) {
            return Ok(());
        }
        let content = self.content(site.inst, reg, part)?;
        if !content.has_class && part.preg.class() != Bank::Int {
            self.problem.vector_bytes = self.problem.vector_bytes.max(part.bytes);
        }
        if self.read.insert(part.preg) {
            self.scratch.fixed.push(Constraint::reg_fixed_use(content.value, part.preg));
        }
        Ok(())
    }

    /// What a read of `reg` gives.
    #[inline]
    pub(super) fn content(&self, inst: Inst, reg: PhysReg, part: Part) -> Outcome<Content> {
        let content = self.scratch.contents[RegSet::index(part.preg)];
        if self.filled.contains(part.preg) && byte_set(part) & !content.bytes == 0 {
            return Ok(content);
        }
        let name = self.target.reg_name(reg);
        self.refuse(inst, format!("reading ${name} unless one instruction of the block has set it"))
    }

    /// Gives a value to each register in `written`. An instruction may write several parts of one.
    fn define_written(&mut self, inst: Inst) {
        let mut defined = RegSet::default();
        for Written { part, operand, is_early } in self.scratch.written.drain(..) {
            let content = &mut self.scratch.contents[RegSet::index(part.preg)];
            // A value has no origin in a high byte, where a reference would find the wrong bits.
            let origin =
                Origin { inst, operand, bytes: if part.offset == 0 { part.bytes } else { 0 } };
            if !defined.insert(part.preg) {
                content.bytes |= byte_set(part);
                let known = &mut self.problem.origins[content.value.vreg()];
                if known.bytes < origin.bytes {
                    *known = origin;
                }
                continue;
            }
            let value = self.problem.new_value(part.preg.class(), origin);
            *content = Content { value, bytes: byte_set(part), has_class: false };
            self.scratch.fixed.push(if is_early && !self.read.contains(part.preg) {
                Constraint::reg_fixed_def_at_start(value, part.preg)
            } else {
                Constraint::reg_fixed_def(value, part.preg)
            });
        }
        self.filled.0 |= defined.0;
        self.problem.named.0 |= defined.0;
    }

    fn clobber(&mut self, mask: MaskEffect) -> u32 {
        let (_, lost, mut clobbers) = match self.last_mask {
            Some(last) if last.0 == mask => last,
            _ => {
                let lost = self.registers.among(mask.clobbered);
                let clobbers = Clobbers {
                    lost: lost.iter().collect(),
                    truncated: self.registers.among(mask.low_only),
                    kept_bytes: mask.low_bytes,
                };
                *self.last_mask.insert((mask, lost, clobbers))
            }
        };
        self.filled = self.filled.without(lost);
        for written in &self.scratch.written {
            clobbers.lost.remove(written.part.preg);
            clobbers.truncated.remove(written.part.preg);
        }
        self.problem.clobbers.push(clobbers);
        self.problem.clobbers.len() as u32
    }
}
