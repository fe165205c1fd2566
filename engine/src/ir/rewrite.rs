//! Editing by streaming rows into a new table, so that no edit shifts a column.

use std::mem;
use std::ops::Range;

use super::block::{BlockRow, BlockRowVec};
use super::instruction::RowVec;
use super::{Block, Function, Inst, InstRow, Referent, Symbol};
use crate::table::{Id, Span, ids_in, push_if};

/// Few enough to stay in the first-level cache.
const STAGED_ROWS: usize = 256;
/// A run this long is quicker to copy column by column.
const LONG_RUN: usize = 16;

/// A function's next layout. Begin every block once, in the new order, give each its instructions,
/// then call [`Function::apply`]. Until then the function reads as it did.
///
/// Applying leaves the rewrite empty and holding the old table's memory, ready for reuse.
#[derive(Debug, Default)]
pub struct Rewrite {
    pub(super) insts: RowVec,
    /// The latest rows. Filling one column at a time from these is quicker than pushing to each in turn.
    staged: Vec<InstRow>,
    /// Each block, with its first new row.
    pub(super) blocks: Vec<(Block, u32)>,
}

impl Rewrite {
    /// Makes room for `count` more instructions.
    pub fn reserve(&mut self, count: usize) {
        if self.insts.opcode.is_empty() && self.insts.opcode.capacity() < count {
            // Growing would copy the rows of the last function.
            self.insts = RowVec::with_capacity(count.max(2 * self.insts.opcode.capacity()));
        }
        self.insts.reserve(count);
    }

    /// Puts `block` next in the layout. Instructions go to it until the next call.
    #[inline]
    pub fn begin(&mut self, block: Block) {
        self.begin_after(block, 0);
    }

    /// As [`Self::begin`], but the next `count` instructions still go to the blocks before,
    /// so that one [`Self::keep`] can span many blocks.
    #[inline]
    pub fn begin_after(&mut self, block: Block, count: usize) {
        self.blocks.push((block, (self.insts.opcode.len() + self.staged.len() + count) as u32));
    }

    /// Keeps a run of the function's instructions as they are.
    #[inline]
    pub fn keep(&mut self, function: &Function, rows: Range<usize>) {
        if rows.len() < LONG_RUN {
            self.staged.extend(ids_in(rows).map(|inst| function.row(inst)));
            return self.flush_if_full();
        }
        if !self.staged.is_empty() {
            self.flush();
        }
        let (new, old) = (&mut self.insts, &function.insts);
        new.opcode.extend_from_slice(&old.opcode[rows.clone()]);
        new.operand_count.extend_from_slice(&old.operand_count[rows.clone()]);
        new.first_operand.extend_from_slice(&old.first_operand[rows.clone()]);
        new.flags.extend_from_slice(&old.flags[rows.clone()]);
        new.location.extend_from_slice(&old.location[rows.clone()]);
        new.source_line.extend_from_slice(&old.source_line[rows.clone()]);
        new.extra.extend_from_slice(&old.extra[rows]);
    }

    /// Keeps a run of the function's instructions, but for those that are marked in `left_out`.
    #[inline]
    pub fn keep_except(&mut self, function: &Function, rows: Range<usize>, left_out: &[bool]) {
        for inst in ids_in::<Inst>(rows) {
            push_if(&mut self.staged, function.row(inst), !left_out[inst.index()]);
        }
        self.flush_if_full();
    }

    /// Adds one instruction.
    #[inline]
    pub fn place(&mut self, row: InstRow) {
        self.staged.push(row);
        self.flush_if_full();
    }

    /// Adds instructions.
    #[inline]
    pub fn place_all(&mut self, rows: &[InstRow]) {
        self.staged.extend_from_slice(rows);
        self.flush_if_full();
    }

    #[inline]
    fn flush_if_full(&mut self) {
        if self.staged.len() >= STAGED_ROWS {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let (new, rows) = (&mut self.insts, self.staged.iter().map(|row| &row.0));
        new.opcode.extend(rows.clone().map(|row| row.opcode));
        new.operand_count.extend(rows.clone().map(|row| row.operand_count));
        new.first_operand.extend(rows.clone().map(|row| row.first_operand));
        new.flags.extend(rows.clone().map(|row| row.flags));
        new.location.extend(rows.clone().map(|row| row.location));
        new.source_line.extend(rows.clone().map(|row| row.source_line));
        new.extra.extend(rows.map(|row| row.extra));
        self.staged.clear();
    }
}

impl Function {
    /// Makes `rewrite` the function's layout. Instructions that it left out are deleted.
    ///
    /// # Panics
    /// Unless it began every block exactly once.
    pub fn apply(&mut self, rewrite: &mut Rewrite) {
        assert_eq!(rewrite.blocks.len(), self.block_count(), "a rewrite begins every block once");
        rewrite.flush();
        mem::swap(&mut self.insts, &mut rewrite.insts);
        let mut end = self.inst_count() as u32;
        for &(block, start) in rewrite.blocks.iter().rev() {
            self.blocks.insts[block.index()] = Span { start, end };
            end = start;
        }
        if !rewrite.blocks.iter().map(|&(block, _)| block).eq(self.blocks()) {
            self.reorder_blocks(rewrite.blocks.iter().map(|&(block, _)| block));
        }
        self.move_handles();
        rewrite.insts.clear();
        rewrite.blocks.clear();
    }

    fn reorder_blocks(&mut self, order: impl Iterator<Item = Block>) {
        const UNPLACED: Block = Block(u32::MAX);
        let mut new_row = vec![UNPLACED; self.block_count()];
        let old = mem::replace(&mut self.blocks, BlockRowVec::with_capacity(new_row.len()));
        for (position, block) in order.enumerate() {
            let row = block.index();
            assert_eq!(
                mem::replace(&mut new_row[row], Block::new(position)),
                UNPLACED,
                "a rewrite begins every block once"
            );
            self.blocks.push(BlockRow {
                insts: old.insts[row],
                successors: old.successors[row],
                live_ins: old.live_ins[row],
                attributes: old.attributes[row],
                source_line: old.source_line[row],
            });
        }
        self.operands.renumber_blocks(&new_row);
        let targets = self.edges.iter_mut().map(|edge| &mut edge.to);
        let entries = self.jump_tables.iter_mut().flat_map(|table| &mut table.blocks);
        let shrink_wrapped =
            self.frame.save_points.iter_mut().chain(&mut self.frame.restore_points);
        targets
            .chain(entries)
            .chain(shrink_wrapped)
            .for_each(|block| *block = new_row[block.index()]);
        // Renumbering is one-to-one, so each symbol keeps its id.
        for &symbol in mem::take(&mut self.symbols).values() {
            let referent = match symbol.referent {
                Referent::Block(block) => Referent::Block(new_row[block.index()]),
                other => other,
            };
            self.symbols.intern(Symbol { referent, ..symbol });
        }
    }

    /// Handles of deleted instructions keep their old row, where [`Self::resolve`] no longer finds them.
    pub(super) fn move_handles(&mut self) {
        if self.handles.is_empty() {
            return;
        }
        for inst in self.all_insts() {
            if let Some(handle) = self.annotations(inst).and_then(|annotations| annotations.handle)
            {
                self.handles[handle] = inst;
            }
        }
    }
}
