//! The successors that llc assumes for a block with no `successors:` line.

use crate::ir::{Block, Function, Inst, InstFlags, Operand};
use crate::table::Id;
use crate::target::{Opcode, OpcodeFlags};

/// The blocks that `block` names, then the next one if control can fall into it. Some may repeat.
pub(crate) fn implied_successors(function: &Function, block: Block) -> impl Iterator<Item = Block> {
    let is_bundled = |inst: Inst| function.flags(inst).contains(InstFlags::BUNDLED_WITH_PREVIOUS);
    let named = function
        .insts(block)
        .filter(move |&inst| !is_bundled(inst))
        .filter(|&inst| !matches!(function.opcode(inst), Opcode::PHI | Opcode::G_PHI))
        .flat_map(|inst| function.operands(inst))
        .filter_map(|operand| if let Operand::Block(to) = operand { Some(to) } else { None });

    let mut falls_through = block.index() + 1 < function.block_count();
    for inst in function.insts(block).rev() {
        let opcode = function.opcode(inst);
        falls_through &= !function.target().flags(opcode).contains(OpcodeFlags::BARRIER);
        let is_debug = (Opcode::DBG_VALUE..=Opcode::DBG_LABEL).contains(&opcode);
        if !is_debug && opcode != Opcode::PSEUDO_PROBE && !is_bundled(inst) {
            break;
        }
    }
    named.chain(falls_through.then(|| Block(block.0 + 1)))
}
