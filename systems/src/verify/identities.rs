//! Instruction numbers and substitutions. A reference or substitution to a missing number is normal.
//!
//! Cycles and second targets need no rule here: a function cannot be given them.

use mirecs_engine::debug::{InstNumber, Substitution, ValueRef};
use mirecs_engine::ir::{Function, Inst, Operand, RegOperand};
use mirecs_engine::table::{Id, Numbering};
use mirecs_engine::target::{Opcode, OpcodeFlags};

use super::rules::{Check, Place, Rule};

#[derive(Default)]
pub(super) struct Identities {
    /// The first instruction that was noted with each number.
    numbered: Numbering,
    /// Every instruction whose number another has too.
    sharers: Vec<(InstNumber, Inst)>,
}

impl Identities {
    pub(super) fn begin(&mut self, function: &Function) {
        self.numbered.clear();
        self.numbered.expect(function.inst_count());
        self.sharers.clear();
    }

    /// Notes the number of an instruction or a `DBG_PHI`.
    #[inline]
    pub(super) fn note(&mut self, number: InstNumber, inst: Inst) {
        if let Some(other) = self.numbered.get_or_insert(number.0, inst.index()) {
            self.sharers.extend([(number, Inst(other)), (number, inst)]);
        }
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

    pub(super) fn judge(&mut self, check: &mut Check) {
        let function = check.function;
        self.sharers.sort_unstable();
        self.sharers.dedup();
        for sharers in self.sharers.chunk_by(|a, b| a.0 == b.0) {
            let (number, first) = sharers[0];
            for &(_, inst) in &sharers[1..] {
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

    fn check_substitution(
        &self,
        check: &mut Check,
        Substitution { from, to, subreg }: Substitution,
    ) {
        let function = check.function;
        let destination = self.numbered.get(to.number.0).map(Inst);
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
