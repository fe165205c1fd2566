//! The parts of a function's MIR text that no pass uses, kept for the printer.

use super::{Str, VirtReg};

#[derive(Clone, Debug, Default)]
pub(crate) struct KeptText {
    /// Top-level entries, as whole lines of YAML.
    pub keys: String,
    /// Entries of `frameInfo`, as whole lines of YAML.
    pub frame_keys: String,
    /// The first virtual registers in the order to declare them in; empty for the order of number.
    pub register_order: Vec<VirtReg>,
    /// The `kind` of `jumpTable`.
    pub jump_table_kind: Str,
    /// The `registers` of each save point, and of each restore point.
    pub point_registers: [Vec<Str>; 2],
}

impl KeptText {
    pub(super) fn clear(&mut self) {
        self.keys.clear();
        self.frame_keys.clear();
        self.register_order.clear();
        self.jump_table_kind = Str::EMPTY;
        self.point_registers.iter_mut().for_each(Vec::clear);
    }
}
