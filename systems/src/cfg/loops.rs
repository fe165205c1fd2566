//! Finds loops by collapsing them from the inside out, then orders the blocks.

use mirecs_engine::ir::{Block, Edge};
use mirecs_engine::table::{Id, gallop, refill};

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
    /// An edge leads back to it.
    is_header: bool,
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
    /// The ancestors of the block being searched, each with the number of successors still to try.
    stack: Vec<(Block, u32)>,
    pending: Vec<Block>,
    edges: Vec<ListedEdge>,
    next_position: Vec<u32>,
    has_loops: bool,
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
        self.has_loops = false;
        self.search(count, successors);
        if self.has_loops {
            for index in (0..self.preorder.len()).rev() {
                let block = self.preorder[index];
                self.release_edges(block);
                if self.visits[block.index()].is_header {
                    self.collapse(block, cfg);
                }
            }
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
            is_header: false,
        };
        refill(&mut self.visits, count, unvisited);
        self.preorder.clear();
        self.postorder.clear();
        self.preorder.reserve(count);
        self.postorder.reserve(count);
        self.stack.reserve(count);
        if count == 0 {
            return;
        }
        // The block being searched, and its edges that are still to try, from the last.
        let (mut block, mut edges) = (Block(0), successors(Block(0)));
        self.visits[0].first = 0;
        self.preorder.push(block);
        loop {
            let Some(&Edge { to, .. }) = edges.split_off_last() else {
                self.visits[block.index()].end = self.preorder.len() as u32;
                self.postorder.push(block);
                let Some((parent, left)) = self.stack.pop() else { return };
                (block, edges) = (parent, &successors(parent)[..left as usize]);
                continue;
            };
            let visit = &mut self.visits[to.index()];
            if visit.first == NONE {
                visit.first = self.preorder.len() as u32;
                self.preorder.push(to);
                self.stack.push((block, edges.len() as u32));
                (block, edges) = (to, successors(to));
            } else if visit.end == NONE {
                (visit.is_header, self.has_loops) = (true, true);
            } else {
                self.hold_back(block, to);
            }
        }
    }

    /// Leaves an edge to a finished block with the nearest common ancestor of its ends.
    fn hold_back(&mut self, from: Block, to: Block) {
        let first = |block: Block| self.visits[block.index()].first;
        let ancestor = if first(from) < first(to) {
            from
        } else {
            // The stack may be as deep as the function is long, and the ancestor is usually near its top.
            let from_top = |depth: usize| self.stack[self.stack.len() - 1 - depth].0;
            from_top(gallop(self.stack.len(), |depth| first(from_top(depth)) >= first(to)))
        };
        let list = &mut self.visits[ancestor.index()].waiting;
        let next = std::mem::replace(list, self.edges.len() as u32);
        self.edges.push(ListedEdge { from, to, next });
    }

    /// Hands each edge that waits at `ancestor` to the outermost loop found so far around its target.
    #[inline]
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

    /// Gathers the loop that `header` heads, by walking back from its back edges.
    fn collapse(&mut self, header: Block, cfg: &mut Cfg) {
        let descendants = self.visits[header.index()].first..self.visits[header.index()].end;
        let is_latch = |block: &&Block| descendants.contains(&self.visits[block.index()].first);
        self.pending.extend(cfg.predecessors(header).iter().filter(is_latch));
        let mut size = 1;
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
