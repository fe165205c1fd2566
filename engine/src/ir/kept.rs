//! The parts of a function's MIR text that no pass uses, kept for the printer.

use super::Str;

#[derive(Clone, Debug, Default)]
pub(crate) struct KeptText {
    /// Top-level entries, as whole lines of YAML.
    pub keys: String,
    /// Entries of `frameInfo`, as whole lines of YAML.
    pub frame_keys: String,
    /// The `kind` of `jumpTable`.
    pub jump_table_kind: Str,
    /// The `registers` of each save point, and of each restore point.
    pub point_registers: [Vec<Str>; 2],
}

impl KeptText {
    pub(super) fn clear(&mut self) {
        self.keys.clear();
        self.frame_keys.clear();
        self.jump_table_kind = Str::EMPTY;
        self.point_registers.iter_mut().for_each(Vec::clear);
    }
}
