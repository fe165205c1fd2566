//! The edits of one pass on one function, gathered first and then made together.

use std::ops::Range;

use mirecs_engine::debug::{IdentityError, InstNumber, Substitution, ValueRef};
use mirecs_engine::ir::{
    Block, BlockAttributes, BlockId, Constant, Edge, Function, Inst, InstRow, Operand, Rewrite,
    Splices, Str,
};
use mirecs_engine::table::{Id, Interner, Span};
use mirecs_engine::target::{Opcode, PhysReg, SubRegIndex};

use super::live_ins::LiveIns;
use super::{Change, x86};
use crate::Diagnostic;

mirecs_engine::ids! {
    /// An addition to the constant pool.
    pub struct NewConstant;
}

/// A place where an expansion ends one block and begins another.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    /// The first row of the new block.
    pub row: u32,
    /// Where the block that ends may go. Both are the same if there is one way.
    pub successors: [Block; 2],
}

/// A row that gets its operands once the new blocks exist.
#[derive(Clone, Copy, Debug)]
pub struct Branch {
    pub row: u32,
    pub operands: Span,
}

/// A register that an operand of a new instruction defines.
#[derive(Clone, Copy, Debug)]
pub struct Definition {
    pub row: usize,
    pub operand: u32,
    pub reg: PhysReg,
}

/// What stands for a value once its pseudo is gone.
#[derive(Clone, Copy, Debug)]
pub enum Heir {
    /// Part or all of what a new instruction defines.
    Operand { row: u32, operand: u32, subreg: SubRegIndex },
    /// A new `DBG_PHI`.
    Phi(InstNumber),
}

/// A value of the pseudo `inst`, with its heir.
#[derive(Clone, Copy, Debug)]
pub struct Succession {
    pub inst: Inst,
    pub from: ValueRef,
    pub heir: Heir,
}

/// The replacement of one instruction by none, or by several.
#[derive(Clone, Copy, Debug)]
struct Splice {
    inst: Inst,
    rows: Span,
    splits: Span,
}

/// Edits that have not been made yet. Rows are indices into `rows`.
#[derive(Debug, Default)]
pub struct Plan {
    pub rows: Vec<InstRow>,
    pub renames: Vec<(Inst, Opcode)>,
    /// Renames that also add a zero, as the operand with this index.
    pub added_zeros: Vec<(Inst, Opcode, u16)>,
    /// New forms of instructions that are no pseudos.
    pub amendments: Vec<(Inst, InstRow)>,
    /// Instructions that one row replaces, which moves no other.
    in_place: Vec<(Inst, u32)>,
    /// In layout order.
    splices: Vec<Splice>,
    /// One for each new block.
    pub splits: Vec<Split>,
    pub branches: Vec<Branch>,
    pub branch_operands: Vec<Operand>,
    pub successions: Vec<Succession>,
    /// Each with its alignment.
    pub constants: Interner<NewConstant, (Str, u32)>,
    pub x86: x86::FrameFacts,

    // What a site keeps between instructions.
    pub latest_opcode: Opcode,
    pub operands: Vec<Operand>,
    pub header: Vec<Operand>,
    /// Kept only for a pseudo that has a number.
    pub definitions: Vec<Definition>,

    edits: Splices,
    rewrite: Rewrite,
    edges: Vec<Edge>,
    /// The blocks that each expansion added, by their places in the new layout.
    new_blocks: Vec<Range<u32>>,
    live_ins: LiveIns,
}

impl Plan {
    pub fn clear(&mut self) {
        self.rows.clear();
        self.renames.clear();
        self.added_zeros.clear();
        self.amendments.clear();
        self.in_place.clear();
        self.splices.clear();
        self.splits.clear();
        self.branches.clear();
        self.branch_operands.clear();
        self.successions.clear();
        self.constants.clear();
        self.new_blocks.clear();
        self.x86 = x86::FrameFacts::default();
    }

    /// Replaces `inst` by the rows and splits that have been added since these counts.
    #[inline]
    pub fn replace(&mut self, inst: Inst, first_row: usize, first_split: usize) {
        let rows = Span { start: first_row as u32, end: self.rows.len() as u32 };
        let splits = Span { start: first_split as u32, end: self.splits.len() as u32 };
        if rows.range().len() == 1 && splits.is_empty() {
            self.in_place.push((inst, rows.start));
        } else {
            self.splices.push(Splice { inst, rows, splits });
        }
    }

