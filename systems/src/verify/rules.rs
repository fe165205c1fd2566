//! The rules by name, and the list of those that a function breaks.

use std::fmt;

use mirecs_engine::ir::{Block, Function, Inst, Reg};
use mirecs_engine::mir;
use mirecs_engine::target::Target;

use super::ids::Limits;
use crate::Diagnostic;

macro_rules! rules {
    ($($variant:ident = $name:literal,)+) => {
        /// Something that holds of every valid function. The manual's page on the verifier describes each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Rule {
            $(#[doc = concat!("`", $name, "`")] $variant,)+
        }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// What a [`Diagnostic`] calls it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }
    };
}

rules! {
    UnknownId = "unknown-id",
    OperandCount = "operand-count",
    OperandKind = "operand-kind",
    OperandFlags = "operand-flags",
    RegisterClass = "register-class",
    SubRegister = "subregister",
    TiedOperands = "tied-operands",
    ImplicitOperand = "implicit-operand",
    ImmediateRange = "immediate-range",
    InlineAsm = "inline-asm",
    Property = "property",
    Bundle = "bundle",
    Terminator = "terminator",
    BranchTarget = "branch-target",
    FallThrough = "fall-through",
    Successor = "successor",
    PhiPlace = "phi-place",
    PhiInputs = "phi-inputs",
    SingleDefinition = "single-definition",
    UndefinedVirtual = "undefined-virtual",
    Dominance = "dominance",
    UseAfterKill = "use-after-kill",
    UndefinedPhysical = "undefined-physical",
    LiveIn = "live-in",
    FrameObject = "frame-object",
    MemoryOperand = "memory-operand",
    CallFrame = "call-frame",
    CallRecord = "call-record",
    BlockId = "block-id",
    DuplicateNumber = "duplicate-number",
    NumberOnMeta = "number-on-meta",
    SubstitutionMode = "substitution-mode",
    SubstitutionTarget = "substitution-target",
    SubstitutionSubRegister = "substitution-subregister",
    DebugOperands = "debug-operands",
    DebugExpression = "debug-expression",
    DebugLocation = "debug-location",
}

/// Where a fault lies.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Function,
    Block(Block),
    Inst(Inst),
}

impl From<Block> for Place {
    fn from(block: Block) -> Self {
        Self::Block(block)
    }
}

impl From<Inst> for Place {
    fn from(inst: Inst) -> Self {
        Self::Inst(inst)
    }
}

/// The function being checked, and what has been found.
pub(super) struct Check<'a> {
    pub(super) function: &'a Function,
    pub(super) target: &'static Target,
    pub(super) found: Vec<Diagnostic>,
    pub(super) limits: Limits,
}

impl<'a> Check<'a> {
    pub(super) fn new(function: &'a Function) -> Self {
        let (target, limits) = (function.target(), Limits::of(function));
        Self { function, target, found: Vec::new(), limits }
    }

    /// Records a fault. The message is a closure to keep its formatting out of the hot loops.
    #[cold]
    #[inline(never)]
    pub(super) fn report<M: Into<String>>(
        &mut self,
        rule: Rule,
        place: impl Into<Place>,
        message: impl FnOnce(&Self) -> M,
    ) {
        let diagnostic = Diagnostic::new(rule.name(), message(self));
        self.found.push(match place.into() {
            Place::Function => diagnostic,
            Place::Block(block) => diagnostic.in_block(self.function, block),
            Place::Inst(inst) => diagnostic.at(self.function, inst),
        });
    }

    pub(super) fn reg(&self, reg: impl Into<Reg>) -> impl fmt::Display {
        mir::reg_text(self.function, reg.into())
    }

    pub(super) fn block(&self, block: Block) -> impl fmt::Display {
        mir::block_text(self.function, block)
    }

    pub(super) fn opcode(&self, inst: Inst) -> &'static str {
        self.target.opcode_name(self.function.opcode(inst))
    }
}
