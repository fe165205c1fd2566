//! Instructions by what they do, for code that makes up programs and must name no opcode.

use super::{Arch, Opcode, PhysReg, RegClass, Target, aarch64, x86};
use crate::ir::{Block, Operand, Reg, RegFlags, SymbolId};
use crate::table::Span;

/// Something for a program to do.
///
/// A physical register stands for its root, of which `bytes` are used. A virtual one is 64 bits wide.
/// Memory lies at `base + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Shape {
    /// Copies within or between the general and the vector registers.
    Copy { to: Reg, from: Reg, bytes: u8 },
    /// Widens the low `bytes` of `from`.
    Extend { to: Reg, from: Reg, bytes: u8, is_signed: bool },
    /// Exchanges two general registers.
    Swap { a: Reg, b: Reg },
    /// Sets a general register.
    Constant { to: Reg, value: i16, bytes: u8 },
    /// Sets a few bytes of a general register, chosen by `lane`, and keeps the rest.
    Patch { to: Reg, value: u8, lane: u8 },
    /// `to = from + other`.
    Add { to: Reg, from: Reg, other: Reg, bytes: u8 },
    /// `to = from + amount`, with an amount of less than 2^24 either way.
    Offset { to: Reg, from: Reg, amount: i32 },
    /// Loads, and clears the rest of the register where the target can.
    Load { to: Reg, base: Reg, offset: i32, bytes: u8 },
    /// Stores.
    Store { from: Reg, base: Reg, offset: i32, bytes: u8 },
    /// Loads two general registers from adjacent words.
    LoadPair { to: [Reg; 2], base: Reg, offset: i32 },
    /// Stores two general registers to adjacent words.
    StorePair { from: [Reg; 2], base: Reg, offset: i32 },
    /// Stores a word of zeros.
    StoreZero { base: Reg, offset: i32 },
    /// Stores a word at `base + index`.
    StoreIndexed { from: Reg, base: Reg, index: Reg },
    /// Adds a register to a word of memory.
    AddToMemory { from: Reg, base: Reg, offset: i32 },
    /// Lowers the stack pointer by [`Palette::push_bytes`], and stores a word there.
    Push(Reg),
    /// Undoes a push.
    Pop(Reg),
    /// Leaves the stack pointer on a 32-byte boundary, at least `bytes` lower. That is a multiple of 32.
    Realign { bytes: i32 },
    /// Lowers the stack pointer by a register.
    Allocate(Reg),
    /// Calls a function that takes one argument and gives one result.
    Call(SymbolId),
    /// Branches if a register is zero.
    BranchIfZero(Reg, Block),
    /// Jumps.
    Jump(Block),
    /// Jumps to the address in a register.
    JumpTo(Reg),
    /// Returns.
    Return,
}

/// The registers that made-up programs for one target use.
#[derive(Clone, Copy, Debug)]
pub struct Palette {
    /// General registers that carry the first arguments, and that calls destroy.
    pub arguments: [PhysReg; 3],
    /// Another that calls destroy.
    pub scratch: PhysReg,
    /// General registers that survive calls, other than the frame and base pointers.
    pub saved: [PhysReg; 4],
    /// Vector registers. The first carries an argument.
    pub vectors: [PhysReg; 3],
    /// The register that a call leaves the return address in, if any.
    pub link: Option<PhysReg>,
    /// How far a push moves the stack pointer.
    pub push_bytes: i32,
    /// The class for every virtual register.
    pub class: RegClass,
}

/// The instructions that spell some [`Shape`]s.
#[derive(Clone, Debug)]
pub struct Spelling {
    pub(super) target: &'static Target,
    pub(super) uses_pseudos: bool,
    insts: Vec<(Opcode, Span)>,
    operands: Vec<Operand>,
}

impl Spelling {
    /// An empty list. With `uses_pseudos`, shapes are spelt as they are before pseudos are expanded.
    pub fn new(target: &'static Target, uses_pseudos: bool) -> Self {
        Self { target, uses_pseudos, insts: Vec::new(), operands: Vec::new() }
    }

    /// Appends the instructions for `shape`, of which the last does its work and any before it prepare.
    /// Appends nothing if the target has no such instruction.
    pub fn add(&mut self, shape: Shape) {
        match self.target.arch() {
            Arch::X86_64 => x86::shapes::spell(self, shape),
            Arch::AArch64 => aarch64::shapes::spell(self, shape),
        };
    }

