//! Copying one instruction. A whole [`Function`] is copied by [`Clone`].

use super::{Function, InstRow};
use crate::table::Id;

impl Function {
    /// The indices of the operands of `row` that define a register.
    pub(crate) fn def_indices(&self, row: InstRow) -> impl Iterator<Item = u32> + '_ {
        let first = row.0.first_operand.index();
        let rows = first..first + usize::from(row.0.operand_count);
        self.operands.defs(rows).map(move |operand| (operand - first) as u32)
    }
}
