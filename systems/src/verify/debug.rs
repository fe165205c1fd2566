//! Debug instructions: their operands, and that these agree with their expressions.

use std::hint::select_unpredictable;

use mirecs_engine::debug::{DebugLoc, Expression, InstNumber, Metadata, Node, Op, dw};
use mirecs_engine::ir::{
    Columns, Inst, Operand, OperandKind, Reg, RegFlags, StoredOperand, VirtReg,
};
use mirecs_engine::table::{Id, ids_in};
use mirecs_engine::target::{Opcode, PhysReg, SubRegIndex};

use super::identities::Identities;
use super::rules::{Check, Rule};
use super::{Known, virtuals};
use crate::window::{Selection, Window};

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
    /// By kind, the limit on the payload of a plain value, or on the number of a whole register. 0 for other kinds.
    value_limits: [u64; 32],
}

impl DebugInstructions {
    pub(super) fn begin(&mut self, check: &Check) {
        use OperandKind::{Frame, Imm, Literal, Physical, Symbol, Virtual, WideImm};
        let function = check.function;
        let expressions = ids_in::<Expression>(0..function.expressions.id_count());
        self.demands.clear();
        self.demands.extend(expressions.map(|id| Demand::of(&function.expressions[id])));
        for kind in [Imm, WideImm, Literal, Frame, Symbol] {
            self.value_limits[kind as usize] = check.limits.get(kind);
        }
        let virtuals = function.virtual_registers.len().min(VirtReg::LIMIT as usize) as u64;
        self.value_limits[Virtual as usize] =
            if function.properties.no_virtual_registers { 0 } else { virtuals };
        self.value_limits[Physical as usize] = check.target.reg_count() as u64;
    }

    /// Checks the window's debug instructions, and returns them.
    #[inline(never)]
    pub(super) fn check(
        &self,
        check: &mut Check,
        window: Window,
        identities: &mut Identities,
    ) -> Known<Selection> {
        let function = check.function;
        let (columns, opcodes) = (function.columns(), function.opcodes());
        let all = window.select(opcodes, is_debug);
        if all.is_empty() {
            return Some(all);
        }
        let values = window.select(opcodes, |opcode| opcode == Opcode::DBG_VALUE);
        let phis = window.select(opcodes, |opcode| opcode == Opcode::DBG_PHI);
        let usual = Usual { columns, metadata: &function.metadata, debug: self };
        for inst in values {
            if !usual.is_single(inst) {
                self.check_closely(check, inst, identities)?;
            }
        }
        for inst in all - values - phis {
            if !usual.is_list(inst) {
                self.check_closely(check, inst, identities)?;
            }
        }
        for inst in phis {
            match usual.phi_number(inst) {
                Some(number) => identities.note(number, inst),
                None => self.check_closely(check, inst, identities)?,
            }
        }
        Some(all)
    }

    #[cold]
    #[inline(never)]
    fn check_closely(&self, check: &mut Check, inst: Inst, identities: &mut Identities) -> Known {
        check.know_operands(inst)?;
        match check.function.opcode(inst) {
            Opcode::DBG_PHI => check_phi(check, inst, identities),
            _ => self.check_assignment(check, inst),
        }
        Some(())
    }

    fn check_assignment(&self, check: &mut Check, inst: Inst) {
        let function = check.function;
        let opcode = function.opcode(inst);
        let Some(assignment) = function.debug_value(inst) else { return report_form(check, inst) };
        let demand = self.demands[assignment.expression.index()];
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

/// Accepts the usual forms without a branch on any operand's kind. It finds no fault.
struct Usual<'a> {
    columns: Columns<'a>,
    metadata: &'a Metadata,
    debug: &'a DebugInstructions,
}

impl Usual<'_> {
    #[inline(always)]
    fn is_value(&self, value: StoredOperand) -> bool {
        let is_register = matches!(value.kind, OperandKind::Physical | OperandKind::Virtual);
        let number = select_unpredictable(is_register, value.whole_register(), value.payload as _);
        ((number as u64) < self.debug.value_limits[value.kind as usize])
            & !value.flags.intersects(RegFlags::DEF | RegFlags::IMPLICIT)
    }

    /// Whether there is a location, and these are a variable and an expression for so many values.
    #[inline(always)]
    fn assigns(
        &self,
        inst: Inst,
        [variable, expression]: [StoredOperand; 2],
        values: usize,
    ) -> bool {
        let node = Node(variable.payload);
        let fits =
            |demand: &Demand| !demand.is_malformed && demand.values.max(1) as usize == values;
        (variable.kind, expression.kind) == (OperandKind::Metadata, OperandKind::Expression)
            && node.index() < self.metadata.node_count()
            && self.metadata.variable(node).is_some()
            && self.debug.demands.get(expression.payload as usize).is_some_and(fits)
            && self.columns.locations[inst.index()] != DebugLoc::NONE
    }

    #[inline(always)]
    fn is_single(&self, inst: Inst) -> bool {
        let operands = self.columns.operands(inst);
        operands.count() == 4
            && self.assigns(inst, [operands.at(2), operands.at(3)], 1)
            && self.is_value(operands.at(0))
                & matches!(operands.at(1).kind, OperandKind::Imm | OperandKind::Physical)
                & (operands.at(1).payload == 0)
    }

    #[inline(always)]
    fn is_list(&self, inst: Inst) -> bool {
        let operands = self.columns.operands(inst);
        let takes_references = self.columns.opcodes[inst.index()] == Opcode::DBG_INSTR_REF;
        let is_right = |value: StoredOperand| {
            takes_references && value.kind == OperandKind::ValueRef || self.is_value(value)
        };
        operands.count() > 2
            && self.assigns(inst, [operands.at(0), operands.at(1)], operands.count() - 2)
            && (2..operands.count()).all(|index| is_right(operands.at(index)))
    }

    #[inline(always)]
    fn phi_number(&self, inst: Inst) -> Option<InstNumber> {
        let operands = Some(self.columns.operands(inst)).filter(|it| it.count() == 2)?;
        let (place, number) = (operands.at(0), operands.at(1));
        let is_usual = matches!(place.kind, OperandKind::Physical | OperandKind::Virtual)
            && self.is_value(place)
            && number.kind == OperandKind::Imm
            && number.payload as i32 > 0;
        is_usual.then_some(InstNumber(number.payload))
    }
}

fn check_value(check: &mut Check, inst: Inst, index: usize, allows_reference: bool) {
    let Some(value) = check.function.operand(inst, index) else { return };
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
