//! Finds loops by collapsing them from the inside out, then orders the blocks.

use mirecs_engine::ir::{Block, Edge};
use mirecs_engine::table::{Id, refill};

use super::{Cfg, NONE};

#[derive(Clone, Copy, Debug)]
struct Visit {
    /// The block's descendants in the search tree have the preorder numbers `first..end`.
    first: u32,
    end: u32,
    /// Leads to the outermost loop found so far around the block.
    collapsed_into: u32,
    /// Heads the list of the edges that jump into this block's loop past its header.
    side_entries: u32,
    /// Heads the list of the forward and cross edges whose ends have this block as their nearest common ancestor.
    /// No loop below it can hold both ends, so they wait here, and a deep nest does not hand them up level by level.
    waiting: u32,
}

#[derive(Clone, Copy, Debug)]
struct ListedEdge {
    from: Block,
    to: Block,
    next: u32,
}

#[derive(Debug, Default)]
pub(super) struct LoopFinder {
    visits: Vec<Visit>,
    preorder: Vec<Block>,
    postorder: Vec<Block>,
    /// Blocks being searched, each with the number of successors still to try.
    stack: Vec<(Block, u32)>,
    pending: Vec<Block>,
    edges: Vec<ListedEdge>,
    next_position: Vec<u32>,
}

impl LoopFinder {
    pub(super) fn run<'a>(
        &mut self,
        count: usize,
        successors: impl Fn(Block) -> &'a [Edge],
        cfg: &mut Cfg,
    ) {
        refill(&mut cfg.enclosing, count, NONE);
        refill(&mut cfg.loop_size, count, 0);
        self.edges.clear();
        self.search(count, successors);
        for index in (0..self.preorder.len()).rev() {
            self.collapse(self.preorder[index], cfg);
        }
        self.order(cfg);
    }

    fn search<'a>(&mut self, count: usize, successors: impl Fn(Block) -> &'a [Edge]) {
        let unvisited = Visit {
            first: NONE,
            end: NONE,
            collapsed_into: NONE,
            side_entries: NONE,
            waiting: NONE,
        };
        refill(&mut self.visits, count, unvisited);
        self.preorder.clear();
        self.postorder.clear();
        let mut next = (count != 0).then_some(Block(0));
        loop {
            if let Some(block) =
                next.take().filter(|block| self.visits[block.index()].first == NONE)
            {
                self.visits[block.index()].first = self.preorder.len() as u32;
                self.preorder.push(block);
                self.stack.push((block, successors(block).len() as u32));
            }
            match self.stack.last_mut() {
                None => return,
                Some(&mut (block, 0)) => {
                    self.visits[block.index()].end = self.preorder.len() as u32;
                    self.postorder.push(block);
                    self.stack.pop();
                }
                Some((block, left)) => {
                    *left -= 1;
                    let (from, to) = (*block, successors(*block)[*left as usize].to);
                    if self.visits[to.index()].end != NONE {
                        self.hold_back(from, to);
                    }
                    next = Some(to);
                }
            }
        }
    }

    /// Leaves an edge to a finished block with the nearest common ancestor of its ends.
    fn hold_back(&mut self, from: Block, to: Block) {
        let first = |block: Block| self.visits[block.index()].first;
        let above = self.stack.partition_point(|&(block, _)| first(block) < first(to));
        let list = &mut self.visits[self.stack[above - 1].0.index()].waiting;
        let next = std::mem::replace(list, self.edges.len() as u32);
        self.edges.push(ListedEdge { from, to, next });
    }

    /// Hands each edge that waits at `ancestor` to the outermost loop found so far around its target.
    fn release_edges(&mut self, ancestor: Block) {
        let mut link = self.visits[ancestor.index()].waiting;
        while let Some(&ListedEdge { to, next, .. }) = self.edges.get(link as usize) {
            let entered = self.outermost(to);
            if entered != to {
                let list = &mut self.visits[entered.index()].side_entries;
                self.edges[link as usize].next = std::mem::replace(list, link);
            }
            link = next;
        }
    }

    fn outermost(&mut self, block: Block) -> Block {
        let mut root = block.0;
        while self.visits[root as usize].collapsed_into != NONE {
            root = self.visits[root as usize].collapsed_into;
        }
        let mut on_the_way = block.0;
        while on_the_way != root {
            on_the_way =
                std::mem::replace(&mut self.visits[on_the_way as usize].collapsed_into, root);
        }
        Block(root)
    }

    /// Gathers the loop that `header` heads, if any, by walking back from its back edges.
    fn collapse(&mut self, header: Block, cfg: &mut Cfg) {
        self.release_edges(header);
        let descendants = self.visits[header.index()].first..self.visits[header.index()].end;
        let is_latch = |block: &&Block| descendants.contains(&self.visits[block.index()].first);
        self.pending.extend(cfg.predecessors(header).iter().filter(is_latch));
        let mut size = u32::from(!self.pending.is_empty());
        while let Some(block) = self.pending.pop() {
            let member = self.outermost(block);
            let visit = self.visits[member.index()];
            if member == header || !descendants.contains(&visit.first) {
                continue;
            }
            self.visits[member.index()].collapsed_into = header.0;
            cfg.enclosing[member.index()] = header.0;
            size += cfg.loop_size[member.index()].max(1);
            self.pending.extend(cfg.predecessors(member));
            let mut link = visit.side_entries;
            while let Some(&ListedEdge { from, next, .. }) = self.edges.get(link as usize) {
                self.pending.push(from);
                link = next;
            }
        }
        cfg.loop_size[header.index()] = size;
    }

    /// Goes through the blocks in reverse postorder, and has each header reserve room for its whole loop.
    fn order(&mut self, cfg: &mut Cfg) {
        let count = self.visits.len();
        refill(&mut cfg.order, self.postorder.len(), Block(0));
        refill(&mut cfg.position, count, NONE);
        refill(&mut cfg.depth, count, 0);
        refill(&mut self.next_position, count + 1, 0);
        for &block in self.postorder.iter().rev() {
            let (row, size) = (block.index(), cfg.loop_size[block.index()]);
            let enclosing = (cfg.enclosing[row] as usize).min(count);
            let position = self.next_position[enclosing];
            self.next_position[enclosing] += size.max(1);
            self.next_position[row] = position + 1;
            cfg.order[position as usize] = block;
            cfg.position[row] = position;
            cfg.depth[row] = cfg.depth.get(enclosing).unwrap_or(&0) + u32::from(size != 0);
        }
    }
}
