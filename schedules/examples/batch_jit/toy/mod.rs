//! Toy, a small language with integers, floats, locals, branches, loops and calls.
//!
//! [`parse`] turns text into a checked tree, and [`lower`] picks instructions for it. mirecs does
//! the rest. docs/embedding.md describes the language and walks through this code.

mod aarch64;
pub mod ast;
mod lexer;
mod lower;
mod parser;
mod x86;

pub use bumpalo::Bump;
pub use lower::{PRINT_FLOAT, PRINT_INT, lower};
pub use parser::parse;
