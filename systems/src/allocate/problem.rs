//! A function as regalloc2 wants it, with what is needed to lead its answer back to the MIR.
//!
//! regalloc2's blocks are called nodes here, and its instructions steps. The nodes are the reachable
//! blocks, with dominators first, each followed by a node for every edge of its own that may need moves.

use mirecs_engine::ir::{Block, Inst};
use mirecs_engine::table::{Groups, Span};
use regalloc2::{InstRange, PRegSet, VReg};

use super::registers::{Bank, RegSet};

pub(super) use regalloc2::{Block as NodeId, Inst as StepId, Operand as Constraint};

/// Stands for the start of the function, or for a fall-through, where an instruction is expected.
pub(super) const NO_INST: Inst = Inst(u32::MAX);

#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    /// The block that it is, or that the edge leaves.
    pub block: Block,
    /// For an edge, where it leads.
    pub edge_to: Option<Block>,
    pub steps: Span,
    pub successors: Span,
    /// Its PHIs: rows of [`Problem::parameters`].
    pub parameters: Span,
    /// What it passes to the PHIs of its only successor.
    pub arguments: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StepKind {
    Plain,
    Branch,
    /// The end of a block that has no successors.
    Exit,
}

/// One instruction, or all the terminators of a block.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    /// Its first instruction, or [`NO_INST`].
    pub inst: Inst,
    pub kind: StepKind,
    /// First one for each virtual operand that is not `undef`, in order. Then those of physical registers.
    pub constraints: Span,
    /// One more than its row of [`Problem::clobbers`], or 0.
    pub clobbers: u32,
}

/// What a call destroys, apart from the registers of its results.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Clobbers {
    pub lost: PRegSet,
    /// The vector registers of which only `kept_bytes` survive.
    pub truncated: RegSet,
    pub kept_bytes: u8,
}

/// The operand that computes a value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Origin {
    /// [`NO_INST`] for an argument.
    pub inst: Inst,
    /// For an argument, the index of its register.
    pub operand: u16,
    pub bytes: u8,
}

/// A numbered copy that is dropped, or a `DBG_VALUE` of a register, and the value that it stands for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Alias {
    pub inst: Inst,
    pub value: Option<VReg>,
    pub bytes: u8,
}

/// A virtual operand, and the constraint that stands for it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mention {
    pub inst: Inst,
    pub step: StepId,
    pub operand: u32,
    /// Which of the step's constraints.
    pub rank: u32,
}

#[derive(Debug, Default)]
pub(super) struct Problem {
    pub nodes: Vec<Node>,
    /// For each block, its node if it is reachable.
    pub node_of: Vec<Option<NodeId>>,
    pub successors: Vec<NodeId>,
    pub predecessors: Vec<NodeId>,
    /// For each node, its rows of `predecessors`.
    pub predecessor_rows: Vec<Span>,
    pub parameters: Vec<VReg>,
    pub arguments: Vec<VReg>,
    pub steps: Vec<Step>,
    pub constraints: Vec<Constraint>,
    pub mentions: Vec<Mention>,
    /// The virtual operands that are `undef`, and so have no constraint.
    pub undefined: Vec<(Inst, usize)>,
    /// By instruction: it is a copy or PHI that needs no code of its own.
    pub is_absorbed: Vec<bool>,
    pub clobbers: Vec<Clobbers>,
    /// By [`VReg`].
    pub origins: Vec<Origin>,
    pub aliases: Vec<Alias>,
    /// Asks where each of `parameters` is as its block begins. The label is its row.
    pub labels: Vec<(VReg, StepId, StepId, u32)>,
    /// For each indirect branch's block, the jump tables that it uses.
    pub tables: Groups<u32>,
    /// The registers that constraints name.
    pub named: RegSet,
    /// Some operand in one of those is `killed` or `dead`.
    pub has_last_marks: bool,
    /// The widest value in a vector register. regalloc2 does not say which value it moves, so all move at this width.
    pub vector_bytes: u8,
}

impl Problem {
    pub(super) fn clear(&mut self) {
        self.nodes.clear();
        self.successors.clear();
        self.parameters.clear();
        self.arguments.clear();
        self.steps.clear();
        self.constraints.clear();
        self.mentions.clear();
        self.undefined.clear();
        self.clobbers.clear();
        self.origins.clear();
        self.aliases.clear();
        self.labels.clear();
        (self.named, self.has_last_marks, self.vector_bytes) = (RegSet::default(), false, 8);
    }

    #[inline]
    pub(super) fn new_value(&mut self, bank: Bank, origin: Origin) -> VReg {
        self.origins.push(origin);
        VReg::new(self.origins.len() - 1, bank)
    }

    /// Makes a step of the constraints from `first` on.
    #[inline]
    pub(super) fn push_step(&mut self, inst: Inst, kind: StepKind, first: usize, clobbers: u32) {
        let constraints = Span { start: first as u32, end: self.constraints.len() as u32 };
        self.steps.push(Step { inst, kind, constraints, clobbers });
    }

    /// How many bytes a move or spill of a register in `bank` carries.
    #[inline]
    pub(super) fn width(&self, bank: Bank) -> u8 {
        if bank == Bank::Int { 8 } else { self.vector_bytes }
    }
}

impl regalloc2::Function for Problem {
    #[inline]
    fn num_insts(&self) -> usize {
        self.steps.len()
    }

    #[inline]
    fn num_blocks(&self) -> usize {
        self.nodes.len()
    }

    #[inline]
    fn entry_block(&self) -> NodeId {
        NodeId(0)
    }

    #[inline]
    fn block_insns(&self, node: NodeId) -> InstRange {
        let steps = self.nodes[node.index()].steps;
        InstRange::new(StepId(steps.start), StepId(steps.end))
    }

    #[inline]
    fn block_succs(&self, node: NodeId) -> &[NodeId] {
        &self.successors[self.nodes[node.index()].successors.range()]
    }

    #[inline]
    fn block_preds(&self, node: NodeId) -> &[NodeId] {
        &self.predecessors[self.predecessor_rows[node.index()].range()]
    }

    #[inline]
    fn block_params(&self, node: NodeId) -> &[VReg] {
        &self.parameters[self.nodes[node.index()].parameters.range()]
    }

    #[inline]
    fn is_ret(&self, step: StepId) -> bool {
        self.steps[step.index()].kind == StepKind::Exit
    }

    #[inline]
    fn is_branch(&self, step: StepId) -> bool {
        self.steps[step.index()].kind == StepKind::Branch
    }

    #[inline]
    fn branch_blockparams(&self, node: NodeId, _: StepId, _: usize) -> &[VReg] {
        &self.arguments[self.nodes[node.index()].arguments.range()]
    }

    #[inline]
    fn inst_operands(&self, step: StepId) -> &[Constraint] {
        &self.constraints[self.steps[step.index()].constraints.range()]
    }

    #[inline]
    fn inst_clobbers(&self, step: StepId) -> PRegSet {
        match self.steps[step.index()].clobbers.checked_sub(1) {
            Some(row) => self.clobbers[row as usize].lost,
            None => PRegSet::empty(),
        }
    }

    #[inline]
    fn num_vregs(&self) -> usize {
        self.origins.len()
    }

    #[inline]
    fn debug_value_labels(&self) -> &[(VReg, StepId, StepId, u32)] {
        &self.labels
    }

    /// In units of eight bytes.
    #[inline]
    fn spillslot_size(&self, bank: Bank) -> usize {
        usize::from(self.width(bank) / 8)
    }
}
