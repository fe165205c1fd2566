//! Debug information: metadata, expressions, the identities of values, and the debug instructions that use them.

mod expression;
mod identity;
mod instruction;
mod metadata;
mod source;

pub use expression::{Expression, Expressions, Fragment, Op, dw};
pub use identity::{IdentityError, InstNumber, Substitution, Substitutions, ValueRef};
pub use instruction::DebugValue;
pub use metadata::{
    DebugLoc, InlineLocation, Location, Metadata, Node, NodeData, Scope, ScopeKind, Variable,
};
pub use source::{
    Declaration, File, Member, Position, RecordKind, Source, SourceError, Traits, Type, Unit,
};

/// DWARF's constants, such as `DW_ATE_signed` and `DW_LANG_Rust`.
pub use gimli::constants as dwarf;
