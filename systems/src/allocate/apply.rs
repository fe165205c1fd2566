//! Rewrites a function from regalloc2's answer.

use mirecs_engine::debug::{DebugLoc, InstNumber};
use mirecs_engine::ir::{
    Block, BlockAttributes, Edge, FrameIndex, FrameObject, Function, Inst, ObjectKind, Operand,
    Reg, RegFlags, RegOperand, Rewrite,
};
use mirecs_engine::table::{Id, ids_in, refill};
use mirecs_engine::target::{Opcode, PhysReg};
use regalloc2::{Allocation, Edit, InstPosition, Output, PReg, ProgPoint};

use super::assign::assign_registers;
use super::problem::{NO_INST, Node, Problem, StepId, StepKind};
use super::registers::{Bank, Registers, Role, Transfer};
use crate::expand::Change;

/// A new block on an edge, for the moves that belong to that edge alone.
#[derive(Clone, Copy, Debug)]
struct Detour {
    block: Block,
    to: Block,
    step: StepId,
    location: DebugLoc,
}

/// Memory that rewriting reuses.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    /// The numbers that name arguments, with their registers.
    pub arguments: Vec<(PhysReg, InstNumber)>,
    rewrite: Rewrite,
    /// By virtual register: the width of its registers.
    widths: Vec<u8>,
    /// By regalloc2's spill slot.
    slots: Vec<Option<FrameIndex>>,
    /// For each of the problem's parameters, where it is as its block begins.
    phi_places: Vec<Allocation>,
    /// By block: where the current block's branches to it go instead.
    redirections: Vec<Option<Block>>,
    /// The detours that cannot fall into their targets. They follow the function's own blocks.
    outlying: Vec<Detour>,
    edges: Vec<Edge>,
}

struct Writer<'a> {
    function: &'a mut Function,
    registers: &'static Registers,
    problem: &'a Problem,
    output: &'a Output,
    scratch: &'a mut Scratch,
    /// The moves that are still to come, from the current step on.
    edits: &'a [(ProgPoint, Edit)],
    /// The width of a vector register that holds the widest value.
    vector_bytes: u8,
}

pub(super) fn apply(
    function: &mut Function,
    problem: &Problem,
    output: &Output,
    scratch: &mut Scratch,
) -> Change {
    let (registers, block_count) = (Registers::of(function.triple.arch), function.block_count());
    make_slots(function, problem, output, &mut scratch.slots);
    refill(&mut scratch.redirections, block_count, None);
    refill(&mut scratch.phi_places, problem.parameters.len(), Allocation::none());
    // A PHI may move within its first step. Its first place comes first.
    for &(row, _, _, place) in output.debug_locations.iter().rev() {
        scratch.phi_places[row as usize] = place;
    }
    scratch.outlying.clear();
    scratch.rewrite.reserve(function.inst_count() + output.edits.len());

    assign_registers(function, problem, output, &mut scratch.widths);
    let has_register =
        registers.sized(PReg::new(0, Bank::Float), problem.vector_bytes) != PhysReg::NONE;
    let vector_bytes = if has_register { problem.vector_bytes } else { 16 };
    let edits = &output.edits[..];
    let mut writer = Writer { function, registers, problem, output, scratch, edits, vector_bytes };
    let mut has_unreachable = false;
    for block in ids_in::<Block>(0..block_count) {
        writer.scratch.rewrite.begin(block);
        match problem.node_of[block.index()] {
            Some(node) => writer.block(node.index()),
            None => {
                has_unreachable = true;
                writer.function.set_successors(block, &[]);
                writer.function.set_block_live_ins(block, &[]);
                writer.scratch.rewrite.place((registers.machine.trap)(writer.function));
            }
        }
    }
    for index in 0..writer.scratch.outlying.len() {
        let detour = writer.scratch.outlying[index];
        writer.detour(detour);
        let jump = (registers.machine.jump)(writer.function, detour.to);
        writer.scratch.rewrite.place(jump.with_location(detour.location));
    }
    function.apply(&mut scratch.rewrite);
    let same_graph = function.block_count() == block_count && !has_unreachable;
    if same_graph { Change::Instructions } else { Change::Blocks }
}

