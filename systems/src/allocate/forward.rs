//! Spares the single-pass algorithm's answer the moves of what a register already holds.
//!
//! That algorithm works backwards, so it cannot know what registers hold: it reloads each value in each
//! block, and takes every PHI's input through a slot. One walk forwards reads such values where they are,
//! and drops the moves that nothing then needs. regalloc2's checker judges the result as it would the original.

use std::hint::select_unpredictable;

use mirecs_engine::table::refill;
use regalloc2::{
    Allocation, Edit, Function, InstPosition, OperandConstraint, OperandKind, OperandPos, Output,
    PReg, ProgPoint, SpillSlot,
};

use super::problem::{Constraint, NodeId, Problem, Step, StepId, StepKind};
use super::registers::RegSet;

type Move = (ProgPoint, Edit);

/// Counts the writes to registers, so that forgetting what one holds costs one store.
type Time = u32;

/// A register that had some value at some time.
#[derive(Clone, Copy, Debug)]
struct Holder {
    preg: PReg,
    since: Time,
}

impl Holder {
    const NONE: Self = Self { preg: PReg::invalid(), since: 0 };
}

#[derive(Clone, Copy, Debug)]
struct Slot {
    /// The newest first. Two, because a reloaded register is often overwritten at once.
    holders: [Holder; 2],
    is_read: bool,
    /// Its value went from a register straight to a PHI.
    is_bypassed: bool,
    /// A move in [`Scratch::deferred`] names it.
    is_awaited: bool,
}

impl Slot {
    const UNUSED: Self =
        Self { holders: [Holder::NONE; 2], is_read: false, is_bypassed: false, is_awaited: false };
}

/// Memory that forwarding reuses.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    slots: Vec<Slot>,
    /// The new moves, each with whether it is needed. One between registers is not until its result is read.
    moves: Vec<(Move, bool)>,
    /// Copies between slots that wait, because their register may hold what a later one wants.
    deferred: Vec<Move>,
}

struct Forwarder<'a> {
    scratch: &'a mut Scratch,
    now: Time,
    /// Nothing is known from before this.
    epoch: Time,
    /// By [`RegSet::index`].
    written: [Time; RegSet::CAPACITY],
    /// The registers that were last written by a move from another.
    copies: RegSet,
    /// For each of those, that other and the move's row.
    sources: [(Holder, u32); RegSet::CAPACITY],
    /// The node is an edge, so what it loads is not there for the next node.
    is_aside: bool,
}

/// Replaces the moves of `output`, and some of its operands' registers.
pub(super) fn forward(problem: &Problem, output: &mut Output, scratch: &mut Scratch) {
    refill(&mut scratch.slots, output.num_spillslots, Slot::UNUSED);
    let mut forwarder = Forwarder {
        scratch,
        now: 0,
        epoch: 0,
        written: [0; _],
        copies: RegSet::default(),
        sources: [(Holder::NONE, 0); _],
        is_aside: false,
    };
    let (mut moves, mut places, mut last_block) = (&output.edits[..], &mut output.allocs[..], 0);
    for (index, node) in problem.nodes.iter().enumerate() {
        if !matches!(problem.block_preds(NodeId::new(index)), [only] if only.index() == last_block)
        {
            forwarder.forget();
        }
        forwarder.is_aside = node.edge_to.is_some();
        if !forwarder.is_aside {
            last_block = index;
        }
        for (id, step) in (node.steps.start..).map(StepId).zip(&problem.steps[node.steps.range()]) {
            let constraints = &problem.constraints[step.constraints.range()];
            let own = places.split_off_mut(..constraints.len()).expect("each operand has a place");
            forwarder.moves_before(id, step, own, &mut moves);
            forwarder.step(step, constraints, own);
        }
    }
    assert!(moves.is_empty(), "no move follows a function's last step");

    let Scratch { slots, moves, .. } = scratch;
    output.edits.clear();
    for (edit @ (point, Edit::Move { to, .. }), is_needed) in moves.drain(..) {
        // Any other spill stays even if nothing reads it, since it keeps its variable visible.
        let is_bypassed =
            |slot: SpillSlot| slots[slot.index()].is_bypassed && !slots[slot.index()].is_read;
        if is_needed
            && !(point.pos() == InstPosition::After && to.as_stack().is_some_and(is_bypassed))
        {
            output.edits.push(edit);
        }
    }
}

