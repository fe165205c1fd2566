//! Control flow: which edges get a node of their own, and what each passes to the PHIs at its end.

use mirecs_engine::ir::{Block, Inst, Operand, Referent, Reg, RegOperand};
use mirecs_engine::table::{Id, Span, refill};
use mirecs_engine::target::Opcode;
use regalloc2::{OperandConstraint, OperandKind, OperandPos, VReg};

use super::{Outcome, Poser};
use crate::allocate::Algorithm;
use crate::allocate::problem::{Constraint, NO_INST, Node, NodeId, Problem, StepId, StepKind};
use crate::cfg::Cfg;

/// Marks a successor that is still a block's index, because that block may have no node yet.
const UNRESOLVED: u32 = 1 << 31;

/// The single-pass algorithm pays for the longest list of operands at every step, so none may grow much.
const MOST_UNREAD_PHIS: usize = 64;

impl Poser<'_> {
    pub(super) fn count_entries(&mut self, cfg: &Cfg) -> Outcome {
        let function = self.function;
        refill(&mut self.scratch.entries, function.block_count(), 0);
        refill(&mut self.scratch.table_users, function.jump_tables.len(), None);
        self.scratch.tables.clear();
        refill(&mut self.scratch.last_source, function.block_count(), None);
        for &block in cfg.order() {
            for edge in function.successors(block) {
                self.scratch.entries[edge.to.index()] += 1;
                if self.scratch.last_source[edge.to.index()].replace(block) == Some(block) {
                    return self.refuse_block(block, "a successor that is listed twice");
                }
            }
        }
        match self.scratch.entries.first() {
            Some(1..) => self.refuse_block(Block(0), "a branch to the entry block"),
            _ => Ok(()),
        }
    }

    /// Gives the newest node, that of `block`, its successors. Moves cannot precede a terminator that `has_operands`.
    pub(super) fn leave(&mut self, block: Block, has_operands: bool) {
        let (function, problem) = (self.function, &mut *self.problem);
        let (node, edges) = (problem.nodes.len() - 1, function.successors(block));
        let has_phis = |block| {
            let mut opcodes = function.opcodes()[function.inst_range(block)].iter();
            opcodes.find(|opcode| !opcode.is_debug()) == Some(&Opcode::PHI)
        };
        let start = problem.successors.len() as u32;
        for edge in edges {
            let is_critical =
                (edges.len() > 1 || has_operands) && self.scratch.entries[edge.to.index()] > 1;
            // The single-pass algorithm keeps every value in its own slot between blocks.
            if !is_critical || (self.algorithm == Algorithm::SinglePass && !has_phis(edge.to)) {
                problem.successors.push(NodeId(edge.to.0 | UNRESOLVED));
                continue;
            }
            let step = problem.steps.len() as u32;
            problem.push_step(NO_INST, StepKind::Branch, problem.constraints.len(), 0);
            problem.successors.push(NodeId::new(problem.nodes.len()));
            let (successors, parameters, arguments) = Default::default();
            let (edge_to, steps) = (Some(edge.to), Span { start: step, end: step + 1 });
            problem.nodes.push(Node { block, edge_to, steps, successors, parameters, arguments });
        }
        problem.nodes[node].successors = Span { start, end: problem.successors.len() as u32 };
        for edge in &mut problem.nodes[node + 1..] {
            let to = edge.edge_to.map(|to| NodeId(to.0 | UNRESOLVED));
            edge.successors = Span::append(&mut problem.successors, to);
        }
    }

    /// Moves on an indirect branch's edges are reached by changing its tables, so no other branch may use those.
    pub(super) fn claim_tables(&mut self, block: Block, branch: Inst) -> Outcome {
        let function = self.function;
        if function.jump_tables.is_empty() || function.successors(block).is_empty() {
            return self.refuse(branch, "an indirect branch without a jump table");
        }
        let first = self.scratch.tables.len();
        for operand in function.insts(block).flat_map(|inst| function.operands(inst)) {
            if let Operand::Symbol(symbol) = operand
                && let Referent::JumpTable(table) = function.symbols[symbol].referent
                && self.scratch.table_users[table as usize] != Some(block)
            {
                self.claim_table(block, branch, table)?;
            }
        }
        if self.scratch.tables.len() == first {
            for table in 0..function.jump_tables.len() as u32 {
                self.claim_table(block, branch, table)?;
            }
        }
        Ok(())
    }

    fn claim_table(&mut self, block: Block, branch: Inst, table: u32) -> Outcome {
        if self.scratch.table_users[table as usize].replace(block).is_some() {
            return self.refuse(branch, "a jump table that several indirect branches may use");
        }
        self.scratch.tables.push((block.index(), table));
        Ok(())
    }

    /// Completes the graph, once every block has its node and every register its value.
    pub(super) fn connect(&mut self) -> Outcome {
        let problem = &mut *self.problem;
        for successor in problem.successors.iter_mut().filter(|node| node.0 & UNRESOLVED != 0) {
            let node = problem.node_of[(successor.0 & !UNRESOLVED) as usize];
            *successor = node.expect("a reachable block has a node");
        }
        list_predecessors(problem);
        if !self.function.jump_tables.is_empty() {
            problem.tables.fill(self.function.block_count(), self.scratch.tables.iter().copied());
        }
        if problem.parameters.is_empty() {
            return Ok(());
        }
        refill(&mut self.scratch.first_argument, self.function.block_count(), 0);
        for node in 0..self.problem.nodes.len() {
            if !self.problem.nodes[node].parameters.is_empty() {
                self.pass_arguments(node)?;
            }
        }
        if self.algorithm == Algorithm::SinglePass {
            self.locate_unread_phis();
        }
        Ok(())
    }

    fn pass_arguments(&mut self, node: usize) -> Outcome {
        let (function, problem) = (self.function, &mut *self.problem);
        let Node { parameters, steps, .. } = problem.nodes[node];
        let first = problem.arguments.len();
        for &from in &problem.predecessors[problem.predecessor_rows[node].range()] {
            let from = &mut problem.nodes[from.index()];
            let unknown = std::iter::repeat_n(VReg::invalid(), parameters.range().len());
            from.arguments = Span::append(&mut problem.arguments, unknown);
            self.scratch.first_argument[from.block.index()] = from.arguments.start;
        }
        let mut missing = problem.arguments.len() - first;
        let mut phi = NO_INST;
        for (rank, row) in parameters.range().enumerate() {
            let parameter = self.problem.parameters[row];
            phi = self.problem.origins[parameter.vreg()].inst;
            if function.subprogram.is_some() || function.number(phi).is_some() {
                let (start, end) = (StepId(steps.start), StepId(steps.start + 1));
                self.problem.labels.push((parameter, start, end, row as u32));
            }
            let mut inputs = function.operands(phi).skip(1);
            while let Some((input, Operand::Block(from))) = inputs.next().zip(inputs.next()) {
                let start = self.scratch.first_argument[from.index()] as usize;
                if self.problem.node_of[from.index()].is_none() || start < first {
                    continue;
                }
                let Operand::Reg(RegOperand { reg: Reg::Virtual(reg), sub, .. }) = input else {
                    return self.refuse(phi, "a PHI of a physical register");
                };
                self.require_low_part(phi, sub)?;
                let value = self.value_of(phi, reg)?;
                if value.class() != parameter.class() {
                    return self.refuse(phi, "a PHI between general and vector registers");
                }
                let argument = &mut self.problem.arguments[start + rank];
                missing -= usize::from(std::mem::replace(argument, value) == VReg::invalid());
            }
        }
        if missing != 0 {
            return self.not_ssa(phi, "a PHI of this block lacks an input".into());
        }
        Ok(())
    }

    /// The single-pass algorithm fills the slot of a PHI that nothing reads, but says where that is only if asked.
    /// Asking adds no code, and is done with or without debug information.
    fn locate_unread_phis(&mut self) {
        let (problem, is_read) = (&mut *self.problem, &mut self.scratch.is_read);
        refill(is_read, problem.origins.len(), false);
        let uses = problem.constraints.iter().filter(|it| it.kind() == OperandKind::Use);
        for value in uses.map(|it| it.vreg()).chain(problem.arguments.iter().copied()) {
            is_read[value.vreg()] = true;
        }
        let in_slot = |&value: &VReg| {
            Constraint::new(value, OperandConstraint::Stack, OperandKind::Use, OperandPos::Early)
        };
        for node in &problem.nodes {
            let parameters = problem.parameters[node.parameters.range()].iter();
            let mut unread = parameters.filter(|value| !is_read[value.vreg()]).peekable();
            if unread.peek().is_some() {
                let own = &mut problem.steps[node.steps.start as usize].constraints;
                let start = problem.constraints.len() as u32;
                problem.constraints.extend_from_within(own.range());
                problem.constraints.extend(unread.take(MOST_UNREAD_PHIS).map(in_slot));
                *own = Span { start, end: problem.constraints.len() as u32 };
            }
        }
    }
}

fn list_predecessors(problem: &mut Problem) {
    let Problem { nodes, successors, predecessors, predecessor_rows, .. } = problem;
    refill(predecessor_rows, nodes.len(), Span::default());
    successors.iter().for_each(|to| predecessor_rows[to.index()].end += 1);
    let mut total = 0;
    for rows in predecessor_rows.iter_mut() {
        let start = total;
        total += rows.end;
        *rows = Span { start, end: start };
    }
    refill(predecessors, successors.len(), NodeId::invalid());
    for (from, node) in nodes.iter().enumerate() {
        for to in &successors[node.successors.range()] {
            let rows = &mut predecessor_rows[to.index()];
            predecessors[rows.end as usize] = NodeId::new(from);
            rows.end += 1;
        }
    }
}
