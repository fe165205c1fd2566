//! Spares the single-pass algorithm's answer the reloads of what a register still holds.
//!
//! That algorithm works backwards, so it cannot know what registers hold: it reloads each value in each
//! block, and takes every PHI's input through a slot. One walk forwards mends the worst of this. Only
//! moves change, so regalloc2's checker judges the result as it would the original.

use mirecs_engine::table::refill;
use regalloc2::{
    Allocation, Edit, Function, InstPosition, OperandKind, Output, PReg, ProgPoint, SpillSlot,
};

use super::problem::{Node, Problem, StepId, StepKind};
use super::registers::RegSet;

type Move = (ProgPoint, Edit);

/// Counts the writes to registers, so that forgetting what one holds costs one store.
type Time = u32;

/// A register that had a slot's value at some time.
#[derive(Clone, Copy, Debug)]
struct Holder {
    preg: PReg,
    since: Time,
}

#[derive(Clone, Copy, Debug)]
struct Slot {
    /// The newest first. Two, because a reloaded register is often overwritten at once.
    holders: [Holder; 2],
    is_read: bool,
    /// Its value went from a register straight to a PHI.
    is_bypassed: bool,
    /// A move in [`Forwarder::deferred`] names it.
    is_awaited: bool,
}

/// Memory that forwarding reuses.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    slots: Vec<Slot>,
    moves: Vec<Move>,
    deferred: Vec<Move>,
}

struct Forwarder<'a> {
    slots: &'a mut [Slot],
    moves: &'a mut Vec<Move>,
    /// Copies between slots that wait, because their register may hold what a later one wants.
    deferred: &'a mut Vec<Move>,
    now: Time,
    /// Nothing is known from before this.
    epoch: Time,
    /// By [`RegSet::index`].
    written: [Time; RegSet::CAPACITY],
    /// The node is an edge, so what it loads is not there for the next node.
    is_aside: bool,
}

/// Replaces the moves of `output`.
pub(super) fn forward(problem: &Problem, output: &mut Output, scratch: &mut Scratch) {
    let Scratch { slots, moves, deferred } = scratch;
    let holders = [Holder { preg: PReg::invalid(), since: 0 }; 2];
    refill(
        slots,
        output.num_spillslots,
        Slot { holders, is_read: false, is_bypassed: false, is_awaited: false },
    );
    moves.clear();
    let mut forwarder =
        Forwarder { slots, moves, deferred, now: 0, epoch: 0, written: [0; _], is_aside: false };
    let (mut rest, mut last_block) = (&output.edits[..], 0);
    for (index, node) in problem.nodes.iter().enumerate() {
        let predecessors = problem.block_preds(regalloc2::Block::new(index));
        if !matches!(predecessors, [only] if only.index() == last_block) {
            forwarder.forget();
        }
        forwarder.is_aside = node.edge_to.is_some();
        if !forwarder.is_aside {
            last_block = index;
        }
        forwarder.node(problem, output, node, &mut rest);
    }
    assert!(rest.is_empty(), "nothing follows the last step of a node");
    // Any other spill stays even if nothing reads it, since it keeps its variable visible.
    moves.retain(|&(point, Edit::Move { to, .. })| {
        let slot = to.as_stack().map(|slot| slots[slot.index()]);
        let is_needless = slot.is_some_and(|slot| slot.is_bypassed && !slot.is_read);
        !(is_needless && point.pos() == InstPosition::After)
    });
    std::mem::swap(moves, &mut output.edits);
}

