//! Call-frame directives.

use super::Str;
use crate::ids;
use crate::target::PhysReg;

ids! {
    /// An interned [`Cfi`].
    pub struct CfiId;
}

/// Which directive. Each is named after its MIR keyword.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum CfiKind {
    SameValue,
    RememberState,
    RestoreState,
    Offset,
    RelOffset,
    DefCfaRegister,
    DefCfaOffset,
    AdjustCfaOffset,
    DefCfa,
    Restore,
    Undefined,
    Register,
    Escape,
    WindowSave,
    NegateRaSignState,
    NegateRaSignStateWithPc,
}

/// The operand of a `CFI_INSTRUCTION`. Fields that its kind does not take are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cfi {
    /// Which directive.
    pub kind: CfiKind,
    /// The registers that it names.
    pub registers: [PhysReg; 2],
    /// The offset that it gives.
    pub offset: i64,
    /// The bytes of an escape, as MIR spells them.
    pub escape: Str,
}
