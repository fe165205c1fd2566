//! The printer. `function` prints a document's keys, `body` its blocks and instructions, and
//! `operand` what instructions are made of.

mod body;
mod function;
mod metadata;
mod operand;
mod outlet;
mod standalone;
mod text;

pub use function::Printer;
pub use outlet::{Consumer, Outlet};
pub use standalone::print_standalone;
pub(crate) use text::global_spelling;
pub(super) use text::{quote_ir_name, to_string};

use crate::debug::Op;
use crate::ir::{Block, Function, Inst, Operand, Reg, RegFlags};
use operand::{Numbers, Writer};

/// Prints one piece, with blocks and stack objects under the numbers that the input gave them.
fn piece(function: &Function, print: impl FnOnce(&mut Writer)) -> String {
    to_string(|out| print(&mut Writer::new(function, Numbers::AsRead, out)))
}

/// An instruction as MIR spells it. Blocks and stack objects have the input's numbers.
pub fn inst_text(function: &Function, inst: Inst) -> String {
    piece(function, |writer| writer.instruction(inst))
}

/// An operand as MIR spells it after the opcode.
pub fn operand_text(function: &Function, operand: Operand) -> String {
    piece(function, |writer| writer.operand(operand))
}

/// A register, such as `$rax` or `%5`.
pub fn reg_text(function: &Function, reg: Reg) -> String {
    operand_text(function, Operand::register(reg, RegFlags::empty()))
}

/// A block's name, such as `bb.3`. It has the input's number, or else its place in the layout.
pub fn block_text(function: &Function, block: Block) -> String {
    piece(function, |writer| writer.block_name(block))
}

/// An expression, as `!DIExpression(...)`.
pub fn expression_text(ops: &[Op]) -> String {
    to_string(|out| text::expression(ops, out))
}
