//! One view of the three instructions that assign to a variable.

use std::ops::Range;

use super::{Expression, Node};
use crate::ir::{Function, Inst, Operand};
use crate::target::{Opcode, PhysReg};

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
    #[inline(always)]
    pub fn debug_value(&self, inst: Inst) -> Option<DebugValue> {
        let operands = self.operand_list(inst);
        let (first, values) = match self.opcode(inst) {
            Opcode::DBG_VALUE => (2, 0..1),
            Opcode::DBG_VALUE_LIST | Opcode::DBG_INSTR_REF => (0, 2..operands.len()),
            _ => return None,
        };
        let (variable, expression) = operands.description(first)?;
        let is_variadic = first == 0;
        let is_indirect = !is_variadic
            && operands.imm(1).is_some()
            && matches!(operands.get(0), Some(Operand::Reg(_) | Operand::Frame(_)));
        Some(DebugValue { variable, expression, values, is_variadic, is_indirect })
    }

    /// The value, variable and expression of a direct `DBG_VALUE` of a physical register or `$noreg`.
    /// That is the commonest form, and this is much quicker than [`Self::debug_value`].
    #[inline(always)]
    pub fn register_debug_value(&self, inst: Inst) -> Option<(PhysReg, Node, Expression)> {
        let operands = self.operand_list(inst);
        (self.opcode(inst) == Opcode::DBG_VALUE).then(|| operands.described_register())?
    }
}
