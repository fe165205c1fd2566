//! Lengauer and Tarjan's algorithm with path compression: O(edges × log blocks) on any graph.
//!
//! Vertices are named by their depth-first number. Vertex 0 stands above every root and is no block.

use mirecs_engine::ir::Block;
use mirecs_engine::table::{Id, refill};

use super::{DominatorTree, NONE};

#[derive(Clone, Copy, Debug)]
struct Vertex {
    block: Block,
    /// Its parent in the search tree.
    parent: u32,
    /// An ancestor in the search tree, which path compression moves up.
    ancestor: u32,
    /// The vertex with the lowest semidominator from here up to, but without, `ancestor`.
    best: u32,
    semidominator: u32,
    dominator: u32,
    /// Heads the list of vertices whose semidominator this is.
    bucket: u32,
    next_in_bucket: u32,
}

impl Vertex {
    fn new(block: Block, number: u32, parent: u32) -> Self {
        Self {
            block,
            parent,
            ancestor: parent,
            best: number,
            semidominator: parent,
            dominator: 0,
            bucket: NONE,
            next_in_bucket: NONE,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Solver {
    vertices: Vec<Vertex>,
    /// Each block's vertex.
    numbers: Vec<u32>,
    /// Vertices being searched, each with the index of its next edge.
    stack: Vec<(u32, u32)>,
    path: Vec<u32>,
    /// First the size of each vertex's subtree, then the position of its next child.
    room: Vec<u32>,
}

impl Solver {
    /// Numbers the blocks that `roots` reach. `leads_to` gives the far end of a block's nth edge.
    /// No root is reached from another.
    pub(super) fn search(
        &mut self,
        block_count: usize,
        roots: impl Iterator<Item = Block>,
        leads_to: impl Fn(Block, usize) -> Option<Block>,
    ) {
        refill(&mut self.numbers, block_count, NONE);
        refill(&mut self.vertices, 1, Vertex::new(Block(NONE), 0, 0));
        self.vertices.reserve(block_count);
        self.stack.reserve(block_count);
        for root in roots {
            self.enter(root, 0);
            while let Some((vertex, edge)) = self.stack.last_mut() {
                let next = leads_to(self.vertices[*vertex as usize].block, *edge as usize);
                *edge += 1;
                let parent = *vertex;
                match next {
                    Some(block) => self.enter(block, parent),
                    None => drop(self.stack.pop()),
                }
            }
        }
    }

    #[inline]
    fn enter(&mut self, block: Block, parent: u32) {
        if self.numbers[block.index()] == NONE {
            let number = self.vertices.len() as u32;
            self.numbers[block.index()] = number;
            self.vertices.push(Vertex::new(block, number, parent));
            self.stack.push((number, 0));
        }
    }

    /// Builds the tree of the graph last searched. `comes_from` gives the far end of a block's nth incoming edge.
    pub(super) fn solve(
        &mut self,
        comes_from: impl Fn(Block, usize) -> Option<Block>,
        tree: &mut DominatorTree,
    ) {
        for current in (1..self.vertices.len() as u32).rev() {
            let Vertex { block, parent, .. } = self.vertices[current as usize];
            let mut semidominator = parent;
            for source in (0..).map_while(|edge| comes_from(block, edge)) {
                let mut candidate = self.numbers[source.index()];
                if candidate > current && candidate != NONE {
                    let best = self.best_above(candidate, current + 1);
                    candidate = self.semidominator(best);
                }
                semidominator = semidominator.min(candidate);
            }
            let bucket = &mut self.vertices[semidominator as usize].bucket;
            let next_in_bucket = std::mem::replace(bucket, current);
            let vertex = &mut self.vertices[current as usize];
            (vertex.semidominator, vertex.next_in_bucket) = (semidominator, next_in_bucket);

            let mut waiting = std::mem::replace(&mut self.vertices[parent as usize].bucket, NONE);
            while waiting != NONE {
                let best = self.best_above(waiting, current);
                let dominator = if self.semidominator(best) < parent { best } else { parent };
                self.vertices[waiting as usize].dominator = dominator;
                waiting = self.vertices[waiting as usize].next_in_bucket;
            }
        }
        for current in 1..self.vertices.len() {
            let Vertex { dominator, semidominator, .. } = self.vertices[current];
            if dominator != semidominator {
                self.vertices[current].dominator = self.vertices[dominator as usize].dominator;
            }
        }
        self.lay_out(tree);
    }

    #[inline]
    fn semidominator(&self, vertex: u32) -> u32 {
        self.vertices[vertex as usize].semidominator
    }

    /// The vertex with the lowest semidominator among `vertex` and its ancestors numbered `first_done` or more.
    #[inline]
    fn best_above(&mut self, vertex: u32, first_done: u32) -> u32 {
        let mut top = vertex;
        while self.vertices[top as usize].ancestor >= first_done {
            self.path.push(top);
            top = self.vertices[top as usize].ancestor;
        }
        let Vertex { ancestor, mut best, .. } = self.vertices[top as usize];
        while let Some(below) = self.path.pop() {
            let own = self.vertices[below as usize].best;
            if self.semidominator(own) <= self.semidominator(best) {
                best = own;
            }
            let below = &mut self.vertices[below as usize];
            (below.ancestor, below.best) = (ancestor, best);
        }
        best
    }

    /// A dominator has a lower number than the vertices below it, so two sweeps give the preorder.
    fn lay_out(&mut self, tree: &mut DominatorTree) {
        refill(&mut self.room, self.vertices.len(), 1);
        for (number, vertex) in self.vertices.iter().enumerate().skip(1).rev() {
            self.room[vertex.dominator as usize] += self.room[number];
        }
        refill(&mut tree.parent, self.numbers.len(), NONE);
        refill(&mut tree.subtrees, self.numbers.len(), (NONE, NONE));
        refill(&mut tree.preorder, self.vertices.len() - 1, Block(0));
        self.room[0] = 0;
        for (number, &Vertex { block, dominator, .. }) in self.vertices.iter().enumerate().skip(1) {
            let start = self.room[dominator as usize];
            let end = start + std::mem::replace(&mut self.room[number], start + 1);
            self.room[dominator as usize] = end;
            tree.parent[block.index()] = self.vertices[dominator as usize].block.0;
            tree.subtrees[block.index()] = (start, end);
            tree.preorder[start as usize] = block;
        }
    }
}
