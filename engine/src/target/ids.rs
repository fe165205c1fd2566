//! Typed ids for a target's opcodes and registers, in LLVM's numbering.
//!
//! The build script compiles this file too.

use bytemuck::{Pod, Zeroable};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident($raw:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
        #[repr(transparent)]
        pub struct $name(pub $raw);

        impl $name {
            /// The id as an index into a table.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// A kind of instruction. The first few hundred are the same on every target.
    Opcode(u16);
    /// A physical register.
    PhysReg(u16);
    /// A way to select part of a register, such as `sub_32bit`.
    SubRegIndex(u8);
    /// A set of interchangeable registers.
    RegClass(u16);
    /// A register bank of GlobalISel.
    RegBank(u8);
    /// A named register mask, such as `csr_64`.
    RegMaskId(u8);
    /// The smallest piece of register state: registers overlap when they share a unit.
    RegUnit(u16);
    /// A widest register that can hold a variable's value. There are fewer than 128.
    RootReg(u8);
}

impl PhysReg {
    /// No register: `$noreg`.
    pub const NONE: Self = Self(0);
}

impl SubRegIndex {
    /// The whole register.
    pub const NONE: Self = Self(0);
}

impl RootReg {
    /// This root's bit in a set of roots.
    #[inline]
    pub const fn bit(self) -> u128 {
        1 << self.0
    }
}
