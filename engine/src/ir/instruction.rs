//! Instructions: dense columns for common facts, and sparse ones for the rest.

use bitflags::bitflags;
use slotmap::new_key_type;
use soa_derive::StructOfArray;

use super::operand::{Reader, RecentRun};
use super::{
    Annotations, FrameIndex, Function, MemoryAccess, MemoryList, Operand, OperandId, RegOperand,
};
use crate::debug::{DebugLoc, Expression, InstNumber, Node};
use crate::ids;
use crate::table::{Id, ids_in};
use crate::target::{Opcode, PhysReg};

ids! {
    /// An instruction's row, in layout order. Valid until the next [`Function::apply`] or [`Function::splice`].
    pub struct Inst;
}

new_key_type! {
    /// Names an instruction across edits. See [`Function::handle`].
    pub struct InstHandle;
}

/// The instruction that a handle named has been deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the instruction has been deleted")]
pub struct StaleHandle;

bitflags! {
    /// LLVM's instruction flags.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct InstFlags: u32 {
        /// Part of the prologue.
        const FRAME_SETUP = 1;
        /// Part of an epilogue.
        const FRAME_DESTROY = 1 << 1;
        /// In one bundle with the previous instruction.
        const BUNDLED_WITH_PREVIOUS = 1 << 2;
        /// In one bundle with the next instruction.
        const BUNDLED_WITH_NEXT = 1 << 3;
        /// No NaN is expected.
        const NNAN = 1 << 4;
        /// No infinity is expected.
        const NINF = 1 << 5;
        /// The sign of a zero does not matter.
        const NSZ = 1 << 6;
        /// A division may use the reciprocal.
        const ARCP = 1 << 7;
        /// It may be fused with another operation.
        const CONTRACT = 1 << 8;
        /// An approximation will do.
        const AFN = 1 << 9;
        /// It may be reassociated.
        const REASSOC = 1 << 10;
        /// No unsigned wrap.
        const NUW = 1 << 11;
        /// No signed wrap.
        const NSW = 1 << 12;
        /// The division or shift loses no bit.
        const EXACT = 1 << 13;
        /// It raises no floating-point exception.
        const NOFPEXCEPT = 1 << 14;
        /// It may not be merged with an equal one.
        const NOMERGE = 1 << 15;
        /// The branch is hard to predict.
        const UNPREDICTABLE = 1 << 16;
        /// It is not convergent.
        const NOCONVERGENT = 1 << 17;
        /// The operand is not negative.
        const NNEG = 1 << 18;
        /// The operands share no set bit.
        const DISJOINT = 1 << 19;
        /// No wrap when adding a signed offset to an address.
        const NUSW = 1 << 20;
        /// The operands have the same sign.
        const SAMESIGN = 1 << 21;
        /// The address stays within its object.
        const INBOUNDS = 1 << 22;
    }
}

pub(super) use rows::{Extra, ExtraVec, Row, RowVec};

// A module of their own keeps the types that `StructOfArray` generates out of the public API.
mod rows {
    use super::*;

    #[derive(Clone, Copy, Debug, StructOfArray)]
    #[soa_derive(Clone, Debug)]
    pub struct Row {
        pub opcode: Opcode,
        pub operand_count: u16,
        pub first_operand: OperandId,
        pub flags: InstFlags,
        pub location: DebugLoc,
        pub source_line: u32,
        /// One more than the row in the table of extras, or 0.
        pub extra: u32,
    }

    /// What only some instructions have.
    #[derive(Default, StructOfArray)]
    #[soa_derive(Clone, Debug)]
    pub struct Extra {
        pub number: InstNumber,
        pub memory: MemoryList,
        /// One more than the row in the table of annotations, or 0.
        pub annotations: u32,
    }
}

/// An instruction that is not in the layout: a new one, or one on its way to a new place.
///
/// It belongs to the function that made it. A row with a number or annotations is placed at most once;
/// any other may be placed many times, and the copies share their operands.
#[derive(Clone, Copy, Debug)]
pub struct InstRow(pub(super) Row);

