//! Handing on what a pseudo carries: its implicit operands, its records and its values' identities.

use std::mem;

use mirecs_engine::debug::{InstNumber, ValueRef};
use mirecs_engine::ir::{Annotations, Operand, RegFlags, RegOperand, Str};
use mirecs_engine::target::{Descriptor, Opcode, OpcodeFlags, PhysReg, SubRegIndex};

use super::plan::{Definition, Heir, Succession};
use super::site::{BUNDLED, Outcome, Site};

impl Site<'_> {
    /// Fills the plan's operand buffer with a new instruction's operands, in LLVM's order: its `own`,
    /// the explicit ones among the pseudo's from `inherited` on, those that only its descriptor names,
    /// and the implicit ones among the pseudo's.
    pub(super) fn gather_operands(&mut self, real: Descriptor, own: &[Operand], inherited: usize) {
        let (function, inst) = (&*self.function, self.inst);
        let inherited = inherited..function.operand_count(inst);
        let inherited = || inherited.clone().filter_map(|index| function.operand(inst, index));
        let is_variadic = real.flags().contains(OpcodeFlags::VARIADIC);
        let as_implicit = |operand: Operand| {
            operand.as_reg().filter(|reg| !is_variadic || reg.flags.contains(RegFlags::IMPLICIT))
        };
        // A use is not the last if a loop repeats it, or if it overlaps what the expansion has begun to write.
        let is_in_loop = self.plan.splits.len() > self.first_split;
        let has_begun = self.plan.rows.len() > self.first_row;
        let is_written = |used: PhysReg| {
            let mut results = function.defs(inst).take(1).map(Operand::Reg);
            results.any(|def| {
                def.as_physical().is_some_and(|reg| function.target().overlap(reg, used))
            })
        };

        let operands = &mut self.plan.operands;
        operands.clear();
        operands.extend_from_slice(own);
        operands.extend(inherited().filter(|&operand| as_implicit(operand).is_none()));
        let mut next_declared = operands.len();
        operands.extend(inherited().filter_map(as_implicit).map(|mut operand| {
            operand.flags |= RegFlags::IMPLICIT;
            let used = Operand::Reg(operand).as_physical().filter(|_| !operand.is_def());
            if used.is_some_and(|used| is_in_loop || has_begun && is_written(used)) {
                operand.flags -= RegFlags::LAST;
            }
            Operand::Reg(RegOperand { tied_def: None, ..operand })
        }));
        let role = RegFlags::IMPLICIT | RegFlags::DEF;
        for (regs, flags) in
            [(real.implicit_defs(), role), (real.implicit_uses(), RegFlags::IMPLICIT)]
        {
            for &reg in regs {
                let mut given = operands.iter().filter_map(|operand| operand.as_reg());
                if !given.any(|given| given.reg == reg.into() && given.flags & role == flags) {
                    operands.insert(next_declared, Operand::register(reg, flags));
                    next_declared += 1;
                }
            }
        }
    }

    /// Enters the replacement that the rule has described in the plan.
    #[inline]
    pub fn finish(mut self) -> Outcome {
        if self.is_settled {
            return Ok(());
        }
        if let Some(&annotations) = self.function.annotations(self.inst) {
            self.hand_on_annotations(annotations);
        }
        if let Some(number) = self.function.number(self.inst) {
            self.hand_on_values(number)?;
        }
        if self.function.flags(self.inst).intersects(BUNDLED) {
            self.stay_in_bundle()?;
        }
        self.plan.replace(self.inst, self.first_row, self.first_split);
        Ok(())
    }

    /// The labels go around the whole expansion, and all else to the heir.
    fn hand_on_annotations(&mut self, mut annotations: Annotations) {
        let labels =
            [mem::take(&mut annotations.pre_symbol), mem::take(&mut annotations.post_symbol)];
        if self.plan.rows.len() == self.first_row {
            if labels == [Str::EMPTY; 2] {
                return;
            }
            self.emit(Opcode::KILL, &[]);
        }
        let (rows, last) = (&mut self.plan.rows[self.first_row..], self.heir);
        let last_row = rows.len() - 1;
        let heir = last.map_or(last_row, |heir| heir - self.first_row);
        *self.function.annotate(&mut rows[heir]) = annotations;
        if labels != [Str::EMPTY; 2] {
            self.function.annotate(&mut rows[0]).pre_symbol = labels[0];
            self.function.annotate(&mut rows[last_row]).post_symbol = labels[1];
        }
    }

    /// Points each value of the pseudo at the last new instruction that writes its register,
    /// or at a `DBG_PHI` if none does.
    fn hand_on_values(&mut self, number: InstNumber) -> Outcome {
        let (inst, target) = (self.inst, self.function.target());
        // Without references, a number means nothing, and only has to stay in sight.
        if !self.function.properties.uses_instr_refs {
            if let Some(definition) = self.plan.definitions.last() {
                self.function.set_number(&mut self.plan.rows[definition.row], number);
            }
            return Ok(());
        }
        let first_succession = self.plan.successions.len();
        let mut is_in_place = self.plan.rows.len() == self.first_row + 1
            && !target.flags(self.plan.latest_opcode).contains(OpcodeFlags::META);
        for operand in 0..self.operand_count() as u32 {
            let Some(mut reg) = self.defined_value(operand) else { continue };
            let heir = match (self.last_definition(reg), self.stand_in) {
                (Some((definition, subreg)), _) => {
                    is_in_place &= definition.operand == operand && subreg == SubRegIndex::NONE;
                    Heir::Operand {
                        row: definition.row as u32,
                        operand: definition.operand,
                        subreg,
                    }
                }
                (None, Some(_)) if operand > 0 => continue,
                // A `DBG_PHI` of the zero register would say that the discarded result is zero.
                (None, None) if target.is_constant(reg) => continue,
                (None, stand_in) => {
                    reg = stand_in.unwrap_or(reg);
                    is_in_place = false;
                    Heir::Phi(self.emit_phi(reg)?)
                }
            };
            self.plan.successions.push(Succession {
                inst,
                from: ValueRef { number, operand },
                heir,
            });
        }
        if is_in_place {
            self.plan.successions.truncate(first_succession);
            self.function.set_number(&mut self.plan.rows[self.first_row], number);
        }
        Ok(())
    }

    /// The register that an operand of the pseudo defines, if a reference could name it.
    #[inline]
    fn defined_value(&self, index: u32) -> Option<PhysReg> {
        let target = self.function.target();
        let operand = self.function.operand(self.inst, index as usize)?;
        let (reg, flags) = (operand.as_physical()?, operand.as_reg()?.flags);
        let is_dead_flags = || {
            flags.contains(RegFlags::IMPLICIT | RegFlags::LAST) && target.written_roots(reg) == 0
        };
        (flags.contains(RegFlags::DEF) && !is_dead_flags()).then_some(reg)
    }

    /// The operand that defines `reg` last, and the part of it that `reg` is.
    fn last_definition(&self, reg: PhysReg) -> Option<(Definition, SubRegIndex)> {
        let target = self.function.target();
        let holders = self.plan.definitions.iter().rev().filter_map(|&definition| {
            Some((definition, target.sub_reg_index_of(definition.reg, reg)?))
        });
        holders.max_by_key(|&(definition, part)| (definition.row, part == SubRegIndex::NONE))
    }

    /// Names what `reg` holds after the expansion.
    fn emit_phi(&mut self, reg: PhysReg) -> Outcome<InstNumber> {
        let number = self.function.fresh_number().map_err(|_| "no instruction number is left")?;
        let operands = [Operand::read(reg), Operand::Imm(number.0.into())];
        let row = self.function.new_row(Opcode::DBG_PHI, &operands);
        self.plan.rows.push(row.with_source_line(self.function.source_line(self.inst)));
        Ok(number)
    }
}
