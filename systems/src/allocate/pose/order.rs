//! The order in which the single-pass algorithm sees blocks.
//!
//! It takes a value to be live in every block from its definition to its last use, and visits it in each.
//! A reverse postorder may put every early return last, and the cost is then the square of their number.

use std::cmp::Reverse;

use mirecs_engine::ir::{Block, Function};
use mirecs_engine::table::{Id, refill};

use crate::cfg::Cfg;

#[derive(Clone, Copy, Debug, Default)]
struct Progress {
    /// The longest way on from the block that takes no back edge.
    height: u32,
    /// How many forward edges reach it from blocks that have not been placed.
    waiting: u32,
}

#[derive(Debug, Default)]
pub(super) struct Order {
    progress: Vec<Progress>,
    ready: Vec<Block>,
    blocks: Vec<Block>,
}

impl Order {
    /// The reachable blocks, each after those with a forward edge to it. At a branch, the shortest way on comes first.
    pub(super) fn shortest_first(&mut self, function: &Function, cfg: &Cfg) -> &[Block] {
        let Self { progress, ready, blocks } = self;
        let onward = |from: Block| {
            let targets = function.successors(from).iter().map(|edge| edge.to);
            targets.filter(move |&to| cfg.position(to) > cfg.position(from))
        };
        refill(progress, function.block_count(), Progress::default());
        for &block in cfg.order().iter().rev() {
            let mut height = 0;
            for to in onward(block) {
                progress[to.index()].waiting += 1;
                height = height.max(progress[to.index()].height + 1);
            }
            progress[block.index()].height = height;
        }
        blocks.clear();
        ready.extend(cfg.order().first());
        while let Some(block) = ready.pop() {
            blocks.push(block);
            let first = ready.len();
            for to in onward(block) {
                progress[to.index()].waiting -= 1;
                ready.extend((progress[to.index()].waiting == 0).then_some(to));
            }
            ready[first..].sort_unstable_by_key(|&to| {
                Reverse((progress[to.index()].height, cfg.position(to)))
            });
        }
        blocks
    }
}

#[cfg(test)]
mod tests {
    use mirecs_engine::mir;
    use mirecs_engine::target::Triple;

    use super::*;

    #[test]
    fn a_way_out_follows_its_branch_wherever_it_is_laid_out() {
        let successors = ["1, %bb.4", "2, %bb.5", "2, %bb.3, %bb.6", "7", "7", "7", "7"];
        let blocks = successors
            .iter()
            .zip(0..)
            .map(|(to, at)| format!("  bb.{at}:\n    successors: %bb.{to}\n"));
        let text = format!("---\nname: f\nbody: |\n{}  bb.7:\n", blocks.collect::<String>());
        let (_, functions) = mir::read("f.mir", &text, Some(Triple::X86_64_LINUX)).unwrap();
        let (cfg, mut order) = (Cfg::new(&functions[0]), Order::default());
        assert_eq!(order.shortest_first(&functions[0], &cfg), [0, 4, 1, 5, 2, 3, 6, 7].map(Block));
    }
}