impl InstRow {
    #[inline]
    pub(crate) fn new(opcode: Opcode, first_operand: OperandId, operand_count: u16) -> Self {
        let (flags, location, source_line, extra) = Default::default();
        Self(Row { opcode, operand_count, first_operand, flags, location, source_line, extra })
    }

    /// The row with another opcode.
    #[inline]
    pub fn with_opcode(self, opcode: Opcode) -> Self {
        Self(Row { opcode, ..self.0 })
    }

    /// The row with other flags.
    #[inline]
    pub fn with_flags(self, flags: InstFlags) -> Self {
        Self(Row { flags, ..self.0 })
    }

    /// The row with another source location.
    #[inline]
    pub fn with_location(self, location: DebugLoc) -> Self {
        Self(Row { location, ..self.0 })
    }

    /// The row with the line of the MIR file that diagnostics should name.
    #[inline]
    pub fn with_source_line(self, source_line: u32) -> Self {
        Self(Row { source_line, ..self.0 })
    }
}

/// Equal for copies of one row, which therefore have the same text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SharedRow(Opcode, u16, OperandId, InstFlags, DebugLoc, u32);

impl SharedRow {
    /// A number that goes up by about one between debug values which were made one after another.
    #[inline]
    pub(crate) fn spread(self) -> usize {
        self.2.index() / 4
    }
}

/// One instruction's operands.
#[derive(Clone, Copy)]
pub struct OperandList<'a> {
    table: &'a super::operand::Operands,
    first: usize,
    count: usize,
}

impl OperandList<'_> {
    #[inline]
    pub(crate) fn len(self) -> usize {
        self.count
    }

    /// Operand `index`, if there are that many.
    #[inline(always)]
    pub fn get(self, index: usize) -> Option<Operand> {
        if index < self.count { Some(self.table.get(self.first + index)) } else { None }
    }

    /// Operand `index`, if it is the whole of a physical register.
    #[inline(always)]
    pub fn physical(self, index: usize) -> Option<PhysReg> {
        if index < self.count { self.table.physical(self.first + index) } else { None }
    }

    /// Operand `index`, if it is an integer.
    #[inline(always)]
    pub fn imm(self, index: usize) -> Option<i64> {
        if index < self.count { self.table.imm(self.first + index) } else { None }
    }

    /// The variable and the expression that stand side by side from `index` on, if they do.
    #[inline(always)]
    pub(crate) fn description(self, index: usize) -> Option<(Node, Expression)> {
        if index + 1 < self.count { self.table.description(self.first + index) } else { None }
    }

    /// The first, third and fourth, if they are those of a direct `DBG_VALUE` of a physical register.
    #[inline(always)]
    pub(crate) fn described_register(self) -> Option<(PhysReg, Node, Expression)> {
        if self.count >= 4 { self.table.described_register(self.first) } else { None }
    }

    /// All but the first `count`.
    pub(crate) fn after(self, count: usize) -> Self {
        Self { first: self.first + count, count: self.count.saturating_sub(count), ..self }
    }
}

/// Reading instructions.
impl Function {
    #[inline]
    pub(crate) fn shared_row(&self, inst: Inst) -> SharedRow {
        let Row { opcode, operand_count, first_operand, flags, location, extra, .. } =
            self.row(inst).0;
        SharedRow(opcode, operand_count, first_operand, flags, location, extra)
    }

    /// How many instructions there are, debug ones included.
    #[inline]
    pub fn inst_count(&self) -> usize {
        self.insts.opcode.len()
    }

    /// Every instruction, in layout order.
    #[inline]
    pub fn all_insts(
        &self,
    ) -> impl DoubleEndedIterator<Item = Inst> + ExactSizeIterator + Clone + use<> {
        ids_in(0..self.inst_count())
    }

    /// The opcode column.
    #[inline]
    pub fn opcodes(&self) -> &[Opcode] {
        &self.insts.opcode
    }

    /// An instruction's opcode.
    #[inline]
    pub fn opcode(&self, inst: Inst) -> Opcode {
        self.insts.opcode[inst.index()]
    }

    /// An instruction's flags.
    #[inline]
    pub fn flags(&self, inst: Inst) -> InstFlags {
        self.insts.flags[inst.index()]
    }

