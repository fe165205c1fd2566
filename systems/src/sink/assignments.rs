//! Answers whether an assignment is still in force at the head of a block that it dominates.

use fixedbitset::FixedBitSet;
use mirecs_engine::debug::{DebugLoc, Fragment, Node};
use mirecs_engine::ir::{Block, Function, Inst};
use mirecs_engine::table::{Groups, Id, gallop, refill};
use mirecs_engine::target::Opcode;
use rustc_hash::FxHashMap;

use super::effects::is_entered_abruptly;
use super::reset;
use crate::cfg::Cfg;
use crate::uses::is_debug;
use crate::window::{BlockCursor, Window};

/// Keeps the searches for all of a function's debug users linear in its size.
/// A search that runs out gives up, which costs a location but never gives a wrong one.
#[derive(Debug, Default)]
pub(super) struct Budget(usize);

impl Budget {
    /// The steps that a function brings for each instruction and block, and that each search is sure of.
    const STEPS: usize = 32;

    pub(super) fn for_function(function: &Function) -> Self {
        Self(Self::STEPS * (function.inst_count() + function.block_count()))
    }

    pub(super) fn allow_one_more(&mut self) {
        self.0 += Self::STEPS;
    }

    #[inline]
    pub(super) fn spend(&mut self) -> Option<()> {
        self.0 = self.0.checked_sub(1)?;
        Some(())
    }
}

/// A variable, with the call that its scope was inlined at.
type Variable = (Node, DebugLoc);

/// Where an instruction stands: its block's position in [`Cfg::order`], then its row.
type Place = (u32, Inst);

/// The assignments to the variables in question.
#[derive(Debug, Default)]
pub(super) struct Assignments {
    /// A bit for each of their nodes, by its number modulo the length. It spares most searches of `variables`.
    nodes: FixedBitSet,
    variables: FxHashMap<Variable, u32>,
    /// Their assignments, each with its variable's row: in layout order, and then by position.
    found: Vec<(u32, Place)>,
    by_position: Groups<(u32, Place)>,
    /// Each variable's assignments, in order.
    places: Groups<Place>,
    /// For each variable, how many of those came before the last subject. The next is usually near.
    passed: Vec<u32>,
    /// The blocks that an exception or an `asm goto` may leave before their last instructions.
    may_leave_early: FixedBitSet,
    /// For each block, the assignment whose search last came by.
    visited_for: Vec<Option<Inst>>,
    pending: Vec<Block>,
}

fn variable(function: &Function, inst: Inst, node: Node) -> Variable {
    (node, function.location(function.debug_loc(inst)).map_or(DebugLoc::NONE, |it| it.inlined_at))
}

fn fragment(function: &Function, inst: Inst) -> Option<Fragment> {
    Fragment::split(&function.expressions[function.debug_value(inst)?.expression]).0
}

impl Assignments {
    /// Prepares for one question about each of `subjects`.
    pub(super) fn index(
        &mut self,
        function: &Function,
        cfg: &Cfg,
        subjects: impl Iterator<Item = Inst>,
    ) {
        const NODE_BITS: usize = 4096;
        reset(&mut self.nodes, NODE_BITS);
        self.variables.clear();
        for subject in subjects {
            if let Some(value) = function.debug_value(subject) {
                let next = self.variables.len() as u32;
                self.variables.entry(variable(function, subject, value.variable)).or_insert(next);
                self.nodes.insert(value.variable.index() % NODE_BITS);
            }
        }
        if self.variables.is_empty() {
            return;
        }
        self.found.clear();
        reset(&mut self.may_leave_early, function.block_count());
        let is_reached = |block| cfg.position(block).is_some();
        for block in
            function.blocks().filter(|&it| is_entered_abruptly(function, it) && is_reached(it))
        {
            self.may_leave_early.extend(cfg.predecessors(block).iter().map(|it| it.index()));
        }
        let (columns, mut blocks) = (function.columns(), BlockCursor::default());
        let may_assign = |inst: Inst| {
            let operands = columns.operands(inst);
            let at = 2 * usize::from(columns.opcodes[inst.index()] == Opcode::DBG_VALUE);
            at < operands.count() && self.nodes[operands.at(at).payload as usize % NODE_BITS]
        };
        for window in Window::all(function) {
            for inst in window.select(columns.opcodes, is_debug).those(may_assign) {
                if let Some(value) = function.debug_value(inst)
                    && let Some(&id) = self.variables.get(&variable(function, inst, value.variable))
                    && let Some(position) = cfg.position(blocks.seek(function, inst))
                {
                    self.found.push((id, (position as u32, inst)));
                }
            }
        }
        let found = self.found.iter().map(|&(id, place)| (place.0 as usize, (id, place)));
        self.by_position.fill(cfg.order().len(), found);
        let found = self.by_position.values().iter().map(|&(id, place)| (id as usize, place));
        refill(&mut self.passed, self.variables.len(), 0);
        self.places.fill(self.variables.len(), found);
        refill(&mut self.visited_for, function.block_count(), None);
    }

    /// Succeeds only if `subject`, in block `from`, is the last assignment to its bits on every path to the head of `to`.
    /// `from` strictly dominates `to`, and lies in every loop that `to` lies in.
    pub(super) fn prove_in_force(
        &mut self,
        function: &Function,
        cfg: &Cfg,
        subject: Inst,
        from: Block,
        to: Block,
        budget: &mut Budget,
    ) -> Option<()> {
        let node = function.debug_value(subject)?.variable;
        let id = self.variables[&variable(function, subject, node)] as usize;
        let (start, end) = (cfg.position(from)? as u32, cfg.position(to)? as u32);
        // Loops are consecutive in the order, so every path between the two blocks stays between their positions.
        let (places, passed) = (&self.places[id], &mut self.passed[id]);
        let is_passed = |place: &Place| *place <= (start, subject);
        let skipped =
            if places[..*passed as usize].last().is_none_or(is_passed) { *passed } else { 0 };
        let rest = &places[skipped as usize..];
        *passed = skipped + gallop(rest.len(), |at| is_passed(&rest[at])) as u32;
        let places = &places[*passed as usize..];
        let bits = fragment(function, subject);
        let first_rival = |places: &[Place], last: u32, budget: &mut Budget| {
            for &(position, inst) in
                places.iter().take_while(|place| place.0 <= last && place.0 < end)
            {
                budget.spend()?;
                if Fragment::overlap(bits, fragment(function, inst)) {
                    return Some(Some(position));
                }
            }
            Some(None)
        };

        let nearest = first_rival(places, end, budget)?;
        if nearest == Some(start) {
            return None;
        }
        let is_adjacent = cfg.predecessors(to) == [from];
        if is_adjacent || nearest.is_none() && !self.may_leave_early.contains(from.index()) {
            return Some(());
        }

        // Something stands between the two in the order, so see whether it is on a path.
        self.pending.clear();
        self.pending.push(to);
        while let Some(block) = self.pending.pop() {
            for &source in cfg.predecessors(block) {
                budget.spend()?;
                if source == from && is_entered_abruptly(function, block) {
                    return None;
                }
                if source != from
                    && self.visited_for[source.index()].replace(subject) != Some(subject)
                    && let Some(position) = cfg.position(source).map(|position| position as u32)
                {
                    let inside = &places[gallop(places.len(), |at| places[at].0 < position)..];
                    if first_rival(inside, position, budget)?.is_some() {
                        return None;
                    }
                    self.pending.push(source);
                }
            }
        }
        Some(())
    }
}
