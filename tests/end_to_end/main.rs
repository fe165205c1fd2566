//! End-to-end tests that need only Rust. Each topic is a module.

mod allocation;
mod check;
mod command_line;
mod encoding;
mod expansion;
mod explain;
mod identities;
mod input;
mod jit;
mod memory;
mod objects;
mod sinking;
mod verify;