    /// An instruction's place in the source program.
    #[inline]
    pub fn debug_loc(&self, inst: Inst) -> DebugLoc {
        self.insts.location[inst.index()]
    }

    /// The line of the MIR file that an instruction came from, or 0.
    #[inline]
    pub fn source_line(&self, inst: Inst) -> u32 {
        self.insts.source_line[inst.index()]
    }

    /// How many operands an instruction has, implicit ones included.
    #[inline]
    pub fn operand_count(&self, inst: Inst) -> usize {
        self.insts.operand_count[inst.index()].into()
    }

    #[inline]
    pub(super) fn operand_rows(&self, inst: Inst) -> std::ops::Range<usize> {
        let first = self.insts.first_operand[inst.index()].index();
        first..first + self.operand_count(inst)
    }

    /// An instruction's operands, for reading several by index.
    #[inline(always)]
    pub fn operand_list(&self, inst: Inst) -> OperandList<'_> {
        let rows = self.operand_rows(inst);
        OperandList { table: &self.operands, first: rows.start, count: rows.len() }
    }

    /// Operand `index` of an instruction, if it has that many.
    #[inline(always)]
    pub fn operand(&self, inst: Inst, index: usize) -> Option<Operand> {
        self.operand_list(inst).get(index)
    }

    /// An instruction's operands, in LLVM's order: explicit definitions come first.
    #[inline]
    pub fn operands(
        &self,
        inst: Inst,
    ) -> impl DoubleEndedIterator<Item = Operand> + ExactSizeIterator + Clone + '_ {
        Reader(&self.operands, self.operand_rows(inst))
    }

    /// The stack objects that an instruction names, each with its operand's index. Faster than filtering [`Self::operands`].
    #[inline]
    pub fn frame_operands(&self, inst: Inst) -> impl Iterator<Item = (usize, FrameIndex)> + '_ {
        self.operands.frames(self.operand_rows(inst))
    }

    /// The registers that an instruction defines. Faster than filtering [`Self::operands`].
    #[inline]
    pub fn defs(&self, inst: Inst) -> impl Iterator<Item = RegOperand> + '_ {
        self.writes(inst).filter_map(Operand::as_reg)
    }

    /// An instruction's register definitions and masks.
    #[inline]
    pub fn writes(&self, inst: Inst) -> impl Iterator<Item = Operand> + '_ {
        self.operands.defs(self.operand_rows(inst)).map(
            #[inline(always)]
            |row| self.operands.get(row),
        )
    }

    #[inline]
    fn extra(&self, inst: Inst) -> Option<usize> {
        (self.insts.extra[inst.index()] as usize).checked_sub(1)
    }

    /// Whether an instruction may have a number, memory operands or annotations.
    #[inline]
    pub fn has_extras(&self, inst: Inst) -> bool {
        self.extra(inst).is_some()
    }

    /// An instruction's `debug-instr-number`.
    #[inline]
    pub fn number(&self, inst: Inst) -> Option<InstNumber> {
        self.extra(inst).map(|extra| self.extras.number[extra]).filter(|number| number.0 != 0)
    }

    /// The id of an instruction's memory operands.
    #[inline]
    pub fn memory_list(&self, inst: Inst) -> MemoryList {
        self.extra(inst).map_or(MemoryList::default(), |extra| self.extras.memory[extra])
    }

    /// An instruction's memory operands. Having none does not mean that it touches no memory.
    #[inline]
    pub fn memory(&self, inst: Inst) -> &[MemoryAccess] {
        &self.memory_lists[self.memory_list(inst)]
    }

    /// An instruction's rare attachments.
    #[inline]
    pub fn annotations(&self, inst: Inst) -> Option<&Annotations> {
        let row = self.extras.annotations[self.extra(inst)?].checked_sub(1)?;
        Some(&self.annotations[row as usize])
    }
}

/// Making and changing instructions.
impl Function {
    /// The most operands that one instruction can have.
    pub const MAX_OPERANDS: usize = u16::MAX as usize;

