//! The shape of the control-flow graph: predecessors, loops, and an order that keeps each loop together.

mod loops;

use std::ops::Range;

use bevy_ecs::prelude::*;
use mirecs_engine::ir::{Block, Edge, Function};
use mirecs_engine::table::{Groups, Id, ids_in};

use crate::spares::release_if_huge;
use crate::{Failure, Spares};
use loops::LoopFinder;

/// Stands for no block, and for the position of an unreachable one.
const NONE: u32 = u32::MAX;

/// The blocks with an edge to each block, once for each edge.
#[derive(Clone, Debug, Default)]
pub(crate) struct Predecessors(Groups<Block>);

impl Predecessors {
    /// Lists those of `function`, in place of any others.
    pub(crate) fn find(&mut self, function: &Function) {
        self.fill(function.block_count(), |block| function.successors(block));
    }

    fn fill<'a>(&mut self, count: usize, successors: impl Fn(Block) -> &'a [Edge] + Copy) {
        let edges = ids_in(0..count)
            .flat_map(|from| successors(from).iter().map(move |edge| (edge.to.index(), from)));
        self.0.fill(count, edges);
    }

    #[inline]
    pub(crate) fn of(&self, block: Block) -> &[Block] {
        &self.0[block.index()]
    }
}

/// A function's control flow. A pass that changes blocks or edges removes this component.
///
/// A loop is a cycle with the block at which depth-first search entered it as its header. An irreducible loop
/// has further entries. Only an edge to the header of an enclosing loop runs backwards in [`Self::order`].
#[derive(Clone, Debug, Default, Component)]
pub struct Cfg {
    predecessors: Predecessors,
    order: Vec<Block>,
    position: Vec<u32>,
    /// The header of the innermost loop around each block, a header's own loop excepted.
    enclosing: Vec<u32>,
    /// The number of blocks in each header's loop, or 0.
    loop_size: Vec<u32>,
    depth: Vec<u32>,
}

impl Cfg {
    /// Analyses a function. [`CfgBuilder`] does so for many, without allocating.
    pub fn new(function: &Function) -> Self {
        let mut cfg = Self::default();
        CfgBuilder::default().build(function, &mut cfg);
        cfg
    }

    /// How many blocks there are, unreachable ones included.
    #[inline]
    pub fn block_count(&self) -> usize {
        self.position.len()
    }

    /// The blocks with an edge to `block`, unreachable ones included, once for each edge.
    #[inline]
    pub fn predecessors(&self, block: Block) -> &[Block] {
        self.predecessors.of(block)
    }

    pub(crate) fn all_predecessors(&self) -> &Predecessors {
        &self.predecessors
    }

    /// The reachable blocks in a reverse postorder in which each loop's blocks are consecutive.
    #[inline]
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// Where a block stands in [`Self::order`], if it is reachable.
    #[inline]
    pub fn position(&self, block: Block) -> Option<usize> {
        let position = self.position[block.index()];
        (position != NONE).then_some(position as usize)
    }

    /// The positions of the loop that `block` heads, its own first.
    #[inline]
    pub fn loop_positions(&self, block: Block) -> Option<Range<usize>> {
        let (start, size) =
            (self.position[block.index()] as usize, self.loop_size[block.index()] as usize);
        (size != 0).then(|| start..start + size)
    }

    /// The headers of the loops that hold `block`, innermost first.
    #[inline]
    pub fn loops_around(&self, block: Block) -> impl Iterator<Item = Block> + Clone + '_ {
        let outer = |block: &Block| {
            Some(Block(self.enclosing[block.index()])).filter(|header| header.0 != NONE)
        };
        let innermost =
            if self.loop_size[block.index()] != 0 { Some(block) } else { outer(&block) };
        std::iter::successors(innermost, outer)
    }

    /// How many loops hold `block`.
    #[inline]
    pub fn loop_depth(&self, block: Block) -> u32 {
        self.depth[block.index()]
    }
}

/// Scratch memory for working out a [`Cfg`].
#[derive(Debug, Default)]
pub struct CfgBuilder(LoopFinder);

impl CfgBuilder {
    /// Analyses `function` into `cfg`, whose memory is reused.
    pub fn build(&mut self, function: &Function, cfg: &mut Cfg) {
        self.build_graph(function.block_count(), |block| function.successors(block), cfg);
        release_if_huge(function, self);
    }

    /// Analyses any graph whose nodes are numbered like blocks.
    pub(crate) fn build_graph<'a>(
        &mut self,
        count: usize,
        successors: impl Fn(Block) -> &'a [Edge] + Copy,
        cfg: &mut Cfg,
    ) {
        cfg.predecessors.fill(count, successors);
        self.0.run(count, successors, cfg);
    }
}

/// Functions that lack the analysis `T` and have not failed.
pub type Lacking<T> = (Without<T>, Without<Failure>);

/// Gives a [`Cfg`] to each function that lacks one.
pub fn analyse_control_flow(
    mut commands: Commands,
    functions: Query<(Entity, &Function), Lacking<Cfg>>,
    mut builder: Local<CfgBuilder>,
    mut spares: Spares<Cfg>,
) {
    for (entity, function) in &functions {
        let mut cfg = spares.take();
        builder.build(function, &mut cfg);
        commands.entity(entity).insert(cfg);
    }
}
