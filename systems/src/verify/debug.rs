//! Debug instructions: their operands, and that these agree with their expressions.

use mirecs_engine::debug::{DebugLoc, Expression, InstNumber, Op, dw};
use mirecs_engine::ir::{Function, Inst, Operand, Reg, RegFlags};
use mirecs_engine::table::{Id, ids_in};
use mirecs_engine::target::{Opcode, PhysReg, SubRegIndex};

use super::identities::Identities;
use super::rules::{Check, Rule};
use super::{ids, virtuals};

#[inline(always)]
pub(super) fn is_debug(opcode: Opcode) -> bool {
    matches!(
        opcode,
        Opcode::DBG_VALUE | Opcode::DBG_VALUE_LIST | Opcode::DBG_INSTR_REF | Opcode::DBG_PHI
    )
}

#[inline(always)]
fn is_no_reg(operand: Operand) -> bool {
    operand.as_physical() == Some(PhysReg::NONE)
}

/// What an expression asks of an instruction.
#[derive(Clone, Copy)]
struct Demand {
    /// One more than its highest `DW_OP_LLVM_arg`, or 0.
    values: u32,
    /// A fragment stands elsewhere than at its end.
    is_malformed: bool,
}

impl Demand {
    fn of(ops: &[Op]) -> Self {
        let arguments = ops.iter().filter(|op| op.code == dw::LLVM_ARG);
        let values = arguments.map(|op| op.args[0].saturating_add(1)).max().unwrap_or(0);
        Self {
            values: values.try_into().unwrap_or(u32::MAX),
            is_malformed: ops.iter().rev().skip(1).any(|op| op.code == dw::LLVM_FRAGMENT),
        }
    }
}

#[derive(Default)]
pub(super) struct DebugInstructions {
    /// By [`Expression`].
    demands: Vec<Demand>,
}

impl DebugInstructions {
    pub(super) fn begin(&mut self, function: &Function) {
        let expressions = ids_in::<Expression>(0..function.expressions.id_count());
        self.demands.clear();
        self.demands.extend(expressions.map(|id| Demand::of(&function.expressions[id])));
    }

    /// Whether the expression with this id exists, is well formed and takes just so many values.
    #[inline(always)]
    pub(super) fn takes_exactly(&self, expression: u32, values: u32) -> bool {
        let demand = self.demands.get(expression as usize);
        demand.is_some_and(|demand| !demand.is_malformed && demand.values.max(1) == values)
    }

    pub(super) fn check(&self, check: &mut Check, inst: Inst, identities: &mut Identities) {
        let function = check.function;
        let opcode = function.opcode(inst);
        if opcode == Opcode::DBG_PHI {
            return check_phi(check, inst, identities);
        }
        let Some(assignment) = function.debug_value(inst) else { return report_form(check, inst) };
        let is_known = assignment.variable.index() < function.metadata.node_count();
        let Some(&demand) = self.demands.get(assignment.expression.index()).filter(|_| is_known)
        else {
            return report_form(check, inst);
        };
        let is_offset = |operand: Operand| operand.as_imm().is_some() || is_no_reg(operand);
        let has_right_form = assignment.is_variadic
            || function.operand_count(inst) == 4
                && function.operand(inst, 1).is_some_and(is_offset);
        if !has_right_form || function.metadata.variable(assignment.variable).is_none() {
            return report_form(check, inst);
        }
        for index in assignment.values.clone() {
            check_value(check, inst, index, opcode == Opcode::DBG_INSTR_REF);
        }
        // Without any `DW_OP_LLVM_arg`, an expression takes one value.
        if demand.is_malformed || demand.values.max(1) as usize != assignment.values.len() {
            check_disagreement(check, inst, demand, assignment.values.len());
        }
        if function.debug_loc(inst) == DebugLoc::NONE {
            check.report(Rule::DebugLocation, inst, |_| "a debug value needs a debug-location");
        }
    }
}

#[inline(always)]
fn check_value(check: &mut Check, inst: Inst, index: usize, allows_reference: bool) {
    let Some(value) = check.function.operand(inst, index) else { return };
    if !ids::check_operand(check, inst, index, value) {
        return;
    }
    let is_value = match value {
        Operand::Reg(register) => {
            let is_virtual = matches!(register.reg, Reg::Virtual(_));
            if is_virtual {
                virtuals::check_allowed(check, inst);
            }
            !register.flags.intersects(RegFlags::DEF | RegFlags::IMPLICIT)
                && (is_virtual || register.sub == SubRegIndex::NONE)
        }
        Operand::ValueRef(_) => allows_reference,
        Operand::Imm(_) | Operand::Literal(_) | Operand::Frame(_) | Operand::Symbol(_) => true,
        _ => false,
    };
    if !is_value {
        check.report(Rule::DebugOperands, inst, move |check| {
            format!("operand {index} is no value that {} can take", check.opcode(inst))
        });
    }
}

#[cold]
fn check_disagreement(check: &mut Check, inst: Inst, demand: Demand, given: usize) {
    let wanted = demand.values.max(1) as usize;
    // A value that it does not name does no harm.
    let has_spare = demand.values != 0 && given > wanted;
    // When a value is lost, LLVM may leave any number of `$noreg`s.
    let values = check.function.debug_value(inst).map_or(0..0, |assignment| assignment.values);
    if demand.is_malformed {
        check.report(Rule::DebugExpression, inst, |_| "a fragment must end its expression");
    } else if !has_spare
        && !check.function.operands(inst).take(values.end).skip(values.start).any(is_no_reg)
    {
        check.report(Rule::DebugExpression, inst, |_| {
            format!("the expression takes {wanted} values, but the instruction gives {given}")
        });
    }
}

fn check_phi(check: &mut Check, inst: Inst, identities: &mut Identities) {
    let function = check.function;
    let number = function.operand(inst, 1).and_then(Operand::as_imm);
    let number = number.and_then(|number| u32::try_from(number).ok()).filter(|&number| number != 0);
    let has_place = matches!(
        (function.operand(inst, 0), function.operand(inst, 2), function.operand_count(inst)),
        (Some(Operand::Reg(_) | Operand::Frame(_)), None, _)
            | (Some(Operand::Reg(_) | Operand::Frame(_)), Some(Operand::Imm(_)), 3)
    );
    match number.filter(|_| has_place) {
        Some(number) => {
            identities.note(InstNumber(number), inst);
            check_value(check, inst, 0, false);
        }
        None => report_form(check, inst),
    }
}

#[cold]
fn report_form(check: &mut Check, inst: Inst) {
    for (index, operand) in check.function.operands(inst).enumerate() {
        ids::check_operand(check, inst, index, operand);
    }
    // Hand-written tests use debug values that name no variable, and so assign nothing.
    let names_variable = |operand| matches!(operand, Operand::Metadata(_) | Operand::Expression(_));
    if check.function.opcode(inst) != Opcode::DBG_PHI
        && !check.function.operands(inst).any(names_variable)
    {
        return;
    }
    check.report(Rule::DebugOperands, inst, |check| {
        let operands = match check.function.opcode(inst) {
            Opcode::DBG_VALUE => "a value, $noreg or an offset, a local variable and an expression",
            Opcode::DBG_PHI => "a register or stack object, a number above 0, and perhaps a size",
            _ => "a local variable, an expression and values",
        };
        format!("{} takes {operands}", check.opcode(inst))
    });
}