    /// Makes room for more instructions, and for rows of operands.
    pub(crate) fn reserve(&mut self, insts: usize, operands: usize) {
        self.insts.reserve(insts);
        self.operands.reserve(operands);
    }

    /// Makes an instruction, to be placed with [`Self::push`] or [`super::Rewrite::place`].
    ///
    /// # Panics
    /// If there are more than [`Self::MAX_OPERANDS`] operands.
    #[inline]
    pub fn new_row(&mut self, opcode: Opcode, operands: &[Operand]) -> InstRow {
        let first_operand = OperandId::new(self.operands.len());
        let operand_count = operands.len().try_into().expect("too many operands");
        for (index, &operand) in operands.iter().enumerate() {
            self.reserve_named_number(opcode, index, operand);
            self.operands.push(operand);
        }
        InstRow::new(opcode, first_operand, operand_count)
    }

    /// Keeps any instruction number in operand `index` of a new row from being given out as fresh.
    #[inline(always)]
    pub(super) fn reserve_named_number(&mut self, opcode: Opcode, index: usize, operand: Operand) {
        match operand {
            Operand::ValueRef(value) => self.reserve_number(value.number),
            Operand::Imm(number) if opcode == Opcode::DBG_PHI && index == 1 => {
                self.reserve_number(InstNumber(number as u32));
            }
            _ => {}
        }
    }

    /// Makes a `DBG_VALUE` of a register or constant, several times faster than [`Self::new_row`].
    #[inline(always)]
    pub fn new_debug_value(
        &mut self,
        value: Operand,
        is_indirect: bool,
        variable: Node,
        expression: Expression,
    ) -> InstRow {
        let first_operand = OperandId::new(self.operands.len());
        let indirection = if is_indirect { Operand::Imm(0) } else { Operand::NO_REG };
        let (variable, expression) = (Operand::Metadata(variable), Operand::Expression(expression));
        self.operands.push_four([value, indirection, variable, expression]);
        InstRow::new(Opcode::DBG_VALUE, first_operand, 4)
    }

    /// As [`Self::new_row`], but shares the operands of an earlier row that has the same.
    /// `recent` is a cache for this function, whose length is a power of two.
    #[inline]
    pub(crate) fn new_sharing_row(
        &mut self,
        opcode: Opcode,
        operands: &[Operand],
        recent: &mut [RecentRun],
    ) -> InstRow {
        let InstRow(row) = self.new_row(opcode, operands);
        let first = self.operands.share_last(row.first_operand.index(), recent);
        InstRow(Row { first_operand: OperandId::new(first), ..row })
    }

    /// An instruction's row, with its number, annotations and handle, for placing elsewhere.
    #[inline(always)]
    pub fn row(&self, inst: Inst) -> InstRow {
        let (insts, row) = (&self.insts, inst.index());
        InstRow(Row {
            opcode: insts.opcode[row],
            operand_count: insts.operand_count[row],
            first_operand: insts.first_operand[row],
            flags: insts.flags[row],
            location: insts.location[row],
            source_line: insts.source_line[row],
            extra: insts.extra[row],
        })
    }

    /// Replaces an instruction where it stands. Handles follow at the next [`Self::apply`] or [`Self::splice`].
    #[inline]
    pub fn set_row(&mut self, inst: Inst, InstRow(row): InstRow) {
        // The derived `replace` is a call.
        let Row { opcode, operand_count, first_operand, flags, location, source_line, extra } = row;
        let (insts, at) = (&mut self.insts, inst.index());
        (insts.opcode[at], insts.operand_count[at]) = (opcode, operand_count);
        (insts.first_operand[at], insts.flags[at]) = (first_operand, flags);
        (insts.location[at], insts.source_line[at]) = (location, source_line);
        insts.extra[at] = extra;
    }

    /// `row` with other operands, and all else kept.
    pub fn with_operands(&mut self, row: InstRow, operands: &[Operand]) -> InstRow {
        let Row { operand_count, first_operand, .. } = self.new_row(row.0.opcode, operands).0;
        InstRow(Row { operand_count, first_operand, ..row.0 })
    }

