//! Which calls may return twice, as `setjmp` does.

use mirecs_engine::ir::{Function, Inst, Operand, Referent};

/// MIR says only that a function has such a call. A call to one of the C library's accounts for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SecondReturns {
    Never,
    FromTheLibrary,
    FromAnyCall,
}

impl SecondReturns {
    pub(crate) fn of(function: &Function) -> Self {
        if !function.properties.exposes_returns_twice {
            Self::Never
        } else if function.all_insts().any(|inst| calls_the_library(function, inst)) {
            Self::FromTheLibrary
        } else {
            Self::FromAnyCall
        }
    }

    /// Whether `call` may return twice.
    #[inline]
    pub(crate) fn include(self, function: &Function, call: Inst) -> bool {
        self == Self::FromAnyCall
            || (self == Self::FromTheLibrary
                && (calls_the_library(function, call) || is_indirect(function, call)))
    }
}

fn is_indirect(function: &Function, call: Inst) -> bool {
    !function.operands(call).any(|operand| matches!(operand, Operand::Symbol(_)))
}

/// Whether an instruction names one of the C library's functions that return twice.
fn calls_the_library(function: &Function, inst: Inst) -> bool {
    function.operands(inst).any(|operand| {
        let Operand::Symbol(symbol) = operand else { return false };
        let (Referent::Global(name) | Referent::External(name)) = function.symbols[symbol].referent
        else {
            return false;
        };
        let name = function.strings[name].trim_start_matches('_');
        matches!(name, "setjmp" | "sigsetjmp" | "savectx" | "vfork" | "getcontext")
    })
}
