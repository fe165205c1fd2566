//! The machine IR: one [`Function`] holds its blocks, instructions and operands in struct-of-arrays tables.
//!
//! [`Inst`] and [`Block`] are row indices in layout order, valid until the next [`Function::apply`] or [`Function::splice`].
//! An [`InstHandle`] survives edits.

mod block;
mod cfi;
mod cloning;
mod footprint;
mod frame;
mod function;
mod instruction;
mod kept;
mod memory;
mod operand;
mod packed;
mod records;
mod restatement;
mod rewrite;
mod splice;
mod strings;

pub use block::{Block, BlockAttributes, BlockId, Edge, LiveIn};
pub use cfi::{Cfi, CfiId, CfiKind};
pub use frame::{Frame, FrameIndex, FrameObject, FrameVariable, ObjectKind};
pub use function::{Constant, Function, FunctionLiveIn, JumpTable, Properties, VirtRegInfo};
pub(crate) use instruction::SharedRow;
pub use instruction::{Inst, InstFlags, InstHandle, InstRow, OperandList, StaleHandle};
pub use memory::{MemoryAccess, MemoryFlags, MemoryList, MemorySpelling, MemoryTarget};
pub(crate) use operand::RecentRun;
pub use operand::{
    CustomMaskId, Literal, LiteralId, Operand, OperandId, OwnOperands, Referent, Reg, RegFlags,
    RegOperand, Symbol, SymbolId, VirtReg,
};
pub use packed::{Columns, OperandKind, OperandPattern, StoredOperand, StoredOperands};
pub use records::{Annotations, ArgumentRegister, CalledGlobal, PrefetchTarget};
pub use restatement::{DebugRow, Restatement};
pub use rewrite::Rewrite;
pub use splice::Splices;
pub use strings::{Str, Strings};
