//! Basic blocks, their edges and their live-in registers.

use std::ops::Range;

use super::{Function, Inst, InstRow, Str};
use crate::ids;
use crate::table::{Id, Span, ids_in};
use crate::target::PhysReg;

ids! {
    /// A block's row, in layout order. Valid until a [`Function::apply`] that changes the layout.
    pub struct Block;
    /// An interned list of [`LiveIn`]s.
    pub struct LiveInList;
}

/// A block's `bb_id`, which no edit changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockId {
    /// The id of the block that this one was cloned from, or its own.
    pub base: u32,
    /// Which clone it is; 0 for an original.
    pub clone: u32,
}

/// An edge to a successor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The successor.
    pub to: Block,
    /// How often it is taken, out of 2^31, or [`Self::UNKNOWN_PROBABILITY`].
    pub probability: u32,
}

impl Edge {
    /// The probability of an edge that states none.
    pub const UNKNOWN_PROBABILITY: u32 = u32::MAX;

    /// An edge of unknown probability.
    pub fn to(to: Block) -> Self {
        Self { to, probability: Self::UNKNOWN_PROBABILITY }
    }
}

/// A register that is live on entry to a block.
// Packed, since a function may have as many live-ins as instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(Rust, packed(2))]
pub struct LiveIn {
    /// The register.
    pub reg: PhysReg,
    /// LLVM's lane mask; all ones for the whole register.
    pub lanes: u64,
}

impl From<PhysReg> for LiveIn {
    fn from(reg: PhysReg) -> Self {
        Self { reg, lanes: u64::MAX }
    }
}

/// What a block's header says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BlockAttributes {
    /// Its number in the MIR file that it was read from. Only diagnostics use it.
    pub number: Option<u32>,
    /// The IR block that it came from, as spelt after `%ir-block.`.
    pub name: Str,
    /// Attributes that no pass reads, as MIR spells them.
    pub opaque: Str,
    /// Its `bb_id`.
    pub id: Option<BlockId>,
    /// Its alignment as a power of two.
    pub log_alignment: u8,
    /// Exceptions arrive here.
    pub is_landing_pad: bool,
    /// An `asm goto` may jump here.
    pub is_inline_asm_target: bool,
    /// Its address is taken, in the IR or in machine code.
    pub is_address_taken: bool,
    /// The IR block whose address is this block's, as spelt after `%ir-block.`.
    pub address_name: Str,
}

pub(super) use rows::{BlockRow, BlockRowVec};

// A module of their own keeps the types that `StructOfArray` generates out of the public API.
mod rows {
    use super::*;

    #[derive(Default, soa_derive::StructOfArray)]
    #[soa_derive(Clone, Debug)]
    pub struct BlockRow {
        pub insts: Span,
        pub successors: Span,
        pub live_ins: LiveInList,
        pub attributes: BlockAttributes,
        pub source_line: u32,
    }
}

impl Function {
    /// How many blocks there are.
    #[inline]
    pub fn block_count(&self) -> usize {
        self.blocks.insts.len()
    }

    /// Every block in layout order. The first is the entry.
    #[inline]
    pub fn blocks(
        &self,
    ) -> impl DoubleEndedIterator<Item = Block> + ExactSizeIterator + Clone + use<> {
        ids_in(0..self.block_count())
    }

    /// The rows of a block's instructions.
    #[inline]
    pub fn inst_range(&self, block: Block) -> Range<usize> {
        self.blocks.insts[block.index()].range()
    }

    /// A block's instructions, those inside bundles included.
    #[inline]
    pub fn insts(
        &self,
        block: Block,
    ) -> impl DoubleEndedIterator<Item = Inst> + ExactSizeIterator + Clone + use<> {
        ids_in(self.inst_range(block))
    }

    /// The block that holds an instruction, by binary search.
    pub fn block_of(&self, inst: Inst) -> Block {
        Block::new(self.blocks.insts.partition_point(|insts| insts.end <= inst.0))
    }

    /// A block's outgoing edges, the fall-through included.
    #[inline]
    pub fn successors(&self, block: Block) -> &[Edge] {
        &self.edges[self.blocks.successors[block.index()].range()]
    }

    /// The registers that are live on entry to a block.
    #[inline]
    pub fn block_live_ins(&self, block: Block) -> &[LiveIn] {
        &self.block_live_ins[self.blocks.live_ins[block.index()]]
    }

    /// What a block's header says.
    #[inline]
    pub fn attributes(&self, block: Block) -> &BlockAttributes {
        &self.blocks.attributes[block.index()]
    }

    /// What a block's header says, for changing.
    pub fn attributes_mut(&mut self, block: Block) -> &mut BlockAttributes {
        &mut self.blocks.attributes[block.index()]
    }

    /// The line of the MIR file that a block's header came from, or 0.
    pub fn block_source_line(&self, block: Block) -> u32 {
        self.blocks.source_line[block.index()]
    }

    /// Adds an empty block at the end of the layout. A [`super::Rewrite`] can put it elsewhere.
    pub fn push_block(&mut self, attributes: BlockAttributes, source_line: u32) -> Block {
        let end = self.inst_count() as u32;
        self.blocks.push(BlockRow {
            insts: Span { start: end, end },
            attributes,
            source_line,
            ..BlockRow::default()
        });
        Block::new(self.block_count() - 1)
    }

    /// Adds an instruction at the end of the last block.
    ///
    /// # Panics
    /// If there is no block.
    #[inline]
    pub fn push(&mut self, row: InstRow) -> Inst {
        self.blocks.insts.last_mut().expect("an instruction needs a block").end += 1;
        self.insts.push(row.0);
        Inst::new(self.inst_count() - 1)
    }

    /// Replaces a block's outgoing edges.
    pub fn set_successors(&mut self, block: Block, edges: &[Edge]) {
        self.blocks.successors[block.index()] =
            Span::append(&mut self.edges, edges.iter().copied());
    }

    /// Replaces a block's live-in registers.
    pub fn set_block_live_ins(&mut self, block: Block, live_ins: &[LiveIn]) {
        self.blocks.live_ins[block.index()] = self.block_live_ins.intern(live_ins);
    }
}