    /// The instructions so far.
    pub fn insts(&self) -> impl ExactSizeIterator<Item = (Opcode, &[Operand])> + Clone {
        self.insts.iter().map(|(opcode, span)| (*opcode, &self.operands[span.range()]))
    }

    /// Empties the list.
    pub fn clear(&mut self) {
        self.insts.clear();
        self.operands.clear();
    }

    /// Appends an instruction whose implicit definitions nothing reads.
    pub(super) fn push(&mut self, opcode: Opcode, explicit: &[Operand]) {
        self.push_with(opcode, explicit, RegFlags::LAST, &[]);
    }

    /// Appends an instruction, with the implicit operands of its descriptor and then `more`.
    pub(super) fn push_with(
        &mut self,
        opcode: Opcode,
        explicit: &[Operand],
        def_flags: RegFlags,
        more: &[Operand],
    ) {
        let descriptor = self.target.descriptor(opcode);
        let defs =
            descriptor.implicit_defs().iter().map(|&reg| implicit(reg, def_flags | RegFlags::DEF));
        let uses = descriptor.implicit_uses().iter().map(|&reg| implicit(reg, RegFlags::empty()));
        let all = explicit.iter().copied().chain(defs).chain(uses).chain(more.iter().copied());
        self.insts.push((opcode, Span::append(&mut self.operands, all)));
    }

    /// Appends a call that preserves the registers of the named mask, and returns in `result`.
    pub(super) fn push_call(
        &mut self,
        opcode: Opcode,
        callee: SymbolId,
        mask: &str,
        result: PhysReg,
    ) {
        let mask = Operand::Mask(self.target.mask_by_name(mask).expect("the target has the mask"));
        let argument = implicit(self.target.palette().arguments[0], RegFlags::empty());
        let [sp, result] =
            [self.target.stack_pointer(), result].map(|reg| implicit(reg, RegFlags::DEF));
        self.push_with(
            opcode,
            &[Operand::Symbol(callee), mask],
            RegFlags::LAST,
            &[argument, sp, result],
        );
    }

    /// Whether `reg` is a vector register.
    pub(super) fn is_vector(&self, reg: Reg) -> bool {
        let Reg::Physical(reg) = reg else { return false };
        self.target.reg_part(reg).is_some_and(|part| self.target.root_bytes(part.root) > 8)
    }

    /// [`Target::low_reg`], which leaves a virtual register alone.
    pub(super) fn sized(&self, reg: Reg, bytes: u8) -> Reg {
        match reg {
            Reg::Physical(reg) => self.target.low_reg(reg, bytes).into(),
            Reg::Virtual(_) => reg,
        }
    }

    pub(super) fn def(&self, reg: Reg, bytes: u8) -> Operand {
        Operand::def(self.sized(reg, bytes))
    }

    pub(super) fn read(&self, reg: Reg, bytes: u8) -> Operand {
        Operand::read(self.sized(reg, bytes))
    }
}

/// The opcode for a size of 1, 2, 4 and so on.
pub(super) fn by_size<const N: usize>(bytes: u8, opcodes: [Opcode; N]) -> Option<Opcode> {
    opcodes.get(bytes.checked_ilog2()? as usize).copied()
}

fn implicit(reg: PhysReg, flags: RegFlags) -> Operand {
    Operand::register(reg, flags | RegFlags::IMPLICIT)
}

impl Target {
    /// The registers for made-up programs.
    pub fn palette(&self) -> Palette {
        match self.arch() {
            Arch::X86_64 => x86::shapes::palette(self),
            Arch::AArch64 => aarch64::shapes::palette(self),
        }
    }

    /// The narrowest register that holds the low `bytes` of the root of `reg`; `reg` itself if there is none.
    pub fn low_reg(&self, reg: PhysReg, bytes: u8) -> PhysReg {
        let members = self.reg_part(reg).map_or(&[][..], |part| self.root_members(part.root));
        let fits = |&member: &PhysReg| {
            self.reg_part(member).is_some_and(|part| part.offset == 0 && part.bytes >= bytes)
        };
        members.iter().copied().rfind(fits).unwrap_or(reg)
    }
}