    /// Passes each operand of an instruction, with its index, through `change`.
    pub fn map_operands(&mut self, inst: Inst, mut change: impl FnMut(usize, Operand) -> Operand) {
        self.edit_operands(inst, |index, operand| Some(change(index, operand)));
    }

    /// As [`Self::map_operands`], but `None` keeps an operand, which is quicker.
    #[inline]
    pub fn edit_operands(
        &mut self,
        inst: Inst,
        mut change: impl FnMut(usize, Operand) -> Option<Operand>,
    ) {
        let first = self.unshare_operands(inst);
        for index in 0..self.operand_count(inst) {
            if let Some(operand) = change(index, self.operands.get(first + index)) {
                self.overwrite_operand(first + index, operand);
            }
        }
    }

    /// Replaces the operands of an instruction that have these indices.
    ///
    /// # Panics
    /// If it has no such operand.
    #[inline(always)]
    pub fn set_operands<const N: usize>(&mut self, inst: Inst, changes: [(usize, Operand); N]) {
        let first = self.unshare_operands(inst);
        for (index, operand) in changes {
            self.overwrite_operand(first + index, operand);
        }
    }

    /// Moves an instruction's operands to new rows, the last of the table, since others may share the old ones.
    #[inline(always)]
    fn unshare_operands(&mut self, inst: Inst) -> usize {
        let first = self.operands.duplicate(self.operand_rows(inst));
        self.insts.first_operand[inst.index()] = OperandId::new(first);
        first
    }

    #[inline(always)]
    fn overwrite_operand(&mut self, row: usize, operand: Operand) {
        if let Operand::ValueRef(value) = operand {
            self.reserve_number(value.number);
        }
        self.operands.set(row, operand);
    }

    #[inline]
    fn extra_of(&mut self, row: &mut InstRow) -> usize {
        if row.0.extra == 0 {
            self.extras.push(Extra::default());
            row.0.extra = self.extras.number.len() as u32;
        }
        row.0.extra as usize - 1
    }

    /// Gives `row` memory operands from [`Self::memory_lists`].
    #[inline]
    pub fn set_memory(&mut self, row: &mut InstRow, memory: MemoryList) {
        if row.0.extra != 0 || memory != MemoryList::default() {
            let extra = self.extra_of(row);
            self.extras.memory[extra] = memory;
        }
    }

    /// Gives `row` a number that was chosen elsewhere, as in a MIR file.
    pub fn set_number(&mut self, row: &mut InstRow, number: InstNumber) {
        self.reserve_number(number);
        let extra = self.extra_of(row);
        self.extras.number[extra] = number;
    }

    /// The number of `row`, if it has one.
    pub fn row_number(&self, row: InstRow) -> Option<InstNumber> {
        let extra = (row.0.extra as usize).checked_sub(1)?;
        Some(self.extras.number[extra]).filter(|number| number.0 != 0)
    }

    /// The rare attachments of `row`, for changing.
    pub fn annotate(&mut self, row: &mut InstRow) -> &mut Annotations {
        let extra = self.extra_of(row);
        let slot = &mut self.extras.annotations[extra];
        if *slot == 0 {
            self.annotations.push(Annotations::default());
            *slot = self.annotations.len() as u32;
        }
        &mut self.annotations[*slot as usize - 1]
    }

    /// A name for an instruction that follows it through every edit.
    pub fn handle(&mut self, inst: Inst) -> InstHandle {
        if let Some(handle) = self.annotations(inst).and_then(|annotations| annotations.handle) {
            return handle;
        }
        let (handle, mut row) = (self.handles.insert(inst), self.row(inst));
        self.annotate(&mut row).handle = Some(handle);
        self.set_row(inst, row);
        handle
    }

    /// Where the instruction that `handle` names stands now.
    pub fn resolve(&self, handle: InstHandle) -> Result<Inst, StaleHandle> {
        let still_there = |inst: &Inst| {
            inst.index() < self.inst_count()
                && self.annotations(*inst).is_some_and(|found| found.handle == Some(handle))
        };
        self.handles.get(handle).copied().filter(still_there).ok_or(StaleHandle)
    }
}
