//! Building functions in memory.
//!
//! A [`Program`] records any number of functions in a few flat pools, so building allocates nothing
//! for each of them. A [`Loader`] turns one into a [`Function`](crate::ir::Function), on any thread.
//!
//! Opcodes, registers and classes have LLVM's names, and operands come in MIR's order. The builder
//! adds what follows from them: implicit operands, successors, live-ins and instruction numbers.
//!
//! ```
//! use mirecs_engine::builder::{Program, implicit};
//! use mirecs_engine::target::Triple;
//!
//! let mut program = Program::new(Triple::X86_64_LINUX);
//! let mut f = program.function("add");
//! f.inst("MOV64rr", ("$rax", "$rdi"));
//! f.inst("ADD64rr", ("$rax", "$rax", "$rsi"));
//! f.inst("RET64", implicit("$rax"));
//! f.finish()?;
//! assert!(program.to_mir().contains("$rax = ADD64rr $rax, $rsi, implicit-def $eflags"));
//! # Ok::<(), mirecs_engine::builder::BuildError>(())
//! ```

mod assign;
mod calls;
mod debug;
mod fit;
mod forms;
mod function;
mod instruction;
mod live_ins;
mod load;
mod operands;
mod pools;
mod program;
mod storage;

pub use assign::{Assignable, Unavailable};
pub use calls::{Callee, Ty};
pub use debug::{Local, Scalar, SourceType};
pub use function::{BuildError, FunctionBuilder, Label, Named, Value};
pub use instruction::InstResult;
pub use live_ins::LiveIns;
pub use load::Loader;
pub use operands::{
    NO_REG, Operands, fixed, implicit, implicit_def, part, preserving, subreg, undef,
};
pub use program::{FunctionId, FunctionNames, Program};
pub use storage::{Address, Slot};
