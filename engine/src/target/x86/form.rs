//! The layout of x86-64's encoding tables.
//!
//! The build script compiles this file too.

use bytemuck::{Pod, Zeroable};

/// In place of an operand's index: the form has no such part.
pub const NO_OPERAND: u8 = u8::MAX;

/// One way to encode an opcode: its fixed bytes, and which operand goes where.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Form {
    /// Better forms, to be tried in order.
    pub shortcuts: [Shortcut; 2],
    /// Its switches.
    pub flags: FormFlags,
    /// Legacy prefixes, up to the first zero.
    pub prefixes: [u8; 4],
    /// The `pp` field of a vector prefix.
    pub simd_prefix: u8,
    /// The opcode map, as a vector prefix numbers it: 1 is `0F`, 2 is `0F 38` and 3 is `0F 3A`.
    pub map: u8,
    /// The opcode byte.
    pub opcode: u8,
    /// The bits of the ModRM byte that no operand gives.
    pub modrm: u8,
    /// The operand in ModRM's `reg`.
    pub reg: u8,
    /// The register operand in ModRM's `r/m`, or without a ModRM byte in the opcode's low bits.
    pub rm: u8,
    /// The first of an address's five operands.
    pub address: u8,
    /// The operand in a vector prefix's `vvvv`.
    pub vvvv: u8,
    /// The operand that is the write mask.
    pub mask: u8,
    /// The operand that is a rounding mode.
    pub rounding: u8,
    /// The register operand in the high half of the immediate byte.
    pub in_immediate: u8,
    /// The condition operand, which is added to the opcode byte.
    pub condition: u8,
    /// The operand that overrides the segment.
    pub segment: u8,
    /// The operand that points to a string, whose width is the address size.
    pub pointer: u8,
    /// The immediate operand.
    pub immediate: u8,
    /// Its width.
    pub immediate_bytes: u8,
    /// Whether the next operand is a second immediate, of one byte: 0 or 1.
    pub extra_bytes: u8,
    /// A one-byte displacement counts units of two to this power.
    pub displacement_shift: u8,
}

/// The switches of a [`Form`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct FormFlags(u16);

bitflags::bitflags! {
    impl FormFlags: u16 {
        /// It has a ModRM byte.
        const MODRM = 1;
        /// It has a VEX prefix.
        const VEX = 1 << 1;
        /// It has an XOP prefix.
        const XOP = 1 << 2;
        /// It has an EVEX prefix.
        const EVEX = 1 << 3;
        /// EVEX's `b`: a broadcast, a rounding mode or no exceptions.
        const BROADCAST = 1 << 4;
        /// The low bit of the vector length.
        const L = 1 << 5;
        /// The high bit of the vector length.
        const L2 = 1 << 6;
        /// EVEX's `z`: lanes that are masked off become zero.
        const ZEROING = 1 << 7;
        /// The `W` bit.
        const W = 1 << 8;
        /// The immediate is sign-extended.
        const SIGNED = 1 << 9;
        /// The immediate is a distance from the instruction's end.
        const RELATIVE = 1 << 10;
        /// A linker may rewrite it so as not to go through the global offset table.
        const RELAXABLE = 1 << 11;
    }
}

/// A form that does the same work as another, for some operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Shortcut {
    /// When it applies: one of the constants here, or 0 for never.
    pub when: u8,
    /// The number in the condition.
    pub value: u8,
    /// Its row of the table of forms.
    pub form: u16,
}

impl Shortcut {
    /// The immediate fits in a signed byte.
    pub const SMALL_IMMEDIATE: u8 = 1;
    /// The immediate is `value`.
    pub const IMMEDIATE_IS: u8 = 2;
    /// The first `value` operands are parts of `$rax` that start at its first byte.
    pub const ACCUMULATOR: u8 = 3;
    /// It keeps a high register out of `r/m`, so that the two-byte VEX prefix will do.
    pub const LOW_RM: u8 = 4;
    /// As [`Self::LOW_RM`], if the immediate names a symmetric comparison.
    pub const LOW_RM_IF_SYMMETRIC: u8 = 5;
    /// The immediate is a symbol.
    pub const SYMBOL: u8 = 6;
    /// Nothing reads the flags, and speed matters more than size.
    pub const DEAD_FLAGS: u8 = 7;
}

/// What the encoder needs to know of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct RegCode(u16);

bitflags::bitflags! {
    impl RegCode: u16 {
        /// Its number.
        const NUMBER = 31;
        /// `$spl`, `$bpl`, `$sil` or `$dil`, which need a REX prefix.
        const NEEDS_REX = 1 << 5;
        /// `$ah`, `$bh`, `$ch` or `$dh`, which cannot have one.
        const HIGH_BYTE = 1 << 6;
        /// One of APX's general registers.
        const APX = 1 << 7;
        /// A 32-bit general register.
        const GENERAL32 = 1 << 8;
        /// A 64-bit general register.
        const GENERAL64 = 1 << 9;
        /// A vector register.
        const VECTOR = 1 << 10;
    }
}

impl RegCode {
    /// The register's number.
    #[inline]
    pub fn number(self) -> u8 {
        (self & Self::NUMBER).bits() as u8
    }
}
