//! Streams a function's instructions into its next layout, with new ones among them.

use mirecs_engine::debug::DebugLoc;
use mirecs_engine::ir::{
    Block, Cfi, CfiKind, Function, InstFlags, Operand, RegFlags, Rewrite, Str,
};
use mirecs_engine::target::{Opcode, PhysReg};

pub(super) struct Writer<'a> {
    pub function: &'a mut Function,
    pub rewrite: &'a mut Rewrite,
    operands: &'a mut Vec<Operand>,
    /// How many of the old instructions have been kept or dropped.
    done: usize,
    flags: InstFlags,
    location: DebugLoc,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        function: &'a mut Function,
        rewrite: &'a mut Rewrite,
        operands: &'a mut Vec<Operand>,
    ) -> Self {
        Self {
            function,
            rewrite,
            operands,
            done: 0,
            flags: InstFlags::empty(),
            location: DebugLoc::NONE,
        }
    }

    /// Begins a block where it began. Instructions are copied only when something comes between them.
    #[inline]
    pub(super) fn begin(&mut self, block: Block) {
        self.rewrite.begin_after(block, self.function.inst_range(block).start - self.done);
    }

    /// Keeps the instructions before row `end` as they now are.
    pub(super) fn keep(&mut self, end: usize) {
        self.rewrite.keep(self.function, self.done..end);
        self.done = end;
    }

    /// Leaves out the instruction in `row`.
    pub(super) fn drop(&mut self, row: usize) {
        self.keep(row);
        self.done += 1;
    }

    /// Sets what new instructions carry from now on.
    pub(super) fn set_context(&mut self, flags: InstFlags, location: DebugLoc) {
        (self.flags, self.location) = (flags, location);
    }

    /// Adds an instruction, with its opcode's implicit operands.
    pub(super) fn emit(&mut self, opcode: Opcode, explicit: &[Operand]) {
        let descriptor = self.function.target().descriptor(opcode);
        let implicit =
            |flags| move |&reg: &PhysReg| Operand::register(reg, RegFlags::IMPLICIT | flags);
        self.operands.clear();
        self.operands.extend_from_slice(explicit);
        self.operands.extend(descriptor.implicit_defs().iter().map(implicit(RegFlags::DEF)));
        self.operands.extend(descriptor.implicit_uses().iter().map(implicit(RegFlags::empty())));
        let row = self.function.new_row(opcode, self.operands);
        self.rewrite.place(row.with_flags(self.flags).with_location(self.location));
    }

    /// Adds an unwind directive. Give [`PhysReg::NONE`] and 0 for what its kind does not take.
    pub(super) fn cfi(&mut self, kind: CfiKind, reg: PhysReg, offset: i64) {
        let cfi = Cfi { kind, registers: [reg, PhysReg::NONE], offset, escape: Str::EMPTY };
        let operand = Operand::Cfi(self.function.cfi.intern(cfi));
        let row = self.function.new_short_row(Opcode::CFI_INSTRUCTION, [operand]);
        self.rewrite.place(row.with_flags(self.flags));
    }
}