impl Writer<'_> {
    fn block(&mut self, index: usize) {
        let (problem, node) = (self.problem, &self.problem.nodes[index]);
        let edges = problem.nodes[index + 1..].iter().take_while(|next| next.edge_to.is_some());
        let edges = &problem.nodes[index + 1..][..edges.count()];
        let count = self.function.block_count();
        let following = if edges.is_empty() { None } else { self.open_detours(node, edges) };
        let rows = self.function.inst_range(node.block);
        let steps = &problem.steps[node.steps.range()];
        let first_mended = match steps[steps.len() - 1].inst {
            _ if problem.has_last_marks => rows.start,
            terminator if self.function.block_count() != count => terminator.index(),
            _ => rows.end,
        };
        ids_in(first_mended..rows.end).for_each(|inst| self.mend(inst));
        self.name_values(node);

        // The arguments' step has no instruction, and neither has a fall-through.
        let has_arguments = (steps[0].inst, steps[0].kind) == (NO_INST, StepKind::Plain);
        let mut kept = rows.start;
        self.seek(StepId(node.steps.start));
        while let Some((point, from, to)) = self.next_move(StepId(node.steps.end - 1)) {
            let served = (point.inst().0 - node.steps.start) as usize;
            let next = (served + usize::from(point.pos() == InstPosition::After))
                .max(has_arguments.into());
            // Moves come after the debug instructions, which then find their values where they were computed.
            let end = steps[next].inst.index().min(rows.end);
            self.scratch.rewrite.keep_except(self.function, kept..end, &problem.is_absorbed);
            kept = end;
            let served = match steps[served].inst {
                NO_INST if served != 0 => steps[served - 1].inst,
                inst => inst,
            };
            self.transfer(from, to, self.location(served));
        }
        self.scratch.rewrite.keep_except(self.function, kept..rows.end, &problem.is_absorbed);

        for to in edges.iter().filter_map(|edge| edge.edge_to) {
            self.scratch.redirections[to.index()] = None;
        }
        if let Some(detour) = following {
            self.detour(detour);
        }
    }

    /// Gives a block to each edge that has moves. Returns the one that belongs right after `node`.
    fn open_detours(&mut self, node: &Node, edges: &[Node]) -> Option<Detour> {
        let location = self.location(self.problem.steps[node.steps.end as usize - 1].inst);
        let (count, mut following) = (self.function.block_count(), None);
        for edge in edges {
            let step = StepId(edge.steps.start);
            self.seek(step);
            let has_moves = self.edits.first().is_some_and(|(point, _)| point.inst() == step);
            let Some(to) = edge.edge_to.filter(|_| has_moves) else { continue };
            let block = self.function.push_block(BlockAttributes::default(), 0);
            self.function.set_successors(block, &[Edge::to(to)]);
            self.scratch.redirections[to.index()] = Some(block);
            let detour = Detour { block, to, step, location };
            if to.0 == node.block.0 + 1 {
                following = Some(detour);
            } else {
                self.scratch.outlying.push(detour);
            }
        }
        if self.function.block_count() != count {
            let Scratch { redirections, edges, .. } = &mut *self.scratch;
            let redirect = |to: &mut Block| *to = redirections[to.index()].unwrap_or(*to);
            edges.clear();
            edges.extend_from_slice(self.function.successors(node.block));
            edges.iter_mut().for_each(|edge| redirect(&mut edge.to));
            self.function.set_successors(node.block, edges);
            if !self.function.jump_tables.is_empty() {
                for &table in &self.problem.tables[node.block.index()] {
                    self.function.jump_tables[table as usize].blocks.iter_mut().for_each(redirect);
                }
            }
        }
        following
    }

    fn detour(&mut self, Detour { block, step, location, .. }: Detour) {
        self.scratch.rewrite.begin(block);
        self.seek(step);
        while let Some((_, from, to)) = self.next_move(step) {
            self.transfer(from, to, location);
        }
    }

    /// Begins a block with a `DBG_PHI` for each numbered PHI or argument.
    fn name_values(&mut self, node: &Node) {
        if node.block == Block(0) {
            for &(reg, number) in &self.scratch.arguments {
                let operands = [Operand::read(reg), Operand::Imm(number.0.into())];
                self.scratch.rewrite.place(self.function.new_short_row(Opcode::DBG_PHI, operands));
            }
        }
        for row in node.parameters.range() {
            let (value, place) = (self.problem.parameters[row], self.scratch.phi_places[row]);
            let origin = self.problem.origins[value.vreg()];
            let Some(number) = self.function.number(origin.inst) else { continue };
            let number = Operand::Imm(number.0.into());
            let row = if let Some(preg) = place.as_reg() {
                let reg = Operand::read(self.registers.sized(preg, origin.bytes));
                self.function.new_short_row(Opcode::DBG_PHI, [reg, number])
            } else if let Some(slot) = self.slot(place) {
                let bits = 8 * i64::from(origin.bytes.min(self.problem.width(value.class())));
                let slot = Operand::Frame(slot);
                self.function.new_short_row(Opcode::DBG_PHI, [slot, number, Operand::Imm(bits)])
            } else {
                continue;
            };
            self.scratch.rewrite.place(row);
        }
    }

    #[inline]
    fn location(&self, inst: Inst) -> DebugLoc {
        if inst == NO_INST { DebugLoc::NONE } else { self.function.debug_loc(inst) }
    }

    /// Leads a branch to its detours, and clears the `killed` and `dead` that moves may have made false.
    #[inline(never)]
    fn mend(&mut self, inst: Inst) {
        self.function.edit_operands(inst, |_, operand| match operand {
            Operand::Reg(it @ RegOperand { reg: Reg::Physical(reg), flags, .. })
                if matches!(self.registers.role(reg), Role::Managed(_)) =>
            {
                Some(Operand::Reg(RegOperand { flags: flags - RegFlags::LAST, ..it }))
            }
            Operand::Block(to) => self.scratch.redirections[to.index()].map(Operand::Block),
            _ => None,
        });
    }

    /// Makes `edits` begin with those of `step`. The layout mostly follows the order of the steps.
    #[inline]
    fn seek(&mut self, step: StepId) {
        let (all, start) = (&self.output.edits[..], ProgPoint::before(step));
        let done = &all[..all.len() - self.edits.len()];
        if done.last().is_some_and(|edit| edit.0 >= start)
            || self.edits.first().is_some_and(|edit| edit.0 < start)
        {
            self.edits = &all[all.partition_point(|edit| edit.0 < start)..];
        }
    }

    /// Takes the next move, if it comes before the instruction of `step`.
    #[inline(always)]
    fn next_move(&mut self, step: StepId) -> Option<(ProgPoint, Allocation, Allocation)> {
        let (&(point, Edit::Move { from, to }), rest) = self.edits.split_first()?;
        (point <= ProgPoint::before(step)).then(|| {
            self.edits = rest;
            (point, from, to)
        })
    }

    #[inline]
    fn slot(&self, place: Allocation) -> Option<FrameIndex> {
        self.scratch.slots[place.as_stack()?.index()]
    }

    fn transfer(&mut self, from: Allocation, to: Allocation, location: DebugLoc) {
        let (registers, machine) = (self.registers, self.registers.machine);
        let describe = |preg: PReg| {
            let bank = preg.class();
            let reg = registers.sized(preg, if bank == Bank::Int { 8 } else { self.vector_bytes });
            Transfer { reg, bank, bytes: self.problem.width(bank) }
        };
        let row = match (
            from.as_reg().map(describe),
            to.as_reg().map(describe),
            self.slot(from).or(self.slot(to)),
        ) {
            (Some(from), Some(to), _) => (machine.copy)(self.function, to, from.reg),
            (Some(from), None, Some(slot)) => (machine.spill)(self.function, from, slot),
            (None, Some(to), Some(slot)) => (machine.reload)(self.function, to, slot),
            _ => unreachable!(
                "regalloc2 moves through a register, and reads only slots that it writes"
            ),
        };
        self.scratch.rewrite.place(row.with_location(location));
    }
}

/// Gives a stack object to each slot that a move names, in an order that owes nothing to debug instructions.
fn make_slots(
    function: &mut Function,
    problem: &Problem,
    output: &Output,
    slots: &mut Vec<Option<FrameIndex>>,
) {
    refill(slots, output.num_spillslots, None);
    let objects = &mut function.frame.objects;
    for (_, Edit::Move { from, to }) in &output.edits {
        if let (Some(preg), Some(slot)) = (from.as_reg(), to.as_stack()) {
            slots[slot.index()].get_or_insert_with(|| {
                let bytes = problem.width(preg.class());
                let (kind, size, alignment) =
                    (ObjectKind::SpillSlot, bytes.into(), bytes.min(16).into());
                objects.push(FrameObject { kind, size, alignment, ..FrameObject::default() });
                FrameIndex::new(objects.len() - 1)
            });
        }
    }
}
