//! Pairs up the instructions of the two sides.

use std::mem::discriminant;

use mirecs_engine::ir::{Block, Function, Inst, Operand};

use super::code::is_debug;

/// The two sides are not the same program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    /// They are for different architectures.
    #[error("the two sides are for different targets")]
    Target,
    /// They have different numbers of blocks.
    #[error("the two sides have {0} and {1} blocks")]
    BlockCount(usize, usize),
    /// This block leads to different blocks.
    #[error("block {} has different successors on the two sides", .0.0)]
    Successors(Block),
    /// These instructions should be the same. `None` is the end of the block.
    #[error("the two sides have different code in block {}", .block.0)]
    Code {
        /// The block that holds them.
        block: Block,
        /// The one before the pass.
        before: Option<Inst>,
        /// The one after it.
        after: Option<Inst>,
    },
}

/// For each instruction of `before` but the debug ones, the same instruction in `after`.
pub fn align(before: &Function, after: &Function) -> Result<Vec<Option<Inst>>, Mismatch> {
    if before.target() != after.target() {
        return Err(Mismatch::Target);
    } else if before.block_count() != after.block_count() {
        return Err(Mismatch::BlockCount(before.block_count(), after.block_count()));
    }
    let mut counterparts = vec![None; before.inst_count()];
    for block in before.blocks() {
        let [old, new] = [before, after].map(|side| side.successors(block).iter().map(|e| e.to));
        if !old.eq(new) {
            return Err(Mismatch::Successors(block));
        }
        let [mut old, mut new] =
            [before, after].map(|side| side.insts(block).filter(|&inst| !is_debug(side, inst)));
        loop {
            match (old.next(), new.next()) {
                (None, None) => break,
                (Some(old), Some(new)) if is_same(before, old, after, new) => {
                    counterparts[old.0 as usize] = Some(new);
                }
                (before, after) => return Err(Mismatch::Code { block, before, after }),
            }
        }
    }
    Ok(counterparts)
}

fn is_same(before: &Function, old: Inst, after: &Function, new: Inst) -> bool {
    let is_same_operand = |pair| match pair {
        (Operand::Reg(a), Operand::Reg(b)) => a.reg == b.reg && a.is_def() == b.is_def(),
        (a @ (Operand::Imm(_) | Operand::Block(_) | Operand::Mask(_)), b) => a == b,
        // Each side numbers the rest for itself, and none of them moves a value.
        (a, b) => discriminant(&a) == discriminant(&b),
    };
    before.opcode(old) == after.opcode(new)
        && before.operand_count(old) == after.operand_count(new)
        && before.operands(old).zip(after.operands(new)).all(is_same_operand)
}
