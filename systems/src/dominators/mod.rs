//! Dominators and post-dominators, as trees that answer "does `a` dominate `b`" in constant time.

mod solver;
#[cfg(test)]
mod tests;

use std::ops::{Deref, Range};

use bevy_ecs::prelude::*;
use mirecs_engine::ir::{Block, Function};
use mirecs_engine::table::Id;

use crate::Spares;
use crate::cfg::{Cfg, Lacking, Predecessors};
use crate::spares::release_if_huge;
use solver::Solver;

/// Stands for no block, and for the position of a block that is not in a tree.
const NONE: u32 = u32::MAX;

/// Blocks, each below its immediate dominator. A block that no path from a root reaches is not in the tree.
#[derive(Clone, Debug, Default)]
pub struct DominatorTree {
    parent: Vec<u32>,
    preorder: Vec<Block>,
    /// Where each block's subtree starts and ends in `preorder`.
    subtrees: Vec<(u32, u32)>,
}

impl DominatorTree {
    /// Whether every path from a root to `block` passes through `dominator`.
    /// A block dominates itself, and every block dominates one that no path reaches.
    #[inline]
    pub fn dominates(&self, dominator: Block, block: Block) -> bool {
        let (start, end) = self.subtrees[dominator.index()];
        let position = self.subtrees[block.index()].0;
        (start..end).contains(&position) || position == NONE
    }

    /// The nearest other block that dominates `block`.
    #[inline]
    pub fn parent(&self, block: Block) -> Option<Block> {
        Some(Block(self.parent[block.index()])).filter(|parent| parent.0 != NONE)
    }

    /// The blocks whose [`Self::parent`] is `block`, in the order of [`Self::preorder`].
    #[inline]
    pub fn children(&self, block: Block) -> impl Iterator<Item = Block> + Clone + '_ {
        let below = self.subtree(block).unwrap_or(0..0);
        let at = move |position| (position < below.end).then(|| self.preorder[position]);
        std::iter::successors(at(below.start + 1), move |child| {
            at(self.subtrees[child.index()].1 as usize)
        })
    }

    /// The tree's blocks, each followed by all that it dominates.
    #[inline]
    pub fn preorder(&self) -> &[Block] {
        &self.preorder
    }

    /// Where `block` and the blocks that it dominates stand in [`Self::preorder`], if it is in the tree.
    #[inline]
    pub fn subtree(&self, block: Block) -> Option<Range<usize>> {
        let (start, end) = self.subtrees[block.index()];
        (start != NONE).then_some(start as usize..end as usize)
    }
}

/// The tree of paths from the entry. A pass that changes blocks or edges removes this component.
#[derive(Clone, Debug, Default, Component)]
pub struct Dominators(DominatorTree);

/// The tree of paths backwards from the blocks without successors.
/// A pass that changes blocks or edges removes this component.
#[derive(Clone, Debug, Default, Component)]
pub struct PostDominators(DominatorTree);

impl Dominators {
    /// Analyses a function. [`DominatorBuilder`] does so for many, without allocating.
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let mut dominators = Self::default();
        DominatorBuilder::default().build(function, cfg, &mut dominators);
        dominators
    }
}

impl PostDominators {
    /// Analyses a function. [`DominatorBuilder`] does so for many, without allocating.
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let mut post_dominators = Self::default();
        DominatorBuilder::default().build_post(function, cfg, &mut post_dominators);
        post_dominators
    }
}

impl Deref for Dominators {
    type Target = DominatorTree;

    fn deref(&self) -> &DominatorTree {
        &self.0
    }
}

impl Deref for PostDominators {
    type Target = DominatorTree;

    fn deref(&self) -> &DominatorTree {
        &self.0
    }
}

/// Scratch memory for working out [`Dominators`] and [`PostDominators`].
#[derive(Debug, Default)]
pub struct DominatorBuilder(Solver);

impl DominatorBuilder {
    /// Analyses `function` into `dominators`, whose memory is reused.
    pub fn build(&mut self, function: &Function, cfg: &Cfg, dominators: &mut Dominators) {
        self.build_from(function, cfg.all_predecessors(), dominators);
    }

    /// [`Self::build`] without the rest of a [`Cfg`].
    pub(crate) fn build_from(
        &mut self,
        function: &Function,
        graph: &Predecessors,
        dominators: &mut Dominators,
    ) {
        self.0.search(function.block_count(), function.blocks().take(1), successors(function));
        self.0.solve(predecessors(graph), &mut dominators.0);
        release_if_huge(function, self);
    }

    /// Analyses `function` into `post_dominators`, whose memory is reused.
    pub fn build_post(
        &mut self,
        function: &Function,
        cfg: &Cfg,
        post_dominators: &mut PostDominators,
    ) {
        let exits = function.blocks().filter(|&block| function.successors(block).is_empty());
        self.0.search(function.block_count(), exits, predecessors(cfg.all_predecessors()));
        self.0.solve(successors(function), &mut post_dominators.0);
    }
}

fn successors(function: &Function) -> impl Fn(Block, usize) -> Option<Block> {
    |block, index| function.successors(block).get(index).map(|edge| edge.to)
}

fn predecessors(graph: &Predecessors) -> impl Fn(Block, usize) -> Option<Block> {
    |block, index| graph.of(block).get(index).copied()
}

/// Gives [`Dominators`] to each function that has a [`Cfg`] and lacks them.
pub fn analyse_dominators(
    mut commands: Commands,
    functions: Query<(Entity, &Function, &Cfg), Lacking<Dominators>>,
    mut builder: Local<DominatorBuilder>,
    mut spares: Spares<Dominators>,
) {
    for (entity, function, cfg) in &functions {
        let mut dominators = spares.take();
        builder.build(function, cfg, &mut dominators);
        commands.entity(entity).insert(dominators);
    }
}
