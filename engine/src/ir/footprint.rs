//! How much memory a function's tables hold.

use super::Function;
use crate::table::{Footprint, Measured};

impl Function {
    /// The rows and heap bytes of each of its tables, by name. The module's metadata is not counted.
    pub fn table_sizes(&self) -> [(&'static str, Footprint); 15] {
        let Self { insts, extras, blocks, frame, kept, .. } = self;
        let tables = self.jump_tables.iter().map(|table| table.blocks.footprint());
        let handles = Footprint::of::<[u32; 2]>(self.handles.len(), self.handles.capacity());
        [
            (
                "instructions",
                insts
                    .opcode
                    .footprint()
                    .with(&insts.operand_count)
                    .with(&insts.first_operand)
                    .with(&insts.flags)
                    .with(&insts.location)
                    .with(&insts.source_line)
                    .with(&insts.extra),
            ),
            ("operands", self.operands.footprint()),
            ("extras", extras.number.footprint().with(&extras.memory).with(&extras.annotations)),
            (
                "annotations",
                self.annotations
                    .footprint()
                    .with(&self.argument_registers)
                    .with(&self.prefetch_targets)
                    .plus(handles),
            ),
            (
                "blocks",
                blocks
                    .insts
                    .footprint()
                    .with(&blocks.successors)
                    .with(&blocks.live_ins)
                    .with(&blocks.attributes)
                    .with(&blocks.source_line),
            ),
            ("edges", tables.fold(self.edges.footprint().with(&self.jump_tables), Footprint::plus)),
            ("live-ins", self.block_live_ins.footprint().with(&self.live_ins)),
            ("virtual registers", self.virtual_registers.footprint().with(&kept.register_order)),
            (
                "frame",
                frame
                    .objects
                    .footprint()
                    .with(&frame.variables)
                    .with(&frame.save_points)
                    .with(&frame.restore_points),
            ),
            ("memory operands", self.memory_lists.footprint()),
            ("expressions", self.expressions.footprint()),
            ("locations", self.inline_locations.footprint()),
            ("substitutions", self.substitutions.footprint()),
            (
                "constants",
                self.symbols
                    .footprint()
                    .with(&self.literals)
                    .with(&self.cfi)
                    .with(&self.custom_masks)
                    .with(&self.constants),
            ),
            (
                "text",
                self.strings
                    .footprint()
                    .with(&kept.keys)
                    .with(&kept.frame_keys)
                    .with(&kept.point_registers[0])
                    .with(&kept.point_registers[1]),
            ),
        ]
    }
}
