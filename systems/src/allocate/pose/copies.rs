//! The opcodes that all targets share: copies, PHIs and debug instructions, none of which becomes a step.

use mirecs_engine::ir::{Block, Inst, Operand, Reg, RegFlags, RegOperand};
use mirecs_engine::table::Id;
use mirecs_engine::target::{Opcode, SubRegIndex};
use regalloc2::VReg;

use super::{Content, Outcome, Poser, byte_set};
use crate::allocate::problem::{Alias, NO_INST, Origin};
use crate::allocate::registers::{Bank, RegSet, Role};

impl Poser<'_> {
    /// Says whether the instruction has been dealt with. If not, it is an ordinary one.
    #[inline]
    pub(super) fn shared_opcode(&mut self, inst: Inst, block: Block) -> Outcome<bool> {
        match self.function.opcode(inst) {
            Opcode::DBG_INSTR_REF | Opcode::DBG_LABEL => {}
            Opcode::COPY => return self.copy(inst, 1),
            Opcode::PHI => self.phi(inst, block)?,
            Opcode::DBG_VALUE | Opcode::DBG_VALUE_LIST | Opcode::DBG_PHI => {
                self.debug(inst, block)?
            }
            Opcode::SUBREG_TO_REG | Opcode::INSERT_SUBREG => self.widen(inst)?,
            Opcode::KILL => return self.copy(inst, 1),
            Opcode::IMPLICIT_DEF
            | Opcode::FAKE_USE
            | Opcode::MEMBARRIER
            | Opcode::LOAD_STACK_GUARD
            | Opcode::LIFETIME_START
            | Opcode::LIFETIME_END
            | Opcode::JUMP_TABLE_DEBUG_INFO => return Ok(false),
            other => return self.refuse(inst, self.target.opcode_name(other)),
        }
        Ok(true)
    }

    /// Makes operand 0 a name for operand `source`, unless it takes an instruction to get the value there.
    fn copy(&mut self, inst: Inst, source: usize) -> Outcome<bool> {
        let operands = self.function.operand_list(inst);
        let (Some(Operand::Reg(to)), Some(Operand::Reg(from))) =
            (operands.get(0), operands.get(source))
        else {
            return Ok(false);
        };
        if !to.is_def() || to.sub != SubRegIndex::NONE || from.flags.contains(RegFlags::UNDEF) {
            return Ok(false);
        }
        let (value, has_class) = match from.reg {
            Reg::Virtual(reg) => {
                self.require_low_part(inst, from.sub)?;
                (self.value_of(inst, reg)?, true)
            }
            Reg::Physical(reg) => match self.registers.role(reg) {
                Role::Managed(part) if part.offset == 0 => {
                    let content = self.content(inst, reg, part)?;
                    (content.value, content.has_class)
                }
                Role::Managed(_) => return self.refuse(inst, "copies of a high-byte register"),
                _ => return Ok(false),
            },
        };
        let bytes = match to.reg {
            Reg::Virtual(reg) => {
                let class = self.class_of(inst, reg)?;
                if class.bank != value.class() {
                    return Ok(false);
                }
                self.name(inst, reg, class, value)?;
                class.bytes
            }
            Reg::Physical(reg) => match self.registers.role(reg) {
                Role::Managed(part) if part.offset != 0 => {
                    return self.refuse(inst, "copies to a high-byte register");
                }
                Role::Managed(part) if part.preg.class() == value.class() => {
                    self.filled.insert(part.preg);
                    self.scratch.contents[RegSet::index(part.preg)] =
                        Content { value, bytes: byte_set(part), has_class };
                    part.bytes
                }
                _ => return Ok(false),
            },
        };
        if self.function.number(inst).is_some() {
            self.problem.aliases.push(Alias { inst, value: Some(value), bytes });
        }
        Ok(true)
    }

    /// Values move and spill at their bank's full width, so a wider name for one needs no instruction.
    fn widen(&mut self, inst: Inst) -> Outcome {
        let (function, opcode) = (self.function, self.function.opcode(inst));
        let index = match function.operand(inst, 3) {
            Some(Operand::SubRegIndex(index)) => index,
            Some(Operand::Imm(index)) if (index as usize) < self.target.sub_reg_index_count() => {
                SubRegIndex(index as u8)
            }
            _ => return self.refuse(inst, "an insertion without a subregister index"),
        };
        self.require_low_part(inst, index)?;
        let rest = function.operand(inst, 1).and_then(Operand::as_reg);
        if opcode == Opcode::INSERT_SUBREG && !rest.is_some_and(|rest| self.is_undefined(rest)) {
            return self.refuse(inst, "INSERT_SUBREG into a defined value");
        }
        if !self.copy(inst, 2)? {
            let name = self.target.opcode_name(opcode);
            return self.refuse(inst, format!("{name} of an undefined or reserved register"));
        }
        Ok(())
    }

    fn is_undefined(&self, operand: RegOperand) -> bool {
        let origin = |value: VReg| self.problem.origins[value.vreg()].inst;
        let is_implicit =
            |inst| inst != NO_INST && self.function.opcode(inst) == Opcode::IMPLICIT_DEF;
        operand.flags.contains(RegFlags::UNDEF)
            || self.current_value(operand).map(origin).is_some_and(is_implicit)
    }

    fn phi(&mut self, inst: Inst, block: Block) -> Outcome {
        let function = self.function;
        let Some(Reg::Virtual(reg)) = function.defs(inst).next().map(|def| def.reg) else {
            return self.refuse(inst, "a PHI of a physical register");
        };
        let class = self.class_of(inst, reg)?;
        if self.scratch.entries[block.index()] > 1 {
            let origin = Origin { inst, operand: 0, bytes: class.bytes };
            let value = self.problem.new_value(class.bank, origin);
            self.problem.parameters.push(value);
            return self.name(inst, reg, class, value);
        }
        // The only reachable predecessor already has its node.
        let is_reached = |&input: &usize| match function.operand(inst, input + 1) {
            Some(Operand::Block(from)) => self.problem.node_of[from.index()].is_some(),
            _ => false,
        };
        match (1..function.operand_count(inst)).step_by(2).find(is_reached) {
            Some(input) if self.copy(inst, input)? => Ok(()),
            _ => self.refuse(inst, "a PHI with a missing or undefined input"),
        }
    }

    /// A debug instruction that names a register means the value which that stands for.
    fn debug(&mut self, inst: Inst, block: Block) -> Outcome {
        let function = self.function;
        let is_allocated = |operand: &RegOperand| match operand.reg {
            Reg::Virtual(_) => true,
            Reg::Physical(reg) => !matches!(self.registers.role(reg), Role::Unmanaged),
        };
        let Some(operand) = function.operands(inst).filter_map(Operand::as_reg).find(is_allocated)
        else {
            return Ok(());
        };
        let is_at_entry =
            block == Block(0) && self.problem.steps.iter().all(|it| it.inst == NO_INST);
        let is_argument = |value: VReg| {
            let origin = self.problem.origins[value.vreg()];
            matches!(operand.reg, Reg::Physical(reg) if matches!(self.registers.role(reg),
                Role::Managed(part) if origin.inst == NO_INST && part.preg.index() == origin.operand.into()))
        };
        let value = self.current_value(operand);
        let opcode = function.opcode(inst);
        if is_at_entry && opcode != Opcode::DBG_VALUE_LIST && value.is_some_and(is_argument) {
            // It stays ahead of every move.
            return Ok(());
        }
        if !function.debug_value(inst).is_some_and(|it| !it.is_variadic && !it.is_indirect) {
            let kind = if opcode == Opcode::DBG_VALUE { "an indirect" } else { "a" };
            let name = self.target.opcode_name(opcode);
            return self.refuse(inst, format!("{kind} {name} of a register: use DBG_INSTR_REF"));
        }
        self.require_low_part(inst, operand.sub)?;
        let bytes = match (operand.reg, self.target.sub_reg_size_bits(operand.sub)) {
            (_, Some(bits)) if operand.sub != SubRegIndex::NONE => (bits / 8) as u8,
            (Reg::Virtual(reg), _) if value.is_some() => self.class_of(inst, reg)?.bytes,
            (Reg::Virtual(_), _) => 0,
            (Reg::Physical(reg), _) => self.target.reg_part(reg).map_or(0, |part| part.bytes),
        };
        self.problem.aliases.push(Alias { inst, value, bytes });
        Ok(())
    }

    fn current_value(&self, operand: RegOperand) -> Option<VReg> {
        match operand.reg {
            Reg::Virtual(reg) => {
                self.scratch.names.get(reg.index()).copied().filter(|&it| it != VReg::invalid())
            }
            Reg::Physical(reg) => match self.registers.role(reg) {
                Role::Managed(part) if part.offset == 0 && self.filled.contains(part.preg) => {
                    let content = self.scratch.contents[RegSet::index(part.preg)];
                    let is_whole =
                        part.preg.class() != Bank::Int || byte_set(part) & !content.bytes == 0;
                    is_whole.then_some(content.value)
                }
                _ => None,
            },
        }
    }

    /// A part that starts at its register's first byte is the same value under a narrower name.
    #[inline]
    pub(super) fn require_low_part(&self, inst: Inst, index: SubRegIndex) -> Outcome {
        if index == SubRegIndex::NONE || self.target.sub_reg_offset_bits(index) == Some(0) {
            return Ok(());
        }
        self.refuse(inst, format!("the subregister {}", self.target.sub_reg_index_name(index)))
    }
}
