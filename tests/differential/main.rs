//! Tests against LLVM 22, gdb and qemu. Each topic is a module. A missing tool fails its tests.

mod allocation;
mod check;
mod encoding;
mod expansion;
mod jit;
mod locations_under_gdb;
mod objects;
mod presentation;
mod sample;
mod sinking;
mod targets;
mod text;
mod verifier;
