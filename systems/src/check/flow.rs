//! Finds what holds on every path, by meeting states along edges until none changes.

use std::collections::BTreeSet;

use mirecs_engine::ir::{Block, Function, Inst};
use mirecs_engine::table::Id;
use mirecs_engine::target::Opcode;

use super::code::{is_call, is_meta};
use crate::cfg::Cfg;

/// A forward analysis.
pub trait Analysis {
    type State: Clone + PartialEq;

    /// What holds where a path with `a` and a path with `b` join.
    fn meet(&self, a: &Self::State, b: &Self::State) -> Self::State;

    /// Moves `state` past one instruction.
    fn step(&self, inst: Inst, state: &mut Self::State);

    /// Moves `state` past a call that throws, and into its landing pad.
    fn unwind(&self, call: Inst, state: &mut Self::State) {
        self.step(call, state);
    }
}

/// The state at the top of each block; `None` where no path leads.
pub fn solve<A: Analysis>(
    function: &Function,
    analysis: &A,
    on_entry: &A::State,
) -> Vec<Option<A::State>> {
    // The order only makes this finish sooner.
    let cfg = Cfg::new(function);
    let mut states = vec![None; function.block_count()];
    let mut waiting = BTreeSet::new();
    let arrive = |to: Block, state: &A::State, states: &mut [Option<A::State>]| {
        let old = &mut states[to.index()];
        let new = Some(analysis.meet(old.as_ref().unwrap_or(state), state));
        let position = cfg.position(to).filter(|_| new != *old);
        *old = new;
        position
    };
    waiting.extend(function.blocks().next().and_then(|first| arrive(first, on_entry, &mut states)));

    let mut position = 0;
    while let Some(&next) = waiting.range(position..).next().or(waiting.first()) {
        position = next;
        waiting.remove(&position);
        let block = cfg.order()[position];
        let mut state = states[block.index()].clone().expect("a waiting block has been reached");
        let successors = function.successors(block).iter().map(|edge| edge.to);
        let is_pad = |to: &Block| function.attributes(*to).is_landing_pad;
        let has_pad = successors.clone().any(|to| is_pad(&to));
        let throwers = if has_pad { throwing_calls(function, block) } else { Vec::new() };
        for inst in function.insts(block) {
            if throwers.contains(&inst) {
                let mut thrown = state.clone();
                analysis.unwind(inst, &mut thrown);
                let pads = successors.clone().filter(is_pad);
                waiting.extend(pads.filter_map(|pad| arrive(pad, &thrown, &mut states)));
            }
            analysis.step(inst, &mut state);
        }
        let others = successors.filter(|to| throwers.is_empty() || !is_pad(to));
        waiting.extend(others.filter_map(|to| arrive(to, &state, &mut states)));
    }
    states
}

/// The calls that lead to a block's landing pad: those between its `EH_LABEL`s, or else all.
fn throwing_calls(function: &Function, block: Block) -> Vec<Inst> {
    let mut labels = function.insts(block).filter(|&i| function.opcode(i) == Opcode::EH_LABEL);
    if function.attributes(block).is_landing_pad {
        // A pad's own label comes before its code.
        let code = function.insts(block).find(|&inst| !is_meta(function, inst));
        if labels.clone().next().is_some_and(|first| Some(first) < code) {
            labels.next();
        }
    }
    let calls = function.insts(block).filter(|&inst| is_call(function, inst));
    let labelled = labels.next().zip(labels.next_back()).map(|(first, last)| {
        calls.clone().filter(|call| (first..last).contains(call)).collect::<Vec<_>>()
    });
    labelled.filter(|calls| !calls.is_empty()).unwrap_or_else(|| calls.collect())
}

/// The instructions that can run after `inst`.
pub fn reachable_after(function: &Function, inst: Inst) -> Vec<Inst> {
    let start = function.block_of(inst);
    let mut later: Vec<Inst> = function.insts(start).filter(|&other| other > inst).collect();
    let mut is_seen = vec![false; function.block_count()];
    let mut waiting = vec![start];
    while let Some(block) = waiting.pop() {
        for edge in function.successors(block) {
            if !std::mem::replace(&mut is_seen[edge.to.index()], true) {
                later.extend(function.insts(edge.to));
                waiting.push(edge.to);
            }
        }
    }
    later
}
