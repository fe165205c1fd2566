//! Helpers shared by the end-to-end tests, the differential tests and the comparisons with LLVM.

pub mod allocation;
pub mod chain;
pub mod constants;
pub mod dwarf;
pub mod encoding;
pub mod expansion;
pub mod gdb;
pub mod llvm;
pub mod locations;
pub mod objects;
pub mod paths;
pub mod sinking;
pub mod small_functions;
pub mod tool;
pub mod toy;

pub use llvm::Flavour;
pub use tool::run;