    /// Makes the edits, or none of them.
    pub fn commit(&mut self, function: &mut Function) -> Result<Change, Diagnostic> {
        if self.renames.is_empty()
            && self.added_zeros.is_empty()
            && self.in_place.is_empty()
            && self.splices.is_empty()
        {
            return Ok(Change::Nothing);
        }
        self.record_successions(function)
            .map_err(|error| Diagnostic::new("unexpandable-pseudo", error.to_string()))?;
        let constants = self.constants.values().iter();
        function
            .constants
            .extend(constants.map(|&(value, alignment)| Constant { value, alignment }));
        for &(inst, opcode) in &self.renames {
            function.set_row(inst, function.row(inst).with_opcode(opcode));
        }
        for &(inst, opcode, index) in &self.added_zeros {
            function.insert_immediate(inst, opcode, index.into(), 0);
        }
        for &(inst, row) in &self.amendments {
            function.set_row(inst, row);
        }
        for &(inst, row) in &self.in_place {
            function.set_row(inst, self.rows[row as usize]);
        }
        for &Branch { row, operands } in &self.branches {
            let row = &mut self.rows[row as usize];
            *row = function.with_operands(*row, &self.branch_operands[operands.range()]);
        }
        if self.splits.is_empty() {
            for splice in &self.splices {
                self.edits.replace(splice.inst, self.rows[splice.rows.range()].iter().copied());
            }
            function.splice(&mut self.edits);
            return Ok(Change::Instructions);
        }
        self.stream(function);
        if function.properties.tracks_liveness {
            self.live_ins.fill(function, &self.new_blocks);
        }
        Ok(Change::Blocks)
    }

    fn record_successions(&mut self, function: &mut Function) -> Result<(), IdentityError> {
        // Each heir is new, so only running out of numbers can stop a substitution.
        let numbers_left = u32::MAX - function.highest_number().0;
        if self.successions.len() > numbers_left as usize {
            return Err(IdentityError::OutOfNumbers);
        }
        for &Succession { inst, from, heir } in &self.successions {
            match heir {
                Heir::Operand { row, operand, subreg } => {
                    let row = &mut self.rows[row as usize];
                    function.record_moved_definition(inst, from.operand, row, operand, subreg)?;
                }
                Heir::Phi(_) if function.substitutions().row_of(from).is_some() => {}
                Heir::Phi(number) => {
                    let to = ValueRef { number, operand: 0 };
                    function.substitute(Substitution::new(from, to, SubRegIndex::NONE))?;
                }
            }
        }
        Ok(())
    }

    /// Lays the function out again, with the splices and their blocks.
    fn stream(&mut self, function: &mut Function) {
        let old_blocks = function.block_count();
        let mut next_id = first_free_block_id(function);
        self.rewrite.reserve(function.inst_count() + self.rows.len() - self.in_place.len());
        let mut splices = self.splices.iter().peekable();
        // The first old row that has not been dealt with.
        let mut kept = 0;
        for block in function.blocks() {
            let Range { start, end } = function.inst_range(block);
            let mut current = block;
            self.rewrite.begin_after(block, start - kept);
            while let Some(splice) = splices.next_if(|splice| splice.inst.index() < end) {
                self.rewrite.keep(function, kept..splice.inst.index());
                kept = splice.inst.index() + 1;
                let mut rows = splice.rows.range();
                for split in &self.splits[splice.splits.range()] {
                    let ended = &self.rows[rows.start..split.row as usize];
                    self.rewrite.place_all(ended);
                    rows.start = split.row as usize;
                    if current == block {
                        self.edges.clear();
                        self.edges.extend_from_slice(function.successors(block));
                    }
                    set_even_edges(function, current, split.successors);
                    current = push_block_like(function, block, &mut next_id);
                    self.rewrite.begin(current);
                }
                self.rewrite.place_all(&self.rows[rows]);
                if !splice.splits.is_empty() {
                    let Span { start, end } = splice.splits;
                    self.new_blocks.push(block.0 + 1 + start..block.0 + 1 + end);
                }
            }
            if current != block {
                function.set_successors(current, &self.edges);
            }
        }
        self.rewrite.keep(function, kept..function.inst_count());
        debug_assert_eq!(function.block_count(), old_blocks + self.splits.len());
        function.apply(&mut self.rewrite);
    }
}

fn first_free_block_id(function: &Function) -> u32 {
    let ids = function.blocks().filter_map(|block| function.attributes(block).id);
    ids.map(|id| id.base.saturating_add(1)).max().unwrap_or(0)
}

/// Adds a block that continues `origin`.
fn push_block_like(function: &mut Function, origin: Block, next_id: &mut u32) -> Block {
    let &BlockAttributes { name, id, .. } = function.attributes(origin);
    let id = id.map(|_| BlockId { base: *next_id, clone: 0 });
    *next_id = next_id.saturating_add(1);
    let attributes = BlockAttributes { name, id, ..BlockAttributes::default() };
    function.push_block(attributes, function.block_source_line(origin))
}

fn set_even_edges(function: &mut Function, from: Block, successors: [Block; 2]) {
    let count = if successors[0] == successors[1] { 1 } else { 2 };
    let edges = successors.map(|to| Edge { to, probability: (1 << 31) / count as u32 });
    function.set_successors(from, &edges[..count]);
}
