//! The control flow of each pattern.

use std::ops::Range;

use fastrand::Rng;
use mirecs_engine::ir::Block;

use super::{Options, Pattern, Stage};

/// How a block ends. Blocks are named by their place in the layout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Goes on to the next block.
    Fall,
    Jump(u32),
    /// Goes to this block, which is not the next, or else to the next.
    Branch(u32),
    /// Goes to any of these through a register.
    Switch(Range<u32>),
    /// Makes a call that may throw to this landing pad, then goes on to the next block.
    Invoke(u32),
    Return,
}

/// A function's blocks. The first is the entry, which has no predecessor.
pub struct Graph {
    pub exits: Vec<Exit>,
    pub predecessor_counts: Vec<u32>,
    pub is_landing_pad: Vec<bool>,
}

impl Graph {
    pub fn successors(&self, block: usize) -> impl Iterator<Item = Block> + use<> {
        let next = block as u32 + 1;
        let (first, second) = match self.exits[block].clone() {
            Exit::Fall => (next..next + 1, None),
            Exit::Jump(to) => (to..to + 1, None),
            Exit::Branch(to) | Exit::Invoke(to) => (next..next + 1, Some(to)),
            Exit::Switch(range) => (range, None),
            Exit::Return => (0..0, None),
        };
        first.chain(second).map(Block)
    }

    /// Whether only `block` leads to `successor`, from earlier in the layout.
    pub fn owns(&self, block: usize, successor: Block) -> bool {
        successor.0 as usize > block && self.predecessor_counts[successor.0 as usize] == 1
    }
}

pub fn plan(options: &Options, rng: &mut Rng) -> Graph {
    use Exit::*;
    let blocks = options.blocks as u32;
    let groups = |size: u32| (blocks.saturating_sub(2) / size).max(1);
    let mut exits = vec![Fall];
    match options.pattern {
        Pattern::Random => exits = random(blocks.max(1), options.stage != Stage::Ssa, rng),
        // The block at the side is somewhere to sink to.
        Pattern::Straight | Pattern::DebugUsers if options.stage == Stage::Ssa => {
            exits = vec![Branch(2), Fall];
        }
        Pattern::Straight | Pattern::DebugUsers => exits.clear(),
        Pattern::Diamonds | Pattern::Substitutions => {
            let diamond = |top| [Branch(top + 2), Jump(top + 3), Fall];
            exits.extend((0..groups(3)).flat_map(|index| diamond(1 + 3 * index)));
        }
        Pattern::Interpreter => {
            exits.push(Switch(2..groups(1) + 3));
            exits.extend((0..groups(1)).map(|_| Jump(1)));
        }
        Pattern::WhileNest => {
            let depth = groups(2);
            exits.extend((1..=depth).map(|header| Branch(2 * depth + 2 - header)));
            exits.extend((1..=depth).rev().map(Jump));
        }
        Pattern::DoNest => {
            exits.extend((0..groups(2)).map(|_| Fall));
            exits.extend((1..=groups(2)).rev().map(Branch));
        }
        Pattern::Irreducible => {
            let count = groups(3);
            let two_entries = |top| [Branch(top + 2), Fall, Branch(top + 1)];
            exits[0] = Branch(2 + 3 * (count / 2));
            exits.extend((0..count).flat_map(|index| two_entries(1 + 3 * index)));
            exits.push(Branch(1));
        }
        Pattern::Inlined | Pattern::Slots => exits.extend((0..groups(1)).map(|_| Fall)),
    }
    if options.pattern != Pattern::Random {
        exits.push(Return);
    }

    let (predecessor_counts, is_landing_pad) = (vec![0; exits.len()], vec![false; exits.len()]);
    let mut graph = Graph { exits, predecessor_counts, is_landing_pad };
    for block in 0..graph.exits.len() {
        for successor in graph.successors(block) {
            graph.predecessor_counts[successor.0 as usize] += 1;
        }
        if let Invoke(pad) = graph.exits[block] {
            graph.is_landing_pad[pad as usize] = true;
        }
    }
    graph
}

const WIDEST_SWITCH: u32 = 16;

/// Edges to anywhere, so loops may be irreducible and blocks unreachable.
fn random(count: u32, may_throw: bool, rng: &mut Rng) -> Vec<Exit> {
    let pad = (may_throw && count > 3 && rng.u8(..4) == 0).then(|| rng.u32(3..count));
    let mut is_targeted = vec![false; count as usize + 1];
    let exit = |block: u32| {
        let next = block + 1;
        let can_fall = next < count && Some(next) != pad;
        let is_forward = next < count && rng.u8(..3) != 0;
        let lowest = if is_forward { next } else { 1 };
        let to = (count > 1).then(|| rng.u32(lowest..count)).filter(|&to| Some(to) != pad);
        // Seldom leave the next block with no way in.
        let may_leave = is_targeted[next as usize] || rng.u8(..6) == 0;
        let exit = match (rng.u8(..if may_leave { 20 } else { 13 }), to, pad) {
            (..6, _, Some(pad)) if can_fall => Exit::Invoke(pad),
            (..10, Some(to), _) if can_fall && to != next => Exit::Branch(to),
            (10, Some(to), None) if next < count => {
                // A wider one would make the edges grow as the square of the blocks.
                let to = to.clamp(next.saturating_sub(WIDEST_SWITCH), next + WIDEST_SWITCH);
                Exit::Switch(next.min(to)..next.max(to) + 1)
            }
            (..13, ..) if can_fall => Exit::Fall,
            (..18, Some(to), _) if next < count || rng.u8(..4) == 0 => Exit::Jump(to),
            _ if block == 0 && can_fall => Exit::Fall,
            _ => Exit::Return,
        };
        if let Exit::Jump(to) | Exit::Branch(to) = exit {
            is_targeted[to as usize] = true;
        }
        exit
    };
    (0..count).map(exit).collect()
}
