//! The dominator tree, labelled so that the lowest block an instruction may reach takes a logarithmic search.

use std::ops::RangeInclusive;

use mirecs_engine::ids;
use mirecs_engine::ir::{Block, Function, Inst};
use mirecs_engine::table::{Id, refill};

use super::Analyses;
use super::effects::{is_entered_abruptly, stops_loads};

ids! {
    /// A reachable block, by its position in the dominator tree's preorder.
    pub(super) struct Site;
}

#[derive(Clone, Copy, Debug, Default)]
struct Row {
    block: Block,
    parent: Site,
    /// An ancestor at a skew-binary distance: following these and parents finds any ancestor in logarithmic time.
    jump: Site,
    depth: u32,
    /// The first site after those that this one dominates.
    end: Site,
    /// The top of its region. Code never sinks out of a region: each loop, landing pad and `asm goto` target begins one.
    region: Site,
    /// Names the state of memory on entry. Where two places agree, no path from one down to the other stores.
    memory_in: u32,
    memory_out: u32,
    /// The last instruction that no load may pass.
    last_store: Option<Inst>,
    /// The nearest site without live-in registers, from this one up.
    without_live_ins: Site,
}

#[derive(Debug, Default)]
pub(super) struct Sites {
    rows: Vec<Row>,
    of_block: Vec<Site>,
}

impl Sites {
    pub(super) fn build(
        &mut self,
        function: &Function,
        Analyses { cfg, dominators, .. }: Analyses,
    ) {
        refill(&mut self.rows, cfg.order().len(), Row::default());
        refill(&mut self.of_block, function.block_count(), Site(0));
        for (position, &block) in cfg.order().iter().enumerate() {
            let subtree = dominators.subtree(block).expect("the block is reachable");
            let site = Site::new(subtree.start);
            self.of_block[block.index()] = site;
            let parent = dominators.parent(block).map_or(site, |parent| self.of(parent));
            let above = self.rows[parent.index()];
            let far = self.rows[above.jump.index()];
            let is_even = above.depth - far.depth == far.depth - self.rows[far.jump.index()].depth;

            let innermost = cfg.loops_around(block).next().and_then(|it| cfg.loop_positions(it));
            let enters_loop = innermost.zip(cfg.position(above.block));
            let enters_loop = enters_loop.is_some_and(|(inside, above)| !inside.contains(&above));
            let is_top = enters_loop || is_entered_abruptly(function, block);

            let brings_other_memory = |&source: &Block| {
                cfg.position(source).is_some_and(|source_position| {
                    source_position >= position
                        || self.rows[self.of(source).index()].memory_out != above.memory_out
                })
            };
            let is_merge = cfg.predecessors(block).iter().any(brings_other_memory);
            let memory_in = if is_merge { 2 * site.0 } else { above.memory_out };
            let last_store = last_store(function, block);
            let has_live_ins = !function.block_live_ins(block).is_empty();
            self.rows[site.index()] = Row {
                block,
                parent,
                jump: if is_even { far.jump } else { parent },
                depth: above.depth + u32::from(site != parent),
                end: Site::new(subtree.end),
                region: if is_top { site } else { above.region },
                memory_in,
                memory_out: if last_store.is_some() { 2 * site.0 + 1 } else { memory_in },
                last_store,
                without_live_ins: if has_live_ins { above.without_live_ins } else { site },
            };
        }
    }

    /// The site of a block. An unreachable one counts as the entry, which holds what it uses in place.
    #[inline]
    pub(super) fn of(&self, block: Block) -> Site {
        self.of_block[block.index()]
    }

    #[inline]
    pub(super) fn block(&self, site: Site) -> Block {
        self.rows[site.index()].block
    }

    #[inline]
    pub(super) fn dominates(&self, above: Site, below: Site) -> bool {
        (above..self.rows[above.index()].end).contains(&below)
    }

    /// Whether a load at `inst` could move to the end of its block.
    #[inline]
    pub(super) fn is_after_stores(&self, site: Site, inst: Inst) -> bool {
        self.rows[site.index()].last_store < Some(inst)
    }

    #[inline]
    pub(super) fn without_live_ins(&self, site: Site) -> Site {
        self.rows[site.index()].without_live_ins
    }

    /// The lowest site in the region of `origin` that dominates all of `users`, which `origin` dominates.
    /// For a load, memory there is as `origin` leaves it.
    pub(super) fn lowest(&self, origin: Site, users: RangeInclusive<Site>, is_load: bool) -> Site {
        let start = &self.rows[origin.index()];
        // On the way up from a user this is false, then true for good.
        let will_do = |site: Site| {
            let row = &self.rows[site.index()];
            site <= origin
                || *users.end() < row.end
                    && row.region == start.region
                    && (!is_load || row.memory_in == start.memory_out)
        };
        let mut site = *users.start();
        while !will_do(site) {
            let Row { parent, jump, .. } = self.rows[site.index()];
            site = if will_do(jump) { parent } else { jump };
        }
        site
    }
}

/// The last instruction of `block` that no load may pass.
#[inline(never)]
fn last_store(function: &Function, block: Block) -> Option<Inst> {
    let rows = function.inst_range(block);
    let mut inst = Inst::new(rows.end);
    while inst.index() > rows.start {
        inst.0 -= 1;
        if stops_loads(function, inst) {
            return Some(inst);
        }
    }
    None
}
