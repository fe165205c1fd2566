//! The layout of AArch64's encoding tables.
//!
//! The build script compiles this file too.

use bytemuck::{Pod, Zeroable};

/// An opcode's fixed bits, and where its fields are.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct FormRow {
    pub word: u32,
    /// `ABSENT` for an opcode that has no encoding.
    pub first_field: u16,
    pub field_count: u16,
}

/// How one operand is encoded. It becomes a number, whose bits flip bits of the opcode's word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Field {
    /// Up to three sets of the number's bits.
    pub masks: [u32; 3],
    /// How far left each set is rotated.
    pub rotations: [u8; 3],
    /// The operand's index.
    pub operand: u8,
    /// For a register, its class. Otherwise `u16::MAX`.
    pub class: u16,
    /// An immediate is this, plus `step` times the number.
    pub bias: i16,
    /// See `bias`.
    pub step: i8,
    /// Whether the number's highest bit is its sign: 0 or 1.
    pub is_signed: u8,
    /// What a symbol here means: one of the constants, or 0 if there can be none.
    pub fixup: u8,
    /// For [`Self::ACCESS`], the size of the access as a power of two.
    pub scale: u8,
}

impl Field {
    /// The target of `adr`.
    pub const ADDRESS: u8 = 1;
    /// The target of `adrp`.
    pub const PAGE: u8 = 2;
    /// The immediate of `add`.
    pub const ADD: u8 = 3;
    /// The offset of a load or store.
    pub const ACCESS: u8 = 4;
    /// The address of a literal load.
    pub const LITERAL: u8 = 5;
    /// The immediate of `movz` or `movk`.
    pub const MOVE: u8 = 6;
    /// The target of `tbz` or `tbnz`.
    pub const TEST: u8 = 7;
    /// The target of another conditional branch.
    pub const CONDITION: u8 = 8;
    /// The target of `b`.
    pub const JUMP: u8 = 9;
    /// The target of `bl`.
    pub const CALL: u8 = 10;

    /// The bits that a number flips.
    #[inline]
    pub fn scatter(&self, number: u32) -> u32 {
        let piece =
            |index: usize| (number & self.masks[index]).rotate_left(self.rotations[index].into());
        piece(0) | piece(1) | piece(2)
    }

    /// The bits that a number may have.
    #[inline]
    pub fn mask(&self) -> u32 {
        self.masks[0] | self.masks[1] | self.masks[2]
    }

    /// The bits that an immediate flips, if the field can hold it.
    #[inline]
    pub fn immediate(&self, value: i64) -> Option<u32> {
        let offset = value.checked_sub(self.bias.into())?;
        let number = match i64::from(self.step) {
            step if step == 1 || offset == 0 => offset,
            step => offset.checked_div(step).filter(|number| number * step == offset)?,
        };
        let mask = i64::from(self.mask());
        // Adding half the range makes every number that fits a signed field a plain one.
        let half = if self.is_signed != 0 { (mask + 1) >> 1 } else { 0 };
        (number.wrapping_add(half) & !mask == 0).then(|| self.scatter(number as u32))
    }
}
