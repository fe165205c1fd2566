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

/// More than any target has registers, or classes.
pub const MOST_REGISTERS: usize = 1024;

/// A bit for each register, at its [`RegPlace`].
pub type RegisterSet = [u64; MOST_REGISTERS / 64];

/// Where a register stands in a [`RegisterSet`], and what may reserve it.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct RegPlace {
    /// Its own bit, and those of its parts unless it is scattered.
    pub with_parts: u64,
    pub(super) word: u8,
    pub(super) bit: u8,
    /// Those of [`Self::FRAME_POINTER`] and the next three that it overlaps.
    pub roles: u8,
    pub(super) scattered: u8,
    pub(super) always_live: u16,
    pub(super) allocatable: u16,
}

impl RegPlace {
    /// Some functions reserve it as their frame pointer.
    pub const FRAME_POINTER: u8 = 1;
    /// Some reserve it as their base pointer.
    pub const BASE_POINTER: u8 = 2;
    /// Some systems that use ELF reserve it, and some do not.
    pub const PLATFORM: u8 = 4;
    /// Every platform reserves it. This is the highest role.
    pub const RESERVED: u8 = 8;
}

/// The registers at `places` that a mask, given as LLVM's bit array, destroys.
pub(super) fn destroyed_by(places: &[RegPlace], mask: &[u32]) -> RegisterSet {
    let mut set = RegisterSet::default();
    for (reg, place) in places.iter().enumerate().skip(1) {
        set[usize::from(place.word)] |= u64::from(!has_bit(mask, reg)) << place.bit;
    }
    set
}

/// Reads one of LLVM's bit arrays; bits past its end are clear.
#[inline]
pub(super) fn has_bit(words: &[u32], bit: usize) -> bool {
    words.get(bit / 32).is_some_and(|word| word >> (bit % 32) & 1 != 0)
}
