//! One view of the three instructions that assign to a variable.

use std::ops::Range;

use super::{Expression, Node};
use crate::ir::{Function, Inst, Operand};
use crate::target::Opcode;

/// A `DBG_VALUE`, `DBG_VALUE_LIST` or `DBG_INSTR_REF`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DebugValue {
    /// The variable that it assigns.
    pub variable: Node,
    /// What computes the variable from the values.
    pub expression: Expression,
    /// Which of the instruction's operands are the values.
    pub values: Range<usize>,
    /// The expression names each value with `DW_OP_LLVM_arg`. Otherwise the one value is on the stack at its start.
    pub is_variadic: bool,
    /// The expression gives the variable's address.
    pub is_indirect: bool,
}

impl Function {
    /// The assignment that an instruction makes, if it is a well-formed debug value.
    #[inline]
    pub fn debug_value(&self, inst: Inst) -> Option<DebugValue> {
        let operands = self.operand_list(inst);
        let (first, values) = match self.opcode(inst) {
            Opcode::DBG_VALUE => (2, 0..1),
            Opcode::DBG_VALUE_LIST | Opcode::DBG_INSTR_REF => (0, 2..operands.len()),
            _ => return None,
        };
        let Operand::Metadata(variable) = operands.get(first)? else { return None };
        let Operand::Expression(expression) = operands.get(first + 1)? else { return None };
        let is_variadic = first == 0;
        let is_indirect = !is_variadic
            && matches!(operands.get(1), Some(Operand::Imm(_)))
            && matches!(operands.get(0), Some(Operand::Reg(_) | Operand::Frame(_)));
        Some(DebugValue { variable, expression, values, is_variadic, is_indirect })
    }
}
