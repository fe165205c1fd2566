//! The layout of the tables that the build script writes and the engine maps in place.
//!
//! The build script compiles this file too.

use super::ids::{PhysReg, RegClass, RootReg, SubRegIndex};
use bytemuck::{Pod, Zeroable};

/// Stands for "none" in a 16-bit column.
pub(super) const ABSENT: u16 = u16::MAX;

/// A run of items in a shared pool.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Span {
    pub start: u32,
    pub len: u32,
}

impl Span {
    #[inline]
    pub fn of<T>(self, pool: &[T]) -> &[T] {
        &pool[self.start as usize..self.start as usize + self.len as usize]
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ShapeRow {
    pub flags: u64,
    pub operands: Span,
    pub implicit_uses: Span,
    pub implicit_defs: Span,
    pub defs: u32,
    pub size: u32,
}

/// What a descriptor says about one explicit operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct OperandInfo {
    pub(super) class: u16,
    pub(super) tied_to: u16,
    pub(super) kind: u8,
    pub(super) flags: u8,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct RegRow {
    pub units: Span,
    /// In the register pool, parallel to `sub_indices`.
    pub subs: Span,
    pub sub_indices: Span,
    pub supers: Span,
    pub aliases: Span,
    pub encoding: u16,
    pub dwarf: u16,
    pub minimal_class: u16,
    pub constant: u8,
    pub artificial: u8,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct IndexRow {
    pub lanes: u64,
    pub offset_bits: u32,
    pub size_bits: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ClassRow {
    pub members: Span,
    pub member_bits: Span,
    pub subclass_bits: Span,
    pub by_index: Span,
    pub bits: u16,
    pub spill_bytes: u16,
    pub largest_super: RegClass,
    pub allocatable: u16,
}

/// What a class has at one subregister index.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ClassPartRow {
    pub subclass: RegClass,
    pub part_class: u16,
    pub index: SubRegIndex,
    pub padding: u8,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct AbiRow {
    pub reserved_bits: Span,
    pub callee_saved: Span,
}

/// The bytes of a root that a register names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct RegPart {
    /// The widest register that contains it.
    pub root: RootReg,
    /// Its first byte, counted from the least significant: 1 for `$ah`.
    pub offset: u8,
    /// Its width.
    pub bytes: u8,
}

/// What a register mask does to the roots. The stack pointer is in neither set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MaskEffect {
    /// The roots that are wholly lost.
    pub clobbered: u128,
    /// The roots of which only the low `low_bytes` survive.
    pub low_only: u128,
    /// How much of each `low_only` root survives; 0 if there are none.
    pub low_bytes: u8,
}

/// The registers that lie in each root.
pub(super) struct Roots<'a> {
    /// For each root, its registers in `members`, widest first.
    pub spans: &'a [Span],
    pub members: &'a [PhysReg],
    /// For each register; `bytes` is 0 if it is part of no root.
    pub parts: &'a [RegPart],
    pub stack_pointer: RootReg,
}

impl Roots<'_> {
    pub fn mask_effect(&self, mask: &[u32]) -> MaskEffect {
        let mut effect = MaskEffect::default();
        let mut low_bytes = None;
        for (root, span) in (0..).map(RootReg).zip(self.spans) {
            let members = span.of(self.members);
            let kept = members
                .iter()
                .find(|reg| self.parts[reg.index()].offset == 0 && has_bit(mask, reg.index()));
            match kept {
                _ if root == self.stack_pointer => {}
                None => effect.clobbered |= root.bit(),
                Some(&whole) if whole == members[0] => {}
                Some(low) => {
                    effect.low_only |= root.bit();
                    let bytes = self.parts[low.index()].bytes;
                    low_bytes = Some(bytes.min(low_bytes.unwrap_or(bytes)));
                }
            }
        }
        MaskEffect { low_bytes: low_bytes.unwrap_or(0), ..effect }
    }
}

/// Reads one of LLVM's bit arrays; bits past its end are clear.
#[inline]
pub(super) fn has_bit(words: &[u32], bit: usize) -> bool {
    words.get(bit / 32).is_some_and(|word| word >> (bit % 32) & 1 != 0)
}
