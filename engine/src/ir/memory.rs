//! Memory operands: what the compiler knows of an instruction's accesses.

use bitflags::bitflags;

use super::{FrameIndex, Str};
use crate::ids;

ids! {
    /// An interned list of [`MemoryAccess`]es. The default is the empty list.
    pub struct MemoryList;
}

bitflags! {
    /// The nature of an access.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct MemoryFlags: u8 {
        /// It reads.
        const LOAD = 1;
        /// It writes.
        const STORE = 1 << 1;
        /// It may not be moved, merged or dropped.
        const VOLATILE = 1 << 2;
        /// It bypasses the cache.
        const NON_TEMPORAL = 1 << 3;
        /// It cannot trap.
        const DEREFERENCEABLE = 1 << 4;
        /// The memory never changes.
        const INVARIANT = 1 << 5;
        /// It is atomic, with an ordering stronger than `unordered`.
        const ORDERED = 1 << 6;
    }
}

/// The memory that an access reaches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum MemoryTarget {
    /// Nothing is known.
    #[default]
    Unknown,
    /// What an IR pointer points to, as MIR spells the pointer.
    Ir(Str),
    /// A stack object.
    Frame(FrameIndex),
    /// The area for outgoing arguments.
    Stack,
    /// The global offset table.
    Got,
    /// The constant pool.
    ConstantPool,
    /// A jump table.
    JumpTable,
}

/// What MIR text says of an access that no pass reads. The default says nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MemorySpelling {
    /// A bit for each of the target's memory operand flags.
    pub(crate) target_flags: u8,
    /// The synchronisation scope and orderings.
    pub(crate) atomic: Str,
    /// The type, unless it is a common scalar.
    pub(crate) ty: Str,
    /// Memory that [`MemoryTarget`] has no name for.
    pub(crate) target: Str,
    /// Hints such as `!tbaa`, each after its comma.
    pub(crate) hints: Str,
}

/// One memory operand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MemoryAccess {
    /// Its nature.
    pub flags: MemoryFlags,
    /// Its size, if that is fixed and known.
    pub bytes: Option<u32>,
    /// The memory that it reaches.
    pub target: MemoryTarget,
    /// Where it starts within the target.
    pub offset: i64,
    /// The target's alignment as a power of two. `None` means the size, rounded up to one.
    pub log_alignment: Option<u8>,
    /// What else its MIR text says.
    pub spelling: MemorySpelling,
}

impl MemoryAccess {
    /// A naturally aligned access with no hints.
    pub fn new(flags: MemoryFlags, bytes: Option<u32>, target: MemoryTarget, offset: i64) -> Self {
        Self { flags, bytes, target, offset, ..Self::default() }
    }
}
