//! The control flow that the analysis follows: the function's own, with computed gotos factored.
//!
//! Compilers copy an interpreter's dispatch into each handler, which gives `n` handlers `n * n` edges
//! in `n` nested irreducible loops. Routing them through one empty *hub* leaves the paths the same.

use std::hash::BuildHasher;
use std::ops::Range;

use mirecs_engine::ir::{Block, Edge, Function};
use mirecs_engine::table::{Id, refill};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::cfg::{Cfg, CfgBuilder};

/// Fewer successors than this cost less than a hub saves.
const WIDE: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Graph {
    /// Its blocks are the function's, then the hubs.
    pub cfg: Cfg,
    builder: CfgBuilder,
    /// For each hub, a block with its successors.
    hubs: Vec<Block>,
    /// For each block, the edge to its hub. Empty while there is no hub.
    through: Vec<Option<Edge>>,
    first_with_targets: FxHashMap<u64, Block>,
    marked_for: Vec<Block>,
}

impl Graph {
    pub(super) fn build(&mut self, function: &Function) {
        self.find_hubs(function);
        let successors = |block: Block| match self.through.get(block.index()) {
            Some(Some(edge)) => std::slice::from_ref(edge),
            _ => function.successors(
                block
                    .index()
                    .checked_sub(function.block_count())
                    .map_or(block, |hub| self.hubs[hub]),
            ),
        };
        self.builder.build_graph(
            function.block_count() + self.hubs.len(),
            successors,
            &mut self.cfg,
        );
    }

    fn find_hubs(&mut self, function: &Function) {
        self.hubs.clear();
        self.through.clear();
        self.first_with_targets.clear();
        let targets = |block| function.successors(block).iter().map(|edge| edge.to);
        let is_ordinary = |to| {
            !function.attributes(to).is_landing_pad && !function.attributes(to).is_inline_asm_target
        };
        for block in function.blocks().filter(|&block| targets(block).len() >= WIDE) {
            let hash = targets(block).fold(0u64, |sum, to| {
                sum.wrapping_add(FxBuildHasher.hash_one(to).rotate_left(to.0))
            });
            let first = *self.first_with_targets.entry(hash).or_insert(block);
            if first == block {
                continue;
            }
            if self.through.is_empty() {
                self.through.resize(function.block_count(), None);
                refill(&mut self.marked_for, function.block_count(), Block(u32::MAX));
            }
            let mut is_subset = |part, whole| {
                targets(whole).for_each(|to| self.marked_for[to.index()] = whole);
                targets(part).all(|to| self.marked_for[to.index()] == whole)
            };
            let is_same = targets(block).eq(targets(first))
                || (is_subset(block, first) && is_subset(first, block));
            if is_same && (self.through[first.index()].is_some() || targets(first).all(is_ordinary))
            {
                let edge = *self.through[first.index()].get_or_insert_with(|| {
                    self.hubs.push(first);
                    Edge::to(Block::new(function.block_count() + self.hubs.len() - 1))
                });
                self.through[block.index()] = Some(edge);
            }
        }
    }
}

/// The rows of a block's instructions. A hub has none.
#[inline]
pub(super) fn rows_of(function: &Function, block: Block) -> Range<usize> {
    if block.index() < function.block_count() { function.inst_range(block) } else { 0..0 }
}
