//! Debug information: metadata, expressions, the identities of values, and the debug instructions that use them.

mod expression;
mod identity;
mod instruction;
mod metadata;

pub use expression::{Expression, Expressions, Fragment, Op, dw};
pub use identity::{IdentityError, InstNumber, Substitution, Substitutions, ValueRef};
pub use instruction::DebugValue;
pub use metadata::{
    DebugLoc, InlineLocation, Location, Metadata, Node, NodeData, Scope, ScopeKind, Variable,
};
