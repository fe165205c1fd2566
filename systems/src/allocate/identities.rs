//! Leads debug references past the copies that allocation drops, to the instructions that compute their values.

use mirecs_engine::debug::{IdentityError, InstNumber, Op, Substitution, ValueRef, dw};
use mirecs_engine::ir::{Function, Inst, Operand};
use mirecs_engine::target::{Opcode, OpcodeFlags, PhysReg, SubRegIndex};
use regalloc2::{PReg, VReg};
use smallvec::SmallVec;

use super::problem::{Alias, NO_INST, Origin, Problem};
use super::registers::Registers;

/// Overwrites `arguments` with the `DBG_PHI`s that the function must begin with.
pub(super) fn redirect(
    function: &mut Function,
    problem: &Problem,
    arguments: &mut Vec<(PhysReg, InstNumber)>,
) -> Result<(), IdentityError> {
    arguments.clear();
    let registers = Registers::of(function.triple.arch);
    for &Alias { inst, value, bytes } in &problem.aliases {
        let computes = |origin: Origin| match origin.inst {
            NO_INST => true,
            inst if function.opcode(inst) == Opcode::PHI => true,
            inst => {
                origin.bytes != 0
                    && !function.target().flags(function.opcode(inst)).contains(OpcodeFlags::META)
            }
        };
        let found = value.map(|value| (value, problem.origins[value.vreg()]));
        let found = found.filter(|&(_, origin)| computes(origin));
        let is_assignment = function.opcode(inst) == Opcode::DBG_VALUE;
        let Some((value, origin)) = found else {
            if is_assignment {
                function
                    .map_operands(inst, |index, it| if index == 0 { Operand::NO_REG } else { it });
            }
            continue;
        };
        let number = match function.number(inst) {
            Some(number) => number,
            None => refer(function, inst)?,
        };
        if origin.inst == NO_INST {
            let preg = PReg::from_index(origin.operand.into());
            arguments.push((registers.sized(preg, bytes), number));
            continue;
        }
        let from = ValueRef { number, operand: 0 };
        if function.properties.uses_instr_refs && function.substitutions().row_of(from).is_none() {
            let mut row = function.row(origin.inst);
            let to = ValueRef {
                number: function.ensure_number(&mut row)?,
                operand: origin.operand.into(),
            };
            function.set_row(origin.inst, row);
            let part = low_part(function, value, origin.bytes, bytes);
            function.substitute(Substitution::new(from, to, part))?;
        }
    }
    Ok(())
}

/// The index of the low `bytes` of a register of `whole` bytes in the bank of `value`.
fn low_part(function: &Function, value: VReg, whole: u8, bytes: u8) -> SubRegIndex {
    if bytes >= whole {
        return SubRegIndex::NONE;
    }
    let sized =
        |bytes| Registers::of(function.triple.arch).sized(PReg::new(0, value.class()), bytes);
    function.target().sub_reg_index_of(sized(whole), sized(bytes)).unwrap_or(SubRegIndex::NONE)
}

/// Turns a `DBG_VALUE` into a reference to a fresh number, which it returns.
fn refer(function: &mut Function, inst: Inst) -> Result<InstNumber, IdentityError> {
    let assignment = function.debug_value(inst).expect("posing has checked its form");
    let number = function.fresh_number()?;
    let mut ops = SmallVec::<[Op; 4]>::from_slice(&[Op::with(dw::LLVM_ARG, 0)]);
    ops.extend_from_slice(&function.expressions[assignment.expression]);
    let operands = [
        Operand::Metadata(assignment.variable),
        Operand::Expression(function.expressions.intern(&ops)),
        Operand::ValueRef(ValueRef { number, operand: 0 }),
    ];
    let row =
        function.with_operands(function.row(inst).with_opcode(Opcode::DBG_INSTR_REF), &operands);
    function.set_row(inst, row);
    function.properties.uses_instr_refs = true;
    Ok(number)
}
