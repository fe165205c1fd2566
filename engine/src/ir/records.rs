//! Records: rare facts about instructions and blocks. Those of an instruction hang on its row,
//! so they move with it and die with it.

use super::{Block, BlockId, Function, Inst, InstHandle, InstRow, Str};
use crate::table::Span;
use crate::target::PhysReg;

/// A register that carries one argument of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArgumentRegister {
    /// The argument's position.
    pub argument: u16,
    /// The register.
    pub reg: PhysReg,
}

/// The global that an indirect call is known to reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CalledGlobal {
    /// Its name.
    pub callee: Str,
    /// LLVM's target operand flags for it.
    pub flags: u32,
}

/// A place whose code is worth prefetching. MIR has no syntax for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PrefetchTarget {
    /// The block, by the id that no edit changes.
    pub block: BlockId,
    /// How many of the block's calls come before the place: 0 is the block's head.
    pub position: u32,
}

/// What few instructions have. An empty string means that the attachment is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Annotations {
    /// The label defined just before the instruction.
    pub pre_symbol: Str,
    /// The label defined just after it.
    pub post_symbol: Str,
    /// Attachments that no pass reads, such as `pcsections` and `cfi-type`, as MIR spells them.
    pub opaque: Str,
    /// The global that it calls.
    pub called_global: Option<CalledGlobal>,
    /// Its call-site record: see [`Function::call_site`].
    pub(crate) call_site: Option<Span>,
    /// The record's `calleeTypeIds`, as MIR spells them.
    pub(crate) callee_types: Str,
    pub(crate) handle: Option<InstHandle>,
}

impl Function {
    /// The instructions that have annotations, in layout order.
    pub(crate) fn annotated(&self) -> impl Iterator<Item = (Inst, &Annotations)> {
        let count = if self.annotations.is_empty() { 0 } else { self.inst_count() };
        self.all_insts().take(count).filter_map(|inst| Some((inst, self.annotations(inst)?)))
    }

    /// Records that `row` is a call whose arguments are in these registers.
    pub fn set_call_site(&mut self, row: &mut InstRow, arguments: &[ArgumentRegister]) {
        let span = Span::append(&mut self.argument_registers, arguments.iter().copied());
        self.annotate(row).call_site = Some(span);
    }

    /// The argument registers of a call, if it has a call-site record.
    pub fn call_site(&self, inst: Inst) -> Option<&[ArgumentRegister]> {
        Some(&self.argument_registers[self.annotations(inst)?.call_site?.range()])
    }

    /// [`Self::set_call_site`] for an instruction in the layout.
    pub fn add_call_site(&mut self, inst: Inst, arguments: &[ArgumentRegister]) {
        let mut row = self.row(inst);
        self.set_call_site(&mut row, arguments);
        self.set_row(inst, row);
    }

    /// Every call-site record, in layout order.
    pub fn call_sites(&self) -> impl Iterator<Item = (Inst, &[ArgumentRegister])> {
        self.annotated().filter_map(|(inst, _)| Some((inst, self.call_site(inst)?)))
    }

    /// Records that the call `inst` reaches the global `callee`, in place of any that it had.
    pub fn add_called_global(&mut self, inst: Inst, callee: &str, flags: u32) {
        let (callee, mut row) = (self.strings.intern(callee), self.row(inst));
        self.annotate(&mut row).called_global = Some(CalledGlobal { callee, flags });
        self.set_row(inst, row);
    }

    /// The global that a call is recorded to reach.
    pub fn called_global(&self, inst: Inst) -> Option<CalledGlobal> {
        self.annotations(inst)?.called_global
    }

    /// Every called-global record, in layout order.
    pub fn called_globals(&self) -> impl Iterator<Item = (Inst, CalledGlobal)> + '_ {
        self.annotated().filter_map(|(inst, found)| Some((inst, found.called_global?)))
    }

    /// A block's `bb_id`.
    pub fn block_id(&self, block: Block) -> Option<BlockId> {
        self.attributes(block).id
    }

    /// Gives a block its `bb_id`, which no other block may have.
    pub fn set_block_id(&mut self, block: Block, id: BlockId) {
        self.attributes_mut(block).id = Some(id);
    }

    /// The block that has this id, by linear search.
    pub fn block_with_id(&self, id: BlockId) -> Option<Block> {
        self.blocks().find(|&block| self.block_id(block) == Some(id))
    }
}
