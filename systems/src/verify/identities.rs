//! Instruction numbers and substitutions. A reference or substitution to a missing number is normal.
//!
//! Cycles and second targets need no rule here: a function cannot be given them.

use mirecs_engine::debug::{InstNumber, Substitution, ValueRef};
use mirecs_engine::ir::{Function, Inst, Operand, RegOperand};
use mirecs_engine::table::refill;
use mirecs_engine::target::{Opcode, OpcodeFlags};

use super::rules::{Check, Place, Rule};

#[derive(Default)]
pub(super) struct Identities {
    /// Each number above its instruction. Numbers are sparse, so these are sorted and searched.
    numbered: Vec<u64>,
    sieve: Vec<u8>,
}

fn unpack(entry: u64) -> (InstNumber, Inst) {
    (InstNumber((entry >> 32) as u32), Inst(entry as u32))
}

impl Identities {
    pub(super) fn begin(&mut self) {
        self.numbered.clear();
    }

    /// Notes the number of an instruction or a `DBG_PHI`.
    #[inline]
    pub(super) fn note(&mut self, number: InstNumber, inst: Inst) {
        self.numbered.push(u64::from(number.0) << 32 | u64::from(inst.0));
    }

    #[inline(always)]
    pub(super) fn note_instruction(&mut self, check: &mut Check, inst: Inst, number: InstNumber) {
        if check.target.flags(check.function.opcode(inst)).contains(OpcodeFlags::META) {
            check.report(Rule::NumberOnMeta, inst, move |check| {
                format!("{} makes no value, so it cannot have a number", check.opcode(inst))
            });
        } else {
            self.note(number, inst);
        }
    }

    /// Drops most of the numbers that occur once and are no substitution's destination, to spare sorting them.
    fn sift(&mut self, function: &Function) {
        const SEEN: u8 = 1;
        const WANTED: u8 = 2;
        let size = (self.numbered.len() * 4).next_power_of_two();
        let place = |number: InstNumber| number.0 as usize & (size - 1);
        refill(&mut self.sieve, size, 0);
        for &entry in &self.numbered {
            let mark = &mut self.sieve[place(unpack(entry).0)];
            *mark = WANTED.min(*mark + SEEN);
        }
        function.substitutions().iter().for_each(|row| self.sieve[place(row.to.number)] = WANTED);
        self.numbered.retain(|&entry| self.sieve[place(unpack(entry).0)] == WANTED);
    }

    pub(super) fn judge(&mut self, check: &mut Check) {
        let function = check.function;
        self.sift(function);
        self.numbered.sort_unstable();
        for sharers in self.numbered.chunk_by(|&a, &b| unpack(a).0 == unpack(b).0) {
            let (number, first) = unpack(sharers[0]);
            for (_, inst) in sharers[1..].iter().map(|&entry| unpack(entry)) {
                if [first, inst].iter().any(|&inst| function.opcode(inst) != Opcode::DBG_PHI) {
                    check.report(Rule::DuplicateNumber, inst, |check| {
                        let (opcode, block) = (check.opcode(first), function.block_of(first));
                        format!(
                            "number {} also names a {opcode} in {}",
                            number.0,
                            check.block(block)
                        )
                    });
                }
            }
        }
        if !function.substitutions().is_empty() && !function.properties.uses_instr_refs {
            let message = |_: &Check| "substitutions need 'debugInstrRef: true'";
            check.report(Rule::SubstitutionMode, Place::Function, message);
        }
        function.substitutions().iter().for_each(|row| self.check_substitution(check, row));
    }

    fn find(&self, wanted: InstNumber) -> Option<Inst> {
        let position = self.numbered.partition_point(|&entry| unpack(entry).0 < wanted);
        let (number, inst) = unpack(*self.numbered.get(position)?);
        (number == wanted).then_some(inst)
    }

    fn check_substitution(
        &self,
        check: &mut Check,
        Substitution { from, to, subreg }: Substitution,
    ) {
        let function = check.function;
        let destination = self.find(to.number);
        if subreg as usize >= check.target.sub_reg_index_count() {
            let place = destination.map_or(Place::Function, Place::Inst);
            check.report(Rule::SubstitutionSubRegister, place, |_| {
                format!("the substitution for {from} names subregister index {subreg}, which does not exist")
            });
        }
        let Some(inst) = destination else { return };
        let is_value = if function.opcode(inst) == Opcode::DBG_PHI {
            to.operand == 0
        } else {
            let operand = function.operand(inst, to.operand as usize).and_then(Operand::as_reg);
            to.operand == ValueRef::MEMORY_OPERAND || operand.is_some_and(RegOperand::is_def)
        };
        // A chain that goes on from there never looks at the instruction.
        if !is_value && function.substitutions().row_of(to).is_none() {
            check.report(Rule::SubstitutionTarget, inst, |_| {
                format!("the substitution for {from} leads to {to}, which is not a definition")
            });
        }
    }
}
