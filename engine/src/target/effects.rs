//! What an instruction does to values, in terms that name no opcode.
//!
//! The contract of [`effects`]:
//!
//! 1. Every effect reads the state *before* the instruction, addresses included: a push stores
//!    at `sp - 8`, and a post-indexed load reads at offset 0.
//! 2. Every register definition destroys the whole of each root that it overlaps, and a register
//!    mask destroys what its [`MaskEffect`](super::MaskEffect) says. [`zeroes_upper_half`] and
//!    [`keeps_rest_of_root`] say more about narrow definitions.
//! 3. Then the effects write, in order, whether or not an operand defines their destination.
//! 4. Whatever the instruction may store to is covered by an [`Effect::Store`]. A call gives
//!    none, for its callee or for the return address.
//!
//! Every register in an effect has a [`RegPart`], at least as wide as the bytes moved. The head
//! of a bundle has no effects; its members do. Operands that do not fit the opcode (a virtual
//! register, a frame index) give no effect on values, and a store to an unknown address.

use super::interpret::Operands;
use super::steps::{Recipe, RegularDefs};
use super::{Arch, Opcode, PhysReg, RegPart, Target};
use crate::ir::{Function, Inst};

pub use super::steps::Upper;

/// `base + offset`, and perhaps more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// A 64-bit general register, or [`PhysReg::NONE`].
    pub base: PhysReg,
    /// In bytes.
    pub offset: i64,
    /// Whether something unknown is added: an index, a symbol, a segment or a scalable offset.
    pub indexed: bool,
}

impl Address {
    /// An address about which nothing is known.
    pub const UNKNOWN: Self = Self { base: PhysReg::NONE, offset: 0, indexed: true };
}

/// What a store writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stored {
    /// The low bytes of this register.
    Register(PhysReg),
    /// This number, zero-extended to the store's width.
    Constant(u64),
    /// Anything, to some or all of the bytes.
    Unknown,
}

/// One thing that an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Effect {
    /// The low `bytes` of `to` become the low `bytes` of `from`.
    Copy { to: PhysReg, from: PhysReg, bytes: u8, upper: Upper },
    /// The low `bytes` of the root of `to` become `value`, zero-extended. A move to a 32-bit
    /// general register says 8 bytes.
    Constant { to: PhysReg, value: u64, bytes: u8 },
    /// The root of `to` becomes `root & keep | value`.
    Insert { to: PhysReg, keep: u64, value: u64 },
    /// The low `bytes` of `to` come from memory.
    Load { to: PhysReg, address: Address, bytes: u8, upper: Upper },
    /// Memory is written from `address` upwards; `None` means to an unknown extent.
    Store { value: Stored, address: Address, bytes: Option<u32> },
    /// `to` becomes `from + amount`, in 64 bits. An amount of 0 is given as a `Copy`.
    Offset { to: PhysReg, from: PhysReg, amount: i64 },
    /// `to` becomes `from` rounded down to a multiple of a power of two, in 64 bits.
    Align { to: PhysReg, from: PhysReg },
}

/// Calls `each` with the effects of `inst`. Most arithmetic has none.
#[inline(always)]
pub fn effects(function: &Function, inst: Inst, each: impl FnMut(Effect)) {
    let steps = function.target().recipe(function.opcode(inst)).steps;
    if !steps.is_empty() {
        Operands::of(function, inst).run(steps, each);
    }
}

/// The base register of an instruction whose only effects are stores through it, or loads into the registers that it defines.
///
/// It is much quicker than [`effects`], for analyses that follow only some memory.
#[inline(always)]
pub fn sole_access_base(function: &Function, inst: Inst) -> Option<PhysReg> {
    let base = function.target().recipe(function.opcode(inst)).sole_base?;
    Operands::of(function, inst).reg(base)
}

/// Whether `def`, which `inst` defines, is a 32-bit general register and the write is sure to
/// clear the 32 bits above it.
#[inline(always)]
pub fn zeroes_upper_half(function: &Function, inst: Inst, def: PhysReg) -> bool {
    let target = function.target();
    let is_half = |part: &RegPart| part.bytes == 4 && target.root_bytes(part.root) == 8;
    target.reg_part_row(def).is_some_and(is_half) && is_regular_def(function, inst, def)
}

/// Whether `def`, which `inst` defines, is an 8- or 16-bit general register of x86 and the
/// write is sure to leave the other bytes of its root alone.
#[inline]
pub fn keeps_rest_of_root(function: &Function, inst: Inst, def: PhysReg) -> bool {
    let target = function.target();
    target.arch() == Arch::X86_64
        && target.reg_part(def).is_some_and(|part| part.bytes < 4)
        && is_regular_def(function, inst, def)
}

/// Implicit definitions that passes add for liveness' sake are never regular: no write
/// stands behind them.
#[inline]
fn is_regular_def(function: &Function, inst: Inst, def: PhysReg) -> bool {
    let (target, opcode) = (function.target(), function.opcode(inst));
    let descriptor = target.descriptor(opcode);
    let operands = Operands::of(function, inst);
    let is_explicit =
        || (0..descriptor.def_count() as u8).any(|at| operands.physical(at) == Some(def));
    match target.recipe(opcode).regular_defs {
        RegularDefs::Neither => false,
        RegularDefs::Explicit => is_explicit(),
        RegularDefs::Both => descriptor.implicit_defs().contains(&def) || is_explicit(),
    }
}

impl Target {
    #[inline]
    fn recipe(&self, opcode: Opcode) -> &'static Recipe {
        &self.recipes[usize::from(self.opcode_recipes[opcode.index()])]
    }

    /// Whether an instruction with this opcode can have any [`Effect`].
    #[inline]
    pub fn has_effects(&self, opcode: Opcode) -> bool {
        !self.recipe(opcode).steps.is_empty()
    }
}

#[cfg(test)]
mod tests;
