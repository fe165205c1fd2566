//! A short way for what most instructions are: a result, two inputs at most, and no register to fix.
//!
//! A [`Form`] says where those stand, for each opcode and pattern of operands. Anything else, and
//! any fault, is left to the general way.

use std::ops::Range;

use mirecs_engine::ir::{Inst, InstFlags, OperandKind, OperandPattern, RegFlags, StoredOperands};
use mirecs_engine::table::{Id, refill};
use mirecs_engine::target::{Arch, Opcode, OpcodeFlags, PhysReg, Target};
use regalloc2::VReg;

use super::Poser;
use crate::allocate::problem::{Constraint, Mention, Origin, StepId, StepKind};
use crate::allocate::registers::{Bank, Role};

/// Enough for a result, a tied input, an address, a condition and the flags.
const MOST_OPERANDS: usize = 2 * OperandPattern::LANES;
const LOG_FORMS: u32 = 9;

/// Sets have a bit for each operand.
#[derive(Clone, Copy, Debug, Default)]
struct Form {
    /// Operand 0 is virtual, and is written.
    has_result: bool,
    /// The first input is tied to it.
    is_tied: bool,
    /// The virtual registers that are read.
    inputs: u16,
    physical: u16,
}

type Key = (Opcode, [OperandPattern; 2]);

/// The forms that have been met lately. `None` is for an instruction that is not plain.
#[derive(Debug, Default)]
pub(super) struct Forms {
    arch: Option<Arch>,
    rows: Vec<(Key, Option<Form>)>,
}

impl Forms {
    pub(super) fn prepare(&mut self, arch: Arch) {
        if self.arch.replace(arch) != Some(arch) {
            refill(&mut self.rows, 1 << LOG_FORMS, ((Opcode::PHI, Default::default()), None));
        }
    }
}

#[cold]
fn form_of(target: &Target, opcode: Opcode, operands: StoredOperands) -> Option<Form> {
    use OperandKind::{Frame, Imm, Physical, Symbol, Virtual, WideImm};
    let (descriptor, mut form) = (target.descriptor(opcode), Form::default());
    let special = OpcodeFlags::PRE_ISEL | OpcodeFlags::CUSTOM_INSERTER | OpcodeFlags::TERMINATOR;
    if descriptor.flags().intersects(special)
        || descriptor.operands().iter().any(|info| info.is_early_clobber())
    {
        return None;
    }
    for (index, operand) in operands.iter().enumerate() {
        let tied_to = descriptor.operands().get(index).and_then(|info| info.tied_to());
        let flags = operand.flags - RegFlags::LAST - RegFlags::RENAMABLE;
        match (operand.kind, tied_to) {
            (Virtual, None) if flags == RegFlags::DEF && index == 0 => form.has_result = true,
            (Virtual, None) if flags.is_empty() => form.inputs |= 1 << index,
            (Virtual, Some(0)) if flags.is_empty() && form.has_result && form.inputs == 0 => {
                (form.is_tied, form.inputs) = (true, 1 << index);
            }
            (Physical, None) => form.physical |= 1 << index,
            (Imm | WideImm | Frame | Symbol, _) => {}
            _ => return None,
        }
    }
    Some(form).filter(|form| form.inputs.count_ones() <= 2)
}

/// Takes the lowest member of a set.
#[inline(always)]
fn take(set: &mut u16) -> Option<usize> {
    let index = (*set != 0).then(|| set.trailing_zeros() as usize)?;
    *set &= *set - 1;
    Some(index)
}

/// The same as `value.class()`, which compiles to a jump that is hard to predict.
#[inline(always)]
fn bank_of(value: VReg) -> Bank {
    if value == VReg::new(value.vreg(), Bank::Int) { Bank::Int } else { Bank::Float }
}

impl Poser<'_> {
    /// Makes steps of the plain instructions with which `rows` begin. Returns the row of the first that is not.
    #[inline(never)]
    pub(super) fn plain_run(&mut self, mut rows: Range<usize>) -> usize {
        if self.has_narrow {
            return rows.start;
        }
        let end = rows.end;
        rows.find(|&row| self.plain(Inst::new(row)).is_none()).unwrap_or(end)
    }

    /// Changes nothing unless it succeeds.
    #[inline(always)]
    fn plain(&mut self, inst: Inst) -> Option<()> {
        let require = |condition: bool| condition.then_some(());
        let opcode = self.columns.opcodes[inst.index()];
        if opcode <= Opcode::G_PHI {
            return require(opcode == Opcode::DBG_INSTR_REF);
        }
        let bundled = InstFlags::BUNDLED_WITH_PREVIOUS | InstFlags::BUNDLED_WITH_NEXT;
        require(!self.columns.inst_flags[inst.index()].intersects(bundled))?;
        let operands = self.columns.operands(inst);
        let Form { has_result, is_tied, mut inputs, mut physical } = self.form(inst, opcode)?;
        while let Some(index) = take(&mut physical) {
            let reg = PhysReg((operands.at(index).payload >> 8) as u16);
            require(matches!(self.registers.role(reg), Role::Unmanaged))?;
        }
        // A subregister has a number that no name has.
        let name = |index| self.scratch.names.get(operands.at(index).whole_register()).copied();
        let mut next_input = || match take(&mut inputs) {
            Some(index) => {
                name(index).filter(|&it| it != VReg::invalid()).map(|it| Some((index, it)))
            }
            None => Some(None),
        };
        let (first_input, second_input) = (next_input()?, next_input()?);

        let (step, first) = (StepId::new(self.problem.steps.len()), self.problem.constraints.len());
        if has_result {
            require(name(0)? == VReg::invalid())?;
            let reg = operands.at(0).whole_register();
            let class = self.registers.class(self.function.virtual_registers[reg].class?)?;
            require(!class.is_narrow && (!is_tied || bank_of(first_input?.1) == class.bank))?;
            let value =
                self.problem.new_value(class.bank, Origin { inst, operand: 0, bytes: class.bytes });
            let (free, tied) = (Constraint::reg_def(value), Constraint::reg_reuse_def(value, 1));
            self.problem.constraints.push(if is_tied { tied } else { free });
            self.problem.mentions.push(Mention { inst, step, operand: 0, rank: 0 });
            self.scratch.names[reg] = value;
            self.note_class(class);
        }
        let problem = &mut *self.problem;
        let mut read = |(index, value): (usize, VReg)| {
            let rank = (problem.constraints.len() - first) as u32;
            problem.constraints.push(Constraint::reg_use(VReg::new(value.vreg(), bank_of(value))));
            problem.mentions.push(Mention { inst, step, operand: index as u32, rank });
        };
        if let Some(input) = first_input {
            read(input);
        }
        if let Some(input) = second_input {
            read(input);
        }
        problem.push_step(inst, StepKind::Plain, first, 0);
        Some(())
    }

    #[inline(always)]
    fn form(&mut self, inst: Inst, opcode: Opcode) -> Option<Form> {
        let rows = self.columns.rows(inst);
        let rest = match rows.len() {
            ..OperandPattern::LANES => OperandPattern::default(),
            OperandPattern::LANES..=MOST_OPERANDS => {
                self.columns.pattern(rows.start + OperandPattern::LANES..rows.end)
            }
            _ => return None,
        };
        let key = (opcode, [self.columns.pattern(rows), rest]);
        let hash =
            (key.1[0].digest() ^ u64::from(opcode.0) << 20).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let row = &mut self.scratch.forms.rows[(hash >> (64 - LOG_FORMS)) as usize];
        if row.0 != key {
            *row = (key, form_of(self.target, opcode, self.columns.operands(inst)));
        }
        row.1
    }
}
