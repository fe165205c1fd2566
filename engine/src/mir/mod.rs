//! LLVM 22's MIR text: reading it into [`Function`]s and printing them.
//!
//! A [`Module`] only splits the file and reads its debug metadata. Each function is parsed on demand
//! by a [`Parser`] and printed by a [`Printer`], on any thread.
//!
//! ```
//! use mirecs_engine::{mir, target::Triple};
//! let text = "---\nname: f\nbody: |\n  bb.0:\n    $eax = MOV32ri 7\n    RET64 $eax\n";
//! let (module, functions) = mir::read("f.mir", text, Some(Triple::X86_64_LINUX))?;
//! assert_eq!(functions[0].inst_count(), 2);
//! assert!(mir::print(&module, &functions).contains("$eax = MOV32ri 7"));
//! # Ok::<(), mir::Error>(())
//! ```

mod error;
mod read;
mod successors;
#[cfg(test)]
mod tests;
mod words;
mod write;

pub use error::Error;
pub use read::{Clause, Handlers, LandingPad};
pub use read::{IrAttributes, Module, Parser, setting};
pub use read::{append_constant, jump_table_kind, unquoted_name};
pub(crate) use write::global_spelling;
pub use write::{
    Consumer, Outlet, Printer, block_text, expression_text, inst_text, operand_text,
    print_standalone, reg_text,
};

use crate::ir::Function;
use crate::target::Triple;

/// Reads a whole file. `name` is for errors, and `default_triple` serves a file that names no triple.
pub fn read<'a>(
    name: &'a str,
    text: &'a (impl AsRef<[u8]> + ?Sized),
    default_triple: Option<Triple>,
) -> Result<(Module<'a>, Vec<Function>), Error> {
    let module = Module::read(name, text.as_ref(), default_triple)?;
    let mut parser = Parser::default();
    let functions = (0..module.function_count()).map(|index| parser.parse(&module, index));
    let functions = functions.collect::<Result<_, _>>()?;
    Ok((module, functions))
}

/// Prints a whole file.
pub fn print(module: &Module, functions: &[Function]) -> String {
    write::to_string(|out| {
        module.print_head(out);
        let mut printer = Printer::default();
        functions.iter().for_each(|function| printer.print(function, out));
    })
}
