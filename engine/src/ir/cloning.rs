//! Copying a function, or one instruction within it.

use super::instruction::Row;
use super::{Annotations, Function, Inst, InstFlags, InstRow, Str};
use crate::table::Id;

impl Function {
    /// A copy under another name; [`Clone`] keeps the name. The two share only the module's metadata.
    ///
    /// Every id and handle names in the copy what corresponds to its meaning in the original, so the copy has
    /// the same instruction numbers, counter, substitutions, block ids and records.
    pub fn clone_as(&self, name: &str) -> Self {
        let mut copy = self.clone();
        copy.name = copy.strings.intern(name);
        copy
    }

    /// A copy of one instruction, to be placed in this function.
    ///
    /// It has the original's operands, memory operands, location and records. It lacks what names the original
    /// alone (its number, handle and labels), and belongs to no bundle.
    pub fn clone_instruction(&mut self, inst: Inst) -> InstRow {
        let bundled = InstFlags::BUNDLED_WITH_PREVIOUS | InstFlags::BUNDLED_WITH_NEXT;
        let flags = self.flags(inst) - bundled;
        let mut row = InstRow(Row { flags, extra: 0, ..self.row(inst).0 });
        self.set_memory(&mut row, self.memory_list(inst));
        if let Some(&original) = self.annotations(inst) {
            let (pre_symbol, post_symbol) = (Str::EMPTY, Str::EMPTY);
            let copied = Annotations { pre_symbol, post_symbol, handle: None, ..original };
            if copied != Annotations::default() {
                *self.annotate(&mut row) = copied;
            }
        }
        row
    }

    /// The indices of the operands of `row` that define a register.
    pub(crate) fn def_indices(&self, row: InstRow) -> impl Iterator<Item = u32> + '_ {
        let first = row.0.first_operand.index();
        let rows = first..first + usize::from(row.0.operand_count);
        self.operands.defs(rows).map(move |operand| (operand - first) as u32)
    }
}
