//! What is particular to x86-64.

pub(super) mod shapes;

pub mod encoding;
mod form;

crate::registers!(X86_64: pub RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP, RIP, EFLAGS, K0, K7, ST0);