impl Forwarder<'_> {
    #[inline]
    fn node(&mut self, problem: &Problem, output: &Output, node: &Node, rest: &mut &[Move]) {
        for (id, step) in (node.steps.start..).map(StepId).zip(&problem.steps[node.steps.range()]) {
            let (before, constraints) =
                (ProgPoint::before(id), &problem.constraints[step.constraints.range()]);
            let places = &output.allocs[output.inst_alloc_offsets[id.index()] as usize..]
                [..constraints.len()];
            let is_bare_branch =
                step.kind == StepKind::Branch && !places.iter().any(|place| place.is_reg());
            // Those that follow the step before come first.
            while let Some(edit) = rest.first().filter(|edit| edit.0 <= before) {
                let mut count = 1;
                if is_bare_branch && edit.0 == before {
                    count = rest.iter().take_while(|edit| edit.0 == before).count();
                    self.pass_to_phis(&rest[..count]);
                } else {
                    self.transfer(edit);
                }
                *rest = &rest[count..];
            }
            if step.clobbers != 0 {
                self.forget();
            }
            for (constraint, place) in constraints.iter().zip(places) {
                if constraint.kind() == OperandKind::Def
                    && let Some(preg) = place.as_reg()
                {
                    self.overwrite(preg);
                }
            }
        }
    }

    fn forget(&mut self) {
        self.now += 1;
        self.epoch = self.now;
    }

    #[inline]
    fn overwrite(&mut self, preg: PReg) {
        self.now += 1;
        self.written[RegSet::index(preg)] = self.now;
    }

    /// A register that has what `slot` has, and `wanted` if that does.
    #[inline]
    fn holder(&self, slot: usize, wanted: PReg) -> Option<PReg> {
        let [newer, older] = self.slots[slot].holders.map(|Holder { preg, since }| {
            (since >= self.epoch && since >= self.written[RegSet::index(preg)]).then_some(preg)
        });
        if older == Some(wanted) { older } else { newer.or(older) }
    }

    #[inline]
    fn note_holder(&mut self, slot: usize, preg: PReg) {
        if !self.is_aside {
            let holders = &mut self.slots[slot].holders;
            *holders = [Holder { preg, since: self.now }, holders[0]];
        }
    }

    fn transfer(&mut self, &(point, Edit::Move { mut from, to }): &Move) {
        match (from.as_stack(), to.as_reg(), from.as_reg().zip(to.as_stack())) {
            (Some(slot), Some(preg), _) => {
                match self.holder(slot.index(), preg) {
                    Some(holder) if holder == preg => return,
                    Some(holder) => from = Allocation::reg(holder),
                    None => self.slots[slot.index()].is_read = true,
                }
                self.overwrite(preg);
                self.note_holder(slot.index(), preg);
            }
            (None, Some(preg), _) => self.overwrite(preg),
            (.., Some((preg, slot))) => {
                self.slots[slot.index()].holders.iter_mut().for_each(|holder| holder.since = 0);
                self.note_holder(slot.index(), preg);
            }
            _ => unreachable!("regalloc2 moves through a register"),
        }
        self.moves.push((point, Edit::Move { from, to }));
    }

    /// The moves before a branch that reads no register. Only the slots that they fill matter afterwards.
    fn pass_to_phis(&mut self, mut moves: &[Move]) {
        while let Some(first) = moves.first() {
            let Some((from, through, to)) = slot_to_slot(moves) else {
                self.catch_up();
                self.transfer(first);
                moves = &moves[1..];
                continue;
            };
            let is_free = [from, to].iter().all(|slot| !self.slots[slot.index()].is_awaited);
            match self.holder(from.index(), through).filter(|_| is_free) {
                Some(holder) => {
                    self.slots[from.index()].is_bypassed = true;
                    let (from, to) = (Allocation::reg(holder), Allocation::stack(to));
                    self.transfer(&(first.0, Edit::Move { from, to }));
                }
                None => {
                    [from, to].iter().for_each(|slot| self.slots[slot.index()].is_awaited = true);
                    self.deferred.extend_from_slice(&moves[..2]);
                }
            }
            moves = &moves[2..];
        }
        self.catch_up();
    }

    #[inline]
    fn catch_up(&mut self) {
        for index in 0..self.deferred.len() {
            let edit @ (_, Edit::Move { from, to }) = &self.deferred[index].clone();
            if let Some(slot) = from.as_stack().or(to.as_stack()) {
                self.slots[slot.index()].is_awaited = false;
            }
            self.transfer(edit);
        }
        self.deferred.clear();
    }
}

/// The source, register and destination of the first two moves, if they copy a slot and nothing else reads that register.
#[inline]
fn slot_to_slot(moves: &[Move]) -> Option<(SpillSlot, PReg, SpillSlot)> {
    let [(_, Edit::Move { from, to: loaded }), (_, Edit::Move { from: stored, to }), rest @ ..] =
        moves
    else {
        return None;
    };
    let copy = (from.as_stack()?, loaded.as_reg()?, to.as_stack()?);
    let mut later = rest.iter().map(|(_, Edit::Move { from, to })| (from, to));
    let next_mention = later.find(|&(from, to)| from == loaded || to == loaded);
    (loaded == stored && next_mention.is_none_or(|(from, _)| from != loaded)).then_some(copy)
}