impl Forwarder<'_> {
    /// Takes the moves up to a step's instruction from the front of `moves`.
    #[inline(always)]
    fn moves_before(
        &mut self,
        id: StepId,
        step: &Step,
        places: &[Allocation],
        moves: &mut &[Move],
    ) {
        let before = ProgPoint::before(id);
        while let Some(edit) = moves.first().filter(|edit| edit.0 <= before) {
            let mut count = 1;
            if step.kind == StepKind::Branch
                && edit.0 == before
                && !places.iter().any(|place| place.is_reg())
            {
                count = moves.iter().take_while(|edit| edit.0 == before).count();
                self.pass_to_phis(&moves[..count]);
            } else {
                self.transfer(edit);
            }
            *moves = &moves[count..];
        }
    }

    #[inline(always)]
    fn step(&mut self, step: &Step, constraints: &[Constraint], places: &mut [Allocation]) {
        let (mut results, mut inputs) = (RegSet::default(), RegSet::default());
        for (constraint, &place) in constraints.iter().zip(&*places) {
            // Which kind an operand is, is hard to predict.
            let preg = PReg::from_index(place.index() % PReg::NUM_INDEX);
            let bit = u64::from(place == Allocation::reg(preg)) << RegSet::index(preg);
            let written = select_unpredictable(constraint.kind() == OperandKind::Def, bit, 0);
            (results.0, inputs.0) = (results.0 | written, inputs.0 | (bit ^ written));
        }
        if inputs.0 & self.copies.0 != 0 {
            self.read_copies(constraints, places);
        }
        if step.clobbers != 0 {
            self.forget();
        }
        self.now += 1;
        self.copies = self.copies.without(results);
        results.indices().for_each(|index| self.written[index] = self.now);
    }

    #[inline(never)]
    fn read_copies(&mut self, constraints: &[Constraint], places: &mut [Allocation]) {
        for (index, (constraint, place)) in constraints.iter().zip(places).enumerate() {
            if let Some(preg) = place.as_reg().filter(|&preg| self.copies.contains(preg))
                && constraint.kind() == OperandKind::Use
            {
                *place = Allocation::reg(self.read(preg, takes_any_register(constraints, index)));
            }
        }
    }

    fn forget(&mut self) {
        self.now += 1;
        self.epoch = self.now;
    }

    #[inline(always)]
    fn overwrite(&mut self, preg: PReg) {
        self.now += 1;
        self.written[RegSet::index(preg)] = self.now;
        self.copies.remove(preg);
    }

    #[inline(always)]
    fn still_holds(&self, Holder { preg, since }: Holder) -> Option<PReg> {
        (since >= self.epoch && since >= self.written[RegSet::index(preg)]).then_some(preg)
    }

    /// Where to read what `preg` holds: in the register that it is a copy of, if that may be and is still there.
    #[inline(always)]
    fn read(&mut self, preg: PReg, may_be_other: bool) -> PReg {
        if self.copies.contains(preg) {
            let (source, row) = self.sources[RegSet::index(preg)];
            match self.still_holds(source).filter(|_| may_be_other) {
                Some(source) => return source,
                None => self.scratch.moves[row as usize].1 = true,
            }
        }
        preg
    }

    /// A register that has what `slot` has, and `wanted` if that does.
    #[inline(always)]
    fn holder(&self, slot: SpillSlot, wanted: PReg) -> Option<PReg> {
        let [newer, older] = self.scratch.slots[slot.index()].holders;
        let (newer, older) = (self.still_holds(newer), self.still_holds(older));
        if older == Some(wanted) { older } else { newer.or(older) }
    }

    #[inline(always)]
    fn note_holder(&mut self, slot: SpillSlot, preg: PReg) {
        if !self.is_aside {
            let holders = &mut self.scratch.slots[slot.index()].holders;
            *holders = [Holder { preg, since: self.now }, holders[0]];
        }
    }

    fn transfer(&mut self, &(point, Edit::Move { from, to }): &Move) {
        match (from.as_reg(), from.as_stack(), to.as_reg(), to.as_stack()) {
            (Some(from), _, Some(to), _) => self.copy(point, from, to),
            (Some(preg), _, _, Some(slot)) => self.store(point, preg, slot),
            (_, Some(slot), Some(preg), _) => {
                match self.holder(slot, preg) {
                    Some(holder) if holder == preg => return,
                    Some(holder) => self.copy(point, holder, preg),
                    None => {
                        self.scratch.slots[slot.index()].is_read = true;
                        self.overwrite(preg);
                        self.scratch.moves.push(((point, Edit::Move { from, to }), true));
                    }
                }
                self.note_holder(slot, preg);
            }
            _ => unreachable!("regalloc2 moves through a register"),
        }
    }

    #[inline(always)]
    fn copy(&mut self, point: ProgPoint, from: PReg, to: PReg) {
        let from = self.read(from, true);
        if from != to {
            self.overwrite(to);
            self.copies.insert(to);
            let row = self.scratch.moves.len() as u32;
            self.sources[RegSet::index(to)] = (Holder { preg: from, since: self.now }, row);
            let (from, to) = (Allocation::reg(from), Allocation::reg(to));
            self.scratch.moves.push(((point, Edit::Move { from, to }), false));
        }
    }

    #[inline(always)]
    fn store(&mut self, point: ProgPoint, preg: PReg, slot: SpillSlot) {
        let (from, to) = (Allocation::reg(self.read(preg, true)), Allocation::stack(slot));
        self.scratch.moves.push(((point, Edit::Move { from, to }), true));
        self.scratch.slots[slot.index()].holders = [Holder::NONE; 2];
        self.note_holder(slot, preg);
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
            let (holder, slots) = (self.holder(from, through), &mut self.scratch.slots);
            match holder
                .filter(|_| !slots[from.index()].is_awaited && !slots[to.index()].is_awaited)
            {
                Some(holder) => {
                    slots[from.index()].is_bypassed = true;
                    self.store(first.0, holder, to);
                }
                None => {
                    (slots[from.index()].is_awaited, slots[to.index()].is_awaited) = (true, true);
                    self.scratch.deferred.extend_from_slice(&moves[..2]);
                }
            }
            moves = &moves[2..];
        }
        self.catch_up();
    }

    fn catch_up(&mut self) {
        for index in 0..self.scratch.deferred.len() {
            let edit @ (_, Edit::Move { from, to }) = self.scratch.deferred[index].clone();
            if let Some(slot) = from.as_stack().or(to.as_stack()) {
                self.scratch.slots[slot.index()].is_awaited = false;
            }
            self.transfer(&edit);
        }
        self.scratch.deferred.clear();
    }
}

/// Whether input `index` of a step is read before anything is written, and from whichever register has it.
fn takes_any_register(constraints: &[Constraint], index: usize) -> bool {
    let binds = |other: &Constraint| {
        other.kind() == OperandKind::Def
            && (other.pos() == OperandPos::Early
                || other.constraint() == OperandConstraint::Reuse(index))
    };
    let own = constraints[index];
    own.constraint() == OperandConstraint::Reg
        && own.pos() == OperandPos::Early
        && !constraints.iter().any(binds)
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
